/* comm/finish.c: finalize, destroy and abort. */
#include "comm/finish.h"

#include "comm/group.h"
#include "comm/progress.h"
#include "diag/ending.h"

/* Ends this rank's waits, closes its handle, and tells the peers what it has `done`. They may then
 * reuse their windows, so a call that may be writing to those must end first. */
static void shut(struct wf_comm *comm, const char *done, const char *advice)
{
    wf_monitor_halt(&comm->monitor, done, advice);
    pthread_mutex_lock(&comm->lock);
    comm->aborted = true;
    wf_comm_cancel_children(comm);
    pthread_mutex_unlock(&comm->lock);
    wf_comm_close(comm);
    bool has_windows = atomic_load_explicit(&comm->window_count, memory_order_relaxed) > 0;
    if (has_windows)
        wf_comm_quiesce(comm, WF_STOP_PATIENCE_NS);
    wf_monitor_leave(&comm->monitor, has_windows);
    wf_comm_await_sample(comm);
}

/* It waits a little, so that the memory can usually be freed at once and not by a later call. */
static void abort_as(struct wf_comm *comm, const char *done)
{
    shut(comm, done, "look at that rank's output for the reason");
    wf_comm_quiesce(comm, WF_STOP_PATIENCE_NS);
    wf_comm_await_jobs(comm, WF_STOP_PATIENCE_NS);
}

void wf_comm_abort(struct wf_comm *comm)
{
    abort_as(comm, WF_ABORTED);
}

static enum wf_cause run_finalize(struct wf_job *job, enum wf_cause cause, struct wf_error *err)
{
    WF_TRY(cause);
    wf_device_api_settle(job->comm);
    /* A shrink has revoked it, and so there is no work to wait for. */
    return wf_monitor_is_revoked(&job->comm->monitor) ? WF_OK : wf_comm_await_work(job->comm, err);
}

static void cancel_finalize(struct wf_job *job)
{
    atomic_store_explicit(&job->comm->monitor.finalized, false, memory_order_relaxed);
}

enum wf_cause wf_comm_finalize(struct wf_comm *comm, struct wf_error *err)
{
    static const struct wf_job_type type = { run_finalize, cancel_finalize, .closes = true };
    WF_TRY(wf_comm_check_settled(comm, err));
    if (atomic_load_explicit(&comm->revoke_called, memory_order_relaxed))
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "destroy it without that",
                       "comm %p has been revoked, and cannot be finalized", (void *)comm);
    if (wf_comm_is_finalized(comm))
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "finalize it once, then destroy it",
                       "comm %p has been finalized already", (void *)comm);
    struct wf_job *job = wf_job_create(sizeof *job, &type, comm, err);
    if (!job)
        return err->cause;
    atomic_store_explicit(&comm->monitor.finalized, true, memory_order_relaxed);
    return wf_group_add_job(job, err);
}

static enum wf_cause run_destroy(struct wf_job *job, enum wf_cause cause, struct wf_error *err)
{
    static const char done[] = WF_DESTROYED;
    struct wf_comm *comm = job->comm;
    (void)cause; /* Whatever went before, the handle must go. */
    wf_comm_await_jobs(comm, UINT64_MAX);
    wf_device_api_settle(comm);
    if (wf_comm_await_work(comm, err) == WF_OK)
        shut(comm, done, "make the same calls on every rank before any destroys it");
    else
        abort_as(comm, done);
    return WF_OK;
}

enum wf_cause wf_comm_destroy(struct wf_comm *comm, struct wf_error *err)
{
    static const struct wf_job_type type = { run_destroy, NULL, .closes = true,
                                             .always_blocks = true };
    if (!atomic_load_explicit(&comm->ready, memory_order_acquire)) {
        wf_comm_abort(comm); /* Its init has failed or is unfinished, so it has no work. */
        return WF_OK;
    }
    struct wf_job *job = wf_job_create(sizeof *job, &type, comm, err);
    return job ? wf_group_add_job(job, err) : err->cause;
}
