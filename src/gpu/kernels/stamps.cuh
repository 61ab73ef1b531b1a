/* gpu/kernels/stamps.cuh: a block's times, for a profiler or a trace. Without one, no store. */
#pragma once
#include "gpu/arguments.h"
#include "gpu/kernels/hardware.cuh"

WF_INLINE void stamp_begin(wf_stamp *stamps, uint32_t row)
{
    if (stamps && wf_thread() == 0)
        wf_store_relaxed(&stamps[row * wf_blocks() + wf_block()].begin_ns, wf_timer_ns());
}

WF_INLINE void stamp_end(wf_stamp *stamps, uint32_t row)
{
    if (stamps && wf_thread() == 0)
        wf_store_relaxed(&stamps[row * wf_blocks() + wf_block()].end_ns, wf_timer_ns());
}
