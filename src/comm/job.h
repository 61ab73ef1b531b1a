/* comm/job.h: calls that wait for peers on the host, such as init and window registration.
 *
 * One thread may issue them for several ranks, so the jobs of different communicators run at the
 * same time, on threads of their own. Those of one communicator run in order. */
#pragma once
#include "comm/comm.h"

struct wf_job;

struct wf_job_type {
    /* `cause` and *err tell of trouble so far, which a collective job still shares with its peers.
     */
    enum wf_cause (*run)(struct wf_job *job, enum wf_cause cause, struct wf_error *err);
    /* Instead of `run`, when its group is dropped. May be NULL. */
    void (*cancel)(struct wf_job *job);
    bool creates; /* the communicator; cannot share a group with communication */
    bool closes;  /* runs after the group's communication, not before */
    bool always_blocks;
};

/* The first member of a struct from malloc, which is freed when the job is over. */
struct wf_job {
    struct wf_job *next;
    const struct wf_job_type *type;
    struct wf_comm *comm; /* holds a reference */
    bool recovers;        /* a revoke does not cancel it */

    /* For the first job of each communicator, while they run. */
    struct wf_job *next_chain;
    pthread_t thread;
    bool has_thread;
    struct wf_error error;
};

/* Zeroed but for `type` and `comm`. NULL, with *err filled, if out of memory. */
void *wf_job_create(size_t bytes, const struct wf_job_type *type, struct wf_comm *comm,
                    struct wf_error *err);

/* Around a collective job's work. The first makes the context current unless `cause` is an error
 * already. The second undoes that whatever has happened, and logs an error that names a rank. Each
 * gives the cause so far. */
enum wf_cause wf_job_enter(const struct wf_comm *comm, struct wf_cu_scope *scope,
                           enum wf_cause cause, struct wf_error *err);
enum wf_cause wf_job_leave(struct wf_comm *comm, struct wf_cu_scope *scope, enum wf_cause cause,
                           const struct wf_error *err);

/* Both take over the list. Jobs of a non-blocking communicator go on in the background, which sets
 * *in_progress; their errors become the communicator's. */
enum wf_cause wf_jobs_run(struct wf_job *jobs, bool *in_progress, struct wf_error *err);
void wf_jobs_cancel(struct wf_job *jobs);
