/* observe/observer.h: all that watches or steers the calls of one rank of a communicator. */
#pragma once
#include "observe/stopwatch.h"

struct wf_observer {
    struct wf_subject subject;
    struct wf_tuner tuner;
    struct wf_audience audience;
    struct wf_stopwatch *stopwatch; /* on a GPU, if there is a profiler or a trace */

    /* The issuing thread's counts of calls. */
    uint64_t of_kind[WF_KIND_COUNT], collectives, transfers;
};

struct wf_observer_request {
    struct wf_subject subject;
    struct wf_bans bans;
    const struct wf_fabric *fabric; /* these two must be filled in before the first call */
    const struct wf_hierarchy *hierarchy;
    struct wf_gpu_engine *gpu; /* or NULL; its context is current */
};

/* Starts the plugins and the trace. *out is NULL if there is neither, and nothing is banned. What
 * the request points to must outlive it. */
enum wf_cause wf_observer_create(struct wf_observer **out,
                                 const struct wf_observer_request *request, struct wf_error *err);

/* Finalizes the plugins. No group may be using it. Takes NULL too. */
void wf_observer_destroy(struct wf_observer *observer);
