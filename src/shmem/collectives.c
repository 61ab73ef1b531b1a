/* shmem/collectives.c: checking each collective's arrays, and naming it to the planner. */
#include "shmem/collectives.h"

#include <string.h>

#include "shmem/ending.h"
#include "shmem/reach.h"
#include "shmem/rma.h"
#include "shmem/run.h"

static uint64_t place_of(const struct wf_arrays *arrays, const void *array, uint64_t bytes,
                         enum wf_access access)
{
    return bytes > 0 ? wf_place_require(arrays->call, array, bytes, access) : WF_NOWHERE;
}

static uint64_t times_members(const struct wf_arrays *arrays, uint64_t amount)
{
    return wf_array_bytes(amount, (uint64_t)arrays->team->members.size);
}

static bool overlap(const void *a, uint64_t a_bytes, const void *b, uint64_t b_bytes)
{
    return (uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes;
}

/* A call that copies `count` elements as bytes. The caller sets the places. */
static struct wf_team_call copying(const struct wf_arrays *arrays, enum wf_family family,
                                   enum wf_kind kind, unsigned element_bytes)
{
    return (struct wf_team_call){
        .name = arrays->call,
        .team = arrays->team,
        .family = family,
        .count = arrays->count,
        .element = (uint8_t)element_bytes,
        .work = { wf_array_bytes(arrays->count, element_bytes), 0, (uint8_t)kind, WF_U8, 0, 0 },
        .in = arrays->from,
        .out = arrays->to,
    };
}

static void *allocate(const char *call, uint64_t bytes)
{
    void *memory = malloc(wf_max(bytes, 1));
    if (!memory)
        wf_end_job(call, "free some memory", "cannot allocate %zu bytes to rearrange the data in",
                   (size_t)bytes);
    return memory;
}

/* If the call would overwrite its input before reading it, gives it a copy. The caller frees that.
 */
static void *set_input_aside(struct wf_team_call *call, uint64_t in_bytes, uint64_t out_bytes)
{
    if (!overlap(call->in, in_bytes, call->out, out_bytes))
        return NULL;
    void *copy = memcpy(allocate(call->name, in_bytes), call->in, in_bytes);
    call->in = copy;
    call->in_place = WF_NOWHERE;
    return copy;
}

static void run_broadcast(struct wf_team_call call, int root)
{
    call.root = (uint16_t)root;
    call.work.root = (uint32_t)root;
    void *copy = root == call.team->me && call.in != call.out
                     ? set_input_aside(&call, call.work.count, call.work.count)
                     : NULL;
    wf_team_run(&call);
    free(copy);
}

void wf_broadcast(const struct wf_arrays *arrays, unsigned element_bytes, int root, bool to_root)
{
    struct wf_team_call call = copying(arrays, WF_FAMILY_BROADCAST, WF_BROADCAST, element_bytes);
    const struct wf_team *team = arrays->team;
    if (root < 0 || root >= team->members.size)
        wf_end_job(arrays->call, NULL, "root %d does not exist: the team has PEs 0 to %d", root,
                   team->members.size - 1);
    if (root == team->me)
        place_of(arrays, arrays->from, call.work.count, WF_READS);
    if (root != team->me || to_root)
        place_of(arrays, arrays->to, call.work.count, WF_WRITES);
    else
        call.out = (void *)arrays->from; /* The engine skips a copy onto itself. */
    run_broadcast(call, root);
}

static void gather(const struct wf_arrays *arrays, enum wf_family family, unsigned element_bytes)
{
    struct wf_team_call call = copying(arrays, family, WF_ALL_GATHER, element_bytes);
    uint64_t bytes = call.work.count, all_bytes = times_members(arrays, bytes);
    call.in_place = place_of(arrays, arrays->from, bytes, WF_READS);
    call.out_place = place_of(arrays, arrays->to, all_bytes, WF_WRITES);
    bool in_place = (uintptr_t)call.in == (uintptr_t)call.out + (uint64_t)call.team->me * bytes;
    void *copy = in_place ? NULL : set_input_aside(&call, bytes, all_bytes);
    wf_team_run(&call);
    free(copy);
}

void wf_fcollect(const struct wf_arrays *arrays, unsigned element_bytes)
{
    gather(arrays, WF_FAMILY_FCOLLECT, element_bytes);
}

/* Each member that has anything broadcasts it to where it belongs. */
static void collect_unequal(const struct wf_arrays *arrays, unsigned element_bytes,
                            const struct wf_terms *terms, uint64_t all_bytes)
{
    struct wf_team_call call = copying(arrays, WF_FAMILY_COLLECT, WF_BROADCAST, element_bytes);
    place_of(arrays, arrays->to, all_bytes, WF_WRITES);
    void *copy = call.count > 0 ? set_input_aside(&call, call.work.count, all_bytes) : NULL;
    for (int root = 0; root < arrays->team->members.size; root++) {
        call.count = terms[root].own[0];
        call.work.count = call.count * element_bytes;
        if (call.count > 0)
            run_broadcast(call, root);
        call.out = (char *)call.out + call.work.count;
    }
    free(copy);
}

void wf_collect(const struct wf_arrays *arrays, unsigned element_bytes)
{
    static const char *const names[] = { "the size of an element", NULL };
    place_of(arrays, arrays->from, wf_array_bytes(arrays->count, element_bytes), WF_READS);
    const struct wf_terms *terms =
        wf_team_compare(arrays->call, arrays->team, WF_FAMILY_COLLECT, names,
                        &(struct wf_terms){ { element_bytes }, { arrays->count } });
    uint64_t total = 0;
    bool equal = true;
    for (int member = 0; member < arrays->team->members.size; member++) {
        total += terms[member].own[0];
        equal &= terms[member].own[0] == arrays->count;
    }
    if (equal)
        gather(arrays, WF_FAMILY_COLLECT, element_bytes);
    else
        collect_unequal(arrays, element_bytes, terms, total * element_bytes);
}

void wf_alltoall(const struct wf_arrays *arrays, unsigned element_bytes)
{
    struct wf_team_call call = copying(arrays, WF_FAMILY_ALLTOALL, WF_ALL_TO_ALL, element_bytes);
    uint64_t bytes = times_members(arrays, call.work.count);
    call.in_place = place_of(arrays, arrays->from, bytes, WF_READS);
    call.out_place = place_of(arrays, arrays->to, bytes, WF_WRITES);
    void *copy = set_input_aside(&call, bytes, bytes);
    wf_team_run(&call);
    free(copy);
}

/* The plans move whole blocks, so the elements are packed before and spread out after. */
void wf_alltoalls(const struct wf_arrays *arrays, unsigned element_bytes, ptrdiff_t to_stride,
                  ptrdiff_t from_stride)
{
    struct wf_team_call call = copying(arrays, WF_FAMILY_ALLTOALLS, WF_ALL_TO_ALL, element_bytes);
    size_t count = times_members(arrays, arrays->count);
    if (to_stride < 1 || from_stride < 1)
        wf_end_job(arrays->call, NULL, "dst is %td and sst is %td, but both must be at least 1",
                   to_stride, from_stride);
    place_of(arrays, arrays->from, wf_strided_bytes(from_stride, count, element_bytes), WF_READS);
    place_of(arrays, arrays->to, wf_strided_bytes(to_stride, count, element_bytes), WF_WRITES);
    char *packed = allocate(arrays->call, 2 * count * element_bytes);
    call.in = packed;
    call.out = packed + count * element_bytes;
    wf_copy_strided(packed, arrays->from,
                    &(struct wf_strides){ 1, from_stride, count, element_bytes });
    wf_team_run(&call);
    wf_copy_strided(arrays->to, call.out,
                    &(struct wf_strides){ to_stride, 1, count, element_bytes });
    free(packed);
}

void wf_reduce(const struct wf_arrays *arrays, enum wf_element element, enum wf_fold fold)
{
    struct wf_reducer reducer = wf_reducer_for(element, fold);
    uint64_t bytes = wf_array_bytes(arrays->count, wf_element_bytes(element));
    struct wf_team_call call = {
        .name = arrays->call,
        .team = arrays->team,
        .family = WF_FAMILY_REDUCE,
        .count = arrays->count,
        .element = (uint8_t)element,
        .fold = (uint8_t)fold,
        .work = { reducer.function ? bytes : arrays->count, 0, WF_ALL_REDUCE, (uint8_t)reducer.type,
                  (uint8_t)reducer.op, 0 },
        .reduce = reducer.function,
        .in = arrays->from,
        .out = arrays->to,
        .in_place = place_of(arrays, arrays->from, bytes, WF_READS),
        .out_place = place_of(arrays, arrays->to, bytes, WF_WRITES),
    };
    if (call.in != call.out && overlap(call.in, bytes, call.out, bytes))
        wf_end_job(arrays->call, "make them the same array, or keep them apart",
                   "dest %p and source %p overlap", call.out, call.in);
    wf_team_run(&call);
}
