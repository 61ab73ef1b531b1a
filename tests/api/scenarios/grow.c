/* scenarios/grow.c: taking new ranks into a communicator. */
#include <stdlib.h>
#include <weft.h>

#include "rig/probe.h"

/* Collective. A communicator of the first `old` ranks, and NULL on the others. */
static ncclComm_t create_parent(int rank, int old)
{
    ncclUniqueId id = comm_new_id(rank);
    ncclComm_t comm = NULL;
    if (rank >= old)
        return NULL;
    OK(ncclCommInitRank(&comm, old, id, rank));
    return comm_adopt(comm);
}

static ncclUniqueId share_id(ncclComm_t parent, int rank, int maker)
{
    ncclUniqueId id;
    if (rank == maker)
        OK(ncclCommGetUniqueId(parent, &id));
    crew_share(&id, sizeof id, maker);
    return id;
}

/* Only newcomers pass the id. */
static ncclResult_t grow(ncclComm_t parent, int ranks, ncclUniqueId id, int rank, ncclComm_t *grown)
{
    return ncclCommGrow(parent, ranks, parent ? NULL : &id, parent ? -1 : rank, grown, NULL);
}

static ncclComm_t start_grow(ncclComm_t parent, int ranks, ncclUniqueId id, int rank)
{
    ncclComm_t grown;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    CHECK_RESULT(
        ncclCommGrow(parent, ranks, parent ? NULL : &id, parent ? -1 : rank, &grown, &config),
        ncclInProgress);
    return comm_adopt(grown);
}

static void check_and_destroy(ncclComm_t comm, int rank, int ranks)
{
    check_identity(comm, rank, ranks);
    check_works(comm, rank);
    comm_destroy(comm);
}

/* Collective. Whatever went before, the parent can still grow to the whole job. */
static void grow_and_end(ncclComm_t parent, int rank, int ranks)
{
    ncclComm_t grown;
    OK(grow(parent, ranks, share_id(parent, rank, 0), rank, &grown));
    comm_destroy(parent);
    check_and_destroy(comm_adopt(grown), rank, ranks);
}

SCENARIO(a_communicator_grows_step_by_step_whichever_rank_makes_the_id, 4, 0)
{
    ncclComm_t comm = create_parent(rank, 1), grown;
    for (int old = 1, size = 2; size <= ranks; old = size, size += 2) {
        ncclUniqueId id = share_id(comm, rank, old - 1);
        if (rank >= size)
            continue;
        OK(grow(comm, size, id, rank, &grown));
        check_identity(comm_adopt(grown), rank, size);
        check_works(grown, rank);
        if (comm)
            check_and_destroy(comm, rank, old);
        comm = grown;
    }
    comm_destroy(comm);
}

SCENARIO(one_thread_grows_all_its_ranks_in_a_group, 4, ONE_THREAD)
{
    ncclComm_t parents[MAX_RANKS] = { NULL }, grown[MAX_RANKS];
    ncclUniqueId id, stale;
    comm_create_all(parents, 3);
    OK(ncclCommGetUniqueId(parents[1], &stale));
    OK(ncclCommGetUniqueId(parents[1], &id));
    OK(ncclGroupStart());
    for (int i = 0; i < ranks; i++)
        OK(ncclCommGrow(parents[i], ranks, parents[i] ? &stale : &id, parents[i] ? -1 : i,
                        &grown[i], NULL));
    OK(ncclGroupEnd());
    comm_destroy_all(parents, 3);
    for (int i = 0; i < ranks; i++)
        check_identity(comm_adopt(grown[i]), i, ranks);
    check_all_work(grown, ranks);
    comm_destroy_all(grown, ranks);
}

SCENARIO(the_parent_works_while_a_nonblocking_grow_waits_for_its_newcomer, 3, 0)
{
    ncclComm_t parent = create_parent(rank, 2), grown = NULL;
    ncclUniqueId id = share_id(parent, rank, 1);
    if (parent) {
        grown = start_grow(parent, ranks, id, rank);
        check_works(parent, rank);
        CHECK_RESULT(comm_state(grown), ncclInProgress);
    }
    crew_meet();
    if (!parent)
        grown = start_grow(NULL, ranks, id, rank);
    OK(comm_settle(grown, ncclInProgress));
    comm_destroy(parent);
    check_and_destroy(grown, rank, ranks);
}

SCENARIO(a_communicator_grows_after_a_shrink_and_after_a_revoke, 3, 0)
{
    ncclComm_t comm = comm_create(rank, ranks), survivors = NULL;
    crew_meet();
    if (rank < ranks - 1)
        OK(weft_comm_shrink(comm, &survivors, NULL));
    comm_abort(comm);
    grow_and_end(survivors ? comm_adopt(survivors) : NULL, rank, ranks);

    comm = create_parent(rank, 2);
    OK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
    grow_and_end(comm, rank, ranks);
}

SCENARIO(a_grow_refuses_bad_arguments_and_can_then_be_made, 3, PROCESSES_ONLY)
{
    ncclComm_t parent = create_parent(rank, 2), grown;
    ncclUniqueId id = share_id(parent, rank, 0), junk = { "junk" };
    if (rank == 1) {
        CHECK_ERROR(ncclCommGetUniqueId(parent, NULL), ncclInvalidArgument, "NULL");
        CHECK_ERROR(ncclCommGetUniqueId(NULL, &junk), ncclInvalidArgument, "NULL");
        CHECK_ERROR(grow(parent, 1, id, rank, &grown), ncclInvalidArgument, "nranks is 1");
        CHECK_ERROR(grow(parent, ranks, id, rank, NULL), ncclInvalidArgument, "NULL");
        CHECK_ERROR(ncclCommGrow(parent, ranks, &id, 1, &grown, NULL), ncclInvalidArgument, "-1");
    } else if (rank == 2) {
        CHECK_ERROR(grow(NULL, ranks, id, -1, &grown), ncclInvalidArgument, "newcomer is -1");
        CHECK_ERROR(grow(NULL, ranks, id, ranks, &grown), ncclInvalidArgument, "1 to 2");
        CHECK_ERROR(grow(NULL, ranks, junk, rank, &grown), ncclInvalidArgument, "not made by");
        CHECK_ERROR(ncclCommGrow(NULL, ranks, NULL, rank, &grown, NULL), ncclInvalidArgument, "id");
    }
    grow_and_end(parent, rank, ranks);
}

/* The old ranks expect one more than can come, so that they are all still there for the mistake. */
SCENARIO(a_newcomer_with_a_wrong_rank_or_count_is_named_to_all, 3, PROCESSES_ONLY)
{
    ncclComm_t parent = create_parent(rank, 2), grown;
    ncclUniqueId id = share_id(parent, rank, 0);
    CHECK_ERROR(grow(parent, ranks + 1, id, 1, &grown), ncclInvalidUsage, "rank 1 joined twice");
    id = share_id(parent, rank, 0);
    CHECK_ERROR(grow(parent, parent ? 4 : 3, id, rank, &grown), ncclInvalidUsage, "expects 3",
                "expects 4", "rank 2");
    CHECK(!grown);
    grow_and_end(parent, rank, ranks);
}

SCENARIO(a_grow_says_whether_it_lacks_a_newcomer_or_an_id, 2, PROCESSES_ONLY)
{
    ncclComm_t parent = create_parent(rank, 1), grown;
    ncclUniqueId id = share_id(parent, rank, 0);
    if (parent) {
        setenv("WEFT_INIT_TIMEOUT", "0.2", 1);
        CHECK_ERROR(grow(parent, ranks, id, rank, &grown), ncclRemoteError, "missing: rank 1");
        CHECK_ERROR(grow(parent, ranks, id, rank, &grown), ncclInvalidUsage, "brought an id");
        unsetenv("WEFT_INIT_TIMEOUT");
    }
    grow_and_end(parent, rank, ranks);
}

SCENARIO(ranks_that_both_make_an_id_for_one_grow_are_told, 2, PROCESSES_ONLY)
{
    ncclComm_t parent = create_parent(rank, 2), grown;
    ncclUniqueId id;
    OK(ncclCommGetUniqueId(parent, &id));
    CHECK_ERROR(grow(parent, 3, id, rank, &grown), ncclInvalidUsage, "different ids");
    crew_meet();
    comm_destroy(parent);
}

SCENARIO(an_abort_ends_a_grow_on_every_rank_and_leaves_the_parent_usable, 3, PROCESSES_ONLY)
{
    ncclComm_t parent = create_parent(rank, 2), grown;
    ncclUniqueId id = share_id(parent, rank, 0);
    if (rank == 0)
        comm_abort(start_grow(parent, ranks + 1, id, rank));
    else
        CHECK_ERROR(grow(parent, ranks + 1, id, rank, &grown), ncclRemoteError, "rank 0 (",
                    "aborted");
    if (parent) { /* Here they wait for an id. */
        comm_abort(start_grow(parent, ranks, id, rank));
        check_works(parent, rank);
    }
    grow_and_end(parent, rank, ranks);
}

SCENARIO(a_grow_ends_when_its_parent_is_revoked_or_loses_a_rank, 2, PROCESSES_ONLY)
{
    ncclComm_t parent = create_parent(rank, 2);
    ncclUniqueId id = share_id(parent, rank, 0);
    if (rank == 0) {
        ncclComm_t grown = start_grow(parent, 3, id, rank);
        OK(ncclCommRevoke(parent, NCCL_REVOKE_DEFAULT));
        CHECK_ERROR(comm_settle(grown, ncclInProgress), ncclInvalidUsage, "parent", "revoked");
        comm_abort(grown);
    }
    id = share_id(parent, rank, 0);
    if (rank == 0) {
        ncclComm_t grown;
        CHECK_ERROR(grow(parent, 3, id, rank, &grown), ncclRemoteError, "rank 1 (", "aborted");
    }
    comm_abort(parent);
}

SCENARIO(a_newcomer_that_dies_is_named_and_the_parent_goes_on, 3,
         CPU_ONLY | PROCESSES_ONLY | LAST_JOB)
{
    ncclComm_t parent = create_parent(rank, 2);
    ncclComm_t grown = start_grow(parent, ranks + 1, share_id(parent, rank, 0), rank);
    /* This goes to rank 0 by the same connection, and so shows that the first join has arrived. */
    comm_destroy(comm_create(rank, ranks));
    crew_meet();
    if (!parent)
        crew_leave();
    CHECK_ERROR(comm_settle(grown, ncclInProgress), ncclRemoteError, "rank 2 (");
    comm_abort(grown);
    check_and_destroy(parent, rank, 2);
}
