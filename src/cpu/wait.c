/* cpu/wait.c: spinning, yielding and sleeping. */
#include "cpu/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/net.h"
#include "proto/atomic.h"

#define YIELD_NS (100 * WF_US) /* several times what a sleep and a wake-up cost */
#define SLEEP_NS (100 * WF_MS) /* only to keep the status page fresh */
#define UNRUNG_SLEEP_NS (2 * WF_MS)
#define NETWORK_SLEEP_NS (20 * WF_MS)

bool wf_cpu_wait_idle(struct wf_cpu_wait *wait, uint32_t *doorbell, bool crowded)
{
    if (wait->polls++ < WF_SPINS && !crowded) {
        wf_cpu_relax();
        return false;
    }
    wait->now_ns = wf_now_ns();
    if (!wait->since_ns)
        wait->since_ns = wait->now_ns;
    if (wait->now_ns - wait->since_ns < YIELD_NS) {
        sched_yield();
        return false;
    }
    if (wait->armed)
        return true;
    wait->armed = doorbell;
    __atomic_store_n(doorbell, 1, __ATOMIC_RELAXED);
    wf_fence();
    return false;
}

static void sleep_on_doorbell(struct wf_cpu_wait *wait, uint64_t timeout_ns)
{
    struct timespec timeout = wf_timespec(timeout_ns);
    syscall(SYS_futex, wait->armed, FUTEX_WAIT, 1, &timeout, NULL, 0);
    __atomic_store_n(wait->armed, 0, __ATOMIC_RELAXED);
    wait->armed = NULL;
}

static uint64_t short_beside_age_ns(const struct wf_cpu_wait *wait, uint64_t most_ns)
{
    return wf_min((wait->now_ns - wait->since_ns) / 8, most_ns);
}

void wf_cpu_wait_sleep(struct wf_cpu_wait *wait, bool rung)
{
    sleep_on_doorbell(wait, rung ? SLEEP_NS : short_beside_age_ns(wait, UNRUNG_SLEEP_NS));
}

void wf_cpu_wait_beside_network(struct wf_cpu_wait *wait)
{
    sleep_on_doorbell(wait, wf_max(short_beside_age_ns(wait, NETWORK_SLEEP_NS), UNRUNG_SLEEP_NS));
}

void wf_cpu_wait_on_network(struct wf_cpu_wait *wait, struct wf_net *net, bool alone)
{
    __atomic_store_n(wait->armed, 0, __ATOMIC_RELAXED);
    wait->armed = NULL;
    wf_net_sleep(net, short_beside_age_ns(wait, alone ? NETWORK_SLEEP_NS : UNRUNG_SLEEP_NS));
}

void wf_doorbell_ring(uint32_t *doorbell)
{
    if (wf_doorbell_is_armed(doorbell) && __atomic_exchange_n(doorbell, 0, __ATOMIC_RELAXED))
        syscall(SYS_futex, doorbell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
