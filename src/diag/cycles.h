/* diag/cycles.h: finding ranks that wait for each other. Needs the control lock.
 *
 * A rank with an old wait sends a probe along it, and each rank that is held up by an old wait
 * passes it on. A probe that comes back has been round a cycle. Ranks drop probes that started at a
 * higher key than their own, so one rank reports each cycle, after about n log n messages. */
#pragma once
#include "diag/monitor.h"

/* After each scan of the waits. */
void wf_cycle_look(struct wf_monitor *monitor, uint64_t now_ns);

void wf_cycle_pass_on(struct wf_monitor *monitor, const struct wf_message *probe);
