/* observe/trace.h: the timeline that WEFT_TRACE asks for.
 *
 * The ranks of a process share a bounded queue, which a thread empties into one file. Nothing here
 * waits for that file but the last close, and that only briefly. All of it is thread-safe. */
#pragma once
#include "observe/subject.h"
#include "observe/trace_file.h"

struct wf_trace; /* one rank's part */

/* NULL if there is no trace. If one cannot be had, a message says why. */
struct wf_trace *wf_trace_open(const struct wf_subject *subject);

/* Every slice must have ended. It takes NULL too, as do the next two. */
void wf_trace_close(struct wf_trace *trace);

/* Starts as zeros, which stand for a slice that was not taken. */
struct wf_trace_ticket {
    uint64_t place; /* among all slices of the queue, from 1 */
    uint16_t track;
};

/* Of *slice, the owner and the end are ignored. Times are those of wf_now_ns. */
struct wf_trace_ticket wf_trace_begin(struct wf_trace *trace, const struct wf_slice *slice);
void wf_trace_end(struct wf_trace *trace, struct wf_trace_ticket ticket, uint64_t end_ns,
                  bool failed);
