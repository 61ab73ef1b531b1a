/* base/clock.h: the monotonic clock. */
#pragma once
#include <stdint.h>
#include <time.h>

#define WF_US ((uint64_t)1000)
#define WF_MS (1000 * WF_US)
#define WF_SECOND (1000 * WF_MS)

static inline uint64_t wf_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * WF_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec wf_timespec(uint64_t ns)
{
    return (struct timespec){ .tv_sec = (time_t)(ns / WF_SECOND),
                              .tv_nsec = (long)(ns % WF_SECOND) };
}

/* For the waits of libc that know only the wall clock. */
static inline struct timespec wf_wall_deadline(uint64_t timeout_ns)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return wf_timespec((uint64_t)now.tv_sec * WF_SECOND + (uint64_t)now.tv_nsec + timeout_ns);
}
