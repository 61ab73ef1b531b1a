/* crew.c: laying the ranks out over processes, threads and devices. Rank r works on GPU r. */
#include "client.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum layout { INIT_ALL, THREADS, PROCESSES, ISOLATED, ROTATED, LAYOUTS };
static const char *const layout_names[] = { "all", "threads", "processes", "isolated", "rotated" };

static enum layout layout;
static int world;
static bool attached;
static void (*body)(struct team *);

static struct shared {
    pthread_barrier_t barrier;
    atomic_int sum;
    ncclUniqueId id;
} * shared;

/* The barriers order everything here. */
int crew_sum(int value)
{
    atomic_fetch_add_explicit(&shared->sum, value, memory_order_relaxed);
    pthread_barrier_wait(&shared->barrier);
    int sum = atomic_load_explicit(&shared->sum, memory_order_relaxed);
    pthread_barrier_wait(&shared->barrier);
    atomic_fetch_sub_explicit(&shared->sum, value, memory_order_relaxed);
    pthread_barrier_wait(&shared->barrier);
    return sum;
}

ncclResult_t crew_init(struct team *team)
{
    struct rank *first = team->ranks;
    if (layout == INIT_ALL) {
        ncclComm_t comms[MAX_RANKS] = { 0 };
        ncclResult_t result = ATTEMPT(ncclCommInitAll(comms, world, NULL));
        EACH_RANK (rank, team)
            rank->comm = comms[rank->number];
        return result;
    }
    if (first->number == 0)
        NCCL(ncclGetUniqueId(&shared->id));
    crew_sum(0);
    return ATTEMPT(ncclCommInitRank(&first->comm, world, shared->id, first->number));
}

/* Returns the ordinal that the rank's GPU then has. */
static int choose_visible_devices(int rank)
{
    char list[2 * MAX_RANKS + 1] = "";
    if (layout != ISOLATED && layout != ROTATED)
        return rank;
    int count = layout == ISOLATED ? 1 : MAX_RANKS, ordinal = layout == ISOLATED ? 0 : 3;
    for (int i = 0; i < count; i++)
        sprintf(list + 2 * i, "%d,", (rank + MAX_RANKS + i - ordinal) % MAX_RANKS);
    list[2 * count - 1] = 0;
    setenv("CUDA_VISIBLE_DEVICES", list, 1);
    return ordinal;
}

static void attach(struct rank *rank)
{
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&rank->context, rank->device));
    CU(cuCtxSetCurrent(rank->context));
    for (int i = 0; i < LENGTH(rank->streams); i++)
        CU(cuStreamCreate(&rank->streams[i], CU_STREAM_NON_BLOCKING));
}

static void *run_team(void *argument)
{
    struct team team = { .count = layout == INIT_ALL ? world : 1, .world = world };
    int number = (int)(intptr_t)argument;
    team.ranks_in_process = layout < PROCESSES ? world : 1;
    EACH_RANK (rank, &team) {
        rank->number = number++;
        rank->device = choose_visible_devices(rank->number);
        if (attached)
            attach(rank);
    }
    body(&team);
    EACH_RANK (rank, &team)
        for (int i = 0; attached && i < LENGTH(rank->streams); i++)
            CU(cuStreamDestroy(rank->streams[i]));
    return NULL;
}

static void run_threads(void)
{
    pthread_t threads[MAX_RANKS];
    for (intptr_t rank = 0; rank < world; rank++)
        CHECK(pthread_create(&threads[rank], NULL, run_team, (void *)rank) == 0);
    for (int rank = 0; rank < world; rank++)
        pthread_join(threads[rank], NULL);
}

static void start_process(intptr_t rank)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* The parent leaves at the first failure. */
    if (layout == THREADS)
        run_threads();
    else
        run_team((void *)rank);
    check_no_shared_memory_is_left();
    exit(0);
}

static void open_shared(int teams)
{
    pthread_barrierattr_t attributes;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attributes, (unsigned)teams);
}

void crew_run(const char *layout_name, int ranks, void (*scenario)(struct team *), bool bare)
{
    for (layout = 0; strcmp(layout_name, layout_names[layout]) != 0;)
        if (++layout == LAYOUTS)
            fail("there is no layout %s", layout_name);
    world = ranks;
    body = scenario;
    attached = !bare;
    open_shared(layout == INIT_ALL ? 1 : ranks);
    int processes = layout >= PROCESSES ? ranks : 1;
    for (int rank = 0; rank < processes; rank++)
        start_process(rank);
    for (int status; processes--;)
        if (wait(&status) < 0 || status != 0)
            fail("a process ended with status %#x", (unsigned)status);
    munmap(shared, sizeof *shared);
}
