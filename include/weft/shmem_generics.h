/* weft/shmem_generics.h: the C11 calls that choose a typed function by their first pointer. */
#ifndef WEFT_SHMEM_GENERICS_H
#define WEFT_SHMEM_GENERICS_H

/* clang-format off */
#define WEFT_CASE(T, N, name) , T: shmem_##N##name
#define WEFT_CTX_CASE(T, N, name) , T: shmem_ctx_##N##name
#define WEFT_FIRST(first, ...) (first)
#define WEFT_SECOND(first, second, ...) (second)
#define WEFT_FIFTH(first, second, third, fourth, fifth, ...) (fifth)

/* The function for the type that `pointer` points to, qualifiers aside. */
#define WEFT_SELECT(types, X, name, pointer) _Generic(*pointer WEFT_SHMEM_##types(X, name))

#define WEFT_PLAIN(types, name, ...) \
    WEFT_SELECT(types, WEFT_CASE, name, WEFT_FIRST(__VA_ARGS__, ~))(__VA_ARGS__)
#define WEFT_ON_TEAM(types, name, ...) \
    WEFT_SELECT(types, WEFT_CASE, name, WEFT_SECOND(__VA_ARGS__, ~))(__VA_ARGS__)

/* These take a context first, or none. */
#define WEFT_IF_CTX(then, otherwise, ...) \
    _Generic(WEFT_FIRST(__VA_ARGS__, ~), shmem_ctx_t: then, default: otherwise)
#define WEFT_POINTER(...) \
    WEFT_IF_CTX(WEFT_SECOND(__VA_ARGS__, ~), WEFT_FIRST(__VA_ARGS__, ~), __VA_ARGS__)
#define WEFT_EITHER(types, name, ...) \
    WEFT_IF_CTX(WEFT_SELECT(types, WEFT_CTX_CASE, name, WEFT_POINTER(__VA_ARGS__)), \
                WEFT_SELECT(types, WEFT_CASE, name, WEFT_POINTER(__VA_ARGS__)), \
                __VA_ARGS__)(__VA_ARGS__)

#define shmem_put(...) WEFT_EITHER(DISTINCT_RMA, _put, __VA_ARGS__)
#define shmem_get(...) WEFT_EITHER(DISTINCT_RMA, _get, __VA_ARGS__)
#define shmem_p(...) WEFT_EITHER(DISTINCT_RMA, _p, __VA_ARGS__)
#define shmem_g(...) WEFT_EITHER(DISTINCT_RMA, _g, __VA_ARGS__)
#define shmem_iput(...) WEFT_EITHER(DISTINCT_RMA, _iput, __VA_ARGS__)
#define shmem_iget(...) WEFT_EITHER(DISTINCT_RMA, _iget, __VA_ARGS__)
#define shmem_put_nbi(...) WEFT_EITHER(DISTINCT_RMA, _put_nbi, __VA_ARGS__)
#define shmem_get_nbi(...) WEFT_EITHER(DISTINCT_RMA, _get_nbi, __VA_ARGS__)
#define shmem_put_signal(...) WEFT_EITHER(DISTINCT_RMA, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) WEFT_EITHER(DISTINCT_RMA, _put_signal_nbi, __VA_ARGS__)

#define shmem_atomic_fetch(...) WEFT_EITHER(DISTINCT_EXTENDED_AMO, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_set(...) WEFT_EITHER(DISTINCT_EXTENDED_AMO, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) WEFT_EITHER(DISTINCT_EXTENDED_AMO, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) \
    WEFT_EITHER(DISTINCT_EXTENDED_AMO, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) WEFT_EITHER(DISTINCT_EXTENDED_AMO, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_inc(...) WEFT_EITHER(DISTINCT_AMO, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) WEFT_EITHER(DISTINCT_AMO, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) \
    WEFT_EITHER(DISTINCT_AMO, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_add(...) WEFT_EITHER(DISTINCT_AMO, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) WEFT_EITHER(DISTINCT_AMO, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) \
    WEFT_EITHER(DISTINCT_AMO, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) WEFT_EITHER(DISTINCT_AMO, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) \
    WEFT_EITHER(DISTINCT_AMO, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) WEFT_EITHER(DISTINCT_BITWISE_AMO, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) \
    WEFT_EITHER(DISTINCT_BITWISE_AMO, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) \
    WEFT_EITHER(DISTINCT_BITWISE_AMO, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) WEFT_EITHER(DISTINCT_BITWISE_AMO, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) WEFT_EITHER(DISTINCT_BITWISE_AMO, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) \
    WEFT_EITHER(DISTINCT_BITWISE_AMO, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) WEFT_EITHER(DISTINCT_BITWISE_AMO, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) \
    WEFT_EITHER(DISTINCT_BITWISE_AMO, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) \
    WEFT_EITHER(DISTINCT_BITWISE_AMO, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) WEFT_PLAIN(DISTINCT_WAIT, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) WEFT_PLAIN(DISTINCT_WAIT, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) WEFT_PLAIN(DISTINCT_WAIT, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) WEFT_PLAIN(DISTINCT_WAIT, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) \
    WEFT_PLAIN(DISTINCT_WAIT, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) \
    WEFT_PLAIN(DISTINCT_WAIT, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) \
    WEFT_PLAIN(DISTINCT_WAIT, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test(...) WEFT_PLAIN(DISTINCT_WAIT, _test, __VA_ARGS__)
#define shmem_test_all(...) WEFT_PLAIN(DISTINCT_WAIT, _test_all, __VA_ARGS__)
#define shmem_test_any(...) WEFT_PLAIN(DISTINCT_WAIT, _test_any, __VA_ARGS__)
#define shmem_test_some(...) WEFT_PLAIN(DISTINCT_WAIT, _test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) WEFT_PLAIN(DISTINCT_WAIT, _test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) WEFT_PLAIN(DISTINCT_WAIT, _test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) WEFT_PLAIN(DISTINCT_WAIT, _test_some_vector, __VA_ARGS__)

#define shmem_broadcast(...) WEFT_ON_TEAM(DISTINCT_RMA, _broadcast, __VA_ARGS__)
#define shmem_collect(...) WEFT_ON_TEAM(DISTINCT_RMA, _collect, __VA_ARGS__)
#define shmem_fcollect(...) WEFT_ON_TEAM(DISTINCT_RMA, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) WEFT_ON_TEAM(DISTINCT_RMA, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) WEFT_ON_TEAM(DISTINCT_RMA, _alltoalls, __VA_ARGS__)
#define shmem_max_reduce(...) WEFT_ON_TEAM(DISTINCT_RMA, _max_reduce, __VA_ARGS__)
#define shmem_min_reduce(...) WEFT_ON_TEAM(DISTINCT_RMA, _min_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) WEFT_ON_TEAM(DISTINCT_ARITHMETIC, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) WEFT_ON_TEAM(DISTINCT_ARITHMETIC, _prod_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) WEFT_ON_TEAM(DISTINCT_BITWISE_REDUCE, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) WEFT_ON_TEAM(DISTINCT_BITWISE_REDUCE, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) WEFT_ON_TEAM(DISTINCT_BITWISE_REDUCE, _xor_reduce, __VA_ARGS__)

/* A team, or the four arguments of an active set. */
#define shmem_sync(...) WEFT_FIFTH(__VA_ARGS__, shmem_sync, ~, ~, shmem_team_sync, ~)(__VA_ARGS__)

#define shmem_fetch(...) WEFT_PLAIN(OLD_EXTENDED_AMO, _fetch, __VA_ARGS__)
#define shmem_set(...) WEFT_PLAIN(OLD_EXTENDED_AMO, _set, __VA_ARGS__)
#define shmem_swap(...) WEFT_PLAIN(OLD_EXTENDED_AMO, _swap, __VA_ARGS__)
#define shmem_inc(...) WEFT_PLAIN(SIGNED_WORDS, _inc, __VA_ARGS__)
#define shmem_finc(...) WEFT_PLAIN(SIGNED_WORDS, _finc, __VA_ARGS__)
#define shmem_add(...) WEFT_PLAIN(SIGNED_WORDS, _add, __VA_ARGS__)
#define shmem_fadd(...) WEFT_PLAIN(SIGNED_WORDS, _fadd, __VA_ARGS__)
#define shmem_cswap(...) WEFT_PLAIN(SIGNED_WORDS, _cswap, __VA_ARGS__)
/* clang-format on */

#endif
