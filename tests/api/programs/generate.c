/* programs/generate.c: making up programs. */
#include "programs/program.h"
#include "rig/check.h"

#define GUARD_BYTES 32
#define RESERVE_BYTES (3 * MIB) /* of each arena, kept for calls of a few elements */

struct generator {
    struct program *program;
    uint64_t draws;
    size_t max_bytes, room_bytes;
    int window_percent;
};

static uint64_t draw(struct generator *g)
{
    return mix(mix(g->program->seed, (uint64_t)g->program->ranks), g->draws++);
}

static int below(struct generator *g, int limit)
{
    return (int)(draw(g) % (uint64_t)limit);
}

static bool chance(struct generator *g, int percent)
{
    return below(g, 100) < percent;
}

/* Every order of magnitude is as likely as any other, and powers of two get their neighbours. */
static size_t draw_count(struct generator *g, size_t most)
{
    if (most == 0 || chance(g, 4))
        return 0;
    size_t power = (size_t)1 << below(g, 64 - __builtin_clzll(most));
    size_t count = chance(g, 30) ? power - 1 + (size_t)below(g, 3) : power + draw(g) % power;
    return count < most ? count : most;
}

static size_t take(struct generator *g, enum arena arena, size_t bytes)
{
    size_t *used = &g->program->used[arena], offset = (*used + 127) / 128 * 128;
    *used = offset + bytes + MAX_SHIFT_BYTES + GUARD_BYTES;
    CHECK(*used <= g->room_bytes + RESERVE_BYTES);
    return offset;
}

static void take_slot(struct generator *g, const struct call *call, struct slot *slot,
                      size_t blocks)
{
    size_t bytes = blocks * call->count * element_bytes(call->type);
    slot->offset = take(g, slot->arena, bytes);
    if (slot->arena != PLAIN && call->outsider >= 0)
        slot->outside = take(g, PLAIN, bytes);
}

static bool has_room(const struct generator *g, size_t bytes)
{
    for (int arena = 0; arena < ARENA_COUNT; arena++)
        if (g->program->used[arena] + bytes > g->room_bytes)
            return false;
    return true;
}

static void place(struct generator *g, struct call *call)
{
    int ranks = g->program->ranks;
    size_t inputs = call_input_blocks(call, ranks), outputs = call_output_blocks(call, ranks);
    if (!has_room(g, (inputs + outputs) * call->count * element_bytes(call->type)))
        call->count %= 4;
    if (chance(g, g->window_percent)) {
        call->input.arena = chance(g, 70) ? WINDOW : (enum arena)below(g, ARENA_COUNT);
        call->output.arena = chance(g, 70) ? WINDOW : (enum arena)below(g, ARENA_COUNT);
        call->outsider = chance(g, 15) ? below(g, ranks) : -1;
    }
    call->in_place = chance(g, 60) ? NO_RANK : chance(g, 70) ? EVERY_RANK : SOME_RANKS;
    call->shift = chance(g, 30) ? ALIGNED : (enum shift)below(g, SHIFT_COUNT);
    take_slot(g, call, &call->input, inputs);
    take_slot(g, call, &call->output, outputs);
    if (call_reduces(call) && call->op == PREMUL_DEVICE)
        call->scalar = take(g, PLAIN, 8);
}

/* The size is drawn up to `max_bytes`, or is about that much if `full`. */
static void add_exactly(struct generator *g, enum kind kind, ncclDataType_t type, int op,
                        size_t max_bytes, bool full)
{
    struct program *program = g->program;
    CHECK(program->call_count < MAX_CALLS);
    struct call *call = &program->calls[program->call_count++];
    program->batches[program->batch_count - 1].count++;
    *call = (struct call){ .key = draw(g), .kind = kind, .type = type, .op = op, .outsider = -1 };
    call->root = below(g, program->ranks);
    call->receiver = kind == TRANSFER ? below(g, program->ranks) : -1;
    call->wild = chance(g, 25);
    bool blocks = call_input_blocks(call, 2) + call_output_blocks(call, 2) > 2;
    size_t most = (max_bytes < g->max_bytes ? max_bytes : g->max_bytes) / element_bytes(type);
    if (blocks && most > 8)
        most = most / (size_t)program->ranks + 1;
    call->count = full ? most - draw(g) % (most / 2 + 1) : draw_count(g, most);
    place(g, call);
}

/* The sums of float32, bfloat16 and float16 have kernels of their own, so they come up often. */
static void add(struct generator *g, enum kind kind, size_t max_bytes, bool full)
{
    static const ncclDataType_t tuned[] = { ncclFloat32, ncclBfloat16, ncclFloat16 };
    bool is_tuned = chance(g, 40);
    ncclDataType_t type = is_tuned ? tuned[below(g, 3)] : (ncclDataType_t)below(g, ncclNumTypes);
    add_exactly(g, kind, type, is_tuned ? ncclSum : below(g, OPERATOR_COUNT), max_bytes, full);
}

static enum kind draw_collective(struct generator *g)
{
    return chance(g, 20) ? ALL_REDUCE : (enum kind)below(g, TRANSFER);
}

/* A batch that mixes collectives with transfers must not be cut: a group may run the two sorts in
 * either order, so ranks that cut it differently could wait for each other. */
static void start_batch(struct generator *g, int cut_percent)
{
    struct program *program = g->program;
    CHECK(program->batch_count < MAX_BATCHES);
    struct batch *batch = &program->batches[program->batch_count++];
    *batch = (struct batch){ .key = draw(g), .first = program->call_count };
    batch->cut = chance(g, cut_percent);
    batch->captured = chance(g, 35);
}

static void add_mixed(struct generator *g)
{
    start_batch(g, 50);
    add(g, chance(g, 20) ? TRANSFER : draw_collective(g), g->max_bytes, true);
    for (int batches = 4 + below(g, 8); batches > 0; batches--) {
        static const int transfer_percents[] = { 0, 0, 100, 50 };
        int percent = transfer_percents[below(g, LENGTH(transfer_percents))];
        start_batch(g, percent == 50 ? 0 : 60);
        for (int calls = 1 + below(g, percent ? 4 + g->program->ranks : 5); calls > 0; calls--)
            add(g, chance(g, percent) ? TRANSFER : draw_collective(g), g->max_bytes, false);
    }
}

static void add_every_combination(struct generator *g)
{
    static const size_t sizes[] = { 200, 200, 3 * KIB, 48 * KIB };
    for (int kind = 0; kind <= TRANSFER; kind++) {
        for (int type = 0; type < ncclNumTypes; type++) {
            start_batch(g, 70);
            for (int op = 0; op < (kind <= REDUCE_SCATTER ? OPERATOR_COUNT : 1); op++)
                add_exactly(g, (enum kind)kind, (ncclDataType_t)type, op,
                            sizes[below(g, LENGTH(sizes))], true);
        }
    }
}

static void add_windows(struct generator *g)
{
    g->window_percent = 100;
    for (int batch = 0; batch < 6; batch++) {
        start_batch(g, 20);
        for (int calls = 2 + below(g, 4); calls > 0; calls--) {
            size_t sizes[] = { 7, 7, 4 * KIB, g->max_bytes / 8, g->max_bytes };
            add(g, draw_collective(g), sizes[below(g, LENGTH(sizes))], true);
        }
    }
}

static void add_flood(struct generator *g, bool transfers, int calls)
{
    start_batch(g, 0);
    while (calls-- > 0)
        add(g, transfers ? TRANSFER : draw_collective(g), chance(g, 2) ? g->max_bytes : 256, false);
}

/* A GPU deals such a group out to its channels, if all ranks have the same one. Other calls come
 * in between, which must find all channels in step. */
static void add_small_sums(struct generator *g)
{
    static const ncclDataType_t types[] = { ncclFloat32, ncclBfloat16, ncclFloat16 };
    static const int lengths[] = { 2, 3, 5, 8, 13, 64, 113 };
    for (int batch = 0; batch < 2 * (int)LENGTH(lengths); batch++) {
        size_t max_bytes = chance(g, 60) ? 256 : chance(g, 70) ? 4 * KIB : 20 * KIB;
        start_batch(g, 35);
        for (int calls = lengths[batch / 2]; calls > 0; calls--)
            add_exactly(g, ALL_REDUCE, types[below(g, 3)], chance(g, 70) ? ncclSum : ncclAvg,
                        max_bytes, false);
        start_batch(g, 0);
        add(g, draw_collective(g), g->max_bytes, false);
    }
}

void program_generate(struct program *out, enum theme theme, uint64_t seed, int ranks,
                      size_t max_bytes)
{
    struct generator g = { .program = out,
                           .max_bytes = max_bytes,
                           .room_bytes = 6 * max_bytes + RESERVE_BYTES,
                           .window_percent = 30 };
    out->seed = seed;
    out->ranks = ranks;
    out->call_count = out->batch_count = 0;
    for (int arena = 0; arena < ARENA_COUNT; arena++)
        out->used[arena] = GUARD_BYTES;
    if (theme == MIXED)
        add_mixed(&g);
    else if (theme == EVERY_COMBINATION)
        add_every_combination(&g);
    else if (theme == WINDOWS)
        add_windows(&g);
    else if (theme == SMALL_SUMS)
        add_small_sums(&g);
    else
        add_flood(&g, theme == MANY_TRANSFERS, theme == MANY_TRANSFERS ? MAX_CALLS : 300);
}
