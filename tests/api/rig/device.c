/* rig/device.c: the tests' own access to the CUDA driver, opened at run time. */
#include "rig/device.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "rig/check.h"
#include "rig/process.h"

/* The driver's values. */
enum {
    NOT_READY = 600,
    STREAM_NON_BLOCKING = 1,
    EVENT_DISABLE_TIMING = 2,
    HOST_PORTABLE_AND_MAPPED = 3,
    CAPTURE_GLOBAL = 0,
    CAPTURE_THREAD_LOCAL = 1,
};

/* name, suffix of the symbol, parameters */
/* clang-format off */
#define FUNCTIONS(X) \
    X(cuInit, , (unsigned)) \
    X(cuDevicePrimaryCtxRetain, , (context_t *, int)) \
    X(cuCtxSetCurrent, , (context_t)) \
    X(cuCtxGetCurrent, , (context_t *)) \
    X(cuMemGetInfo, _v2, (size_t *, size_t *)) \
    X(cuMemAlloc, _v2, (void **, size_t)) \
    X(cuMemFree, _v2, (void *)) \
    X(cuMemHostAlloc, , (void **, size_t, unsigned)) \
    X(cuMemFreeHost, , (void *)) \
    X(cuMemcpyAsync, , (void *, const void *, size_t, cudaStream_t)) \
    X(cuStreamCreate, , (cudaStream_t *, unsigned)) \
    X(cuStreamQuery, , (cudaStream_t)) \
    X(cuStreamSynchronize, , (cudaStream_t)) \
    X(cuStreamWaitEvent, , (cudaStream_t, void *, unsigned)) \
    X(cuEventCreate, , (void **, unsigned)) \
    X(cuEventRecord, , (void *, cudaStream_t)) \
    X(cuEventQuery, , (void *)) \
    X(cuEventDestroy, _v2, (void *)) \
    X(cuStreamBeginCapture, _v2, (cudaStream_t, int)) \
    X(cuStreamEndCapture, , (cudaStream_t, void **)) \
    X(cuGraphInstantiateWithFlags, , (graph_t *, void *, unsigned long long)) \
    X(cuGraphDestroy, , (void *)) \
    X(cuGraphLaunch, , (graph_t, cudaStream_t)) \
    X(cuGraphExecDestroy, , (graph_t))
/* clang-format on */

static struct {
#define FIELD(name, suffix, parameters) int(*name) parameters;
    FUNCTIONS(FIELD)
} driver;

#define CU(function, ...) check_equal(driver.function(__VA_ARGS__), 0, HERE #function)

/* Two ranks' streams must not share a hardware queue, where one would wait behind the other. There
 * are 32 queues, handed out in turn, so the streams are few and are all made at once. */
#define POOL_STREAMS 24

static bool on_gpu;
static context_t primary;
static cudaStream_t pool[POOL_STREAMS];
static char *scratch;

void device_choose(void)
{
    setenv("WEFT_DEVICE", "cpu", 0);
    const char *device = getenv("WEFT_DEVICE");
    on_gpu = device && strcmp(device, "gpu") == 0;
}

bool device_is_gpu(void)
{
    return on_gpu;
}

static void look_up(void *library, const char *symbol, void *function)
{
    void *address = dlsym(library, symbol);
    if (!address)
        fail("the driver lacks %s", symbol);
    memcpy(function, &address, sizeof address);
}

static void open_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        fail("%s", dlerror());
#define LOOK_UP(name, suffix, parameters) look_up(library, #name #suffix, &driver.name);
    FUNCTIONS(LOOK_UP)
    CU(cuInit, 0);
    if (!(primary = context_current()))
        CU(cuDevicePrimaryCtxRetain, &primary, 0);
    CU(cuCtxSetCurrent, primary);
    for (int i = 0; i < POOL_STREAMS; i++)
        CU(cuStreamCreate, &pool[i], STREAM_NON_BLOCKING);
}

static void set_up_process(void)
{
    if (on_gpu)
        open_driver();
    scratch = pinned_alloc(SCRATCH_BYTES * MAX_RANKS * STREAMS_PER_RANK);
}

void device_attach(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_process);
    if (on_gpu)
        context_set(primary);
}

size_t device_free_bytes(void)
{
    size_t free_bytes, total_bytes;
    if (on_gpu) {
        CU(cuMemGetInfo, &free_bytes, &total_bytes);
        return free_bytes;
    }
    free_bytes = process_number("/proc/meminfo", "MemAvailable:") * KIB;
    size_t limit = process_number("/sys/fs/cgroup/memory.max", "");
    size_t held = process_number("/sys/fs/cgroup/memory.stat", "anon ");
    return limit > held && limit - held < free_bytes ? limit - held : free_bytes;
}

void *device_alloc(size_t bytes)
{
    void *memory;
    if (on_gpu)
        CU(cuMemAlloc, &memory, bytes);
    else
        CHECK_EQUAL(posix_memalign(&memory, 256, bytes), 0);
    return memory;
}

void device_free(void *memory)
{
    if (on_gpu)
        CU(cuMemFree, memory);
    else
        free(memory);
}

void *pinned_alloc(size_t bytes)
{
    void *memory;
    if (!on_gpu)
        return device_alloc(bytes);
    CU(cuMemHostAlloc, &memory, bytes, HOST_PORTABLE_AND_MAPPED);
    return memory;
}

void pinned_free(void *memory)
{
    if (on_gpu)
        CU(cuMemFreeHost, memory);
    else
        free(memory);
}

void *scratch_of(int rank, int index)
{
    return scratch + (size_t)(rank * STREAMS_PER_RANK + index) * SCRATCH_BYTES;
}

void device_copy(void *to, const void *from, size_t bytes, cudaStream_t stream)
{
    if (on_gpu)
        CU(cuMemcpyAsync, to, from, bytes, stream);
    else
        memcpy(to, from, bytes);
    stream_wait(stream);
}

int stream_count(void)
{
    int share = POOL_STREAMS / (int)job_current()->ranks;
    return share < STREAMS_PER_RANK ? share : STREAMS_PER_RANK;
}

cudaStream_t stream_of(int rank, int index)
{
    return pool[rank * stream_count() + index % stream_count()];
}

bool stream_is_idle(cudaStream_t stream)
{
    int state = on_gpu ? driver.cuStreamQuery(stream) : 0;
    if (state != 0 && state != NOT_READY)
        fail("a stream has CUDA error %d", state);
    return state == 0;
}

void stream_wait(cudaStream_t stream)
{
    if (on_gpu)
        CU(cuStreamSynchronize, stream);
}

void stream_follow(cudaStream_t later, cudaStream_t earlier)
{
    void *event;
    if (!on_gpu)
        return;
    CU(cuEventCreate, &event, EVENT_DISABLE_TIMING);
    CU(cuEventRecord, event, earlier);
    CU(cuStreamWaitEvent, later, event, 0);
    CU(cuEventDestroy, event);
}

cudaEvent_t event_create(void)
{
    void *event;
    CU(cuEventCreate, &event, EVENT_DISABLE_TIMING);
    return event;
}

bool event_is_pending(cudaEvent_t event)
{
    return driver.cuEventQuery(event) != 0;
}

void event_destroy(cudaEvent_t event)
{
    CU(cuEventDestroy, event);
}

void capture_begin(cudaStream_t stream)
{
    /* The global mode, PyTorch's default, would also restrict other ranks' threads. */
    CU(cuStreamBeginCapture, stream, crew_is_threads() ? CAPTURE_THREAD_LOCAL : CAPTURE_GLOBAL);
}

void *capture_stop(cudaStream_t stream)
{
    void *captured;
    CU(cuStreamEndCapture, stream, &captured);
    return captured;
}

graph_t capture_end(cudaStream_t stream)
{
    return graph_instantiate(capture_stop(stream));
}

graph_t graph_instantiate(void *captured)
{
    graph_t graph;
    CU(cuGraphInstantiateWithFlags, &graph, captured, 0);
    CU(cuGraphDestroy, captured);
    return graph;
}

void graph_launch(graph_t graph, cudaStream_t stream)
{
    CU(cuGraphLaunch, graph, stream);
}

void graph_destroy(graph_t graph)
{
    CU(cuGraphExecDestroy, graph);
}

context_t context_current(void)
{
    context_t context;
    CU(cuCtxGetCurrent, &context);
    return context;
}

void context_set(context_t context)
{
    CU(cuCtxSetCurrent, context);
}
