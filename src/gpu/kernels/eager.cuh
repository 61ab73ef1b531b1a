/* gpu/kernels/eager.cuh: the workers' side of an eager plan. Each thread takes words, and waits for
 * their cells by itself. */
#pragma once
#include "gpu/kernels/cells.cuh"
#include "gpu/kernels/move.cuh"

/* A copy goes through Type WF_U64 with one source, which leaves a word as it is. False if it gave
 * up. */
template <int Type>
WF_OUTLINED bool move_words(const wf_gpu_comm &comm, const Table &table, uint32_t piece_bytes,
                            uint64_t call, unsigned op)
{
    const Shape shape = table.shape;
    const uint32_t words = piece_bytes / WF_CELL_DATA_BYTES;
    const uint32_t mailbox = (uint32_t)(call % 2) * comm.mesh.layout.mailbox_bytes;
    const auto scale = common_scale<Type>(op, shape.sources);
    for (uint32_t item = wf_thread(); item < shape.moves * words; item += WORKER_WARPS * WF_WARP) {
        const uint32_t move = item / words, at = item % words * WF_CELL_DATA_BYTES;
        const uint32_t bytes = (uint32_t)wf_course_piece(table.bytes[move], at, WF_CELL_DATA_BYTES);
        const uint32_t cell = mailbox + at * (WF_CELL_BYTES / WF_CELL_DATA_BYTES);
        const Port *from = &table.from[move], *to = &table.to[move];
        const Port own = from[shape.sources > 1 ? comm.mesh.rank : 0];
        if (bytes == 0)
            continue;

        Accumulator<Type, uint64_t> total = {};
        auto locate = [&](int i) { return Source{ from[i].peer, from[i].at + cell }; };
        auto take = [&](int i, uint64_t word) {
            total.take(word, i == 0, op, scale_of<Type>(op, i, scale));
        };
        const uint64_t in_hand = own.peer < 0 ? load_word(own.at + at, bytes) : 0;
#pragma unroll 1
        for (int first = 0; first < shape.sources; first += 4)
            if (!gather_cells<4>(comm, call, board().header, first, shape.sources, in_hand, locate,
                                 take))
                return false;
        const uint64_t result = total.finish(op, shape.sources);
#pragma unroll 1
        for (int i = 0; i < shape.targets; i++) {
            if (to[i].peer < 0)
                store_word(to[i].at + at, bytes, result);
            else
                wf_cell_store(to[i].at + cell, result, wf_cell_flag(call));
        }
    }
    return true;
}

WF_INLINE bool move_eagerly(const wf_gpu_comm &comm, const Table &table, uint32_t piece_bytes,
                            uint64_t call, Reduction reduction)
{
    const unsigned op = table.shape.reduces ? reduction.op : (uint8_t)WF_SUM;
    switch (table.shape.reduces ? reduction.type : (uint8_t)WF_U64) {
#define WF_EAGER_CASE(type, ...) \
    case WF_##type:              \
        return move_words<WF_##type>(comm, table, piece_bytes, call, op);
        WF_TYPES(WF_EAGER_CASE)
    }
    return false;
}
