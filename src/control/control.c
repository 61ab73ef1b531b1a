/* control/control.c: the control thread's loop, its ports and its inboxes. */
#include "control/control.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/thread.h"
#include "control/reception.h"
#include "control/switchboard.h"

#define TICK_MS 100
#define HURRY_NS (50 * WF_MS)
#define STOPPED_NS (2 * WF_SECOND) /* between two turns: the process cannot have been running */
#define NOTES 16
#define EVENTS 64

static unsigned generation;
static struct wf_network_choice network;
static atomic_int direct_ranks = INT32_MAX;
static _Atomic uint64_t turn_ns, resumed_ns;

static struct control {
    bool running;
    struct wf_origin self;
    int epoll, wake;
    struct wf_inbox *inboxes;
    struct wf_port *ports;
    WF_ARRAY(struct wf_watch) watches; /* by descriptor */
    uint64_t hurry_until_ns;
    int sleep_ms; /* after this turn */
    struct note {
        struct wf_key inbox;
        struct wf_error why;
    } notes[NOTES];
    size_t notes_left;
} control;

#define FOR_EACH_INBOX(inbox)                                  \
    for (struct wf_inbox *inbox = control.inboxes, *following; \
         (inbox) && (following = (inbox)->next, true); (inbox) = following)

void wf_control_choose_network(const struct wf_network_choice *choice)
{
    wf_control_lock();
    network = *choice;
    wf_control_unlock();
    atomic_store_explicit(&direct_ranks, choice->direct_ranks, memory_order_relaxed);
}

int wf_control_direct_ranks(void)
{
    return atomic_load_explicit(&direct_ranks, memory_order_relaxed);
}

unsigned wf_control_generation(void)
{
    return generation;
}

static void note_turn(void)
{
    uint64_t now_ns = wf_now_ns();
    if (now_ns - atomic_load_explicit(&turn_ns, memory_order_relaxed) > STOPPED_NS)
        atomic_store_explicit(&resumed_ns, now_ns, memory_order_relaxed);
    atomic_store_explicit(&turn_ns, now_ns, memory_order_release); /* Brings `resumed_ns`. */
}

uint64_t wf_control_elapsed_ns(uint64_t since_ns)
{
    uint64_t latest_ns = atomic_load_explicit(&turn_ns, memory_order_acquire);
    since_ns = wf_max(since_ns, atomic_load_explicit(&resumed_ns, memory_order_relaxed));
    return latest_ns > since_ns ? latest_ns - since_ns : 0;
}

const struct wf_origin *wf_control_origin(void)
{
    return &control.self;
}

void wf_control_wake(void)
{
    eventfd_write(control.wake, 1);
}

void wf_control_hurry(void)
{
    control.hurry_until_ns = wf_now_ns() + HURRY_NS;
    wf_control_wake();
}

void wf_control_tick_within(uint64_t delay_ns)
{
    control.sleep_ms = (int)wf_min((uint64_t)control.sleep_ms, delay_ns / WF_MS + 1);
}

struct wf_watch *wf_control_watched(int fd)
{
    return &control.watches.items[fd];
}

/* Edge-triggered, so a socket that cannot be served now does not make the thread spin. */
struct wf_watch *wf_control_watch(int fd, uint32_t events)
{
    struct epoll_event event = { .events = events | EPOLLET, .data.fd = fd };
    size_t more = wf_max((size_t)fd + 1, control.watches.count) - control.watches.count;
    if (!WF_ARRAY_RESERVE(control.watches, more))
        return NULL;
    memset(control.watches.items + control.watches.count, 0, more * sizeof(struct wf_watch));
    control.watches.count += more;
    if (epoll_ctl(control.epoll, EPOLL_CTL_ADD, fd, &event) != 0 && errno != EEXIST)
        return NULL;
    return wf_control_watched(fd);
}

/* Closing alone would leave it watched for as long as a child that was just spawned has a copy. */
void wf_control_unwatch(int fd)
{
    if (fd < 0 || (size_t)fd >= control.watches.count)
        return;
    epoll_ctl(control.epoll, EPOLL_CTL_DEL, fd, NULL);
    *wf_control_watched(fd) = (struct wf_watch){ 0 };
}

enum wf_cause wf_port_open(struct wf_port *port, int fd, void (*ready)(struct wf_port *),
                           struct wf_error *err)
{
    struct wf_watch *watch = ready ? wf_control_watch(fd, EPOLLIN) : NULL;
    if (ready && !watch) {
        wf_fail_errno(err, "cannot watch a socket");
        close(fd);
        return err->cause;
    }
    if (watch)
        watch->port = port;
    *port = (struct wf_port){ control.ports, &control.ports, fd, ready };
    if (port->next)
        port->next->link = &port->next;
    control.ports = port;
    return WF_OK;
}

void wf_port_close(struct wf_port *port)
{
    if (!port->link)
        return; /* It was never open, or belonged to the parent of a fork. */
    *port->link = port->next;
    if (port->next)
        port->next->link = port->link;
    port->link = NULL;
    wf_control_unwatch(port->fd);
    close(port->fd);
}

/* Unwatches nothing, since a forked child shares its parent's epoll. */
static void close_everything(void)
{
    for (; control.ports; control.ports = control.ports->next) {
        close(control.ports->fd);
        control.ports->link = NULL;
    }
    free(control.watches.items);
    wf_reception_close();
    wf_switchboard_close();
    const int fds[] = { control.epoll, control.wake };
    for (size_t i = 0; i < WF_LENGTH(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    control = (struct control){ 0 };
}

/* A child that kept the sockets would make a dead rank look alive. */
static void after_fork_in_child(void)
{
    if (control.running)
        close_everything();
    generation++;
    wf_control_unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(wf_control_lock, wf_control_unlock, after_fork_in_child);
}

static void report_trouble(const struct wf_error *err)
{
    FOR_EACH_INBOX(inbox)
    inbox->handlers->trouble(inbox, err);
    control.hurry_until_ns = wf_now_ns() + HURRY_NS;
}

void wf_inbox_leave_note(const struct wf_inbox *inbox, const struct wf_error *why)
{
    control.notes[control.notes_left++ % NOTES] = (struct note){ inbox->address.inbox, *why };
}

static const struct wf_error *find_note(const struct wf_key *inbox)
{
    for (size_t i = 0; i < wf_min(control.notes_left, NOTES); i++)
        if (wf_key_equal(&control.notes[i].inbox, inbox))
            return &control.notes[i].why;
    return NULL;
}

void wf_control_refuse(struct wf_message *message)
{
    uint32_t type = message->frame.type;
    if (type == WF_MESSAGE_JOIN || type == WF_MESSAGE_SHARE || type == WF_MESSAGE_QUESTION ||
        type == WF_MESSAGE_NEWS || type == WF_MESSAGE_ASK || type == WF_MESSAGE_PART) {
        struct wf_frame answer = { .type = WF_MESSAGE_NO_INBOX,
                                   .to = message->frame.from.inbox,
                                   .from.inbox = message->frame.to };
        const struct wf_error *why = find_note(&message->frame.to);
        answer.bytes = why ? sizeof *why : 0;
        wf_control_notify(NULL, &message->frame.from.process, &answer, why);
    }
    wf_message_destroy(message);
}

static void deliver(struct wf_message *message)
{
    FOR_EACH_INBOX(inbox)
    {
        if (wf_key_equal(&inbox->address.inbox, &message->frame.to)) {
            inbox->handlers->message(inbox, message);
            return;
        }
    }
    wf_control_refuse(message);
}

/* The descriptor may have been closed, and even reused, since the event. */
static void serve_event(const struct epoll_event *event)
{
    int fd = event->data.fd;
    eventfd_t wakes;
    if (fd == control.wake)
        eventfd_read(fd, &wakes);
    struct wf_watch *watch = wf_control_watched(fd);
    watch->stirred = true;
    if (watch->line && event->events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR))
        wf_switchboard_hear_hang_up(watch->line);
    if (watch->port)
        watch->port->ready(watch->port);
}

/* Reads all that has been sent so far. No descriptor is on the list of events twice, so a flood
 * cannot keep it going. */
static void catch_up(void)
{
    struct epoll_event events[EVENTS];
    int count = EVENTS;
    for (size_t seen = 0; count == EVENTS && seen < control.watches.count; seen += EVENTS) {
        count = epoll_wait(control.epoll, events, EVENTS, 0);
        for (int i = 0; i < count; i++)
            serve_event(&events[i]);
    }
}

static void report_break(struct wf_line *line)
{
    struct wf_error err;
    if (line->shortage) {
        errno = line->shortage;
        wf_fail_errno(&err, "cannot open a connection to another host");
        report_trouble(&err);
    }
    FOR_EACH_INBOX(inbox)
    inbox->handlers->broken(inbox, line);
    if (line->why[0] && !line->connected && !line->own) /* It has no other way to learn this. */
        wf_reception_hang_up(&line->process.name, line->why);
}

static void serve(const struct epoll_event *events, int event_count)
{
    note_turn();
    control.sleep_ms = TICK_MS;
    for (int i = 0; i < event_count; i++)
        serve_event(&events[i]);
    if (wf_switchboard_flush()) { /* Last words go before the news of a break. */
        catch_up();
        wf_control_tick_within(0); /* for the lines that it has stirred */
    }
    wf_reception_serve();
    wf_switchboard_report(report_break);
    FOR_EACH_INBOX(inbox)
    inbox->handlers->tick(inbox, wf_now_ns());
}

static void *run(void *started)
{
    sem_post(started);
    wf_control_lock();
    for (;;) {
        bool soon = wf_switchboard_tidy() || wf_now_ns() < control.hurry_until_ns;
        if (!control.inboxes && wf_switchboard_is_empty())
            break;
        struct epoll_event events[EVENTS];
        int epoll = control.epoll, sleep_ms = soon ? 1 : control.sleep_ms;
        wf_control_unlock();
        int count = epoll_wait(epoll, events, EVENTS, sleep_ms);
        wf_control_lock();
        serve(events, count);
    }
    close_everything();
    wf_control_unlock();
    return NULL;
}

/* Waits until it runs. A program may fork right after making an id, and a thread that is still
 * starting can hold locks that not every allocator frees in the child. */
static enum wf_cause start_thread(struct wf_error *err)
{
    pthread_t thread;
    sem_t started;
    sem_init(&started, 0, 0);
    enum wf_cause cause = wf_thread_start(&thread, "weft-control", run, &started, err);
    if (cause == WF_OK) {
        pthread_detach(thread);
        while (sem_wait(&started) != 0 && errno == EINTR) {
        }
    }
    sem_destroy(&started);
    return cause;
}

static enum wf_cause start(struct wf_error *err)
{
    struct wf_process *process = &control.self.process;
    control.self = (struct wf_origin){ { .host_id = network.host_id, .machine = wf_machine_hint() },
                                       network.dial_ns };
    WF_TRY(wf_random_fill(&process->name, sizeof process->name, err));
    WF_TRY(wf_random_fill(&process->pass, sizeof process->pass, err));
    note_turn();
    control.epoll = epoll_create1(EPOLL_CLOEXEC);
    control.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (control.epoll < 0 || control.wake < 0 || !wf_control_watch(control.wake, EPOLLIN)) {
        wf_fail_errno(err, "cannot set up the control thread");
        goto fail;
    }
    if (start_thread(err) != WF_OK)
        goto fail;
    control.running = true;
    return WF_OK;

fail:
    close_everything();
    return err->cause;
}

enum wf_cause wf_inbox_open(struct wf_inbox *inbox, const struct wf_inbox_handlers *handlers,
                            struct wf_error *err)
{
    WF_TRY(wf_random_fill(&inbox->address, sizeof inbox->address, err));
    if (!control.running)
        WF_TRY(start(err));
    WF_TRY(wf_reception_open(&control.self.process, &network, deliver, report_trouble, err));
    inbox->address.process = control.self.process;
    inbox->handlers = handlers;
    inbox->next = control.inboxes;
    control.inboxes = inbox;
    return WF_OK;
}

void wf_inbox_close(struct wf_inbox *inbox)
{
    struct wf_inbox **at = &control.inboxes;
    while (*at != inbox)
        at = &(*at)->next;
    *at = inbox->next;
    wf_control_wake();
}
