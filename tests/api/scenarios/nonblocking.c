/* scenarios/nonblocking.c: communicators whose calls return before they are done. */
#include <stdlib.h>

#include "rig/probe.h"

static ncclComm_t start_init(int rank, int ranks, ncclUniqueId id, int blocking)
{
    ncclComm_t comm = NULL;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    CHECK_RESULT(ncclCommInitRankConfig(&comm, ranks, id, rank, &config), ncclInProgress);
    return comm_adopt(comm);
}

SCENARIO(a_nonblocking_init_is_in_progress_until_the_last_rank_joins, 3, 0)
{
    ncclUniqueId id = comm_new_id(rank);
    ncclComm_t comm = NULL;
    if (rank < ranks - 1) {
        int count;
        comm = start_init(rank, ranks, id, 0);
        CHECK_RESULT(comm_state(comm), ncclInProgress);
        CHECK_RESULT(ncclCommCount(comm, &count), ncclInvalidArgument);
    }
    crew_meet();
    if (rank == ranks - 1) {
        OK(ncclCommInitRank(&comm, ranks, id, rank));
        comm_adopt(comm);
    }
    OK(comm_settle(comm, ncclInProgress));
    check_identity(comm, rank, ranks);
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(a_nonblocking_communicator_goes_through_its_whole_life, 3, 0)
{
    ncclComm_t comm = comm_create_nonblocking(rank, ranks), child = NULL;
    struct probe probe = probe_make(comm, rank, 0);
    OK(ncclGroupStart());
    OK(probe_send(&probe, (rank + 1) % ranks));
    OK(probe_receive(&probe, (rank + ranks - 1) % ranks));
    OK(comm_settle(comm, ncclGroupEnd()));
    probe_check_received(&probe, (rank + ranks - 1) % ranks);

    OK(comm_settle(comm, ncclCommSplit(comm, 0, -rank, &child, NULL)));
    OK(comm_settle(comm_adopt(child), ncclSuccess));
    check_identity(child, ranks - 1 - rank, ranks);
    check_works(child, rank);
    comm_destroy(child);

    void *memory;
    ncclWindow_t window = NULL;
    crew_meet();
    OK(ncclMemAlloc(&memory, MIB));
    OK(comm_settle(comm,
                   ncclCommWindowRegister(comm, memory, MIB, &window, NCCL_WIN_COLL_SYMMETRIC)));
    CHECK(window != NULL);
    check_works_on(comm, rank, memory, MIB);
    OK(comm_settle(comm, ncclCommWindowDeregister(comm, window)));
    OK(comm_settle(comm, ncclCommFinalize(comm)));
    comm_destroy(comm);
    OK(ncclMemFree(memory));
}

SCENARIO(one_thread_starts_nonblocking_ranks_without_a_group, 3, ONE_THREAD)
{
    ncclUniqueId id = comm_new_id(rank);
    ncclComm_t comms[MAX_RANKS];
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    for (int i = 0; i < ranks; i++) {
        ncclResult_t result = ncclCommInitRankConfig(&comms[i], ranks, id, i, &config);
        CHECK(result == ncclInProgress || result == ncclSuccess);
    }
    for (int i = 0; i < ranks; i++) {
        OK(comm_settle(comm_adopt(comms[i]), ncclInProgress));
        check_identity(comms[i], i, ranks);
    }
    comm_destroy_all(comms, ranks);
}

SCENARIO(abort_interrupts_an_unfinished_init, 2, 0)
{
    /* At once, and after the rendezvous has had time to start. */
    for (int delay_ms = 0; delay_ms <= 100; delay_ms += 50) {
        ncclComm_t comm = start_init(rank, ranks + 1, comm_new_id(rank), 0);
        pause_ms(delay_ms);
        comm_abort(comm);
    }
    ncclComm_t comm = comm_create(rank, ranks);
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(the_environment_overrides_the_blocking_field, 1, ONE_THREAD)
{
    setenv("NCCL_COMM_BLOCKING", "0", 1);
    comm_abort(start_init(0, 2, comm_new_id(rank), 1));
    unsetenv("NCCL_COMM_BLOCKING");
}
