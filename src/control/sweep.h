/* control/sweep.h: one exchange along a tree: parts go up, and a result comes down. It does no I/O.
 *
 * The tree is binomial: clearing the lowest bit of a rank gives its parent, so a subtree is a range
 * of ranks. A rank that is out is skipped, and the lowest that is in stands for those above it.
 *
 * Ranks may also drop out meanwhile, and need not hear of that at the same time. A rank then
 * reports again to its new parent, and asks each child that it inherits, which may have the result
 * already. A root decides only when all its children have reported without one. So all that stay in
 * get the same result, provided that those that have it go on answering. */
#pragma once
#include "base/array.h"

enum wf_sweep_word { WF_SWEEP_ASK, WF_SWEEP_PART, WF_SWEEP_RESULT };

struct wf_sweep;

/* The data is the driver's own. */
struct wf_sweep_driver {
    bool (*is_out)(const struct wf_sweep *sweep, int rank);
    void (*send)(struct wf_sweep *sweep, int to, enum wf_sweep_word word);
    void (*sum_up)(struct wf_sweep *sweep); /* before the data becomes a part or the result */
};

struct wf_sweep_contact {
    int rank;
    bool asked, has_reported, wants_result;
};

struct wf_sweep {
    const struct wf_sweep_driver *driver;
    int rank, ranks;
    bool asks_all;   /* and not only the children that it inherits */
    int reported_to; /* -1 until it has */
    bool has_result;
    bool starved; /* of memory, so it cannot go on */
    WF_ARRAY(struct wf_sweep_contact) contacts;
};

struct wf_sweep wf_sweep_make(const struct wf_sweep_driver *driver, int rank, int ranks);
void wf_sweep_clear(struct wf_sweep *sweep);

/* Whether the driver is to take in the data that came with the word: add a part to its own, or put
 * the result in its place. */
bool wf_sweep_hear(struct wf_sweep *sweep, int from, enum wf_sweep_word word);

/* Sends what is due: at the start, after words have been heard, and after ranks have dropped out.
 * True once there is a result. */
bool wf_sweep_advance(struct wf_sweep *sweep);

/* Each gives -1 if there is none. Children come in rising order; the first is after -1. */
int wf_sweep_parent(const struct wf_sweep *sweep);
int wf_sweep_next_child(const struct wf_sweep *sweep, int after);

bool wf_sweep_has_part(const struct wf_sweep *sweep, int child);

/* How many ranks, from `rank` on, a part from that rank covers. */
int wf_sweep_span(int rank, int ranks);
