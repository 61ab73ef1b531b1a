/* api/nccl/communicator.c: asking about a communicator, and ending it. */
#include "api/nccl/api.h"
#include "comm/finish.h"
#include "weft.h"

enum property { COUNT, RANK, DEVICE, ON_GPU };

static enum wf_cause get(ncclComm_t handle, enum property property, int *value,
                         struct wf_error *err)
{
    struct wf_comm *comm;
    WF_TRY(wf_nccl_require(value, "the pointer to the result", err));
    WF_TRY(wf_comm_acquire(handle, &comm, err));
    enum wf_cause cause = wf_comm_check_settled(comm, err);
    if (cause == WF_OK)
        *value =
            (int[]){ comm->ranks, comm->rank, comm->device.ordinal, comm->device.gpu }[property];
    wf_comm_release(comm);
    return cause;
}

static ncclResult_t query(const char *function, ncclComm_t comm, enum property property, int *value)
{
    struct wf_error err;
    return wf_nccl_report(function, get(comm, property, value, &err), &err);
}

WF_NCCL(ncclResult_t, ncclCommCount, (ncclComm_t comm, int *nranks))
{
    return query("ncclCommCount", comm, COUNT, nranks);
}

WF_NCCL(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int *rank))
{
    return query("ncclCommUserRank", comm, RANK, rank);
}

WF_NCCL(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int *device))
{
    return query("ncclCommCuDevice", comm, DEVICE, device);
}

ncclResult_t weft_comm_on_gpu(ncclComm_t comm, int *on_gpu)
{
    return query(__func__, comm, ON_GPU, on_gpu);
}

WF_NCCL(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t *state))
{
    struct wf_error err;
    struct wf_comm *held;
    if (wf_nccl_require(state, "the pointer to the result", &err) != WF_OK ||
        wf_comm_acquire(comm, &held, &err) != WF_OK)
        return wf_nccl_report("ncclCommGetAsyncError", err.cause, &err);
    /* In this order, or a job that fails in between would pass for a success. */
    *state = wf_comm_in_progress(held) ? ncclInProgress : ncclSuccess;
    /* Being revoked is no error, but a recovery's failure is one. */
    if (wf_comm_error(held, &err) != WF_OK &&
        (!wf_monitor_is_revoked(&held->monitor) || wf_comm_job_error(held, &err) != WF_OK)) {
        wf_log_remember(&err);
        *state = wf_nccl_code(err.cause);
    }
    wf_comm_release_quietly(held);
    return ncclSuccess;
}

ncclResult_t wf_nccl_end_with(const char *function, ncclComm_t handle,
                              enum wf_cause (*action)(struct wf_comm *, struct wf_error *))
{
    struct wf_error err;
    struct wf_comm *comm;
    if (!handle)
        return ncclSuccess;
    wf_group_start();
    enum wf_cause cause = wf_comm_acquire(handle, &comm, &err);
    if (cause == WF_OK) {
        cause = action(comm, &err);
        wf_comm_release(comm);
    }
    return wf_nccl_end(function, cause, ncclInProgress, &err);
}

WF_NCCL(ncclResult_t, ncclCommFinalize, (ncclComm_t comm))
{
    return wf_nccl_end_with("ncclCommFinalize", comm, wf_comm_finalize);
}

WF_NCCL(ncclResult_t, ncclCommDestroy, (ncclComm_t comm))
{
    return wf_nccl_end_with("ncclCommDestroy", comm, wf_comm_destroy);
}

static enum wf_cause abort_now(struct wf_comm *comm, struct wf_error *err)
{
    (void)err;
    wf_comm_abort(comm);
    return WF_OK;
}

WF_NCCL(ncclResult_t, ncclCommAbort, (ncclComm_t comm))
{
    return wf_nccl_end_with("ncclCommAbort", comm, abort_now);
}
