/* net/porter.c: a porter's start and end, and the trial that it must pass to carry data. */
#include "net/porter.h"

#include <string.h>

#include "base/clock.h"
#include "net/life.h"

#define TRIAL_BYTES (32 * WF_KIB) /* at the end of the segment: enough to take a remote write */
#define LEAST_PATIENCE_NS (5 * WF_SECOND)
#define ROUND_NS (200 * WF_MS) /* between gathers, which are what an abort or a failure ends */

static size_t trial_bytes(const struct wf_net_request *request)
{
    return wf_min(TRIAL_BYTES, request->segment_bytes - request->first_offset);
}

static char *trial_place(const struct wf_net_request *request)
{
    return request->segment + request->segment_bytes - trial_bytes(request);
}

static char pattern_at(size_t index)
{
    return (char)(1 + index % 251);
}

/* The next rank on another host. */
static int partner_of(const struct wf_net *net)
{
    int peer = net->request.rank;
    do
        peer = (peer + 1) % net->request.ranks;
    while (!net->peers[peer].remote && peer != net->request.rank);
    return peer;
}

/* Collective. */
static enum wf_cause share_passes(struct wf_porter *porter, struct wf_error *err)
{
    const struct wf_net_request *request = &porter->net.request;
    uint64_t mine = 0, *all = calloc((size_t)request->ranks, sizeof *all);
    porter->starved = -1;
    porter->peers = calloc((size_t)request->ranks, sizeof *porter->peers);
    porter->tried_over = malloc(trial_bytes(request));
    if (porter->tried_over)
        memcpy(porter->tried_over, trial_place(request), trial_bytes(request));
    bool has_memory = all && porter->peers && porter->tried_over;
    enum wf_cause cause = has_memory ? wf_random_fill(&mine, sizeof mine, err)
                                     : wf_fail_memory(err, "the table of connections");
    struct wf_share share = { "starting the network", &mine, all, sizeof mine, -1, NULL };
    cause = wf_session_gather(request->session, cause, &share, err);
    for (int rank = 0; has_memory && cause == WF_OK && rank < request->ranks; rank++)
        porter->peers[rank].pass = all[rank];
    free(all);
    return cause;
}

/* The bulk, and then the last word as its flag. */
static enum wf_cause send_pattern(struct wf_net *net, int partner, struct wf_error *err)
{
    size_t bytes = trial_bytes(&net->request), bulk = bytes - sizeof(uint64_t);
    uint64_t offset = net->request.segment_bytes - bytes;
    char *pattern = malloc(bytes);
    if (!pattern)
        return wf_fail_memory(err, "a test message");
    for (size_t i = 0; i < bytes; i++)
        pattern[i] = pattern_at(i);
    wf_net_put(net, partner, offset, pattern, bulk);
    wf_net_put(net, partner, offset + bulk, pattern + bulk, sizeof(uint64_t));
    free(pattern);
    return WF_OK;
}

/* Drives for a round, or until the pattern has landed. */
static enum wf_cause await_landing(struct wf_porter *porter, int partner, uint64_t since_ns,
                                   bool *landed, struct wf_error *err)
{
    struct wf_net *net = &porter->net;
    uint64_t end_ns = wf_now_ns() + ROUND_NS;
    while (!(*landed = !wf_net_is_sending(net, WF_ANY_PEER)) && wf_now_ns() < end_ns)
        if (!wf_net_flush(net) && !wf_net_receive(net))
            wf_net_sleep(net, WF_MS);
    wf_control_lock();
    const struct wf_error *why = net->peers[partner].why_cut;
    wf_control_unlock();
    if (!why && !*landed &&
        wf_control_elapsed_ns(since_ns) > wf_max(wf_net_patience_ns(net), LEAST_PATIENCE_NS))
        why = &porter->silence;
    if (!why)
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, why->advice,
                   "a test message from %s to %s failed: %s",
                   wf_net_rank_name(net, net->request.rank).text,
                   wf_net_rank_name(net, partner).text, why->what);
}

/* Collective. Sets *sender to a rank whose pattern has landed here, or leaves it. */
static enum wf_cause exchange_patterns(struct wf_porter *porter, enum wf_cause cause, int *sender,
                                       struct wf_error *err)
{
    struct wf_net *net = &porter->net;
    int32_t mine, partner = partner_of(net), *all = calloc((size_t)net->request.ranks, sizeof *all);
    if (cause == WF_OK && !all)
        cause = wf_fail_memory(err, "the results of a test");
    if (cause == WF_OK && partner != net->request.rank)
        cause = send_pattern(net, partner, err);
    uint64_t since_ns = wf_now_ns();
    for (bool landed = false, all_landed = false; !all_landed;) {
        if (cause == WF_OK)
            cause = await_landing(porter, partner, since_ns, &landed, err);
        mine = landed ? partner : -1;
        struct wf_share share = { "testing the network", &mine, all, sizeof mine, -1, NULL };
        cause = wf_session_gather(net->request.session, cause, &share, err);
        all_landed = true;
        for (int rank = 0; all && cause == WF_OK && rank < net->request.ranks; rank++) {
            all_landed &= all[rank] >= 0;
            if (all[rank] == net->request.rank && rank != net->request.rank)
                *sender = rank;
        }
    }
    free(all);
    return cause;
}

static void erase_pattern(struct wf_porter *porter)
{
    const struct wf_net_request *request = &porter->net.request;
    if (porter->tried_over)
        memcpy(trial_place(request), porter->tried_over, trial_bytes(request));
    free(porter->tried_over);
    porter->tried_over = NULL;
}

enum wf_cause wf_porter_start(struct wf_porter *porter, struct wf_error *err)
{
    struct wf_net *net = &porter->net;
    wf_fail(&porter->silence, WF_REMOTE, WF_THIS_RANK, porter->carrier->advice,
            "both are running, but data sent over %s gets no answer", net->name);
    WF_TRY(share_passes(porter, err));
    int sender = -1;
    WF_TRY(exchange_patterns(porter, wf_tender_start(net, err), &sender, err));
    wf_tender_enter(net->tender);
    const char *place = trial_place(&net->request);
    size_t bytes = sender < 0 ? 0 : trial_bytes(&net->request), good = 0;
    while (good < bytes && place[good] == pattern_at(good))
        good++;
    if (good == bytes)
        erase_pattern(porter);
    wf_tender_leave(net->tender);
    if (good == bytes)
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, porter->carrier->advice,
                   "a test message from %s to %s over %s was wrong at byte %zu",
                   wf_net_rank_name(net, sender).text,
                   wf_net_rank_name(net, net->request.rank).text, net->name, good);
}

void wf_porter_close(struct wf_porter *porter)
{
    erase_pattern(porter);
    for (int peer = 0; porter->peers && peer < porter->net.request.ranks; peer++)
        wf_porter_route_destroy(porter->peers[peer].route);
    free(porter->peers);
    wf_slabs_free(&porter->slabs);
}

/* Silence counts as a cut only while it lasts, since the peer may merely have been stopped. */
void wf_porter_inspect(struct wf_net *net, int peer, struct wf_path *path)
{
    struct wf_porter *porter = (struct wf_porter *)net;
    uint64_t since_ns =
        atomic_load_explicit(&porter->peers[peer].unanswered_since_ns, memory_order_relaxed);
    if (!path->cut_ns && since_ns && wf_control_elapsed_ns(since_ns) > wf_net_patience_ns(net)) {
        path->cut_ns = 1;
        path->why = &porter->silence;
    }
}
