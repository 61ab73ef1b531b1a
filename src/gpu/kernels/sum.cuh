/* gpu/kernels/sum.cuh: the tuned path for a small all-reduce.
 *
 * It sends the same messages as the eager "whole" plan does under wf_run, so one rank may take this
 * path while another has the call inside a group. */
#pragma once
#include "gpu/kernels/cells.cuh"
#include "gpu/kernels/headers.cuh"
#include "gpu/kernels/numbers.cuh"
#include "gpu/kernels/stamps.cuh"

/* For at most Ranks ranks. */
template <int Type, int Ranks>
WF_INLINE bool sum_piece(const wf_sum_arguments &arguments, const wf_header &header, uint64_t call,
                         bool dead)
{
    const wf_mesh &mesh = arguments.comm.mesh;
    const int ranks = (int)wf_min(mesh.layout.ranks, Ranks);
    const uint32_t begin = wf_block() * arguments.piece_bytes;
    const uint32_t end = (uint32_t)wf_min(begin + arguments.piece_bytes, arguments.bytes);
    const uint32_t first = begin + wf_thread() * WF_CELL_DATA_BYTES;
    const uint32_t step = (wf_threads() - WF_WARP) * WF_CELL_DATA_BYTES;
    auto cell = [&](uint32_t at) {
        return wf_block() * arguments.channel_bytes +
               (uint32_t)(call % 2) * mesh.layout.mailbox_bytes +
               (at - begin) * (WF_CELL_BYTES / WF_CELL_DATA_BYTES);
    };

#pragma unroll 1
    for (uint32_t at = first; at < end; at += step) {
        /* `dead` is tested only here, so that this load overlaps those of the state. */
        uint64_t word = load_word(arguments.in + at, end - at);
#pragma unroll
        for (int peer = 0; peer < Ranks; peer++)
            if (peer < ranks && peer != mesh.rank && !dead)
                wf_cell_store(arguments.outgoing[peer] + cell(at), word, wf_cell_flag(call));
    }
#pragma unroll 1
    for (uint32_t at = first; at < end && !dead; at += step) {
        Accumulator<Type, uint64_t> sum = {};
        auto locate = [&](int peer) {
            return Source{ peer == mesh.rank ? -1 : peer, arguments.incoming[peer] + cell(at) };
        };
        auto take = [&](int peer, uint64_t word) {
            sum.take(word, peer == 0, WF_SUM, arguments.scale);
        };
        uint64_t own = load_word(arguments.in + at, end - at);
        if (!gather_cells<Ranks>(arguments.comm, call, header, 0, ranks, own, locate, take))
            return false;
        store_word(arguments.out + at, end - at, sum.finish(WF_SUM, ranks));
    }
    return !dead;
}

template <int Type> WF_INLINE void eager_sum(const wf_sum_arguments &arguments)
{
    const wf_gpu_comm &comm = arguments.comm;
    const wf_header header = { arguments.count, arguments.call, 0, 0, 0, 0 };
    wf_await_earlier_kernel();
    stamp_begin(arguments.stamps, 0);
    const uint64_t call = comm.state->calls[wf_block()];
    const bool dead = wf_load_relaxed(&comm.state->dead);
    const bool last_warp = wf_thread() >= wf_threads() - WF_WARP;

    bool good = false;
    if (!last_warp) {
        const uint32_t ranks = comm.mesh.layout.ranks;
        good = ranks <= 2   ? sum_piece<Type, 2>(arguments, header, call, dead)
               : ranks <= 4 ? sum_piece<Type, 4>(arguments, header, call, dead)
                            : sum_piece<Type, WF_MAX_SUM_RANKS>(arguments, header, call, dead);
    } else if (warp_all(!dead)) {
        post_headers(comm.mesh, call, header);
        good = check_headers(comm, call, header, [](int, const wf_header &) {});
        if (good)
            wf_admit_next_kernel();
    }
    if (wf_block_any(!good)) {
        if (wf_thread() == 0)
            hold_stream(comm);
        return;
    }
    stamp_end(arguments.stamps, 0);
    if (last_warp) {
        wf_cells_retire(&comm.mesh, wf_block(), call, warp_lane(), WF_WARP);
        if (warp_lane() == 0)
            comm.state->calls[wf_block()] = call + 1;
    }
}
