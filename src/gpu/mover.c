/* gpu/mover.c: deciding when to launch the mover's kernel. */
#include "gpu/mover.h"

#include <semaphore.h>

#include "base/log.h"
#include "base/thread.h"
#include "gpu/arguments.h"
#include "link/relay.h"
#include "link/rest.h"

#define LONG_BACKLOG 16 /* deliveries, with which a thread that waits alone cannot keep up */

#define BLOCKED_NS (5 * WF_SECOND)
#define EXIT_PATIENCE_NS (250 * WF_MS)
#define HIGHEST_PRIORITY INT16_MIN /* The driver takes the nearest that there is. */

struct wf_mover {
    struct wf_mover_request request;
    wf_cu_stream stream;
    wf_cu_event ended;
    sem_t alarm;
    pthread_t thread;
    atomic_bool stopping;
};

/* Launches share it. The process's exit takes it for good, before the driver goes. */
static pthread_rwlock_t driver_is_there = PTHREAD_RWLOCK_INITIALIZER;

static void shut_out_launches(void)
{
    struct timespec until = wf_wall_deadline(EXIT_PATIENCE_NS);
    pthread_rwlock_timedwrlock(&driver_is_there, &until);
}

static void prepare_for_exit(void)
{
    atexit(shut_out_launches);
}

static struct weft_watch *watch_of(const struct wf_mover *mover)
{
    return mover->request.directory->page->memory;
}

/* A launch behind one that has yet to end would add nothing. */
static enum wf_cause launch_if_idle(struct wf_mover *mover, struct wf_error *err)
{
    const struct wf_directory *directory = mover->request.directory;
    struct wf_move_arguments arguments = { directory->state };
    int code = WF_CU_CODE(cuEventQuery, mover->ended);
    if (code == WF_CU_ERROR_NOT_READY)
        return WF_OK;
    WF_TRY(wf_cu_check(code, "cuEventQuery", err));
    weft_store_relaxed(&watch_of(mover)->wants_help, 0);
    WF_TRY(WF_CU(err, cuLaunchKernel, directory->module->move, mover->request.blocks, 1, 1,
                 WF_MOVER_THREADS, 1, 1, 0, mover->stream, (void *[]){ &arguments }, NULL));
    return WF_CU(err, cuEventRecord, mover->ended, mover->stream);
}

static enum wf_cause launch_in_context(struct wf_mover *mover, struct wf_error *err)
{
    struct wf_cu_scope scope;
    if (wf_gpu_module_is_lost(mover->request.directory->module, mover->request.context))
        return wf_fail(err, WF_CUDA, WF_THIS_RANK, NULL, "the CUDA context has been reset");
    WF_TRY(wf_cu_enter(&scope, mover->request.context, err));
    enum wf_cause cause = launch_if_idle(mover, err);
    wf_cu_leave(&scope);
    return cause;
}

static enum wf_cause launch(struct wf_mover *mover, struct wf_error *err)
{
    if (pthread_rwlock_tryrdlock(&driver_is_there) != 0)
        return WF_OK;
    enum wf_cause cause = launch_in_context(mover, err);
    pthread_rwlock_unlock(&driver_is_there);
    return cause;
}

static void warn_of_blockage(const struct wf_mover *mover, uint32_t waiting)
{
    wf_log(WF_LOG_ALWAYS, mover->request.rank,
           "%u requests from other hosts have waited %d s to land, because no kernel waits for a "
           "peer and Weft's own cannot start; leave room on the GPU for a block of %d threads",
           waiting, (int)(BLOCKED_NS / WF_SECOND), WF_MOVER_THREADS);
}

static bool is_over(const struct wf_mover *mover)
{
    return atomic_load_explicit(&mover->stopping, memory_order_relaxed) ||
           weft_load_relaxed(&watch_of(mover)->released);
}

static void *run(void *argument)
{
    struct wf_mover *mover = argument;
    const struct wf_mover_request *request = &mover->request;
    struct wf_error err;
    wf_thread_sharpen_naps();
    for (uint64_t active_ns = wf_now_ns(), before = 0, neglected_ns = 0; !is_over(mover);) {
        uint64_t backlog = atomic_load_explicit(request->backlog, memory_order_relaxed);
        uint32_t waiting = wf_backlog_waiting(backlog), had = wf_backlog_waiting(before);
        bool wanted = weft_load_relaxed(&watch_of(mover)->wants_help);
        bool neglected = had > 0 && wf_backlog_landed_between(before, backlog) == 0;
        if ((wanted || neglected || waiting >= LONG_BACKLOG) && launch(mover, &err) != WF_OK) {
            wf_log(WF_LOG_ALWAYS, request->rank,
                   "from now on kernels' puts are slower, and land only while a kernel waits for a "
                   "peer, because %s",
                   err.what);
            break;
        }
        if (!neglected) {
            neglected_ns = wf_now_ns();
        } else if (neglected_ns && wf_now_ns() - neglected_ns > BLOCKED_NS) {
            warn_of_blockage(mover, waiting);
            neglected_ns = 0;
        }
        if (wanted || backlog != before)
            active_ns = wf_now_ns();
        before = backlog;
        bool needed = waiting || atomic_load_explicit(request->users, memory_order_relaxed) > 0;
        struct timespec until =
            wf_wall_deadline(needed ? wf_nap_ns(wf_now_ns() - active_ns) : WF_SLEEP_NS);
        sem_timedwait(&mover->alarm, &until);
    }
    return NULL;
}

static void free_mover(struct wf_mover *mover)
{
    if (mover->ended)
        WF_CU_CODE(cuEventDestroy, mover->ended);
    if (mover->stream)
        WF_CU_CODE(cuStreamDestroy, mover->stream);
    sem_destroy(&mover->alarm);
    free(mover);
}

static enum wf_cause start(struct wf_mover *mover, struct wf_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_exit);
    WF_TRY(WF_CU(err, cuStreamCreateWithPriority, &mover->stream, WF_CU_STREAM_NON_BLOCKING,
                 HIGHEST_PRIORITY));
    WF_TRY(WF_CU(err, cuEventCreate, &mover->ended, WF_CU_EVENT_DISABLE_TIMING));
    return wf_thread_start(&mover->thread, "weft-mover", run, mover, err);
}

enum wf_cause wf_mover_create(const struct wf_mover_request *request, struct wf_mover **out,
                              struct wf_error *err)
{
    struct wf_mover *mover = calloc(1, sizeof *mover);
    if (!mover)
        return wf_fail_memory(err, "the state of the mover");
    mover->request = *request;
    sem_init(&mover->alarm, 0, 0);
    if (start(mover, err) != WF_OK) {
        free_mover(mover);
        return err->cause;
    }
    *out = mover;
    return WF_OK;
}

void wf_mover_wake(struct wf_mover *mover)
{
    if (mover)
        sem_post(&mover->alarm);
}

void wf_mover_destroy(struct wf_mover *mover, bool lost)
{
    if (!mover)
        return;
    atomic_store_explicit(&mover->stopping, true, memory_order_relaxed);
    wf_mover_wake(mover);
    pthread_join(mover->thread, NULL);
    if (lost) {
        mover->ended = NULL;
        mover->stream = NULL;
    } else {
        WF_CU_CODE(cuStreamSynchronize, mover->stream);
    }
    free_mover(mover);
}
