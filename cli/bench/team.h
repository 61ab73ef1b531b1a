/* bench/team.h: how the ranks of a benchmark talk without the libraries that they are timing. */
#pragma once
#include "job.h"
#include "star.h"

struct wf_team {
    int rank, ranks;
    int hosts; /* only rank 0 knows */
    struct wf_star star;
};

/* Collective, and waits as wf_star_join does. The team lasts as long as the process. */
enum wf_cause wf_team_join(struct wf_team *team, const struct wf_launch *launch, int timeout_s,
                           struct wf_error *err);

/* All of these are collective, and fail if a rank has exited. */

/* `all` has room for `bytes` from each rank. */
enum wf_cause wf_team_gather(struct wf_team *team, const void *mine, void *all, size_t bytes,
                             struct wf_error *err);
enum wf_cause wf_team_broadcast(struct wf_team *team, void *data, size_t bytes,
                                struct wf_error *err);
enum wf_cause wf_team_max(struct wf_team *team, double *value, struct wf_error *err);
enum wf_cause wf_team_barrier(struct wf_team *team, struct wf_error *err);
