/* api/openshmem/collectives.c: collectives on teams and on active sets. */
#include "shmem/collectives.h"

#include <limits.h>

#include "api/openshmem/api.h"
#include "shmem/ending.h"
#include "shmem/reach.h"
#include "shmem/run.h"

SHARED struct wf_team *team_of(const char *call, shmem_team_t handle)
{
    struct wf_team *team = wf_team_find(call, handle);
    if (!team)
        wf_end_job(call, "call it only on the team's members", "the team is SHMEM_TEAM_INVALID");
    return team;
}

SHARED struct wf_team *set_of(const char *call, int start, int log_stride, int size,
                              const long *sync)
{
    struct wf_members members, world = team_of(call, SHMEM_TEAM_WORLD)->members;
    if (log_stride < 0 || log_stride > 30 ||
        !wf_members_pick(world, start, 1LL << log_stride, size, &members))
        wf_end_job(call, NULL,
                   "PE_start %d, logPE_stride %d and PE_size %d name no set of the job's %d PEs",
                   start, log_stride, size, world.size);
    if (wf_members_index(members, wf_pe.me) < 0)
        wf_end_job(call, "call it only on the set's members",
                   "this PE is not in the set of PE_start %d, logPE_stride %d and PE_size %d",
                   start, log_stride, size);
    /* Threads that use one set at the same time have different pSync arrays. */
    uint64_t place = wf_place_require(call, sync, sizeof *sync, WF_WRITES);
    return wf_team_of_set(call, members, wf_pe.threads ? place : 0);
}

/* Every collective completes all writes first, so a sync is a barrier. */
API(void, barrier_all, void)
{
    wf_team_sync(CALL, wf_team_find(CALL, SHMEM_TEAM_WORLD));
}

API(void, sync_all, void)
{
    wf_team_sync(CALL, wf_team_find(CALL, SHMEM_TEAM_WORLD));
}

API(int, team_sync, shmem_team_t team)
{
    wf_team_sync(CALL, team_of(CALL, team));
    return 0;
}

/* clang-format off */
#define SET_PARAMETERS int PE_start, int logPE_stride, int PE_size
#define SET set_of(CALL, PE_start, logPE_stride, PE_size, pSync)
#define ARRAYS(team, count) &(struct wf_arrays){ CALL, team, dest, source, count }
#define OF_TEAM ARRAYS(team_of(CALL, team), nelems)
#define OF_SET ARRAYS(SET, nelems)

#define ON_TEAM(T, name, action, ...) \
    API(int, name, shmem_team_t team, T *dest, const T *source, __VA_ARGS__) \
    { \
        action; \
        return 0; \
    }
#define ON_SET(T, name, action, ...) \
    API(void, name, T *dest, const T *source, __VA_ARGS__, SET_PARAMETERS, long *pSync) \
    { \
        action; \
    }

/* A broadcast writes to its root on a team, but not on an active set. */
#define COPIES(ON, arrays, T, bytes, before, after, to_root) \
    ON(T, before##broadcast##after, wf_broadcast(arrays, bytes, PE_root, to_root), size_t nelems, \
       int PE_root) \
    ON(T, before##collect##after, wf_collect(arrays, bytes), size_t nelems) \
    ON(T, before##fcollect##after, wf_fcollect(arrays, bytes), size_t nelems) \
    ON(T, before##alltoall##after, wf_alltoall(arrays, bytes), size_t nelems) \
    ON(T, before##alltoalls##after, wf_alltoalls(arrays, bytes, dst, sst), ptrdiff_t dst, \
       ptrdiff_t sst, size_t nelems)
#define TYPED_COPIES(T, N, with) COPIES(ON_TEAM, OF_TEAM, T, sizeof(T), N##_, , true)
#define OLD_COPIES(bits, bytes) COPIES(ON_SET, OF_SET, void, bytes, , bits, false)

#define ELEMENT(T) \
    _Generic((T)0, float: WF_ELEMENT_F32, double: WF_ELEMENT_F64, \
             long double: WF_ELEMENT_LONG_DOUBLE, weft_complexf: WF_ELEMENT_COMPLEX_F32, \
             weft_complexd: WF_ELEMENT_COMPLEX_F64, char: CHAR_MIN < 0 ? WF_ELEMENT_I8 : WF_ELEMENT_U8, \
             signed char: WF_ELEMENT_I8, unsigned char: WF_ELEMENT_U8, short: WF_ELEMENT_I16, \
             unsigned short: WF_ELEMENT_U16, int: WF_ELEMENT_I32, unsigned: WF_ELEMENT_U32, \
             long: WF_ELEMENT_I64, unsigned long: WF_ELEMENT_U64, long long: WF_ELEMENT_I64, \
             unsigned long long: WF_ELEMENT_U64)

#define FOLD_and WF_FOLD_AND
#define FOLD_or WF_FOLD_OR
#define FOLD_xor WF_FOLD_XOR
#define FOLD_max WF_FOLD_MAX
#define FOLD_min WF_FOLD_MIN
#define FOLD_sum WF_FOLD_SUM
#define FOLD_prod WF_FOLD_PROD

#define REDUCE(T, N, op) \
    ON_TEAM(T, N##op##_reduce, \
            reduce(CALL, team_of(CALL, team), dest, source, nreduce, ELEMENT(T), FOLD##op), \
            size_t nreduce)
#define TO_ALL(T, N, op) \
    API(void, N##op##_to_all, T *dest, const T *source, int nreduce, SET_PARAMETERS, T *pWrk, \
        long *pSync) \
    { \
        (void)pWrk; \
        reduce(CALL, SET, dest, source, (size_t)nreduce, ELEMENT(T), FOLD##op); \
    }
/* clang-format on */

SHARED void reduce(const char *call, struct wf_team *team, void *dest, const void *source,
                   size_t count, enum wf_element element, enum wf_fold fold)
{
    if ((ptrdiff_t)count < 0)
        wf_end_job(call, NULL, "nreduce is %td", (ptrdiff_t)count);
    wf_reduce(&(struct wf_arrays){ call, team, dest, source, count }, element, fold);
}

API(void, barrier, SET_PARAMETERS, long *pSync)
{
    wf_team_sync(CALL, SET);
}

API(void, sync, SET_PARAMETERS, long *pSync)
{
    wf_team_sync(CALL, SET);
}

WEFT_SHMEM_RMA(TYPED_COPIES, ~)
COPIES(ON_TEAM, OF_TEAM, void, 1, , mem, true)
WEFT_SHMEM_OLD_SIZES(OLD_COPIES)

WEFT_SHMEM_BITWISE_REDUCE(REDUCE, _and)
WEFT_SHMEM_BITWISE_REDUCE(REDUCE, _or)
WEFT_SHMEM_BITWISE_REDUCE(REDUCE, _xor)
WEFT_SHMEM_RMA(REDUCE, _max)
WEFT_SHMEM_RMA(REDUCE, _min)
WEFT_SHMEM_ARITHMETIC(REDUCE, _sum)
WEFT_SHMEM_ARITHMETIC(REDUCE, _prod)

WEFT_SHMEM_OLD_BITWISE(TO_ALL, _and)
WEFT_SHMEM_OLD_BITWISE(TO_ALL, _or)
WEFT_SHMEM_OLD_BITWISE(TO_ALL, _xor)
WEFT_SHMEM_OLD_ORDERED(TO_ALL, _max)
WEFT_SHMEM_OLD_ORDERED(TO_ALL, _min)
WEFT_SHMEM_OLD_ARITHMETIC(TO_ALL, _sum)
WEFT_SHMEM_OLD_ARITHMETIC(TO_ALL, _prod)
