/* control/lock.c: the one lock of control/, and waiting without it. */
#include "base/clock.h"
#include "control/control.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void wf_control_lock(void)
{
    pthread_mutex_lock(&lock);
}

void wf_control_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

bool wf_control_lock_within(uint64_t timeout_ns)
{
    struct timespec until = wf_wall_deadline(timeout_ns);
    return pthread_mutex_timedlock(&lock, &until) == 0;
}

void wf_control_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void wf_control_wait(pthread_cond_t *condition, uint64_t timeout_ns)
{
    struct timespec until = wf_timespec(wf_now_ns() + timeout_ns);
    pthread_cond_timedwait(condition, &lock, &until);
}

void wf_control_pause(void)
{
    struct timespec pause = wf_timespec(WF_MS);
    wf_control_unlock();
    nanosleep(&pause, NULL);
    wf_control_lock();
}
