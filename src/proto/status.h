/* proto/status.h: the page through which a rank's waits and its control thread talk.
 *
 * It is host memory, which kernels reach too. A wait looks at it only after it has waited a while.
 */
#pragma once
#include "proto/header.h"

enum wf_fault_kind {
    WF_NO_FAULT,
    WF_FAULT_PEER_GONE, /* a wait needs a peer that will do nothing more */
    WF_FAULT_MISMATCH,  /* `theirs` differs from `mine` */
    WF_FAULT_STOPPED,   /* `failed` was set */
};

/* Send and Recv describe themselves with a count of bytes. */
struct wf_fault {
    uint32_t kind;
    int32_t peer;
    uint64_t call; /* the collective's number */
    struct wf_signature mine, theirs;
};

struct wf_peer_status {
    uint64_t departure;  /* 0 while the peer is there, then its place in the order of departures */
    uint64_t awaited_ns; /* a wait keeps storing its age; the control thread keeps clearing it */
    uint64_t awaited_in; /* that wait's wf_errand */
    uint64_t waits;      /* how many long waits there have been; blocks that race may lose some */
};

/* What a wait is part of, in one word: a kind of call, and the low bits of a collective's number.
 */
WF_INLINE uint64_t wf_errand(unsigned kind, uint64_t call)
{
    return call << 8 | kind;
}

struct wf_status {
    /* Written by the control thread. */
    uint64_t failed;   /* stops the work */
    uint64_t released; /* lets a stopped kernel end, and so frees its stream */
    uint64_t departures;

    /* Written by the first wait that gives up. */
    uint64_t raised; /* publishes `fault` */
    struct wf_fault fault;
    uint64_t held; /* a kernel is holding its stream */
};

WF_INLINE size_t wf_status_bytes(uint32_t ranks)
{
    return sizeof(struct wf_status) + ranks * sizeof(struct wf_peer_status);
}

WF_INLINE struct wf_peer_status *wf_status_peer(struct wf_status *status, int peer)
{
    return (struct wf_peer_status *)(status + 1) + peer;
}

/* What a long wait remembers between its looks at the page. Starts as zeros. */
struct wf_vigil {
    uint64_t since_ns, age_ns;
    uint64_t departures; /* those known at the look before the latest */
    uint64_t latest_departures;
};

/* Takes a look. False if the work must stop. The wait must poll between two looks. */
WF_INLINE bool wf_vigil_look(struct wf_vigil *vigil, struct wf_status *status, uint64_t now_ns)
{
    if (!vigil->since_ns)
        vigil->since_ns = now_ns;
    vigil->age_ns = now_ns - vigil->since_ns;
    vigil->departures = vigil->latest_departures;
    /* Acquire: pairs with wf_status_depart; brings all that those peers ever wrote. */
    vigil->latest_departures = wf_load_acquire(&status->departures);
    return !wf_load_relaxed(&status->failed);
}

/* After a look: says whom the wait is for. False if that is hopeless, because the peer had left
 * before the last poll. A peer that did its part and then left is no error. */
WF_INLINE bool wf_vigil_await(const struct wf_vigil *vigil, struct wf_status *status, int peer,
                              uint64_t errand)
{
    struct wf_peer_status *entry = wf_status_peer(status, peer);
    wf_store_relaxed(&entry->awaited_in, errand);
    wf_store_relaxed(&entry->awaited_ns, vigil->age_ns + 1);
    if (!vigil->age_ns)
        wf_store_relaxed(&entry->waits, wf_load_relaxed(&entry->waits) + 1);
    if (!vigil->departures)
        return true;
    uint64_t departure = wf_load_relaxed(&entry->departure);
    return !departure || departure > vigil->departures;
}

/* One thread at a time, once a peer. */
WF_INLINE void wf_status_depart(struct wf_status *status, int peer)
{
    uint64_t departure = wf_load_relaxed(&status->departures) + 1;
    wf_store_relaxed(&wf_status_peer(status, peer)->departure, departure);
    wf_publish_begin();
    wf_publish(&status->departures, departure);
}

/* At most once a page. */
WF_INLINE void wf_status_raise(struct wf_status *status, const struct wf_fault *fault)
{
    status->fault = *fault;
    wf_publish_begin();
    wf_publish(&status->raised, 1); /* Pairs with the monitor's acquire. */
}
