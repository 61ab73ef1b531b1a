/* gpu/kernels/shortcut.cuh: the tuned path for an all-reduce between windows.
 *
 * Up to some megabytes, a kernel's time goes into fetching instructions that it runs only once. So
 * this does what the direct plan does, and sends the same words, in as little code as it can. */
#pragma once
#include "gpu/kernels/cells.cuh"
#include "gpu/kernels/headers.cuh"
#include "gpu/kernels/lone.cuh"
#include "gpu/kernels/move.cuh"

enum Verdict { DONE, UNSUITED, FAILED };

/* Sums the chunks of [begin, end), for at most Ranks ranks. The ports are in the direct table.
 * Loads that do not ask for early eviction get a little more out of the memory. */
template <int Type, class Chunk, int Rows, int Ranks>
WF_INLINE void sum_chunks(int ranks, uint32_t begin, uint32_t end, float scale)
{
    constexpr uint32_t row = WF_MAX_THREADS * sizeof(Chunk);
    const Table &table = board().tables[DIRECT_TABLE];
#pragma unroll 1
    for (uint32_t at = begin + wf_thread() * sizeof(Chunk); at < end; at += Rows * row) {
        Chunk chunks[Rows][Ranks] = {};
#pragma unroll
        for (int rank = 0; rank < Ranks; rank++)
#pragma unroll
            for (int i = 0; i < Rows; i++)
                if (rank < ranks && at + i * row < end)
                    chunks[i][rank] = load_chunk<Chunk>(table.from[rank].at + at + i * row, true);
        Chunk results[Rows];
#pragma unroll
        for (int i = 0; i < Rows; i++)
            results[i] = sum_as<Type>(chunks[i], ranks, scale);
#pragma unroll 1
        for (int rank = 0; rank < ranks; rank++)
#pragma unroll
            for (int i = 0; i < Rows; i++)
                if (at + i * row < end)
                    store_chunk(table.to[rank].at + at + i * row, results[i], false);
    }
}

template <int Type> WF_INLINE void sum_slice(const wf_mesh &mesh, uint32_t bytes, float scale)
{
    const int ranks = (int)mesh.layout.ranks;
    const uint32_t whole = bytes - bytes % sizeof(Vector);
    with_most_ranks(mesh, [&](auto most) {
        sum_chunks<Type, Vector, DEPTH / most(), most()>(ranks, 0, whole, scale);
    });
    if (whole < bytes)
        sum_chunks<Type, uint32_t, 1, WF_MAX_SUM_RANKS>(ranks, whole, bytes, scale);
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
    const unsigned type = wf_header_signature(&shortcut.header).type;
    const uint32_t bytes = (uint32_t)wf_course_piece(
        shortcut.bytes, (uint64_t)wf_block() * shortcut.piece_bytes, shortcut.piece_bytes);
    if (type == WF_F32)
        sum_slice<WF_F32>(comm.mesh, bytes, shortcut.scale);
    else if (type == WF_BF16)
        sum_slice<WF_BF16>(comm.mesh, bytes, shortcut.scale);
    else
        sum_slice<WF_F16>(comm.mesh, bytes, shortcut.scale);
}

WF_INLINE Verdict take_shortcut(const wf_gpu_comm &comm, const wf_shortcut &shortcut)
{
    return run_alone(
        comm, shortcut.header, [&](uint64_t call) { return enter_shortcut(comm, shortcut, call); },
        [&] { sum_piece(comm, shortcut); }, [] {});
}
