/* checker/proof.h: the symbolic execution of one collective on all of its ranks.
 *
 * No data moves. A range of bytes holds a struct value that says which inputs it came from, so the
 * work depends on the number of pieces and not on their size.
 *
 * One schedule stands for all. What a rank does in a beat depends on no timing, and the only order
 * that the proof counts on is that of wf_beat_needs: on one channel, the beats below it have ended
 * on every rank, this one included. All else may happen at once. So the ranks are run in lockstep,
 * and any two uses of the same bytes, in a slot or a buffer, must be that far apart.
 *
 * Slots in host memory have one more order: a rank runs its beats one at a time and their phases
 * from last to first, so it may refill a slot that it has itself emptied. That includes the step
 * that empties it, since a target may be the very range of a source (cpu/reduce.h).
 *
 * Calls are joined by induction: each is proved against the worst that any earlier one can leave
 * in the slots. A direct plan lies between two barriers, so it meets no other call. */
#pragma once
#include "plan/planner.h"
#include "proto/beat.h"

#define MAX_RANKS 64

typedef uint64_t rank_set; /* a bit for each */

/* What is to be proved. */
struct claim {
    struct wf_fabric fabric;
    struct wf_signature call;
    uint64_t first_beat; /* how many each channel has run in earlier calls */
    /* The slots are as the last proof left them, instead of at their worst. One channel only. */
    bool continues;
    rank_set in_place;
    bool inputs_in_windows, outputs_in_windows;
    struct wf_plan plans[MAX_RANKS];
};

/* The bytes from `origin` on in the input of each of `ranks`. */
struct value {
    rank_set ranks;
    uint64_t origin;
    bool reduced;
};

/* A step's load from, or store to, some rank's buffers. */
struct access {
    uint64_t start, end; /* addresses, which in place are shared by input and output */
    struct value value;  /* what a store leaves */
    uint32_t beat;       /* within the call */
    uint8_t actor, channel, phase, step;
    bool stores;
};

struct buffer {
    uint64_t start, bytes;
};

/* What a run did to one rank, and what the rank did. */
struct trace {
    struct buffer input, output;
    struct access *accesses;
    size_t count, capacity;
    uint64_t sent, received;
};

struct proof {
    const struct claim *claim;
    int ranks;
    struct trace traces[MAX_RANKS];
    char complaint[256];
};

static inline rank_set rank_bit(int rank)
{
    return (rank_set)1 << rank;
}

static inline rank_set all_ranks(int ranks)
{
    return ranks < MAX_RANKS ? rank_bit(ranks) - 1 : UINT64_MAX;
}

/* Fills in the plans of all ranks. False if the algorithm and protocol cannot carry the call. */
bool claim_plan(struct claim *claim, const struct wf_algorithm *algorithm,
                enum wf_protocol protocol);

/* NULL if the claim holds, or else what is wrong, which lasts until the next call. */
const char *claim_refute(const struct claim *claim);

/* The parts of a proof, in order. Each relies on those before it, and is false after a complaint.
 */
bool prove_shape(struct proof *proof);
bool prove_channel(struct proof *proof, uint32_t channel);
bool prove_no_conflict(struct proof *proof, int rank); /* Sorts the rank's accesses. */
bool prove_output(struct proof *proof, int rank);

/* Keeps the first complaint, and returns false. */
bool complain(struct proof *proof, int rank, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
