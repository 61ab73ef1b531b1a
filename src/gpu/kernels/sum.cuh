/* gpu/kernels/sum.cuh: the tuned path for a small all-reduce. */
#pragma once
#include "gpu/kernels/cells.cuh"
#include "gpu/kernels/headers.cuh"
#include "gpu/kernels/lone.cuh"
#include "gpu/kernels/stamps.cuh"

/* This thread's words of its block's piece. */
struct CellPiece {
    uint32_t first, end, step;
    uint32_t origin; /* where the cell of byte 0 would be */

    WF_DEVICE uint32_t cell(uint32_t at) const
    {
        return origin + at * (WF_CELL_BYTES / WF_CELL_DATA_BYTES);
    }
};

WF_INLINE CellPiece cell_piece(const wf_sum_arguments &arguments, uint64_t call, uint32_t begin,
                               uint32_t end)
{
    return { begin + wf_thread() * WF_CELL_DATA_BYTES, end, lone_workers() * WF_CELL_DATA_BYTES,
             wf_block() * arguments.channel_bytes +
                 (uint32_t)(call % 2) * arguments.comm.mesh.layout.mailbox_bytes -
                 begin * (WF_CELL_BYTES / WF_CELL_DATA_BYTES) };
}

WF_INLINE CellPiece cell_piece(const wf_sum_arguments &arguments, uint64_t call)
{
    const uint32_t begin = wf_block() * arguments.piece_bytes;
    return cell_piece(arguments, call, begin,
                      (uint32_t)wf_min(begin + arguments.piece_bytes, arguments.bytes));
}

struct Operands {
    const char *in;
    char *out;
    float scale;
};

/* For at most Ranks ranks. `arguments` gives only the mailboxes. */
template <int Type, int Ranks>
WF_INLINE bool sum_piece(const wf_sum_arguments &arguments, Operands operands, CellPiece piece,
                         const wf_header &header, uint64_t call, bool dead)
{
    const wf_mesh &mesh = arguments.comm.mesh;
    const int ranks = (int)wf_min(mesh.layout.ranks, Ranks);
#pragma unroll 1
    for (uint32_t at = piece.first; at < piece.end; at += piece.step) {
        /* `dead` is tested only here, so that this load overlaps those of the state. */
        uint64_t word = load_word(operands.in + at, piece.end - at);
#pragma unroll
        for (int peer = 0; peer < Ranks; peer++)
            if (peer < ranks && peer != mesh.rank && !dead)
                wf_cell_store(arguments.outgoing[peer] + piece.cell(at), word, wf_cell_flag(call));
    }
#pragma unroll 1
    for (uint32_t at = piece.first; at < piece.end && !dead; at += piece.step) {
        Accumulator<Type, uint64_t> sum = {};
        auto locate = [&](int peer) {
            return Source{ peer == mesh.rank ? -1 : peer,
                           arguments.incoming[peer] + piece.cell(at) };
        };
        auto take = [&](int peer, uint64_t word) {
            sum.take(word, peer == 0, WF_SUM, operands.scale);
        };
        uint64_t own = load_word(operands.in + at, piece.end - at);
        if (!gather_cells<Ranks>(arguments.comm, call, header, 0, ranks, own, locate, take))
            return false;
        store_word(operands.out + at, piece.end - at, sum.finish(WF_SUM, ranks));
    }
    return !dead;
}

/* For a whole warp. `last` says that the block has no call after this one. */
WF_INLINE bool exchange_headers(const wf_gpu_comm &comm, uint64_t call, const wf_header &header,
                                bool last)
{
    post_headers(comm.mesh, call, header);
    const bool good = check_headers(comm, call, header, [](int, const wf_header &) {});
    if (good && last)
        wf_admit_next_kernel();
    return good;
}

/* The workers call move(header, call, dead), while the last warp exchanges the headers. */
template <class Move> WF_INLINE void run_eagerly(const wf_sum_arguments &arguments, Move move)
{
    const wf_gpu_comm &comm = arguments.comm;
    const wf_header header = { arguments.count, arguments.call, 0, 0, 0, 0 };
    wf_await_earlier_kernel();
    stamp_begin(arguments.stamps, 0);
    const uint64_t call = comm.state->calls[wf_block()];
    const bool dead = wf_load_relaxed(&comm.state->dead);
    const bool last_warp = wf_thread() >= lone_workers();

    bool good = false;
    if (!last_warp) {
        good = move(header, call, dead);
    } else if (warp_all(!dead)) {
        good = exchange_headers(comm, call, header, true);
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

template <int Type> WF_INLINE void eager_sum(const wf_sum_arguments &arguments)
{
    run_eagerly(arguments, [&](const wf_header &header, uint64_t call, bool dead) {
        return with_most_ranks(arguments.comm.mesh, [&](auto most) {
            return sum_piece<Type, most()>(arguments,
                                           { arguments.in, arguments.out, arguments.scale },
                                           cell_piece(arguments, call), header, call, dead);
        });
    });
}
