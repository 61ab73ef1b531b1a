/* observe/profiler.h: telling a profiler plugin of any version about events.
 *
 * Each start gives the plugin's handle, or NULL, which the other functions take too. Channels may
 * be reported from another thread than the rest. */
#pragma once
#include "observe/profiler_abi.h"
#include "observe/sighting.h"

/* Starts as zeros. */
struct wf_profiler {
    int version; /* 0 without a plugin */
    struct wf_profiler_table table;
    void *context;
    const struct wf_subject *subject;
};

/* Starts the plugin, if there is one. As in NCCL, the rank goes on without one that fails.
 * `subject` must outlive it. */
void wf_profiler_open(struct wf_profiler *profiler, const struct wf_subject *subject);
void wf_profiler_close(struct wf_profiler *profiler);

/* The types that the plugin wants just now, and their parents, as far as its version has them. */
unsigned wf_profiler_wishes(const struct wf_profiler *profiler);

void *wf_profiler_start_group_api(const struct wf_profiler *profiler, int depth, bool captured);
void *wf_profiler_start_call_api(const struct wf_profiler *profiler, const struct wf_sighting *call,
                                 void *group_api);
void *wf_profiler_start_launch(const struct wf_profiler *profiler, void *stream, void *group_api);
void *wf_profiler_start_group(const struct wf_profiler *profiler);
void *wf_profiler_start_call(const struct wf_profiler *profiler, const struct wf_sighting *call,
                             void *group);
void *wf_profiler_start_channel(const struct wf_profiler *profiler, const struct wf_sighting *call,
                                unsigned channel, uint64_t begin_ns);

void wf_profiler_note(const struct wf_profiler *profiler, void *handle, enum wf_event_state state);
void wf_profiler_stop(const struct wf_profiler *profiler, void *handle);

/* `end_ns` is 0 for a channel that did not finish. */
void wf_profiler_stop_channel(const struct wf_profiler *profiler, void *handle, uint64_t end_ns);
