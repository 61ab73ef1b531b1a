/* gpu/pages.h: a context's pool of pinned host memory. Thread-safe.
 *
 * Pages are reused and never freed, since freeing would wait for all kernels. */
#pragma once
#include <pthread.h>

#include "driver/cuda.h"

struct wf_page {
    struct wf_page *next;
    void *memory; /* for the host; it outlives the context */
    void *on_gpu; /* the same, for kernels */
    size_t bytes;
};

/* Starts as zeros, but for the lock. */
struct wf_page_pool {
    pthread_mutex_t lock;
    struct wf_page_block *blocks;
    struct wf_page *free_pages;
};

/* The page is zeroed, and has at least `bytes`, which is at most 128 KiB. Needs the context
 * current. */
enum wf_cause wf_page_take(struct wf_page_pool *pool, size_t bytes, struct wf_page **out,
                           struct wf_error *err);
void wf_page_return(struct wf_page_pool *pool, struct wf_page *page);
