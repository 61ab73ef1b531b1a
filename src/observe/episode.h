/* observe/episode.h: the events of the calls that one group makes on an observed communicator.
 *
 * The functions come in the order in which the issuing thread calls them. A group that is dropped
 * goes straight to the last ones. Those around the launch and the run take a clear episode too. */
#pragma once
#include "cpu/engine.h"
#include "observe/observer.h"

/* On the CPU: calls that run one after the other, on one track. */
struct wf_procession {
    struct wf_sighting *first;
    size_t count, done;
    void *channel_event; /* these two are the current call's */
    struct wf_trace_ticket ticket;
};

/* Starts as zeros. Its arrays are kept from one group to the next. */
struct wf_episode {
    struct wf_observer *observer; /* NULL between groups */
    unsigned wishes;              /* the profiler's, at the first call */
    bool recorded;                /* a profiler or a trace wants it */
    int depth;
    void *group_api_event, *group_event, *launch_event;
    struct wf_trace_ticket launch_ticket;
    WF_ARRAY(struct wf_sighting) collectives, transfers;
    WF_ARRAY(struct wf_procession) processions; /* the first is that of the collectives */
};

/* Around adding a call, inside `depth` groups. The caller sets the sighting's first four members,
 * and the first of these sets the tuning in its signature. `context` is NULL on the CPU. */
enum wf_cause wf_episode_enter_call(struct wf_episode *episode, struct wf_observer *observer,
                                    struct wf_sighting *call, wf_cu_context context, int depth,
                                    struct wf_error *err);
void wf_episode_leave_call(struct wf_episode *episode, const struct wf_sighting *call, bool added);

/* The outermost group is ending, and will run. */
void wf_episode_seal(struct wf_episode *episode);

/* Around wf_gpu_launch. */
void wf_episode_before_launch(struct wf_episode *episode, struct wf_gpu_task *task);
void wf_episode_after_launch(struct wf_episode *episode, const struct wf_gpu_task *task,
                             bool failed);

/* Before wf_cpu_run_paced, and as its pacer. They let the task have one collective at a time. */
void wf_episode_before_run(struct wf_episode *episode, struct wf_cpu_task *task);
void wf_episode_pace(struct wf_episode *episode, struct wf_cpu_task *task);

/* Stops the events that are still open. Calls that are under way on the CPU count as failed. */
void wf_episode_clear(struct wf_episode *episode);

/* Frees the arrays of a clear one. */
void wf_episode_destroy(struct wf_episode *episode);
