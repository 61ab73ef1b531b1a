/* diag/ending.c: last words, and ending a process whose stream is held. */
#include "diag/ending.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/control.h"
#include "diag/dump.h"

/* PyTorch reads an error, sleeps for 60 s, and then ends by itself. */
#define EXIT_UNREAD_NS (30 * WF_SECOND)
#define EXIT_READ_NS (90 * WF_SECOND)
#define LAST_WORDS_NS (250 * WF_MS) /* for those that still wait for a connection */
#define MEMORY_NS (EXIT_READ_NS + 10 * WF_SECOND)

static const char after[] = ", after an earlier failure: ";

/* Guarded by the control lock. */
static struct wf_error first_failure;
static uint64_t first_failure_ns;
static bool exiting;
static int exit_status;

static bool remembers_failure(void)
{
    return first_failure.cause != WF_OK && wf_now_ns() - first_failure_ns < MEMORY_NS;
}

void wf_ending_note_failure(const struct wf_error *cause)
{
    const char *earlier = strstr(cause->what, after);
    if (remembers_failure())
        return;
    wf_fail(&first_failure, cause->cause, cause->rank, cause->advice, "%s",
            earlier ? earlier + strlen(after) : cause->what);
    first_failure_ns = wf_now_ns();
}

void wf_ending_forget_failure(void)
{
    first_failure.cause = WF_OK;
}

void wf_ending_describe(const struct wf_monitor *monitor, const char *done, const char *advice,
                        struct wf_error *why)
{
    bool earlier = remembers_failure();
    wf_fail(why, WF_REMOTE, monitor->rank, earlier ? first_failure.advice : advice, "%s %s%s%s",
            wf_monitor_name_rank(monitor, monitor->rank).text, done, earlier ? after : "",
            earlier ? first_failure.what : "");
}

bool wf_ending_was_orderly(const struct wf_error *why)
{
    return (strstr(why->what, WF_DESTROYED) || strstr(why->what, WF_LEFT_THE_JOB)) &&
           !strstr(why->what, after);
}

bool wf_ending_was_voluntary(const struct wf_error *why)
{
    return wf_ending_was_orderly(why) ||
           ((strstr(why->what, WF_ABORTED) || strstr(why->what, WF_REVOKED)) &&
            !strstr(why->what, after));
}

static bool holds_stream(const struct wf_monitor *monitor)
{
    return monitor->started && monitor->failed && wf_load_relaxed(&monitor->status->held) &&
           !wf_load_relaxed(&monitor->status->released);
}

static void log_early_end(const struct wf_monitor *monitor)
{
    wf_log(WF_LOG_ALWAYS, monitor->rank,
           "ending the process now, since its exit would wait for a held stream: %s",
           monitor->error.what);
}

/* The exit handlers of CUDA and of frameworks wait for the GPU, and releasing the stream would let
 * queued work run on half-written data. So they are skipped. */
static void on_process_exit(int status, void *unused)
{
    bool held = false;
    (void)unused;
    if (!wf_control_lock_within(WF_SECOND))
        return;
    exiting = true;
    exit_status = status & 0xff ? status : 1;
    for (struct wf_monitor *monitor = wf_monitors(); monitor; monitor = monitor->next)
        wf_monitor_take_fault(monitor);
    for (struct wf_monitor *monitor = wf_monitors(); monitor; monitor = monitor->next) {
        struct wf_error why;
        if (holds_stream(monitor) && !held)
            log_early_end(monitor);
        held |= holds_stream(monitor);
        wf_ending_describe(monitor, "has exited", NULL, &why);
        if (remembers_failure() && status != 0)
            wf_session_leave_locked(monitor->session, &why);
    }
    exiting = !held;
    wf_control_flush(LAST_WORDS_NS);
    wf_control_unlock();
    wf_dump_settle();
    if (held) {
        fflush(NULL);
        _exit(exit_status);
    }
}

void wf_ending_go_first(void)
{
    on_exit(on_process_exit, NULL);
}

void wf_ending_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, wf_ending_go_first);
}

void wf_ending_tick(const struct wf_monitor *monitor)
{
    if (!holds_stream(monitor))
        return;
    if (exiting) {
        log_early_end(monitor);
        _exit(exit_status);
    }
    uint64_t patience_ns = monitor->error_read ? EXIT_READ_NS : EXIT_UNREAD_NS;
    if (monitor->settings->on_error != WF_ON_ERROR_EXIT ||
        wf_control_elapsed_ns(monitor->failed_ns) < patience_ns)
        return;
    wf_log(WF_LOG_ALWAYS, monitor->rank,
           "ending the process, whose stream has been held for %" PRIu64
           " s without an abort, revoke or shrink (see WEFT_ON_ERROR): %s",
           patience_ns / WF_SECOND, monitor->error.what);
    _exit(1);
}
