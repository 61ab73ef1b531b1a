/* comm/observed.h: giving a communicator its tuner, profiler and trace. */
#pragma once
#include "comm/comm.h"

/* During set-up, with the GPU's context current, and before a last gather so that a failure is one
 * on all ranks. `firsts` has the lowest rank of each rank's host, and `bans` are those of all. */
enum wf_cause wf_comm_observe(struct wf_comm *comm, const int32_t *firsts,
                              const struct wf_bans *bans, struct wf_error *err);
