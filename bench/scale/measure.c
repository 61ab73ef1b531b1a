/* measure.c: many ranks in network namespaces, from init to the recovery from a death. */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft.h>

#include "base/clock.h"
#include "base/portable.h"
#include "hosts.h"

static const char usage[] =
    "usage: time_scale [HOSTS RANKS]...\n"
    "Runs CPU ranks in network namespaces on a bridge (4 16  8 64  16 256); needs root and ip.\n"
    "Times are in ms, until the last rank is done: ncclCommInitRank; a first all-reduce; from a\n"
    "SIGKILL to the error; and weft_comm_shrink with another all-reduce. All results are checked.\n"
    "CPU is what all ranks use for the first two.\n"
    "Descriptors and memory are for a rank, after the first all-reduce.\n";

#define MAX_RANKS 1024
#define COUNT 256
#define DEADLINE_S 120
#define SETTLE_US 200000 /* until the survivors sleep in their call */

enum step { INIT, REDUCE, NOTICE, SHRINK, STEPS };

/* Shared with the ranks. */
static struct board {
    pthread_barrier_t all, survivors;
    ncclUniqueId id;
    uint64_t killed_ns;
    struct record {
        uint64_t started_ns, done_ns[STEPS], cpu_ns;
        long descriptors, private_kib;
    } ranks[MAX_RANKS];
    long shared_kib;
} * board;

static void require(bool good, const char *what)
{
    if (good)
        return;
    printf("time_scale: %s; the last error is \"%s\"\n", what, ncclGetLastError(NULL));
    fflush(stdout);
    _exit(1);
}

#define NCCL(call) require((call) == ncclSuccess, #call " failed")

static long read_kib(const char *path, const char *key)
{
    char line[256];
    long kib = 0;
    FILE *file = fopen(path, "re");
    require(file != NULL, path);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            kib = strtol(line + strlen(key), NULL, 10);
    fclose(file);
    return kib;
}

static long count_descriptors(void)
{
    long count = -6; /* the two dots, the listing's own, and the three standard ones */
    DIR *folder = opendir("/proc/self/fd");
    require(folder != NULL, "cannot list the descriptors");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static uint64_t cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * WF_SECOND + (uint64_t)used.tv_nsec;
}

/* Gives the call's result, and checks the sums if that is a success. */
static ncclResult_t reduce(ncclComm_t comm)
{
    int rank, ranks, numbers[COUNT];
    NCCL(ncclCommUserRank(comm, &rank));
    NCCL(ncclCommCount(comm, &ranks));
    for (int i = 0; i < COUNT; i++)
        numbers[i] = rank + i;
    ncclResult_t result = ncclAllReduce(numbers, numbers, COUNT, ncclInt32, ncclSum, comm, NULL);
    for (int i = 0; result == ncclSuccess && i < COUNT; i++)
        require(numbers[i] == ranks * (ranks - 1) / 2 + ranks * i, "a sum is wrong");
    return result;
}

static void recover(ncclComm_t comm, struct record *record, int ranks)
{
    char blame[32];
    ncclComm_t child;
    int left;
    snprintf(blame, sizeof blame, "rank %d (", ranks / 2);
    require(freopen("/dev/null", "w", stderr), "cannot hide the error that every rank logs");
    require(reduce(comm) == ncclRemoteError, "a call without the victim did not fail");
    record->done_ns[NOTICE] = wf_now_ns();
    require(strstr(ncclGetLastError(comm), blame), "the victim is not named");
    pthread_barrier_wait(&board->survivors);
    NCCL(weft_comm_shrink(comm, &child, NULL));
    NCCL(ncclCommCount(child, &left));
    require(left == ranks - 1, "the shrink has lost other ranks");
    NCCL(reduce(child));
    record->done_ns[SHRINK] = wf_now_ns();
    pthread_barrier_wait(&board->survivors);
    NCCL(ncclCommDestroy(child));
    NCCL(ncclCommAbort(comm));
}

static void live(int rank, int ranks)
{
    struct record *record = &board->ranks[rank];
    long private_kib = read_kib("/proc/self/status", "RssAnon:");
    ncclComm_t comm;
    if (rank == 0)
        NCCL(ncclGetUniqueId(&board->id));
    pthread_barrier_wait(&board->all);
    record->started_ns = wf_now_ns();
    record->cpu_ns = cpu_ns();
    NCCL(ncclCommInitRank(&comm, ranks, board->id, rank));
    record->done_ns[INIT] = wf_now_ns();
    NCCL(reduce(comm));
    record->done_ns[REDUCE] = wf_now_ns();
    record->cpu_ns = cpu_ns() - record->cpu_ns;
    pthread_barrier_wait(&board->all);
    record->descriptors = count_descriptors();
    record->private_kib = read_kib("/proc/self/status", "RssAnon:") - private_kib;
    if (rank == 0)
        board->shared_kib = read_kib("/proc/meminfo", "Shmem:") - board->shared_kib;
    pthread_barrier_wait(&board->all);
    if (rank == ranks / 2) {
        usleep(SETTLE_US);
        board->killed_ns = wf_now_ns();
        raise(SIGKILL);
    }
    recover(comm, record, ranks);
}

static void report(int hosts, int ranks)
{
    uint64_t started_ns = UINT64_MAX, last_ns[STEPS] = { 0 }, used_ns = 0;
    long descriptors = 0, most = 0, private_kib = 0;
    for (const struct record *it = board->ranks; it < board->ranks + ranks; it++) {
        for (int step = 0; step < STEPS; step++)
            last_ns[step] = wf_max(last_ns[step], it->done_ns[step]);
        started_ns = wf_min(started_ns, it->started_ns);
        used_ns += it->cpu_ns;
        descriptors += it->descriptors;
        most = it->descriptors > most ? it->descriptors : most;
        private_kib += it->private_kib;
    }
    printf("%5d %5d %8.1f %10.1f %8.1f %8.1f %8.1f %8ld %8ld %11ld %10ld\n", hosts, ranks,
           (double)(last_ns[INIT] - started_ns) / WF_MS,
           (double)(last_ns[REDUCE] - last_ns[INIT]) / WF_MS, (double)used_ns / WF_MS,
           (double)(last_ns[NOTICE] - board->killed_ns) / WF_MS,
           (double)(last_ns[SHRINK] - last_ns[NOTICE]) / WF_MS, descriptors / ranks, most,
           private_kib / ranks, board->shared_kib / ranks);
}

/* The child goes when this process does. */
static pid_t spawn(void)
{
    pid_t parent = getpid();
    fflush(stdout);
    pid_t child = fork();
    require(child >= 0, "cannot fork");
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(1);
    return child;
}

static void run_job(int hosts, int ranks)
{
    pthread_barrierattr_t shared;
    pid_t victim = 0;
    require(hosts_create(hosts), "cannot make the network namespaces");
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(board != MAP_FAILED, "cannot map the board");
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->all, &shared, (unsigned)ranks);
    pthread_barrier_init(&board->survivors, &shared, (unsigned)ranks - 1);
    board->shared_kib = read_kib("/proc/meminfo", "Shmem:");
    alarm(DEADLINE_S);
    for (int rank = 0; rank < ranks; rank++) {
        pid_t child = spawn();
        victim = rank == ranks / 2 ? child : victim;
        if (child > 0)
            continue;
        require(hosts_enter(rank * hosts / ranks), "cannot enter a host");
        live(rank, ranks);
        _exit(0);
    }
    for (int status, pid; (pid = wait(&status)) > 0;)
        require(status == (pid == victim ? SIGKILL : 0), "a rank has failed");
    report(hosts, ranks);
    fflush(stdout);
}

static int read_number(const char *text, int low, int high)
{
    char *end;
    long number = text ? strtol(text, &end, 10) : 0;
    if (!text || *end || number < low || number > high) {
        fputs(usage, stderr);
        exit(2);
    }
    return (int)number;
}

int main(int argc, char **argv)
{
    char **words = argc > 1 ? argv + 1 : (char *[]){ "4", "16", "8", "64", "16", "256", NULL };
    for (char **word = words; *word; word += 2)
        read_number(word[1], read_number(word[0], 1, MAX_HOSTS) + 1, MAX_RANKS);
    setenv("WEFT_DEVICE", "cpu", 1);
    setenv("WEFT_SOCKET_IFNAME", "eth0", 1);
    printf("%5s %5s %8s %10s %8s %8s %8s %8s %8s %11s %10s\n", "hosts", "ranks", "init",
           "all-reduce", "CPU", "error", "shrink", "mean fds", "most fds", "private KiB",
           "shared KiB");
    for (char **word = words; *word; word += 2) {
        int status;
        if (spawn() == 0) {
            run_job(read_number(word[0], 1, MAX_HOSTS), read_number(word[1], 2, MAX_RANKS));
            _exit(0);
        }
        require(wait(&status) > 0 && status == 0, "the job has failed or run out of time");
    }
    return 0;
}
