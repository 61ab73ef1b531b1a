/* diag/patience.h: when a long wait earns a warning, and when it becomes an error. */
#pragma once
#include "diag/monitor.h"

/* After each scan of the waits. Needs the control lock. */
void wf_patience_review(struct wf_monitor *monitor);
