/* job.h: running a job's processes on this machine, and leaving none behind. */
#pragma once
#include "mps.h"
#include "proto/mesh.h"

#define WF_DEFAULT_GRACE_S 3

struct wf_job {
    int ranks; /* 0: one process, which gets no rank variables */
    enum wf_mps_policy mps;
    int grace_s;                /* how long the others may go on after a rank fails */
    bool keep_going;            /* for as long as they like, instead */
    int (*main)(void *context); /* runs in each forked process, and gives its exit status */
    void *context;
};

/* A job's `main` that becomes the program whose words, ended by NULL, are the `context`. */
int wf_job_exec(void *context);

/* Waits for the job, and gives 0 or the status of its first failure. The caller has one thread and
 * exits afterwards, since its signals stay blocked. */
int wf_job_run(const struct wf_job *job);
