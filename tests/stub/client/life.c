/* life.c: scenarios about making and ending communicators. The stub reports what they leak. */
#include "client.h"

#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <weft.h>

/* What Weft keeps in a context for good: a stream and a block of pinned pages. */
#define KEPT_BY_WEFT 2
#define PATIENCE_S 20

/* More communicators than one block of pinned pages serves. */
#define CYCLES 40

static const struct call window_sum = { .kind = ALL_REDUCE, .count = MAX_COUNT };

static void end_communicators(struct team *team, ncclResult_t (*end)(ncclComm_t))
{
    EACH_RANK (rank, team) {
        NCCL(end(rank->comm));
        rank->comm = NULL;
    }
}

void await_deferred_frees(struct team *team)
{
    long kept = team->ranks_in_process * (LENGTH(team->ranks->streams) + KEPT_BY_WEFT);
    crew_sum(0);
    for (time_t start = time(NULL); stub_held() > kept && time(NULL) - start < PATIENCE_S;) {
        void *memory;
        NCCL(ncclMemAlloc(&memory, 1));
        NCCL(ncclMemFree(memory));
    }
    crew_sum(0);
}

void team_finish(struct team *team)
{
    bool had_graphs = team->ranks->graphs[0];
    CU(cuCtxSetCurrent(team->ranks->context));
    graphs_destroy(team);
    windows_deregister(team);
    end_communicators(team, ncclCommDestroy);
    buffers_destroy(team);
    if (had_graphs)
        await_deferred_frees(team);
}

void run_init(struct team *team)
{
    ncclResult_t result = crew_init(team);
    printf("%d %s\n", result, result ? ncclGetLastError(NULL) : "");
    end_communicators(team, ncclCommDestroy);
}

void run_cycles(struct team *team)
{
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        check_nccl(crew_init(team), "init");
        end_communicators(team, cycle % 2 ? ncclCommAbort : ncclCommDestroy);
    }
}

/* Leaves windows registered, and a graph that uses them. */
static void set_up(struct team *team)
{
    check_nccl(crew_init(team), "init");
    buffers_create(team, true);
    check_nccl(windows_register(team, 2), "registration");
    graphs_begin(team, 0);
    call_issue(team, window_sum);
    graphs_end(team, 0, 0);
    call_prepare(team, window_sum, 0);
    graphs_launch(team, 0, 0);
    call_verify(team, window_sum, 0, 1);
    crew_sum(0);
}

static void clean_up(struct team *team)
{
    EACH_RANK (rank, team)
        CU(cuStreamSynchronize(rank->streams[0]));
    graphs_destroy(team);
    buffers_destroy(team);
    await_deferred_frees(team);
}

void run_destroy(struct team *team)
{
    set_up(team);
    end_communicators(team, ncclCommDestroy);
    clean_up(team);
}

/* Rank 0 never joins the last call, so the others' kernels are stuck. As in PyTorch, the windows
 * go first. The graph is then launched once more, which must end and touch nothing freed. */
void run_abort(struct team *team)
{
    set_up(team);
    EACH_RANK (rank, team)
        if (rank->number > 0)
            CU(cuGraphLaunch(rank->graphs[0], rank->streams[0]));
    crew_sum(0);
    windows_deregister(team);
    end_communicators(team, ncclCommAbort);
    graphs_launch(team, 0, 0);
    clean_up(team);
}

/* The others are late, so rank 0's replay is still running when it asks to end. */
void run_destroy_in_replay(struct team *team)
{
    set_up(team);
    call_prepare(team, window_sum, 1);
    float earlier = team->ranks->buffers[1][0];
    crew_sum(0);
    if (team->ranks->number > 0)
        nanosleep(&(struct timespec){ .tv_nsec = 300000000 }, NULL);
    graphs_launch(team, 0, 0);
    end_communicators(team, ncclCommDestroy);
    CHECK(team->ranks->buffers[1][0] != earlier); /* Before call_verify waits for the stream. */
    call_verify(team, window_sum, 1, 1);
    clean_up(team);
}

/* The error query reads the status page, as the control thread does. */
void run_reset(struct team *team)
{
    check_nccl(crew_init(team), "init");
    EACH_RANK (rank, team) {
        ncclResult_t state;
        stub_reset_context(rank->context);
        NCCL(ncclCommGetAsyncError(rank->comm, &state));
    }
    stub_await_frees();
    long held = stub_held();
    end_communicators(team, ncclCommDestroy);
    stub_await_frees();
    CHECK(stub_held() == held);
    _exit(0); /* The mappings are left on purpose, so the check for leaks must not run. */
}

static void abort_rank(void *pointer)
{
    struct rank *rank = pointer;
    CHECK(ncclCommAbort(rank->comm) == ncclSuccess);
    rank->comm = NULL;
}

void run_abort_in_deregister(struct team *team)
{
    check_nccl(crew_init(team), "init");
    buffers_create(team, true);
    check_nccl(windows_register(team, 1), "registration");
    EACH_RANK (rank, team) {
        stub_before_call("cuEventQuery", abort_rank, rank);
        NCCL(ncclCommWindowDeregister(rank->comm, rank->windows[0]));
        CHECK(!rank->comm);
    }
    clean_up(team);
}

static void meet_twice(void *barrier)
{
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
}

static ncclResult_t settle(ncclComm_t comm)
{
    ncclResult_t state = ncclInProgress;
    while (ncclCommGetAsyncError(comm, &state) == ncclSuccess && state == ncclInProgress)
        nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
    return state;
}

/* A process a rank. The shrink cancels a split that cannot end yet. */
void run_shrink_behind_the_driver(struct team *team)
{
    struct rank *rank = team->ranks;
    ncclConfig_t eager = NCCL_CONFIG_INITIALIZER, patient = NCCL_CONFIG_INITIALIZER;
    ncclComm_t parent, cancelled = NULL, child = NULL;
    pthread_barrier_t barrier;
    eager.blocking = 0;
    patient.blocking = 1;
    check_nccl(crew_init(team), "init");
    NCCL(ncclCommSplit(rank->comm, 0, 0, &parent, &eager));
    pthread_barrier_init(&barrier, NULL, 2);
    stub_before_any_call("cuMemCreate", meet_twice, &barrier);
    NCCL(ncclCommSplit(parent, 0, 0, &cancelled, NULL));
    pthread_barrier_wait(&barrier);
    crew_sum(0);

    NCCL(weft_comm_shrink(parent, &child, &patient));
    crew_sum(0);
    pthread_barrier_wait(&barrier);
    check_nccl(settle(parent), "the shrink");
    CHECK(child && !cancelled);
    NCCL(ncclCommAbort(parent));
    NCCL(ncclCommDestroy(rank->comm));
    rank->comm = child;
    buffers_create(team, false);
    call_run(team, (struct call){ .kind = ALL_REDUCE, .count = 100 });
    team_finish(team);
}

static void post_and_linger(void *semaphore)
{
    sem_post(semaphore);
    nanosleep(&(struct timespec){ .tv_nsec = 200000000 }, NULL);
}

/* One process. To answer `weft status`, which TEST_WEFT names, a thread reads from the GPU. */
void run_destroy_under_status(struct team *team)
{
    static sem_t reading;
    char pid[16], *words[] = { getenv("TEST_WEFT"), "status", pid, NULL };
    pid_t asker;
    snprintf(pid, sizeof pid, "%d", getpid());
    check_nccl(crew_init(team), "init");
    sem_init(&reading, 0, 0);
    stub_before_any_call("cuMemcpyAsync", post_and_linger, &reading);
    CHECK(words[0] && posix_spawn(&asker, words[0], NULL, NULL, words, environ) == 0);
    sem_wait(&reading);
    end_communicators(team, ncclCommDestroy);
    waitpid(asker, NULL, 0);
}

void run_deregister_under_graph(struct team *team)
{
    check_nccl(crew_init(team), "init");
    buffers_create(team, true);
    check_nccl(windows_register(team, 1),
               "registration"); /* It makes the directory, which stays. */
    windows_deregister(team);
    long without_windows = stub_held();
    check_nccl(windows_register(team, 2), "registration");
    graphs_begin(team, 0);
    NCCL(ncclGroupStart());
    call_issue(team, window_sum);
    EACH_RANK (rank, team) /* These hold the windows too, and are not captured. */
        NCCL(ncclSignal(rank->number, 0, 0, 0, rank->comm, rank->streams[1]));
    NCCL(ncclGroupEnd());
    graphs_end(team, 0, 0);
    EACH_RANK (rank, team)
        CU(cuStreamSynchronize(rank->streams[1]));
    windows_deregister(team);
    call_prepare(team, window_sum, 0);
    graphs_launch(team, 0, 0);
    call_verify(team, window_sum, 0, 1);
    graphs_destroy(team);
    for (time_t start = time(NULL); stub_held() > without_windows;) {
        void *memory;
        CHECK(time(NULL) - start < PATIENCE_S);
        NCCL(ncclMemAlloc(&memory, 1));
        NCCL(ncclMemFree(memory));
    }
    team_finish(team);
}

static void hold_stream(void *gate)
{
    while (sem_wait(gate) != 0)
        continue;
}

void run_destroy_beside_other_work(struct team *team)
{
    sem_t gate;
    sem_init(&gate, 0, 0);
    check_nccl(crew_init(team), "init");
    CU(cuLaunchHostFunc(team->ranks->streams[0], hold_stream, &gate));
    end_communicators(team, ncclCommDestroy);
    sem_post(&gate);
    clean_up(team);
    sem_destroy(&gate);
}
