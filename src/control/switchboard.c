/* control/switchboard.c: sharing the process's lines, sending on them, and noticing their breaks.
 */
#include "control/switchboard.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "control/reception.h"

#define LAST_WORDS_NS (200 * WF_MS) /* over TCP, for what was sent before a line broke */
#define LINGER_NS (5 * WF_SECOND)   /* for messages to a process that does not read them */

#define DIAL_TIMER_NS (50 * WF_MS) /* for the steps of a dial that no event announces */
#define ROWS 1024

/* A turn looks only at the busy lines, so its cost does not grow with the idle ones. */
static struct wf_line *rows[ROWS], *busy;
static size_t line_count;

static struct wf_line **row_of(const struct wf_process *process)
{
    return &rows[(process->name.bytes[0] * 256 + process->name.bytes[1]) % ROWS];
}

static bool needs_work(const struct wf_line *line)
{
    if (line->users == 0 || line->broken)
        return line->users == 0 || !line->reported;
    return line->queue || line->dial || line->stalled || !line->watched || !line->greeted;
}

static void note_work(struct wf_line *line)
{
    if (line->busy || !needs_work(line))
        return;
    line->busy = true;
    line->next_busy = busy;
    busy = line;
}

/* False if it has to be tried again. */
static bool watch_line(struct wf_line *line)
{
    const uint32_t events = EPOLLIN | EPOLLOUT | EPOLLRDHUP;
    for (int i = 0; line->dial && i < line->dial->started; i++) {
        struct wf_attempt *attempt = &line->dial->attempts[i];
        if (attempt->fd >= 0 && !attempt->watched && !wf_control_watch(attempt->fd, events))
            return false;
        attempt->watched = true;
    }
    if (line->watched || line->fd < 0)
        return true;
    struct wf_watch *watch = wf_control_watch(line->fd, events);
    if (!watch)
        return false;
    watch->line = line;
    line->watched = true;
    if (!line->local) /* The event may have come while it was an attempt. */
        wf_switchboard_hear_hang_up(line);
    return true;
}

static void remove_line(struct wf_line *line)
{
    struct wf_line **at = row_of(&line->process);
    while (*at != line)
        at = &(*at)->next;
    *at = line->next;
    line_count--;
    wf_control_unwatch(line->fd);
    wf_line_destroy(line);
}

bool wf_switchboard_tidy(void)
{
    bool stalled = false;
    for (struct wf_line **at = &busy, *line; (line = *at);) {
        if (line->users == 0 &&
            (line->broken || !line->queue || wf_control_elapsed_ns(line->unused_ns) > LINGER_NS)) {
            *at = line->next_busy;
            remove_line(line);
            continue;
        }
        stalled |= !watch_line(line) || line->stalled || (line->broken && !line->reported);
        line->busy = needs_work(line);
        if (line->busy)
            at = &line->next_busy;
        else
            *at = line->next_busy;
    }
    return stalled;
}

static bool dial_has_news(const struct wf_line *line)
{
    bool news = wf_now_ns() - line->dialed_ns > DIAL_TIMER_NS;
    for (int i = 0; i < line->dial->started; i++) {
        const struct wf_attempt *attempt = &line->dial->attempts[i];
        if (attempt->fd < 0 || !attempt->watched)
            continue;
        news |= wf_control_watched(attempt->fd)->stirred;
        wf_control_watched(attempt->fd)->stirred = false;
    }
    return news;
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
    for (struct wf_line *line = busy; line; line = line->next_busy) {
        if (!line->dial || dial_has_news(line))
            wf_line_flush(line);
        if (line->wake_fd >= 0 && line->users > 0 && (line->broken || !line->queue))
            eventfd_write(line->wake_fd, 1);
        line->due = is_due(line);
        any_due |= line->due;
    }
    return any_due;
}

void wf_switchboard_report(void (*broken)(struct wf_line *))
{
    for (struct wf_line *line = busy; line; line = line->next_busy) {
        if (line->due) {
            line->due = false;
            line->reported = true;
            broken(line);
        }
    }
}

void wf_switchboard_hear_hang_up(struct wf_line *line)
{
    if (line->connected && poll(&(struct pollfd){ line->fd, POLLRDHUP, 0 }, 1, 0) > 0)
        wf_line_break(line);
    note_work(line);
}

bool wf_switchboard_is_empty(void)
{
    return line_count == 0;
}

void wf_switchboard_close(void)
{
    for (size_t row = 0; row < ROWS; row++)
        for (struct wf_line *line; (line = rows[row]); wf_line_destroy(line))
            rows[row] = line->next;
    busy = NULL;
    line_count = 0;
}

static void enter_line(struct wf_line *line)
{
    struct wf_line **row = row_of(&line->process);
    line->users = 1;
    line->next = *row;
    *row = line;
    line_count++;
    if (!watch_line(line) || line->stalled || line->broken)
        wf_control_wake();
    note_work(line);
}

static enum wf_cause add_line(const struct wf_process *process, bool own, struct wf_line **out,
                              struct wf_error *err)
{
    WF_TRY(wf_line_create(wf_control_origin(), process, own, out, err));
    enter_line(*out);
    return WF_OK;
}

static struct wf_line *find_shared(const struct wf_process *process)
{
    struct wf_line *line = *row_of(process);
    while (line &&
           (line->broken || line->own || !wf_key_equal(&line->process.name, &process->name)))
        line = line->next;
    return line;
}

enum wf_cause wf_control_get_line(const struct wf_process *process, struct wf_line **out,
                                  struct wf_error *err)
{
    struct wf_line *line = find_shared(process);
    if (!line)
        return add_line(process, false, out, err);
    line->users++;
    *out = line;
    return WF_OK;
}

enum wf_cause wf_control_get_local_line(const struct wf_process *process, int *spare,
                                        struct wf_line **out, struct wf_error *err)
{
    const struct wf_line *line = find_shared(process);
    *out = NULL;
    if (line)
        return line->local ? wf_control_get_line(process, out, err) : WF_OK;
    WF_TRY(wf_line_create_local(wf_control_origin(), process, spare, out, err));
    if (*out)
        enter_line(*out);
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
        const struct wf_line *line = busy;
        while (line && (line->broken || !line->queue))
            line = line->next_busy;
        if (!line)
            return;
    }
}

void wf_control_put_line(struct wf_line *line)
{
    if (line && --line->users == 0) {
        line->unused_ns = wf_now_ns();
        note_work(line);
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
    note_work(line);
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
