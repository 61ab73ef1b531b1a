/* gpu/kernels/signals.cuh: one thread gives or awaits the signals of one-sided calls. */
#pragma once
#include "gpu/kernels/wait.cuh"
#include "plan/one_sided.h"
#include "proto/signal.h"

/* The copies have ended, since they came earlier on the stream. */
WF_INLINE void give_signals(const wf_mesh &mesh, const uint64_t *counts)
{
    wf_publish_begin();
    for (int peer = 0; peer < (int)mesh.layout.ranks; peer++) {
        if (!counts[peer])
            continue;
        const wf_signal signal = wf_signals_given(&mesh, peer, counts[peer]);
        wf_publish(signal.at, signal.value);
    }
}

/* False if it gave up. */
WF_INLINE bool await_signals(const wf_gpu_comm &comm, const uint64_t *counts)
{
    for (int peer = 0; peer < (int)comm.mesh.layout.ranks; peer++) {
        Wait wait = { comm };
        while (counts[peer] && !wf_signals_take(&comm.mesh, peer, counts[peer]))
            if (wait.due() && !(wait.look() && wait.await(peer, 0, wf_signal_wait_signature())))
                return false;
    }
    return true;
}

WF_INLINE void run_signals(const wf_signal_arguments &arguments)
{
    const wf_gpu_comm &comm = arguments.comm;
    if (wf_load_relaxed(&comm.state->dead) ||
        (arguments.waits && !await_signals(comm, arguments.counts)))
        hold_stream(comm);
    else if (!arguments.waits)
        give_signals(comm.mesh, arguments.counts);
}
