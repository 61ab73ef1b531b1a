/* link/relay_state.h: the inside of a relay. */
#pragma once
#include "link/relay.h"
#include "proto/mesh.h"

/* The flag that a rank sends to a peer. Each is a ticket. */
struct wf_relay_counts {
    uint64_t sent;
    uint64_t freed; /* of the peer's */
};

struct wf_relay_peer {
    bool remote;
    struct wf_relay_counts mine, told;
    uint64_t settled;
    uint64_t received; /* the peer's first ticket that is not in the inbox */
    uint64_t left_ns;
    atomic_bool has_left, seen_off;
};

/* Whose credit a delivery is. */
struct wf_relay_origin {
    int peer;
    uint64_t end;
};

struct wf_relay {
    struct wf_relay_request request;
    pthread_t thread;
    atomic_bool stopping, halted, faulty;
    struct wf_error fault;
    _Atomic uint64_t asked, answered; /* rounds of wf_relay_settle */

    /* The thread's, but for the peers' atomics. */
    uint64_t delivered, landed;
    int first_peer; /* they take turns at a full inbox */
    struct wf_relay_peer peers[WF_MAX_GPU_RANKS];
    struct wf_relay_origin origins[];
};

static inline struct weft_link_news *wf_relay_news(char *base, int peer)
{
    return (struct weft_link_news *)(base + (uint64_t)peer * WF_LINE_BYTES);
}

static inline uint64_t wf_relay_counts_at(const struct wf_relay_layout *layout, int sender)
{
    return layout->counts_at + (uint64_t)sender * WF_LINE_BYTES;
}

static inline uint64_t wf_relay_payloads_at(const struct wf_relay_layout *layout)
{
    return layout->slots * sizeof(struct weft_parcel);
}

/* Whether the sizes in a parcel fit each other, and the ring. */
static inline bool wf_parcel_is_whole(const struct weft_parcel *parcel, uint64_t ticket,
                                      uint64_t slots)
{
    return parcel->bytes <= weft_most_parcel_bytes(slots) &&
           parcel->end == ticket + weft_parcel_slots(parcel->offset, parcel->bytes);
}

/* Stops the relay, with `fault` filled. */
void wf_relay_give_up(struct wf_relay *relay);

/* Each returns whether it has done anything. */
bool wf_relay_send(struct wf_relay *relay, int peer);
bool wf_relay_deliver(struct wf_relay *relay);
bool wf_relay_collect(struct wf_relay *relay);

/* Whether all of a peer's parcels that have come have also landed. */
bool wf_relay_is_clear_of(const struct wf_relay *relay, int peer);
