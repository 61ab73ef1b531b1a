/* weft/device/network.h: posting parcels for other hosts, and waiting while theirs land.
 *
 * Kernels make both copies, so the network touches only host memory and needs no GPUDirect. A
 * kernel that waits lands what has come, which is the quickest way. With none, the mover does. */
#pragma once
#include <weft/device/landing.h>
#include <weft/device/wait.h>

namespace weft
{

constexpr int NOBODY = -2;

/* Polls until missing() gives each lane NOBODY instead of a peer, and if it `lands`, does that
 * meanwhile. `at` is for reports, and `watched` as for land_watching. False if the wait was
 * released. */
template <class Missing>
WEFT_GPU bool wait_landing(weft_state *state, Lanes lanes, bool lands, weft_wait_kind kind,
                           uint32_t index, Missing missing, const void *at = nullptr,
                           const uint64_t *watched = nullptr)
{
    Wait wait;
    for (bool landed = false;;) {
        const int peer = missing();
        if (!lanes.where(peer != NOBODY))
            return true;
        if (lands)
            landed = watched ? WEFT_AFAR(land_watching)(state, lanes, landed, watched)
                             : WEFT_AFAR(land)(state, lanes, landed);
        if (lanes.where(peer != NOBODY && !wait.goes_on(state, kind, index, peer, at)))
            return false;
    }
}

/* A word of struct weft_link_news. */
enum News : uint32_t {
    FREED = offsetof(weft_link_news, freed),
    SETTLED = offsetof(weft_link_news, settled),
    SERVED = offsetof(weft_link_news, served),
};

/* A whole GPU may be posting. Those far back in the queue then leave its counts to the others. */
constexpr int64_t FAR_BEHIND_SLOTS = 8192;
constexpr uint32_t FAR_BEHIND_NAP_NS = 50000;

/* Until that word has reached `ticket`. Each lane may have its own peer and ticket, and waits for
 * nothing if that is 0. False if the wait was released. */
WEFT_OUTLINED bool await_news(weft_state *state, Lanes lanes, weft_wait_kind kind, int peer,
                              News word, uint64_t ticket)
{
    const bool came = wait_landing(state, lanes, true, kind, 0, [&] {
        if (!ticket)
            return NOBODY;
        weft_link *link = &state->links[peer];
        uint64_t *known = (uint64_t *)((char *)&link->known + word);
        if (weft_news_reaches(known, (const uint64_t *)((const char *)link->news + word), ticket))
            return NOBODY;
        const int64_t behind = (int64_t)(ticket - (weft_load_relaxed(known) & ~WEFT_BUSY));
        if (behind > FAR_BEHIND_SLOTS)
            nap(FAR_BEHIND_NAP_NS);
        return peer;
    });
    lanes.sync();
    return came;
}

WEFT_GPU weft_wait_kind wait_kind_of(const weft_parcel *parcel)
{
    return parcel->kind == WEFT_WINDOW_PUT ? WEFT_WAIT_ROOM
           : parcel->kind == WEFT_HEAP_PUT ? WEFT_WAIT_PUT
           : parcel->kind == WEFT_HEAP_GET ? WEFT_WAIT_GET
                                           : WEFT_WAIT_ATOMIC;
}

constexpr uint64_t NO_TICKET = UINT64_MAX;

/* Slots for the parcel, once they are free. NO_TICKET if the wait was released. */
WEFT_GPU uint64_t claim(weft_state *state, Lanes lanes, int peer, const weft_parcel *parcel)
{
    weft_link *link = &state->links[peer];
    const uint64_t slots = weft_parcel_slots(parcel->offset, parcel->bytes);
    uint64_t ticket = 0, room = UINT64_MAX;
    if (lanes.leads()) {
        ticket = weft_link_claim(link, slots);
        room = weft_link_known_room(link);
    }
    const bool lacks = ticket + slots > room;
    if (lanes.where(lacks) && !await_news(state, lanes, wait_kind_of(parcel), peer, FREED,
                                          lacks ? ticket + slots - link->slots : 0))
        return NO_TICKET;
    lanes.sync();
    return lanes.of_leader(ticket);
}

/* One thread's claim of one slot, once that is free. Gives its ticket, or NO_TICKET, and in `ring`
 * what posting needs. Its loads all start before the first has to wait. */
WEFT_GPU uint64_t claim_alone(weft_state *state, int peer, weft_link *link, weft_wait_kind kind,
                              weft_link &ring)
{
    ring.parcels = link->parcels;
    ring.slots = link->slots;
    const uint64_t ticket = weft_link_claim(link, 1);
    return ticket < weft_link_known_room(link) ||
                   await_news(state, alone(), kind, peer, FREED, ticket + 1 - ring.slots)
               ? ticket
               : NO_TICKET;
}

/* One thread's, for a parcel of one slot that has no payload. Gives its ticket, or NO_TICKET. */
WEFT_GPU uint64_t post_alone(weft_state *state, int peer, const weft_parcel &parcel)
{
    weft_link ring = {};
    const uint64_t ticket =
        claim_alone(state, peer, &state->links[peer], wait_kind_of(&parcel), ring);
    if (ticket != NO_TICKET)
        weft_link_post(&ring, ticket, &parcel);
    return ticket;
}

/* Up to 8 bytes, as the low ones of a word. */
WEFT_GPU uint64_t load_bytes(const char *from, uint32_t bytes)
{
    if (is_unit(from, bytes))
        return load_unit(from, bytes);
    uint64_t word = 0;
#pragma unroll 1
    while (bytes-- > 0)
        word = word << 8 | (uint8_t)from[bytes];
    return word;
}

/* Posts parcels like this one until few enough bytes are left to go inline, and gives how many it
 * has posted, or NO_TICKET. If that is all, the last has the signal. Changes `parcel`. */
WEFT_OUTLINED uint64_t post_payloads(weft_state *state, Lanes lanes, int peer, weft_parcel &parcel,
                                     const char *from, uint64_t bytes)
{
    const uint32_t signal_window = parcel.signal_window;
    uint64_t left = bytes;
    for (; left > WEFT_INLINE_BYTES; left -= parcel.bytes) {
        const uint64_t most = weft_most_parcel_bytes(state->links[peer].slots);
        parcel.bytes = (uint32_t)(left < most ? left : most);
        parcel.signal_window = left > most ? 0 : signal_window;
        const uint64_t ticket = claim(state, lanes, peer, &parcel);
        if (ticket == NO_TICKET)
            return NO_TICKET;
        move(state, lanes, weft_link_payload(&state->links[peer], ticket, &parcel), from,
             parcel.bytes);
        lanes.sync();
        if (lanes.leads())
            weft_link_post(&state->links[peer], ticket, &parcel);
        parcel.offset += parcel.bytes;
        from += parcel.bytes;
    }
    return bytes - left;
}

/* Cuts a put into parcels like this one, of which the last has the signal. The source is free once
 * the lanes have synchronised. */
WEFT_GPU void post(weft_state *state, Lanes lanes, int peer, weft_parcel parcel, const char *from,
                   uint64_t bytes)
{
    if (bytes > WEFT_INLINE_BYTES) {
        weft_parcel each = parcel;
        const uint64_t posted = post_payloads(state, lanes, peer, each, from, bytes);
        if (posted >= bytes)
            return;
        parcel.offset += posted;
        from += posted;
        bytes -= posted;
    }
    if (!lanes.leads())
        return;
    parcel.bytes = (uint32_t)bytes;
    parcel.data[0] = load_bytes(from, bytes < 8 ? parcel.bytes : 8);
    parcel.data[1] = bytes > 8 ? load_bytes(from + 8, parcel.bytes - 8) : 0;
    post_alone(state, peer, parcel);
}

/* GIN's. A `signal_window` of 0 means no signal. */
WEFT_GPU weft_parcel window_parcel(uint32_t window, uint64_t offset, uint32_t signal_window,
                                   uint32_t signal_word, uint64_t addend)
{
    weft_parcel parcel = {};
    parcel.offset = offset;
    parcel.window = window;
    parcel.signal_window = signal_window;
    parcel.signal_word = signal_window ? signal_word : 0;
    parcel.operand = addend;
    return parcel;
}

WEFT_OUTLINED void post_to_window(weft_state *state, Lanes lanes, int peer, uint32_t window,
                                  uint64_t offset, const char *from, uint64_t bytes,
                                  uint32_t signal_window, uint32_t signal_word, uint64_t addend)
{
    post(state, lanes, peer, window_parcel(window, offset, signal_window, signal_word, addend),
         from, bytes);
}

/* The same by one thread, for no bytes or for a unit. The peer often waits for just this, so the
 * fence of weft_link_post comes early, while the first loads are in flight. */
WEFT_OUTLINED void post_unit_to_window(weft_state *state, int peer, uint32_t window,
                                       uint64_t offset, const char *from, uint32_t bytes,
                                       uint32_t signal_window, uint32_t signal_word,
                                       uint64_t addend)
{
    weft_parcel parcel = window_parcel(window, offset, signal_window, signal_word, addend);
    weft_link *link = &state->links[peer], ring = {};
    parcel.bytes = bytes;
    parcel.data[0] = bytes ? load_unit(from, bytes) : 0;
    if (signal_window)
        weft_publish_begin_on_gpu();
    const uint64_t ticket = claim_alone(state, peer, link, WEFT_WAIT_ROOM, ring);
    if (ticket == NO_TICKET)
        return;
    uint64_t words[WEFT_RECORD_WORDS];
    __builtin_memcpy(words, &parcel, sizeof words);
    weft_parcel_seal(words, ticket + 1);
    weft_link_publish(&ring, ticket, words);
}

/* The same as await_news, for all that has been posted to `count` ranks. */
WEFT_GPU void await_links(weft_state *state, Lanes lanes, weft_wait_kind kind, int first, int count,
                          int stride, News word)
{
#pragma unroll 1
    for (int i = 0; i < count; i += lanes.size()) {
        const int peer = first + (i + lanes.rank()) * stride;
        const uint64_t end =
            i + lanes.rank() < count ? weft_load_relaxed(&state->links[peer].claimed) : 0;
        if (lanes.where(end) && !await_news(state, lanes, kind, peer, word, end))
            return;
    }
}

/* Until the parcels that have been posted to `count` ranks no longer depend on this process. */
WEFT_OUTLINED void settle(weft_state *state, Lanes lanes, int first, int count, int stride)
{
    await_links(state, lanes, WEFT_WAIT_FLUSH, first, count, stride, SETTLED);
}

} // namespace weft
