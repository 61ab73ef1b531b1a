/* gpu/launch.h: queueing a group's work as one kernel for each communicator. */
#pragma once
#include "gpu/engine.h"

/* The caller sets `engine`, `witness`, `work` and the turn's streams (at least one), and zeroes the
 * rest. */
struct wf_gpu_task {
    struct wf_gpu_engine *engine;
    struct wf_witness *witness;
    struct wf_work work;
    struct wf_turn turn;
};

/* Waits for nothing, and leaves the current context as it was. A group that is refused for its
 * streams has launched nothing. */
enum wf_cause wf_gpu_launch(struct wf_gpu_task *tasks, size_t count, struct wf_error *err);
