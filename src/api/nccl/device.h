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

#define WF_RECOMPILE "recompile against Weft's headers"

/* Where the kernels of some releases of NCCL look for things in ncclDevComm. */
struct wf_device_layout {
    uint32_t first, last; /* version codes */
    uint16_t bytes;
    uint16_t rank_at; /* all up to `resourceWindow` follows it, as in 2.28 */
    uint16_t flat_base_at, stride_at, multimem_at, barrier_at;
    uint16_t abort_at; /* 0 if their waits cannot be ended */
};

/* NULL unless it is a known release after 2.28. */
const struct wf_device_layout *wf_device_layout_find(uint32_t version);

/* What a program has asked for, and the layout in which it wants the answer. */
struct wf_client {
    ncclDevCommRequirements_t requirements;
    const struct wf_device_layout *layout; /* NULL for ours, which is also that of 2.28 */
    uint32_t version;
    bool wants_gin; /* by a field that 2.28 lacks */
};

/* For a program built against NVIDIA's headers of any release. */
enum wf_cause wf_client_read(const void *given, struct wf_client *out, struct wf_error *err);

/* Writes a device communicator for that client, but for its `resourceWindow`, and returns where
 * that goes. Waits end once the word at `released` is not 0. */
void **wf_client_write(const struct wf_client *client, const ncclDevComm_t *ours,
                       const void *released, void *out);

/* The `resourceWindow` of a device communicator in any layout. */
void *wf_resources_of(const void *device);

/* A number for the program, to be stored once its device communicator exists. */
struct wf_answer_slot {
    uint32_t *to;
    uint32_t value;
};

/* A program's requirements, copied and laid out. */
struct wf_requirements {
    struct wf_client client;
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
