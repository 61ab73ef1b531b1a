/* timer.h: what the timers with kernels of their own share, whichever library they are built for.
 *
 * The ranks are forked, and meet in shared memory. Each batch is one graph, has data of its own,
 * and is checked after its time has been taken. The report is the JSON that comparison.py reads. */
#pragma once
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <vector>

/* A macro, so that `why` is taken after the call, and only if that has failed. */
#define require(good, what, why) ((good) ? (void)0 : fail(what, why))
#define CUDA(call) require((call) == cudaSuccess, #call, cudaGetErrorString(cudaGetLastError()))

constexpr int MOST_RANKS = 32, STEP_LIMIT_S = 60;
constexpr int MOST_LAUNCHES = 4096, MOST_REPEATS = 1 << 20;

/* A whole number below 4096, so that sums are exact. */
__device__ float sample(unsigned key, int rank, size_t index)
{
    return (float)(((unsigned)index * 31 + rank * 1009u + key * 77773u) * 2654435761u >> 20);
}

__global__ void fill(float *values, size_t count, unsigned key, int rank)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        values[i] = sample(key, rank, i);
}

/* Against the sum of the ranks from `first` to before `end`. */
__global__ void compare(const float *values, size_t count, unsigned key, int first, int end,
                        unsigned *wrong)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        float sum = 0;
        for (int rank = first; rank < end; rank++)
            sum += sample(key, rank, i);
        if (values[i] != sum)
            atomicAdd(wrong, 1u);
    }
}

static struct Shared {
    char id[128];
    int arrivals;
    double values[MOST_RANKS];
} * shared;

static int rank, ranks, batches, batch_ms;
static cudaStream_t stream;
static cudaEvent_t began, ended;
static unsigned *wrong; /* counts the values that are */
static unsigned key;    /* of this batch's data */
static void (*while_waiting)();

struct Result {
    const char *test;
    size_t bytes;
    int threads;
    double time_us;
    bool correct;
};

static std::vector<Result> results;

static void fail(const char *what, const char *why)
{
    fprintf(stderr, "%s: rank %d: %s has failed: %s\n", program_invocation_short_name, rank, what,
            why);
    _Exit(1);
}

/* Through shared memory, so that it is the same for every library. */
static void meet()
{
    static int goal;
    goal += ranks;
    alarm(STEP_LIMIT_S);
    __atomic_fetch_add(&shared->arrivals, 1, __ATOMIC_ACQ_REL);
    while (__atomic_load_n(&shared->arrivals, __ATOMIC_ACQUIRE) < goal)
        sched_yield();
}

static double greatest(double mine)
{
    shared->values[rank] = mine;
    meet();
    const double most = *std::max_element(shared->values, shared->values + ranks);
    meet();
    return most;
}

/* From rank 0 to all. */
template <class Id> static void share(Id *id)
{
    static_assert(sizeof *id <= sizeof shared->id, "it fits");
    if (rank == 0)
        memcpy(shared->id, id, sizeof *id);
    meet();
    memcpy(id, shared->id, sizeof *id);
    meet();
}

static void start_timer()
{
    alarm(STEP_LIMIT_S);
    int gpus;
    CUDA(cudaGetDeviceCount(&gpus));
    /* In rank order, or it would be chance which ranks share a queue of the GPU's front end. */
    for (int turn = 0; turn < ranks; turn++) {
        if (turn == rank) {
            CUDA(cudaSetDevice(rank % gpus));
            CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        }
        meet();
    }
    CUDA(cudaEventCreate(&began));
    CUDA(cudaEventCreate(&ended));
    CUDA(cudaMalloc(&wrong, sizeof *wrong));
}

static void stop_timer()
{
    CUDA(cudaFree(wrong));
    CUDA(cudaEventDestroy(began));
    CUDA(cudaEventDestroy(ended));
    CUDA(cudaStreamDestroy(stream));
}

static void finish_stream()
{
    require(cudaPeekAtLastError() == cudaSuccess, "a launch",
            cudaGetErrorString(cudaGetLastError()));
    while (cudaStreamQuery(stream) == cudaErrorNotReady) {
        if (while_waiting)
            while_waiting();
        usleep(200); /* The cores are for the proxies. */
    }
    CUDA(cudaStreamSynchronize(stream));
}

struct Test {
    const char *name;
    size_t bytes;
    int least_repeats, most_repeats, steps_a_repeat;
    std::function<void(int repeats)> prepare, enqueue, check;
    std::function<void()> align; /* a short kernel that all ranks leave at about one time */
    int threads = 0;             /* of a block, where several sizes are tried */
};

static cudaGraphExec_t capture(const Test &test, int repeats)
{
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    test.enqueue(repeats);
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&ready, graph, 0));
    CUDA(cudaGraphDestroy(graph));
    return ready;
}

/* Gives the slowest rank's milliseconds. */
static double time_batch(const Test &test, int repeats, cudaGraphExec_t graph)
{
    float ms;
    key++;
    test.prepare(repeats);
    finish_stream();
    meet();
    test.align();
    CUDA(cudaEventRecord(began, stream));
    CUDA(cudaGraphLaunch(graph, stream));
    CUDA(cudaEventRecord(ended, stream));
    finish_stream();
    CUDA(cudaEventElapsedTime(&ms, began, ended));
    meet(); /* The checks must not slow down a rank that is still timed. */
    test.check(repeats);
    finish_stream();
    return greatest(ms);
}

/* The median, once a batch is long enough. Each graph's first launch is not counted. */
static void measure(const Test &test)
{
    std::vector<double> times;
    CUDA(cudaMemsetAsync(wrong, 0, sizeof *wrong, stream));
    for (int repeats = test.least_repeats; times.empty(); repeats *= 2) {
        const cudaGraphExec_t graph = capture(test, repeats);
        time_batch(test, repeats, graph);
        if (std::min(time_batch(test, repeats, graph), time_batch(test, repeats, graph)) >=
                batch_ms ||
            repeats >= test.most_repeats)
            for (int batch = 0; batch < batches; batch++)
                times.push_back(time_batch(test, repeats, graph) * 1000 / repeats);
        CUDA(cudaGraphExecDestroy(graph));
    }
    unsigned mistakes;
    CUDA(cudaMemcpyAsync(&mistakes, wrong, sizeof mistakes, cudaMemcpyDeviceToHost, stream));
    finish_stream();
    std::sort(times.begin(), times.end());
    results.push_back({ test.name, test.bytes, test.threads,
                        times[times.size() / 2] / test.steps_a_repeat, greatest(mistakes) == 0 });
}

/* Names the library that was loaded, which need not be the one that was linked. */
static bool report(const char *symbol, int version, int headers)
{
    Dl_info library = {};
    require(dladdr(dlsym(RTLD_DEFAULT, symbol), &library), "dladdr", "no library");
    printf("{\"library\": {\"version\": %d, \"headers\": %d, \"path\": \"", version, headers);
    for (const char *at = library.dli_fname; *at; at++)
        printf(*at == '"' || *at == '\\' || (unsigned char)*at < ' ' ? "\\u%04x" : "%c", *at);
    printf("\"}, \"results\": [");
    bool ok = true;
    for (const Result &it : results) {
        printf("%s\n {\"test\": \"%s\", \"bytes\": %zu, \"threads\": %d, "
               "\"time_us\": %g, \"correct\": %s}",
               &it == results.data() ? "" : ",", it.test, it.bytes, it.threads, it.time_us,
               it.correct ? "true" : "false");
        ok &= it.correct;
    }
    puts(ok ? "], \"ok\": true}" : "], \"ok\": false, \"error\": \"wrong results\"}");
    return fflush(stdout) == 0 && ok;
}

static long number(const char *word, long least, long most)
{
    char *end;
    const long value = strtol(word, &end, 10);
    if (end == word || *end || value < least || value > most) {
        fprintf(stderr, "%s: %s is not a number from %ld to %ld\n", program_invocation_short_name,
                word, least, most);
        exit(2);
    }
    return value;
}

/* Gives the exit status. */
static int run_ranks(int (*be_rank)())
{
    shared = (Shared *)mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED, "mmap", strerror(errno));
    const pid_t parent = getpid();
    for (rank = 0; rank < ranks; rank++) {
        const pid_t pid = fork();
        require(pid >= 0, "fork", strerror(errno));
        if (pid == 0)
            return prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent || be_rank();
    }
    for (int status; wait(&status) > 0;) {
        if (WIFSIGNALED(status))
            fprintf(stderr, "%s: a rank has ended: %s\n", program_invocation_short_name,
                    WTERMSIG(status) == SIGALRM ? "it was stuck" : strsignal(WTERMSIG(status)));
        if (status != 0)
            return 1;
    }
    return 0;
}
