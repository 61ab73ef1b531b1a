/* proto/signal.h: the signals of one-sided calls, which are counted for each ordered pair of ranks.
 *
 * Both counts lie in the receiver's segment, and each has one writer. So a graph's replay needs no
 * other state, and a sender never waits. A rank has no counts for itself. */
#pragma once
#include "proto/ring.h"

WF_INLINE struct wf_ring_flags *wf_signal_counts(const struct wf_mesh *mesh, int owner, int writer)
{
    return wf_link_flags(wf_link_to(mesh, WF_TRANSFER_TRAFFIC, 0, writer), owner, writer);
}

/* What to publish, once the data is stored, to give `peer` so many more signals. */
WF_INLINE struct wf_signal wf_signals_given(const struct wf_mesh *mesh, int peer, uint64_t count)
{
    uint64_t *at = &wf_signal_counts(mesh, peer, mesh->rank)->signals;
    struct wf_signal signal = { at, wf_load_relaxed(at) + count };
    return signal;
}

/* Takes so many of `peer`'s signals, or none if there are fewer. */
WF_INLINE bool wf_signals_take(const struct wf_mesh *mesh, int peer, uint64_t count)
{
    struct wf_ring_flags *counts = wf_signal_counts(mesh, mesh->rank, peer);
    uint64_t taken = wf_load_relaxed(&counts->signals_taken);
    /* Acquire: pairs with the peer's publishing of wf_signals_given; brings its puts. */
    if (wf_load_acquire(&counts->signals) - taken < count)
        return false;
    wf_store_relaxed(&counts->signals_taken, taken + count);
    return true;
}
