/* plan/algorithms.h: the table of algorithms. */
#pragma once
#include "plan/plan.h"

/* What the call's count measures, and so how the data is cut into parts. */
enum wf_cut {
    WF_CUT_WHOLE,    /* one part */
    WF_CUT_BLOCKS,   /* the count is that of one rank's part */
    WF_CUT_SLICES,   /* the count is shared out among all ranks */
    WF_CUT_OFF_ROOT, /* the count is shared out among all but the root */
};

enum wf_role { WF_ANYWHERE, WF_ON_ROOT, WF_OFF_ROOT };

struct wf_algorithm {
    const char *name;
    enum wf_kind kind;
    enum wf_cut cut;
    unsigned protocols; /* a bit for each enum wf_protocol that can carry it */
    int row_count;
    struct {
        enum wf_role role;
        struct wf_phase phase;
    } rows[2 * WF_MAX_PHASES];
};

extern const struct wf_algorithm wf_algorithms[];
extern const size_t wf_algorithm_count;

static inline bool wf_algorithm_fetches(const struct wf_algorithm *algorithm)
{
    return algorithm->rows[algorithm->row_count - 1].phase.flags & WF_FETCHES;
}
