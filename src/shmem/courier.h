/* shmem/courier.h: sending requests to other hosts, and who drives the network meanwhile.
 *
 * Callers drive it while they send or wait, so a round trip needs no thread switch. A thread takes
 * over once they have fallen asleep or stayed away, so requests are served while the program
 * computes. All but the last two functions are only for jobs on several hosts. */
#pragma once
#include "cpu/wait.h"
#include "shmem/conduits.h"

/* Collective, and not thread-safe. Symmetric memory must exist from here to wf_courier_stop. */
enum wf_cause wf_courier_start(struct wf_error *err);

/* What is held back goes with the next wait, or a fraction of a millisecond later. */
enum wf_haste {
    WF_AT_ONCE,
    WF_SOON,  /* at once, unless it is part of a long burst */
    WF_LATER, /* once there is enough for a large packet */
};

/* Waits while there is no room. A payload is free again on return. Gives a ticket for the reply. */
uint64_t wf_courier_send(const char *call, int pe, const struct wf_request *request,
                         struct wf_local local, enum wf_haste haste);

void wf_courier_await_reply(const char *call, int pe, uint64_t ticket);

/* After each wf_cpu_wait_idle of a wait that another host may end, or with NULL after a test. */
void wf_courier_attend(const struct wf_cpu_wait *wait);

void wf_courier_complete_all(const char *call);

/* Waits until all puts, gets and atomics so far, of all threads, are complete. */
static inline void wf_courier_quiet(const char *call)
{
    if (__builtin_expect(wf_pe.spans_hosts, 0))
        wf_courier_complete_all(call);
}

/* Not thread-safe. Also after a start that failed, or none. */
void wf_courier_stop(void);
