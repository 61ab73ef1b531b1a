/* comm/progress.c: asking the GPU, and waiting for work and jobs to end. */
#include "comm/progress.h"

#include "base/thread.h"

#define SAMPLE_PATIENCE_NS WF_SECOND /* Only a stuck driver takes that long. */

bool wf_comm_has_lost_context(const struct wf_comm *comm)
{
    return comm->gpu.module && wf_gpu_module_is_lost(comm->gpu.module, comm->device.context);
}

enum wf_cause wf_comm_poll(struct wf_comm *comm, bool *idle, struct wf_error *err)
{
    struct wf_cu_scope scope;
    *idle = true;
    if (!atomic_load_explicit(&comm->ready, memory_order_acquire) || !comm->device.gpu)
        return WF_OK;
    if (wf_comm_has_lost_context(comm))
        return wf_fail(err, WF_CUDA, WF_THIS_RANK,
                       "destroy communicators before resetting a device",
                       "the communicator's CUDA context has been reset or destroyed");
    WF_TRY(wf_cu_enter(&scope, comm->device.context, err));
    enum wf_cause cause = wf_order_poll(&comm->gpu.order, idle, err);
    wf_cu_leave(&scope);
    return cause;
}

/* The driver has no wait that an error could end, so these waits poll, ever more rarely. */
static void nap(uint64_t since_ns)
{
    struct timespec pause =
        wf_timespec(wf_clamp((wf_now_ns() - since_ns) / 8, 10 * WF_US, 5 * WF_MS));
    nanosleep(&pause, NULL);
}

enum wf_cause wf_comm_await_work(struct wf_comm *comm, struct wf_error *err)
{
    for (uint64_t since_ns = wf_now_ns();; nap(since_ns)) {
        bool idle;
        WF_TRY(wf_comm_poll(comm, &idle, err));
        WF_TRY(wf_comm_error(comm, err));
        if (idle)
            return WF_OK;
    }
}

/* A group that takes the windows after this has been asked sees that the work was stopped. */
static bool windows_are_held(struct wf_comm *comm)
{
    pthread_mutex_lock(&comm->lock);
    bool held = comm->window_users > 0;
    pthread_mutex_unlock(&comm->lock);
    return held;
}

void wf_comm_quiesce(struct wf_comm *comm, uint64_t patience_ns)
{
    struct wf_error ignored;
    for (uint64_t since_ns = wf_now_ns(); wf_now_ns() - since_ns < patience_ns; nap(since_ns)) {
        bool idle;
        if (windows_are_held(comm))
            continue;
        wf_comm_poll(comm, &idle, &ignored);
        /* Acquire: pairs with the end of a call on the CPU; brings its stores. */
        if (idle && !wf_load_acquire(&comm->monitor.calls.running))
            return;
    }
}

void wf_comm_await_jobs(struct wf_comm *comm, uint64_t patience_ns)
{
    for (uint64_t since_ns = wf_now_ns();
         wf_comm_in_progress(comm) && wf_now_ns() - since_ns < patience_ns;)
        nap(since_ns);
}

static bool is_aborted(struct wf_comm *comm)
{
    pthread_mutex_lock(&comm->lock);
    bool aborted = comm->aborted;
    pthread_mutex_unlock(&comm->lock);
    return aborted;
}

enum wf_cause wf_comm_await_cancelled_jobs(struct wf_comm *comm, struct wf_error *err)
{
    for (uint64_t since_ns = wf_now_ns(); wf_comm_has_jobs(comm, false); nap(since_ns))
        if (is_aborted(comm))
            return wf_fail(err, WF_USAGE, WF_THIS_RANK, NULL,
                           "the communicator was aborted during the call");
    return WF_OK;
}

static int64_t count_completed(struct wf_comm *comm)
{
    struct wf_error ignored;
    struct wf_cu_scope scope;
    uint64_t call;
    bool idle;
    if (!atomic_load_explicit(&comm->ready, memory_order_acquire) ||
        wf_comm_poll(comm, &idle, &ignored) != WF_OK)
        return WF_UNKNOWN;
    if (comm->ranks == 1) /* Its collectives may be plain copies, which the GPU does not count. */
        return idle ? (int64_t)wf_load_relaxed(&comm->monitor.calls.launched) : WF_UNKNOWN;
    if (wf_cu_enter(&scope, comm->device.context, &ignored) != WF_OK)
        return WF_UNKNOWN;
    enum wf_cause cause = wf_gpu_engine_read_call(&comm->gpu, &call, &ignored);
    wf_cu_leave(&scope);
    return cause == WF_OK ? (int64_t)(call - (uint64_t)comm->settings.first_call) : WF_UNKNOWN;
}

static void *sample(void *handle)
{
    struct wf_error ignored;
    struct wf_comm *comm;
    if (wf_comm_acquire(handle, &comm, &ignored) != WF_OK)
        return NULL;
    atomic_store_explicit(&comm->being_sampled, true, memory_order_relaxed);
    wf_monitor_sampled(&comm->monitor, count_completed(comm));
    atomic_store_explicit(&comm->being_sampled, false, memory_order_relaxed);
    wf_comm_release_quietly(comm);
    return NULL;
}

void wf_comm_await_sample(struct wf_comm *comm)
{
    for (uint64_t since_ns = wf_now_ns();
         atomic_load_explicit(&comm->being_sampled, memory_order_relaxed) &&
         wf_now_ns() - since_ns < SAMPLE_PATIENCE_NS;)
        nap(since_ns);
}

/* On a thread of its own, since the driver may never answer. Kernels do not report their progress,
 * which would add a store across PCIe to each. */
bool wf_comm_sample(struct wf_monitor *monitor)
{
    struct wf_error ignored;
    pthread_t thread;
    if (wf_thread_start(&thread, "weft-sample", sample,
                        (char *)monitor - offsetof(struct wf_comm, monitor), &ignored) != WF_OK)
        return false;
    pthread_detach(thread);
    return true;
}
