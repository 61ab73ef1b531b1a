/* plan/one_sided.h: a put with a signal, or a wait for signals, as the CPU and the GPU run them. */
#pragma once
#include "base/types.h"
#include "proto/header.h"

struct wf_one_sided {
    int peer;
    uint32_t awaited; /* signals; 0 for a put, which gives one */
    const void *from;
    void *to; /* in the peer's window, as this rank has mapped it */
    uint64_t bytes;
};

/* How a wait appears in a fault. */
WF_INLINE struct wf_signature wf_signal_wait_signature(void)
{
    struct wf_header header = { 0, WF_WAIT_SIGNAL, 0, 0, 0, 0 };
    return wf_header_signature(&header);
}
