/* shmem/pool.h: objects whose addresses are the program's handles. Their memory is kept and reused
 * late, so that a stale handle can be told. */
#pragma once
#include "base/portable.h"

struct wf_pool;

/* The first member of each object. */
struct wf_pooled {
    const struct wf_pool *pool; /* NULL once it has been given back */
    struct wf_pooled *next, **link;
};

/* Set `bytes`, and zero the rest. */
struct wf_pool {
    size_t bytes;
    struct wf_pooled *live, *oldest_spare, *latest_spare;
    size_t spare_count;
};

/* A zeroed object, or NULL if out of memory. These two need a lock of the caller's. */
void *wf_pool_take(struct wf_pool *pool);
void wf_pool_give(struct wf_pool *pool, struct wf_pooled *object);

/* Needs no lock. A wild pointer may still crash it. */
static inline bool wf_pool_holds(const struct wf_pool *pool, const void *handle)
{
    return (uintptr_t)handle >= 4 * WF_KIB && (uintptr_t)handle % sizeof(void *) == 0 &&
           ((const struct wf_pooled *)handle)->pool == pool;
}
