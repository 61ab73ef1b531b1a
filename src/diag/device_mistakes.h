/* diag/device_mistakes.h: the messages for a kernel's bad argument, and for a put that is refused.
 */
#pragma once
#include "diag/monitor.h"

/* Both need the control lock, and are false if there is nothing to explain. Otherwise *error is for
 * this rank and *cause for its peers. The first is for the watch, and the second for the relay. */
bool wf_device_mistake_explain(const struct wf_monitor *monitor, struct wf_error *error,
                               struct wf_error *cause);
bool wf_device_fault_explain(const struct wf_monitor *monitor, struct wf_error *error,
                             struct wf_error *cause);
