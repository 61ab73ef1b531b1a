/* control/line.c: queueing messages onto sockets. */
#include "control/line.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/control.h"

/* False if no such socket is here. */
static bool try_to_connect(struct wf_line *line)
{
    struct sockaddr_un name;
    socklen_t name_bytes = wf_socket_name(&line->process.name, &name);
    bool found = connect(line->fd, (struct sockaddr *)&name, name_bytes) == 0;
    line->connected = found && wf_socket_is_ours(line->fd);
    line->stalled = !found && (errno == EAGAIN || errno == EINTR); /* Its backlog is full. */
    line->broken = !line->connected && !line->stalled;
    if (found && line->broken)
        snprintf(line->why, sizeof line->why, "it runs as another user");
    return found || line->stalled;
}

static enum wf_cause open_line(struct wf_line *line, struct wf_error *err)
{
    /* A line for data is always TCP, which is all that the listener hands on. */
    if (!line->own && line->process.host_id == line->origin->process.host_id) {
        if ((line->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0)
            return wf_fail_errno(err, "cannot open a control socket");
        if ((line->local = try_to_connect(line)))
            return WF_OK;
        close(line->fd);
        line->fd = -1;
    }
    line->broken = !line->origin->dial_ns;
    if (!line->broken && !(line->dial = malloc(sizeof *line->dial)))
        return wf_fail_memory(err, "a control connection");
    if (line->dial)
        *line->dial = wf_dial_make(&line->process, line->own);
    return WF_OK;
}

enum wf_cause wf_line_create(const struct wf_origin *origin, const struct wf_process *process,
                             bool own, struct wf_line **out, struct wf_error *err)
{
    struct wf_line *line = malloc(sizeof *line);
    if (!line)
        return wf_fail_memory(err, "a control connection");
    *line = (struct wf_line){ .process = *process,
                              .origin = origin,
                              .own = own,
                              .fd = -1,
                              .wake_fd = -1,
                              .queue_end = &line->queue };
    if (open_line(line, err) != WF_OK) {
        free(line);
        return err->cause;
    }
    wf_line_flush(line);
    *out = line;
    return WF_OK;
}

enum wf_cause wf_line_create_local(const struct wf_origin *origin, const struct wf_process *process,
                                   int *spare, struct wf_line **out, struct wf_error *err)
{
    *out = NULL;
    if (process->host_id != origin->process.host_id)
        return WF_OK;
    if (*spare < 0 && (*spare = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0)
        return wf_fail_errno(err, "cannot open a control socket");
    struct wf_line trial = {
        .process = *process, .origin = origin, .local = true, .fd = *spare, .wake_fd = -1
    };
    if (!try_to_connect(&trial))
        return WF_OK;
    struct wf_line *line = malloc(sizeof *line);
    if (!line)
        return wf_fail_memory(err, "a control connection");
    *line = trial;
    line->queue_end = &line->queue;
    *spare = -1;
    wf_line_flush(line);
    *out = line;
    return WF_OK;
}

bool wf_line_is_drained(const struct wf_line *line)
{
    int bytes = 0;
    return !line->queue && (line->fd < 0 || ioctl(line->fd, SIOCOUTQ, &bytes) != 0 || bytes == 0);
}

static void dequeue(struct wf_line *line)
{
    struct wf_message *message = line->queue;
    line->queue = message->next;
    if (!line->queue)
        line->queue_end = &line->queue;
    wf_message_destroy(message);
}

static void end_dial(struct wf_line *line)
{
    if (line->dial)
        wf_dial_clear(line->dial);
    free(line->dial);
    line->dial = NULL;
}

void wf_line_destroy(struct wf_line *line)
{
    while (line->queue)
        dequeue(line);
    end_dial(line);
    if (line->fd >= 0)
        close(line->fd);
    free(line);
}

/* For a dial that has failed. Without a TCP port, only the local socket can have refused. */
static bool has_simply_ended(const struct wf_line *line)
{
    const struct wf_process *self = &line->origin->process;
    return self->machine == line->process.machine && wf_dial_was_refused(line->dial) &&
           (line->dial->started > 0 || self->host_id == line->process.host_id);
}

static void go_on_dialing(struct wf_line *line)
{
    int fd = wf_dial_step(line->dial,
                          wf_control_elapsed_ns(line->dial->since_ns) > line->origin->dial_ns);
    line->dialed_ns = wf_now_ns();
    line->broken = fd == WF_DIAL_FAILED;
    if (fd >= 0) {
        line->fd = fd;
        line->connected = line->greeted = true;
    }
    if (line->broken && !has_simply_ended(line))
        wf_dial_explain(line->dial, line->why, sizeof line->why);
    if (line->broken)
        line->shortage = wf_dial_shortage(line->dial);
    if (fd != WF_DIALING)
        end_dial(line);
}

/* All that ever comes back on a line is the reason for hanging up (wf_reception_hang_up). */
static void note_loss(struct wf_line *line, int code)
{
    line->broken = true;
    line->broken_ns = wf_now_ns();
    if (!line->local && recv(line->fd, line->why, sizeof line->why - 1, MSG_DONTWAIT) <= 0 &&
        (code == ETIMEDOUT || code == EHOSTUNREACH || code == ENETUNREACH))
        snprintf(line->why, sizeof line->why, "the connection has timed out");
}

void wf_line_break(struct wf_line *line)
{
    int code = 0;
    getsockopt(line->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof code });
    if (!line->broken)
        note_loss(line, code);
}

static void note_failed_send(struct wf_line *line)
{
    /* A user may have only so many descriptors in flight, over all processes. */
    line->stalled = errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM;
    if (!line->stalled && errno != EAGAIN && errno != EINTR)
        note_loss(line, errno);
}

void wf_line_flush(struct wf_line *line)
{
    line->stalled = false;
    if (line->dial)
        go_on_dialing(line);
    else if (!line->connected && !line->broken)
        try_to_connect(line);
    if (line->connected && !line->greeted && !line->broken) {
        /* A new socket takes so few bytes whole, or not at all. */
        line->greeted =
            wf_socket_send(line->fd, &line->process.pass, sizeof(struct wf_key), -1) > 0;
        if (!line->greeted)
            note_failed_send(line);
    }
    while (line->queue && line->greeted && !line->broken) {
        struct wf_message *message = line->queue;
        size_t bytes = sizeof message->frame + message->frame.bytes;
        const char *start = (const char *)message + offsetof(struct wf_message, frame);
        ssize_t sent = wf_socket_send(line->fd, start + message->sent, bytes - message->sent,
                                      message->sent == 0 ? message->fd : -1);
        if (sent < 0) {
            note_failed_send(line);
            return;
        }
        message->sent += (size_t)sent;
        if (message->sent == bytes)
            dequeue(line);
    }
}

void wf_line_send(struct wf_line *line, struct wf_message *message)
{
    if (line->broken) {
        wf_message_destroy(message);
        return;
    }
    *line->queue_end = message;
    line->queue_end = &message->next;
    if (!line->dial)
        wf_line_flush(line);
}
