/* shmem/collectives.h: the collectives that move data. One thread at a time uses a team. */
#pragma once
#include "shmem/reduction.h"
#include "shmem/team.h"

/* Both arrays are symmetric. Either may be anything if the call does not touch it. */
struct wf_arrays {
    const char *call;
    struct wf_team *team;
    void *to;
    const void *from;
    size_t count; /* as the standard counts: for all but a broadcast and a reduction, one PE's */
};

/* Without `to_root`, the root's own `to` is left alone. */
void wf_broadcast(const struct wf_arrays *arrays, unsigned element_bytes, int root, bool to_root);

/* In the first, `count` may differ between members. */
void wf_collect(const struct wf_arrays *arrays, unsigned element_bytes);
void wf_fcollect(const struct wf_arrays *arrays, unsigned element_bytes);

void wf_alltoall(const struct wf_arrays *arrays, unsigned element_bytes);
void wf_alltoalls(const struct wf_arrays *arrays, unsigned element_bytes, ptrdiff_t to_stride,
                  ptrdiff_t from_stride);

/* The arrays are the same, or do not overlap. */
void wf_reduce(const struct wf_arrays *arrays, enum wf_element element, enum wf_fold fold);
