/* driver/nvml.h: the part of NVIDIA's management library that Weft uses, opened at run time.
 *
 * The declarations are our own. Any call may freeze on a sick machine. */
#pragma once
#include "base/portable.h"

typedef struct nvmlDevice_st *wf_nvml_device;

/* Each has the value of the library's constant of like name. */
enum {
    WF_NVML_SUCCESS = 0,
    WF_NVML_ERROR_NOT_SUPPORTED = 3,
    WF_NVML_ERROR_NO_PERMISSION = 4,
    WF_NVML_ERROR_NOT_FOUND = 6,
    WF_NVML_ERROR_INSUFFICIENT_SIZE = 7,
    WF_NVML_ERROR_DRIVER_NOT_LOADED = 9,
    WF_NVML_ERROR_LIBRARY_NOT_FOUND = 12,
    WF_NVML_ERROR_FUNCTION_NOT_FOUND = 13,
    WF_NVML_ERROR_GPU_IS_LOST = 15,
    WF_NVML_ERROR_RESET_REQUIRED = 16,
    WF_NVML_ERROR_OPERATING_SYSTEM = 17,
    WF_NVML_ERROR_LIB_RM_VERSION_MISMATCH = 18,
    WF_NVML_ERROR_ARGUMENT_VERSION_MISMATCH = 25,
    WF_NVML_ERROR_UNKNOWN = 999,
    WF_NVML_DEVICE_MIG_ENABLE = 1,
    WF_NVML_FI_DEV_NVLINK_GET_STATE = 165,
    WF_NVML_NVLINK_STATE_SLEEP = 2,
    WF_NVML_GPU_FABRIC_STATE_NOT_SUPPORTED = 0,
    WF_NVML_GPU_FABRIC_STATE_NOT_STARTED = 1,
    WF_NVML_GPU_FABRIC_STATE_IN_PROGRESS = 2,
    WF_NVML_GPU_FABRIC_STATE_COMPLETED = 3,
    WF_NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW = 0,
    WF_NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY = 2,
    WF_NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY = 4,
    WF_NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY = 6,
    WF_NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION = 8,
    WF_NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY = 2,
    WF_NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY = 3,
};

struct wf_nvml_registration { /* nvmlGpuFabricInfo_t */
    unsigned char cluster[16];
    int status;
    unsigned clique;
    unsigned char state;
};

struct wf_nvml_fabric { /* nvmlGpuFabricInfo_v3_t; version 2 ends before `summary` */
    unsigned version;
    struct wf_nvml_registration registration;
    unsigned health;
    unsigned char summary;
};

#define WF_NVML_FABRIC_V2 0x02000024u
#define WF_NVML_FABRIC_V3 0x03000028u

struct wf_nvml_field { /* nvmlFieldValue_t */
    unsigned id, scope;
    long long timestamp, latency;
    int type, error;
    union {
        unsigned number;
        uint64_t whole;
    } value;
};

/* name, suffix of the symbol, parameters */
/* clang-format off */
#define WF_NVML_FUNCTIONS(X) \
    X(nvmlInit, _v2, (void)) \
    X(nvmlDeviceGetCount, _v2, (unsigned *)) \
    X(nvmlDeviceGetHandleByIndex, _v2, (unsigned, wf_nvml_device *)) \
    X(nvmlDeviceGetHandleByUUID, , (const char *, wf_nvml_device *)) \
    X(nvmlDeviceGetMigMode, , (wf_nvml_device, unsigned *, unsigned *)) \
    X(nvmlDeviceGetNvLinkState, , (wf_nvml_device, unsigned, int *)) \
    X(nvmlDeviceGetFieldValues, , (wf_nvml_device, int, struct wf_nvml_field *)) \
    X(nvmlDeviceGetGpuFabricInfo, , (wf_nvml_device, struct wf_nvml_registration *)) \
    X(nvmlDeviceGetGpuFabricInfoV, , (wf_nvml_device, struct wf_nvml_fabric *)) \
    X(nvmlDeviceGetComputeRunningProcesses, _v3, (wf_nvml_device, unsigned *, struct nvmlProcessInfo_st *))
/* clang-format on */

struct nvmlProcessInfo_st; /* We only count them. */

/* An entry point that the installed library lacks is NULL. */
struct wf_nvml {
#define WF_NVML_FIELD(name, suffix, parameters) int(*name) parameters;
    WF_NVML_FUNCTIONS(WF_NVML_FIELD)
#undef WF_NVML_FIELD
};

/* False if the library does not load. It stays loaded. */
bool wf_nvml_load(struct wf_nvml *out);

/* Calls the library and gives its code: WF_NVML(&nvml, nvmlDeviceGetCount, (&count)). */
#define WF_NVML(nvml, function, arguments) \
    ((nvml)->function ? (nvml)->function arguments : WF_NVML_ERROR_FUNCTION_NOT_FOUND)
