/* fakes/nvml.c: NVML. A device's handle is its index. */
#include "driver/nvml.h"

#include "state.h"

#define INVALID_ARGUMENT 2
#define GPU ((int)(intptr_t)device)

#define DECLARE(name, suffix, parameters) int name##suffix parameters;
WF_NVML_FUNCTIONS(DECLARE)

int nvmlInit_v2(void)
{
    return state("gpus", 0) > 0 ? state("nvmlInit", 0) : WF_NVML_ERROR_DRIVER_NOT_LOADED;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = (unsigned)state("gpus", 0);
    return WF_NVML_SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, wf_nvml_device *device)
{
    *device = (wf_nvml_device)(intptr_t)index;
    return state("handle", (int)index);
}

int nvmlDeviceGetMigMode(wf_nvml_device device, unsigned *mode, unsigned *pending)
{
    *mode = *pending = (unsigned)state("mig", GPU);
    return WF_NVML_SUCCESS;
}

int nvmlDeviceGetNvLinkState(wf_nvml_device device, unsigned link, int *up)
{
    *up = (int)link < state("links_up", GPU);
    return (int)link < state("links", GPU) ? WF_NVML_SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetFieldValues(wf_nvml_device device, int count, struct wf_nvml_field *fields)
{
    fields->error = fields->id == WF_NVML_FI_DEV_NVLINK_GET_STATE ? 0 : INVALID_ARGUMENT;
    fields->value.number = state("asleep", GPU) ? WF_NVML_NVLINK_STATE_SLEEP : 0;
    return count == 1 ? WF_NVML_SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetGpuFabricInfo(wf_nvml_device device, struct wf_nvml_registration *out)
{
    *out = (struct wf_nvml_registration){ .cluster = { [9] = state("cluster", GPU) },
                                          .status = state("fabric_status", GPU),
                                          .state = state("fabric", GPU) };
    return out->state ? WF_NVML_SUCCESS : WF_NVML_ERROR_NOT_SUPPORTED;
}

int nvmlDeviceGetGpuFabricInfoV(wf_nvml_device device, struct wf_nvml_fabric *out)
{
    int newest = state("fabric_version", 0), asked = (int)(out->version >> 24);
    if (asked > newest)
        return newest < 2 ? WF_NVML_ERROR_FUNCTION_NOT_FOUND
                          : WF_NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    out->health = (unsigned)state("health", GPU);
    if (asked == 3)
        out->summary = state("summary", GPU);
    return nvmlDeviceGetGpuFabricInfo(device, &out->registration);
}

int nvmlDeviceGetComputeRunningProcesses_v3(wf_nvml_device device, unsigned *count,
                                            struct nvmlProcessInfo_st *processes)
{
    *count = (unsigned)state("users", GPU);
    return *count && !processes ? WF_NVML_ERROR_INSUFFICIENT_SIZE : state("users_error", GPU);
}
