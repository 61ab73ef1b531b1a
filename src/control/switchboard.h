/* control/switchboard.h: what the control thread's loop and its table of lines need of each other.
 */
#pragma once
#include "control/control.h"

/* The loop's side. */
const struct wf_origin *wf_control_origin(void);

/* What the loop knows of a descriptor. */
struct wf_watch {
    struct wf_port *port;
    struct wf_line *line;
    bool stirred; /* there has been an event; whoever looks clears it */
};

/* Each gives a pointer that lasts until the next wf_control_watch. That one gives NULL, with errno
 * set, if it fails; the other is for a descriptor that has been watched. */
struct wf_watch *wf_control_watch(int fd, uint32_t events);
struct wf_watch *wf_control_watched(int fd);
void wf_control_unwatch(int fd);
void wf_control_wake(void);

/* The steps of a turn, in order. The first two give true if a line needs another try soon, and if
 * there is a break to report. */
bool wf_switchboard_tidy(void);
bool wf_switchboard_flush(void);
void wf_switchboard_report(void (*broken)(struct wf_line *));

void wf_switchboard_hear_hang_up(struct wf_line *line);

bool wf_switchboard_is_empty(void);

/* Destroys all lines, and unwatches none. */
void wf_switchboard_close(void);
