/* shmem/wait.c: what a long wait checks and publishes. */
#include "shmem/wait.h"

#include <sched.h>

#include "base/clock.h"
#include "shmem/courier.h"
#include "shmem/ending.h"

#define POLL_NS 45
#define MOST_SPINS_A_POLL 8
#define POLLS_BESIDE_NETWORK 16 /* which nobody looks at meanwhile */

#define HOPELESS_ADVICE "make the calls that other PEs wait for before finalizing"

/* 0, or its place in the order of the mapped or the remote PEs that are finalizing. */
static uint64_t finalizing(int pe)
{
    return wf_load_relaxed(wf_pe_is_mapped(pe) ? &wf_pe.board->pes[pe].finalizing
                                               : &wf_pe.remote_finalizing[pe]);
}

/* A PE that is finalizing does nothing more, but what it did before may show only at the next poll.
 * Acquire: pairs with the additions in life.c and request.c. */
static void check_hope(const char *call, struct wf_finalizers *finalizers, int pe)
{
    struct wf_finalizers known = *finalizers;
    *finalizers = (struct wf_finalizers){ wf_load_acquire(&wf_pe.board->finalizers),
                                          wf_load_acquire(&wf_pe.remote_finalizers) };
    if (known.mapped + known.remote == 0 || finalizing(wf_pe.me))
        return;
    if (pe == WF_ANY_PE) {
        if (known.mapped + known.remote == (uint64_t)wf_pe.count - 1 && !wf_pe.threads)
            wf_end_job(call, HOPELESS_ADVICE,
                       "the wait can never end: every other PE is finalizing or exiting");
        return;
    }
    uint64_t place = finalizing(pe);
    if (place && place <= (wf_pe_is_mapped(pe) ? known.mapped : known.remote))
        wf_end_job(call, HOPELESS_ADVICE,
                   "the wait can never end: it needs PE %d, which is finalizing or exiting", pe);
}

static void await_one(const struct wf_vigil *vigil, int pe, uint64_t errand)
{
    if (!wf_vigil_await(vigil, wf_pe.comm->monitor.status, pe, errand))
        wf_end_for_peer(pe);
}

void wf_pe_await(const char *call, struct wf_finalizers *finalizers, const struct wf_vigil *vigil,
                 int pe)
{
    uint64_t errand = wf_named_errand(call, pe == WF_ANY_PE);
    wf_heed_exit();
    if (finalizers)
        check_hope(call, finalizers, pe);
    if (pe != WF_ANY_PE)
        await_one(vigil, pe, errand);
    for (int other = 0; pe == WF_ANY_PE && other < wf_pe.count; other++)
        if (other != wf_pe.me && !finalizing(other))
            await_one(vigil, other, errand);
}

void wf_pe_wait_idle(struct wf_pe_wait *wait, int pe)
{
    struct wf_pe_board *board = &wf_pe.board->pes[wf_pe.me];
    bool was_armed = wait->wait.armed;
    bool looks = wf_cpu_wait_idle(
        &wait->wait, wait->for_service ? wait->for_service : &board->doorbell, wf_pe.crowded);
    if (wf_pe.spans_hosts)
        wf_courier_attend(&wait->wait);
    if (looks) {
        /* If the communicator has failed, the watcher ends the process. */
        wf_vigil_look(&wait->vigil, wf_pe.comm->monitor.status, wait->wait.now_ns);
        wf_pe_await(wait->call, wait->for_service ? NULL : &wait->finalizers, &wait->vigil, pe);
        wf_cpu_wait_sleep(&wait->wait, false);
    } else if (wait->wait.armed && !was_armed && !wait->for_service) {
        /* Of several threads the latest wins. The others wake by the clock. */
        wf_store_relaxed(&board->watched_from, wait->from);
        wf_store_relaxed(&board->watched_to, wait->to);
    }
}

void wf_pe_tune_spins(void)
{
    uint64_t least_ns = UINT64_MAX;
    for (int trial = 0; trial < 4; trial++) {
        uint64_t start_ns = wf_now_ns();
        for (int spin = 0; spin < WF_SPINS; spin++)
            wf_cpu_relax();
        least_ns = wf_clamp(wf_now_ns() - start_ns, 1, least_ns);
    }
    wf_pe.spins_a_poll = (unsigned)wf_clamp(
        ((uint64_t)POLL_NS * WF_SPINS + least_ns / 2) / least_ns, 1, MOST_SPINS_A_POLL);
    wf_pe.short_polls = wf_pe.spans_hosts ? POLLS_BESIDE_NETWORK : WF_SPINS;
    if (wf_pe.crowded || wf_pe.mapped == 1)
        wf_pe.short_polls = 0;
}

void wf_pe_give_way(void)
{
    if (wf_pe.spans_hosts)
        wf_courier_attend(NULL);
    if (wf_pe.crowded)
        sched_yield();
}
