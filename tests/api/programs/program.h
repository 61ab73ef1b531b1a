/* programs/program.h: a random program. It is a function of its seed, so every rank makes the same.
 *
 * No two calls share memory, so a whole program runs with no wait between its calls, and a fast
 * rank gets as far ahead as the library lets it. */
#pragma once
#include "programs/element.h"
#include "rig/scenario.h"

enum kind {
    ALL_REDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    BCAST,
    ALL_GATHER,
    ALL_TO_ALL,
    GATHER,
    SCATTER,
    TRANSFER, /* a send by the root, and its receive */
};

enum arena { PLAIN, WINDOW, SECOND_WINDOW, ARENA_COUNT };
enum in_place { NO_RANK, EVERY_RANK, SOME_RANKS };
enum shift { ALIGNED, SAME_ELEMENTS, OWN_ELEMENTS, OWN_VECTORS, SHIFT_COUNT };

/* The most that a rank moves a buffer from the start of its slot. */
#define MAX_SHIFT_BYTES 120

struct slot {
    enum arena arena;
    size_t offset;
    size_t outside; /* the offset in PLAIN that the outsider uses instead */
};

struct call {
    uint64_t key; /* seeds the data and each rank's own choices */
    enum kind kind;
    ncclDataType_t type;
    int op, root, receiver;
    size_t count;
    bool wild;
    enum in_place in_place;
    enum shift shift;
    int outsider; /* a rank that keeps out of the windows, or -1 */
    struct slot input, output;
    size_t scalar; /* an offset in PLAIN */
};

/* Calls that form one group, or that each rank cuts into groups in its own way. */
struct batch {
    uint64_t key;
    int first, count;
    bool cut, captured;
};

#define MAX_CALLS 4096
#define MAX_BATCHES 128

struct program {
    uint64_t seed;
    int ranks, call_count, batch_count;
    size_t used[ARENA_COUNT];
    struct call calls[MAX_CALLS];
    struct batch batches[MAX_BATCHES];
};

enum theme { MIXED, EVERY_COMBINATION, WINDOWS, MANY_TRANSFERS, MANY_COLLECTIVES, SMALL_SUMS };

void program_generate(struct program *out, enum theme theme, uint64_t seed, int ranks,
                      size_t max_bytes);

/* One of a rank's two buffers in a call. */
struct span {
    enum arena arena;
    size_t offset, bytes;
    bool used; /* if not, the library must leave it alone */
};

static inline bool call_reduces(const struct call *call)
{
    return call->kind <= REDUCE_SCATTER;
}

size_t call_input_blocks(const struct call *call, int ranks);
size_t call_output_blocks(const struct call *call, int ranks);
struct span call_input(const struct call *call, int rank, int ranks);
struct span call_output(const struct call *call, int rank, int ranks);

/* Data differs from one pass over a program to the next, as a graph's replays must notice. */
uint64_t call_scalar(const struct call *call, int pass, int rank);
void call_fill_input(const struct call *call, int pass, int rank, int ranks, void *input);
void call_fill_output(const struct call *call, int pass, int rank, const struct order *order,
                      void *output);

void call_describe(const struct call *call, int rank, int ranks, char *text, size_t bytes);
