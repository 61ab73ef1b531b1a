/* gpu/kernels/shortcut.cuh: the tuned path for an all-reduce between windows.
 *
 * Up to some megabytes, a kernel's time goes into fetching instructions that it runs only once. So
 * this does what the direct plan does, and sends the same words, in as little code as it can. */
#pragma once
#include "gpu/kernels/cells.cuh"
#include "gpu/kernels/headers.cuh"
#include "gpu/kernels/move.cuh"

enum Verdict { DONE, UNSUITED, FAILED };

/* For at most Ranks ranks. The ports are in the direct table. */
template <int Type, int Ranks> WF_INLINE void sum_slice(int ranks, uint32_t bytes, float scale)
{
    constexpr int rows = DEPTH / Ranks;
    constexpr uint32_t row = WF_MAX_THREADS * sizeof(Vector);
    const Table &table = board().tables[DIRECT_TABLE];
#pragma unroll 1
    for (uint32_t at = wf_thread() * sizeof(Vector); at < bytes; at += rows * row) {
        Vector vectors[rows][Ranks] = {};
#pragma unroll
        for (int rank = 0; rank < Ranks; rank++)
#pragma unroll
            for (int i = 0; i < rows; i++)
                if (rank < ranks && at + i * row < bytes)
                    vectors[i][rank] = wf_load_vector(table.from[rank].at + at + i * row, false);
        Vector results[rows];
#pragma unroll
        for (int i = 0; i < rows; i++) {
            Accumulator<Type, Vector> total = {};
#pragma unroll
            for (int rank = 0; rank < Ranks; rank++)
                if (rank == 0 || rank < ranks)
                    total.take(vectors[i][rank], rank == 0, WF_SUM, scale);
            results[i] = total.finish(WF_SUM, ranks);
        }
#pragma unroll 1
        for (int rank = 0; rank < ranks; rank++)
#pragma unroll
            for (int i = 0; i < rows; i++)
                if (at + i * row < bytes)
                    wf_store_vector(table.to[rank].at + at + i * row, results[i], false);
    }
}

template <int Type> WF_INLINE void sum_slice(int ranks, uint32_t bytes, float scale)
{
    if (ranks <= 2)
        sum_slice<Type, 2>(ranks, bytes, scale);
    else if (ranks <= 4)
        sum_slice<Type, 4>(ranks, bytes, scale);
    else
        sum_slice<Type, WF_MAX_SUM_RANKS>(ranks, bytes, scale);
}

/* For one warp. DONE means that the ports are filled. */
WF_INLINE Verdict enter_shortcut(const wf_gpu_comm &comm, const wf_shortcut &shortcut,
                                 uint64_t call)
{
    Table &table = board().tables[DIRECT_TABLE];
    const uint64_t start = (uint64_t)wf_block() * shortcut.piece_bytes;
    bool suited = true;
    auto place = [&](int rank, const wf_header &seen) {
        const bool own = rank == comm.mesh.rank;
        char *from = shortcut.from[rank] + (own ? 0 : wf_place_offset(seen.in)) + start;
        char *to = shortcut.to[rank] + (own ? 0 : wf_place_offset(seen.out)) + start;
        table.from[rank].at = from;
        table.to[rank].at = to;
        suited = wf_headers_share_windows(&shortcut.header, &seen) &&
                 ((uintptr_t)from | (uintptr_t)to) % sizeof(Vector) == 0;
    };
    post_headers(comm.mesh, call, shortcut.header);
    if (check_headers(comm, call, shortcut.header, place))
        return warp_all(suited) ? DONE : UNSUITED;
    withdraw_windows(comm.mesh, call, shortcut.header);
    return FAILED;
}

/* For the whole block: a direct plan of one round. The first warp calls enter(call), all move(),
 * and the first then leave(). After UNSUITED the call has not begun, but for its header, and
 * posting that again is harmless: no peer can finish the call without this rank. */
template <class Enter, class Move, class Leave>
WF_INLINE Verdict run_alone(const wf_gpu_comm &comm, const wf_header &header, Enter enter,
                            Move move, Leave leave)
{
    const uint64_t call = comm.state->calls[wf_block()], beats = comm.state->beats[wf_block()] + 1;
    const bool leads = warp_number() == 0;
    if (leads) {
        const Verdict verdict =
            warp_all(!wf_load_relaxed(&comm.state->dead)) ? enter(call) : FAILED;
        if (warp_lane() == 0)
            board().verdict = verdict;
    }
    wf_block_sync();
    if (board().verdict != DONE)
        return (Verdict)board().verdict;

    move();
    wf_block_sync();
    if (!leads)
        return DONE;

    leave();
    wf_publish_begin(); /* With the barrier, it covers the whole block's stores. */
    post_beats(comm.mesh, beats);
    wf_admit_next_kernel();
    if (!await_direct_end(comm, call, header, beats)) {
        withdraw_beats(comm.mesh);
        return FAILED;
    }
    wf_cells_retire(&comm.mesh, wf_block(), call, warp_lane(), WF_WARP);
    if (warp_lane() == 0) {
        comm.state->calls[wf_block()] = call + 1;
        comm.state->beats[wf_block()] = beats;
    }
    return DONE;
}

WF_INLINE void sum_piece(const wf_gpu_comm &comm, const wf_shortcut &shortcut)
{
    const int ranks = (int)comm.mesh.layout.ranks;
    const unsigned type = wf_header_signature(&shortcut.header).type;
    const uint32_t bytes = (uint32_t)wf_course_piece(
        shortcut.bytes, (uint64_t)wf_block() * shortcut.piece_bytes, shortcut.piece_bytes);
    if (type == WF_F32)
        sum_slice<WF_F32>(ranks, bytes, shortcut.scale);
    else if (type == WF_BF16)
        sum_slice<WF_BF16>(ranks, bytes, shortcut.scale);
    else
        sum_slice<WF_F16>(ranks, bytes, shortcut.scale);
}

WF_INLINE Verdict take_shortcut(const wf_gpu_comm &comm, const wf_shortcut &shortcut)
{
    return run_alone(
        comm, shortcut.header, [&](uint64_t call) { return enter_shortcut(comm, shortcut, call); },
        [&] { sum_piece(comm, shortcut); }, [] {});
}
