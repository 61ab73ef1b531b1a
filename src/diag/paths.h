/* diag/paths.h: data that does not get through to another host, although the ranks are there. */
#pragma once
#include "diag/monitor.h"

/* For a peer that this rank waits for, or that waits for it. Needs the control lock. */
void wf_path_review(struct wf_monitor *monitor, int peer);
