/* doctor/traffic.c: the listener and the caller of the tests between hosts. */
#include "doctor/traffic.h"

#include <arpa/inet.h>
#include <endian.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "node/address.h"

#define CHUNK_BYTES (64 * WF_KIB)
#define BURST_BYTES (32 * WF_KIB) /* some jumbo frames, within any receive window */
#define MAX_VISITORS (4 * WF_MAX_PEERS)
#define TICK_MS 50
#define LOSS_SHARE 8 /* of the limit: how long a path may lose every packet */

/* Gives a socket for it, or -1. */
static int prepare(union wf_socket_address *out, const char *text, int port)
{
    memset(out, 0, sizeof *out);
    if (inet_pton(AF_INET, text, &out->v4.sin_addr) == 1)
        out->any.sa_family = AF_INET;
    else if (inet_pton(AF_INET6, text, &out->v6.sin6_addr) == 1)
        out->any.sa_family = AF_INET6;
    out->v4.sin_port = htons((uint16_t)port); /* Both families have it in this place. */
    return socket(out->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Up to CHUNK_BYTES of the stream, from `offset`. No word of it comes twice. */
static const unsigned char *pattern(uint64_t offset, size_t bytes)
{
    static uint64_t words[CHUNK_BYTES / 8 + 2];
    for (size_t i = 0; i < bytes / 8 + 2; i++)
        words[i] = htole64((offset / 8 + i + 1) * 0x9e3779b97f4a7c15u);
    return (const unsigned char *)words + offset % 8;
}

static bool send_number(int fd, uint64_t number)
{
    number = htole64(number);
    return send(fd, &number, sizeof number, MSG_NOSIGNAL) == sizeof number;
}

enum wf_cause wf_listener_open(struct wf_listener *listener, const char *address, int first,
                               int last, struct wf_error *err)
{
    for (int port = first;; port++) {
        union wf_socket_address place;
        socklen_t bytes = sizeof place;
        int fd = prepare(&place, address, port);
        if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
            bind(fd, &place.any, bytes) == 0 && listen(fd, SOMAXCONN) == 0 &&
            getsockname(fd, &place.any, &bytes) == 0) {
            listener->fd = fd;
            listener->port = ntohs(place.v4.sin_port);
            return WF_OK;
        }
        bool hopeless = errno != EADDRINUSE || port >= last;
        wf_fail_errno(err, "cannot listen for TCP");
        if (fd >= 0)
            close(fd);
        if (hopeless)
            return err->cause;
    }
}

struct visitor {
    size_t greeted; /* bytes of `secret` */
    char secret[WF_SECRET_BYTES];
    uint64_t received, right;
};

/* Takes the same time wherever they differ. */
static bool is_secret(const char *ours, const char *theirs)
{
    int difference = 0;
    for (size_t i = 0; i < WF_SECRET_BYTES; i++)
        difference |= ours[i] ^ theirs[i];
    return difference == 0;
}

/* False when the visit is over. */
static bool attend(const struct wf_listener *listener, struct visitor *visitor, int fd)
{
    static unsigned char data[CHUNK_BYTES];
    size_t missing = WF_SECRET_BYTES - visitor->greeted;
    ssize_t got = missing ? recv(fd, visitor->secret + visitor->greeted, missing, 0)
                          : recv(fd, data, sizeof data, 0);
    if (got == 0 && !missing)
        send_number(fd, visitor->right);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    if (missing) {
        visitor->greeted += (size_t)got;
        return visitor->greeted < WF_SECRET_BYTES ||
               (is_secret(listener->secret, visitor->secret) && send_number(fd, listener->host));
    }
    if (memcmp(data, pattern(visitor->received, (size_t)got), (size_t)got) == 0)
        visitor->right += (uint64_t)got;
    visitor->received += (uint64_t)got;
    return true;
}

/* Seats are taken in turn. So a visitor who has not shown the secret keeps one only until the turn
 * comes round, and silent strangers cannot fill the room. */
static void admit(int fd, struct pollfd *seats, struct visitor *visitors)
{
    static size_t turn;
    for (size_t tries = 0; tries < MAX_VISITORS; tries++) {
        turn = (turn + 1) % MAX_VISITORS;
        if (seats[turn].fd >= 0 && visitors[turn].greeted == WF_SECRET_BYTES)
            continue;
        if (seats[turn].fd >= 0)
            close(seats[turn].fd);
        seats[turn] = (struct pollfd){ fd, POLLIN, 0 };
        visitors[turn] = (struct visitor){ 0 };
        return;
    }
    close(fd);
}

void wf_listener_serve(void *data)
{
    const struct wf_listener *listener = data;
    static struct visitor visitors[MAX_VISITORS];
    struct pollfd seats[MAX_VISITORS + 1];
    for (size_t i = 0; i <= MAX_VISITORS; i++)
        seats[i] = (struct pollfd){ i < MAX_VISITORS ? -1 : listener->fd, POLLIN, 0 };
    uint64_t end_ns = wf_now_ns() + listener->lifetime_s * WF_SECOND;
    while (wf_now_ns() < end_ns && poll(seats, WF_LENGTH(seats), 1000) >= 0) {
        for (size_t i = 0; i < MAX_VISITORS; i++) {
            if (seats[i].revents && !attend(listener, &visitors[i], seats[i].fd)) {
                close(seats[i].fd);
                seats[i].fd = -1;
            }
        }
        int fd = seats[MAX_VISITORS].revents
                     ? accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)
                     : -1;
        if (fd >= 0)
            admit(fd, seats, visitors);
    }
}

enum stage { CONNECTING, GREETING, SENDING, CLOSING };

struct caller {
    struct wf_call *call;
    struct pollfd *line;
    enum stage stage;
    uint64_t sent, acknowledged, start_ns, progress_ns;
    unsigned char answer[8];
    size_t answered;
};

static void enter(struct caller *caller, enum stage stage)
{
    caller->stage = stage;
    caller->line->events = stage == CONNECTING || stage == SENDING ? POLLOUT : POLLIN;
    caller->progress_ns = wf_now_ns();
    caller->answered = 0;
}

static enum wf_path_outcome outcome_of(int code)
{
    return code == ECONNREFUSED ? WF_PATH_REFUSED
           : code == ETIMEDOUT  ? WF_PATH_SILENT
                                : WF_PATH_NO_ROUTE;
}

/* This and the next three give WF_PATH_UNTRIED while the call goes on. */
static enum wf_path_outcome dial(struct caller *caller)
{
    union wf_socket_address place;
    int fd = caller->line->fd = prepare(&place, caller->call->address, caller->call->port);
    enter(caller, CONNECTING);
    if (fd < 0)
        return WF_PATH_NO_ROUTE;
    /* Or a slow link would have megabytes to drain once the time is up. */
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ CHUNK_BYTES }, sizeof(int));
    bool dialling = connect(fd, &place.any, sizeof place) == 0 || errno == EINPROGRESS;
    return dialling ? WF_PATH_UNTRIED : outcome_of(errno);
}

static enum wf_path_outcome hear(struct caller *caller)
{
    bool greeting = caller->stage == GREETING;
    uint64_t number;
    ssize_t got = recv(caller->line->fd, caller->answer + caller->answered,
                       sizeof caller->answer - caller->answered, 0);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        return greeting                        ? WF_PATH_STRANGER
               : got < 0 && errno == ETIMEDOUT ? WF_PATH_STALLED
                                               : WF_PATH_CUT;
    caller->answered += got > 0 ? (size_t)got : 0;
    if (caller->answered < sizeof caller->answer)
        return WF_PATH_UNTRIED;
    memcpy(&number, caller->answer, sizeof number);
    if (greeting) {
        enter(caller, SENDING);
        caller->start_ns = wf_now_ns();
        return le64toh(number) == caller->call->host ? WF_PATH_UNTRIED : WF_PATH_STRANGER;
    }
    caller->call->megabits =
        (int)wf_div_up(caller->sent * 8000, wf_now_ns() - caller->start_ns + 1);
    return le64toh(number) == caller->sent ? WF_PATH_GOOD : WF_PATH_CORRUPT;
}

static enum wf_path_outcome advance(struct caller *caller, const char *secret, uint64_t stream_ms)
{
    int fd = caller->line->fd, code = 0;
    if (caller->stage == CONNECTING) {
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof code });
        if (code != 0)
            return outcome_of(code);
        enter(caller, GREETING);
        bool sent = send(fd, secret, WF_SECRET_BYTES, MSG_NOSIGNAL) == WF_SECRET_BYTES;
        return sent ? WF_PATH_UNTRIED : WF_PATH_STRANGER;
    }
    if (caller->stage != SENDING)
        return hear(caller);
    size_t bytes = stream_ms ? CHUNK_BYTES : BURST_BYTES - caller->sent;
    ssize_t sent = send(fd, pattern(caller->sent, bytes), bytes, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN ? WF_PATH_UNTRIED : WF_PATH_CUT;
    caller->sent += (uint64_t)sent;
    if (caller->sent >= BURST_BYTES && wf_now_ns() - caller->start_ns >= stream_ms * WF_MS) {
        shutdown(fd, SHUT_WR);
        enter(caller, CLOSING);
    }
    return WF_PATH_UNTRIED;
}

/* A peer that is merely busy gets the whole limit. Its kernel still acknowledges what we send. */
static enum wf_path_outcome watch(struct caller *caller, uint64_t limit_ms, bool late)
{
    struct tcp_info info = { 0 };
    int waiting = 0;
    getsockopt(caller->line->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info });
    ioctl(caller->line->fd, SIOCOUTQ, &waiting);
    uint64_t acknowledged = caller->sent - wf_min((uint64_t)waiting, caller->sent);
    if (acknowledged > caller->acknowledged) {
        caller->acknowledged = acknowledged;
        caller->progress_ns = wf_now_ns();
    }
    /* A packet that is dropped on this host counts as a probe that got no answer. */
    bool losing =
        info.tcpi_state == TCP_SYN_SENT || info.tcpi_retransmits > 0 || info.tcpi_probes > 1;
    if (late || (losing && wf_now_ns() - caller->progress_ns > limit_ms * WF_MS / LOSS_SHARE))
        return caller->stage < SENDING ? WF_PATH_SILENT : WF_PATH_STALLED;
    return WF_PATH_UNTRIED;
}

/* Gives 1 if the call goes on. */
static size_t settle(struct caller *caller, enum wf_path_outcome outcome)
{
    caller->call->outcome = outcome;
    if (outcome != WF_PATH_UNTRIED && caller->line->fd >= 0) {
        close(caller->line->fd);
        caller->line->fd = -1;
    }
    return outcome == WF_PATH_UNTRIED;
}

void wf_calls_make(struct wf_call *calls, size_t count, const char secret[WF_SECRET_BYTES],
                   uint64_t stream_ms, uint64_t limit_ms)
{
    struct caller callers[WF_MAX_PEERS];
    struct pollfd lines[WF_MAX_PEERS];
    uint64_t deadline_ns = wf_now_ns() + limit_ms * WF_MS;
    size_t open = 0;
    assert(count <= WF_MAX_PEERS);
    for (size_t i = 0; i < count; i++) {
        lines[i] = (struct pollfd){ 0 };
        callers[i] = (struct caller){ .call = &calls[i], .line = &lines[i] };
        open += settle(&callers[i], dial(&callers[i]));
    }
    while (open > 0) {
        bool late = wf_now_ns() > deadline_ns;
        poll(lines, count, TICK_MS);
        open = 0;
        for (size_t i = 0; i < count; i++)
            if (lines[i].fd >= 0)
                open += settle(&callers[i], lines[i].revents && !late
                                                ? advance(&callers[i], secret, stream_ms)
                                                : watch(&callers[i], limit_ms, late));
    }
}
