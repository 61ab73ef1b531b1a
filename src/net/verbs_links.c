/* net/verbs_links.c: connecting two ranks' queue pairs on first use, and ending them.
 *
 * Either rank may begin, or both at once. Each sends its ends, and says so again once it has
 * connected them. Only then may the other send: an early packet would cost a whole timeout. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "net/verbs_state.h"

#define INLINE_BYTES 128 /* a note with a call's header and a few elements */
#define RNR_TIMER 12     /* 0.64 ms between tries at a peer that has no receive posted */
#define RNR_FOR_EVER 7
#define HOP_LIMIT 255

enum greeting_kind { OFFER, READY, FAILURE };

/* Sent up to the last end that is used. */
struct greeting {
    uint32_t kind, lane_count;
    uint64_t segment, trial;
    union {
        struct wf_verbs_end ends[WF_VERBS_LANES];
        struct wf_error why;
    };
};

static size_t greeting_bytes(const struct greeting *greeting)
{
    return offsetof(struct greeting, ends) + (greeting->kind == FAILURE
                                                  ? sizeof greeting->why
                                                  : greeting->lane_count * sizeof *greeting->ends);
}

/* The rails that two ranks both use, or 0 if each takes its own. */
static uint32_t common_rails(const struct wf_verbs_card *a, const struct wf_verbs_card *b)
{
    uint32_t open = a->open & b->open, near_one = (a->near | b->near) & open;
    if (a->near & b->near || !(a->keeps_to_rail || b->keeps_to_rail))
        return a->near & b->near;
    return near_one ? near_one : open;
}

/* Number `index`, modulo their count, of the rails in `set`. */
static struct wf_verbs_rail *rail_in(const struct wf_verbs *verbs, uint32_t set, int index)
{
    for (index %= __builtin_popcount(set); index > 0; index--)
        set &= set - 1;
    return verbs->rails[__builtin_popcount(verbs->card.open & ((set & -set) - 1))];
}

/* The first lane has the notes, so pairs of ranks start on different rails. */
int wf_verbs_plan_lanes(const struct wf_verbs *verbs, int peer,
                        struct wf_verbs_rail *rails[WF_VERBS_LANES])
{
    const struct wf_verbs_card *mine = &verbs->card, *theirs = &verbs->cards[peer];
    uint32_t common = common_rails(mine, theirs) & mine->open;
    if (!common && (mine->keeps_to_rail || theirs->keeps_to_rail))
        return 0;
    uint64_t width = common ? (uint64_t)__builtin_popcount(common)
                            : wf_max((uint64_t)__builtin_popcount(mine->near),
                                     (uint64_t)__builtin_popcount(theirs->near));
    int count = (int)wf_min(width * wf_max(mine->queue_pairs, theirs->queue_pairs), WF_VERBS_LANES);
    for (int lane = 0; lane < count; lane++)
        rails[lane] =
            rail_in(verbs, common ? common : mine->near, verbs->net.request.rank + peer + lane);
    return count;
}

static uint32_t remote_key(const struct wf_verbs_rail *rail, const void *data)
{
    const struct ibv_mr *region = wf_registrations_find(&rail->registrations, data, 1);
    return region ? region->rkey : 0;
}

/* `access` is what the other end may do. */
static enum wf_cause create_lane(const struct wf_verbs *verbs, struct wf_verbs_lane *lane,
                                 const char *trial, unsigned access, struct wf_error *err)
{
    const struct wf_net_request *request = &verbs->net.request;
    struct wf_verbs_rail *rail = lane->rail;
    struct ibv_qp_init_attr wish = {
        .send_cq = rail->completions,
        .recv_cq = rail->completions,
        .srq = rail->receives,
        .cap = { .max_send_wr = WF_LANE_DEPTH, .max_send_sge = 1, .max_inline_data = INLINE_BYTES },
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
    };
    if (!(lane->pair = wf_ibv.create_qp(rail->domain, &wish))) {
        wish.cap.max_inline_data = 0;
        if (!(lane->pair = wf_ibv.create_qp(rail->domain, &wish)))
            return wf_fail_adapter(err, rail->name, "create a queue pair");
    }
    lane->inline_bytes = wish.cap.max_inline_data;
    lane->mine = (struct wf_verbs_end){
        .number = lane->pair->qp_num,
        .first_packet = (uint32_t)wf_now_ns() & 0xffffff, /* unlike that of an earlier owner */
        .segment_key = remote_key(rail, request->segment + request->first_offset),
        .trial_key = remote_key(rail, trial),
        .lid = rail->port.lid,
        .rail = (uint8_t)rail->index,
        .mtu = (uint8_t)rail->port.active_mtu,
        .gid_index = (uint8_t)rail->place.gid_index,
        .needs_gid = !rail->place.infiniband || rail->port.flags & IBV_QPF_GRH_REQUIRED,
        .gid = rail->place.gid,
    };
    snprintf(lane->mine.name, sizeof lane->mine.name, "%.41s", rail->name);
    struct ibv_qp_attr first = { .qp_state = IBV_QPS_INIT,
                                 .port_num = (uint8_t)rail->place.port,
                                 .qp_access_flags = access };
    errno = wf_ibv.modify_qp(lane->pair, &first,
                             IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    return errno ? wf_fail_adapter(err, rail->name, "set up a queue pair") : WF_OK;
}

static enum wf_cause create_lanes(struct wf_verbs *verbs, struct wf_verbs_link *link,
                                  struct wf_error *err)
{
    struct wf_verbs_rail *rails[WF_VERBS_LANES];
    int count = wf_verbs_plan_lanes(verbs, link->peer, rails);
    assert(count > 0); /* The start has checked that. */
    link->lanes = calloc((size_t)count, sizeof *link->lanes);
    link->reader = calloc(1, sizeof *link->reader);
    if (!link->lanes || !link->reader)
        return wf_fail_memory(err, "the state of a connection");
    link->reader->dam = &verbs->dam;
    link->lane_count = count;
    for (int lane = 0; lane < count; lane++) {
        link->lanes[lane].rail = rails[lane];
        WF_TRY(create_lane(verbs, &link->lanes[lane], link->trial, IBV_ACCESS_REMOTE_WRITE, err));
    }
    return WF_OK;
}

/* Gives 0, or a value of errno. */
static int join_lane(const struct wf_settings *settings, struct wf_verbs_lane *lane)
{
    const struct wf_verbs_end *mine = &lane->mine, *theirs = &lane->theirs;
    struct ibv_qp_attr to = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)wf_min(mine->mtu, theirs->mtu),
        .dest_qp_num = theirs->number,
        .rq_psn = theirs->first_packet,
        .min_rnr_timer = RNR_TIMER,
        .max_dest_rd_atomic = 1,
        .ah_attr = { .dlid = theirs->lid,
                     .sl = settings->ib_service_level < 0 ? 0 : (uint8_t)settings->ib_service_level,
                     .is_global = mine->needs_gid || theirs->needs_gid,
                     .port_num = (uint8_t)lane->rail->place.port,
                     .grh = { .sgid_index = mine->gid_index, .hop_limit = HOP_LIMIT } },
    };
    if (settings->ib_traffic_class > 0)
        to.ah_attr.grh.traffic_class = (uint8_t)settings->ib_traffic_class;
    memcpy(to.ah_attr.grh.dgid.raw, theirs->gid.bytes, sizeof theirs->gid.bytes);
    int code =
        wf_ibv.modify_qp(lane->pair, &to,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    to = (struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS,
                               .sq_psn = mine->first_packet,
                               .timeout = (uint8_t)settings->ib_timeout,
                               .retry_cnt = (uint8_t)settings->ib_retries,
                               .rnr_retry = RNR_FOR_EVER,
                               .max_rd_atomic = 1 };
    return code
               ? code
               : wf_ibv.modify_qp(lane->pair, &to,
                                  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                      IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

enum wf_cause wf_verbs_create_loop(const struct wf_verbs *verbs, struct wf_verbs_rail *rail,
                                   struct wf_error *err)
{
    struct wf_verbs_lane *loop = &rail->twin.loop;
    loop->rail = rail;
    WF_TRY(create_lane(verbs, loop, NULL, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ, err));
    loop->theirs = loop->mine;
    errno = join_lane(verbs->net.request.settings, loop);
    return errno ? wf_fail_adapter(err, rail->name, "connect a queue pair to itself") : WF_OK;
}

/* What is in flight then completes with errors, which frees its part of the pool. */
static void end_link(struct wf_verbs *verbs, struct wf_verbs_link *link, enum wf_link_state state)
{
    for (int lane = 0; !wf_verbs_is_over(link) && lane < link->lane_count; lane++)
        if (link->lanes[lane].pair)
            wf_ibv.modify_qp(link->lanes[lane].pair,
                             &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
    link->state = state;
    wf_verbs_drop_queue(verbs, link);
    verbs->has_news = true;
}

static void note_failure(struct wf_verbs *verbs, struct wf_verbs_link *link,
                         const struct wf_error *why)
{
    end_link(verbs, link, WF_LINK_FAILED);
    wf_net_cut(&verbs->net, link->peer, why);
    if (verbs->failure.cause == WF_OK) {
        verbs->failure = *why;
        verbs->failure.rank = link->peer;
    }
}

void wf_verbs_fail(struct wf_verbs *verbs, struct wf_verbs_link *link, const struct wf_error *why)
{
    struct greeting greeting = { .kind = FAILURE, .why = *why };
    struct wf_error ignored;
    if (wf_verbs_is_over(link))
        return;
    note_failure(verbs, link, why);
    wf_net_tell(&verbs->net, link->peer, &greeting, greeting_bytes(&greeting), &ignored);
}

void wf_verbs_check_presence(struct wf_verbs *verbs, struct wf_verbs_link *link)
{
    if (wf_net_has_left(&verbs->net, link->peer) && link->state != WF_LINK_DEAD)
        end_link(verbs, link, WF_LINK_DEAD);
}

/* For a failure of this rank's alone. */
static void fail_here(struct wf_verbs *verbs, struct wf_verbs_link *link,
                      const struct wf_error *err)
{
    struct wf_error why;
    wf_fail(&why, err->cause, WF_THIS_RANK, err->advice, "on rank %d, %s", verbs->net.request.rank,
            err->what);
    wf_verbs_fail(verbs, link, &why);
}

static void greet(struct wf_verbs *verbs, struct wf_verbs_link *link, enum greeting_kind kind)
{
    struct greeting greeting = { .kind = kind,
                                 .lane_count = (uint32_t)link->lane_count,
                                 .segment = (uintptr_t)verbs->net.request.segment,
                                 .trial = (uintptr_t)link->trial };
    struct wf_error err;
    for (int lane = 0; lane < link->lane_count; lane++)
        greeting.ends[lane] = link->lanes[lane].mine;
    link->state = kind == READY ? WF_LINK_RECEIVING : WF_LINK_OFFERED;
    if (wf_net_tell(&verbs->net, link->peer, &greeting, greeting_bytes(&greeting), &err) != WF_OK)
        fail_here(verbs, link, &err);
}

void wf_verbs_connect(struct wf_verbs *verbs, struct wf_verbs_link *link)
{
    struct wf_error err;
    if (create_lanes(verbs, link, &err) == WF_OK)
        greet(verbs, link, OFFER);
    else
        fail_here(verbs, link, &err);
}

static void accept_ends(struct wf_verbs *verbs, struct wf_verbs_link *link,
                        const struct greeting *greeting)
{
    struct wf_error why;
    if (link->state == WF_LINK_UNUSED && create_lanes(verbs, link, &why) != WF_OK) {
        fail_here(verbs, link, &why);
        return;
    }
    link->their_segment = greeting->segment;
    link->their_trial = greeting->trial;
    for (int i = 0; i < link->lane_count; i++) {
        struct wf_verbs_lane *lane = &link->lanes[i];
        lane->theirs = greeting->ends[i];
        lane->theirs.rail %= WF_MAX_RAILS;
        lane->theirs.name[sizeof lane->theirs.name - 1] = '\0';
        if ((errno = join_lane(verbs->net.request.settings, lane))) {
            wf_fail_errno(&why, "a queue pair cannot be connected");
            why = wf_verbs_blame(verbs, link, i, why.what, NULL);
            wf_verbs_fail(verbs, link, &why);
            return;
        }
    }
    greet(verbs, link, READY);
}

void wf_verbs_hear(struct wf_net *net, struct wf_message *message)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    struct wf_verbs_link *link = &verbs->links[message->frame.rank];
    struct wf_verbs_rail *rails[WF_VERBS_LANES];
    struct greeting greeting = { 0 };
    memcpy(&greeting, message->body, wf_min(message->frame.bytes, sizeof greeting));
    if (wf_verbs_is_over(link))
        return;
    bool whole = message->frame.bytes == greeting_bytes(&greeting);
    if (whole && greeting.kind == FAILURE) {
        wf_error_sanitize(&greeting.why);
        note_failure(verbs, link, &greeting.why);
    } else if (!whole ||
               greeting.lane_count != (uint32_t)wf_verbs_plan_lanes(verbs, link->peer, rails)) {
        struct wf_error why;
        wf_fail(&why, WF_REMOTE, link->peer, WF_RELEASE_ADVICE,
                "they disagree about their queue pairs");
        wf_verbs_fail(verbs, link, &why);
    } else if (link->state < WF_LINK_RECEIVING) {
        accept_ends(verbs, link, &greeting);
    }
    if (link->state == WF_LINK_RECEIVING && greeting.kind == READY)
        link->state = WF_LINK_OPEN;
}
