/* scenarios/late_peers.c: a rank that is held up in the middle of an all-reduce between windows,
 * while the others give up. A fault on its own input holds it, with its control thread alive. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <weft.h>

#include "rig/probe.h"

#define BYTES MIB
#define COUNT (BYTES / sizeof(int32_t))

static int32_t *in, *out;
static struct sigaction usual;
static void (*while_held)(void);

static void on_fault(int number)
{
    sigaction(number, &usual, NULL);
    while_held();
    mprotect(in, BYTES, PROT_READ | PROT_WRITE);
}

static void hold_at_first_read(void (*action)(void))
{
    while_held = action;
    CHECK_EQUAL(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_fault }, &usual), 0);
    CHECK_EQUAL(mprotect(in, BYTES, PROT_NONE), 0);
}

static ncclComm_t create_with_window(int rank, int ranks)
{
    ncclComm_t comm = comm_create(rank, ranks);
    ncclWindow_t window;
    OK(ncclMemAlloc((void **)&in, 2 * BYTES));
    out = in + COUNT;
    for (size_t i = 0; i < COUNT; i++)
        in[i] = (int32_t)i + 1;
    OK(ncclCommWindowRegister(comm, in, 2 * BYTES, &window, NCCL_WIN_COLL_SYMMETRIC));
    return comm;
}

static ncclResult_t reduce(ncclComm_t comm)
{
    return ncclAllReduce(in, out, COUNT, ncclInt32, ncclSum, comm, NULL);
}

static void meet_twice(void)
{
    crew_meet();
    crew_meet();
}

static void *stand_by(void *unused)
{
    meet_twice();
    return unused;
}

static void *revoke_once_held(void *comm)
{
    crew_meet();
    pause_ms(100);
    OK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
    return NULL;
}

/* Rank 0 sees rank 1 finish, and by the time that one withdraws, it is waiting for rank 2. */
SCENARIO(no_rank_finishes_with_what_a_late_peer_read_after_a_revoke, 3, CPU_ONLY | PROCESSES_ONLY)
{
    ncclComm_t comm = create_with_window(rank, ranks);
    pthread_t thread;
    if (rank == 2)
        hold_at_first_read(meet_twice);
    else
        CHECK_EQUAL(pthread_create(&thread, NULL, rank ? revoke_once_held : stand_by, comm), 0);
    CHECK_ERROR(reduce(comm), rank == 1 ? ncclInvalidUsage : ncclRemoteError, "revoked");
    if (rank != 2)
        pthread_join(thread, NULL);
    if (rank == 1) {
        memset(in, 0, BYTES);
        crew_meet();
    }
    crew_meet();
    comm_abort(comm);
    OK(ncclMemFree(in));
}

static sem_t held;

/* For longer than an abort waits. */
static void announce_and_linger(void)
{
    sem_post(&held);
    pause_ms(400);
}

static void *abort_once_held(void *comm)
{
    sem_wait(&held);
    comm_abort(comm);
    return NULL;
}

SCENARIO(a_rank_that_aborts_writes_to_no_window_once_it_counts_as_failed, 3,
         CPU_ONLY | PROCESSES_ONLY)
{
    ncclComm_t comm = create_with_window(rank, ranks);
    pthread_t thread;
    if (rank == 2) {
        sem_init(&held, 0, 0);
        hold_at_first_read(announce_and_linger);
        CHECK_EQUAL(pthread_create(&thread, NULL, abort_once_held, comm), 0);
    }
    reduce(comm); /* It may finish or not. */
    if (rank == 2) {
        pthread_join(thread, NULL);
    } else {
        OK(weft_comm_revoke_barrier(comm));
        comm_destroy(comm);
    }
    memset(out, 0, BYTES);
    crew_meet();
    for (size_t i = 0; i < COUNT; i++)
        CHECK_EQUAL(out[i], 0);
    OK(ncclMemFree(in));
}
