/* shmem/wait.h: how a PE waits: by cpu/wait.h, saying for whom, and ending the job if it is in
 * vain. */
#pragma once
#include "cpu/wait.h"
#include "shmem/pe.h"

#define WF_ANY_PE (-1)

/* Set `call`, and for a wait on symmetric memory the two places. Zero the rest. */
struct wf_pe_wait {
    const char *call;
    uint64_t from, to;
    uint64_t finalizers; /* the PEs known to be finalizing, as of before the latest poll */
    struct wf_cpu_wait wait;
    struct wf_vigil vigil;
};

/* After each poll in vain. The caller ends with wf_cpu_wait_end. */
void wf_pe_wait_idle(struct wf_pe_wait *wait, int pe);

/* The part of that which follows a look, for a wait that sleeps by itself. *finalizers is as above.
 */
void wf_pe_await(const char *call, uint64_t *finalizers, const struct wf_vigil *vigil, int pe);

/* After a test that failed, which the program may well repeat. */
void wf_pe_give_way(void);
