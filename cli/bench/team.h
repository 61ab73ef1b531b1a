/* bench/team.h: how the ranks of a benchmark talk without the libraries that they are timing. */
#pragma once
#include "job.h"

struct wf_team {
    int rank, ranks;
    int sockets[WF_MAX_RANKS]; /* rank 0 has one for each other rank; those have [0] */
};

/* Collective. Meets the ranks that RANK, WORLD_SIZE and MASTER_PORT describe, on this machine. It
 * waits with no deadline of its own. The team lasts as long as the process. */
enum wf_cause wf_team_join(struct wf_team *team, struct wf_error *err);

/* All of these are collective, and fail if a rank has exited. */

/* `all` has room for `bytes` from each rank. */
enum wf_cause wf_team_gather(struct wf_team *team, const void *mine, void *all, size_t bytes,
                             struct wf_error *err);
enum wf_cause wf_team_broadcast(struct wf_team *team, void *data, size_t bytes,
                                struct wf_error *err);
enum wf_cause wf_team_max(struct wf_team *team, double *value, struct wf_error *err);
enum wf_cause wf_team_barrier(struct wf_team *team, struct wf_error *err);
