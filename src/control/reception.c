/* control/reception.c: accepting callers, reading them, and dropping strangers. */
#include "control/reception.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "control/caller.h"
#include "control/control.h"

#define ACCEPT_PATIENCE_NS WF_SECOND

/* Callers that have yet to send the pass. More of them wait in the listener's backlog, where they
 * cost no descriptor, and meanwhile the limit on time is the shorter one. */
#define MAX_UNPROVEN 64
#define PROOF_NS (10 * WF_SECOND)
#define CROWDED_PROOF_NS WF_SECOND
#define PROOF_CHECK_NS (50 * WF_MS)

struct visit {
    struct wf_port port;
    struct visit *next, **link; /* the second points at it */
    struct wf_caller caller;
    uint64_t since_ns;
    bool over_tcp;
    struct wf_key sender; /* as its latest message has it */
};

static struct reception {
    struct wf_process process;
    void (*deliver)(struct wf_message *);
    void (*trouble)(const struct wf_error *);
    struct wf_port listener;
    bool listening;
    struct wf_port tcp[WF_MAX_ADDRESSES];
    int tcp_count;
    bool unaccepted, unread;    /* something had to wait, and no event will tell again */
    uint64_t checked_ns;        /* for slow callers */
    uint64_t refusing_since_ns; /* when accepting began to fail, or 0 */
    struct visit *visits;
    int unproven;
} reception;

static void note_stranger(int fd, const char *which)
{
    static bool noted;
    struct ucred peer = { .uid = (uid_t)-1 };
    union wf_socket_address address = { 0 };
    char who[sizeof(struct wf_address_text)];
    if (noted)
        return;
    noted = true;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
    getpeername(fd, &address.any, &(socklen_t){ sizeof address });
    if (address.any.sa_family == AF_UNIX)
        snprintf(who, sizeof who, "pid %d of user %d", peer.pid, (int)peer.uid);
    else
        snprintf(who, sizeof who, "%s", wf_socket_address_text(&address).text);
    wf_log(WF_LOG_ALWAYS, WF_THIS_RANK,
           "dropped a control connection from %s, which %s; the job goes on", who, which);
}

static void note_trouble(const char *action)
{
    struct wf_error err;
    wf_fail_errno(&err, "cannot %s", action);
    reception.unaccepted = reception.unread = true;
    reception.trouble(&err);
}

static void drop(struct visit *visit)
{
    *visit->link = visit->next;
    if (visit->next)
        visit->next->link = visit->link;
    reception.unproven -= !visit->caller.proven;
    wf_port_close(&visit->port);
    wf_caller_clear(&visit->caller);
    free(visit);
}

static void read_caller(struct wf_port *port)
{
    struct visit *visit = (struct visit *)port;
    struct wf_caller *caller = &visit->caller;
    bool was_proven = caller->proven;
    for (struct wf_message *message; (message = wf_caller_read(caller));) {
        visit->sender = message->frame.from.process.name;
        if (visit->over_tcp && message->frame.has_fd == WF_FD_IS_THE_SOCKET) {
            message->fd = fcntl(port->fd, F_DUPFD_CLOEXEC, 0);
            caller->ended = true;
        }
        reception.deliver(message);
    }
    if (errno == ENOMEM)
        note_trouble("allocate a control message");
    reception.unproven -= caller->proven && !was_proven;
    if (visit->over_tcp && caller->proven && !was_proven)
        wf_socket_send(port->fd, "", 1, -1); /* As dial.h has it. */
    if (caller->junk)
        note_stranger(port->fd, caller->proven ? "sent an oversized message" : "lacks the secret");
    if (caller->ended)
        drop(visit);
}

/* Takes over `fd`. False for want of memory. */
static bool admit(int fd, bool over_tcp)
{
    struct wf_error ignored;
    if (over_tcp) {
        wf_socket_send(fd, &reception.process.name, sizeof reception.process.name, -1);
    } else if (!wf_socket_is_ours(fd)) {
        note_stranger(fd, "is another user's");
        close(fd);
        return true;
    }
    struct visit *visit = calloc(1, sizeof *visit);
    if (!visit)
        close(fd);
    if (!visit || wf_port_open(&visit->port, fd, read_caller, &ignored) != WF_OK) {
        free(visit);
        errno = ENOMEM;
        return false;
    }
    visit->next = reception.visits;
    visit->link = &reception.visits;
    if (visit->next)
        visit->next->link = &visit->next;
    visit->caller = wf_caller_make(fd, &reception.process.pass);
    visit->since_ns = wf_now_ns();
    visit->over_tcp = over_tcp;
    reception.visits = visit;
    reception.unproven++;
    read_caller(&visit->port);
    return true;
}

static void stop_listening(void)
{
    wf_port_close(&reception.listener);
    while (reception.tcp_count > 0)
        wf_port_close(&reception.tcp[--reception.tcp_count]);
    reception.listening = false;
}

static void give_up_accepting(void)
{
    note_trouble("accept a control connection");
    if (!reception.refusing_since_ns)
        reception.refusing_since_ns = wf_now_ns();
    if (wf_control_elapsed_ns(reception.refusing_since_ns) > ACCEPT_PATIENCE_NS) {
        /* Hanging up is the only answer left. The next inbox opens the sockets again. */
        stop_listening();
        reception.refusing_since_ns = 0;
    }
}

/* A bounded number at a time, so that a flood leaves room for the thread's other work. */
static void accept_callers(struct wf_port *listener)
{
    for (int count = 0; count < 1024 && reception.unproven < MAX_UNPROVEN; count++) {
        int fd = wf_socket_accept(listener->fd);
        if (fd < 0 && errno == EAGAIN) {
            reception.refusing_since_ns = 0;
            return;
        }
        if (fd < 0 || !admit(fd, listener != &reception.listener)) {
            give_up_accepting();
            return;
        }
    }
    reception.unaccepted = true;
}

/* Takes over `fd`. */
static enum wf_cause add_tcp_listener(int fd, struct wf_error *err)
{
    WF_TRY(wf_port_open(&reception.tcp[reception.tcp_count], fd, accept_callers, err));
    reception.tcp_count++;
    return WF_OK;
}

static enum wf_cause listen_anew(struct wf_endpoints *endpoints,
                                 const struct wf_network_choice *network, struct wf_error *err)
{
    int fds[WF_MAX_ADDRESSES];
    enum wf_cause cause = WF_OK;
    if (!network->dial_ns)
        return WF_OK;
    WF_TRY(wf_endpoints_listen(network, endpoints, fds, err));
    for (int i = 0; i < wf_endpoints_count(endpoints); i++) {
        if (cause == WF_OK)
            cause = add_tcp_listener(fds[i], err);
        else
            close(fds[i]);
    }
    return cause;
}

/* Where the peers know it to be. Another program may have taken a port since. */
static enum wf_cause listen_again(const struct wf_endpoints *endpoints, struct wf_error *err)
{
    for (int i = 0; i < wf_endpoints_count(endpoints); i++) {
        union wf_socket_address address = wf_endpoints_get(endpoints, i);
        int fd = wf_tcp_listen(&address);
        if (fd >= 0)
            WF_TRY(add_tcp_listener(fd, err));
        else if (wf_is_shortage(errno))
            return wf_fail_errno(err, "cannot listen for other hosts");
    }
    return WF_OK;
}

enum wf_cause wf_reception_open(struct wf_process *process, const struct wf_network_choice *network,
                                void (*deliver)(struct wf_message *),
                                void (*trouble)(const struct wf_error *), struct wf_error *err)
{
    if (reception.listening)
        return WF_OK;
    int fd = wf_socket_listen(&process->name);
    if (fd < 0)
        return wf_fail_errno(err, "cannot open the control socket");
    WF_TRY(wf_port_open(&reception.listener, fd, accept_callers, err));
    enum wf_cause cause = reception.deliver ? listen_again(&process->endpoints, err)
                                            : listen_anew(&process->endpoints, network, err);
    if (cause != WF_OK) {
        stop_listening();
        return cause;
    }
    reception.process = *process;
    reception.deliver = deliver;
    reception.trouble = trouble;
    reception.listening = true;
    return WF_OK;
}

bool wf_reception_hears(const struct wf_key *name)
{
    const struct visit *visit = reception.visits;
    while (visit && !(visit->over_tcp && wf_key_equal(&visit->sender, name)))
        visit = visit->next;
    return visit != NULL;
}

void wf_reception_hang_up(const struct wf_key *name, const char *why)
{
    char text[256];
    snprintf(text, sizeof text, "it cannot connect back: %s", why);
    for (struct visit *visit = reception.visits, *next; visit; visit = next) {
        next = visit->next;
        if (visit->over_tcp && wf_key_equal(&visit->sender, name)) {
            wf_socket_send(visit->port.fd, text, strlen(text), -1);
            drop(visit);
        }
    }
}

static void drop_slow_callers(void)
{
    reception.checked_ns = wf_now_ns();
    uint64_t limit_ns = reception.unproven < MAX_UNPROVEN ? PROOF_NS : CROWDED_PROOF_NS;
    for (struct visit *visit = reception.visits, *next; visit; visit = next) {
        next = visit->next;
        if (!visit->caller.proven && wf_control_elapsed_ns(visit->since_ns) > limit_ns) {
            note_stranger(visit->port.fd, "did not send the secret in time");
            drop(visit);
        }
    }
}

void wf_reception_serve(void)
{
    if (reception.unread) {
        reception.unread = false;
        for (struct visit *visit = reception.visits, *next; visit; visit = next) {
            next = visit->next;
            read_caller(&visit->port);
        }
    }
    if (reception.unaccepted) {
        reception.unaccepted = false;
        if (reception.listening)
            accept_callers(&reception.listener);
        for (int i = 0; i < reception.tcp_count; i++)
            accept_callers(&reception.tcp[i]);
    }
    if (reception.unproven > 0 && wf_now_ns() - reception.checked_ns > PROOF_CHECK_NS)
        drop_slow_callers();
}

void wf_reception_close(void)
{
    for (struct visit *visit; (visit = reception.visits); free(visit)) {
        reception.visits = visit->next;
        wf_caller_clear(&visit->caller);
    }
    reception = (struct reception){ 0 };
}
