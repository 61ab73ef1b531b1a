/* link/relay_receive.c: checking the peers' parcels, and following them through the inbox. */
#include <inttypes.h>
#include <string.h>

#include "link/relay_state.h"

static const char same_release[] = "check that both run the same release of Weft";

static const struct wf_relay_counts *counts_of(const struct wf_relay *relay, int peer)
{
    return (const struct wf_relay_counts *)(relay->request.segment +
                                            wf_relay_counts_at(&relay->request.layout, peer));
}

static struct weft_delivery *delivery_at(const struct wf_relay *relay, uint64_t number)
{
    struct weft_inbox inbox = wf_relay_inbox(&relay->request.layout, relay->request.segment);
    return &inbox.deliveries[number & (inbox.slots - 1)];
}

static enum wf_cause find_places(struct wf_relay *relay, int peer, const struct weft_parcel *parcel,
                                 char **to, uint64_t **signal, struct wf_error *err)
{
    const struct wf_targets *targets = relay->request.targets;
    const struct wf_open_window *window =
        parcel->bytes ? wf_targets_find(targets, parcel->window) : NULL;
    if (parcel->bytes && !window)
        return wf_fail(
            err, WF_USAGE, peer, "wait for a signal that follows the last put before deregistering",
            "has put %u bytes at offset %" PRIu64 " of a window that this rank has deregistered",
            parcel->bytes, parcel->offset);
    if (window &&
        (parcel->offset > window->bytes || parcel->bytes > window->bytes - parcel->offset))
        return wf_fail(err, WF_REMOTE, peer, same_release,
                       "has put %u bytes at offset %" PRIu64 " of a window of %" PRIu64 " bytes",
                       parcel->bytes, parcel->offset, window->bytes);
    *to = window ? window->start + parcel->offset : NULL;

    /* Nobody can miss a signal whose device communicator has been destroyed. */
    const struct wf_open_window *words = wf_targets_find(targets, parcel->signal_window);
    if (words && parcel->signal_word >= words->bytes / sizeof **signal)
        return wf_fail(err, WF_REMOTE, peer, same_release, "has sent a signal that does not exist");
    *signal = words ? (uint64_t *)words->start + parcel->signal_word : NULL;
    return WF_OK;
}

static enum wf_cause deliver_one(struct wf_relay *relay, int rank, uint64_t sent,
                                 struct wf_error *err)
{
    const struct wf_relay_request *request = &relay->request;
    const struct wf_relay_layout *layout = &request->layout;
    struct wf_relay_peer *peer = &relay->peers[rank];
    uint64_t ring_at = layout->incoming_at + (uint64_t)rank * layout->ring_bytes;
    struct weft_parcel parcel =
        ((const struct weft_parcel *)(request->segment +
                                      ring_at))[peer->received & (layout->slots - 1)];
    if (!wf_parcel_is_whole(&parcel, peer->received, layout->slots) || parcel.end > sent)
        return wf_fail(err, WF_REMOTE, rank, same_release, "has sent a malformed GIN put");
    struct weft_delivery *delivery = delivery_at(relay, relay->delivered);
    WF_TRY(find_places(relay, rank, &parcel, &delivery->to, &delivery->signal, err));
    delivery->from = request->segment_on_gpu + ring_at + wf_relay_payloads_at(layout) +
                     weft_payload_offset(layout->slots, peer->received, parcel.offset);
    delivery->bytes = parcel.bytes;
    delivery->addend = parcel.addend;
    memcpy(delivery->data, parcel.data, sizeof delivery->data);
    relay->origins[relay->delivered & (layout->slots - 1)] =
        (struct wf_relay_origin){ rank, parcel.end };
    peer->received = parcel.end;
    /* Release: pairs with weft_inbox_peek; publishes the delivery and its bytes. */
    weft_store_release(&delivery->stamp, ++relay->delivered);
    return WF_OK;
}

static void show_backlog(const struct wf_relay *relay)
{
    atomic_store_explicit(relay->request.backlog,
                          wf_backlog(relay->landed, relay->delivered - relay->landed),
                          memory_order_release);
}

/* Under the lock, so that the backlog counts all deliveries to a window once that is removed. */
static bool deliver_from(struct wf_relay *relay, int rank)
{
    const struct wf_relay_request *request = &relay->request;
    /* Acquire: pairs with the landing of the flag; brings the parcels before it. */
    uint64_t sent = weft_load_acquire(&counts_of(relay, rank)->sent), before = relay->delivered;
    if (sent <= relay->peers[rank].received)
        return false;
    enum wf_cause cause = WF_OK;
    pthread_mutex_lock(&request->targets->lock);
    while (cause == WF_OK && relay->peers[rank].received < sent &&
           relay->delivered - relay->landed < request->layout.slots)
        cause = deliver_one(relay, rank, sent, &relay->fault);
    show_backlog(relay);
    pthread_mutex_unlock(&request->targets->lock);
    if (cause != WF_OK)
        wf_relay_give_up(relay);
    return relay->delivered > before;
}

static void take_credit(const struct wf_relay *relay, int rank)
{
    struct weft_link_news *news = wf_relay_news(relay->request.segment, rank);
    uint64_t freed =
        wf_min(weft_load_acquire(&counts_of(relay, rank)->freed), relay->peers[rank].mine.sent);
    if (freed > news->freed)
        weft_store_release(&news->freed, freed); /* Pairs with weft_link_has_room. */
}

bool wf_relay_deliver(struct wf_relay *relay)
{
    bool moved = false;
    for (int i = 0, ranks = relay->request.ranks, rank = relay->first_peer;
         i < ranks && !wf_relay_fault(relay); i++, rank = rank + 1 < ranks ? rank + 1 : 0) {
        if (!relay->peers[rank].remote)
            continue;
        take_credit(relay, rank);
        if (deliver_from(relay, rank)) {
            moved = true;
            relay->first_peer = (rank + 1) % ranks;
        }
    }
    return moved;
}

bool wf_relay_collect(struct wf_relay *relay)
{
    uint64_t before = relay->landed;
    /* Acquire: pairs with weft_inbox_confirm. The reads of the delivery and its bytes are over. */
    while (relay->landed < relay->delivered &&
           weft_load_acquire(&delivery_at(relay, relay->landed)->stamp) == 0) {
        struct wf_relay_origin origin =
            relay->origins[relay->landed++ & (relay->request.layout.slots - 1)];
        relay->peers[origin.peer].mine.freed = origin.end;
    }
    if (relay->landed > before)
        show_backlog(relay);
    return relay->landed > before;
}

bool wf_relay_is_clear_of(const struct wf_relay *relay, int peer)
{
    return relay->peers[peer].mine.freed >= weft_load_relaxed(&counts_of(relay, peer)->sent);
}
