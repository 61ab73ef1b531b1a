/* shmem/wait.c: what a long wait checks and publishes. */
#include "shmem/wait.h"

#include <sched.h>

#include "shmem/ending.h"

#define HOPELESS_ADVICE "make the calls that other PEs wait for before finalizing"

/* A PE that is finalizing does nothing more, but what it did before may show only at the next poll.
 * Acquire: pairs with the addition in life.c. */
static void check_hope(const char *call, uint64_t *finalizers, int pe)
{
    uint64_t known = *finalizers;
    *finalizers = wf_load_acquire(&wf_pe.board->finalizers);
    if (known == 0 || wf_load_relaxed(&wf_pe.board->pes[wf_pe.me].finalizing))
        return;
    if (pe == WF_ANY_PE) {
        if (known == (uint64_t)wf_pe.count - 1 && !wf_pe.threads)
            wf_end_job(call, HOPELESS_ADVICE,
                       "the wait can never end: every other PE is finalizing or exiting");
        return;
    }
    uint64_t place = wf_load_relaxed(&wf_pe.board->pes[pe].finalizing);
    if (place && place <= known)
        wf_end_job(call, HOPELESS_ADVICE,
                   "the wait can never end: it needs PE %d, which is finalizing or exiting", pe);
}

static void await_one(const struct wf_vigil *vigil, int pe, uint64_t errand)
{
    if (!wf_vigil_await(vigil, wf_pe.comm->monitor.status, pe, errand))
        wf_end_for_peer(pe);
}

void wf_pe_await(const char *call, uint64_t *finalizers, const struct wf_vigil *vigil, int pe)
{
    uint64_t errand = wf_named_errand(call, pe == WF_ANY_PE);
    wf_heed_exit();
    check_hope(call, finalizers, pe);
    if (pe != WF_ANY_PE)
        await_one(vigil, pe, errand);
    for (int other = 0; pe == WF_ANY_PE && other < wf_pe.count; other++)
        if (other != wf_pe.me && !wf_load_relaxed(&wf_pe.board->pes[other].finalizing))
            await_one(vigil, other, errand);
}

void wf_pe_wait_idle(struct wf_pe_wait *wait, int pe)
{
    struct wf_pe_board *board = &wf_pe.board->pes[wf_pe.me];
    bool was_armed = wait->wait.armed;
    if (wf_cpu_wait_idle(&wait->wait, &board->doorbell, wf_pe.comm->cpu.crowded)) {
        /* If the communicator has failed, the watcher ends the process. */
        wf_vigil_look(&wait->vigil, wf_pe.comm->monitor.status, wait->wait.now_ns);
        wf_pe_await(wait->call, &wait->finalizers, &wait->vigil, pe);
        wf_cpu_wait_sleep(&wait->wait, false);
    } else if (wait->wait.armed && !was_armed) {
        /* Of several threads the latest wins. The others wake by the clock. */
        wf_store_relaxed(&board->watched_from, wait->from);
        wf_store_relaxed(&board->watched_to, wait->to);
    }
}

void wf_pe_give_way(void)
{
    if (wf_pe.comm->cpu.crowded)
        sched_yield();
}
