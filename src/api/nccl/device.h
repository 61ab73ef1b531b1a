/* api/nccl/device.h: what the files of the device API's host side share. */
#pragma once
#include "api/nccl/api.h"
#include "nccl_device.h"

#undef ncclDevCommCreate /* Here that name is for programs built against NVIDIA's headers. */

/* As WF_NCCL, for a function whose twin no header declares. */
#define WF_NCCL_DEVICE(type, name, parameters) \
    type p##name parameters;                   \
    WF_NCCL(type, name, parameters)

#define WF_MOST_RESOURCE_BYTES (8 * WF_GIB)
#define WF_MOST_SIGNALS (1 << 20) /* and as many counters, and barriers */

static inline uint64_t wf_lsa_barrier_bytes(int barriers, int ranks)
{
    return (uint64_t)barriers * (3 + (uint64_t)ranks) * sizeof(uint32_t);
}

/* For any team of a world of so many `ranks`. */
static inline uint64_t wf_gin_barrier_bytes(int barriers, int ranks)
{
    return (uint64_t)barriers * NCCL_GIN_MAX_CONTEXTS * 2 * (uint64_t)ranks * sizeof(uint64_t);
}

static inline ncclTeam_t wf_world_team(const struct wf_comm *comm)
{
    return (ncclTeam_t){ comm->ranks, comm->rank, 1 };
}

/* A number for the program, to be stored once its device communicator exists. */
struct wf_answer_slot {
    uint32_t *to;
    uint32_t value;
};

/* A program's requirements, copied and laid out. */
struct wf_requirements {
    struct wf_device_needs needs;
    ncclLsaBarrierHandle_t lsa_barrier;
    ncclGinBarrierHandle_t rail_barrier;
    WF_ARRAY(struct wf_answer_slot) numbers;
    WF_ARRAY(ncclMultimemHandle_t *) multimem_handles;
};

/* `ours` says that the program was built against Weft's headers. *out starts as zeros, and needs
 * wf_requirements_free even after an error. */
enum wf_cause wf_requirements_read(const struct wf_comm *comm,
                                   const ncclDevCommRequirements_t *given, bool ours,
                                   struct wf_requirements *out, struct wf_error *err);
void wf_requirements_free(struct wf_requirements *requirements);
