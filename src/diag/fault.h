/* diag/fault.h: putting into words why a wait gave up. */
#pragma once
#include "diag/monitor.h"

/* *error is for this rank. *cause is for the peers: the first cause alone, so that it does not grow
 * as it is passed along. Needs the control lock. */
void wf_fault_explain(const struct wf_monitor *monitor, const struct wf_fault *fault,
                      struct wf_error *error, struct wf_error *cause);
