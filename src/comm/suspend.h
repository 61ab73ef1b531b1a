/* comm/suspend.h: giving a communicator's memory back for a while. The caller holds a reference. */
#pragma once
#include "comm/comm.h"

/* Both are collective, and add a job to the thread's open group. Suspending first waits for the
 * issued work. A resume that fails leaves the communicator suspended. */
enum wf_cause wf_comm_suspend(struct wf_comm *comm, struct wf_error *err);
enum wf_cause wf_comm_resume(struct wf_comm *comm, struct wf_error *err);

/* Of the memory of the communicator's device. The sum is the same whether it is suspended or not.
 */
struct wf_memory_use {
    uint64_t releasable_bytes, lasting_bytes;
};

struct wf_memory_use wf_comm_memory_use(const struct wf_comm *comm);
