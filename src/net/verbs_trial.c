/* net/verbs_trial.c: the start, in which ranks prove that their writes reach other hosts.
 *
 * Each rank picks two partners. Both sides of such a pair write a full packet on every lane, and
 * check what they get. So neither is done while the other still needs an answer. */
#include <string.h>

#include "base/clock.h"
#include "net/life.h"
#include "net/verbs_state.h"

#define TRIAL_SLEEP_NS (20 * WF_MS)
#define TRIAL_MARKS 2

struct trial {
    struct wf_verbs *verbs;
    WF_ARRAY(struct wf_verbs_link *) links;
    char *area; /* for the partners' writes */
    size_t area_bytes;
};

/* With ranks in blocks, these are the rank in the same place on the next host and the one after it,
 * whose GPU is on another rail. */
static void pick_partners(struct wf_verbs *verbs)
{
    const struct wf_net *net = &verbs->net;
    int rank = net->request.rank, ranks = net->request.ranks, place = 0, remote = 0;
    for (int peer = 0; peer < ranks; peer++) {
        remote += net->peers[peer].remote;
        place += peer < rank && !net->peers[peer].remote;
    }
    verbs->card.partners[0] = verbs->card.partners[1] = -1;
    for (int step = 1, seen = 0; remote > 0 && step < ranks; step++) {
        int peer = (rank + step) % ranks;
        for (int i = 0; i < 2 && net->peers[peer].remote; i++)
            if (seen == (place + i) % remote)
                verbs->card.partners[i] = peer;
        seen += net->peers[peer].remote;
    }
}

static bool has_picked(const struct wf_verbs_card *card, int rank)
{
    return card->partners[0] == rank || card->partners[1] == rank;
}

static bool is_partner(const struct wf_verbs *verbs, int peer)
{
    return verbs->net.peers[peer].remote &&
           (has_picked(&verbs->card, peer) ||
            has_picked(&verbs->cards[peer], verbs->net.request.rank));
}

static enum wf_cause check_card(const struct wf_verbs *verbs, int peer, struct wf_error *err)
{
    static const char advice[] = "choose ports that match with NCCL_IB_HCA";
    const struct wf_net *net = &verbs->net;
    struct wf_verbs_rail *rails[WF_VERBS_LANES];
    bool infiniband = verbs->card.infiniband;
    if (verbs->cards[peer].infiniband != infiniband)
        return wf_fail(err, WF_USAGE, peer, advice, "%s is on InfiniBand, but %s is on RoCE",
                       wf_net_rank_name(net, infiniband ? net->request.rank : peer).text,
                       wf_net_rank_name(net, infiniband ? peer : net->request.rank).text);
    if (wf_verbs_plan_lanes(verbs, peer, rails) == 0)
        return wf_fail(err, WF_USAGE, peer, advice,
                       "NCCL_CROSS_NIC is 0, but %s and %s have no active rail in common",
                       wf_net_rank_name(net, net->request.rank).text,
                       wf_net_rank_name(net, peer).text);
    return WF_OK;
}

static size_t area_bytes_for(const struct wf_verbs *verbs, int peer)
{
    struct wf_verbs_rail *rails[WF_VERBS_LANES];
    return (size_t)wf_verbs_plan_lanes(verbs, peer, rails) * WF_TRIAL_BYTES;
}

static enum wf_cause prepare(struct trial *trial, struct wf_error *err)
{
    struct wf_verbs *verbs = trial->verbs;
    for (int peer = 0; peer < verbs->net.request.ranks; peer++) {
        if (verbs->net.peers[peer].remote)
            WF_TRY(check_card(verbs, peer, err));
        if (!is_partner(verbs, peer))
            continue;
        if (!WF_ARRAY_RESERVE(trial->links, 1))
            return wf_fail_memory(err, "the list of test writes");
        trial->links.items[trial->links.count++] = &verbs->links[peer];
        trial->area_bytes += area_bytes_for(verbs, peer);
    }
    if (trial->links.count == 0)
        return WF_OK;
    if (!(trial->area = wf_pages_create(trial->area_bytes)))
        return wf_fail_memory(err, "room for test writes");
    for (int i = 0; i < verbs->rail_count; i++)
        WF_TRY(wf_registrations_add(&verbs->rails[i]->registrations, trial->area, trial->area_bytes,
                                    true, err));
    return WF_OK;
}

static void make_pattern(uint32_t pattern[WF_TRIAL_BYTES / 4], int writer, int lane)
{
    for (uint32_t i = 0; i < WF_TRIAL_BYTES / 4; i++)
        pattern[i] = (wf_verbs_sender_tag(writer, lane) * WF_TRIAL_BYTES + i + 1) * 0x9e3779b9;
}

static void write_patterns(const struct trial *trial)
{
    struct wf_verbs *verbs = trial->verbs;
    uint32_t pattern[WF_TRIAL_BYTES / 4];
    char *area = trial->area;
    for (size_t i = 0; i < trial->links.count; i++) {
        struct wf_verbs_link *link = trial->links.items[i];
        link->trial = area;
        area += area_bytes_for(verbs, link->peer);
        wf_verbs_connect(verbs, link);
        for (int lane = 0; lane < link->lane_count; lane++) {
            make_pattern(pattern, verbs->net.request.rank, lane);
            wf_verbs_put_trial(verbs, link, lane, pattern);
        }
    }
}

/* True once writes have passed both ways. */
static bool check_link(struct wf_verbs *verbs, struct wf_verbs_link *link)
{
    uint32_t pattern[WF_TRIAL_BYTES / 4];
    wf_verbs_check_presence(verbs, link);
    if (link->state != WF_LINK_OPEN || wf_verbs_is_sending(&verbs->net, link->peer))
        return false;
    for (int lane = 0; lane < link->lane_count; lane++) {
        if (link->reader->marks[lane] < TRIAL_MARKS)
            return false;
        make_pattern(pattern, link->peer, lane);
        if (memcmp(link->trial + (size_t)lane * WF_TRIAL_BYTES, pattern, sizeof pattern) == 0)
            continue;
        struct wf_error why = wf_verbs_blame(
            verbs, link, lane, "a write in the other direction completed, but left other bytes",
            "run `weft doctor` on both hosts, and check the IOMMU and the adapter's firmware");
        wf_verbs_fail(verbs, link, &why);
        return false;
    }
    return true;
}

/* Sets *awaited to a partner that is not done, or -1. */
static enum wf_cause check_links(const struct trial *trial, int *awaited, struct wf_error *err)
{
    struct wf_verbs *verbs = trial->verbs;
    const struct wf_net *net = &verbs->net;
    *awaited = -1;
    for (size_t i = 0; i < trial->links.count; i++)
        if (!check_link(verbs, trial->links.items[i]))
            *awaited = trial->links.items[i]->peer;
    if (verbs->failure.cause != WF_OK && verbs->failure.cause != WF_REMOTE) {
        *err = verbs->failure; /* It is not about a lane, and names its own rank. */
        return err->cause;
    }
    if (verbs->failure.cause != WF_OK)
        return wf_fail(err, WF_SYSTEM, verbs->failure.rank, verbs->failure.advice,
                       "a test write between %s and %s has failed: %s",
                       wf_net_rank_name(net, net->request.rank).text,
                       wf_net_rank_name(net, verbs->failure.rank).text, verbs->failure.what);
    wf_control_lock();
    enum wf_cause cause = wf_session_interruption(net->request.session, err);
    if (cause == WF_OK && *awaited >= 0 && verbs->links[*awaited].state == WF_LINK_DEAD) {
        *err = wf_session_departure(net->request.session, *awaited);
        cause = err->cause;
    }
    wf_control_unlock();
    return cause;
}

/* A partner whose own writes get nowhere says so within its patience. */
static enum wf_cause await_links(const struct trial *trial, struct wf_error *err)
{
    struct wf_net *net = &trial->verbs->net;
    uint64_t since_ns = wf_now_ns(), limit_ns = trial->verbs->patience_ns + wf_net_patience_ns(net);
    for (int awaited;;) {
        bool moved = wf_net_take_in(net);
        moved |= wf_verbs_flush(net);
        WF_TRY(check_links(trial, &awaited, err));
        if (awaited < 0)
            return WF_OK;
        if (wf_control_elapsed_ns(since_ns) > limit_ns)
            return wf_fail(err, WF_REMOTE, awaited, "check that process and its host",
                           "%s has not taken part in a test write for %.0f s",
                           wf_net_rank_name(net, awaited).text, (double)limit_ns / WF_SECOND);
        if (!moved)
            wf_net_sleep(net, TRIAL_SLEEP_NS);
    }
}

/* Partners must not wait for a rank that has given up. They are told the first cause. */
static void finish(struct trial *trial, const struct wf_error *err)
{
    struct wf_verbs *verbs = trial->verbs;
    const struct wf_net_request *request = &verbs->net.request;
    struct wf_error why;
    if (err) {
        why =
            wf_member_blame(wf_session_member(request->session, request->rank), request->rank, err);
        why.cause = WF_SYSTEM;
    }
    for (int peer = 0; peer < request->ranks; peer++) {
        verbs->links[peer].trial = NULL;
        if (err && is_partner(verbs, peer))
            wf_verbs_fail(verbs, &verbs->links[peer], &why);
    }
    for (int i = 0; trial->area && i < verbs->rail_count; i++)
        wf_registrations_drop(&verbs->rails[i]->registrations, trial->area, trial->area_bytes);
    wf_pages_destroy(trial->area, trial->area_bytes);
    free(trial->links.items);
}

/* How long an adapter may go on trying: the standard allows it four times its timeout. */
static uint64_t retry_ns(const struct wf_settings *settings)
{
    uint64_t timeout_ns = settings->ib_timeout ? (uint64_t)4096 << settings->ib_timeout : 0;
    return 4 * timeout_ns * (uint64_t)(settings->ib_retries + 1);
}

enum wf_cause wf_verbs_run_trial(struct wf_net *net, struct wf_error *err)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    struct trial trial = { .verbs = verbs };
    pick_partners(verbs);
    struct wf_share share = { "comparing RDMA ports", &verbs->card, verbs->cards,
                              sizeof verbs->card,     -1,           NULL };
    WF_TRY(wf_session_gather(net->request.session, WF_OK, &share, err));
    verbs->patience_ns = wf_net_test_patience_ns(net);
    enum wf_cause cause = prepare(&trial, err);
    if (cause == WF_OK) {
        write_patterns(&trial);
        cause = await_links(&trial, err);
    }
    finish(&trial, cause == WF_OK ? NULL : err);
    verbs->patience_ns = wf_net_patience_ns(net) + retry_ns(net->request.settings);
    return cause;
}
