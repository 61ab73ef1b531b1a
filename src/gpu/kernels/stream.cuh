/* gpu/kernels/stream.cuh: the tuned path for a collective of one round.
 *
 * The whole block marches in step. One loop serves all phases, so its code is fetched once. */
#pragma once
#include "gpu/kernels/headers.cuh"
#include "gpu/kernels/lone.cuh"
#include "gpu/kernels/move.cuh"
#include "proto/flagged.h"

WF_INLINE uint32_t piece_end(const wf_stream_arguments &arguments, const wf_stream_phase &phase,
                             int port, uint32_t buffers)
{
    return (uint32_t)wf_course_piece(phase.bytes[port], buffers, arguments.piece_bytes);
}

/* The whole chunks, for at most Ranks ranks. The data is small enough to stay in the cache for the
 * program. */
template <class Chunk, int Ranks>
WF_INLINE void move_phase(const wf_stream_arguments &arguments, const wf_stream_phase &phase,
                          uint32_t buffers, uint32_t taken, uint32_t sent)
{
    constexpr int rows = (std::is_same_v<Chunk, Vector> ? DEPTH : 2 * DEPTH) / Ranks;
    const uint32_t row = lone_workers() * sizeof(Chunk);
    const wf_header header = { arguments.count, arguments.call, 0, 0, 0, 0 };
    const unsigned type = wf_header_signature(&header).type;
    auto end_of = [&](int port) {
        return piece_end(arguments, phase, port, buffers) & -(uint32_t)sizeof(Chunk);
    };
    const uint32_t longest = end_of(0);
#pragma unroll 1
    for (uint32_t at = wf_thread() * sizeof(Chunk); at < longest; at += rows * row) {
        Chunk chunks[rows][Ranks] = {};
#pragma unroll
        for (int port = 0; port < Ranks; port++) {
            const char *from = phase.from[port] + (phase.from_slots >> port & 1 ? taken : buffers);
#pragma unroll
            for (int i = 0; i < rows; i++)
                if (at + i * row < end_of(port))
                    chunks[i][port] = load_chunk<Chunk>(from + (at + i * row), true);
        }
#pragma unroll
        for (int i = 0; i < rows; i++)
            if (phase.sums)
                chunks[i][0] =
                    sum_of(chunks[i], (int)arguments.comm.mesh.layout.ranks, type, arguments.scale);
#pragma unroll
        for (int port = 0; port < Ranks; port++) {
            char *to = phase.to[port] + (phase.to_slots >> port & 1 ? sent : buffers);
            const uint32_t end = !phase.targets ? end_of(port) : port < phase.targets ? longest : 0;
#pragma unroll
            for (int i = 0; i < rows; i++)
                if (at + i * row < end)
                    store_chunk(to + (at + i * row),
                                phase.targets ? Chunk(chunks[i][0]) : Chunk(chunks[i][port]), true);
        }
    }
}

/* For one warp: the words behind the last whole vector. Four threads stand for each port. */
WF_INLINE void move_tails(const wf_stream_arguments &arguments, const wf_stream_phase &phase,
                          uint32_t buffers, uint32_t taken, uint32_t sent)
{
    constexpr uint32_t words = sizeof(Vector) / sizeof(uint32_t);
    const int port = warp_lane() / words, ranks = (int)arguments.comm.mesh.layout.ranks;
    const uint32_t end = piece_end(arguments, phase, phase.targets ? 0 : port, buffers);
    const uint32_t at = end - end % sizeof(Vector) + warp_lane() % words * sizeof(uint32_t);
    const bool moves = at < end && (!phase.targets || port < phase.targets);
    const wf_header header = { arguments.count, arguments.call, 0, 0, 0, 0 };
    uint32_t parts[WF_MAX_SUM_RANKS] = {};
#pragma unroll
    for (int i = 0; i < WF_MAX_SUM_RANKS; i++) {
        const int source = phase.targets ? i : port;
        if (moves && i < (phase.sums ? ranks : 1))
            parts[i] = wf_load_word(
                phase.from[source] + (phase.from_slots >> source & 1 ? taken : buffers) + at, true);
    }
    if (phase.sums)
        parts[0] = sum_of(parts, ranks, wf_header_signature(&header).type, arguments.scale);
    wf_warp_sync(); /* In place, a target is also a source. */
    if (moves)
        wf_store_word(phase.to[port] + (phase.to_slots >> port & 1 ? sent : buffers) + at, parts[0],
                      true);
}

/* Calls move(phase, buffers, taken, sent) for each phase of the beat. */
template <class Move>
WF_INLINE void for_phases(const wf_stream_arguments &arguments, uint32_t beat, uint64_t first_beat,
                          Move move)
{
    const wf_mesh &mesh = arguments.comm.mesh;
    const uint32_t slots = wf_block() * arguments.channel_bytes;
    const uint32_t taken = slots + wf_beat_slot_offset(&mesh, first_beat + beat - 1),
                   sent = slots + wf_beat_slot_offset(&mesh, first_beat + beat);
#pragma unroll 1
    for (uint32_t index = 0; index < arguments.phase_count; index++)
        if (arguments.phases[index].lag == beat)
            move(arguments.phases[index], wf_block() * arguments.piece_bytes, taken, sent);
}

/* False if the block gave up. */
template <class Chunk> WF_INLINE bool stream_alone(const wf_stream_arguments &arguments)
{
    const wf_gpu_comm &comm = arguments.comm;
    const wf_header header = { arguments.count, arguments.call, 0, 0, 0, 0 };
    const uint64_t call = comm.state->calls[wf_block()], first = comm.state->beats[wf_block()];
    const bool leads = wf_thread() >= lone_workers();
    bool good = !leads || warp_all(!wf_load_relaxed(&comm.state->dead));
    if (leads && good)
        post_headers(comm.mesh, call, header);
#pragma unroll 1
    for (uint32_t beat = 0; beat < arguments.beats; beat++) {
        if (leads && good)
            good = await_beats(comm, call, header, wf_beat_needs(first + beat, 1));
        if (wf_block_any(!good))
            return false;
        if (leads && std::is_same_v<Chunk, Vector> && arguments.ragged_channel == wf_block())
            for_phases(arguments, beat, first, [&](const wf_stream_phase &phase, auto... shifts) {
                move_tails(arguments, phase, shifts...);
            });
        if (!leads)
            for_phases(arguments, beat, first, [&](const wf_stream_phase &phase, auto... shifts) {
                with_most_ranks(comm.mesh, [&](auto most) {
                    move_phase<Chunk, most()>(arguments, phase, shifts...);
                });
            });
        else if (beat == 0 && (good = check_headers(comm, call, header, [](int, const auto &) {})))
            wf_admit_next_kernel();
        wf_block_sync();
        if (!leads || !good)
            continue;
        if (beat + 1 < arguments.beats) /* The last beat only reads. */
            wf_publish_begin();         /* With the barrier, it covers the workers' stores. */
        post_beats(comm.mesh, first + beat + 1);
    }
    if (leads)
        wf_cells_retire(&comm.mesh, wf_block(), call, warp_lane(), WF_WARP);
    if (wf_thread() == lone_workers()) {
        comm.state->calls[wf_block()] = call + 1;
        comm.state->beats[wf_block()] = first + arguments.beats;
    }
    return true;
}
