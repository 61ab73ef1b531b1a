/* control/switchboard.h: what the control thread's loop and its table of lines need of each other.
 */
#pragma once
#include "control/control.h"

/* The loop's side. */
const struct wf_origin *wf_control_origin(void);
int wf_control_watch(int fd, uint32_t events);
void wf_control_unwatch(int fd);
void wf_control_wake(void);

/* The steps of a turn, in order. The first two give true if a line needs another try soon, and if
 * there is a break to report. */
bool wf_switchboard_tidy(void);
bool wf_switchboard_flush(void);
void wf_switchboard_report(void (*broken)(struct wf_line *));

/* `fd` need not be a line's. */
void wf_switchboard_hear_hang_up(int fd);

bool wf_switchboard_is_empty(void);

/* Destroys all lines, and unwatches none. */
void wf_switchboard_close(void);
