/* driver/cuda.h: the part of the CUDA driver that Weft uses, opened at run time.
 *
 * The declarations are our own, so the host code builds without a toolkit. Every entry point is
 * named by its exact symbol, and all but the optional ones exist in driver 525 (CUDA 12.0). Device
 * addresses are passed as pointers, which has the same ABI as the driver's 64-bit integers. */
#pragma once
#include "base/error.h"
#include "base/portable.h"
#include "driver/witness.h"

typedef struct CUctx_st *wf_cu_context;
typedef struct CUstream_st *wf_cu_stream;
typedef struct CUevent_st *wf_cu_event;
typedef struct CUmod_st *wf_cu_module;
typedef struct CUlib_st *wf_cu_library;
typedef struct CUfunc_st *wf_cu_function;
typedef struct CUgraph_st *wf_cu_graph;
typedef struct CUgraphNode_st *wf_cu_node;
typedef struct CUgraphExec_st *wf_cu_graph_exec;
typedef struct CUuserObject_st *wf_cu_user_object;
typedef unsigned long long wf_cu_memory; /* a physical allocation */
typedef unsigned long long wf_cu_id;

/* Each has the value of the driver's constant of like name. */
enum {
    WF_CU_SUCCESS = 0,
    WF_CU_ERROR_INVALID_VALUE = 1,
    WF_CU_ERROR_OUT_OF_MEMORY = 2,
    WF_CU_ERROR_STUB_LIBRARY = 34,
    WF_CU_ERROR_NO_DEVICE = 100,
    WF_CU_ERROR_NO_BINARY_FOR_GPU = 209,
    WF_CU_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    WF_CU_ERROR_OPERATING_SYSTEM = 304,
    WF_CU_ERROR_ILLEGAL_STATE = 401,
    WF_CU_ERROR_NOT_FOUND = 500,
    WF_CU_ERROR_NOT_READY = 600,
    WF_CU_ERROR_SYSTEM_NOT_READY = 802,
    WF_CU_ERROR_SYSTEM_DRIVER_MISMATCH = 803,
    WF_CU_ERROR_UNKNOWN = 999,
    WF_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    WF_CU_DEVICE_ATTRIBUTE_PCI_BUS_ID = 33,
    WF_CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID = 34,
    WF_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
    WF_CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID = 50,
    WF_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    WF_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    WF_CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED = 86,
    WF_CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 102,
    WF_CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED = 103,
    WF_CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED = 110,
    WF_CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING = 118,
    WF_CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED = 124,
    WF_CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED = 128,
    WF_CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED = 132,
    WF_CU_DEVICE_ATTRIBUTE_MPS_ENABLED = 133,
    WF_CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED = 3,
    WF_CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER = 100,
    WF_CU_LIMIT_STACK_SIZE = 0,
    WF_CU_MULTICAST_GRANULARITY_MINIMUM = 0,
    WF_CU_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
    WF_CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    WF_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    WF_CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    WF_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1,
    WF_CU_MEM_HANDLE_TYPE_FABRIC = 8,
    WF_CU_MEM_LOCATION_TYPE_DEVICE = 1,
    WF_CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
    WF_CU_MEM_ALLOC_GRANULARITY_RECOMMENDED = 1,
    WF_CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1,
    WF_CU_MEMHOSTREGISTER_DEVICEMAP = 2,
    WF_CU_FUNC_ATTRIBUTE_PTX_VERSION = 5,
    WF_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
    WF_CU_STREAM_NON_BLOCKING = 1,
    WF_CU_STREAM_WAIT_VALUE_EQ = 1,
    WF_CU_EVENT_DISABLE_TIMING = 2,
    WF_CU_STREAM_CAPTURE_STATUS_NONE = 0,
    WF_CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
    WF_CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    WF_CU_STREAM_ADD_CAPTURE_DEPENDENCIES = 0,
    WF_CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1,
    WF_CU_GRAPH_USER_OBJECT_MOVE = 1,
};

struct wf_cu_uuid {
    unsigned char bytes[16];
};

struct wf_cu_fabric_handle { /* CUmemFabricHandle */
    unsigned char bytes[64];
};

struct wf_cu_location {
    int type, id;
};

struct wf_cu_allocation { /* CUmemAllocationProp */
    int type, handle_types;
    struct wf_cu_location location;
    void *windows_only;
    unsigned char compression, rdma_capable;
    unsigned short usage;
    unsigned char reserved[4];
};

struct wf_cu_access { /* CUmemAccessDesc */
    struct wf_cu_location location;
    int flags;
};

struct wf_cu_multicast { /* CUmulticastObjectProp */
    unsigned devices;
    size_t bytes;
    unsigned long long handle_types, flags;
};

struct wf_cu_launch_attribute { /* CUlaunchAttribute */
    int id;
    union {
        int flag;
        uint64_t whole[8];
    } value;
};

struct wf_cu_launch { /* CUlaunchConfig */
    unsigned grid[3], block[3], shared_bytes;
    wf_cu_stream stream;
    struct wf_cu_launch_attribute *attributes;
    unsigned attribute_count;
};

/* name, suffix of the symbol, parameters */
/* clang-format off */
#define WF_CU_FUNCTIONS(X) \
    X(cuInit, , (unsigned)) \
    X(cuDriverGetVersion, , (int *)) \
    X(cuGetErrorName, , (int, const char **)) \
    X(cuDeviceGetCount, , (int *)) \
    X(cuDeviceGetName, , (char *, int, int)) \
    X(cuDeviceGetUuid, _v2, (struct wf_cu_uuid *, int)) \
    X(cuDeviceGetAttribute, , (int *, int, int)) \
    X(cuDeviceTotalMem, _v2, (size_t *, int)) \
    X(cuDeviceCanAccessPeer, , (int *, int, int)) \
    X(cuDeviceGetP2PAttribute, , (int *, int, int, int)) \
    X(cuDevicePrimaryCtxRetain, , (wf_cu_context *, int)) \
    X(cuCtxGetCurrent, , (wf_cu_context *)) \
    X(cuCtxSetCurrent, , (wf_cu_context)) \
    X(cuCtxPushCurrent, _v2, (wf_cu_context)) \
    X(cuCtxPopCurrent, _v2, (wf_cu_context *)) \
    X(cuCtxGetDevice, , (int *)) \
    X(cuCtxGetId, , (wf_cu_context, wf_cu_id *)) \
    X(cuCtxGetLimit, , (size_t *, int)) \
    X(cuCtxSetLimit, , (int, size_t)) \
    X(cuCtxSynchronize, , (void)) \
    X(cuModuleLoadData, , (wf_cu_module *, const void *)) \
    X(cuModuleUnload, , (wf_cu_module)) \
    X(cuModuleGetFunction, , (wf_cu_function *, wf_cu_module, const char *)) \
    X(cuModuleGetGlobal, _v2, (void **, size_t *, wf_cu_module, const char *)) \
    X(cuLibraryGetModule, , (wf_cu_module *, wf_cu_library)) \
    X(cuFuncGetAttribute, , (int *, int, wf_cu_function)) \
    X(cuLaunchKernel, , (wf_cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, wf_cu_stream, void **, void **)) \
    X(cuLaunchKernelEx, , (const struct wf_cu_launch *, wf_cu_function, void **, void **)) \
    X(cuMemAlloc, _v2, (void **, size_t)) \
    X(cuMemFree, _v2, (void *)) \
    X(cuMemHostRegister, _v2, (void *, size_t, unsigned)) \
    X(cuMemHostUnregister, , (void *)) \
    X(cuMemHostGetDevicePointer, _v2, (void **, void *, unsigned)) \
    X(cuMemGetAddressRange, _v2, (void **, size_t *, const void *)) \
    X(cuMemGetAllocationGranularity, , (size_t *, const struct wf_cu_allocation *, int)) \
    X(cuMemCreate, , (wf_cu_memory *, size_t, const struct wf_cu_allocation *, unsigned long long)) \
    X(cuMemRelease, , (wf_cu_memory)) \
    X(cuMemRetainAllocationHandle, , (wf_cu_memory *, void *)) \
    X(cuMemExportToShareableHandle, , (void *, wf_cu_memory, int, unsigned long long)) \
    X(cuMemImportFromShareableHandle, , (wf_cu_memory *, void *, int)) \
    X(cuMemAddressReserve, , (void **, size_t, size_t, void *, unsigned long long)) \
    X(cuMemAddressFree, , (void *, size_t)) \
    X(cuMemMap, , (void *, size_t, size_t, wf_cu_memory, unsigned long long)) \
    X(cuMemUnmap, , (void *, size_t)) \
    X(cuMemSetAccess, , (void *, size_t, const struct wf_cu_access *, size_t)) \
    X(cuMemsetD8Async, , (void *, unsigned char, size_t, wf_cu_stream)) \
    X(cuMemcpyAsync, , (void *, const void *, size_t, wf_cu_stream)) \
    X(cuPointerGetAttribute, , (void *, int, const void *)) \
    X(cuStreamCreate, , (wf_cu_stream *, unsigned)) \
    X(cuStreamCreateWithPriority, , (wf_cu_stream *, unsigned, int)) \
    X(cuStreamDestroy, _v2, (wf_cu_stream)) \
    X(cuStreamSynchronize, , (wf_cu_stream)) \
    X(cuStreamGetId, , (wf_cu_stream, wf_cu_id *)) \
    X(cuStreamWaitEvent, , (wf_cu_stream, wf_cu_event, unsigned)) \
    X(cuStreamWaitValue32, _v2, (wf_cu_stream, void *, uint32_t, unsigned)) \
    X(cuStreamGetCaptureInfo, _v2, (wf_cu_stream, int *, wf_cu_id *, wf_cu_graph *, const wf_cu_node **, size_t *)) \
    X(cuStreamUpdateCaptureDependencies, , (wf_cu_stream, wf_cu_node *, size_t, unsigned)) \
    X(cuThreadExchangeStreamCaptureMode, , (int *)) \
    X(cuEventCreate, , (wf_cu_event *, unsigned)) \
    X(cuEventDestroy, _v2, (wf_cu_event)) \
    X(cuEventRecord, , (wf_cu_event, wf_cu_stream)) \
    X(cuEventQuery, , (wf_cu_event)) \
    X(cuGraphAddEventWaitNode, , (wf_cu_node *, wf_cu_graph, const wf_cu_node *, size_t, wf_cu_event)) \
    X(cuGraphAddEventRecordNode, , (wf_cu_node *, wf_cu_graph, const wf_cu_node *, size_t, wf_cu_event)) \
    X(cuGraphAddDependencies, , (wf_cu_graph, const wf_cu_node *, const wf_cu_node *, size_t)) \
    X(cuGraphRemoveDependencies, , (wf_cu_graph, const wf_cu_node *, const wf_cu_node *, size_t)) \
    X(cuUserObjectCreate, , (wf_cu_user_object *, void *, void (*)(void *), unsigned, unsigned)) \
    X(cuUserObjectRelease, , (wf_cu_user_object, unsigned)) \
    X(cuGraphRetainUserObject, , (wf_cu_graph, wf_cu_user_object, unsigned, unsigned))

/* These are NULL where the driver lacks them. */
#define WF_CU_OPTIONAL_FUNCTIONS(X) \
    X(cuMemGetHandleForAddressRange, , (void *, void *, size_t, int, unsigned long long)) \
    X(cuMulticastGetGranularity, , (size_t *, const struct wf_cu_multicast *, int)) \
    X(cuMulticastCreate, , (wf_cu_memory *, const struct wf_cu_multicast *)) \
    X(cuMulticastAddDevice, , (wf_cu_memory, int)) \
    X(cuMulticastBindMem, , (wf_cu_memory, size_t, wf_cu_memory, size_t, size_t, unsigned long long)) \
    X(cuMulticastUnbind, , (wf_cu_memory, int, size_t, size_t))
/* clang-format on */

struct wf_cu {
#define WF_CU_FIELD(name, suffix, parameters) int(*name) parameters;
    WF_CU_FUNCTIONS(WF_CU_FIELD)
    WF_CU_OPTIONAL_FUNCTIONS(WF_CU_FIELD)
#undef WF_CU_FIELD
    int version; /* 1000 x major + 10 x minor */
};

/* Valid once wf_cu_open has found a GPU. */
extern struct wf_cu wf_cu;

/* Opens and initialises the driver, once a process; later calls repeat the outcome. Thread-safe.
 * A machine with no driver, or with no visible device, is WF_OK with *found false. A driver that is
 * there but too old or broken is an error. */
enum wf_cause wf_cu_open(bool *found, struct wf_error *err);

/* Whether the program has made a context current on this thread. It neither loads nor initialises
 * the driver. */
bool wf_cu_has_current_context(void);

/* Fills *err, as WF_CUDA, for a driver call that returned `code`. */
void wf_cu_fail(int code, const char *function, struct wf_error *err);

static inline enum wf_cause wf_cu_check(int code, const char *function, struct wf_error *err)
{
    if (code == WF_CU_SUCCESS)
        return WF_OK;
    wf_cu_fail(code, function, err);
    return WF_CUDA;
}

/* Each calls the driver, in sight of the thread's witness. The first gives the driver's code, and
 * the second an enum wf_cause: WF_CU(err, cuEventRecord, event, stream). */
#define WF_CU_CODE(function, ...) \
    wf_witness_end((wf_witness_begin(#function), wf_cu.function(__VA_ARGS__)))
#define WF_CU(err, function, ...) wf_cu_check(WF_CU_CODE(function, __VA_ARGS__), #function, err)

/* The calling thread's state around a stretch of our own driver calls. */
struct wf_cu_scope {
    bool entered, pushed;
    int capture_mode;
};

/* Makes `context` current, and allows calls such as allocations while some stream is capturing.
 * wf_cu_leave puts both back. With no context (on the CPU), or after an error, neither does
 * anything. */
enum wf_cause wf_cu_enter(struct wf_cu_scope *scope, wf_cu_context context, struct wf_error *err);
void wf_cu_leave(struct wf_cu_scope *scope);
