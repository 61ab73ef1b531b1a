/* trace/event.h: reading one line of a trace file. */
#pragma once
#include "base/error.h"
#include "base/portable.h"

#define WF_CLOCK_NAME_BYTES 128

struct wf_trace_event {
    int track;
    uint64_t ns;
    const char *rest; /* within the line: all that follows the time and its comma */

    enum { WF_TRACE_IS_HEAD, WF_TRACE_IS_NAME, WF_TRACE_IS_MEETING, WF_TRACE_IS_OTHER } role;
    struct {
        int64_t version, rank, wall_ns;
        char clock[WF_CLOCK_NAME_BYTES];
    } head;
    struct { /* a collective that has ended well */
        uint64_t comm, number, end_ns;
    } meeting;
};

/* `line` has `bytes` with its newline, and then a NUL. False unless it is one whole event. */
bool wf_trace_event_read(struct wf_trace_event *out, const char *line, size_t bytes);
