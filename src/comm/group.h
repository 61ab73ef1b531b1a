/* comm/group.h: the calling thread's group. Every call that has work is inside one. */
#pragma once
#include "comm/batch.h"
#include "comm/job.h"
#include "comm/one_sided.h"

void wf_group_start(void);

/* Whether the open group is inside another, as that of a call is in one of the program's. */
bool wf_group_is_nested(void);

/* Whether this thread is inside any group. */
bool wf_group_is_open(void);

/* The open group will be dropped, and its end will give the first such error. */
void wf_group_spoil(const struct wf_error *err);

/* Takes over the caller's reference to `comm`, whatever the outcome. */
enum wf_cause wf_group_add_call(struct wf_comm *comm, const struct wf_call *call,
                                struct wf_error *err);

enum wf_cause wf_group_add_one_sided(struct wf_comm *comm,
                                     const struct wf_one_sided_request *request,
                                     struct wf_error *err);

/* Takes over the job, whatever the outcome. */
enum wf_cause wf_group_add_job(struct wf_job *job, struct wf_error *err);

/* The outermost end runs the group. It sets *in_progress if jobs go on in the background. */
enum wf_cause wf_group_end(bool *in_progress, struct wf_error *err);

/* The outermost end drops the group instead, and sets *cost_ns to what it would have taken. */
enum wf_cause wf_group_simulate_end(double *cost_ns, struct wf_error *err);
