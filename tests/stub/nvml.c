/* nvml.c: as much of NVML as it takes to tell which NVLink domain a GPU of the stub is in. */
#include "driver/nvml.h"

#include <stdlib.h>
#include <string.h>

#define DECLARE(name, suffix, parameters) int name##suffix parameters;
WF_NVML_FUNCTIONS(DECLARE)

/* The last digit is the GPU's number. */
static const char uuid_start[] = "GPU-57575757-5757-5757-5757-57575757570";

static char devices[8];

int nvmlInit_v2(void)
{
    return WF_NVML_SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, wf_nvml_device *device)
{
    size_t last = strlen(uuid_start);
    if (strlen(uuid) != last + 1 || strncmp(uuid, uuid_start, last) != 0 || uuid[last] < '0' ||
        uuid[last] >= '0' + (int)sizeof devices)
        return WF_NVML_ERROR_NOT_FOUND;
    *device = (wf_nvml_device)&devices[uuid[last] - '0'];
    return WF_NVML_SUCCESS;
}

/* As on a machine whose switches reach no other, a GPU in no domain has a cluster of zeros. */
int nvmlDeviceGetGpuFabricInfoV(wf_nvml_device device, struct wf_nvml_fabric *out)
{
    const char *cliques = getenv("STUB_CLIQUES");
    size_t gpu = (size_t)((char *)device - devices);
    if (out->version != WF_NVML_FABRIC_V2)
        return WF_NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    unsigned clique = cliques && gpu < strlen(cliques) ? (unsigned)(cliques[gpu] - '0') : 0;
    out->registration =
        (struct wf_nvml_registration){ .cluster = { [9] = clique > 0 },
                                       .clique = clique,
                                       .state = WF_NVML_GPU_FABRIC_STATE_COMPLETED };
    return WF_NVML_SUCCESS;
}
