/* control/launcher.h: finding the other ranks from what a launcher put in the environment. */
#pragma once
#include "control/root.h"

struct wf_launch {
    int rank, ranks, local_rank;
    struct wf_key meeting; /* names the socket at which rank 0 hands out the id */
};

/* With no launcher, gives a job of one rank. */
enum wf_cause wf_launch_read(struct wf_launch *out, struct wf_error *err);

/* Stands for the communicator's label until the id is known. */
uint64_t wf_launch_label(const struct wf_launch *launch);

/* Rank 0 opens a rendezvous, and the others wait for its id. The caller has a session open. */
enum wf_cause wf_launch_meet(const struct wf_launch *launch, uint64_t timeout_ms, struct wf_id *id,
                             struct wf_error *err);
