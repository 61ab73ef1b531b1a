/* weft/nccl/types.h: the structs of the device API, and its functions for the host. Valid C. */
#pragma once
#include <nccl.h>
#include <weft/device/state.h>

typedef uint32_t ncclDevResourceHandle, ncclDevResourceHandle_t;
typedef uint32_t ncclGinSignal_t, ncclGinCounter_t;

/* The ranks `stride` apart in the world, of which this is number `rank`. */
typedef struct ncclTeam {
    int nRanks, rank, stride;
} ncclTeam_t;

typedef struct ncclMultimemHandle {
    void *mcBasePtr;
} ncclMultimemHandle_t;

typedef struct ncclLsaBarrierHandle {
    ncclDevResourceHandle_t bufHandle;
    int nBarriers;
} ncclLsaBarrierHandle_t;

typedef struct ncclGinBarrierHandle {
    int nBarriers;
    ncclDevResourceHandle_t bufHandle;
} ncclGinBarrierHandle_t;

typedef struct ncclLLA2AHandle {
    ncclDevResourceHandle_t bufHandle;
    uint32_t nSlots;
} ncclLLA2AHandle_t;

/* Zeroed memory on every rank, and signals and counters. Each out pointer may be NULL. */
typedef struct ncclDevResourceRequirements {
    struct ncclDevResourceRequirements *next;
    size_t bufferSize, bufferAlign;
    ncclDevResourceHandle_t *outBufferHandle;
    int ginSignalCount, ginCounterCount;
    ncclGinSignal_t *outGinSignalStart;
    ncclGinCounter_t *outGinCounterStart;
} ncclDevResourceRequirements_t;

typedef struct ncclTeamRequirements {
    struct ncclTeamRequirements *next;
    ncclTeam_t team;
    bool multimem;
    ncclMultimemHandle_t *outMultimemHandle;
} ncclTeamRequirements_t;

/* Start from zeros. All ranks must ask for the same. */
typedef struct ncclDevCommRequirements {
    ncclDevResourceRequirements_t *resourceRequirementsList;
    ncclTeamRequirements_t *teamRequirementsList;
    bool lsaMultimem;
    int barrierCount; /* for ncclBarrierSession: so many of both the next two */
    int lsaBarrierCount, railGinBarrierCount;
    int lsaLLA2ABlockCount, lsaLLA2ASlotCount; /* no effect: see ncclLLA2ACreateRequirement */
    bool ginForceEnable;
    int ginContextCount; /* no effect: there are always NCCL_GIN_MAX_CONTEXTS */
    int ginSignalCount, ginCounterCount;
} ncclDevCommRequirements_t;

/* clang-format off */
#ifdef __cplusplus
#define NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER {}
#else
#define NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER { 0 }
#endif
/* clang-format on */

typedef enum {
    NCCL_GIN_TYPE_NONE = 0,
    NCCL_GIN_TYPE_PROXY = 2,
    NCCL_GIN_TYPE_GDAKI = 3
} ncclGinType_t;

/* As in NCCL 2.29.7. Start from the initializer. */
typedef struct ncclCommProperties {
    size_t size;
    unsigned int magic, version;
    int rank, nRanks;
    int cudaDev; /* as ncclCommCuDevice gives it */
    int nvmlDev; /* always -1 */
    bool deviceApiSupport, multimemSupport;
    ncclGinType_t ginType;
    int nLsaTeams;
    bool hostRmaSupport; /* for ncclPutSignal, with windows from ncclMemAlloc */
    ncclGinType_t railedGinType;
} ncclCommProperties_t;

#define NCCL_COMM_PROPERTIES_INITIALIZER                                                       \
    {                                                                                          \
        sizeof(ncclCommProperties_t), 0xcafebeef, NCCL_VERSION_CODE, 0, 0, 0, 0, false, false, \
            NCCL_GIN_TYPE_NONE, 0, false, NCCL_GIN_TYPE_NONE                                   \
    }

#define NCCL_GIN_MAX_CONTEXTS 4
#define WEFT_RESOURCE_UNIT 128 /* a resource handle counts so many bytes */

/* How a context reaches its peers. */
enum { WEFT_GIN_MAPPED = 1, WEFT_GIN_PROXY };

/* Kernels take it by value. Up to `lsaBarrier` it is laid out as in NCCL 2.28. */
typedef struct ncclDevComm {
    int rank, nRanks;
    uint32_t nRanks_rcp32;
    int lsaRank, lsaSize;
    uint32_t lsaSize_rcp32;
    struct ncclDevCommWindowTable *windowTable;
    ncclWindow_t resourceWindow;
    struct ncclWindow_vidmem resourceWindow_inlined;
    ncclMultimemHandle_t lsaMultimem;
    ncclLsaBarrierHandle_t lsaBarrier;
    ncclGinBarrierHandle_t railGinBarrier;

    uint8_t ginContextCount;
    uint8_t ginTypes[NCCL_GIN_MAX_CONTEXTS];
    uint8_t ginSenders; /* 0, or without atomics between GPUs, the most ranks on a host */
    uint8_t ginPlace;   /* of this rank among those of its host */
    struct weft_state *ginHandles[NCCL_GIN_MAX_CONTEXTS];
    uint32_t ginSignalBase; /* both bases count the words of the resource window */
    int ginSignalCount;
    uint32_t ginCounterBase;
    int ginCounterCount;
    uint64_t *ginSignalShadows;
} ncclDevComm_t;

#ifdef __cplusplus
extern "C" {
#endif

/* Kernels that are compiled against this header work only with Weft, which tells by the name that
 * they were. Its number is that of the ABI in weft/device/state.h. */
#define ncclDevCommCreate weft_dev_comm_create_v1

/* Collective, and may be in a group; the outputs are filled when that ends. */
ncclResult_t ncclDevCommCreate(ncclComm_t comm, const ncclDevCommRequirements_t *requirements,
                               ncclDevComm_t *devComm);

/* Local. This rank's kernels that use it must have ended. */
ncclResult_t ncclDevCommDestroy(ncclComm_t comm, const ncclDevComm_t *devComm);

/* On an error these give a team of no ranks, or -1. */
ncclTeam_t ncclTeamWorld(ncclComm_t comm);
ncclTeam_t ncclTeamLsa(ncclComm_t comm);
ncclTeam_t ncclTeamRail(ncclComm_t comm);
int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank);
int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank);

/* Each fills a node for resourceRequirementsList. ncclDevCommCreate completes *handle. */
ncclResult_t ncclLsaBarrierCreateRequirement(ncclTeam_t team, int nBarriers,
                                             ncclLsaBarrierHandle_t *handle,
                                             ncclDevResourceRequirements_t *requirement);
ncclResult_t ncclGinBarrierCreateRequirement(ncclComm_t comm, ncclTeam_t team, int nBarriers,
                                             ncclGinBarrierHandle_t *handle,
                                             ncclDevResourceRequirements_t *requirement);
ncclResult_t ncclLLA2ACreateRequirement(int nBlocks, int nSlots, ncclLLA2AHandle_t *handle,
                                        ncclDevResourceRequirements_t *requirement);
int ncclLLA2ACalcSlots(int maxElts, int maxEltSize);

/* From NCCL 2.29. Local, so the answers may differ between hosts. */
ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *properties);

/* From NCCL 2.29: the addresses that the device functions of like name give. */
ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t window, size_t offset, int lsaRank, void **out);
ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t window, size_t offset, int peer, void **out);
ncclResult_t ncclGetMultimemDevicePointer(ncclWindow_t window, size_t offset,
                                          ncclMultimemHandle_t multimem, void **out);
ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t window, size_t offset, void **out);
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **out);

#ifdef __cplusplus
}
#endif
