/* cpu/wait.h: the one way in which the host waits for peers. It spins briefly, yields for a while,
 * and then sleeps on a doorbell, which is a word of shared memory.
 *
 * The caller polls, and calls wf_cpu_wait_idle after each poll in vain. When that says so, it looks
 * at its status page (proto/status.h), and calls wf_cpu_wait_sleep unless there is news. */
#pragma once
#include "base/portable.h"

/* Starts as zeros. */
struct wf_cpu_wait {
    unsigned polls;    /* in vain, in a row */
    uint64_t since_ns; /* when the spinning ended */
    uint64_t now_ns;   /* as of the latest wf_cpu_wait_idle after that */
    uint32_t *armed;   /* the doorbell, once a sleep is being prepared */
};

#define WF_SPINS 64 /* some microseconds: a running peer answers within them */

/* One spin. */
WF_INLINE void wf_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* True when it is time to look and sleep. A `crowded` wait does not spin. */
bool wf_cpu_wait_idle(struct wf_cpu_wait *wait, uint32_t *doorbell, bool crowded);

/* `rung` says that all news comes with a ring. If not, the sleep is short beside the wait's age. */
void wf_cpu_wait_sleep(struct wf_cpu_wait *wait, bool rung);

/* Instead, for news that comes with a ring, while other hosts may be held up by what they have sent
 * and this rank has yet to receive. */
void wf_cpu_wait_beside_network(struct wf_cpu_wait *wait);

/* Instead, for news from another host. No ring ends this sleep, so it is short beside the wait's
 * age; and shorter still unless the wait is for that network `alone`. */
struct wf_net;
void wf_cpu_wait_on_network(struct wf_cpu_wait *wait, struct wf_net *net, bool alone);

/* Ends the wait, which can then be used again. */
static inline void wf_cpu_wait_end(struct wf_cpu_wait *wait)
{
    if (wait->armed)
        __atomic_store_n(wait->armed, 0, __ATOMIC_RELAXED);
    *wait = (struct wf_cpu_wait){ 0 };
}

static inline bool wf_doorbell_is_armed(const uint32_t *doorbell)
{
    return __atomic_load_n(doorbell, __ATOMIC_RELAXED);
}

/* Wakes those that sleep on it. After a wf_fence, which pairs with the one in wf_cpu_wait_idle,
 * either a sleeper's last poll sees the news or this sees its doorbell armed. */
void wf_doorbell_ring(uint32_t *doorbell);
