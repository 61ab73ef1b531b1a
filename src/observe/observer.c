/* observe/observer.c: starting and ending a rank's plugins and its trace. */
#include "observe/observer.h"

#include <stdlib.h>

enum wf_cause wf_observer_create(struct wf_observer **out,
                                 const struct wf_observer_request *request, struct wf_error *err)
{
    struct wf_observer *observer = calloc(1, sizeof *observer);
    *out = NULL;
    if (!observer)
        return wf_fail_memory(err, "the state of a communicator");
    struct wf_audience *audience = &observer->audience;
    observer->subject = request->subject;
    observer->tuner.fabric = request->fabric;
    observer->tuner.hierarchy = request->hierarchy;
    observer->tuner.bans = request->bans;
    enum wf_cause cause = wf_tuner_open(&observer->tuner, &observer->subject, err);
    if (cause == WF_OK) {
        wf_profiler_open(&audience->profiler, &observer->subject);
        audience->trace = wf_trace_open(&observer->subject);
    }
    bool watched = audience->profiler.version || audience->trace;
    if (watched && request->gpu)
        cause = wf_stopwatch_create(&observer->stopwatch, audience, request->gpu, err);
    if (cause == WF_OK &&
        (watched || observer->tuner.version || !wf_bans_are_empty(&request->bans)))
        *out = observer;
    else
        wf_observer_destroy(observer);
    return cause;
}

void wf_observer_destroy(struct wf_observer *observer)
{
    if (!observer)
        return;
    wf_stopwatch_destroy(observer->stopwatch);
    wf_trace_close(observer->audience.trace);
    wf_profiler_close(&observer->audience.profiler);
    wf_tuner_close(&observer->tuner);
    free(observer);
}
