/* gpu/kernels/tables.cuh: turning a phase of a plan into a table, for this block's channel. */
#pragma once
#include "gpu/kernels/move.cuh"

/* The first slot or mailbox for what `writer` sends to `owner` in phases of `lag`. */
WF_INLINE char *first_message(const wf_mesh &mesh, const wf_plan &plan, int owner, int writer,
                              unsigned lag)
{
    if (plan.protocol == WF_EAGER)
        return wf_mesh_payload(&mesh, owner, writer, wf_block(), 0);
    return wf_beat_slots(&mesh, owner, writer, wf_block()) + wf_plan_message_offset(&plan, lag);
}

/* As a struct wf_collective has them, for a plan that is not direct. */
struct Buffers {
    const char *in;
    char *out;
    wf_window_view in_view, out_view;
};

/* For a whole warp: thread i fills port i on each side. `share` is which of the plan's channels
 * this block stands for. It needs none of the channel's counters. */
template <class Collective>
WF_INLINE void fill_table(Table &table, const wf_mesh &mesh, const Collective &collective,
                          uint32_t share, const wf_plan &stored, int index, int depth = DEPTH)
{
    const wf_phase phase = stored.phases[index];
    const wf_plan plan = stored;
    const char *in = collective.in;
    char *out = collective.out;
    if (index >= plan.phase_count)
        return;
    const int moves = wf_set_size(&plan, phase.each);
    const int sources = wf_set_size(&plan, phase.from), targets = wf_set_size(&plan, phase.to);
    const bool windows = phase.flags & WF_IN_WINDOWS;
    uintptr_t bits = 0;
    for (int i = warp_lane(); i < moves * (sources > targets ? sources : targets); i += WF_WARP) {
        const int move = moves > 1 ? i : 0, member = i - move;
        const wf_step course = wf_plan_course(&plan, &phase, share, move);
        const int from = wf_set_member(&plan, phase.from, member, course.peer);
        const int to = wf_set_member(&plan, phase.to, member, course.peer);
        const int holder = wf_plan_holder(&plan, &phase, course.peer);
        const Port source =
            from == plan.rank ? Port{ (char *)in + course.from_offset, -1, -1 }
            : windows ? Port{ wf_window_at(collective.in_view, from, course.from_offset), -1, from }
                      : Port{ first_message(mesh, plan, holder, from, phase.lag - 1), from, -1 };
        const Port target =
            to == plan.rank ? Port{ out + course.to_offset, -1, -1 }
            : windows ? Port{ wf_window_at(collective.out_view, to, course.to_offset), -1, to }
                      : Port{ first_message(mesh, plan, to, plan.rank, phase.lag), to, -1 };
        table.from[i] = source;
        table.to[i] = target;
        table.bytes[i] = course.bytes;
        bits |= (member < sources ? (uintptr_t)source.at : 0) |
                (member < targets ? (uintptr_t)target.at : 0);
    }
    Shape shape = make_shape(moves, sources, targets, plan.piece_bytes, bits, depth);
    shape.lag = phase.lag;
    shape.reduces = phase.flags & WF_REDUCES;
    if (warp_lane() == 0)
        table.shape = shape;
}

/* For a whole warp, once the headers have told where in their windows the peers' buffers lie. */
WF_INLINE void add_window_offsets(Table &table)
{
    const Shape shape = table.shape;
    uintptr_t bits = shape.alignment;
    auto add = [&](Port &port, const uint64_t *offsets) {
        if (port.window >= 0)
            bits |= (uintptr_t)(port.at += offsets[port.window]);
    };
    for (int i = warp_lane(); i < shape.moves * shape.sources; i += WF_WARP)
        add(table.from[i], board().in_offsets);
    for (int i = warp_lane(); i < shape.moves * shape.targets; i += WF_WARP)
        add(table.to[i], board().out_offsets);
    const uint8_t alignment = common_alignment(bits);
    if (warp_lane() == 0)
        table.shape.alignment = alignment;
}
