/* control/line.h: the sending half of a control connection. It never blocks.
 *
 * A process sends on lines that it opened and reads from callers that it accepted, so two
 * processes never race to connect. A line tries the other's local socket, and then TCP: host names
 * prove nothing in containers. Its user provides the locking. */
#pragma once
#include "control/dial.h"

/* This process, as its lines need to know it. */
struct wf_origin {
    struct wf_process process;
    uint64_t dial_ns; /* as in struct wf_network_choice; 0: no TCP at all */
};

struct wf_line {
    struct wf_line *next, *next_busy; /* in its row of the table; among those that need work */
    bool busy;
    struct wf_process process;
    const struct wf_origin *origin;
    bool local;           /* the process is on this host */
    bool own;             /* it is not shared, and will carry data */
    int fd;               /* -1 while it dials */
    bool watched;         /* by the control thread */
    struct wf_dial *dial; /* or NULL */
    uint64_t dialed_ns;   /* its latest step */
    int wake_fd;          /* -1, or an eventfd to ring when it has sent all or is broken */
    char why[256];        /* it is broken; empty if the process has simply ended */
    int shortage;         /* the errno, if that is for want of something in this process */
    uint64_t broken_ns;
    int users;
    uint64_t unused_ns;      /* when the last user let go */
    bool connected, greeted; /* the second: it has sent the pass */
    bool stalled;            /* needs another try soon, which poll will not announce */
    bool broken;             /* the process is gone, or was never there; final */
    bool due, reported;      /* the inboxes are about to hear, or have heard, that it is broken */
    struct wf_message *queue, **queue_end;
};

enum wf_cause wf_line_create(const struct wf_origin *origin, const struct wf_process *process,
                             bool own, struct wf_line **out, struct wf_error *err);
void wf_line_destroy(struct wf_line *line);

/* As wf_control_get_local_line. */
enum wf_cause wf_line_create_local(const struct wf_origin *origin, const struct wf_process *process,
                                   int *spare, struct wf_line **out, struct wf_error *err);

/* Whether all that it was given has reached the other host. */
bool wf_line_is_drained(const struct wf_line *line);

/* For a line whose socket has been closed from the other end. */
void wf_line_break(struct wf_line *line);

/* Takes over `message`. What cannot go at once waits for wf_line_flush. */
void wf_line_send(struct wf_line *line, struct wf_message *message);
void wf_line_flush(struct wf_line *line);
