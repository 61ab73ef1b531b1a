/* fakes/cuda.c: a CUDA driver that only starts, and checks the order of a multicast set-up. */
#include "driver/cuda.h"

#include "state.h"

#define UNIT (4 * WF_MIB)
#define OBJECT 1000

#define DECLARE(name, suffix, parameters) int name##suffix parameters;
WF_CU_FUNCTIONS(DECLARE)
WF_CU_OPTIONAL_FUNCTIONS(DECLARE)

static struct wf_cu_multicast team;
static unsigned added;

static int valid(bool condition)
{
    return condition ? WF_CU_SUCCESS : WF_CU_ERROR_INVALID_VALUE;
}

int cuInit(unsigned flags)
{
    return flags || state("gpus", 0) > 0 ? state("cuInit", 0) : WF_CU_ERROR_NO_DEVICE;
}

int cuDriverGetVersion(int *version)
{
    *version = 12040;
    return WF_CU_SUCCESS;
}

int cuGetErrorName(int code, const char **name)
{
    *name = code == WF_CU_ERROR_SYSTEM_NOT_READY ? "CUDA_ERROR_SYSTEM_NOT_READY" : "CUDA_ERROR";
    return WF_CU_SUCCESS;
}

int cuDeviceGetCount(int *count)
{
    *count = state("gpus", 0);
    return WF_CU_SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int gpu)
{
    *value = attribute == WF_CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED ? state("multicast", gpu)
                                                                     : !state("no_dma_buf", gpu);
    return WF_CU_SUCCESS;
}

int cuMulticastGetGranularity(size_t *unit, const struct wf_cu_multicast *wanted, int kind)
{
    *unit = UNIT;
    return valid(wanted->devices > 1 && kind == WF_CU_MULTICAST_GRANULARITY_MINIMUM);
}

int cuMulticastCreate(wf_cu_memory *object, const struct wf_cu_multicast *wanted)
{
    *object = OBJECT;
    team = *wanted;
    return team.bytes % UNIT ? WF_CU_ERROR_INVALID_VALUE : state("cuMulticastCreate", 0);
}

int cuMulticastAddDevice(wf_cu_memory object, int gpu)
{
    return valid(object == OBJECT && gpu == (int)added++);
}

int cuMemCreate(wf_cu_memory *memory, size_t bytes, const struct wf_cu_allocation *where,
                unsigned long long flags)
{
    *memory = (wf_cu_memory)where->location.id;
    return bytes != team.bytes || flags ? WF_CU_ERROR_INVALID_VALUE : state("cuMemCreate", 0);
}

int cuMulticastBindMem(wf_cu_memory object, size_t offset, wf_cu_memory memory, size_t start,
                       size_t bytes, unsigned long long flags)
{
    while (added < team.devices) /* as the real one, which waits for the whole team */
        pause();
    bool whole = object == OBJECT && !offset && !start && bytes == team.bytes && !flags;
    return whole ? state("cuMulticastBindMem", (int)memory) : WF_CU_ERROR_INVALID_VALUE;
}

int cuMulticastUnbind(wf_cu_memory object, int gpu, size_t offset, size_t bytes)
{
    return valid(object == OBJECT && gpu < (int)added && !offset && bytes == team.bytes);
}

int cuMemRelease(wf_cu_memory memory)
{
    return valid(memory == OBJECT || memory < added);
}
