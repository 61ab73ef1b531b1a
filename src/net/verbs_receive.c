/* net/verbs_receive.c: taking completions from the adapters, and sleeping until there are more. */
#include <arpa/inet.h>

#include "base/clock.h"
#include "net/verbs_state.h"

#define BATCH 32
#define REVIEW_SLEEP_NS (10 * WF_MS) /* nothing wakes a sender whose peer has left */

/* An adapter may acknowledge a send just before its completion shows here. */
#define STRAGGLE_NS (2 * WF_MS)

static void take_message(struct wf_verbs *verbs, const struct wf_verbs_rail *rail,
                         const struct ibv_wc *completion, const char *buffer)
{
    uint32_t tag = ntohl(completion->imm_data), peer = tag / WF_VERBS_LANES;
    int lane = (int)(tag % WF_VERBS_LANES);
    if (!(completion->wc_flags & IBV_WC_WITH_IMM) || peer >= (uint32_t)verbs->net.request.ranks)
        return;
    struct wf_verbs_link *link = &verbs->links[peer];
    if (lane >= link->lane_count || !link->reader || link->lanes[lane].rail != rail ||
        link->lanes[lane].mine.number != completion->qp_num)
        return;
    struct wf_error why;
    enum wf_cause cause =
        completion->byte_len == 0
            ? wf_note_count_mark(link->reader, &verbs->net, lane, &why)
            : wf_note_read(link->reader, &verbs->net, buffer, completion->byte_len, &why);
    wf_net_note_arrival(&verbs->net, link->peer);
    if (cause == WF_OK)
        return;
    wf_verbs_fail(verbs, link, &why);
    free(link->reader->held.items);
    free(link->reader);
    link->reader = NULL;
}

static void fail_rail(struct wf_verbs *verbs, const struct wf_verbs_rail *rail, const char *what)
{
    for (int peer = 0; peer < verbs->net.request.ranks; peer++) {
        struct wf_verbs_link *link = &verbs->links[peer];
        for (int lane = 0; lane < link->lane_count && !wf_verbs_is_over(link); lane++) {
            if (link->lanes[lane].rail != rail)
                continue;
            struct wf_error why =
                wf_verbs_blame(verbs, link, lane, what, "look for errors in `dmesg`");
            wf_verbs_fail(verbs, link, &why);
        }
    }
}

/* A receive that failed needs no report: its sender's send fails too. */
static void poll_rail(struct wf_verbs *verbs, struct wf_verbs_rail *rail)
{
    struct ibv_wc batch[BATCH];
    for (int count = BATCH; count == BATCH;) {
        if ((count = ibv_poll_cq(rail->completions, BATCH, batch)) < 0)
            fail_rail(verbs, rail, "the first adapter's completion queue has failed");
        verbs->has_news |= count > 0;
        for (const struct ibv_wc *it = batch; it - batch < count; it++) {
            uint32_t index = (uint32_t)(it->wr_id / 2);
            if (it->wr_id == WF_VERBS_LOOP_ID) {
                wf_verbs_complete_loop(verbs, rail, it->status);
                continue;
            }
            if (it->wr_id != wf_verbs_buffer_id(index)) {
                wf_verbs_complete(verbs, (struct wf_verbs_op *)(uintptr_t)it->wr_id, it->status);
                continue;
            }
            if (it->status == IBV_WC_SUCCESS)
                take_message(verbs, rail, it, rail->buffers + (size_t)index * WF_NOTE_BYTES);
            if (!wf_verbs_post_buffer(rail, index))
                fail_rail(verbs, rail, "the first adapter takes no more receive buffers");
        }
    }
}

void wf_verbs_poll(struct wf_verbs *verbs)
{
    for (int i = 0; i < verbs->rail_count; i++)
        poll_rail(verbs, verbs->rails[i]);
    wf_verbs_advance_flush(verbs);
}

bool wf_verbs_receive(struct wf_net *net)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    wf_verbs_poll(verbs);
    bool news = verbs->has_news;
    verbs->has_news = false;
    return news;
}

/* The first answer is yes, so the caller looks again, and finds that it owes the peer nothing. */
bool wf_verbs_is_arriving(struct wf_net *net, int peer)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    struct wf_verbs_link *link = &verbs->links[peer];
    uint64_t now_ns = wf_now_ns();
    if (link->state == WF_LINK_UNUSED)
        return false;
    wf_verbs_check_presence(verbs, link);
    if (!link->left_ns)
        link->left_ns = now_ns;
    return now_ns - link->left_ns < STRAGGLE_NS ||
           (link->reader && link->reader->flush > verbs->dam.finished);
}

/* An event uses up the request for it. False if there can be none. */
static bool arm(struct wf_verbs_rail *rail)
{
    struct ibv_cq *queue;
    void *ignored;
    if (rail->armed && wf_ibv.get_cq_event(rail->channel, &queue, &ignored) == 0) {
        wf_ibv.ack_cq_events(queue, 1);
        rail->armed = false;
    }
    if (!rail->armed)
        rail->armed = ibv_req_notify_cq(rail->completions, 0) == 0;
    return rail->armed;
}

/* Completions that came before a request raise no event, so the queues are polled once more. */
uint64_t wf_verbs_prepare_sleep(struct wf_net *net)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    uint64_t most_ns = verbs->owed ? REVIEW_SLEEP_NS : UINT64_MAX;
    for (int i = 0; i < verbs->rail_count; i++)
        if (!arm(verbs->rails[i]))
            most_ns = WF_MS;
    wf_verbs_poll(verbs);
    bool moved = wf_verbs_flush(net);
    for (int i = 0; i < verbs->rail_count; i++)
        wf_net_watch(net, verbs->rails[i]->channel->fd, POLLIN);
    verbs->has_news |= moved;
    return verbs->has_news ? 0 : most_ns;
}
