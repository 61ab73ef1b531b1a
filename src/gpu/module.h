/* gpu/module.h: what Weft keeps in each CUDA context, for as long as the process lives. */
#pragma once
#include "gpu/pages.h"

struct wf_gpu_module {
    wf_cu_function run, run_routed, sum_routed, put, move, signals, enter;
    wf_cu_function sum_f32, sum_f16, sum_bf16, sums, swap, spread, stream_words, run_deep,
        stream_kernel, pass;
    wf_cu_function run_multicast, test_multicast; /* NULL in code for GPUs before sm_90 */
    bool launches_early; /* a kernel's launch may overlap the end of the one before it */
    wf_cu_stream stream; /* for set-up; nothing on it ever waits for a peer */
    struct wf_page_pool pages;
};

/* Whether the context that `module` was loaded in has been reset or destroyed. Thread-safe. */
bool wf_gpu_module_is_lost(const struct wf_gpu_module *module, wf_cu_context context);

/* All of these are thread-safe, and need the context current. The kernels are loaded now, because
 * loading at a first launch can wait for a kernel that waits for that launch. */
enum wf_cause wf_gpu_module_get(wf_cu_context context, struct wf_gpu_module **out,
                                struct wf_error *err);

/* Queues stores of `bytes` from `data` to device address `to`, both in whole words. */
enum wf_cause wf_gpu_put(const struct wf_gpu_module *module, void *to, const void *data,
                         size_t bytes, wf_cu_stream stream, struct wf_error *err);

/* Waits for the set-up stream. That is so after an error too, which `cause` is, so that nothing is
 * freed under work that was queued before it. */
enum wf_cause wf_gpu_finish(const struct wf_gpu_module *module, enum wf_cause cause,
                            struct wf_error *err);
