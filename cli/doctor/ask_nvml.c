/* doctor/ask_nvml.c: asking NVML about fabric state, links and users. */
#include "doctor/gpus.h"

#define MAX_LINKS 64

/* Notes the call first, so that the parent knows where a frozen probe stands. */
#define ASK(function, arguments) (view->step = #function, WF_NVML(nvml, function, arguments))

static bool is_lost(struct wf_gpu_state *gpu, int code)
{
    if (code == WF_NVML_ERROR_GPU_IS_LOST || code == WF_NVML_ERROR_RESET_REQUIRED)
        gpu->error = code;
    return gpu->error != 0;
}

static int ask_fabric(const struct wf_nvml *nvml, struct wf_nvml_view *view, wf_nvml_device device,
                      struct wf_nvml_fabric *fabric)
{
    static const unsigned versions[] = { WF_NVML_FABRIC_V3, WF_NVML_FABRIC_V2 };
    for (size_t i = 0; i < WF_LENGTH(versions); i++) {
        *fabric = (struct wf_nvml_fabric){ .version = versions[i] };
        int code = ASK(nvmlDeviceGetGpuFabricInfoV, (device, fabric));
        if (code != WF_NVML_ERROR_ARGUMENT_VERSION_MISMATCH &&
            code != WF_NVML_ERROR_FUNCTION_NOT_FOUND)
            return code;
    }
    return ASK(nvmlDeviceGetGpuFabricInfo, (device, &fabric->registration));
}

static bool is_asleep(const struct wf_nvml *nvml, struct wf_nvml_view *view, wf_nvml_device device,
                      unsigned link)
{
    struct wf_nvml_field field = { .id = WF_NVML_FI_DEV_NVLINK_GET_STATE, .scope = link };
    return ASK(nvmlDeviceGetFieldValues, (device, 1, &field)) == WF_NVML_SUCCESS &&
           field.error == WF_NVML_SUCCESS && field.value.number == WF_NVML_NVLINK_STATE_SLEEP;
}

static void ask_gpu(const struct wf_nvml *nvml, struct wf_nvml_view *view, wf_nvml_device device,
                    struct wf_gpu_state *gpu)
{
    struct wf_nvml_fabric fabric;
    int code = ask_fabric(nvml, view, device, &fabric);
    if (code == WF_NVML_SUCCESS)
        gpu->fabric = fabric;
    for (unsigned link = 0; link < MAX_LINKS && !is_lost(gpu, code); link++) {
        int up = 0;
        code = ASK(nvmlDeviceGetNvLinkState, (device, link, &up));
        gpu->links += code == WF_NVML_SUCCESS;
        gpu->links_up += code == WF_NVML_SUCCESS && (up || is_asleep(nvml, view, device, link));
    }
    unsigned mode = 0, pending, users = 0;
    gpu->mig = ASK(nvmlDeviceGetMigMode, (device, &mode, &pending)) == WF_NVML_SUCCESS &&
               mode == WF_NVML_DEVICE_MIG_ENABLE;
    code = ASK(nvmlDeviceGetComputeRunningProcesses, (device, &users, NULL));
    if (code != WF_NVML_SUCCESS && code != WF_NVML_ERROR_INSUFFICIENT_SIZE)
        view->users = -1;
    else if (view->users >= 0)
        view->users += (int)users;
}

static void ask_library(void *data)
{
    struct wf_nvml_view *view = data;
    struct wf_nvml library, *nvml = &library;
    unsigned count = 0;
    view->step = "the loading of NVML";
    view->error = wf_nvml_load(nvml) ? ASK(nvmlInit, ()) : WF_NVML_ERROR_LIBRARY_NOT_FOUND;
    if (view->error == WF_NVML_SUCCESS)
        view->error = ASK(nvmlDeviceGetCount, (&count));
    view->users = count > 0 ? 0 : -1;
    for (; view->count < (int)wf_min(count, WF_SURVEY_GPUS); view->count++) {
        struct wf_gpu_state *gpu = &view->gpus[view->count];
        wf_nvml_device device = NULL;
        int code = ASK(nvmlDeviceGetHandleByIndex, ((unsigned)view->count, &device));
        if (code == WF_NVML_SUCCESS) {
            ask_gpu(nvml, view, device, gpu);
            continue;
        }
        view->users = -1;
        gpu->error = code;
    }
    view->step = "the end of NVML";
}

void wf_nvml_ask(struct wf_nvml_view *out, bool try_program, uint64_t limit_ms)
{
    struct wf_probe probe;
    *out = (struct wf_nvml_view){ .step = "the start of a probe", .users = -1 };
    wf_probe_start(&probe, ask_library, out, sizeof *out, limit_ms);
    wf_probe_finish(&probe);
    out->ending = probe.ending;
    if (out->ending != WF_FINISHED)
        out->users = -1;
    if (out->error == WF_NVML_ERROR_LIBRARY_NOT_FOUND && try_program)
        wf_smi_ask(out, limit_ms);
}
