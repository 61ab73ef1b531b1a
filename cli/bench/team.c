/* bench/team.c: exchanges through rank 0. */
#include "bench/team.h"

#include <string.h>
#include <unistd.h>

static enum wf_cause transfer(const struct wf_team *team, int peer, bool sending, void *data,
                              size_t bytes, struct wf_error *err)
{
    int socket = team->star.rays[peer].socket;
    for (char *at = data; bytes > 0;) {
        ssize_t moved = sending ? send(socket, at, bytes, MSG_NOSIGNAL) : read(socket, at, bytes);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved <= 0)
            return wf_fail(err, WF_REMOTE, peer, NULL, "rank %d has left the benchmark", peer);
        at += moved;
        bytes -= (size_t)moved;
    }
    return WF_OK;
}

enum wf_cause wf_team_join(struct wf_team *team, const struct wf_launch *launch, int timeout_s,
                           struct wf_error *err)
{
    team->rank = launch->rank;
    team->ranks = launch->ranks;
    team->star.launch = *launch;
    WF_TRY(wf_star_join(&team->star, timeout_s, err));
    for (int rank = 0; team->rank == 0 && rank < team->ranks; rank++)
        team->hosts += wf_star_first_on_host(&team->star, rank) == rank;
    return WF_OK;
}

enum wf_cause wf_team_broadcast(struct wf_team *team, void *data, size_t bytes,
                                struct wf_error *err)
{
    if (team->rank != 0)
        return transfer(team, 0, false, data, bytes, err);
    for (int peer = 1; peer < team->ranks; peer++)
        WF_TRY(transfer(team, peer, true, data, bytes, err));
    return WF_OK;
}

enum wf_cause wf_team_gather(struct wf_team *team, const void *mine, void *all, size_t bytes,
                             struct wf_error *err)
{
    memcpy(all, mine, bytes);
    if (team->rank != 0)
        WF_TRY(transfer(team, 0, true, all, bytes, err));
    for (int peer = 1; team->rank == 0 && peer < team->ranks; peer++)
        WF_TRY(transfer(team, peer, false, (char *)all + (size_t)peer * bytes, bytes, err));
    return wf_team_broadcast(team, all, (size_t)team->ranks * bytes, err);
}

enum wf_cause wf_team_max(struct wf_team *team, double *value, struct wf_error *err)
{
    double all[WF_MAX_RANKS];
    WF_TRY(wf_team_gather(team, value, all, sizeof *value, err));
    for (int rank = 0; rank < team->ranks; rank++)
        if (all[rank] > *value)
            *value = all[rank];
    return WF_OK;
}

enum wf_cause wf_team_barrier(struct wf_team *team, struct wf_error *err)
{
    double nothing = 0;
    return wf_team_max(team, &nothing, err);
}
