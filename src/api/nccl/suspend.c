/* api/nccl/suspend.c: suspending and resuming, and what that does to memory. */
#include "comm/suspend.h"

#include "api/nccl/api.h"

static ncclResult_t change(const char *function, ncclComm_t comm, enum wf_cause cause,
                           enum wf_cause (*action)(struct wf_comm *, struct wf_error *),
                           struct wf_error *err)
{
    if (cause == WF_OK && wf_nccl_require(comm, "comm", err) == WF_OK)
        return wf_nccl_end_with(function, comm, action);
    wf_group_start();
    return wf_nccl_end(function, err->cause, ncclInProgress, err);
}

/* With no flag there is nothing to release. */
WF_NCCL(ncclResult_t, ncclCommSuspend, (ncclComm_t comm, int flags))
{
    struct wf_error err;
    return change("ncclCommSuspend", comm,
                  wf_nccl_require_range(flags, "flags", 0, NCCL_SUSPEND_MEM, &err),
                  flags ? wf_comm_suspend : wf_comm_check_usable, &err);
}

WF_NCCL(ncclResult_t, ncclCommResume, (ncclComm_t comm))
{
    struct wf_error err;
    return change("ncclCommResume", comm, WF_OK, wf_comm_resume, &err);
}

static enum wf_cause get_statistic(ncclComm_t handle, int stat, uint64_t *value,
                                   struct wf_error *err)
{
    struct wf_comm *comm;
    WF_TRY(wf_nccl_require(value, "value", err));
    WF_TRY(wf_nccl_require_range(stat, "stat", 0, ncclStatGpuMemTotal, err));
    WF_TRY(wf_comm_acquire(handle, &comm, err));
    enum wf_cause cause = wf_comm_check_settled(comm, err);
    if (cause == WF_OK) {
        struct wf_memory_use use = wf_comm_memory_use(comm);
        *value = (uint64_t[]){
            [ncclStatGpuMemSuspend] = use.releasable_bytes,
            [ncclStatGpuMemSuspended] = wf_comm_wakefulness(comm) == WF_SUSPENDED,
            [ncclStatGpuMemPersist] = use.lasting_bytes,
            [ncclStatGpuMemTotal] = use.releasable_bytes + use.lasting_bytes,
        }[stat];
    }
    wf_comm_release(comm);
    return cause;
}

WF_NCCL(ncclResult_t, ncclCommMemStats, (ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value))
{
    struct wf_error err;
    return wf_nccl_report("ncclCommMemStats", get_statistic(comm, (int)stat, value, &err), &err);
}
