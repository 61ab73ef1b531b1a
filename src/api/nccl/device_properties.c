/* api/nccl/device_properties.c: what a communicator offers to the release that asks. */
#include <string.h>

#include "api/nccl/device.h"
#include "comm/one_sided.h"
#include "control/control.h"

#define HEAD_BYTES offsetof(ncclCommProperties_t, rank)

/* As NCCL 2.32 has them, and each earlier release a part. The ginType of 2.29.2 is a byte that has
 * become padding since, so that must be 0 too. */
struct all_properties {
    ncclCommProperties_t common;
    uint64_t id;
    int gin_stride, gin_connection_type;
    bool gin_types[64];
    size_t device_comm_bytes; /* of the version that ncclGetVersion gives */
    bool cft[8];
};

static bool can_map_windows(const struct wf_comm *comm)
{
    return comm->settings.windows && comm->fabric.medium != WF_PINNED_MEMORY &&
           (!comm->device.gpu || comm->device.facts.shareable);
}

/* NVIDIA's 2.28 has no such call, so that version is the sign of Weft's headers. */
static void describe(struct wf_comm *comm, uint32_t version, struct all_properties *all)
{
    ncclCommProperties_t *out = &all->common;
    struct wf_error why_not;
    bool ours = version == NCCL_VERSION_CODE;
    memset(all, 0, sizeof *all);
    out->rank = comm->rank;
    out->nRanks = comm->ranks;
    out->cudaDev = comm->device.ordinal;
    out->nvmlDev = -1;
    out->deviceApiSupport = (ours || wf_device_layout_find(version)) &&
                            wf_device_api_check(comm, &why_not) == WF_OK &&
                            (can_map_windows(comm) || wf_session_locals(comm->session).count == 1);
    out->multimemSupport =
        out->deviceApiSupport && comm->multicast.base && comm->multicast.ranks == comm->lsa_size;
    if (ours && out->deviceApiSupport)
        out->ginType = out->railedGinType = NCCL_GIN_TYPE_PROXY;
    out->nLsaTeams = comm->ranks / comm->lsa_size;
    out->hostRmaSupport = wf_one_sided_check(comm, &why_not) == WF_OK && can_map_windows(comm);
    all->device_comm_bytes = sizeof(ncclDevComm_t);
    wf_control_lock();
    all->id = comm->monitor.label;
    wf_control_unlock();
}

static enum wf_cause query(ncclComm_t handle, void *out, struct wf_error *err)
{
    struct all_properties all;
    struct wf_comm *comm;
    ncclCommProperties_t head;
    WF_TRY(wf_nccl_require(out, "the pointer to the properties", err));
    memcpy(&head, out, HEAD_BYTES);
    WF_TRY(wf_nccl_check_head(head.size, head.magic, WF_NCCL_MAGIC,
                              "NCCL_COMM_PROPERTIES_INITIALIZER", err));
    WF_TRY(wf_comm_acquire(handle, &comm, err));
    enum wf_cause cause = wf_comm_check_settled(comm, err);
    if (cause == WF_OK) {
        describe(comm, head.version, &all);
        memcpy((char *)out + HEAD_BYTES, (char *)&all + HEAD_BYTES,
               wf_min(head.size, sizeof all) - HEAD_BYTES);
    }
    wf_comm_release(comm);
    return cause;
}

WF_NCCL_DEVICE(ncclResult_t, ncclCommQueryProperties,
               (ncclComm_t comm, ncclCommProperties_t *properties))
{
    struct wf_error err;
    return wf_nccl_report("ncclCommQueryProperties", query(comm, properties, &err), &err);
}
