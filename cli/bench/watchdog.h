/* bench/watchdog.h: turns a hang into a failure. One for the process. */
#pragma once
#include "base/error.h"

/* From now on, a step that lasts `limit_s` makes another thread call `expire`, which ends the
 * process. */
enum wf_cause wf_watchdog_start(int limit_s, void (*expire)(const struct wf_error *, void *),
                                void *context, struct wf_error *err);

/* Begins a step, and says what it is: "creating a communicator". */
void wf_watchdog_step(const char *format, ...) __attribute__((format(printf, 1, 2)));
