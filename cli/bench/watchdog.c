/* bench/watchdog.c: a thread that sleeps until the current step's deadline. */
#include "bench/watchdog.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/thread.h"

static struct {
    int limit_s;
    void (*expire)(const struct wf_error *, void *);
    void *context;
    pthread_mutex_t lock; /* guards what follows */
    uint64_t deadline_ns; /* only ever moves later, so the thread needs no waking */
    char step[384];
} dog = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void *watch(void *unused)
{
    pthread_mutex_lock(&dog.lock);
    while (wf_now_ns() < dog.deadline_ns) {
        struct timespec deadline = wf_timespec(dog.deadline_ns);
        pthread_mutex_unlock(&dog.lock);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
        pthread_mutex_lock(&dog.lock);
    }
    struct wf_error err;
    wf_fail(&err, WF_SYSTEM, WF_THIS_RANK, "raise --timeout if this is no hang",
            "gave up after %d s of %s", dog.limit_s, dog.step);
    dog.expire(&err, dog.context);
    return unused;
}

enum wf_cause wf_watchdog_start(int limit_s, void (*expire)(const struct wf_error *, void *),
                                void *context, struct wf_error *err)
{
    dog.limit_s = limit_s;
    dog.expire = expire;
    dog.context = context;
    wf_watchdog_step("starting");
    pthread_t thread;
    WF_TRY(wf_thread_start(&thread, "weft-watchdog", watch, NULL, err));
    pthread_detach(thread);
    return WF_OK;
}

void wf_watchdog_step(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&dog.lock);
    dog.deadline_ns = wf_now_ns() + (uint64_t)dog.limit_s * WF_SECOND;
    vsnprintf(dog.step, sizeof dog.step, format, arguments);
    pthread_mutex_unlock(&dog.lock);
    va_end(arguments);
}
