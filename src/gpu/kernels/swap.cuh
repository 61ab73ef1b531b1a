/* gpu/kernels/swap.cuh: the tuned path for the small collectives other than all-reduce. */
#pragma once
#include "gpu/kernels/sum.cuh"

/* `at` and `bytes` are multiples of 4. */
WF_INLINE uint64_t load_halves(const char *at, uint32_t bytes)
{
    return *(const uint32_t *)at | (bytes > 4 ? (uint64_t)((const uint32_t *)at)[1] << 32 : 0);
}

WF_INLINE void store_halves(char *at, uint32_t bytes, uint64_t word)
{
    *(uint32_t *)at = (uint32_t)word;
    if (bytes > 4)
        ((uint32_t *)at)[1] = (uint32_t)(word >> 32);
}

/* For at most Ranks ranks. A thread has the same words in both loops, so a call may be in place. */
template <int Ranks>
WF_INLINE bool swap_piece(const wf_swap_arguments &arguments, const wf_header &header,
                          uint64_t call, bool dead)
{
    const wf_sum_arguments &common = arguments.common;
    const int ranks = (int)wf_min(common.comm.mesh.layout.ranks, Ranks);
    const CellPiece piece = cell_piece(common, call);
#pragma unroll 1
    for (uint32_t at = piece.first; at < piece.end; at += piece.step) {
        uint64_t words[Ranks] = {};
#pragma unroll
        for (int peer = 0; peer < Ranks; peer++)
            if (arguments.from[peer])
                words[peer] = load_halves(arguments.from[peer] + at, piece.end - at);
#pragma unroll
        for (int peer = 0; peer < Ranks; peer++)
            if (arguments.from[peer] && !dead)
                wf_cell_store(common.outgoing[peer] + piece.cell(at), words[peer],
                              wf_cell_flag(call));
    }
#pragma unroll 1
    for (uint32_t at = piece.first; at < piece.end && !dead; at += piece.step) {
        const uint32_t left = piece.end - at;
        uint64_t own = common.in ? load_halves(common.in + at, left) : 0, words[Ranks] = {};
        auto locate = [&](int peer) {
            return Source{ arguments.to[peer] ? peer : -1, common.incoming[peer] + piece.cell(at) };
        };
        auto take = [&](int peer, uint64_t word) { words[peer] = word; };
        if (!gather_cells<Ranks>(common.comm, call, header, 0, ranks, own, locate, take))
            return false;
        if (arguments.sums)
            own = sum_of(words, ranks, wf_header_signature(&header).type, common.scale);
        if (common.out)
            store_halves(common.out + at, left, own);
#pragma unroll
        for (int peer = 0; peer < Ranks; peer++)
            if (arguments.to[peer] && !arguments.sums)
                store_halves(arguments.to[peer] + at, left, words[peer]);
    }
    return !dead;
}

WF_INLINE void eager_swap(const wf_swap_arguments &arguments)
{
    run_eagerly(arguments.common, [&](const wf_header &header, uint64_t call, bool dead) {
        return with_most_ranks(arguments.common.comm.mesh, [&](auto most) {
            return swap_piece<most()>(arguments, header, call, dead);
        });
    });
}

WF_INLINE bool spread_piece(const wf_spread_arguments &arguments, const wf_header &header,
                            uint64_t call, bool dead)
{
    const wf_sum_arguments &common = arguments.common;
    const int rank = common.comm.mesh.rank, root = arguments.root;
    const CellPiece piece = cell_piece(common, call);
#pragma unroll 1
    for (uint32_t at = piece.first; at < piece.end; at += piece.step) {
        uint64_t word = rank == root ? load_halves(common.in + at, piece.end - at) : 0;
        if (dead)
            return false;
        if (rank == root) {
#pragma unroll
            for (int peer = 0; peer < WF_MAX_SUM_RANKS; peer++)
                if (peer < (int)common.comm.mesh.layout.ranks && peer != root)
                    wf_cell_store(common.outgoing[peer] + piece.cell(at), word, wf_cell_flag(call));
        } else if (!wait_for(common.comm, call, header, [&] {
                       const char *cell = common.incoming[root] + piece.cell(at);
                       return wf_cell_load(cell, wf_cell_flag(call), &word) ? -1 : root;
                   })) {
            return false;
        }
        store_halves(common.out + at, piece.end - at, word);
    }
    return !dead;
}

WF_INLINE void eager_spread(const wf_spread_arguments &arguments)
{
    run_eagerly(arguments.common, [&](const wf_header &header, uint64_t call, bool dead) {
        return spread_piece(arguments, header, call, dead);
    });
}
