/* shmem/life.h: joining the launcher's job, and leaving it. One thread at a time calls these. */
#pragma once
#include "shmem/pe.h"

/* Collective. `threads` says that this PE may make calls from several. A failure has been logged,
 * and the peers have been told. */
enum wf_cause wf_pe_start(const struct wf_settings *settings, bool threads, struct wf_error *err);

/* Collective. Waits for all PEs, and frees the heap, the teams and the contexts. */
void wf_pe_stop(const char *call);

/* For a process that is exiting: waits for all PEs, and frees nothing. Unless `patient`, it ends
 * the job if they take more than a few seconds. */
void wf_pe_stop_at_exit(bool patient);
