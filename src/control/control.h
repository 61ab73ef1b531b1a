/* control/control.h: the process's control thread, and the inboxes that it serves.
 *
 * The thread runs while any inbox is open. It waits for no peer and no driver, so it can speak for
 * a rank that is stuck. One lock guards all of control/: the functions here need it held unless
 * they say otherwise, and handlers run under it. A forked child starts with nothing open. */
#pragma once
#include <pthread.h>

#include "control/line.h"

void wf_control_lock(void);
void wf_control_unlock(void);

/* For a thread that may hold the lock already, as in an exit from a signal handler. */
bool wf_control_lock_within(uint64_t timeout_ns);

/* Releases the lock until `condition` is signalled, or for at most `timeout_ns`. */
void wf_control_wait(pthread_cond_t *condition, uint64_t timeout_ns);

/* Releases the lock for a millisecond. */
void wf_control_pause(void);

/* Needs no lock. */
void wf_control_condition_init(pthread_cond_t *condition);

/* Needs no lock. It counts from the next start of the thread; until the first call there is no TCP.
 */
void wf_control_choose_network(const struct wf_network_choice *choice);

/* As the latest such choice has it. Needs no lock. */
int wf_control_direct_ranks(void);

/* Differs between a process and its forked child. Needs no lock. */
unsigned wf_control_generation(void);

/* The time since `since_ns`, or since the process last went on after being stopped. All limits on
 * waiting use it, so a job that is stopped and continued blames nobody. Needs no lock. */
uint64_t wf_control_elapsed_ns(uint64_t since_ns);

/* A descriptor that the control thread watches, and that a forked child closes. */
struct wf_port {
    struct wf_port *next, **link; /* the second points at it, while it is open */
    int fd;
    void (*ready)(struct wf_port *port); /* when more can be read; it may close any port */
};

/* Takes over `fd`, whatever the outcome. With no `ready` it is not watched, and cannot fail. Some
 * inbox must be open, and the caller keeps `port` in place, until wf_port_close. */
enum wf_cause wf_port_open(struct wf_port *port, int fd, void (*ready)(struct wf_port *),
                           struct wf_error *err);
void wf_port_close(struct wf_port *port);

struct wf_inbox;

/* Any of these may close its own inbox. Ticks come at least ten times a second; `broken` comes
 * after all that the process sent; and `trouble` says that messages cannot come in. */
struct wf_inbox_handlers {
    void (*message)(struct wf_inbox *inbox, struct wf_message *message); /* takes it over */
    void (*broken)(struct wf_inbox *inbox, struct wf_line *line);
    void (*tick)(struct wf_inbox *inbox, uint64_t now_ns);
    void (*trouble)(struct wf_inbox *inbox, const struct wf_error *err);
};

struct wf_inbox {
    struct wf_inbox *next;
    const struct wf_inbox_handlers *handlers;
    struct wf_address address;
};

/* Gives `inbox` a new address. The caller keeps it in place until wf_inbox_close. */
enum wf_cause wf_inbox_open(struct wf_inbox *inbox, const struct wf_inbox_handlers *handlers,
                            struct wf_error *err);
void wf_inbox_close(struct wf_inbox *inbox);

/* The shared line to a process. If there is no such process, `broken` will say so. Each get needs a
 * put, which takes NULL too. */
enum wf_cause wf_control_get_line(const struct wf_process *process, struct wf_line **out,
                                  struct wf_error *err);
void wf_control_put_line(struct wf_line *line);

/* The same for a process of this host; for any other, *out is NULL and nothing is dialed. *spare is
 * a socket that saves time from one call to the next: it starts as -1, and the caller closes it. */
enum wf_cause wf_control_get_local_line(const struct wf_process *process, int *spare,
                                        struct wf_line **out, struct wf_error *err);

/* A line that nobody shares; and once it is connected, its socket, which breaks it. */
enum wf_cause wf_control_get_own_line(const struct wf_process *process, struct wf_line **out,
                                      struct wf_error *err);
int wf_control_take_socket(struct wf_line *line);

/* Waits for at most `timeout_ns` until all that is queued has been sent. */
void wf_control_flush(uint64_t timeout_ns);

/* Queues a copy of the body, and on a local line of `fd` (or -1). Sending on a broken line is no
 * error. */
enum wf_cause wf_control_send(struct wf_line *line, const struct wf_frame *frame, const void *body,
                              int fd, struct wf_error *err);

/* Sends a small message by any means: on `line` if that is not NULL, else as last words or on a
 * line of its own. */
void wf_control_notify(struct wf_line *line, const struct wf_process *process,
                       const struct wf_frame *frame, const void *body);

/* Destroys a message. If its sender waits for an answer, it learns that the inbox is closed. */
void wf_control_refuse(struct wf_message *message);

/* Such a sender also learns `why`, for the last few inboxes that gave a reason. */
void wf_inbox_leave_note(const struct wf_inbox *inbox, const struct wf_error *why);

/* Makes ticks come every millisecond for a while, when news is expected that must be polled for. */
void wf_control_hurry(void);

/* For a handler: makes the next tick come no later than that. */
void wf_control_tick_within(uint64_t delay_ns);
