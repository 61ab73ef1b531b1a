/* net/loads.c: pools of buffers that grow by doubling. */
#include "net/loads.h"

#define FIRST_LOADS 4

static void grow(struct wf_load_pool *pool, struct wf_slabs *slabs)
{
    if (slabs->count == WF_MAX_SLABS)
        return;
    size_t count = wf_max(pool->count, FIRST_LOADS);
    struct wf_slab slab = { .bytes = count * pool->room_bytes,
                            .loads = calloc(count, sizeof *slab.loads) };
    if (!slab.loads || !(slab.base = wf_pages_create(slab.bytes))) {
        free(slab.loads);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        slab.loads[i] = (struct wf_load){ .pool = pool,
                                          .home_slab = slabs->count,
                                          .room = slab.base + i * pool->room_bytes };
        wf_load_release(&slab.loads[i]);
    }
    pool->count += count;
    slabs->items[slabs->count++] = slab;
}

struct wf_load *wf_load_take(struct wf_load_pool *pool, struct wf_slabs *slabs, int peer)
{
    if (!pool->free)
        grow(pool, slabs);
    struct wf_load *load = pool->free;
    if (!load)
        return NULL;
    pool->free = load->next;
    *load = (struct wf_load){ .peer = peer,
                              .slab = load->home_slab,
                              .data = load->room,
                              .begin = UINT64_MAX,
                              .pool = pool,
                              .home_slab = load->home_slab,
                              .room = load->room };
    return load;
}

void wf_load_release(struct wf_load *load)
{
    if (load->queued || load->carried)
        return;
    load->next = load->pool->free;
    load->pool->free = load;
}

void wf_slabs_free(struct wf_slabs *slabs)
{
    for (int i = 0; i < slabs->count; i++) {
        wf_pages_destroy(slabs->items[i].base, slabs->items[i].bytes);
        free(slabs->items[i].loads);
    }
    slabs->count = 0;
}
