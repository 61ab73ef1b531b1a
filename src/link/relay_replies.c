/* link/relay_replies.c: what becomes of this rank's own parcels once their peer has served them.
 *
 * The addresses come from the requests, which no peer can write to. */
#include "link/relay_state.h"

/* NULL after a fault. */
static struct weft_parcel *own_parcel(struct wf_relay *relay, int rank, uint64_t ticket)
{
    const struct weft_link link =
        wf_relay_link(&relay->request.layout, relay->request.segment, rank);
    struct weft_parcel *parcel = weft_link_slot(&link, ticket);
    if (wf_parcel_is_whole(parcel, ticket, link.slots) &&
        parcel->end <= relay->peers[rank].mine.sent)
        return parcel;
    wf_relay_refuse_own(relay, rank);
    return NULL;
}

static void enter_reply(struct wf_relay *relay, int rank, uint64_t ticket,
                        struct weft_parcel *parcel)
{
    const struct weft_link link =
        wf_relay_link(&relay->request.layout, relay->request.segment_on_gpu, rank);
    struct weft_delivery delivery = {
        .to = (char *)(uintptr_t)parcel->data[WEFT_RETURN_TO],
        .from = weft_link_payload(&link, ticket, parcel),
        .bytes = parcel->bytes,
        .flags = WEFT_SEEN_BY_PEERS | (parcel->width ? WEFT_SCATTERS : 0),
        .width = parcel->width,
        .operand = (uint64_t)parcel->own_step,
    };
    wf_relay_enter(relay, &delivery,
                   (struct wf_relay_origin){ .peer = rank, .taken = &parcel->data[WEFT_TAKEN] });
}

static void enter_replies(struct wf_relay *relay, int rank, uint64_t served)
{
    struct wf_relay_peer *peer = &relay->peers[rank];
    while (peer->returned < served && wf_relay_has_room(relay)) {
        struct weft_parcel *parcel = own_parcel(relay, rank, peer->returned);
        if (!parcel || parcel->end > served)
            return;
        if (parcel->kind == WEFT_HEAP_GET && parcel->data[WEFT_RETURN_TO])
            enter_reply(relay, rank, peer->returned, parcel);
        peer->returned = parcel->end;
    }
}

/* The first ticket from `freed` on whose slots are still needed. */
static uint64_t first_needed(struct wf_relay *relay, int rank, uint64_t freed)
{
    while (freed < relay->peers[rank].returned && !wf_relay_fault(relay)) {
        const struct weft_parcel *parcel = own_parcel(relay, rank, freed);
        /* Acquire: pairs with weft_link_give_back. The reads of the reply are over. */
        if (!parcel ||
            (weft_parcel_has_reply(parcel) && !weft_load_acquire(&parcel->data[WEFT_TAKEN])))
            break;
        freed = parcel->end;
    }
    return freed;
}

static void clear_slots(const struct wf_relay *relay, int rank, uint64_t first, uint64_t end)
{
    const struct weft_link link =
        wf_relay_link(&relay->request.layout, relay->request.segment, rank);
    for (uint64_t ticket = first; ticket < end; ticket++)
        *weft_link_slot(&link, ticket) = (struct weft_parcel){ 0 };
}

bool wf_relay_take_credit(struct wf_relay *relay, int rank, uint64_t credit)
{
    struct wf_relay_peer *peer = &relay->peers[rank];
    struct weft_link_news *news = wf_relay_news(relay->request.segment, rank);
    uint64_t served = wf_clamp(credit, news->served, peer->mine.sent), freed = served;
    if (served == news->freed)
        return false;
    bool moved = served > news->served;
    if (moved)
        weft_store_release(&news->served, served); /* Pairs with weft_news_reaches. */
    if (news->freed < peer->asked_until) {
        enter_replies(relay, rank, served);
        freed = first_needed(relay, rank, news->freed);
    } else {
        peer->returned = served;
    }
    if (freed == news->freed)
        return moved;
    clear_slots(relay, rank, news->freed, freed);
    weft_store_release(&news->freed, freed); /* Pairs with weft_news_reaches. */
    return true;
}
