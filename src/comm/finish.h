/* comm/finish.h: ending a communicator. None of these waits for a peer's own ending, for a graph,
 * or for another communicator's kernels. The caller holds a reference. */
#pragma once
#include "comm/comm.h"

/* These two add a job to the thread's open group. Both wait for this rank's issued work. On a
 * failed communicator the first gives the error, and the second acts as wf_comm_abort. */
enum wf_cause wf_comm_finalize(struct wf_comm *comm, struct wf_error *err);
enum wf_cause wf_comm_destroy(struct wf_comm *comm, struct wf_error *err);

/* From any thread, at any moment. Returns in bounded time. */
void wf_comm_abort(struct wf_comm *comm);
