/* api/openshmem/waits.c: waits, tests, signals and locks. */
#include "api/openshmem/api.h"
#include "shmem/atomics.h"
#include "shmem/condition.h"
#include "shmem/lock.h"
#include "shmem/pe.h"

static_assert(SHMEM_CMP_EQ == WF_EQ && SHMEM_CMP_NE == WF_NE && SHMEM_CMP_GT == WF_GT &&
                  SHMEM_CMP_LE == WF_LE && SHMEM_CMP_LT == WF_LT && SHMEM_CMP_GE == WF_GE,
              "comparisons are passed on as they are");

/* clang-format off */
#define IS_SIGNED(T) ((T)-1 < 1)
#define ONE(function, T, cmp) function(CALL, ivar, sizeof(T), IS_SIGNED(T), cmp, (uint64_t)cmp_value)
#define MANY(T, quantifier, indices, values, one_value, waits) \
    wf_condition_check(&(struct wf_condition){ CALL, ivars, nelems, status, values, indices, cmp, \
                                               WF_FOR_##quantifier, sizeof(T), IS_SIGNED(T), \
                                               one_value, waits })

#define ANY_AND_SOME(T, name, form, parameter, ...) \
    API(size_t, name##_any##form, T *ivars, size_t nelems, const int *status, int cmp, parameter) \
    { \
        return MANY(T, ANY, NULL, __VA_ARGS__); \
    } \
    API(size_t, name##_some##form, T *ivars, size_t nelems, size_t *indices, const int *status, \
        int cmp, parameter) \
    { \
        return MANY(T, SOME, indices, __VA_ARGS__); \
    }

#define SETS(T, N, form, parameter, values, one_value) \
    API(void, N##_wait_until_all##form, T *ivars, size_t nelems, const int *status, int cmp, \
        parameter) \
    { \
        MANY(T, ALL, NULL, values, one_value, true); \
    } \
    API(int, N##_test_all##form, T *ivars, size_t nelems, const int *status, int cmp, parameter) \
    { \
        return (int)MANY(T, ALL, NULL, values, one_value, false); \
    } \
    ANY_AND_SOME(T, N##_wait_until, form, parameter, values, one_value, true) \
    ANY_AND_SOME(T, N##_test, form, parameter, values, one_value, false)

#define WAIT_UNTIL(T, name) \
    API(void, name, T *ivar, int cmp, T cmp_value) \
    { \
        ONE(wf_word_wait, T, cmp); \
    }

#define WAITS(T, N, with) \
    WAIT_UNTIL(T, N##_wait_until) \
    API(int, N##_test, T *ivar, int cmp, T cmp_value) \
    { \
        return ONE(wf_word_test, T, cmp); \
    } \
    SETS(T, N, , T cmp_value, &cmp_value, true) \
    SETS(T, N, _vector, const T *cmp_values, cmp_values, false)

#define OLD_WAIT(T, N, wait) \
    API(void, N##wait, T *ivar, T cmp_value) \
    { \
        ONE(wf_word_wait, T, WF_NE); \
    }
/* clang-format on */

WEFT_SHMEM_WAIT(WAITS, ~)
WEFT_SHMEM_OLD_WAIT(OLD_WAIT, _wait)
OLD_WAIT(long, , wait)
WAIT_UNTIL(long, wait_until)

API(uint64_t, signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value)
{
    return wf_word_wait(CALL, sig_addr, sizeof *sig_addr, false, cmp, cmp_value);
}

API(uint64_t, signal_fetch, const uint64_t *sig_addr)
{
    return wf_atomic_fetch(CALL, SHMEM_CTX_DEFAULT, sig_addr, sizeof *sig_addr, wf_pe.me);
}

API(void, set_lock, long *lock)
{
    wf_lock_set(CALL, lock);
}

API(int, test_lock, long *lock)
{
    return !wf_lock_try(CALL, lock);
}

API(void, clear_lock, long *lock)
{
    wf_lock_clear(CALL, lock);
}
