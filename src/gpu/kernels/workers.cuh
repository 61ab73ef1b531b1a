/* gpu/kernels/workers.cuh: the workers' side of a collective. */
#pragma once
#include "gpu/kernels/eager.cuh"
#include "gpu/kernels/lone.cuh"

#define GAVE_UP UINT32_MAX /* in board().allowed */

/* For a whole warp. False if the watcher gave up. */
WF_INLINE bool await_permission(uint32_t beat)
{
    uint32_t allowed;
    while ((allowed = wf_shared_load(&board().allowed)) <= beat)
        wf_poll_pause();
    return warp_all(allowed != GAVE_UP);
}

WF_INLINE Reduction current_reduction(int ranks)
{
    const wf_signature signature = wf_header_signature(&board().header);
    return { signature.type, signature.op, common_scale<WF_F32>(signature.op, ranks) };
}

/* The few numbers of a plan and a layout that the beats need, so that they fit in registers. */
struct March {
    uint32_t rounds, beats, slack, piece_bytes;
    uint64_t round_bytes;
    uint32_t first_slot, slot_bytes;
};

template <class Mover>
WF_OUTLINED void march(int first_table, int end_table, March plan, Reduction reduction)
{
    uint32_t tile = warp_number(); /* It runs on across phases and beats, which evens the load. */
    for (uint32_t beat = 0; beat < plan.beats && await_permission(beat); beat++) {
        for (int index = first_table; index < end_table; index++) {
            const Table &table = board().tables[index];
            const Shape shape = table.shape;
            const uint32_t round = (uint32_t)wf_round_in(beat, shape.lag, plan.slack);
            if (round >= plan.rounds)
                continue;
            const uint32_t slot = plan.first_slot + beat;
            const Shift shift = { round * plan.round_bytes,
                                  wf_beat_slot(slot - plan.slack) * plan.slot_bytes,
                                  wf_beat_slot(slot) * plan.slot_bytes };
            for (; tile < shape.tiles; tile += WORKER_WARPS)
                Mover::move(table, shape, shift,
                            span_of(table, shape, shift, plan.piece_bytes, tile), reduction);
            tile -= shape.tiles;
        }
        wf_warp_sync();
        if (warp_lane() == 0)
            wf_shared_increment(&board().arrivals[beat % WF_BEAT_SLOTS]);
    }
}

template <int Type, int Depth>
WF_INLINE void march_summing(int first_table, int end_table, March plan, Reduction reduction,
                             const wf_mesh &mesh)
{
    with_most_ranks(mesh, [&](auto most) {
        march<SumMover<Type, most(), Depth>>(first_table, end_table, plan, reduction);
    });
}

/* With GREAT_DEPTH, the tables must be such as wf_run_deep is given. */
template <int Depth = DEPTH>
WF_INLINE void work(int first, const wf_plan &plan, uint64_t first_beat, const wf_mesh &mesh,
                    Reduction reduction)
{
    const March numbers = { (uint32_t)plan.rounds,
                            (uint32_t)wf_plan_beats(&plan),
                            plan.slack,
                            (uint32_t)plan.piece_bytes,
                            wf_plan_round_bytes(&plan),
                            (uint32_t)first_beat,
                            mesh.layout.rings[WF_COLLECTIVE_TRAFFIC].slot_bytes };
    const int end = first + plan.phase_count;
    const Shape shape =
        board().tables[first + (int)wf_min(warp_lane(), plan.phase_count - 1)].shape;
    const bool sums = reduction.op == WF_SUM || reduction.op == WF_AVG;
    const bool aligned = Depth == GREAT_DEPTH || warp_all(shape.alignment == 16);
    const bool copies = warp_all(!shape.reduces);
    if (aligned && (copies || (sums && reduction.type == WF_F32)))
        march_summing<WF_F32, Depth>(first, end, numbers, reduction, mesh);
    else if (aligned && sums && reduction.type == WF_BF16)
        march_summing<WF_BF16, Depth>(first, end, numbers, reduction, mesh);
    else if (aligned && sums && reduction.type == WF_F16)
        march_summing<WF_F16, Depth>(first, end, numbers, reduction, mesh);
    else if constexpr (Depth == DEPTH)
        march<AnyMover>(first, end, numbers, reduction);
}

/* A thread has the same words in both phases of an in-place call, so they need no barrier. Only
 * premulsum waits for the headers, which bring its scalars. False if it gave up. */
WF_INLINE bool work_eagerly(const wf_gpu_comm &comm, const wf_plan &plan, uint64_t call)
{
    const Reduction reduction = current_reduction(plan.ranks);
    bool good = true;
    for (const Table *table = board().tables; table < board().tables + plan.phase_count; table++)
        if (!table->shape.reduces || reduction.op != WF_PREMUL || await_permission(0))
            good = good && move_eagerly(comm, *table, (uint32_t)plan.piece_bytes, call, reduction);
    return good;
}
