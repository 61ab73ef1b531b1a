/* region.c: the address ranges that the driver knows, and which GPUs may touch them. */
#include "stub.h"

#include <stdatomic.h>
#include <stdlib.h>

#define REMEMBERED 32
#define GUESSES 1021

static struct list regions;
static atomic_uint revision; /* changes whenever some access is withdrawn */

struct region *region_add(const struct region *region)
{
    struct region *kept = duplicate(region, sizeof *region);
    list_add(&regions, kept);
    leaks_count(kept->kind, 1);
    return kept;
}

void region_grant(struct region *region, unsigned reachable_by)
{
    region->reachable_by = reachable_by;
    atomic_fetch_add_explicit(&revision, 1, memory_order_relaxed);
}

void region_remove(struct region *region)
{
    region_grant(region, 0);
    list_remove(&regions, region);
    leaks_count(region->kind, -1);
    free(region);
}

struct region *region_overlapping(const void *base, size_t bytes, enum kind kind)
{
    EACH (struct region, region, regions) {
        bool wanted = kind ? region->kind == kind : region->kind != RESERVATION;
        if (wanted && (const char *)base < region->base + region->bytes &&
            region->base < (const char *)base + bytes)
            return region;
    }
    return NULL;
}

struct region *region_of_context(CUcontext context, enum kind kind)
{
    EACH (struct region, region, regions)
        if (region->kind == kind && region->context == context)
            return region;
    return NULL;
}

struct region *region_find(const void *address, enum kind kind)
{
    return region_overlapping(address, 1, kind);
}

bool region_reachable(const void *base, size_t bytes, int gpu)
{
    for (const char *at = base; at < (const char *)base + bytes;) {
        const struct region *region = region_find(at, 0);
        if (!region || !(region->reachable_by >> gpu & 1))
            return false;
        at = region->base + region->bytes;
    }
    return true;
}

static struct region find_reachable(const void *address, int gpu)
{
    pthread_mutex_lock(&big_lock);
    const struct region *region = region_find(address, 0);
    if (!region || !(region->reachable_by >> gpu & 1)) {
        report_misuse("GPU %d touches %p, which is %s that it cannot reach", gpu, address,
                      region ? kind_name(region->kind) : "memory");
        abort();
    }
    struct region found = *region;
    pthread_mutex_unlock(&big_lock);
    return found;
}

/* Kernels call this all the time, so it remembers its last answers and then takes no lock. */
const struct region *region_reached(const void *address, int gpu)
{
    static struct cache {
        struct region known[REMEMBERED];
        unsigned count, revision;
        uint8_t guesses[GUESSES]; /* where the last address of that hash was found */
    } caches[STUB_GPUS];
    struct cache *cache = &caches[gpu];
    unsigned now = atomic_load_explicit(&revision, memory_order_relaxed);
    if (cache->revision != now)
        cache->count = 0;
    cache->revision = now;
    uint8_t *guess = &cache->guesses[((uintptr_t)address >> 16) % GUESSES];
    for (unsigned i = 0; i < REMEMBERED; i++, *guess = (*guess + 1) % REMEMBERED) {
        const struct region *known = &cache->known[*guess];
        if (*guess < cache->count && (uintptr_t)address - (uintptr_t)known->base < known->bytes)
            return known;
    }
    cache->known[cache->count % REMEMBERED] = find_reachable(address, gpu);
    return &cache->known[cache->count++ % REMEMBERED];
}

void region_require(const void *address, int gpu)
{
    region_reached(address, gpu);
}
