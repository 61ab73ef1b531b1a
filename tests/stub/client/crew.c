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
static const char *hosts; /* a character for each rank */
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

static int ranks_on_host_of(int rank)
{
    int count = 0;
    for (int other = 0; other < world; other++)
        count += hosts[other] == hosts[rank];
    return count;
}

static bool is_first_on_host(int rank)
{
    return strchr(hosts, hosts[rank]) == hosts + rank;
}

static ncclResult_t init_in_a_group(struct team *team)
{
    NCCL(ncclGroupStart());
    EACH_RANK (rank, team) {
        CU(cuCtxSetCurrent(rank->context));
        NCCL(ncclCommInitRank(&rank->comm, world, shared->id, rank->number));
    }
    return ATTEMPT(ncclGroupEnd());
}

ncclResult_t crew_init(struct team *team)
{
    struct rank *first = team->ranks;
    if (layout == INIT_ALL && team->count == world) {
        ncclComm_t comms[MAX_RANKS] = { 0 };
        ncclResult_t result = ATTEMPT(ncclCommInitAll(comms, world, NULL));
        EACH_RANK (rank, team)
            rank->comm = comms[rank->number];
        return result;
    }
    if (first->number == 0)
        NCCL(ncclGetUniqueId(&shared->id));
    crew_sum(0);
    if (layout == INIT_ALL)
        return init_in_a_group(team);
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
    int first = (int)(intptr_t)argument, number = first, neighbours = ranks_on_host_of(first);
    struct team team = { .count = layout == INIT_ALL ? neighbours : 1, .world = world };
    team.ranks_in_process = layout < PROCESSES ? neighbours : 1;
    EACH_RANK (rank, &team) {
        while (hosts[number] != hosts[first])
            number++;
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

static void run_threads(char host)
{
    pthread_t threads[MAX_RANKS];
    int count = 0;
    for (intptr_t rank = 0; rank < world; rank++)
        if (hosts[rank] == host)
            CHECK(pthread_create(&threads[count++], NULL, run_team, (void *)rank) == 0);
    while (count > 0)
        pthread_join(threads[--count], NULL);
}

static void start_process(intptr_t rank)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* The parent leaves at the first failure. */
    if (ranks_on_host_of(0) < world)
        setenv("NCCL_HOSTID", (char[]){ hosts[rank], '\0' }, 1);
    if (layout == THREADS)
        run_threads(hosts[rank]);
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

void crew_run(const char *layout_name, const char *rank_hosts, void (*scenario)(struct team *),
              bool bare)
{
    for (layout = 0; strcmp(layout_name, layout_names[layout]) != 0;)
        if (++layout == LAYOUTS)
            fail("there is no layout %s", layout_name);
    hosts = rank_hosts;
    world = (int)strlen(hosts);
    body = scenario;
    attached = !bare;
    int processes = 0;
    for (int rank = 0; rank < world; rank++)
        processes += layout >= PROCESSES || is_first_on_host(rank);
    open_shared(layout == INIT_ALL ? processes : world);
    for (int rank = 0; rank < world; rank++)
        if (layout >= PROCESSES || is_first_on_host(rank))
            start_process(rank);
    for (int status; processes--;)
        if (wait(&status) < 0 || status != 0)
            fail("a process ended with status %#x", (unsigned)status);
    munmap(shared, sizeof *shared);
}
