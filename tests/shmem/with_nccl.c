/* shmem/with_nccl.c: both libraries in one process, each with its own copy of the core. */
#include <weft.h>

#include "pes.h"

static void sum_with_both(ncclComm_t comm)
{
    static int by_shmem, by_nccl;
    CHECK(ncclAllReduce(&me, &by_nccl, 1, ncclInt, ncclSum, comm, NULL) == ncclSuccess);
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &by_shmem, &me, 1);
    CHECK(by_shmem == pes * (pes - 1) / 2 && shmem_g(&by_nccl, next) == by_shmem);
}

CASE(nccl_lives_inside_shmem)
{
    ncclComm_t comm;
    start();
    CHECK(weft_comm_init_from_env(&comm) == ncclSuccess);
    sum_with_both(comm);
    CHECK(ncclCommDestroy(comm) == ncclSuccess);
}

CASE(nccl_starts_first_and_ends_last)
{
    ncclComm_t comm;
    int count = 1;
    CHECK(weft_comm_init_from_env(&comm) == ncclSuccess);
    shmem_init();
    learn_neighbours();
    sum_with_both(comm);
    shmem_finalize();
    CHECK(ncclAllReduce(&count, &count, 1, ncclInt, ncclSum, comm, NULL) == ncclSuccess);
    CHECK(count == pes && ncclCommDestroy(comm) == ncclSuccess);
}

CASE(both_idle_until_the_input_ends)
{
    ncclComm_t comm;
    start();
    CHECK(weft_comm_init_from_env(&comm) == ncclSuccess);
    getchar();
    shmem_barrier_all();
    CHECK(ncclCommDestroy(comm) == ncclSuccess);
}
