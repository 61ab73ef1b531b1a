/* programs/call.c: what a call means: where a rank's buffers are, and what they hold. */
#include <stdio.h>
#include <string.h>

#include "programs/program.h"

/* Independent streams of choices drawn from a call's key. */
enum { INPUT_SHIFT = 1, OUTPUT_SHIFT, IN_PLACE, SCALAR, DATA };

/* A block repeats after so many elements, since the reference costs far more than the call. As a
 * prime, it still shows a piece that lands in another's place. */
#define PERIOD 1021

size_t call_input_blocks(const struct call *call, int ranks)
{
    bool many = call->kind == REDUCE_SCATTER || call->kind == ALL_TO_ALL || call->kind == SCATTER;
    return many ? (size_t)ranks : 1;
}

size_t call_output_blocks(const struct call *call, int ranks)
{
    bool many = call->kind == ALL_GATHER || call->kind == ALL_TO_ALL || call->kind == GATHER;
    return many ? (size_t)ranks : 1;
}

static size_t block_bytes(const struct call *call)
{
    return call->count * element_bytes(call->type);
}

static bool is_in_place(const struct call *call, int rank)
{
    if (call->kind == BCAST || call->kind == ALL_TO_ALL)
        return call->kind == BCAST;
    if (call->in_place == SOME_RANKS)
        return mix(mix(call->key, IN_PLACE), (uint64_t)rank) & 1;
    return call->in_place == EVERY_RANK;
}

static struct span slot_span(const struct call *call, bool output, int rank)
{
    const struct slot *slot = output ? &call->output : &call->input;
    struct span span = { .arena = slot->arena, .offset = slot->offset };
    if (rank == call->outsider && slot->arena != PLAIN)
        span = (struct span){ .arena = PLAIN, .offset = slot->outside };
    uint64_t key = mix(call->key, output ? OUTPUT_SHIFT : INPUT_SHIFT);
    uint64_t random = mix(key, call->shift == SAME_ELEMENTS ? 0 : (uint64_t)rank);
    if (call->shift == OWN_VECTORS)
        span.offset += random % 8 * 16;
    else if (call->shift != ALIGNED)
        span.offset += random % 16 * element_bytes(call->type);
    return span;
}

/* In place, both buffers are in the slot of the larger, and the smaller is the rank's own block. */
static struct span locate(const struct call *call, bool output, int rank, int ranks)
{
    size_t inputs = call_input_blocks(call, ranks), outputs = call_output_blocks(call, ranks);
    size_t blocks = output ? outputs : inputs, other_blocks = output ? inputs : outputs;
    bool in_place = is_in_place(call, rank);
    struct span span = slot_span(call, in_place ? outputs >= inputs : output, rank);
    if (in_place && blocks < other_blocks)
        span.offset += (size_t)rank * block_bytes(call);
    span.bytes = blocks * block_bytes(call);
    return span;
}

struct span call_input(const struct call *call, int rank, int ranks)
{
    struct span span = locate(call, false, rank, ranks);
    bool root_only = call->kind == BROADCAST || call->kind == BCAST || call->kind == SCATTER ||
                     call->kind == TRANSFER;
    span.used = !root_only || rank == call->root;
    return span;
}

struct span call_output(const struct call *call, int rank, int ranks)
{
    struct span span = locate(call, true, rank, ranks);
    if (call->kind == TRANSFER)
        span.used = rank == call->receiver;
    else
        span.used = (call->kind != REDUCE && call->kind != GATHER) || rank == call->root;
    return span;
}

uint64_t call_scalar(const struct call *call, int pass, int rank)
{
    /* A graph keeps the host scalar that it was captured with. */
    uint64_t key = mix(mix(call->key, SCALAR), call->op == PREMUL_DEVICE ? (uint64_t)pass : 0);
    return element_make(call->type, mix(key, (uint64_t)rank), false);
}

static uint64_t data_key(const struct call *call, int pass, int rank, size_t block)
{
    return mix(mix(mix(call->key, DATA + (uint64_t)pass), (uint64_t)rank), block);
}

static size_t period_of(const struct call *call)
{
    return call->count < PERIOD ? call->count : PERIOD;
}

static void repeat_period(const struct call *call, char *block)
{
    size_t bytes = block_bytes(call);
    for (size_t done = period_of(call) * element_bytes(call->type); done < bytes; done *= 2)
        memcpy(block + done, block, done < bytes - done ? done : bytes - done);
}

static void fill_block(const struct call *call, uint64_t key, void *to)
{
    for (size_t i = 0; i < period_of(call); i++) {
        uint64_t random = mix(key, i);
        element_store(call->type, to, i,
                      call_reduces(call) ? element_make(call->type, random, call->wild) : random);
    }
    repeat_period(call, to);
}

void call_fill_input(const struct call *call, int pass, int rank, int ranks, void *input)
{
    for (size_t block = 0; block < call_input_blocks(call, ranks); block++)
        fill_block(call, data_key(call, pass, rank, block),
                   (char *)input + block * block_bytes(call));
}

static void fill_reduced(const struct call *call, int pass, size_t block, const struct order *order,
                         void *to)
{
    int ranks = order->ranks;
    uint64_t keys[MAX_RANKS], scalars[MAX_RANKS], inputs[MAX_RANKS];
    for (int rank = 0; rank < ranks; rank++) {
        keys[rank] = data_key(call, pass, rank, block);
        scalars[rank] = call_scalar(call, pass, rank);
    }
    for (size_t i = 0; i < period_of(call); i++) {
        for (int rank = 0; rank < ranks; rank++)
            inputs[rank] = element_make(call->type, mix(keys[rank], i), call->wild);
        element_store(call->type, to, i,
                      element_reduce(call->type, call->op, inputs, scalars, order));
    }
    repeat_period(call, to);
}

void call_fill_output(const struct call *call, int pass, int rank, const struct order *order,
                      void *output)
{
    int ranks = order->ranks;
    size_t block = call_input_blocks(call, ranks) > 1 ? (size_t)rank : 0;
    if (call_reduces(call))
        fill_reduced(call, pass, block, order, output);
    else if (call_output_blocks(call, ranks) == 1)
        fill_block(call, data_key(call, pass, call->root, block), output);
    else
        for (int from = 0; from < ranks; from++)
            fill_block(call, data_key(call, pass, from, block),
                       (char *)output + (size_t)from * block_bytes(call));
}

void call_describe(const struct call *call, int rank, int ranks, char *text, size_t bytes)
{
    static const char *const kinds[] = { "all-reduce", "reduce",     "reduce-scatter", "broadcast",
                                         "bcast",      "all-gather", "all-to-all",     "gather",
                                         "scatter",    "send/recv" };
    static const char *const ops[] = {
        "sum", "prod", "max", "min", "avg", "premul by a host scalar", "premul by a device scalar"
    };
    static const char *const arenas[] = { "plain", "window", "second window" };
    struct span input = call_input(call, rank, ranks), output = call_output(call, rank, ranks);
    snprintf(text, bytes,
             "%s of %zu %s, %s, root %d, receiver %d, outsider %d, %s place, input at %s+%zu, "
             "output at %s+%zu",
             kinds[call->kind], call->count, element_name(call->type),
             call_reduces(call) ? ops[call->op] : "no operator", call->root, call->receiver,
             call->outsider, is_in_place(call, rank) ? "in" : "out of", arenas[input.arena],
             input.offset, arenas[output.arena], output.offset);
}
