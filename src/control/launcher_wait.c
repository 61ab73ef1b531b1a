/* control/launcher_wait.c: waits that end, also for calls that may never return. */
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "control/launcher_parts.h"

#define LOOK_NS (50 * WF_MS)
#define STOPPED_NS (2 * WF_SECOND) /* between two looks: the process cannot have been running */

struct wf_launch_vigil wf_launch_vigil_start(const struct wf_launch_patience *patience, int rank)
{
    return (struct wf_launch_vigil){ patience, rank, 0, wf_now_ns(), WF_FIRST_WARNING_NS };
}

enum wf_cause wf_launch_vigil_keep(struct wf_launch_vigil *vigil, const struct wf_error *late,
                                   struct wf_error *err)
{
    const struct wf_launch_patience *patience = vigil->patience;
    uint64_t now_ns = wf_now_ns();
    vigil->age_ns += wf_min(now_ns - vigil->looked_ns, STOPPED_NS);
    vigil->looked_ns = now_ns;
    if (patience->check)
        WF_TRY(patience->check(patience->context, err));
    double age_s = (double)vigil->age_ns / WF_SECOND;
    if (vigil->age_ns / WF_MS >= patience->timeout_ms) {
        char advice[sizeof late->advice];
        snprintf(advice, sizeof advice, "%.150s; %s is the limit", late->advice, patience->limit);
        return wf_fail(err, late->cause, late->rank, advice, "after %.1f s, %s", age_s, late->what);
    }
    if (vigil->age_ns >= vigil->warning_ns) {
        wf_log(WF_LOG_ALWAYS, vigil->rank, "after %.0f s, %s; %s", age_s, late->what, late->advice);
        vigil->warning_ns *= 3;
    }
    return WF_OK;
}

struct errand {
    atomic_bool left; /* by the thread or by the caller; the second to leave frees it */
    enum wf_cause (*run)(void *data, struct wf_error *err);
    enum wf_cause cause;
    struct wf_error error;
    alignas(max_align_t) unsigned char data[];
};

static void leave(struct errand *errand)
{
    /* Acquire and release: the free comes after all that the other side did. */
    if (atomic_exchange_explicit(&errand->left, true, memory_order_acq_rel))
        free(errand);
}

static void *run_errand(void *pointer)
{
    struct errand *errand = pointer;
    errand->cause = errand->run(errand->data, &errand->error);
    leave(errand);
    return NULL;
}

enum wf_cause wf_launch_vigil_run(struct wf_launch_vigil *vigil, const struct wf_error *late,
                                  enum wf_cause (*run)(void *data, struct wf_error *err),
                                  void *data, size_t bytes, struct wf_error *err)
{
    pthread_t thread;
    struct errand *errand = calloc(1, sizeof *errand + bytes);
    if (!errand)
        return wf_fail_memory(err, "a call to the launcher");
    errand->run = run;
    memcpy(errand->data, data, bytes);
    enum wf_cause cause = wf_thread_start(&thread, "weft-launcher", run_errand, errand, err);
    while (cause == WF_OK) {
        struct timespec deadline = wf_wall_deadline(LOOK_NS);
        if (pthread_timedjoin_np(thread, NULL, &deadline) == 0) {
            memcpy(data, errand->data, bytes);
            if ((cause = errand->cause) != WF_OK)
                *err = errand->error;
            break;
        }
        if (wf_launch_vigil_keep(vigil, late, err) != WF_OK) {
            pthread_detach(thread);
            leave(errand);
            return err->cause;
        }
    }
    free(errand);
    return cause;
}
