/* nvshmem/calls.c: checking and launching waits, atomics, collectives, fences and quiets. */
#include "nvshmem/calls.h"

#include <string.h>

#include "nvshmem/checks.h"
#include "nvshmem/life.h"
#include "nvshmem/teams.h"
#include "nvshmem/transfers.h"

static uint32_t bytes_of(uint32_t number)
{
    return number == WEFT_NVSHMEM_F32 ? 4 : number == WEFT_NVSHMEM_F64 ? 8 : 1U << number / 2;
}

static void check_wait(const char *call, struct wf_nvshmem_errand_arguments *a)
{
    if (a->count == 0)
        return;
    wf_nv_check_word(call, a->at, bytes_of(a->number));
    wf_nv_check_array(call, a->at, a->count, 1, bytes_of(a->number));
    if ((a->status && !(a->status = (const int *)wf_nv_reach(call, (const char *)a->status))) ||
        (a->values && !(a->values = wf_nv_reach(call, a->values))))
        wf_end_job(call, "keep them in the GPU's memory, or in pinned memory",
                   "the GPU cannot reach the array of statuses or of values");
}

uint64_t wf_nv_errand(struct wf_nv_place place, struct wf_nvshmem_errand_arguments *arguments,
                      bool fetches)
{
    struct wf_cu_scope scope = wf_nv_enter(place.call);
    uint64_t result = 0;
    if (arguments->errand == WF_NVSHMEM_WAIT) {
        check_wait(place.call, arguments);
    } else if (arguments->errand > WF_NVSHMEM_WAIT) {
        wf_nv_check_pe(place.call, arguments->pe);
        wf_nv_check_word(place.call, arguments->at, bytes_of(arguments->number));
    }
    arguments->result = fetches ? (uint64_t *)wf_nv_bounce.pinned_base : NULL;
    place.waits |= fetches;
    wf_nv_launch(place, WF_NV_ERRAND, 1, WF_WARP, &arguments->state);
    wf_nv_finish(place, &scope);
    if (fetches)
        memcpy(&result, wf_nv_bounce.base, sizeof result);
    return result;
}

static enum wf_nv_kernel kernel_for(const struct wf_nvshmem_collective_arguments *a)
{
    if (a->collective < WEFT_NVSHMEM_REDUCE || a->op != WEFT_NVSHMEM_SUM)
        return WF_NV_COLLECTIVE;
    return a->number == WEFT_NVSHMEM_F32    ? WF_NV_SUM_F32
           : a->number == WEFT_NVSHMEM_F16  ? WF_NV_SUM_F16
           : a->number == WEFT_NVSHMEM_BF16 ? WF_NV_SUM_BF16
                                            : WF_NV_COLLECTIVE;
}

/* The root's kernel would do this with one block. */
static void put_in_place(struct wf_nv_place place,
                         struct wf_nvshmem_collective_arguments *broadcast)
{
    if (broadcast->from != broadcast->to)
        wf_nv_queue_transfer(place,
                             &(struct wf_nvshmem_transfer_arguments){ .to = broadcast->to,
                                                                      .from = broadcast->from,
                                                                      .count = broadcast->bytes,
                                                                      .to_stride = 1,
                                                                      .from_stride = 1,
                                                                      .element_bytes = 1,
                                                                      .pe = wf_nv.state.pe });
    broadcast->from = broadcast->to;
}

void wf_nv_collective(struct wf_nv_place place, struct wf_nvshmem_collective_arguments *arguments)
{
    struct wf_cu_scope scope = wf_nv_enter(place.call);
    const struct wf_nv_team *team = wf_nv_team_require(place.call, arguments->team);
    uint64_t size = (uint64_t)team->size;
    if (arguments->collective == WEFT_NVSHMEM_BROADCAST && (uint64_t)arguments->root >= size)
        wf_end_job(place.call, "pass a number within the team",
                   "the root is %d, and the team has PEs 0 to %d", arguments->root, (int)size - 1);
    if (arguments->bytes > wf_nv.state.heap_bytes)
        wf_end_job(place.call, NULL, "the count is larger than the symmetric heap");
    if (arguments->collective == WEFT_NVSHMEM_BROADCAST && arguments->root == team->rank &&
        WEFT_NVSHMEM_SPREADS(size, arguments->bytes))
        put_in_place(place, arguments);
    bool whole = arguments->collective == WEFT_NVSHMEM_BROADCAST ||
                 arguments->collective == WEFT_NVSHMEM_REDUCE;
    uint64_t moved = arguments->bytes * size;
    wf_nv_launch(place, kernel_for(arguments), wf_nv_blocks_for(whole ? arguments->bytes : moved),
                 wf_nv_threads_for(wf_max(moved, 8 * size)), &arguments->state);
    wf_nv_finish(place, &scope);
}

/* The library's stream keeps the order of what mapped PEs get, and its end completes that. */
static void order(const char *call, enum wf_nvshmem_errand errand)
{
    struct wf_nv_place place = { call, .on_host = true, .waits = errand == WF_NVSHMEM_QUIET };
    struct wf_cu_scope scope = wf_nv_enter(call);
    if (wf_nv.state.remote || !wf_nv.state.peer_atomics)
        wf_nv_launch(place, WF_NV_ERRAND, 1, WF_WARP,
                     &(&(struct wf_nvshmem_errand_arguments){ .errand = errand })->state);
    wf_nv_finish(place, &scope);
}

void wf_nv_fence(const char *call)
{
    order(call, WF_NVSHMEM_FENCE);
}

void wf_nv_quiet(const char *call)
{
    order(call, WF_NVSHMEM_QUIET);
}
