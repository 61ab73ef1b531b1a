/* comm/job.c: running jobs side by side. */
#include "comm/job.h"

#include "base/thread.h"
#include "comm/progress.h"

void *wf_job_create(size_t bytes, const struct wf_job_type *type, struct wf_comm *comm,
                    struct wf_error *err)
{
    struct wf_job *job = calloc(1, bytes);
    if (!job) {
        wf_fail_memory(err, "a job");
        return NULL;
    }
    job->type = type;
    job->comm = comm;
    wf_comm_retain(comm);
    return job;
}

enum wf_cause wf_job_enter(const struct wf_comm *comm, struct wf_cu_scope *scope,
                           enum wf_cause cause, struct wf_error *err)
{
    *scope = (struct wf_cu_scope){ 0 };
    return cause == WF_OK ? wf_cu_enter(scope, comm->device.context, err) : cause;
}

enum wf_cause wf_job_leave(struct wf_comm *comm, struct wf_cu_scope *scope, enum wf_cause cause,
                           const struct wf_error *err)
{
    wf_cu_leave(scope);
    if (cause != WF_OK && err->rank != WF_THIS_RANK)
        wf_monitor_log(&comm->monitor, err);
    return cause;
}

static void destroy_all(struct wf_job *jobs)
{
    for (struct wf_job *job = jobs, *next; job; job = next) {
        next = job->next;
        wf_comm_release(job->comm);
        free(job);
    }
}

void wf_jobs_cancel(struct wf_job *jobs)
{
    for (struct wf_job *job = jobs; job; job = job->next)
        if (job->type->cancel)
            job->type->cancel(job);
    destroy_all(jobs);
}

/* Turns one list into a chain for each communicator. */
static struct wf_job *make_chains(struct wf_job *jobs)
{
    struct wf_job *chains = NULL;
    for (struct wf_job *job = jobs, *next; job; job = next) {
        next = job->next;
        job->next = NULL;
        struct wf_job **at = &chains;
        while (*at && (*at)->comm != job->comm)
            at = &(*at)->next_chain;
        while (*at)
            at = &(*at)->next;
        *at = job;
    }
    return chains;
}

/* Starts from, and leaves, the chain's first error in chain->error. */
static void *run_chain(void *first)
{
    struct wf_job *chain = first;
    struct wf_witness *before = wf_witness_set(&chain->comm->monitor.witness);
    if (chain->recovers && wf_comm_await_cancelled_jobs(chain->comm, &chain->error) != WF_OK)
        wf_monitor_log(&chain->comm->monitor, &chain->error);
    for (struct wf_job *job = chain; job; job = job->next) {
        struct wf_error err = chain->error;
        if (job->type->run(job, err.cause, &err) != WF_OK && chain->error.cause == WF_OK)
            chain->error = err;
    }
    wf_witness_set(before);
    return NULL;
}

static void *run_in_background(void *first)
{
    struct wf_job *chain = first;
    struct wf_comm *comm = chain->comm;
    run_chain(chain);
    pthread_mutex_lock(&comm->lock);
    if (chain->error.cause != WF_OK &&
        !atomic_load_explicit(&comm->job_failed, memory_order_relaxed) &&
        (chain->recovers || !wf_monitor_is_revoked(&comm->monitor))) {
        wf_log_remember(&chain->error);
        comm->job_error = chain->error;
        atomic_store_explicit(&comm->job_failed, true, memory_order_relaxed);
    }
    pthread_mutex_unlock(&comm->lock);
    atomic_fetch_sub_explicit(&comm->jobs[chain->recovers], 1,
                              memory_order_release); /* Pairs with wf_comm_in_progress. */
    destroy_all(chain);
    return NULL;
}

static bool must_block(const struct wf_job *chain)
{
    for (const struct wf_job *job = chain; job; job = job->next)
        if (job->type->always_blocks)
            return true;
    return chain->comm->config.blocking;
}

/* A chain that gets no thread runs here with that error, and so fails without waiting for anyone.
 */
static void start_in_background(struct wf_job *chain)
{
    pthread_t thread;
    atomic_fetch_add_explicit(&chain->comm->jobs[chain->recovers], 1, memory_order_relaxed);
    if (wf_thread_start(&thread, "weft-setup", run_in_background, chain, &chain->error) == WF_OK)
        pthread_detach(thread);
    else
        run_in_background(chain);
}

enum wf_cause wf_jobs_run(struct wf_job *jobs, bool *in_progress, struct wf_error *err)
{
    struct wf_job *chains = make_chains(jobs);
    for (struct wf_job **at = &chains, *chain; (chain = *at);) {
        if (!must_block(chain)) {
            *at = chain->next_chain;
            *in_progress = true;
            start_in_background(chain);
            continue;
        }
        at = &chain->next_chain;
        if (chain->next_chain) /* The last one has this thread. */
            chain->has_thread = wf_thread_start(&chain->thread, "weft-setup", run_chain, chain,
                                                &chain->error) == WF_OK;
    }
    for (struct wf_job *chain = chains; chain; chain = chain->next_chain)
        if (!chain->has_thread)
            run_chain(chain);

    enum wf_cause cause = WF_OK;
    for (struct wf_job *chain = chains, *next; chain; chain = next) {
        next = chain->next_chain;
        if (chain->has_thread)
            pthread_join(chain->thread, NULL);
        /* A rank's own error says more than another's report of it. */
        if (chain->error.cause != WF_OK && (cause == WF_OK || cause == WF_REMOTE)) {
            *err = chain->error;
            cause = err->cause;
        }
        destroy_all(chain);
    }
    return cause;
}
