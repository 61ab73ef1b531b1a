/* gpu/kernels/move.cuh: how one warp copies or reduces one tile of a table. */
#pragma once
#include "gpu/kernels/board.cuh"
#include "gpu/kernels/numbers.cuh"

/* Loads that a thread has in flight. With fewer, latency and not bandwidth sets the pace. */
#define DEPTH 8
#define GREAT_DEPTH (2 * DEPTH) /* of wf_run_deep */
#define ROW_BYTES (WF_WARP * 16)

/* How many sources a thread loads at once. */
WF_INLINE int group_for(int sources)
{
    return sources <= 1 ? 1 : sources <= 2 ? 2 : sources <= 4 ? 4 : DEPTH;
}

WF_INLINE Shape make_shape(int moves, int sources, int targets, uint64_t longest, uintptr_t bits,
                           int depth = DEPTH)
{
    Shape shape = {};
    shape.moves = (uint8_t)moves;
    shape.sources = (uint8_t)sources;
    shape.divisor = (uint16_t)sources;
    shape.targets = (uint8_t)targets;
    shape.alignment = common_alignment(bits);
    shape.tile_bytes = ROW_BYTES * depth / group_for(sources);
    shape.tiles = moves * (((uint32_t)longest + shape.tile_bytes - 1) / shape.tile_bytes);
    return shape;
}

WF_INLINE char *address(const Port &port, uint64_t buffer_shift, uint32_t message_shift)
{
    return port.at + (port.peer < 0 ? buffer_shift : message_shift);
}

template <class Chunk> WF_INLINE Chunk load_chunk(const char *at, bool staged)
{
    if constexpr (std::is_same_v<Chunk, Vector>)
        return wf_load_vector(at, staged);
    else if constexpr (std::is_same_v<Chunk, uint32_t>)
        return wf_load_word(at, staged);
    else
        return *(const Chunk *)at;
}

template <class Chunk> WF_INLINE void store_chunk(char *at, Chunk chunk, bool staged)
{
    if constexpr (std::is_same_v<Chunk, Vector>)
        wf_store_vector(at, chunk, staged);
    else if constexpr (std::is_same_v<Chunk, uint32_t>)
        wf_store_word(at, chunk, staged);
    else
        *(Chunk *)at = chunk;
}

/* Calls access(staged, i) for each row that begins less than `left` bytes on. The two kinds of
 * access get a loop each: with a choice in every row, each would cost a branch. */
template <int Rows, class Access>
WF_INLINE void for_rows(bool staged, uint32_t row, uint32_t left, Access access)
{
    auto run = [&](bool kind) {
#pragma unroll
        for (int i = 0; i < Rows; i++)
            if (i == 0 || i * row < left)
                access(kind, i);
    };
    if (staged)
        run(true);
    else
        run(false);
}

WF_INLINE Vector load_vector_by_words(const char *at)
{
    return { { wf_load_word(at, false), wf_load_word(at + 4, false), wf_load_word(at + 8, false),
               wf_load_word(at + 12, false) } };
}

/* Loads rows of chunks, from this thread's offset `at`, which is below `end`. With `stays`, a
 * buffer is cached as a message would be, which saves the branch. With Loose, vectors in a buffer
 * need be aligned only to words. */
template <bool Loose, class Chunk, int Rows>
WF_INLINE const char *load_rows(Port port, bool stays, Shift shift, uint32_t at, uint32_t end,
                                Chunk (&chunks)[Rows])
{
    constexpr uint32_t row = WF_WARP * sizeof(Chunk);
    const char *from = address(port, shift.buffers, shift.taken) + at;
    if constexpr (Loose)
        if ((uintptr_t)from % sizeof(Vector)) {
            for_rows<Rows>(false, row, end - at,
                           [&](bool, int i) { chunks[i] = load_vector_by_words(from + i * row); });
            return from;
        }
    for_rows<Rows>(stays || port.peer >= 0, row, end - at, [&](bool staged, int i) {
        chunks[i] = load_chunk<Chunk>(from + i * row, staged);
    });
    return from;
}

/* Stores such rows to the targets from `first` on. */
template <class Chunk, int Rows>
WF_INLINE void store_rows(const Port *first, int targets, Shift shift, uint32_t at, uint32_t end,
                          const Chunk (&chunks)[Rows], const char *unless)
{
    constexpr uint32_t row = WF_WARP * sizeof(Chunk);
#pragma unroll 1
    for (int target = 0; target < targets; target++) {
        const Port port = first[target];
        char *to = address(port, shift.buffers, shift.sent) + at;
        if (to != unless)
            for_rows<Rows>(port.peer >= 0, row, end - at, [&](bool staged, int i) {
                store_chunk(to + i * row, chunks[i], staged);
            });
    }
}

/* Copies the whole chunks of [begin, end), and returns where they end. */
template <class Chunk, int Rows>
WF_INLINE uint32_t copy_chunks(const Table &table, int move, int targets, Shift shift,
                               uint32_t begin, uint32_t end)
{
    constexpr uint32_t row = WF_WARP * sizeof(Chunk);
    constexpr bool loose = std::is_same_v<Chunk, Vector> && Rows == GREAT_DEPTH;
    const Port port = table.from[move];
    end -= (end - begin) % sizeof(Chunk);
#pragma unroll 1
    for (uint32_t at = begin + warp_lane() * sizeof(Chunk); at < end; at += Rows * row) {
        Chunk chunks[Rows] = {};
        const char *from = load_rows<loose>(port, false, shift, at, end, chunks);
        store_rows(&table.to[move], targets, shift, at, end, chunks, from);
    }
    return end;
}

/* What source `rank` is multiplied by. */
template <int Type, class Wide> WF_INLINE Wide scale_of(unsigned op, int rank, Wide common)
{
    return op == WF_PREMUL ? scalar_value<Type>(board().scalars[rank]) : common;
}

/* Reduces the whole chunks of [begin, end), and returns where they end. A thread loads Rows chunks
 * from each of Group sources at once. With several rows of vectors, Group covers all sources. */
template <int Type, class Chunk, int Rows, int Group, class Wide>
WF_INLINE uint32_t reduce_chunks(const Table &table, Shape shape, Shift shift, unsigned op,
                                 Wide scale, uint32_t begin, uint32_t end)
{
    constexpr uint32_t row = WF_WARP * sizeof(Chunk);
    constexpr bool at_once = Rows > 1 && std::is_same_v<Chunk, Vector>;
    end -= (end - begin) % sizeof(Chunk);
#pragma unroll 1
    for (uint32_t at = begin + warp_lane() * sizeof(Chunk); at < end; at += Rows * row) {
        Accumulator<Type, Chunk> totals[Rows] = {};
#pragma unroll 1
        for (int first = 0; first < (at_once ? 1 : shape.sources); first += Group) {
            Chunk chunks[Group][Rows] = {};
#pragma unroll
            for (int s = 0; s < Group; s++)
                if (s == 0 || first + s < shape.sources)
                    load_rows<at_once && Rows * Group == GREAT_DEPTH>(
                        table.from[first + s], Group == DEPTH, shift, at, end, chunks[s]);
#pragma unroll
            for (int i = 0; i < Rows; i++)
#pragma unroll
                for (int s = 0; s < Group; s++)
                    if (first + s < shape.sources)
                        totals[i].take(chunks[s][i], first + s == 0, op,
                                       scale_of<Type>(op, first + s, scale));
        }
        Chunk results[Rows];
#pragma unroll
        for (int i = 0; i < Rows; i++)
            results[i] = totals[i].finish(op, shape.divisor);
        store_rows(table.to, shape.targets, shift, at, end, results, nullptr);
    }
    return end;
}
static_assert(WF_MAX_GPU_RANKS % DEPTH == 0, "a whole group of ports can always be read");

template <int Type>
WF_OUTLINED void reduce_any(const Table &table, Shift shift, unsigned op, uint32_t at, uint32_t end)
{
    using Stored = typename Number<Type>::Stored;
    const Shape shape = table.shape;
    const auto scale = common_scale<Type>(op, shape.divisor);
    constexpr int group = sizeof(Stored) == 1 ? 2 : 4;
    if (shape.alignment == 16)
        at = reduce_chunks<Type, Vector, 1, group>(table, shape, shift, op, scale, at, end);
    /* Blocks of an odd length leave most ranks' parts aligned only to words. */
    if constexpr (Type == WF_F32 || Type == WF_BF16 || Type == WF_F16)
        if (shape.alignment == 4 && (op == WF_SUM || op == WF_AVG))
            at = reduce_chunks<Type, uint32_t, 4, 4>(table, shape, shift, WF_SUM, scale, at, end);
    reduce_chunks<Type, Stored, 1, 4>(table, shape, shift, op, scale, at, end);
}

struct Reduction {
    uint8_t type, op;
    float scale; /* of a sum or an avg */
};

/* A tile's bytes, within one move. */
struct Span {
    int move;
    uint32_t at, end;
};

/* Consecutive tiles belong to different moves, which keeps the links to all peers busy at once. */
WF_INLINE Span span_of(const Table &table, Shape shape, Shift shift, uint32_t piece_bytes,
                       uint32_t tile)
{
    const uint32_t column = shape.moves > 1 ? tile / shape.moves : tile;
    const int move = (int)(tile - column * shape.moves);
    const uint32_t at = column * shape.tile_bytes;
    const uint64_t bytes = wf_course_piece(table.bytes[move], shift.buffers, piece_bytes);
    return { move, at, (uint32_t)wf_clamp(bytes, at, at + shape.tile_bytes) };
}

WF_INLINE void copy_any(const Table &table, Shape shape, Shift shift, Span span)
{
    uint32_t at = span.at;
    if (shape.alignment == 16)
        at = copy_chunks<Vector, DEPTH>(table, span.move, shape.targets, shift, at, span.end);
    else if (shape.alignment == 4)
        at = copy_chunks<uint32_t, 4 * DEPTH>(table, span.move, shape.targets, shift, at, span.end);
    else if (shape.alignment == 2)
        at = copy_chunks<uint16_t, DEPTH>(table, span.move, shape.targets, shift, at, span.end);
    if (at < span.end)
        copy_chunks<uint8_t, DEPTH>(table, span.move, shape.targets, shift, at, span.end);
}

/* Moves any tile. */
struct AnyMover {
    static WF_DEVICE void move(const Table &table, Shape shape, Shift shift, Span span,
                               Reduction reduction)
    {
        if (!shape.reduces)
            return copy_any(table, shape, shift, span);
        switch (reduction.type) {
#define WF_REDUCE_CASE(type, ...) \
    case WF_##type:               \
        return reduce_any<WF_##type>(table, shift, reduction.op, span.at, span.end);
            WF_TYPES(WF_REDUCE_CASE)
        }
    }
};

/* Moves the tiles of aligned tables whose only reduction is a sum or an avg of Type. It calls
 * nothing, so it has all the registers for its loads. */
template <int Type, int Group, int Depth> struct SumMover {
    static WF_DEVICE void move(const Table &table, Shape shape, Shift shift, Span span,
                               Reduction reduction)
    {
        using Stored = typename Number<Type>::Stored;
        uint32_t at = span.at;
        if (shape.reduces) {
            at = reduce_chunks<Type, Vector, Depth / Group, Group>(table, shape, shift, WF_SUM,
                                                                   reduction.scale, at, span.end);
            if (at < span.end)
                reduce_chunks<Type, Stored, 1, 1>(table, shape, shift, WF_SUM, reduction.scale, at,
                                                  span.end);
        } else {
            at = copy_chunks<Vector, Depth>(table, span.move, shape.targets, shift, at, span.end);
            if (at < span.end)
                copy_chunks<uint8_t, 1>(table, span.move, shape.targets, shift, at, span.end);
        }
    }
};
