/* gpu/module.c: loading the kernels into a context once, and the set-up stream. */
#include "gpu/module.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "gpu/arguments.h"
#include "gpu/image.h"

struct entry {
    struct wf_gpu_module module;
    struct entry *next;
    wf_cu_id context_id;  /* unlike the handle, it changes when a device is reset */
    pthread_mutex_t lock; /* so that different GPUs load at the same time */
    bool loaded;
};

WF_DEFINE_LOCK(entries_lock)
static struct entry *entries;

static struct entry *find_entry(wf_cu_id context_id)
{
    pthread_mutex_lock(&entries_lock);
    struct entry *entry = entries;
    while (entry && entry->context_id != context_id)
        entry = entry->next;
    if (!entry && (entry = calloc(1, sizeof *entry))) {
        pthread_mutex_init(&entry->lock, NULL);
        pthread_mutex_init(&entry->module.pages.lock, NULL);
        entry->context_id = context_id;
        entry->next = entries;
        entries = entry;
    }
    pthread_mutex_unlock(&entries_lock);
    return entry;
}

static enum wf_cause bind_multicast(struct wf_gpu_module *module, wf_cu_module code,
                                    struct wf_error *err)
{
    int found = WF_CU_CODE(cuModuleGetFunction, &module->run_multicast, code, "wf_run_multicast");
    if (found == WF_CU_ERROR_NOT_FOUND) {
        module->run_multicast = NULL;
        return WF_OK;
    }
    WF_TRY(wf_cu_check(found, "cuModuleGetFunction", err));
    return WF_CU(err, cuModuleGetFunction, &module->test_multicast, code, "wf_test_multicast");
}

static enum wf_cause bind(struct wf_gpu_module *module, wf_cu_module code, struct wf_error *err)
{
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->run, code, "wf_run"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->run_deep, code, "wf_run_deep"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->run_routed, code, "wf_run_routed"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->sum_routed, code, "wf_sum_routed"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->put, code, "wf_put"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->move, code, "wf_move"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->signals, code, "wf_signals"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->enter, code, "wf_enter"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->sum_f32, code, "wf_sum_f32"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->sum_f16, code, "wf_sum_f16"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->sum_bf16, code, "wf_sum_bf16"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->sums, code, "wf_sums"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->swap, code, "wf_swap"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->spread, code, "wf_spread"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->stream_kernel, code, "wf_stream"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->stream_words, code, "wf_stream_words"));
    WF_TRY(WF_CU(err, cuModuleGetFunction, &module->pass, code, "wf_pass"));
    /* The kernels can await an earlier one only if compiled for sm_90 or later, and a graph can
     * hold such a launch only from CUDA 12.3. */
    int architecture;
    WF_TRY(WF_CU(err, cuFuncGetAttribute, &architecture, WF_CU_FUNC_ATTRIBUTE_PTX_VERSION,
                 module->run));
    module->launches_early = architecture >= 90 && wf_cu.version >= 12030;
    if (architecture >= 90)
        WF_TRY(bind_multicast(module, code, err));
    return WF_CU(err, cuStreamCreate, &module->stream, WF_CU_STREAM_NON_BLOCKING);
}

static enum wf_cause load(struct entry *entry, struct wf_error *err)
{
    wf_cu_module code;
    if (entry->loaded)
        return WF_OK;
    WF_TRY(WF_CU(err, cuModuleLoadData, &code, wf_gpu_image));
    entry->loaded = bind(&entry->module, code, err) == WF_OK;
    if (entry->loaded)
        return WF_OK;
    WF_CU_CODE(cuModuleUnload, code);
    return err->cause;
}

enum wf_cause wf_gpu_module_get(wf_cu_context context, struct wf_gpu_module **out,
                                struct wf_error *err)
{
    wf_cu_id context_id;
    if (!wf_gpu_has_kernels())
        return wf_fail(err, WF_CUDA, WF_THIS_RANK,
                       "rebuild with nvcc on PATH, or set WEFT_DEVICE=cpu",
                       "this machine has a GPU, but Weft was built without its kernels");
    WF_TRY(WF_CU(err, cuCtxGetId, context, &context_id));
    struct entry *entry = find_entry(context_id);
    if (!entry)
        return wf_fail_memory(err, "the record of a context");
    pthread_mutex_lock(&entry->lock);
    enum wf_cause cause = load(entry, err);
    pthread_mutex_unlock(&entry->lock);
    *out = &entry->module;
    return cause;
}

bool wf_gpu_module_is_lost(const struct wf_gpu_module *module, wf_cu_context context)
{
    wf_cu_id id;
    return WF_CU_CODE(cuCtxGetId, context, &id) != WF_CU_SUCCESS ||
           id != ((const struct entry *)module)->context_id;
}

enum wf_cause wf_gpu_put(const struct wf_gpu_module *module, void *to, const void *data,
                         size_t bytes, wf_cu_stream stream, struct wf_error *err)
{
    struct wf_put_arguments arguments = { 0 };
    for (size_t done = 0; done < bytes; done += sizeof arguments.words) {
        size_t step = wf_min(bytes - done, sizeof arguments.words);
        arguments.to = (uint64_t *)((char *)to + done);
        arguments.count = (uint32_t)(step / sizeof(uint64_t));
        memcpy(arguments.words, (const char *)data + done, step);
        WF_TRY(WF_CU(err, cuLaunchKernel, module->put, 1, 1, 1, WF_WARP, 1, 1, 0, stream,
                     (void *[]){ &arguments }, NULL));
    }
    return WF_OK;
}

enum wf_cause wf_gpu_finish(const struct wf_gpu_module *module, enum wf_cause cause,
                            struct wf_error *err)
{
    int code = WF_CU_CODE(cuStreamSynchronize, module->stream);
    return cause != WF_OK ? cause : wf_cu_check(code, "cuStreamSynchronize", err);
}
