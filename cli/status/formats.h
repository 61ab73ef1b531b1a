/* status/formats.h: what `weft status` prints for programs. */
#pragma once
#include "diag/analysis.h"

/* The jobs to show, and the survey that they come from. */
struct wf_status_view {
    const struct wf_survey *survey;
    const struct wf_diagnosis *jobs;
    size_t job_count;
    bool verbose;
};

void wf_status_print_json(const struct wf_status_view *view);
void wf_status_print_metrics(const struct wf_status_view *view);
