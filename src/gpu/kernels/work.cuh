/* gpu/kernels/work.cuh: one block's share of a group whose peers are all mapped. */
#pragma once
#include "gpu/kernels/collectives.cuh"
#include "gpu/kernels/stamps.cuh"
#include "gpu/kernels/transfers.cuh"

/* False if the block gave up. */
WF_INLINE bool run_work(const wf_run_arguments &arguments)
{
    const wf_gpu_comm &comm = arguments.comm;
    auto *calls = (const wf_collective *)(arguments.uploaded ? (const void *)arguments.uploaded
                                                             : (const void *)arguments.work);
    const wf_collective *end = calls + arguments.collective_count;
    const bool has_lanes = wf_block() < arguments.lane_count,
               watcher = warp_number() == WATCHER_WARP;
    Transfers<MappedLinks> transfers = { comm, { comm }, (const wf_transfer *)end };
    Channel<DEPTH> channel = { comm, comm.state->calls[wf_block()], comm.state->beats[wf_block()] };
    bool good = !wf_load_relaxed(&comm.state->dead);
    if (has_lanes)
        stamp_begin(arguments.stamps, arguments.collective_count);
    if (has_lanes && watcher)
        transfers.open((const wf_lane *)(transfers.transfers + arguments.transfer_count),
                       arguments.lane_count);

    /* One more turn than there are collectives, for the rest of the transfers. */
    for (const wf_collective *call = calls; call < end + has_lanes; call++) {
        if (call < end && wf_block() >= call->staged.channels)
            continue;
        if (call < end) {
            stamp_begin(arguments.stamps, (uint32_t)(call - calls));
            channel.begin(*call, good);
        }
        if (has_lanes && !wf_block_any(!good))
            good = transfers.run(call < end ? &board().header : nullptr, channel.call,
                                 [&] { return channel.absentee(); });
        if (wf_block_any(!good) || (call < end && !channel.run()))
            return false;
        stamp_end(arguments.stamps, (uint32_t)(call - calls));
    }
    channel.save();
    return true;
}

/* The same for wf_run_deep. */
WF_INLINE bool run_deep(const wf_deep_arguments &arguments)
{
    const wf_gpu_comm &comm = arguments.comm;
    Channel<GREAT_DEPTH> channel = { comm, comm.state->calls[wf_block()],
                                     comm.state->beats[wf_block()] };
    const bool good = !wf_load_relaxed(&comm.state->dead);
    channel.begin(arguments.collective, good);
    if (wf_block_any(!good) || !channel.run())
        return false;
    channel.save();
    return true;
}
