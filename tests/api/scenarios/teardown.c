/* scenarios/teardown.c: Finalize, Destroy and Abort. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rig/probe.h"

SCENARIO(ending_a_null_communicator_succeeds, 1, ONE_THREAD)
{
    OK(ncclCommFinalize(NULL));
    OK(ncclCommDestroy(NULL));
    OK(ncclCommAbort(NULL));
    OK(ncclCommRevoke(NULL, NCCL_REVOKE_DEFAULT));
}

/* Rank 0 gets there first, so its work is still running when it asks to end. */
static void check_waits_for_work(int rank, int ranks, bool finalize)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    pause_ms(rank ? 50 : 0);
    OK(probe_start(&probe));
    if (finalize)
        OK(ncclCommFinalize(comm));
    else
        comm_destroy(comm);
    int32_t sum = 0;
    for (int peer = 0; peer < ranks; peer++)
        sum += probe_value(&probe, peer, probe.count - 1);
    CHECK_EQUAL(probe.out[probe.count - 1], sum);
    if (finalize) {
        CHECK_RESULT(ncclCommFinalize(comm), ncclInvalidArgument);
        comm_destroy(comm);
    }
}

SCENARIO(finalize_waits_for_issued_work_and_cannot_be_repeated, 2, 0)
{
    check_waits_for_work(rank, ranks, true);
}

SCENARIO(destroy_waits_for_issued_work, 2, 0)
{
    check_waits_for_work(rank, ranks, false);
}

SCENARIO(ranks_finalize_and_destroy_one_after_another, 3, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    check_works(comm, rank);
    for (int turn = 0; turn < ranks; turn++) {
        if (turn == rank) {
            OK(comm_state(comm));
            OK(ncclCommFinalize(comm));
            comm_destroy(comm);
        }
        crew_meet();
    }
}

SCENARIO(one_thread_finalizes_and_aborts_in_groups, 3, ONE_THREAD)
{
    ncclComm_t comms[MAX_RANKS];
    comm_create_all(comms, ranks);
    check_all_work(comms, ranks);
    OK(ncclGroupStart());
    for (int i = 0; i < ranks; i++)
        OK(ncclCommFinalize(comms[i]));
    OK(ncclGroupEnd());
    comm_destroy_all(comms, ranks);

    comm_create_all(comms, ranks);
    OK(ncclGroupStart());
    for (int i = 0; i < ranks; i++)
        comm_abort(comms[i]);
    OK(ncclGroupEnd());
}

static void *abort_after_meeting(void *comm)
{
    crew_meet();
    pause_ms(20);
    OK(comm_state(comm));
    comm_abort(comm);
    return NULL;
}

/* Rank 1 answers neither call. On the CPU it takes a message from the same group, which proves
 * that rank 0 is inside the library when the other thread aborts. */
static void get_stuck_and_be_aborted(const struct probe *probe, bool in_collective)
{
    pthread_t aborter;
    OK(ncclGroupStart());
    OK(in_collective ? probe_start(probe) : probe_receive(probe, 1));
    if (device_is_gpu())
        OK(ncclGroupEnd());
    else
        OK(probe_send(probe, 1));
    CHECK_EQUAL(pthread_create(&aborter, NULL, abort_after_meeting, probe->comm), 0);
    if (device_is_gpu())
        stream_wait(probe->stream);
    else
        CHECK(ncclGroupEnd() != ncclSuccess);
    pthread_join(aborter, NULL);
}

static void check_abort_frees_rank_0(int rank, bool in_collective)
{
    ncclComm_t comm = comm_create(rank, 2);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank == 0) {
        get_stuck_and_be_aborted(&probe, in_collective);
    } else {
        if (!device_is_gpu())
            OK(probe_receive(&probe, 0));
        crew_meet();
    }
    crew_meet();
    if (rank == 1)
        comm_abort(comm);
    comm = comm_create(rank, 2);
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(abort_from_another_thread_ends_a_stuck_collective, 2, 0)
{
    check_abort_frees_rank_0(rank, true);
}

SCENARIO(abort_from_another_thread_ends_a_stuck_receive, 2, 0)
{
    check_abort_frees_rank_0(rank, false);
}

SCENARIO(aborting_one_communicator_leaves_another_working, 3, 0)
{
    ncclComm_t doomed = comm_create(rank, ranks), kept = comm_create(rank, ranks);
    crew_meet();
    if (rank == 1)
        comm_abort(doomed);
    check_works(kept, rank);
    if (rank != 1)
        comm_destroy(doomed);
    check_works(kept, rank);
    comm_destroy(kept);
}

/* Rank 1 takes a message from the same group, which proves that rank 0 has posted its header. */
SCENARIO(a_late_peer_leaves_the_window_of_an_aborted_rank_alone, 2, CPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, 2);
    struct probe probe = probe_make(comm, rank, 0);
    ncclWindow_t window;
    pthread_t aborter;
    void *memory;
    OK(ncclMemAlloc(&memory, MIB));
    OK(ncclCommWindowRegister(comm, memory, MIB, &window, NCCL_WIN_COLL_SYMMETRIC));
    memset(memory, 1, MIB);
    if (rank == 0) {
        CHECK_EQUAL(pthread_create(&aborter, NULL, abort_after_meeting, comm), 0);
        OK(ncclGroupStart());
        OK(ncclAllReduce(memory, memory, MIB, ncclInt8, ncclSum, comm, NULL));
        OK(probe_send(&probe, 1));
        CHECK(ncclGroupEnd() != ncclSuccess);
        pthread_join(aborter, NULL);
    } else {
        OK(probe_receive(&probe, 0));
        crew_meet();
    }
    crew_meet();
    if (rank == 1) {
        CHECK_RESULT(ncclAllReduce(memory, memory, MIB, ncclInt8, ncclSum, comm, NULL),
                     ncclRemoteError);
        comm_abort(comm);
    }
    crew_meet();
    for (size_t i = 0; rank == 0 && i < MIB; i++)
        CHECK_EQUAL(((char *)memory)[i], 1);
    OK(ncclMemFree(memory));
}

static void *guarded_memory;

/* Keeps a rank in the middle of its reduction between two meetings. */
static void stall(int signal_number)
{
    (void)signal_number;
    pause_ms(100); /* The others finish their slices. */
    crew_meet();
    crew_meet();
    mprotect(guarded_memory, MIB, PROT_READ | PROT_WRITE);
}

static void *meet_twice(void *unused)
{
    crew_meet();
    crew_meet();
    return unused;
}

/* Rank 2 reads what rank 0 wrote after its abort, and passes the sums to rank 1. */
SCENARIO(a_window_that_changes_after_an_abort_reaches_nobody_through_a_slow_rank, 3,
         CPU_ONLY | PROCESSES_ONLY | LAST_JOB)
{
    ncclComm_t comm = comm_create(rank, 3);
    ncclWindow_t window;
    pthread_t helper;
    void *memory;
    OK(ncclMemAlloc(&memory, MIB));
    OK(ncclCommWindowRegister(comm, memory, MIB, &window, NCCL_WIN_COLL_SYMMETRIC));
    memset(memory, 1, MIB);
    if (rank == 2) {
        guarded_memory = memory;
        CHECK_EQUAL(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = stall }, NULL), 0);
        CHECK_EQUAL(mprotect(memory, MIB, PROT_NONE), 0);
    } else {
        CHECK_EQUAL(pthread_create(&helper, NULL, rank ? meet_twice : abort_after_meeting, comm),
                    0);
    }
    CHECK_ERROR(ncclAllReduce(memory, memory, MIB, ncclInt8, ncclSum, comm, NULL), ncclRemoteError,
                "rank 0 (", "aborted");
    if (rank != 2)
        pthread_join(helper, NULL);
    if (rank == 0) {
        memset(memory, 50, MIB);
        crew_meet();
    } else {
        comm_abort(comm);
    }
    crew_meet();
    OK(ncclMemFree(memory));
}

SCENARIO(a_full_stderr_holds_up_neither_an_error_nor_an_abort, 2, PROCESSES_ONLY | CPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, 2);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank == 1) {
        comm_abort(comm);
        return;
    }
    static const char filler[4096];
    int ends[2], saved = dup(STDERR_FILENO);
    CHECK(saved >= 0);
    CHECK_EQUAL(pipe2(ends, O_NONBLOCK), 0);
    while (write(ends[1], filler, sizeof filler) > 0) {
    }
    CHECK_EQUAL(fcntl(ends[1], F_SETFL, 0), 0);
    CHECK(dup2(ends[1], STDERR_FILENO) >= 0);
    ncclResult_t result = probe_start(&probe);
    comm_abort(comm);
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(ends[0]);
    close(ends[1]);
    CHECK_ERROR(result, ncclRemoteError, "rank 1", "aborted");
}

static void *get_stuck(void *probe)
{
    CHECK(probe_start(probe) != ncclSuccess);
    return NULL;
}

SCENARIO(two_stuck_calls_can_be_aborted_in_either_order, 2, CPU_ONLY)
{
    for (int first = 0; first < 2; first++) {
        struct probe probes[2];
        pthread_t threads[2];
        for (int i = 0; i < 2; i++)
            probes[i] = probe_make(comm_create(rank, ranks), rank, i);
        for (int i = 0; rank == 0 && i < 2; i++)
            CHECK_EQUAL(pthread_create(&threads[i], NULL, get_stuck, &probes[i]), 0);
        pause_ms(20);
        if (rank == 1)
            crew_meet();
        for (int i = 0; i < 2; i++) {
            comm_abort(probes[i ^ first].comm);
            if (rank == 0)
                pthread_join(threads[i ^ first], NULL);
        }
        if (rank == 0)
            crew_meet();
    }
}
