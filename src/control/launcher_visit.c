/* control/launcher_visit.c: fetching the note from rank 0, which may not be there yet. All places
 * where it may be are tried side by side, again and again. */
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/launcher_parts.h"

#define MAX_ATTEMPTS (WF_MAX_ADDRESSES * WF_MEETING_PORTS)
#define STAGGER_NS (20 * WF_MS)     /* between ports: rank 0 nearly always has the first */
#define SILENCE_NS (10 * WF_SECOND) /* after which an attempt starts anew */
#define LOOK_MS 100

/* Beside real values of errno. */
#define STRANGER EPROTO
#define NOT_YET EAGAIN
#define WRONG_SECRET EKEYREJECTED

struct attempt {
    union wf_socket_address address;
    int fd, code;    /* how the latest try ended */
    uint64_t due_ns; /* the next try */
    size_t got;
    unsigned char heard[sizeof(struct wf_greeting) + WF_ID_BYTES];
};

struct lookup {
    char host[256];
    int code, count;
    union wf_socket_address addresses[WF_MAX_ADDRESSES];
};

static enum wf_cause look_up(void *data, struct wf_error *err)
{
    struct lookup *lookup = data;
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found = NULL;
    (void)err;
    lookup->code = getaddrinfo(lookup->host, NULL, &hints, &found);
    for (struct addrinfo *at = found; at && lookup->count < WF_MAX_ADDRESSES; at = at->ai_next)
        if (at->ai_addrlen <= sizeof *lookup->addresses)
            memcpy(&lookup->addresses[lookup->count++], at->ai_addr, at->ai_addrlen);
    if (found)
        freeaddrinfo(found);
    return WF_OK;
}

/* The name of a container may come into being only with the container. */
static enum wf_cause resolve(struct lookup *lookup, struct wf_launch_vigil *vigil,
                             struct wf_error *err)
{
    static const char advice[] = "correct the name or /etc/hosts, or set NCCL_COMM_ID=ADDRESS:PORT";
    struct wf_error late;
    lookup->count = wf_launch_literal(lookup->host, lookup->addresses);
    while (lookup->count == 0) {
        wf_fail(&late, WF_SYSTEM, WF_THIS_RANK, advice,
                "\"%s\", the host of rank 0, does not resolve: %s", lookup->host,
                lookup->code ? gai_strerror(lookup->code) : "the resolver is silent");
        for (int looks = 0; lookup->code && looks < 1000 / LOOK_MS; looks++) {
            WF_TRY(wf_launch_vigil_keep(vigil, &late, err));
            poll(NULL, 0, LOOK_MS);
        }
        WF_TRY(wf_launch_vigil_run(vigil, &late, look_up, lookup, sizeof *lookup, err));
    }
    return WF_OK;
}

static void end(struct attempt *attempt, int code, const struct wf_launch_vigil *vigil)
{
    if (attempt->fd >= 0)
        close(attempt->fd);
    attempt->fd = -1;
    attempt->code = code;
    attempt->due_ns =
        wf_now_ns() + (code == STRANGER ? WF_SECOND : wf_min(WF_MS + vigil->age_ns / 8, WF_SECOND));
}

static void start(struct attempt *attempt, const struct wf_meeting *meeting,
                  const struct wf_launch_vigil *vigil)
{
    struct sockaddr_un name;
    bool local = meeting->launch.way == WF_LAUNCH_LOCAL;
    const struct sockaddr *to = local ? (struct sockaddr *)&name : &attempt->address.any;
    socklen_t bytes =
        local ? wf_socket_name(&meeting->name, &name) : wf_socket_address_bytes(&attempt->address);
    attempt->fd = socket(to->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    attempt->got = 0;
    attempt->due_ns = wf_now_ns() + SILENCE_NS;
    if (attempt->fd >= 0) /* The kernel may give it the very port that rank 0 is about to take. */
        setsockopt(attempt->fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    if (attempt->fd < 0 || (connect(attempt->fd, to, bytes) != 0 && errno != EINPROGRESS))
        end(attempt, errno, vigil);
    else if (local && !wf_socket_is_ours(attempt->fd))
        end(attempt, STRANGER, vigil);
}

/* True once it has the note. */
static bool advance(struct attempt *attempt, const struct wf_meeting *meeting,
                    const struct wf_launch_vigil *vigil)
{
    const size_t greeting_bytes = sizeof meeting->greeting;
    size_t had = attempt->got, goal = had < greeting_bytes ? greeting_bytes : sizeof attempt->heard;
    ssize_t got = recv(attempt->fd, attempt->heard + had, goal - had, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got <= 0)
        end(attempt,
            had == greeting_bytes + 1 ? WRONG_SECRET
            : had >= greeting_bytes   ? NOT_YET
            : got < 0                 ? errno
                                      : ECONNRESET,
            vigil);
    else if ((attempt->got += (size_t)got) != greeting_bytes)
        return attempt->got == sizeof attempt->heard;
    else if (memcmp(attempt->heard, &meeting->greeting, greeting_bytes) != 0)
        end(attempt, STRANGER, vigil);
    else
        wf_socket_send(attempt->fd, &meeting->asking, sizeof meeting->asking, -1);
    return false;
}

/* Speaks of the attempt that reached rank 0, or else of the first. */
static struct wf_error describe(const struct wf_meeting *meeting, const struct attempt *attempts,
                                int count)
{
    struct wf_error late;
    const struct attempt *shown = attempts;
    char buffer[64];
    for (int i = 0; i < count; i++)
        shown = attempts[i].code == NOT_YET ? &attempts[i] : shown;
    bool open = shown->fd >= 0 && poll(&(struct pollfd){ shown->fd, POLLOUT, 0 }, 1, 0) > 0;
    if (meeting->launch.way == WF_LAUNCH_LOCAL) {
        wf_fail(&late, WF_REMOTE, 0,
                "check that rank 0 runs on this machine with the same MASTER_PORT; for several "
                "hosts, MASTER_ADDR must not be loopback",
                "rank 0 did not hand out the id of the communicator");
        return late;
    }
    wf_fail(&late, WF_REMOTE, 0,
            "check that rank 0 runs there and makes this call, and that a firewall admits the "
            "port; NCCL_COMM_ID or WEFT_PORT_RANGE chooses it",
            "rank 0 did not hand out the id of the communicator on %s: %s: %s",
            meeting->launch.host, wf_socket_address_text(&shown->address).text,
            shown->code == NOT_YET    ? "it is there, but has none for this rank and call"
            : shown->code == STRANGER ? "another program or job answers"
            : shown->code && shown->code != ETIMEDOUT
                ? strerror_r(shown->code, buffer, sizeof buffer)
            : open ? "the port is open, but its program is stopped or is another"
                   : "no answer, so packets are being dropped");
    return late;
}

static enum wf_cause call(const struct wf_meeting *meeting, struct attempt *attempts, int count,
                          struct wf_launch_vigil *vigil, unsigned char *note, struct wf_error *err)
{
    for (;;) {
        struct pollfd polls[MAX_ATTEMPTS];
        uint64_t now_ns = wf_now_ns(), sleep_ns = LOOK_MS * WF_MS;
        for (int i = 0; i < count; i++) {
            struct attempt *attempt = &attempts[i];
            if (now_ns >= attempt->due_ns && attempt->fd < 0)
                start(attempt, meeting, vigil);
            if (attempt->fd >= 0 && advance(attempt, meeting, vigil)) {
                memcpy(note, attempt->heard + sizeof meeting->greeting, WF_ID_BYTES);
                return WF_OK;
            }
            if (now_ns >= attempt->due_ns && attempt->got == 0)
                end(attempt, ETIMEDOUT, vigil);
            if (attempt->code == WRONG_SECRET)
                return wf_fail(err, WF_USAGE, WF_THIS_RANK, "give every rank the same value",
                               "rank 0 has another WEFT_JOB_SECRET than this rank");
            if (wf_is_shortage(errno = attempt->code))
                return wf_fail_errno(err, "cannot open a socket");
            polls[i] = (struct pollfd){ attempt->fd, POLLIN, 0 };
            if (attempt->due_ns > now_ns)
                sleep_ns = wf_min(sleep_ns, attempt->due_ns - now_ns);
        }
        struct wf_error late = describe(meeting, attempts, count);
        WF_TRY(wf_launch_vigil_keep(vigil, &late, err));
        poll(polls, (nfds_t)count, (int)wf_div_up(sleep_ns, WF_MS));
    }
}

enum wf_cause wf_desk_visit(const struct wf_meeting *meeting, struct wf_launch_vigil *vigil,
                            unsigned char note[WF_ID_BYTES], struct wf_error *err)
{
    struct attempt attempts[MAX_ATTEMPTS] = { { .fd = -1 } };
    struct lookup lookup = { 0 };
    int count = meeting->launch.way == WF_LAUNCH_LOCAL;
    memcpy(lookup.host, meeting->launch.host, sizeof lookup.host);
    if (count == 0)
        WF_TRY(resolve(&lookup, vigil, err));
    for (int port = 0; port < meeting->port_count; port++) {
        for (int i = 0; i < lookup.count; i++, count++) {
            attempts[count] = (struct attempt){ .address = lookup.addresses[i],
                                                .fd = -1,
                                                .due_ns = wf_now_ns() + port * STAGGER_NS };
            /* Both families have it in this place. */
            attempts[count].address.v4.sin_port = htons((uint16_t)meeting->ports[port]);
        }
    }
    enum wf_cause cause = call(meeting, attempts, count, vigil, note, err);
    for (int i = 0; i < count; i++)
        end(&attempts[i], 0, vigil);
    return cause;
}
