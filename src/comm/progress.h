/* comm/progress.h: how far a communicator's work has come. The caller holds a reference. */
#pragma once
#include "base/clock.h"
#include "comm/comm.h"

/* How long work that was told to stop is given to do so, by an abort or a revoke, and before a
 * recovery. A kernel that is queued behind other work takes longer, and is left to end later. */
#define WF_STOP_PATIENCE_NS (100 * WF_MS)
#define WF_RECOVERY_PATIENCE_NS (2 * WF_SECOND)

/* Never blocks. An error means that the GPU itself has failed, and then *idle is set too. */
enum wf_cause wf_comm_poll(struct wf_comm *comm, bool *idle, struct wf_error *err);

bool wf_comm_has_lost_context(const struct wf_comm *comm);

/* Waits until the issued work has ended, or the communicator has an error. */
enum wf_cause wf_comm_await_work(struct wf_comm *comm, struct wf_error *err);

/* Each waits for at most `patience_ns`: until the issued work has ended, errors or not; and until
 * no job runs in the background. */
void wf_comm_quiesce(struct wf_comm *comm, uint64_t patience_ns);
void wf_comm_await_jobs(struct wf_comm *comm, uint64_t patience_ns);

/* Waits until only jobs that recover are left, or the communicator is aborted. A cancelled job may
 * be inside the driver, and the peers that wait for the recovery then name that call. */
enum wf_cause wf_comm_await_cancelled_jobs(struct wf_comm *comm, struct wf_error *err);

/* The `sample` of a communicator's monitor. */
bool wf_comm_sample(struct wf_monitor *monitor);

/* A sample that outlasts the program's last reference would leave the memory to a later call. */
void wf_comm_await_sample(struct wf_comm *comm);
