/* link/relay_send.c: sending a link's parcels, and the credits for its peer's. */
#include "link/relay_state.h"

/* Bytes that are next to each other in the ring, and so go in one put. */
struct run {
    uint64_t start, end;
};

static void send_run(const struct wf_relay *relay, int peer, struct run run)
{
    const struct wf_relay_request *request = &relay->request;
    const struct wf_relay_layout *layout = &request->layout;
    if (run.end > run.start)
        wf_net_lend(request->net, peer,
                    layout->incoming_at + (uint64_t)request->rank * layout->ring_bytes + run.start,
                    request->segment + layout->outgoing_at + (uint64_t)peer * layout->ring_bytes +
                        run.start,
                    run.end - run.start);
}

/* A gap within a slot costs less than another put. */
static void extend(const struct wf_relay *relay, int peer, struct run *run, struct run more,
                   uint64_t most_gap)
{
    if (run->end == run->start || more.start - run->end > most_gap) {
        send_run(relay, peer, *run);
        run->start = more.start;
    }
    run->end = more.end;
}

static void send_parcels(struct wf_relay *relay, int rank)
{
    const struct wf_relay_layout *layout = &relay->request.layout;
    const struct weft_link link = wf_relay_link(layout, relay->request.segment, rank);
    uint64_t *ticket = &relay->peers[rank].mine.sent, limit = link.news->freed + layout->slots;
    struct run parcels = { 0 }, payloads = { 0 };
    for (uint64_t first = *ticket; *ticket - first < layout->slots / 4;) {
        uint64_t slot = *ticket & (layout->slots - 1), at = slot * sizeof(struct weft_parcel);
        const struct weft_parcel *parcel = &link.parcels[slot];
        /* Acquire: pairs with weft_link_post; brings the parcel and its bytes. */
        if (weft_load_acquire(&parcel->end) <= *ticket)
            break;
        if (!wf_parcel_is_whole(parcel, *ticket, layout->slots) || parcel->end > limit) {
            wf_fail(&relay->fault, WF_USAGE, WF_THIS_RANK,
                    "look for a kernel that writes out of bounds, as with compute-sanitizer",
                    "the ring of GIN puts to rank %d has been overwritten", rank);
            wf_relay_give_up(relay);
            break;
        }
        extend(relay, rank, &parcels, (struct run){ at, at + sizeof *parcel }, 0);
        at = wf_relay_payloads_at(layout) + slot * WEFT_SLOT_BYTES;
        uint64_t bytes = wf_round_up(parcel->offset % WEFT_VECTOR_BYTES + parcel->bytes, 8);
        if (parcel->bytes > WEFT_INLINE_BYTES)
            extend(relay, rank, &payloads, (struct run){ at, at + bytes }, WEFT_SLOT_BYTES - 1);
        *ticket = parcel->end;
    }
    send_run(relay, rank, payloads);
    send_run(relay, rank, parcels);
}

bool wf_relay_send(struct wf_relay *relay, int rank)
{
    const struct wf_relay_request *request = &relay->request;
    struct wf_relay_peer *peer = &relay->peers[rank];
    send_parcels(relay, rank);
    if (peer->mine.sent == peer->told.sent &&
        peer->mine.freed - peer->told.freed < request->layout.slots / 4)
        return false;
    peer->told = peer->mine;
    wf_net_put(request->net, rank, wf_relay_counts_at(&request->layout, request->rank), &peer->told,
               sizeof peer->told);
    return true;
}
