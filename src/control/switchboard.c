/* control/switchboard.c: sharing the process's lines, sending on them, and noticing their breaks.
 */
#include "control/switchboard.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "control/reception.h"

#define LAST_WORDS_NS (200 * WF_MS) /* over TCP, for what was sent before a line broke */
#define LINGER_NS (5 * WF_SECOND)   /* for messages to a process that does not read them */

static struct wf_line *lines;

/* False if it has to be tried again. */
static bool watch_line(struct wf_line *line)
{
    if (!line->watched && line->fd >= 0)
        line->watched = wf_control_watch(line->fd, EPOLLOUT | EPOLLRDHUP) == 0;
    return line->watched || line->fd < 0;
}

bool wf_switchboard_tidy(void)
{
    bool stalled = false;
    for (struct wf_line **at = &lines, *line; (line = *at);) {
        if (line->users == 0 &&
            (line->broken || !line->queue || wf_control_elapsed_ns(line->unused_ns) > LINGER_NS)) {
            *at = line->next;
            wf_control_unwatch(line->fd);
            wf_line_destroy(line);
        } else {
            stalled |= !watch_line(line) || line->stalled || (line->broken && !line->reported);
            at = &line->next;
        }
    }
    return stalled;
}

/* What a process of this host sent before its line broke is in our sockets by now. From another
 * host it may still be on its way, until that process's own connection has ended too. */
static bool is_due(const struct wf_line *line)
{
    return line->broken && !line->reported &&
           (line->local || !wf_reception_hears(&line->process.name) ||
            wf_now_ns() - line->broken_ns > LAST_WORDS_NS);
}

bool wf_switchboard_flush(void)
{
    bool any_due = false;
    for (struct wf_line *line = lines; line; line = line->next) {
        wf_line_flush(line);
        line->due = is_due(line);
        any_due |= line->due;
    }
    return any_due;
}

void wf_switchboard_report(void (*broken)(struct wf_line *))
{
    for (struct wf_line *line = lines; line; line = line->next) {
        if (line->due) {
            line->reported = true;
            broken(line);
        }
    }
}

void wf_switchboard_hear_hang_up(int fd)
{
    for (struct wf_line *line = lines; line; line = line->next)
        if (line->fd == fd && line->connected &&
            poll(&(struct pollfd){ fd, POLLRDHUP, 0 }, 1, 0) > 0)
            wf_line_break(line);
}

bool wf_switchboard_is_empty(void)
{
    return !lines;
}

void wf_switchboard_close(void)
{
    for (struct wf_line *line; (line = lines); wf_line_destroy(line))
        lines = line->next;
}

static enum wf_cause add_line(const struct wf_process *process, bool own, struct wf_line **out,
                              struct wf_error *err)
{
    WF_TRY(wf_line_create(wf_control_origin(), process, own, out, err));
    struct wf_line *line = *out;
    line->users = 1;
    line->next = lines;
    lines = line;
    if (!watch_line(line) || line->stalled || line->broken)
        wf_control_wake();
    return WF_OK;
}

enum wf_cause wf_control_get_line(const struct wf_process *process, struct wf_line **out,
                                  struct wf_error *err)
{
    struct wf_line *line = lines;
    while (line &&
           (line->broken || line->own || !wf_key_equal(&line->process.name, &process->name)))
        line = line->next;
    if (!line)
        return add_line(process, false, out, err);
    line->users++;
    *out = line;
    return WF_OK;
}

enum wf_cause wf_control_get_own_line(const struct wf_process *process, struct wf_line **out,
                                      struct wf_error *err)
{
    return add_line(process, true, out, err);
}

int wf_control_take_socket(struct wf_line *line)
{
    int fd = line->fd;
    wf_control_unwatch(fd);
    line->fd = -1;
    line->broken = line->reported = true;
    return fd;
}

void wf_control_flush(uint64_t timeout_ns)
{
    for (uint64_t since_ns = wf_now_ns(); wf_now_ns() - since_ns < timeout_ns; wf_control_pause()) {
        const struct wf_line *line = lines;
        while (line && (line->broken || !line->queue))
            line = line->next;
        if (!line)
            return;
    }
}

void wf_control_put_line(struct wf_line *line)
{
    if (line && --line->users == 0) {
        line->unused_ns = wf_now_ns();
        wf_control_wake();
    }
}

enum wf_cause wf_control_send(struct wf_line *line, const struct wf_frame *frame, const void *body,
                              int fd, struct wf_error *err)
{
    struct wf_message *message = wf_message_create(frame, body);
    if (!message)
        return wf_fail_memory(err, "a control message");
    message->frame.has_fd |= line->local && fd >= 0;
    if (line->local && fd >= 0 && (message->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0) {
        wf_fail_errno(err, "cannot pass shared memory to a peer");
        wf_message_destroy(message);
        return err->cause;
    }
    wf_line_send(line, message);
    if (line->stalled || line->broken)
        wf_control_wake();
    return WF_OK;
}

void wf_control_notify(struct wf_line *line, const struct wf_process *process,
                       const struct wf_frame *frame, const void *body)
{
    struct wf_error ignored;
    if ((line && wf_control_send(line, frame, body, -1, &ignored) == WF_OK) ||
        wf_send_last_words(process, frame, body) || line ||
        wf_control_get_line(process, &line, &ignored) != WF_OK)
        return;
    wf_control_send(line, frame, body, -1, &ignored);
    wf_control_put_line(line);
}
