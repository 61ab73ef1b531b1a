/* api/nccl/one_sided.c: put, signal and wait, as the host calls them. */
#include "api/nccl/api.h"

/* A call as the program gave it; what it does not have is 0. */
struct request {
    struct wf_one_sided_request what;
    size_t count;
    int type, index, context;
    unsigned flags;
};

static enum wf_cause add(struct wf_comm *comm, struct request request, struct wf_error *err)
{
    struct wf_one_sided *call = &request.what.call;
    WF_TRY(wf_nccl_require_range(call->peer, "peer", 0, comm->ranks - 1, err));
    WF_TRY(wf_nccl_require_range(request.index, "sigIdx", 0, 0, err));
    WF_TRY(wf_nccl_require_range(request.context, "ctx", 0, 0, err));
    WF_TRY(wf_nccl_require_range(request.flags, "flags", 0, 0, err));
    WF_TRY(wf_nccl_require_range(request.type, "datatype", 0, WF_TYPE_COUNT - 1, err));
    WF_TRY(wf_nccl_require_range((long long)request.count, "count", 0, WF_MAX_BYTES / 8, err));
    call->bytes = request.count * wf_type_bytes((unsigned)request.type);
    if (call->bytes > 0)
        WF_TRY(wf_nccl_require(call->from, "the send buffer", err));
    /* A rank's own earlier signals have all arrived, and later ones could never end the wait. */
    if (call->awaited && call->peer == comm->rank)
        return WF_OK;
    return wf_group_add_one_sided(comm, &request.what, err);
}

static enum wf_cause add_waits(struct wf_comm *comm, int count, const ncclWaitSignalDesc_t *waits,
                               cudaStream_t stream, struct wf_error *err)
{
    WF_TRY(wf_nccl_require_range(count, "the number of descriptors", 0, INT_MAX, err));
    if (count > 0)
        WF_TRY(wf_nccl_require(waits, "the list of descriptors", err));
    for (int i = 0; i < count; i++) {
        struct request request = { .what = { .call = { .peer = waits[i].peer,
                                                       .awaited = (uint32_t)waits[i].opCnt },
                                             .stream = stream },
                                   .index = waits[i].sigIdx,
                                   .context = waits[i].ctx };
        WF_TRY(wf_nccl_require_range(waits[i].opCnt, "opCnt", 0, INT_MAX, err));
        if (waits[i].opCnt > 0)
            WF_TRY(add(comm, request, err));
    }
    return WF_OK;
}

/* Opens the call's group. *comm is NULL, or needs a release. */
static enum wf_cause begin(ncclComm_t handle, struct wf_comm **comm, struct wf_error *err)
{
    *comm = NULL;
    wf_group_start();
    WF_TRY(wf_comm_acquire(handle, comm, err));
    WF_TRY(wf_comm_check_usable(*comm, err));
    return wf_one_sided_check(*comm, err);
}

static ncclResult_t end(const char *function, struct wf_comm *comm, enum wf_cause cause,
                        struct wf_error *err)
{
    if (comm)
        wf_comm_release(comm);
    return wf_nccl_end(function, cause, ncclInProgress, err);
}

static ncclResult_t put(const char *function, ncclComm_t handle, struct request request)
{
    struct wf_error err;
    struct wf_comm *comm;
    enum wf_cause cause = begin(handle, &comm, &err);
    return end(function, comm, cause == WF_OK ? add(comm, request, &err) : cause, &err);
}

WF_NCCL(ncclResult_t, ncclPutSignal,
        (const void *send, size_t count, ncclDataType_t type, int peer, ncclWindow_t window,
         size_t offset, int index, int context, unsigned flags, ncclComm_t comm,
         cudaStream_t stream))
{
    struct wf_one_sided_request what = { { .peer = peer, .from = send }, window, offset, stream };
    return put("ncclPutSignal", comm,
               (struct request){ what, count, (int)type, index, context, flags });
}

WF_NCCL(ncclResult_t, ncclSignal,
        (int peer, int index, int context, unsigned flags, ncclComm_t comm, cudaStream_t stream))
{
    struct wf_one_sided_request what = { .call.peer = peer, .stream = stream };
    return put("ncclSignal", comm, (struct request){ what, 0, ncclInt8, index, context, flags });
}

WF_NCCL(ncclResult_t, ncclWaitSignal,
        (int count, ncclWaitSignalDesc_t *waits, ncclComm_t comm, cudaStream_t stream))
{
    struct wf_error err;
    struct wf_comm *held;
    enum wf_cause cause = begin(comm, &held, &err);
    if (cause == WF_OK)
        cause = add_waits(held, count, waits, stream, &err);
    return end("ncclWaitSignal", held, cause, &err);
}
