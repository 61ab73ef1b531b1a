/* bench/team.c: a star of abstract Unix sockets around rank 0. */
#include "bench/team.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "command.h"

#define RETRY_MS 5

static enum wf_cause transfer(int socket, int peer, bool sending, void *data, size_t bytes,
                              struct wf_error *err)
{
    for (char *at = data; bytes > 0;) {
        ssize_t moved = sending ? send(socket, at, bytes, MSG_NOSIGNAL) : read(socket, at, bytes);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved <= 0)
            return peer < 0 ? wf_fail(err, WF_REMOTE, WF_THIS_RANK, NULL, "a rank left at once")
                            : wf_fail(err, WF_REMOTE, peer, NULL, "rank %d has left the benchmark",
                                      peer);
        at += moved;
        bytes -= (size_t)moved;
    }
    return WF_OK;
}

static bool same_user(int socket)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 && peer.uid == geteuid();
}

static enum wf_cause admit(struct wf_team *team, int listener, struct wf_error *err)
{
    int fd, rank;
    while ((fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 && !same_user(fd))
        close(fd);
    if (fd < 0)
        return wf_fail_errno(err, "cannot accept a rank");
    WF_TRY(transfer(fd, -1, false, &rank, sizeof rank, err));
    if (rank < 1 || rank >= team->ranks || team->sockets[rank] >= 0)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "check RANK, WORLD_SIZE and MASTER_PORT",
                       "an unexpected rank %d joined a benchmark of %d", rank, team->ranks);
    team->sockets[rank] = fd;
    return WF_OK;
}

static enum wf_cause host(struct wf_team *team, int fd, const struct sockaddr_un *address,
                          struct wf_error *err)
{
    enum wf_cause cause = WF_OK;
    if (bind(fd, (const struct sockaddr *)address, sizeof *address) != 0 ||
        listen(fd, team->ranks) != 0)
        cause = wf_fail_errno(err, "cannot listen on @%s", address->sun_path + 1);
    for (int joined = 1; cause == WF_OK && joined < team->ranks; joined++)
        cause = admit(team, fd, err);
    close(fd);
    return cause;
}

static enum wf_cause visit(struct wf_team *team, int fd, const struct sockaddr_un *address,
                           struct wf_error *err)
{
    team->sockets[0] = fd;
    while (connect(fd, (const struct sockaddr *)address, sizeof *address) != 0) {
        if (errno != ECONNREFUSED && errno != EINTR)
            return wf_fail_errno(err, "cannot reach rank 0");
        struct timespec pause = wf_timespec(RETRY_MS * WF_MS);
        nanosleep(&pause, NULL);
    }
    if (!same_user(fd))
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "choose another MASTER_PORT",
                       "another user holds @%s", address->sun_path + 1);
    return transfer(fd, 0, true, &team->rank, sizeof team->rank, err);
}

static enum wf_cause read_variable(const char *name, int low, int high, int *value,
                                   struct wf_error *err)
{
    const char *text = getenv(name);
    return wf_option_integer(name, text ? text : "", low, high, value, err);
}

enum wf_cause wf_team_join(struct wf_team *team, struct wf_error *err)
{
    int port;
    WF_TRY(read_variable("WORLD_SIZE", 1, WF_MAX_RANKS, &team->ranks, err));
    WF_TRY(read_variable("RANK", 0, team->ranks - 1, &team->rank, err));
    WF_TRY(read_variable("MASTER_PORT", 1, UINT16_MAX, &port, err));
    for (int rank = 0; rank < team->ranks; rank++)
        team->sockets[rank] = -1;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "weft-bench-%d", port);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return wf_fail_errno(err, "cannot create a socket");
    return team->rank == 0 ? host(team, fd, &address, err) : visit(team, fd, &address, err);
}

enum wf_cause wf_team_broadcast(struct wf_team *team, void *data, size_t bytes,
                                struct wf_error *err)
{
    if (team->rank != 0)
        return transfer(team->sockets[0], 0, false, data, bytes, err);
    for (int peer = 1; peer < team->ranks; peer++)
        WF_TRY(transfer(team->sockets[peer], peer, true, data, bytes, err));
    return WF_OK;
}

enum wf_cause wf_team_gather(struct wf_team *team, const void *mine, void *all, size_t bytes,
                             struct wf_error *err)
{
    memcpy(all, mine, bytes);
    if (team->rank != 0)
        WF_TRY(transfer(team->sockets[0], 0, true, all, bytes, err));
    for (int peer = 1; team->rank == 0 && peer < team->ranks; peer++)
        WF_TRY(transfer(team->sockets[peer], peer, false, (char *)all + (size_t)peer * bytes, bytes,
                        err));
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
