/* scenarios/recovery.c: revoking, shrinking, and going on without some ranks. */
#include <pthread.h>
#include <stdlib.h>
#include <weft.h>

#include "rig/probe.h"

static ncclComm_t shrink(ncclComm_t comm, int *excluded, int count, int flags)
{
    ncclComm_t child;
    OK(comm_settle(comm, ncclCommShrink(comm, excluded, count, &child, NULL, flags)));
    return comm_adopt(child);
}

static ncclComm_t shrink_by_consent(ncclComm_t comm)
{
    ncclComm_t child;
    OK(comm_settle(comm, weft_comm_shrink(comm, &child, NULL)));
    return comm_adopt(child);
}

static void check_and_destroy(ncclComm_t comm, int seat, int rank, int ranks)
{
    check_identity(comm, rank, ranks);
    check_works(comm, seat);
    comm_destroy(comm);
}

static void check_failed_ranks(ncclComm_t comm, const int *expected, int expected_count)
{
    int failed[MAX_RANKS] = { 0 }, count = -1;
    OK(weft_comm_failed_ranks(comm, failed, MAX_RANKS, &count));
    CHECK_EQUAL(count, expected_count);
    for (int i = 0; i < expected_count; i++)
        CHECK_EQUAL(failed[i], expected[i]);
}

static void revoke_and_split(int rank, int ranks, ncclComm_t comm)
{
    ncclComm_t child;
    check_works(comm, rank);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    OK(comm_settle(comm, ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT)));
    OK(comm_state(comm));
    check_identity(comm, rank, ranks);
    CHECK_ERROR(probe_start(&probe), ncclInvalidUsage, "revoked");
    CHECK_ERROR(probe_send(&probe, rank), ncclInvalidUsage, "revoked");
    CHECK_ERROR(ncclCommFinalize(comm), ncclInvalidArgument, "revoked");
    CHECK_ERROR(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT), ncclInvalidArgument, "already");
    OK(comm_settle(comm, ncclCommSplit(comm, 0, -rank, &child, NULL)));
    comm_destroy(comm);
    check_and_destroy(comm_adopt(child), rank, ranks - 1 - rank, ranks);
}

SCENARIO(a_revoked_communicator_refuses_work_and_can_be_split, 3, PROCESSES_ONLY)
{
    revoke_and_split(rank, ranks, comm_create(rank, ranks));
    revoke_and_split(rank, ranks, comm_create_nonblocking(rank, ranks));
}

SCENARIO(revoke_and_shrink_refuse_bad_arguments_and_leave_the_communicator_usable, 3,
         PROCESSES_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks), child;
    int other = (rank + 1) % ranks, count;
    CHECK_ERROR(ncclCommRevoke(comm, 77), ncclInvalidArgument, "flags", "77");
    CHECK_ERROR(ncclCommShrink(comm, NULL, 1, &child, NULL, 1), ncclInvalidArgument, "NULL");
    CHECK_ERROR(ncclCommShrink(comm, &other, 0, &child, NULL, 1), ncclInvalidArgument, "number");
    CHECK_ERROR(ncclCommShrink(comm, &rank, 1, &child, NULL, 1), ncclInvalidArgument, "itself");
    CHECK_ERROR(ncclCommShrink(comm, &ranks, 1, &child, NULL, 1), ncclInvalidArgument, "0 to 2");
    CHECK_ERROR(ncclCommShrink(comm, &other, 1, &child, NULL, 2), ncclInvalidArgument, "flags");
    CHECK_ERROR(ncclCommShrink(comm, &other, 1, NULL, NULL, 1), ncclInvalidArgument, "NULL");
    CHECK_ERROR(weft_comm_shrink(comm, NULL, NULL), ncclInvalidArgument, "NULL");
    CHECK_ERROR(weft_comm_shrink(NULL, &child, NULL), ncclInvalidArgument, "NULL");
    CHECK_ERROR(weft_comm_failed_ranks(comm, NULL, 1, &count), ncclInvalidArgument, "NULL");
    CHECK_ERROR(weft_comm_failed_ranks(comm, NULL, -1, &count), ncclInvalidArgument, "-1");
    check_failed_ranks(comm, NULL, 0);
    check_works(comm, rank);
    OK(ncclCommFinalize(comm));
    CHECK_ERROR(ncclCommRevoke(comm, 0), ncclInvalidArgument, "finalized");
    CHECK_ERROR(weft_comm_shrink(comm, &child, NULL), ncclInvalidArgument, "finalized");
    comm_destroy(comm);
}

static void *revoke_soon(void *comm)
{
    pause_ms(50);
    OK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
    return NULL;
}

SCENARIO(a_revoke_from_another_thread_ends_a_call_that_waits, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    pthread_t thread;
    crew_meet();
    if (rank == 0) {
        CHECK(pthread_create(&thread, NULL, revoke_soon, comm) == 0);
        ncclResult_t result = probe_start(&probe);
        CHECK(result == ncclInvalidUsage || (device_is_gpu() && result == ncclSuccess));
        pthread_join(thread, NULL);
        stream_wait(probe.stream);
        OK(comm_state(comm));
    }
    crew_meet();
    comm_destroy(comm);
}

SCENARIO(a_revoke_cancels_a_split_and_a_window_and_the_ranks_still_get_together, 2, 0)
{
    for (int with_window = 0; with_window < 2; with_window++) {
        ncclComm_t comm = comm_create_nonblocking(rank, ranks), child = NULL;
        ncclWindow_t window = NULL;
        if (rank == 0 && with_window)
            OK(ncclCommWindowRegister(comm, scratch_of(rank, 0), 64, &window, 0));
        else if (rank == 0)
            OK(ncclCommSplit(comm, 0, 0, &child, NULL));
        crew_meet();
        OK(comm_settle(comm, ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT)));
        OK(comm_settle(comm, ncclInProgress));
        CHECK(!child && !window);
        OK(comm_settle(comm, ncclCommSplit(comm, 0, 0, &child, NULL)));
        comm_destroy(comm);
        check_and_destroy(comm_adopt(child), rank, rank, ranks);
    }
}

SCENARIO(a_revoke_is_in_progress_for_as_long_as_the_communicator_is, 3, 0)
{
    ncclComm_t comm = comm_create_nonblocking(rank, ranks), child = NULL;
    if (rank == 0) {
        OK(ncclCommShrink(comm, (int[]){ 2 }, 1, &child, NULL, NCCL_SHRINK_DEFAULT));
        CHECK_RESULT(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT), ncclInProgress);
    }
    crew_meet();
    if (rank == 1)
        OK(ncclCommShrink(comm, (int[]){ 2 }, 1, &child, NULL, NCCL_SHRINK_DEFAULT));
    OK(comm_settle(comm, ncclInProgress));
    if (rank != 2)
        check_and_destroy(comm_adopt(child), rank, rank, 2);
    comm_destroy(comm);
}

SCENARIO(a_rank_that_revokes_is_named_and_has_not_failed, 3, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank == 1)
        OK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
    else
        CHECK_ERROR(comm_outcome(comm, probe_start(&probe), probe.stream), ncclRemoteError,
                    "rank 1 (", "has revoked");
    OK(weft_comm_revoke_barrier(comm));
    OK(comm_state(comm));
    stream_wait(probe.stream);
    check_failed_ranks(comm, NULL, 0);
    check_and_destroy(shrink_by_consent(comm), rank, rank, ranks);
    comm_destroy(comm);
}

SCENARIO(the_barrier_of_a_revoke_waits_for_every_live_rank, 3, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    double entered_s = 0;
    if (rank == 0) {
        comm_abort(comm);
    } else {
        pause_ms(rank == 2 ? 100 : 0);
        entered_s = now_s();
        OK(weft_comm_revoke_barrier(comm));
    }
    double left_s = now_s();
    crew_share(&entered_s, sizeof entered_s, 2);
    if (rank == 0)
        return;
    CHECK(left_s >= entered_s);
    check_failed_ranks(comm, (int[]){ 0 }, 1);
    comm_destroy(comm);
}

static void shrink_twice(int rank, int ranks, ncclComm_t comm)
{
    /* The excluded ranks do nothing at all until the others are done. */
    if (rank != 0 && rank != 3)
        check_and_destroy(shrink(comm, (int[]){ 3, 0 }, 2, NCCL_SHRINK_DEFAULT), rank,
                          rank - 1 - (rank > 3), ranks - 2);
    crew_meet();
    if (rank != 1)
        check_and_destroy(shrink(comm, (int[]){ 1, 1 }, 2, NCCL_SHRINK_DEFAULT), rank,
                          rank - (rank > 1), ranks - 1);
    crew_meet();
    check_and_destroy(comm, rank, rank, ranks);
}

SCENARIO(a_shrink_needs_nothing_from_the_excluded_and_leaves_the_parent_usable, 5, 0)
{
    shrink_twice(rank, ranks, comm_create(rank, ranks));
    shrink_twice(rank, ranks, comm_create_nonblocking(rank, ranks));
}

SCENARIO(a_shrink_with_the_abort_flag_ends_kernels_that_wait_for_the_excluded, 3, GPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank != 2)
        OK(probe_start(&probe));
    crew_meet();
    if (rank != 2) {
        ncclComm_t child = shrink(comm, (int[]){ 2 }, 1, NCCL_SHRINK_ABORT);
        stream_wait(probe.stream);
        check_and_destroy(child, rank, rank, 2);
        OK(ncclCommFinalize(comm));
    }
    crew_meet();
    comm_destroy(comm);
}

/* Rank 0 goes, and the others learn that in a collective. */
static bool outlive_rank_0(int rank, ncclComm_t comm)
{
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank == 0) {
        comm_abort(comm);
        return false;
    }
    CHECK_ERROR(comm_outcome(comm, probe_start(&probe), probe.stream), ncclRemoteError, "rank 0 (");
    return true;
}

SCENARIO(a_failed_communicator_can_be_shrunk_in_every_way, 4, 0)
{
    for (int way = 0; way < 6; way++) {
        ncclComm_t comm = (way % 2 ? comm_create_nonblocking : comm_create)(rank, ranks);
        if (!outlive_rank_0(rank, comm))
            continue;
        ncclComm_t child =
            way / 2 == 2 ? shrink_by_consent(comm) : shrink(comm, (int[]){ 0 }, 1, way / 2);
        stream_wait(stream_of(rank, 0));
        OK(comm_state(comm));
        if (way / 2 == 2)
            check_failed_ranks(comm, (int[]){ 0 }, 1);
        comm_destroy(comm);
        check_and_destroy(child, rank, rank - 1, ranks - 1);
    }
}

SCENARIO(a_shrink_that_lacks_a_rank_names_it_and_can_be_tried_again, 4, 0)
{
    ncclComm_t comm = comm_create(rank, ranks), child;
    crew_meet();
    if (rank == 1 || rank == 2) {
        comm_abort(comm);
        return;
    }
    CHECK_ERROR(ncclCommShrink(comm, (int[]){ 1 }, 1, &child, NULL, NCCL_SHRINK_ABORT),
                ncclRemoteError, "rank 2 (", "aborted");
    CHECK(!child);
    check_and_destroy(shrink(comm, (int[]){ 1, 2 }, 2, NCCL_SHRINK_ABORT), rank, rank / 3, 2);
    comm_destroy(comm);
}

SCENARIO(ranks_that_disagree_about_whom_to_exclude_are_shown_both_lists, 4, PROCESSES_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks), child;
    /* Rank 2 stands with rank 0, but rank 1 leaves it out, and so it waits until that one goes. */
    ncclResult_t result = rank == 3 ? ncclSuccess
                                    : ncclCommShrink(comm, (int[]){ 3, 2 }, 1 + (rank == 1), &child,
                                                     NULL, NCCL_SHRINK_DEFAULT);
    bool relayed = getenv("WEFT_DIRECT_RANKS"); /* In a tree, rank 0 passes its error on. */
    if (rank < 2 + relayed)
        CHECK_ERROR(result, ncclInvalidUsage, "excludes rank 3", "excludes rank 2-3");
    else if (rank == 2)
        CHECK_ERROR(result, ncclRemoteError, "rank 1 (", "destroyed");
    comm_destroy(comm);
}

SCENARIO(ranks_in_different_set_up_calls_are_shown_both, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks), child;
    ncclWindow_t window;
    CHECK_ERROR(rank ? ncclCommSplit(comm, 0, 0, &child, NULL)
                     : ncclCommWindowRegister(comm, scratch_of(rank, 0), 64, &window, 0),
                ncclInvalidUsage, "splitting a communicator", "registering a window");
    crew_meet();
    comm_abort(comm);
}

SCENARIO(one_thread_can_revoke_and_shrink_all_its_ranks, 4, ONE_THREAD)
{
    ncclComm_t comms[MAX_RANKS], children[MAX_RANKS];
    comm_create_all(comms, ranks);
    comm_abort(comms[ranks - 1]);
    OK(ncclGroupStart());
    for (int i = 0; i < ranks - 1; i++)
        OK(weft_comm_revoke_barrier(comms[i]));
    OK(ncclGroupEnd());
    OK(ncclGroupStart());
    for (int i = 0; i < ranks - 1; i++)
        OK(weft_comm_shrink(comms[i], &children[i], NULL));
    OK(ncclGroupEnd());
    for (int i = 0; i < ranks - 1; i++)
        comm_adopt(children[i]);
    comm_destroy_all(comms, ranks - 1);
    check_all_work(children, ranks - 1);
    comm_destroy_all(children, ranks - 1);
}

SCENARIO(survivors_agree_although_rank_0_is_dead_and_another_dies_while_they_wait, 6,
         CPU_ONLY | PROCESSES_ONLY | LAST_JOB)
{
    ncclComm_t comm = comm_create(rank, ranks);
    crew_meet();
    pause_ms(rank == 4 ? 100 : 0);
    if (rank == 0 || rank == 4)
        crew_leave();
    ncclComm_t child = shrink_by_consent(comm);
    check_failed_ranks(comm, (int[]){ 0, 4 }, 2);
    int first, count;
    OK(weft_comm_failed_ranks(comm, &first, 1, &count));
    CHECK(first == 0 && count == 2);
    comm_destroy(comm);
    check_and_destroy(child, rank, rank - 1 - (rank > 4), ranks - 2);
}

/* Rank 2 may hear of rank 1's revoke before it hears of rank 0's. */
SCENARIO(a_rank_that_revokes_after_a_failed_set_up_call_passes_on_why, 3, PROCESSES_ONLY)
{
    for (int with_window = 0; with_window < 2; with_window++) {
        ncclComm_t comm = comm_create(rank, ranks), child;
        ncclWindow_t window;
        struct probe probe = probe_make(comm, rank, 0);
        crew_meet();
        if (rank == 1)
            CHECK_RESULT(with_window
                             ? ncclCommWindowRegister(comm, scratch_of(rank, 0), 64, &window, 0)
                             : ncclCommSplit(comm, 0, 0, &child, NULL),
                         ncclRemoteError);
        if (rank == 2)
            CHECK_ERROR(comm_outcome(comm, probe_receive(&probe, 1), probe.stream), ncclRemoteError,
                        "rank 1 (", "after an earlier failure: rank 0 (");
        else
            OK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
        crew_meet();
        comm_abort(comm);
        stream_wait(probe.stream);
    }
}
