/* proto/ring.h: a link, which is a bounded ring with credits from one rank to another.
 *
 * The slots and their stamps lie in the receiver's segment and the credit in the sender's, so each
 * side polls its own memory. Messages are numbered from 0, and each side keeps its own count. */
#pragma once
#include "proto/atomic.h"
#include "proto/mesh.h"

/* A stamp says that a message has arrived. Its low bits hold a note: the size of the whole send. */
#define WF_NOTE_BITS 48
#define WF_MAX_BYTES (((uint64_t)1 << WF_NOTE_BITS) - 1)

/* What one peer writes into this rank's segment, about both directions. */
struct wf_ring_flags {
    uint64_t stamps[WF_MAX_SLOTS];
    uint64_t freed;                  /* how many of this rank's messages the peer has taken */
    uint64_t signals, signals_taken; /* see signal.h; the owner writes the second */
    uint64_t padding[5];
};
static_assert(sizeof(struct wf_ring_flags) == WF_LINE_BYTES, "one writer a line");

/* This rank's end of the two rings between it and `peer`. */
struct wf_link {
    const struct wf_mesh *mesh;
    const struct wf_rings *rings;
    uint32_t channel;
    int peer;
};

/* A word to write with wf_publish, once the slot that it speaks of is filled or emptied. */
struct wf_signal {
    uint64_t *at;
    uint64_t value;
};

WF_INLINE struct wf_link wf_link_to(const struct wf_mesh *mesh, enum wf_traffic traffic,
                                    uint32_t channel, int peer)
{
    struct wf_link link = { mesh, &mesh->layout.rings[traffic], channel, peer };
    return link;
}

WF_INLINE struct wf_ring_flags *wf_link_flags(struct wf_link link, int owner, int writer)
{
    char *first = wf_mesh_segment(link.mesh, owner) + link.rings->flags_at;
    return (struct wf_ring_flags *)first + wf_mesh_index(link.mesh, owner, writer, link.channel);
}

WF_INLINE uint32_t wf_link_position(struct wf_link link, uint64_t number)
{
    return (uint32_t)number & (link.rings->slots - 1);
}

WF_INLINE char *wf_link_slot(struct wf_link link, int owner, int writer, uint64_t number)
{
    uint32_t slot = wf_mesh_index(link.mesh, owner, writer, link.channel) * link.rings->slots +
                    wf_link_position(link, number);
    return wf_mesh_segment(link.mesh, owner) + link.rings->slots_at +
           (uint64_t)slot * link.rings->slot_bytes;
}

/* Never 0. A stale stamp is exactly one lap old, so 15 bits of the number are plenty. */
WF_INLINE uint64_t wf_link_tag(uint64_t number)
{
    return (number | 0x8000) << WF_NOTE_BITS;
}

/* Whether message `number` has a free slot. *freed caches the credit between calls. */
WF_INLINE bool wf_link_can_send(struct wf_link link, uint64_t number, uint64_t *freed)
{
    /* Acquire: pairs with the peer's publishing of wf_link_taken; its reads of the slot are over.
     */
    if (number - *freed >= link.rings->slots)
        *freed = wf_load_acquire(&wf_link_flags(link, link.mesh->rank, link.peer)->freed);
    return number - *freed < link.rings->slots;
}

WF_INLINE char *wf_link_send_slot(struct wf_link link, uint64_t number)
{
    return wf_link_slot(link, link.peer, link.mesh->rank, number);
}

WF_INLINE struct wf_signal wf_link_sent(struct wf_link link, uint64_t number, uint64_t note)
{
    struct wf_ring_flags *flags = wf_link_flags(link, link.peer, link.mesh->rank);
    struct wf_signal signal = { &flags->stamps[wf_link_position(link, number)],
                                wf_link_tag(number) | note };
    return signal;
}

/* Whether message `number` has arrived; if so *note is the sender's. */
WF_INLINE bool wf_link_can_receive(struct wf_link link, uint64_t number, uint64_t *note)
{
    struct wf_ring_flags *flags = wf_link_flags(link, link.mesh->rank, link.peer);
    /* Acquire: pairs with the peer's publishing of wf_link_sent; brings the slot's bytes. */
    *note = wf_load_acquire(&flags->stamps[wf_link_position(link, number)]) ^ wf_link_tag(number);
    return *note <= WF_MAX_BYTES;
}

WF_INLINE const char *wf_link_receive_slot(struct wf_link link, uint64_t number)
{
    return wf_link_slot(link, link.mesh->rank, link.peer, number);
}

WF_INLINE struct wf_signal wf_link_taken(struct wf_link link, uint64_t number)
{
    struct wf_signal signal = { &wf_link_flags(link, link.peer, link.mesh->rank)->freed,
                                number + 1 };
    return signal;
}

/* A rank's private counts for one wf_link. */
struct wf_link_counts {
    uint64_t sent, received, freed;
};
