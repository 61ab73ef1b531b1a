/* nccl.h: the NCCL 2.28 host interface, and some calls of later releases, as Weft provides them.
 *
 * Valid C and C++. CUDA's headers are included when the compiler can find them, because programs
 * written for NCCL expect that; define WEFT_NO_CUDA_HEADERS to leave them out.
 *
 * On a GPU communicator a call returns once its work is queued on `stream`. On a CPU communicator
 * buffers are host memory, `stream` is ignored, and the work is done when the call (or the
 * outermost group) returns. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(WEFT_NO_CUDA_HEADERS) && defined(__has_include)
#if __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#define WEFT_HAS_CUDA_HEADERS 1
#if defined(__cplusplus) && __has_include(<cuda_fp8.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif
#endif
#endif
#ifndef WEFT_HAS_CUDA_HEADERS
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
#endif

#define NCCL_MAJOR 2
#define NCCL_MINOR 28
#define NCCL_PATCH 9
#define NCCL_SUFFIX ""
#define NCCL_VERSION_CODE 22809
/* Codes up to release 2.8 gave the major number a weight of 1000. */
#define NCCL_VERSION(major, minor, patch) \
    ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + 100 * (minor) + (patch))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ncclComm *ncclComm_t;
typedef struct ncclWindow_vidmem *ncclWindow_t;
typedef struct ncclParamHandle *ncclParamHandle_t;
#define NCCL_COMM_NULL NULL

/* Names one rendezvous. It holds a secret: share it with the job's ranks only. */
#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
    char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

typedef enum {
    ncclSuccess = 0,
    ncclUnhandledCudaError = 1,
    ncclSystemError = 2,
    ncclInternalError = 3,
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5,
    ncclRemoteError = 6,
    ncclInProgress = 7,
    ncclNumResults = 8
} ncclResult_t;

typedef enum {
    ncclInt8 = 0,
    ncclChar = 0,
    ncclUint8 = 1,
    ncclInt32 = 2,
    ncclInt = 2,
    ncclUint32 = 3,
    ncclInt64 = 4,
    ncclUint64 = 5,
    ncclFloat16 = 6,
    ncclHalf = 6,
    ncclFloat32 = 7,
    ncclFloat = 7,
    ncclFloat64 = 8,
    ncclDouble = 8,
    ncclBfloat16 = 9,
    ncclFloat8e4m3 = 10,
    ncclFloat8e5m2 = 11,
    ncclNumTypes = 12
} ncclDataType_t;

/* Values from ncclNumOps up are handles from ncclRedOpCreatePreMulSum. */
typedef enum { ncclNumOps_dummy = 5 } ncclRedOp_dummy_t;
typedef enum {
    ncclSum = 0,
    ncclProd = 1,
    ncclMax = 2,
    ncclMin = 3,
    ncclAvg = 4,
    ncclNumOps = 5,
    ncclMaxRedOp = 0x7fffffff
} ncclRedOp_t;

typedef enum { ncclScalarDevice = 0, ncclScalarHostImmediate = 1 } ncclScalarResidence_t;

#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_UNDEF_FLOAT (-1.0f)
#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_WIN_DEFAULT 0x00
#define NCCL_WIN_COLL_SYMMETRIC 0x01
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096
#define NCCL_CTA_POLICY_DEFAULT 0x00
#define NCCL_CTA_POLICY_EFFICIENCY 0x01
#define NCCL_CTA_POLICY_ZERO 0x02
#define NCCL_SHRINK_DEFAULT 0x00
#define NCCL_SHRINK_ABORT 0x01
#define NCCL_REVOKE_DEFAULT 0x00
#define NCCL_SUSPEND_MEM 0x01

/* In bytes, but for the second, which is 0 or 1. A CPU communicator counts its host memory. */
typedef enum {
    ncclStatGpuMemSuspend = 0,
    ncclStatGpuMemSuspended = 1,
    ncclStatGpuMemPersist = 2,
    ncclStatGpuMemTotal = 3
} ncclCommMemStat_t;

/* Start from NCCL_CONFIG_INITIALIZER. Weft checks every field, and acts on `blocking`, `maxCTAs`
 * and `commName`. */
typedef struct ncclConfig_v22800 {
    size_t size;
    unsigned int magic;
    unsigned int version;
    int blocking;
    int cgaClusterSize;
    int minCTAs;
    int maxCTAs;
    const char *netName;
    int splitShare;
    int trafficClass;
    const char *commName;
    int collnetEnable;
    int CTAPolicy;
    int shrinkShare;
    int nvlsCTAs;
    int nChannelsPerNetPeer;
    int nvlinkCentricSched;
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER                                                                  \
    {                                                                                            \
        sizeof(ncclConfig_t), 0xcafebeef, NCCL_VERSION_CODE, INT_MIN, INT_MIN, INT_MIN, INT_MIN, \
            NULL, INT_MIN, INT_MIN, NULL, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN   \
    }

/* A list of options for particular libraries. Weft has none, and does not read it. */
typedef struct ncclConfigExt {
    struct ncclConfigExt *next;
    struct {
        int vendorId;
        int optionId;
    } key;
    union {
        int i;
        const char *s;
        void *raw;
    } val;
} ncclConfigExt_t;

/* For one collective. Start from NCCL_COLLCONFIG_INITIALIZER. Weft checks the fields, records the
 * event just before the launch, and chooses the algorithm and the blocks by itself. */
typedef struct ncclCollConfig_v23200 {
    size_t size;
    unsigned int magic;
    unsigned int version;
    ncclConfigExt_t *ext;
    int minCTAs;
    int maxCTAs;
    int nvlsCTAs;
    int cgaClusterSize;
    const char *algSelection;
    int forceAlgSelection;
    int CTAPolicy;
    uint64_t userProfilerTag;
    cudaEvent_t launchCompletionEvent;
} ncclCollConfig_t;

#define NCCL_COLLCONFIG_INITIALIZER                                                               \
    {                                                                                             \
        sizeof(ncclCollConfig_t), 0xcafebeef, NCCL_VERSION_CODE, NULL, INT_MIN, INT_MIN, INT_MIN, \
            INT_MIN, NULL, 1, INT_MIN, 0, NULL                                                    \
    }

typedef struct ncclSimInfo_v22200 {
    size_t size;
    unsigned int magic;
    unsigned int version;
    float estimatedTime; /* microseconds */
} ncclSimInfo_t;

#define NCCL_SIM_INFO_INITIALIZER                                              \
    {                                                                          \
        sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT \
    }

/* So many signals of `peer`. Weft has one signal and one context, so the last two are 0. */
typedef struct {
    int opCnt;
    int peer;
    int sigIdx;
    int ctx;
} ncclWaitSignalDesc_t;

/* Each function has a twin with a leading "p", which a profiler's wrapper can call. */
#define WEFT_NCCL(type, name, parameters) \
    type name parameters;                 \
    type p##name parameters

/* clang-format off */

WEFT_NCCL(ncclResult_t, ncclGetVersion, (int *version));
WEFT_NCCL(const char *, ncclGetErrorString, (ncclResult_t result));
/* The text of this process's latest error; `comm` may be NULL. It lasts until the thread asks again. */
WEFT_NCCL(const char *, ncclGetLastError, (ncclComm_t comm));
/* Reads the logging settings again. */
WEFT_NCCL(void, ncclResetDebugInit, (void));

/* Opens a rendezvous in this process, which must live until every rank has joined. */
WEFT_NCCL(ncclResult_t, ncclGetUniqueId, (ncclUniqueId *id));
/* Collective. Binds to the current CUDA device. One thread that creates several ranks must group the calls. */
WEFT_NCCL(ncclResult_t, ncclCommInitRank, (ncclComm_t *comm, int nranks, ncclUniqueId id, int rank));
WEFT_NCCL(ncclResult_t, ncclCommInitRankConfig, (ncclComm_t *comm, int nranks, ncclUniqueId id, int rank, ncclConfig_t *config));
WEFT_NCCL(ncclResult_t, ncclCommInitRankScalable, (ncclComm_t *comm, int nranks, int rank, int id_count, ncclUniqueId *ids, ncclConfig_t *config));
/* Creates `count` ranks in this process, on `devices` (NULL: the first `count`). A device may repeat. */
WEFT_NCCL(ncclResult_t, ncclCommInitAll, (ncclComm_t *comms, int count, const int *devices));
/* Collective. Ranks of one colour form a communicator, ordered by key and then by their old rank. */
WEFT_NCCL(ncclResult_t, ncclCommSplit, (ncclComm_t comm, int color, int key, ncclComm_t *child, ncclConfig_t *config));
/* Called by the ranks that stay, and needs nothing from the others. With NCCL_SHRINK_ABORT, or if `comm` has failed, it first revokes `comm`. */
WEFT_NCCL(ncclResult_t, ncclCommShrink, (ncclComm_t comm, int *excluded, int excluded_count, ncclComm_t *child, ncclConfig_t *config, int flags));
/* Opens the rendezvous for the next grow of `comm`, on any one of its ranks. */
WEFT_NCCL(ncclResult_t, ncclCommGetUniqueId, (ncclComm_t comm, ncclUniqueId *id));
/* Collective. The ranks of `comm` pass rank -1, and keep their numbers; their `id` is not read. Newcomers pass no `comm`, the id, and the ranks after those. Progress shows on *grown. */
WEFT_NCCL(ncclResult_t, ncclCommGrow, (ncclComm_t comm, int nranks, const ncclUniqueId *id, int rank, ncclComm_t *grown, ncclConfig_t *config));
/* Ends the work in flight, whose outputs are then undefined. What is left can be split, shrunk, destroyed or aborted. */
WEFT_NCCL(ncclResult_t, ncclCommRevoke, (ncclComm_t comm, int flags));
/* Finalize waits for this rank's issued work. Destroy does so too, then frees. Abort stops the work instead. */
WEFT_NCCL(ncclResult_t, ncclCommFinalize, (ncclComm_t comm));
WEFT_NCCL(ncclResult_t, ncclCommDestroy, (ncclComm_t comm));
WEFT_NCCL(ncclResult_t, ncclCommAbort, (ncclComm_t comm));

/* Collective. Suspend waits for the issued work and gives memory back. Until Resume, neither calls nor graphs may use `comm`; after it, older graphs work again. */
WEFT_NCCL(ncclResult_t, ncclCommSuspend, (ncclComm_t comm, int flags));
WEFT_NCCL(ncclResult_t, ncclCommResume, (ncclComm_t comm));
WEFT_NCCL(ncclResult_t, ncclCommMemStats, (ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value));

/* Cheap, callable from any thread, and makes no CUDA call. */
WEFT_NCCL(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t *state));
WEFT_NCCL(ncclResult_t, ncclCommCount, (ncclComm_t comm, int *nranks));
WEFT_NCCL(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int *device));
WEFT_NCCL(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int *rank));

/* Memory that peers can map, and so the kind to register as a window. */
WEFT_NCCL(ncclResult_t, ncclMemAlloc, (void **pointer, size_t bytes));
WEFT_NCCL(ncclResult_t, ncclMemFree, (void *pointer));
/* A local hint. */
WEFT_NCCL(ncclResult_t, ncclCommRegister, (ncclComm_t comm, void *buffer, size_t bytes, void **handle));
WEFT_NCCL(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void *handle));
/* Collective. Large collectives between windows copy nothing through staging. Deregistering is local. */
WEFT_NCCL(ncclResult_t, ncclCommWindowRegister, (ncclComm_t comm, void *buffer, size_t bytes, ncclWindow_t *window, int flags));
WEFT_NCCL(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t window));

/* A sum in which each rank's input is first multiplied by that rank's own scalar. */
WEFT_NCCL(ncclResult_t, ncclRedOpCreatePreMulSum, (ncclRedOp_t *op, void *scalar, ncclDataType_t type, ncclScalarResidence_t residence, ncclComm_t comm));
WEFT_NCCL(ncclResult_t, ncclRedOpDestroy, (ncclRedOp_t op, ncclComm_t comm));

/* `count` is in elements. Where a buffer holds one block for each rank, it is the size of a block. */
WEFT_NCCL(ncclResult_t, ncclAllReduce, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclReduce, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclReduceScatter, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclBroadcast, (const void *send, void *recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclBcast, (void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclAllGather, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclAlltoAll, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclGather, (const void *send, void *recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclScatter, (const void *send, void *recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream));
/* The same with options, which may be NULL. */
WEFT_NCCL(ncclResult_t, ncclAllReduceConfig, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));
WEFT_NCCL(ncclResult_t, ncclReduceConfig, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));
WEFT_NCCL(ncclResult_t, ncclReduceScatterConfig, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));
WEFT_NCCL(ncclResult_t, ncclBroadcastConfig, (const void *send, void *recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));
WEFT_NCCL(ncclResult_t, ncclAllGatherConfig, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));
WEFT_NCCL(ncclResult_t, ncclAlltoAllConfig, (const void *send, void *recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));
WEFT_NCCL(ncclResult_t, ncclGatherConfig, (const void *send, void *recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));
WEFT_NCCL(ncclResult_t, ncclScatterConfig, (const void *send, void *recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));
/* Messages between two ranks match in order, and must agree in size. */
WEFT_NCCL(ncclResult_t, ncclSend, (const void *send, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclRecv, (void *recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream));

/* One-sided, among the ranks of one host. A put writes at `offset` bytes into the peer's range of a window, and then gives it a signal. A wait uses signals up. `index`, `context` and `flags` are 0. */
WEFT_NCCL(ncclResult_t, ncclPutSignal, (const void *send, size_t count, ncclDataType_t type, int peer, ncclWindow_t window, size_t offset, int index, int context, unsigned flags, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclSignal, (int peer, int index, int context, unsigned flags, ncclComm_t comm, cudaStream_t stream));
WEFT_NCCL(ncclResult_t, ncclWaitSignal, (int count, ncclWaitSignalDesc_t *waits, ncclComm_t comm, cudaStream_t stream));

/* Calls between these two start together at the outermost end. Groups belong to a thread, and nest. */
WEFT_NCCL(ncclResult_t, ncclGroupStart, (void));
WEFT_NCCL(ncclResult_t, ncclGroupEnd, (void));
/* Ends a group without running it, and estimates how long it would have taken. */
WEFT_NCCL(ncclResult_t, ncclGroupSimulateEnd, (ncclSimInfo_t *info));

/* Weft's settings, by any of their names. A handle lasts for ever. A number that is unset is -1, a time is in milliseconds, and a choice is its place in the list. */
WEFT_NCCL(ncclResult_t, ncclParamBind, (ncclParamHandle_t *out, const char *key));
WEFT_NCCL(ncclResult_t, ncclParamGetI8, (ncclParamHandle_t handle, int8_t *out));
WEFT_NCCL(ncclResult_t, ncclParamGetI16, (ncclParamHandle_t handle, int16_t *out));
WEFT_NCCL(ncclResult_t, ncclParamGetI32, (ncclParamHandle_t handle, int32_t *out));
WEFT_NCCL(ncclResult_t, ncclParamGetI64, (ncclParamHandle_t handle, int64_t *out));
WEFT_NCCL(ncclResult_t, ncclParamGetU8, (ncclParamHandle_t handle, uint8_t *out));
WEFT_NCCL(ncclResult_t, ncclParamGetU16, (ncclParamHandle_t handle, uint16_t *out));
WEFT_NCCL(ncclResult_t, ncclParamGetU32, (ncclParamHandle_t handle, uint32_t *out));
WEFT_NCCL(ncclResult_t, ncclParamGetU64, (ncclParamHandle_t handle, uint64_t *out));
/* An int64_t, or a text with its final zero. */
WEFT_NCCL(ncclResult_t, ncclParamGet, (ncclParamHandle_t handle, void *out, int capacity, int *length));
/* The text lasts until the thread calls the same function again. */
WEFT_NCCL(ncclResult_t, ncclParamGetStr, (ncclParamHandle_t handle, const char **out));
WEFT_NCCL(ncclResult_t, ncclParamGetParameter, (const char *key, const char **value, int *length));
WEFT_NCCL(ncclResult_t, ncclParamGetAllParameterKeys, (const char ***table, int *count));
WEFT_NCCL(void, ncclParamDumpAll, (void));

/* clang-format on */

#undef WEFT_NCCL

#ifdef __cplusplus
}
#endif
#endif
