/* observe/audience.h: telling a rank's profiler and its trace when calls really run. */
#pragma once
#include "observe/profiler.h"
#include "observe/trace.h"

struct wf_audience {
    struct wf_profiler profiler;
    struct wf_trace *trace; /* or NULL */
};

/* Opens the call's slice, on the track for its kind. */
static inline struct wf_trace_ticket wf_audience_begin(const struct wf_audience *audience,
                                                       const struct wf_sighting *call, uint64_t ns)
{
    const struct wf_signature *signature = &call->signature;
    unsigned track = wf_kind_is_collective(signature->kind)
                         ? WF_COLLECTIVE_TRACK
                         : WF_TRANSFER_TRACKS + 2 * signature->root + (signature->kind == WF_RECV);
    return wf_trace_begin(audience->trace,
                          &(struct wf_slice){ .begin_ns = ns,
                                              .number = call->number,
                                              .signature = *signature,
                                              .track = (uint16_t)track,
                                              .method = (uint8_t)call->advice.method,
                                              .channels = call->channels });
}
