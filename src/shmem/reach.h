/* shmem/reach.h: from a symmetric address and a PE to the memory itself.
 *
 * Every put, get, atomic and lock goes through wf_reach, or its short cut for a word. For a PE on
 * another host they give only a place, which goes into a request. */
#pragma once
#include "cpu/wait.h"
#include "memory/allocator.h"
#include "shmem/context.h"

enum wf_access { WF_READS, WF_WRITES };

/* A place names a symmetric byte alike on all PEs: wf_place(its region + 1, its offset). */
#define WF_NOWHERE 0

/* The size of an array. UINT64_MAX, which no region holds, if that overflows. */
WF_INLINE uint64_t wf_array_bytes(uint64_t count, uint64_t element_bytes)
{
    uint64_t bytes;
    return __builtin_mul_overflow(count, element_bytes, &bytes) ? UINT64_MAX : bytes;
}

WF_INLINE const struct wf_region *wf_place_region(uint64_t place)
{
    return &wf_pe.regions[(place >> WF_WINDOW_OFFSET_BITS) - 1];
}

/* The place of a range that lies within one region, or WF_NOWHERE. */
WF_INLINE uint64_t wf_place_find(const void *start, uint64_t bytes)
{
    for (uint32_t i = 0; i < WF_MAX_REGIONS; i++) {
        const struct wf_region *region = &wf_pe.regions[i];
        if (wf_range_holds(region->local, wf_load_relaxed(&region->bytes), start, bytes))
            return wf_place(i + 1, (uintptr_t)start - (uintptr_t)region->local);
    }
    return WF_NOWHERE;
}

/* For a range that has no place: a fault, unless it is a constant that is only read. */
void wf_require_constant(const char *call, const void *start, uint64_t bytes, enum wf_access access)
    __attribute__((cold));

/* WF_NOWHERE only for a constant, which is the same on every PE. */
WF_INLINE uint64_t wf_place_require(const char *call, const void *start, uint64_t bytes,
                                    enum wf_access access)
{
    uint64_t place = wf_place_find(start, bytes);
    if (place == WF_NOWHERE)
        wf_require_constant(call, start, bytes, access);
    return place;
}

/* A fault unless the word at `at` is aligned to its size, as atomic access needs. */
void wf_require_aligned(const char *call, const void *at, unsigned bytes);

WF_INLINE int wf_reach_pe(const char *call, const void *context, int pe)
{
    if (__builtin_expect(context == WF_DEFAULT_CONTEXT && (unsigned)pe < (unsigned)wf_pe.count, 1))
        return pe;
    return wf_context_translate(call, context, pe);
}

struct wf_target {
    char *at; /* NULL on another host */
    uint64_t place;
    int pe; /* in the world */
};

WF_INLINE struct wf_target wf_reach(const char *call, const void *context, const void *start,
                                    uint64_t bytes, int pe, enum wf_access access)
{
    struct wf_target target = { .at = (char *)start, .pe = wf_reach_pe(call, context, pe) };
    target.place = wf_place_require(call, start, bytes, access);
    if (target.place != WF_NOWHERE) {
        char *base = wf_pe.bases[(target.place >> WF_WINDOW_OFFSET_BITS) - 1][target.pe];
        target.at = base ? base + wf_place_offset(target.place) : NULL;
    }
    return target;
}

/* For one word. */
WF_INLINE struct wf_target wf_reach_word(const char *call, const void *context, const void *at,
                                         unsigned bytes, int pe, enum wf_access access)
{
    struct wf_target target = wf_reach(call, context, at, bytes, pe, access);
    if ((uintptr_t)at & (bytes - 1))
        wf_require_aligned(call, at, bytes);
    return target;
}

WF_INLINE char *wf_region_reach_word(int index, const void *word, unsigned bytes, int pe)
{
    uint64_t offset = (uintptr_t)word - (uintptr_t)wf_pe.regions[index].local;
    /* Regions are whole pages, so an aligned word that starts in one also ends there. */
    if (__builtin_expect(offset >= wf_load_relaxed(&wf_pe.regions[index].bytes), 0))
        return NULL;
    char *base = wf_pe.bases[index][(unsigned)pe];
    if (__builtin_expect(!base || (uintptr_t)word & (bytes - 1), 0))
        return NULL;
    return base + offset;
}

/* The usual case of that, without a call, so that its user need save no registers: the default
 * context, a mapped PE, and the heap or the first of the variables. NULL for anything else. */
WF_INLINE char *wf_reach_word_quickly(const void *context, const void *word, unsigned bytes, int pe)
{
    if (__builtin_expect(context != WF_DEFAULT_CONTEXT || (unsigned)pe >= (unsigned)wf_pe.count, 0))
        return NULL;
    char *at = wf_region_reach_word(WF_HEAP_REGION, word, bytes, pe);
    return at ? at : wf_region_reach_word(WF_STATIC_REGION, word, bytes, pe);
}

/* Loads wait for an atomic before them, so its user asks for this first. */
WF_INLINE uint32_t *wf_pe_doorbell(int pe)
{
    return &wf_pe.board->pes[(unsigned)pe].doorbell;
}

WF_INLINE bool wf_may_sleep(const uint32_t *doorbell)
{
    return __builtin_expect(wf_doorbell_is_armed(doorbell), 0);
}

/* After a write: wakes the PE if it sleeps on that memory. A put cannot afford the fence that would
 * make this certain, and a store through a pointer does not ring at all, so such sleeps are short.
 */
WF_INLINE void wf_target_ring(struct wf_target target, uint64_t bytes)
{
    struct wf_pe_board *board = &wf_pe.board->pes[target.pe];
    if (wf_may_sleep(&board->doorbell) && target.place < wf_load_relaxed(&board->watched_to) &&
        target.place + bytes > wf_load_relaxed(&board->watched_from))
        wf_doorbell_ring(&board->doorbell);
}

/* The same after wf_reach_word_quickly. Gives `result`, so that it can be the caller's last act. */
uint64_t wf_word_ring(const void *word, uint64_t result, int pe, unsigned bytes);

/* Whether the world's PE `pe` exists, and has `address`. */
bool wf_reach_is_possible(const char *call, const void *address, int pe);

/* Where loads and stores reach it. NULL unless it exists and is mapped. */
void *wf_reach_pointer(const char *call, const void *address, int pe);
