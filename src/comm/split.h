/* comm/split.h: making a communicator out of some of another's ranks. */
#pragma once
#include "comm/job.h"

#define WF_NO_COLOR (-1)

/* Adds a job to the thread's open group. *handle is NULL until the child is ready, and stays so for
 * WF_NO_COLOR. A parent that is revoked must be so on every rank. */
enum wf_cause wf_comm_split(struct wf_comm *parent, int color, int key,
                            const struct wf_config *config, void **handle, struct wf_error *err);

/* The job of a split, or of a shrink. Its communicator is the parent. */
struct wf_split_job {
    struct wf_job job;
    const char *step;
    int color, key;
    struct wf_config config;
    struct wf_settings settings;
    void **handle;
    bool excluded[]; /* the ranks that take no part, which only a job that recovers may have */
};

/* With colour and key 0, and nobody excluded. NULL after an error. */
struct wf_split_job *wf_split_job_create(struct wf_comm *parent, const struct wf_job_type *type,
                                         const char *step, const struct wf_config *config,
                                         void **handle, struct wf_error *err);

/* Collective. Sets *child to a communicator that is ready, or to NULL. Logs its errors. */
enum wf_cause wf_split_form(const struct wf_split_job *split, enum wf_cause cause,
                            struct wf_comm **child, struct wf_error *err);

/* Hands `child` to the program, or after an error, discards it. */
enum wf_cause wf_split_publish(const struct wf_split_job *split, struct wf_comm *child,
                               struct wf_error *err);

/* The `run` of a job that does those two. */
enum wf_cause wf_split_run(struct wf_job *job, enum wf_cause cause, struct wf_error *err);

/* For a child that the program never got. Takes NULL too. */
void wf_split_discard(struct wf_comm *child, const struct wf_error *why);
