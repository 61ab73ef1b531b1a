/* trace/timeline.h: the trace files of a folder, and writing them as one. */
#pragma once
#include <stdio.h>

#include "base/array.h"
#include "trace/clocks.h"

struct wf_timeline_part {
    char *path;
    int64_t rank;
    char clock_name[WF_CLOCK_NAME_BYTES];
    uint64_t wall_ns;
    size_t clock;
    int tracks; /* the highest number */
};

/* Starts as zeros, and needs wf_timeline_destroy even after an error. */
struct wf_timeline {
    WF_ARRAY(struct wf_timeline_part) parts; /* by rank */
    WF_ARRAY(struct wf_clock) clocks;
    WF_ARRAY(struct wf_meeting) meetings;
    bool damaged; /* something has been left out, and stderr says what */
};

/* Reads the files once, and aligns their clocks. An error if none can be used. */
enum wf_cause wf_timeline_survey(struct wf_timeline *timeline, const char *folder,
                                 struct wf_error *err);

/* Reads them again. Write errors stay in the file's ferror. */
enum wf_cause wf_timeline_write(const struct wf_timeline *timeline, FILE *out,
                                struct wf_error *err);

void wf_timeline_destroy(struct wf_timeline *timeline);
