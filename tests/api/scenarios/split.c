/* scenarios/split.c: communicators made from others. */
#include <signal.h>
#include <unistd.h>

#include "rig/probe.h"
#include "rig/process.h"

static ncclComm_t split(ncclComm_t parent, int color, int key)
{
    ncclComm_t child = parent; /* not NULL, so that a rank with no colour sees the write */
    OK(ncclCommSplit(parent, color, key, &child, NULL));
    return child ? comm_adopt(child) : NULL;
}

/* Every rank's value comes back in the order of the child's ranks. */
static const int32_t *gather_seats(ncclComm_t comm, int seat)
{
    struct probe probe = probe_make(comm, seat, 0);
    probe.in[0] = seat;
    OK(ncclAllGather(probe.in, probe.out, 1, ncclInt32, comm, probe.stream));
    comm_wait(comm, probe.stream);
    return probe.out;
}

SCENARIO(a_split_orders_each_colour_by_key_and_then_by_rank, 7, 0)
{
    static const int colors[] = { 9, 0, 9, 9, 0, INT_MAX, 9 };
    static const int keys[] = { 5, 1, INT_MIN, 5, 0, 0, INT_MAX };
    static const int sizes[] = { 4, 2, 4, 4, 2, 1, 4 }, places[] = { 1, 1, 0, 2, 0, 0, 3 };
    CHECK_EQUAL(ranks, LENGTH(colors));
    ncclComm_t parent = comm_create(rank, ranks), child = split(parent, colors[rank], keys[rank]);
    check_identity(child, places[rank], sizes[rank]);
    const int32_t *seats = gather_seats(child, rank);
    for (int seat = 0; seat < ranks; seat++)
        if (colors[seat] == colors[rank])
            CHECK_EQUAL(seats[places[seat]], seat);
    check_works(parent, rank);
    comm_destroy(child);
    comm_destroy(parent);
}

SCENARIO(a_rank_with_no_colour_gets_no_communicator, 3, 0)
{
    ncclComm_t parent = comm_create(rank, ranks);
    CHECK(split(parent, NCCL_SPLIT_NOCOLOR, 0) == NULL);
    ncclComm_t child = split(parent, rank == 0 ? NCCL_SPLIT_NOCOLOR : 4, 0);
    CHECK_EQUAL(child == NULL, rank == 0);
    if (child) {
        check_identity(child, rank - 1, ranks - 1);
        check_works(child, rank);
        comm_destroy(child);
    }
    check_works(parent, rank);
    comm_destroy(parent);
}

SCENARIO(a_child_outlives_its_parent_and_splits_again, 4, 0)
{
    ncclComm_t parent = comm_create(rank, ranks), child = split(parent, 0, -rank);
    comm_destroy(parent);
    check_identity(child, ranks - 1 - rank, ranks);
    check_works(child, rank);
    ncclComm_t grandchild = split(child, rank % 2, rank);
    crew_meet();
    comm_abort(child);
    check_identity(grandchild, rank / 2, (ranks + 1 - rank % 2) / 2);
    check_works(grandchild, rank);
    comm_destroy(grandchild);
}

SCENARIO(one_thread_splits_all_its_ranks_in_a_group, 4, ONE_THREAD)
{
    ncclComm_t parents[MAX_RANKS], children[MAX_RANKS];
    comm_create_all(parents, ranks);
    OK(ncclGroupStart());
    for (int i = 0; i < ranks; i++)
        OK(ncclCommSplit(parents[i], i % 2, i, &children[i], NULL));
    OK(ncclGroupEnd());
    for (int i = 0; i < ranks; i++)
        check_identity(comm_adopt(children[i]), i / 2, (ranks + 1 - i % 2) / 2);
    check_all_work(children, ranks);
    comm_destroy_all(parents, ranks);
    comm_destroy_all(children, ranks);
}

/* Rank 1 casts its ballot and is frozen, so rank 0 is stuck in forming the child when it aborts the
 * parent. Returns rank 1's pid. Nothing shows when a ballot has gone out, hence the pauses. */
static pid_t abort_while_forming(int rank, ncclComm_t parent, ncclComm_t *child)
{
    pid_t frozen = getpid();
    if (rank == 1) {
        OK(ncclCommSplit(parent, 0, 0, child, NULL));
        pause_ms(200);
    }
    crew_share(&frozen, sizeof frozen, 1);
    if (rank == 0) {
        CHECK_EQUAL(kill(frozen, SIGSTOP), 0);
        pause_ms(100);
        OK(ncclCommSplit(parent, 0, 0, child, NULL));
        pause_ms(100);
        comm_abort(parent);
    }
    return frozen;
}

static void end_rank_1(ncclComm_t parent, const ncclComm_t *child)
{
    if (comm_settle(parent, ncclSuccess) == ncclSuccess)
        OK(ncclCommAbort(*child));
    comm_abort(parent);
}

SCENARIO(a_split_writes_no_handle_after_its_parent_is_aborted, 2, PROCESSES_ONLY)
{
    ncclComm_t parent = comm_create_nonblocking(rank, 2), child = NULL;
    pid_t frozen = abort_while_forming(rank, parent, &child);
    if (rank == 0)
        CHECK_EQUAL(kill(frozen, SIGCONT), 0);
    else
        end_rank_1(parent, &child);
    crew_meet();
    pause_ms(100);
    CHECK(rank == 1 || child == NULL);
}

/* The control thread ends with the last session, and so only once the child's has gone. */
SCENARIO(aborting_the_parent_ends_a_split_that_waits_for_a_frozen_rank, 2,
         PROCESSES_ONLY | CPU_ONLY)
{
    ncclComm_t parent = comm_create_nonblocking(rank, 2), child = NULL;
    pause_ms(50); /* The thread that ran the init ends just after it has reported. */
    int with_control = process_threads();
    pid_t frozen = abort_while_forming(rank, parent, &child);
    if (rank == 0) {
        for (double start_s = now_s(); process_threads() >= with_control && now_s() - start_s < 5;)
            pause_ms(1);
        int left = process_threads();
        CHECK_EQUAL(kill(frozen, SIGCONT), 0);
        CHECK(left < with_control);
    } else {
        end_rank_1(parent, &child);
    }
}
