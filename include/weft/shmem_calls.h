/* weft/shmem_calls.h: the prototypes of OpenSHMEM. Include shmem.h or pshmem.h instead: each reads
 * this file with its own WEFT_SHMEM_NAME. In the families, T is a type and N its name. */

/* clang-format off */
#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_CALL(result, name, ...) result WEFT_SHMEM_NAME(shmem_##name)(__VA_ARGS__);

/* shmem_NAME(...), and shmem_ctx_NAME(ctx, ...). */
#define WEFT_CALLS(result, name, ...) \
    WEFT_CALL(result, name, __VA_ARGS__) \
    WEFT_CALL(result, ctx_##name, shmem_ctx_t ctx, __VA_ARGS__)

/* Start, end and queries */

WEFT_CALL(void, init, void)
WEFT_CALL(int, init_thread, int requested, int *provided)
WEFT_CALL(void, finalize, void)
WEFT_CALL(__attribute__((__noreturn__)) void, global_exit, int status)
WEFT_CALL(void, query_thread, int *provided)
WEFT_CALL(int, my_pe, void)
WEFT_CALL(int, n_pes, void)
WEFT_CALL(int, pe_accessible, int pe)
WEFT_CALL(int, addr_accessible, const void *addr, int pe)
WEFT_CALL(void *, ptr, const void *dest, int pe)
WEFT_CALL(void, info_get_version, int *major, int *minor)
WEFT_CALL(void, info_get_name, char *name)
WEFT_CALL(void, pcontrol, int level, ...)

/* The symmetric heap */

WEFT_CALL(void *, malloc, size_t size)
WEFT_CALL(void *, malloc_with_hints, size_t size, long hints)
WEFT_CALL(void *, calloc, size_t count, size_t size)
WEFT_CALL(void *, align, size_t alignment, size_t size)
WEFT_CALL(void *, realloc, void *ptr, size_t size)
WEFT_CALL(void, free, void *ptr)

/* Teams and contexts */

WEFT_CALL(int, team_my_pe, shmem_team_t team)
WEFT_CALL(int, team_n_pes, shmem_team_t team)
WEFT_CALL(int, team_get_config, shmem_team_t team, long config_mask, shmem_team_config_t *config)
WEFT_CALL(int, team_translate_pe, shmem_team_t src_team, int src_pe, shmem_team_t dest_team)
WEFT_CALL(void *, team_ptr, shmem_team_t team, const void *dest, int pe)
WEFT_CALL(int, team_split_strided, shmem_team_t parent_team, int start, int stride, int size,
          const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)
WEFT_CALL(int, team_split_2d, shmem_team_t parent_team, int xrange,
          const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team,
          const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)
WEFT_CALL(void, team_destroy, shmem_team_t team)
WEFT_CALL(int, team_create_ctx, shmem_team_t team, long options, shmem_ctx_t *ctx)
WEFT_CALL(int, ctx_create, long options, shmem_ctx_t *ctx)
WEFT_CALL(int, ctx_get_team, shmem_ctx_t ctx, shmem_team_t *team)
WEFT_CALL(void, ctx_destroy, shmem_ctx_t ctx)

/* Put and get */

#define WEFT_BLOCKS(T, put, get) \
    WEFT_CALLS(void, put, T *dest, const T *source, size_t nelems, int pe) \
    WEFT_CALLS(void, get, T *dest, const T *source, size_t nelems, int pe) \
    WEFT_CALLS(void, put##_nbi, T *dest, const T *source, size_t nelems, int pe) \
    WEFT_CALLS(void, get##_nbi, T *dest, const T *source, size_t nelems, int pe) \
    WEFT_CALLS(void, put##_signal, T *dest, const T *source, size_t nelems, uint64_t *sig_addr, \
               uint64_t signal, int sig_op, int pe) \
    WEFT_CALLS(void, put##_signal_nbi, T *dest, const T *source, size_t nelems, \
               uint64_t *sig_addr, uint64_t signal, int sig_op, int pe)
#define WEFT_STRIDED(T, name) \
    WEFT_CALLS(void, name, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, \
               int pe)
#define WEFT_TYPED_RMA(T, N, with) \
    WEFT_BLOCKS(T, N##_put, N##_get) \
    WEFT_STRIDED(T, N##_iput) \
    WEFT_STRIDED(T, N##_iget) \
    WEFT_CALLS(void, N##_p, T *dest, T value, int pe) \
    WEFT_CALLS(T, N##_g, const T *source, int pe)
#define WEFT_SIZED_RMA(bits, bytes) \
    WEFT_BLOCKS(void, put##bits, get##bits) \
    WEFT_STRIDED(void, iput##bits) \
    WEFT_STRIDED(void, iget##bits)
WEFT_SHMEM_RMA(WEFT_TYPED_RMA, ~)
WEFT_SHMEM_SIZES(WEFT_SIZED_RMA)
WEFT_BLOCKS(void, putmem, getmem)

/* Atomics */

#define WEFT_UPDATE(T, N, op) \
    WEFT_CALLS(void, N##_atomic##op, T *dest, T value, int pe) \
    WEFT_CALLS(T, N##_atomic_fetch##op, T *dest, T value, int pe) \
    WEFT_CALLS(void, N##_atomic_fetch##op##_nbi, T *fetch, T *dest, T value, int pe)
#define WEFT_STANDARD_AMO(T, N, with) \
    WEFT_UPDATE(T, N, _add) \
    WEFT_CALLS(void, N##_atomic_inc, T *dest, int pe) \
    WEFT_CALLS(T, N##_atomic_fetch_inc, T *dest, int pe) \
    WEFT_CALLS(void, N##_atomic_fetch_inc_nbi, T *fetch, T *dest, int pe) \
    WEFT_CALLS(T, N##_atomic_compare_swap, T *dest, T cond, T value, int pe) \
    WEFT_CALLS(void, N##_atomic_compare_swap_nbi, T *fetch, T *dest, T cond, T value, int pe)
#define WEFT_EXTENDED_AMO(T, N, with) \
    WEFT_CALLS(T, N##_atomic_fetch, const T *source, int pe) \
    WEFT_CALLS(void, N##_atomic_fetch_nbi, T *fetch, const T *source, int pe) \
    WEFT_CALLS(void, N##_atomic_set, T *dest, T value, int pe) \
    WEFT_CALLS(T, N##_atomic_swap, T *dest, T value, int pe) \
    WEFT_CALLS(void, N##_atomic_swap_nbi, T *fetch, T *dest, T value, int pe)
WEFT_SHMEM_AMO(WEFT_STANDARD_AMO, ~)
WEFT_SHMEM_EXTENDED_AMO(WEFT_EXTENDED_AMO, ~)
WEFT_SHMEM_BITWISE_AMO(WEFT_UPDATE, _and)
WEFT_SHMEM_BITWISE_AMO(WEFT_UPDATE, _or)
WEFT_SHMEM_BITWISE_AMO(WEFT_UPDATE, _xor)

/* Ordering, waits and locks */

WEFT_CALL(void, fence, void)
WEFT_CALL(void, quiet, void)
WEFT_CALL(void, ctx_fence, shmem_ctx_t ctx)
WEFT_CALL(void, ctx_quiet, shmem_ctx_t ctx)

#define WEFT_SETS(T, verdict, name, form, ...) \
    WEFT_CALL(verdict, name##_all##form, T *ivars, size_t nelems, const int *status, int cmp, \
              __VA_ARGS__) \
    WEFT_CALL(size_t, name##_any##form, T *ivars, size_t nelems, const int *status, int cmp, \
              __VA_ARGS__) \
    WEFT_CALL(size_t, name##_some##form, T *ivars, size_t nelems, size_t *indices, \
              const int *status, int cmp, __VA_ARGS__)
#define WEFT_CONDITIONS(T, verdict, name) \
    WEFT_CALL(verdict, name, T *ivar, int cmp, T cmp_value) \
    WEFT_SETS(T, verdict, name, , T cmp_value) \
    WEFT_SETS(T, verdict, name, _vector, const T *cmp_values)
#define WEFT_WAITS(T, N, with) \
    WEFT_CONDITIONS(T, void, N##_wait_until) \
    WEFT_CONDITIONS(T, int, N##_test)
WEFT_SHMEM_WAIT(WEFT_WAITS, ~)
WEFT_CALL(uint64_t, signal_fetch, const uint64_t *sig_addr)
WEFT_CALL(uint64_t, signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value)

WEFT_CALL(void, set_lock, long *lock)
WEFT_CALL(int, test_lock, long *lock)
WEFT_CALL(void, clear_lock, long *lock)

/* Collectives */

WEFT_CALL(void, barrier_all, void)
WEFT_CALL(void, sync_all, void)
WEFT_CALL(int, team_sync, shmem_team_t team)

#define WEFT_TEAM_CALL(T, name, ...) \
    WEFT_CALL(int, name, shmem_team_t team, T *dest, const T *source, __VA_ARGS__)
#define WEFT_COPIES(T, typed, mem) \
    WEFT_TEAM_CALL(T, typed##broadcast##mem, size_t nelems, int PE_root) \
    WEFT_TEAM_CALL(T, typed##collect##mem, size_t nelems) \
    WEFT_TEAM_CALL(T, typed##fcollect##mem, size_t nelems) \
    WEFT_TEAM_CALL(T, typed##alltoall##mem, size_t nelems) \
    WEFT_TEAM_CALL(T, typed##alltoalls##mem, ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
#define WEFT_TYPED_COPIES(T, N, with) WEFT_COPIES(T, N##_, )
WEFT_SHMEM_RMA(WEFT_TYPED_COPIES, ~)
WEFT_COPIES(void, , mem)

#define WEFT_REDUCE(T, N, op) WEFT_TEAM_CALL(T, N##op##_reduce, size_t nreduce)
WEFT_SHMEM_BITWISE_REDUCE(WEFT_REDUCE, _and)
WEFT_SHMEM_BITWISE_REDUCE(WEFT_REDUCE, _or)
WEFT_SHMEM_BITWISE_REDUCE(WEFT_REDUCE, _xor)
WEFT_SHMEM_RMA(WEFT_REDUCE, _max)
WEFT_SHMEM_RMA(WEFT_REDUCE, _min)
WEFT_SHMEM_ARITHMETIC(WEFT_REDUCE, _sum)
WEFT_SHMEM_ARITHMETIC(WEFT_REDUCE, _prod)

/* Deprecated, but part of 1.5 */

void WEFT_SHMEM_NAME(start_pes)(int npes);
int WEFT_SHMEM_NAME(_my_pe)(void);   /* NOLINT(bugprone-reserved-identifier) */
int WEFT_SHMEM_NAME(_num_pes)(void); /* NOLINT(bugprone-reserved-identifier) */
void *WEFT_SHMEM_NAME(shmalloc)(size_t size);
void *WEFT_SHMEM_NAME(shmemalign)(size_t alignment, size_t size);
void *WEFT_SHMEM_NAME(shrealloc)(void *ptr, size_t size);
void WEFT_SHMEM_NAME(shfree)(void *ptr);

#define WEFT_OLD_STANDARD_AMO(T, N, with) \
    WEFT_CALL(void, N##_add, T *dest, T value, int pe) \
    WEFT_CALL(T, N##_fadd, T *dest, T value, int pe) \
    WEFT_CALL(void, N##_inc, T *dest, int pe) \
    WEFT_CALL(T, N##_finc, T *dest, int pe) \
    WEFT_CALL(T, N##_cswap, T *dest, T cond, T value, int pe)
#define WEFT_OLD_EXTENDED_AMO(T, N, with) \
    WEFT_CALL(T, N##_fetch, const T *source, int pe) \
    WEFT_CALL(void, N##_set, T *dest, T value, int pe) \
    WEFT_CALL(T, N##_swap, T *dest, T value, int pe)
#define WEFT_OLD_WAIT(T, N, with) WEFT_CALL(void, N##_wait, T *ivar, T cmp_value)
WEFT_SHMEM_SIGNED_WORDS(WEFT_OLD_STANDARD_AMO, ~)
WEFT_SHMEM_OLD_EXTENDED_AMO(WEFT_OLD_EXTENDED_AMO, ~)
WEFT_SHMEM_OLD_WAIT(WEFT_OLD_WAIT, ~)
WEFT_CALL(void, wait, long *ivar, long cmp_value)
WEFT_CALL(void, wait_until, long *ivar, int cmp, long cmp_value)

#define WEFT_ACTIVE_SET int PE_start, int logPE_stride, int PE_size
#define WEFT_SET_CALL(name, ...) \
    WEFT_CALL(void, name, void *dest, const void *source, __VA_ARGS__, WEFT_ACTIVE_SET, long *pSync)
#define WEFT_OLD_COPIES(bits, bytes) \
    WEFT_SET_CALL(broadcast##bits, size_t nelems, int PE_root) \
    WEFT_SET_CALL(collect##bits, size_t nelems) \
    WEFT_SET_CALL(fcollect##bits, size_t nelems) \
    WEFT_SET_CALL(alltoall##bits, size_t nelems) \
    WEFT_SET_CALL(alltoalls##bits, ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
#define WEFT_TO_ALL(T, N, op) \
    WEFT_CALL(void, N##op##_to_all, T *dest, const T *source, int nreduce, WEFT_ACTIVE_SET, \
              T *pWrk, long *pSync)
WEFT_CALL(void, barrier, WEFT_ACTIVE_SET, long *pSync)
WEFT_CALL(void, sync, WEFT_ACTIVE_SET, long *pSync)
WEFT_SHMEM_OLD_SIZES(WEFT_OLD_COPIES)
WEFT_SHMEM_OLD_BITWISE(WEFT_TO_ALL, _and)
WEFT_SHMEM_OLD_BITWISE(WEFT_TO_ALL, _or)
WEFT_SHMEM_OLD_BITWISE(WEFT_TO_ALL, _xor)
WEFT_SHMEM_OLD_ORDERED(WEFT_TO_ALL, _max)
WEFT_SHMEM_OLD_ORDERED(WEFT_TO_ALL, _min)
WEFT_SHMEM_OLD_ARITHMETIC(WEFT_TO_ALL, _sum)
WEFT_SHMEM_OLD_ARITHMETIC(WEFT_TO_ALL, _prod)

#ifdef __cplusplus
}
#endif
/* clang-format on */
