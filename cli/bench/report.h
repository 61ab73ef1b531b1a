/* bench/report.h: rank 0's output, as a table or as JSON, printed as results come in. There is one
 * for the process, and any thread may end it. */
#pragma once
#include "bench/contest.h"

/* Once the communicators exist. `contest` outlives the report. */
void wf_report_begin(const struct wf_contest *contest);

void wf_report_row(const struct wf_point *point, const struct wf_result *results);

/* Ends the report, begun or not, as a whole document. `err` is NULL if the sweep ran to its end.
 * Later calls do nothing. */
void wf_report_end(bool json, const struct wf_error *err);
