/* node/domain.c: reading a GPU's registration with its fabric. */
#include "node/domain.h"

#include <stdio.h>
#include <string.h>

#include "driver/nvml.h"

#define SUCCEEDS(nvml, function, arguments)                                               \
    (wf_witness_end((wf_witness_begin(#function), WF_NVML(nvml, function, arguments))) == \
     WF_NVML_SUCCESS)

/* NVML numbers the GPUs in its own way, so only the UUID tells which is meant. */
static bool find_handle(const struct wf_nvml *nvml, const struct wf_cu_uuid *uuid,
                        wf_nvml_device *handle)
{
    char name[48] = "GPU";
    for (size_t i = 0, at = strlen(name); i < sizeof uuid->bytes; i++) {
        bool dash = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        at += (size_t)snprintf(name + at, sizeof name - at, "%s%02x", dash ? "-" : "",
                               uuid->bytes[i]);
    }
    return SUCCEEDS(nvml, nvmlDeviceGetHandleByUUID, (name, handle));
}

struct wf_domain wf_domain_find(const struct wf_device *device)
{
    struct wf_domain domain = { 0 };
    struct wf_nvml nvml;
    struct wf_nvml_fabric fabric = { .version = WF_NVML_FABRIC_V2 };
    wf_nvml_device handle;
    int able = 0;
    if (WF_CU_CODE(cuDeviceGetAttribute, &able, WF_CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED,
                   device->ordinal) != WF_CU_SUCCESS ||
        !able || !wf_nvml_load(&nvml) || !SUCCEEDS(&nvml, nvmlInit, ()))
        return domain;
    if (find_handle(&nvml, &device->facts.uuid, &handle) &&
        SUCCEEDS(&nvml, nvmlDeviceGetGpuFabricInfoV, (handle, &fabric)) &&
        fabric.registration.state == WF_NVML_GPU_FABRIC_STATE_COMPLETED &&
        fabric.registration.status == WF_NVML_SUCCESS) {
        memcpy(domain.cluster, fabric.registration.cluster, sizeof domain.cluster);
        domain.clique = fabric.registration.clique;
    }
    return domain;
}

static bool exists(const struct wf_domain *domain)
{
    static const struct wf_domain none;
    return memcmp(domain->cluster, none.cluster, sizeof none.cluster) != 0;
}

bool wf_domain_is_shared(const struct wf_domain *a, const struct wf_domain *b)
{
    return exists(a) && memcmp(a, b, sizeof *a) == 0;
}
