/* diag/collect.h: the reports of all ranks in this process. The caller destroys *out. */
#pragma once
#include "diag/report.h"

/* Gives the GPUs up to 100 ms to say how far they are. Not for the control thread. */
enum wf_cause wf_reports_collect(struct wf_reports *out, struct wf_error *err);

/* Asks no GPU. Needs the control lock. */
enum wf_cause wf_reports_collect_locked(struct wf_reports *out, struct wf_error *err);
