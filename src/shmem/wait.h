/* shmem/wait.h: how a PE waits: by cpu/wait.h, saying for whom, and ending the job if it is in
 * vain. */
#pragma once
#include "cpu/wait.h"
#include "shmem/pe.h"

#define WF_ANY_PE (-1)

/* How many PEs are known to be finalizing. */
struct wf_finalizers {
    uint64_t mapped, remote;
};

/* Set `call`, and for a wait on symmetric memory the two places. Zero the rest. */
struct wf_pe_wait {
    const char *call;
    uint64_t from, to;
    uint32_t *for_service; /* the doorbell of a wait for a PE's courier, which runs to the end */
    struct wf_finalizers finalizers; /* as of before the latest poll */
    struct wf_cpu_wait wait;
    struct wf_vigil vigil;
};

/* After each poll in vain. The caller ends with wf_cpu_wait_end. */
void wf_pe_wait_idle(struct wf_pe_wait *wait, int pe);

/* The part of that which follows a look, for a wait that sleeps by itself. *finalizers is as above,
 * or NULL for a wait for service. */
void wf_pe_await(const char *call, struct wf_finalizers *finalizers, const struct wf_vigil *vigil,
                 int pe);

/* For set-up, once the hosts are known. Times the spin, which differs tenfold between processors.
 */
void wf_pe_tune_spins(void);

/* After each poll in vain of a short cut, which sets up a wait only once this gives false. A poll
 * takes the line back from a PE that is about to write it, so those after the first `eager` are
 * about one transfer apart. */
WF_INLINE bool wf_pe_spin(unsigned *polls, unsigned eager)
{
    if (*polls >= wf_pe.short_polls)
        return false;
    for (unsigned spins = (*polls)++ < eager ? 1 : wf_pe.spins_a_poll; spins > 0; spins--)
        wf_cpu_relax();
    return true;
}

/* After a test that failed, which the program may well repeat. */
void wf_pe_give_way(void);
