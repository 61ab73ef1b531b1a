/* api/nccl/device_comm.c: creating and destroying device communicators. */
#include "api/nccl/device.h"

struct create_job {
    struct wf_job job;
    struct wf_requirements requirements;
    struct wf_error refusal; /* of those, which the peers must hear of */
    void *out;               /* an ncclDevComm in the caller's layout */
};

static uint32_t reciprocal(int divisor)
{
    return (uint32_t)(((uint64_t)1 << 32) / (uint64_t)divisor);
}

static ncclDevComm_t describe(const struct wf_comm *comm, const struct wf_requirements *asked,
                              const struct wf_device_comm *made)
{
    const struct wf_device_api *api = &comm->device_api;
    ncclDevComm_t result = {
        .rank = comm->rank,
        .nRanks = comm->ranks,
        .nRanks_rcp32 = reciprocal(comm->ranks),
        .lsaRank = made->record.lsaRank,
        .lsaSize = comm->lsa_size,
        .lsaSize_rcp32 = reciprocal(comm->lsa_size),
        .windowTable = api->directory.table,
        .resourceWindow = made->window,
        .resourceWindow_inlined = made->record,
        .lsaMultimem = { asked->needs.multimem ? comm->multicast.base : NULL },
        .lsaBarrier = asked->lsa_barrier,
        .railGinBarrier = asked->rail_barrier,
        .ginContextCount = (uint8_t)asked->needs.contexts,
        .ginSenders = (uint8_t)api->senders,
        .ginPlace = (uint8_t)api->place,
        .ginSignalBase = (uint32_t)(made->signals_at / sizeof(uint64_t)),
        .ginSignalCount = (int)asked->needs.signals,
        .ginCounterBase = (uint32_t)(made->counters_at / sizeof(uint64_t)),
        .ginCounterCount = (int)asked->needs.counters,
        .ginSignalShadows = (uint64_t *)(made->record.start + made->shadows_at),
    };
    for (uint32_t context = 0; context < asked->needs.contexts; context++) {
        result.ginTypes[context] = made->networked ? WEFT_GIN_PROXY : WEFT_GIN_MAPPED;
        result.ginHandles[context] = api->directory.state;
    }
    return result;
}

/* Nothing once the communicator has been aborted, since the program may have let go of the places.
 */
static enum wf_cause hand_over(const struct create_job *job, const struct wf_device_comm *made,
                               struct wf_error *err)
{
    const struct wf_requirements *asked = &job->requirements;
    struct wf_comm *comm = job->job.comm;
    const struct weft_watch *watch = comm->device_api.directory.page->on_gpu;
    const ncclDevComm_t result = describe(comm, asked, made);
    void *unwanted, **window = &unwanted;
    pthread_mutex_lock(&comm->lock);
    if (!comm->aborted) {
        window = wf_client_write(&asked->client, &result, &watch->released, job->out);
        for (size_t i = 0; i < asked->numbers.count; i++)
            *asked->numbers.items[i].to = asked->numbers.items[i].value;
        for (size_t i = 0; i < asked->multimem_handles.count; i++)
            *asked->multimem_handles.items[i] = result.lsaMultimem;
    }
    pthread_mutex_unlock(&comm->lock);
    return wf_comm_publish(comm, window, made->window, err);
}

static void forget(struct wf_job *job)
{
    wf_requirements_free(&((struct create_job *)job)->requirements);
}

static enum wf_cause run(struct wf_job *base, enum wf_cause cause, struct wf_error *err)
{
    struct create_job *job = (struct create_job *)base;
    struct wf_device_comm made;
    if (cause == WF_OK && (cause = job->refusal.cause) != WF_OK)
        *err = job->refusal;
    cause = wf_device_comm_create(base->comm, cause, &job->requirements.needs, &made, err);
    if (cause == WF_OK)
        cause = hand_over(job, &made, err);
    forget(base);
    return cause;
}

static enum wf_cause add_job(struct wf_comm *comm, const ncclDevCommRequirements_t *given,
                             bool ours, ncclDevComm_t *out, struct wf_error *err)
{
    static const struct wf_job_type type = { .run = run, .cancel = forget };
    WF_TRY(wf_comm_check_usable(comm, err));
    if (!comm->device.gpu)
        return wf_device_api_check(comm, err);
    struct create_job *job = wf_job_create(sizeof *job, &type, comm, err);
    if (!job)
        return err->cause;
    job->out = out;
    wf_requirements_read(comm, given, ours, &job->requirements, &job->refusal);
    return wf_group_add_job(&job->job, err);
}

static enum wf_cause create(ncclComm_t handle, const ncclDevCommRequirements_t *given, bool ours,
                            ncclDevComm_t *out, struct wf_error *err)
{
    struct wf_comm *comm;
    WF_TRY(wf_nccl_require(given, "the pointer to the requirements", err));
    WF_TRY(wf_nccl_require(out, "the pointer to the result", err));
    WF_TRY(wf_comm_acquire(handle, &comm, err));
    enum wf_cause cause = add_job(comm, given, ours, out, err);
    wf_comm_release(comm);
    return cause;
}

static ncclResult_t create_in_group(ncclComm_t comm, const ncclDevCommRequirements_t *given,
                                    bool ours, ncclDevComm_t *out)
{
    struct wf_error err;
    wf_group_start();
    return wf_nccl_end("ncclDevCommCreate", create(comm, given, ours, out, &err), ncclSuccess,
                       &err);
}

WF_NCCL_DEVICE(ncclResult_t, ncclDevCommCreate,
               (ncclComm_t comm, const ncclDevCommRequirements_t *given, ncclDevComm_t *out))
{
    return create_in_group(comm, given, false, out);
}

ncclResult_t weft_dev_comm_create_v1(ncclComm_t comm, const ncclDevCommRequirements_t *given,
                                     ncclDevComm_t *out)
{
    return create_in_group(comm, given, true, out);
}

static enum wf_cause destroy(ncclComm_t handle, const ncclDevComm_t *device, struct wf_error *err)
{
    struct wf_comm *comm;
    WF_TRY(wf_nccl_require(device, "the device communicator", err));
    WF_TRY(wf_comm_acquire(handle, &comm, err));
    enum wf_cause cause = wf_device_comm_destroy(comm, wf_resources_of(device), err);
    wf_comm_release(comm);
    return cause;
}

WF_NCCL_DEVICE(ncclResult_t, ncclDevCommDestroy, (ncclComm_t comm, const ncclDevComm_t *device))
{
    struct wf_error err;
    return wf_nccl_report("ncclDevCommDestroy", destroy(comm, device, &err), &err);
}
