/* control/launcher_desk.c: rank 0's side of a meeting, which the control thread serves. A desk is
 * open for as long as some rank has yet to fetch one of its notes. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "control/control.h"
#include "control/launcher_parts.h"

/* More callers wait in the listener's backlog. A rank that is dropped calls again. */
#define CALLERS 64
#define CALLER_NS (2 * WF_SECOND)
#define WITHDRAWN_NS (60 * WF_SECOND)

struct offer {
    struct offer *next; /* a later one */
    struct wf_asking asking;
    unsigned char note[WF_ID_BYTES];
    uint64_t since_ns, life_ns;
    bool withdrawn;
    int ranks, waiting;
    bool fetched[];
};

struct caller {
    struct wf_port port;
    struct desk *desk; /* NULL if the place is free */
    uint64_t since_ns;
    size_t got;
    struct wf_asking asking;
};

struct desk {
    struct wf_inbox inbox; /* for its ticks */
    struct desk *next;
    struct wf_port listener;
    struct wf_greeting greeting;
    bool local, warned;
    struct offer *offers;
    struct caller callers[CALLERS];
};

static struct desk *desks;
static unsigned generation; /* in which they were opened */

static struct desk *first_desk(void)
{
    if (generation != wf_control_generation())
        desks = NULL;
    generation = wf_control_generation();
    return desks;
}

static void hang_up(struct caller *caller)
{
    wf_port_close(&caller->port);
    caller->desk = NULL;
}

/* Drops the offers that are over, and with the last of them the desk. */
static void tidy(struct desk *desk)
{
    for (struct offer **at = &desk->offers, *offer; (offer = *at);) {
        if (offer->waiting > 0 && wf_control_elapsed_ns(offer->since_ns) < offer->life_ns) {
            at = &offer->next;
        } else {
            *at = offer->next;
            free(offer);
        }
    }
    if (desk->offers)
        return;
    for (int i = 0; i < CALLERS; i++)
        if (desk->callers[i].desk)
            hang_up(&desk->callers[i]);
    struct desk **at = &desks;
    while (*at != desk)
        at = &(*at)->next;
    *at = desk->next;
    wf_port_close(&desk->listener);
    wf_inbox_close(&desk->inbox);
    free(desk);
}

static void refuse(struct caller *caller)
{
    union wf_socket_address address = { 0 };
    getpeername(caller->port.fd, &address.any, &(socklen_t){ sizeof address });
    if (!caller->desk->warned)
        wf_log(WF_LOG_ALWAYS, 0, "turned away a caller from %s, which lacks WEFT_JOB_SECRET",
               caller->desk->local ? "this host" : wf_socket_address_text(&address).text);
    caller->desk->warned = true;
    wf_socket_send(caller->port.fd, "", 1, -1);
}

/* A rank that is out of range gets the note too, so that the rendezvous can say what is wrong. */
static void answer(struct caller *caller)
{
    int rank = caller->asking.rank;
    for (struct offer *offer = caller->desk->offers; offer; offer = offer->next) {
        bool counts = rank > 0 && rank < offer->ranks;
        if (!wf_key_equal(&offer->asking.secret, &caller->asking.secret)) {
            refuse(caller);
            return;
        }
        if (offer->asking.count != caller->asking.count || (counts && offer->fetched[rank]))
            continue;
        if (wf_socket_send(caller->port.fd, offer->note, WF_ID_BYTES, -1) > 0 && counts) {
            offer->fetched[rank] = true;
            offer->waiting--;
        }
        return;
    }
}

static void read_caller(struct caller *caller)
{
    ssize_t got = recv(caller->port.fd, (char *)&caller->asking + caller->got,
                       sizeof caller->asking - caller->got, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got > 0 && (caller->got += (size_t)got) < sizeof caller->asking)
        return;
    if (got > 0)
        answer(caller);
    hang_up(caller);
}

static void on_caller(struct wf_port *port);

/* What cannot be accepted now is tried again at the next tick. */
static void serve(struct desk *desk)
{
    struct wf_error ignored;
    for (struct caller *caller = desk->callers; caller < desk->callers + CALLERS; caller++) {
        if (caller->desk)
            continue;
        int fd = wf_socket_accept(desk->listener.fd);
        if (fd < 0)
            break;
        if ((desk->local && !wf_socket_is_ours(fd)) ||
            wf_socket_send(fd, &desk->greeting, sizeof desk->greeting, -1) < 0) {
            close(fd);
            continue;
        }
        *caller = (struct caller){ .since_ns = wf_now_ns() };
        if (wf_port_open(&caller->port, fd, on_caller, &ignored) == WF_OK)
            caller->desk = desk;
    }
    tidy(desk);
}

static void on_caller(struct wf_port *port)
{
    struct desk *desk = ((struct caller *)port)->desk;
    read_caller((struct caller *)port);
    serve(desk);
}

static void on_listener(struct wf_port *port)
{
    serve((struct desk *)((char *)port - offsetof(struct desk, listener)));
}

static void on_tick(struct wf_inbox *inbox, uint64_t now_ns)
{
    struct desk *desk = (struct desk *)inbox;
    (void)now_ns;
    for (struct caller *caller = desk->callers; caller < desk->callers + CALLERS; caller++)
        if (caller->desk && wf_control_elapsed_ns(caller->since_ns) > CALLER_NS)
            hang_up(caller);
    serve(desk);
}

static void on_message(struct wf_inbox *inbox, struct wf_message *message)
{
    (void)inbox;
    wf_message_destroy(message);
}

static void on_broken(struct wf_inbox *inbox, struct wf_line *line)
{
    (void)inbox, (void)line;
}

static void on_trouble(struct wf_inbox *inbox, const struct wf_error *err)
{
    (void)inbox, (void)err;
}

/* On its own host a name often leads to loopback, and an address may be a forwarded one. */
static int listen_on_port(const char *host, int port)
{
    union wf_socket_address address;
    if (wf_launch_literal(host, &address)) {
        address.v4.sin_port = htons((uint16_t)port); /* Both families have it in this place. */
        int fd = wf_tcp_listen(&address);
        if (fd >= 0 || errno != EADDRNOTAVAIL || wf_address_is_loopback(&address))
            return fd;
    }
    address.v6 = (struct sockaddr_in6){ AF_INET6, .sin6_port = htons((uint16_t)port) };
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
        bind(fd, &address.any, sizeof address.v6) == 0 && listen(fd, INT32_MAX) == 0)
        return fd;
    if (fd >= 0)
        close(fd);
    address.v4 = (struct sockaddr_in){ AF_INET, .sin_port = htons((uint16_t)port) };
    return wf_tcp_listen(&address);
}

static enum wf_cause listen_for(const struct wf_meeting *meeting, int *fd, struct wf_error *err)
{
    const struct wf_launch *launch = &meeting->launch;
    *fd = launch->way == WF_LAUNCH_LOCAL ? wf_socket_listen(&meeting->name) : -1;
    for (int i = 0; i < meeting->port_count && *fd < 0; i++)
        *fd = listen_on_port(launch->host, meeting->ports[i]);
    if (*fd >= 0)
        return WF_OK;
    if (errno != EADDRINUSE && errno != EACCES)
        return wf_fail_errno(err, "cannot open the meeting point");
    if (launch->way == WF_LAUNCH_LOCAL)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "give each job its own MASTER_PORT",
                       "cannot open the meeting point for MASTER_ADDR and MASTER_PORT: %m");
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   launch->port ? "give NCCL_COMM_ID a free port" : "widen WEFT_PORT_RANGE",
                   "cannot await the other ranks on port %d%s: %m", meeting->ports[0],
                   meeting->port_count > 1 ? " or its stand-ins" : "");
}

/* The caller gives a new desk an offer before it releases the lock. */
static enum wf_cause find_desk(const struct wf_meeting *meeting, struct desk **out,
                               struct wf_error *err)
{
    static const struct wf_inbox_handlers handlers = {
        .message = on_message, .broken = on_broken, .tick = on_tick, .trouble = on_trouble
    };
    for (*out = first_desk(); *out; *out = (*out)->next)
        if ((*out)->greeting.job == meeting->greeting.job)
            return WF_OK;
    int fd;
    struct desk *desk = calloc(1, sizeof *desk);
    if (!desk)
        return wf_fail_memory(err, "the meeting point");
    if (wf_inbox_open(&desk->inbox, &handlers, err) != WF_OK)
        goto free_desk;
    if (listen_for(meeting, &fd, err) != WF_OK ||
        wf_port_open(&desk->listener, fd, on_listener, err) != WF_OK)
        goto close_inbox;
    desk->greeting = meeting->greeting;
    desk->local = meeting->launch.way == WF_LAUNCH_LOCAL;
    desk->next = desks;
    *out = desks = desk;
    return WF_OK;

close_inbox:
    wf_inbox_close(&desk->inbox);
free_desk:
    free(desk);
    return err->cause;
}

enum wf_cause wf_desk_offer(const struct wf_meeting *meeting, uint64_t timeout_ms,
                            const unsigned char note[WF_ID_BYTES], struct wf_error *err)
{
    int ranks = meeting->launch.ranks;
    struct desk *desk;
    struct offer *offer = calloc(1, sizeof *offer + (size_t)ranks);
    if (!offer)
        return wf_fail_memory(err, "the table of ranks");
    offer->asking = meeting->asking;
    offer->since_ns = wf_now_ns();
    offer->life_ns = timeout_ms * WF_MS + WITHDRAWN_NS;
    offer->ranks = ranks;
    offer->waiting = ranks - 1;
    memcpy(offer->note, note, WF_ID_BYTES);
    wf_control_lock();
    enum wf_cause cause = find_desk(meeting, &desk, err);
    if (cause == WF_OK && desk) {
        struct offer **at = &desk->offers;
        for (; *at; at = &(*at)->next)
            if ((*at)->withdrawn && (*at)->asking.count == offer->asking.count)
                (*at)->waiting = 0;
        *at = offer;
        tidy(desk);
    } else {
        free(offer);
    }
    wf_control_unlock();
    return cause;
}

void wf_launch_withdraw(const unsigned char note[WF_ID_BYTES])
{
    wf_control_lock();
    for (struct desk *desk = first_desk(); desk; desk = desk->next) {
        for (struct offer *offer = desk->offers; offer; offer = offer->next) {
            if (memcmp(offer->note, note, WF_ID_BYTES) != 0)
                continue;
            offer->withdrawn = true;
            offer->since_ns = wf_now_ns();
            offer->life_ns = WITHDRAWN_NS;
        }
    }
    wf_control_unlock();
}
