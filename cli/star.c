/* star.c: rank 0 listens, and the launcher tells the others where. They greet it as they would a
 * control thread (control/dial.h), and then say who they are. */
#include "star.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/dial.h"

#define LISTENERS (1 + WF_MAX_ADDRESSES)
#define GREETING_S 2 /* which a stranger can cost */

union note {
    struct wf_process process;
    unsigned char bytes[WF_ID_BYTES];
};

struct introduction {
    int32_t rank;
    uint32_t machine;
    char host[WF_HOST_BYTES];
};

static void make_blocking(int fd, int timeout_s)
{
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = timeout_s },
               sizeof(struct timeval));
}

static bool say(int fd, const void *data, size_t bytes)
{
    return send(fd, data, bytes, MSG_NOSIGNAL) == (ssize_t)bytes;
}

static bool hear(int fd, void *data, size_t bytes)
{
    return recv(fd, data, bytes, MSG_WAITALL) == (ssize_t)bytes;
}

/* Takes over `fd`. True if it is a rank that was missing. */
static bool admit(struct wf_star *star, const struct wf_process *self, int fd, bool over_tcp)
{
    struct introduction caller;
    struct wf_key pass;
    make_blocking(fd, GREETING_S);
    bool known = over_tcp
                     ? say(fd, &self->name, sizeof self->name) && hear(fd, &pass, sizeof pass) &&
                           wf_key_equal(&pass, &self->pass) && say(fd, "", 1)
                     : wf_socket_is_ours(fd);
    if (known)
        make_blocking(fd, 5 * GREETING_S);
    if (!known || !hear(fd, &caller, sizeof caller) || caller.rank < 1 ||
        caller.rank >= star->launch.ranks || star->rays[caller.rank].socket >= 0) {
        close(fd);
        return false;
    }
    struct wf_ray *ray = &star->rays[caller.rank];
    *ray = (struct wf_ray){ .socket = fd, .machine = (uint16_t)caller.machine };
    memcpy(ray->host, caller.host, sizeof ray->host - 1);
    make_blocking(fd, 0);
    return true;
}

static bool is_missing(const void *star, int rank)
{
    return rank > 0 && ((const struct wf_star *)star)->rays[rank].socket < 0;
}

static enum wf_cause await_ranks(struct wf_star *star, const struct wf_process *self,
                                 const int fds[LISTENERS], int timeout_s, struct wf_error *err)
{
    uint64_t deadline_ns = wf_now_ns() + (uint64_t)timeout_s * WF_SECOND;
    struct pollfd polls[LISTENERS];
    int joined = 1;
    for (int i = 0; i < LISTENERS; i++)
        polls[i] = (struct pollfd){ fds[i], POLLIN, 0 };
    while (joined < star->launch.ranks && wf_now_ns() < deadline_ns) {
        poll(polls, LISTENERS, 100);
        for (int i = 0; i < LISTENERS; i++) {
            int fd = polls[i].revents ? wf_socket_accept(fds[i]) : -1;
            if (fd >= 0)
                joined += admit(star, self, fd, i > 0);
            else if (polls[i].revents && errno != EAGAIN)
                return wf_fail_errno(err, "cannot accept a rank");
        }
    }
    if (joined == star->launch.ranks)
        return WF_OK;
    char missing[256];
    wf_ranks_text(missing, sizeof missing, star->launch.ranks, is_missing, star);
    return wf_fail(err, WF_REMOTE, WF_THIS_RANK,
                   "look at their output, and check that they can connect to this host",
                   "%d of %d ranks joined in %d s; missing: rank %s", joined, star->launch.ranks,
                   timeout_s, missing);
}

static enum wf_cause open_listeners(const struct wf_star *star, const struct wf_settings *settings,
                                    struct wf_process *self, int fds[LISTENERS],
                                    struct wf_error *err)
{
    struct wf_network_choice network;
    WF_TRY(wf_network_choice_read(settings, &network, err));
    WF_TRY(wf_random_fill(&self->name, sizeof self->name, err));
    WF_TRY(wf_random_fill(&self->pass, sizeof self->pass, err));
    if ((fds[0] = wf_socket_listen(&self->name)) < 0)
        return wf_fail_errno(err, "cannot listen for the other ranks");
    if (star->launch.way != WF_LAUNCH_LOCAL)
        WF_TRY(wf_endpoints_listen(&network, &self->endpoints, fds + 1, err));
    return WF_OK;
}

static enum wf_cause dial(const struct wf_process *first, int timeout_s, int *fd,
                          struct wf_error *err)
{
    struct wf_dial dial = wf_dial_make(first, false);
    uint64_t limit_ns = (uint64_t)timeout_s * WF_SECOND, age_ns;
    char why[400] = "its port is open, but it does not answer";
    while ((age_ns = wf_now_ns() - dial.since_ns) < limit_ns &&
           (*fd = wf_dial_step(&dial, age_ns > limit_ns / 2)) == WF_DIALING)
        poll(NULL, 0, 2);
    if (*fd == WF_DIAL_FAILED)
        wf_dial_explain(&dial, why, sizeof why);
    wf_dial_clear(&dial);
    return *fd >= 0 ? WF_OK
                    : wf_fail(err, WF_REMOTE, 0,
                              "check the firewall, WEFT_SOCKET_IFNAME and WEFT_PORT_RANGE",
                              "rank 0 cannot be reached: %s", why);
}

static enum wf_cause visit(struct wf_star *star, const struct wf_process *first, int timeout_s,
                           struct wf_error *err)
{
    struct introduction self = { star->launch.rank, wf_machine_hint(), "" };
    struct sockaddr_un name;
    socklen_t name_bytes = wf_socket_name(&first->name, &name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return wf_fail_errno(err, "cannot create a socket");
    if (connect(fd, (struct sockaddr *)&name, name_bytes) != 0 || !wf_socket_is_ours(fd)) {
        close(fd);
        fd = -1;
        WF_TRY(dial(first, timeout_s, &fd, err));
    }
    make_blocking(fd, 0);
    star->rays[0].socket = fd;
    wf_host_name(self.host);
    return say(fd, &self, sizeof self) ? WF_OK : wf_fail_errno(err, "cannot greet rank 0");
}

enum wf_cause wf_star_join(struct wf_star *star, int timeout_s, struct wf_error *err)
{
    struct wf_launch_patience patience = { .timeout_ms = (uint64_t)timeout_s * 1000,
                                           .limit = "--timeout" };
    struct wf_settings settings;
    union note note = { .bytes = { 0 } };
    int fds[LISTENERS];
    bool first = star->launch.rank == 0;
    memset(fds, -1, sizeof fds);
    for (int rank = 0; rank < star->launch.ranks; rank++)
        star->rays[rank] = (struct wf_ray){ .socket = -1 };
    wf_host_name(star->rays[star->launch.rank].host);
    star->rays[star->launch.rank].machine = wf_machine_hint();
    enum wf_cause cause = wf_settings_read(&settings, err);
    if (cause == WF_OK && first && star->launch.ranks > 1)
        cause = open_listeners(star, &settings, &note.process, fds, err);
    if (cause == WF_OK)
        cause =
            wf_launch_pass(&star->launch, WF_FOR_COMMAND, &settings, &patience, note.bytes, err);
    wf_launch_leave();
    if (cause == WF_OK)
        cause = first ? await_ranks(star, &note.process, fds, timeout_s, err)
                      : visit(star, &note.process, timeout_s, err);
    for (int i = 0; i < LISTENERS; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    return cause;
}

int wf_star_first_on_host(const struct wf_star *star, int rank)
{
    const struct wf_ray *ray = &star->rays[rank];
    int first = 0;
    while (star->rays[first].machine != ray->machine ||
           strcmp(star->rays[first].host, ray->host) != 0)
        first++;
    return first;
}
