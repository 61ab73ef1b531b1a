/* comm/short_path.h: a small collective on the CPU outside any group, which needs no batch. */
#pragma once
#include "comm/batch.h"

bool wf_short_path_suits(struct wf_comm *comm, const struct wf_call *call);

/* Runs the call that has just been found to suit. */
enum wf_cause wf_short_path_run(struct wf_comm *comm, const struct wf_call *call,
                                struct wf_error *err);
