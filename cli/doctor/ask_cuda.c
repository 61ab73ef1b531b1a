/* doctor/ask_cuda.c: starting CUDA, and binding a small multicast object across the GPUs. */
#include "doctor/gpus.h"
#include "node/device.h"

/* Notes the call first, so that the parent knows where a frozen probe stands. */
#define TRY(function, ...) (view->step = #function, succeeded(view, wf_cu.function(__VA_ARGS__)))

static bool succeeded(struct wf_cuda_view *view, int code)
{
    view->multicast_code = code;
    return wf_cu_check(code, view->step, &view->multicast_error) == WF_OK;
}

static bool all_have(int count, int attribute)
{
    for (int i = 0; i < count; i++) {
        int value = 0;
        if (wf_cu.cuDeviceGetAttribute(&value, attribute, i) != WF_CU_SUCCESS || !value)
            return false;
    }
    return count > 0;
}

/* Whatever a failure leaves behind goes with the process. */
static void try_multicast(struct wf_cuda_view *view)
{
    struct wf_cu_multicast team = { .devices = (unsigned)view->team,
                                    .bytes = 2 * WF_MIB,
                                    .handle_types = WF_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR };
    size_t unit = 0;
    wf_cu_memory object, memory[WF_SURVEY_GPUS] = { 0 };
    if (!TRY(cuMulticastGetGranularity, &unit, &team, WF_CU_MULTICAST_GRANULARITY_MINIMUM))
        return;
    team.bytes = wf_round_up(team.bytes, wf_max(unit, 1));
    if (!TRY(cuMulticastCreate, &object, &team))
        return;
    for (int i = 0; i < view->team; i++)
        if (!TRY(cuMulticastAddDevice, object, i))
            return;
    for (int i = 0; i < view->team; i++) {
        struct wf_cu_allocation where = {
            .type = WF_CU_MEM_ALLOCATION_TYPE_PINNED,
            .handle_types = WF_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
            .location = { WF_CU_MEM_LOCATION_TYPE_DEVICE, i },
        };
        if (!TRY(cuMemCreate, &memory[i], team.bytes, &where, 0) ||
            !TRY(cuMulticastBindMem, object, 0, memory[i], 0, team.bytes, 0))
            return;
    }
    for (int i = 0; i < view->team; i++)
        if (!TRY(cuMulticastUnbind, object, i, 0, team.bytes) || !TRY(cuMemRelease, memory[i]))
            return;
    TRY(cuMemRelease, object);
}

void wf_cuda_ask(void *data)
{
    struct wf_cuda_view *view = data;
    bool found;
    view->step = "cuInit";
    if (wf_cu_open(&found, &view->error) == WF_OK && found)
        WF_CU(&view->error, cuDeviceGetCount, &view->count);
    view->version = wf_cu.version;
    view->dma_buf = all_have(view->count, WF_CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED);
    bool able = view->count > 1;
    for (int i = 0; able && i < view->count; i++)
        able = wf_device_offers_multicast(i);
    view->started = true;
    view->team = able ? (int)wf_min((uint64_t)view->count, WF_SURVEY_GPUS) : 0;
    if (able)
        try_multicast(view);
}
