/* gpu/module.h: what Weft keeps in each CUDA context, for as long as the process lives. */
#pragma once
#include "driver/cuda.h"

struct wf_gpu_module {
    wf_cu_function run, run_routed, sum_routed, put, move, signals, enter;
    wf_cu_function sum_f32, sum_f16, sum_bf16, sums, swap, spread, stream_words, run_deep,
        stream_kernel, pass;
    wf_cu_function run_multicast, test_multicast; /* NULL in code for GPUs before sm_90 */
    bool launches_early; /* a kernel's launch may overlap the end of the one before it */
    wf_cu_stream stream; /* for set-up; nothing on it ever waits for a peer */
};

/* Pinned host memory. It is reused and never freed, since freeing would wait for all kernels. */
struct wf_page {
    struct wf_page *next;
    void *memory; /* for the host; it outlives the context */
    void *on_gpu; /* the same, for kernels */
    size_t bytes;
};

/* Whether the context that `module` was loaded in has been reset or destroyed. Thread-safe. */
bool wf_gpu_module_is_lost(const struct wf_gpu_module *module, wf_cu_context context);

/* All of these are thread-safe, and need the context current. The kernels are loaded now, because
 * loading at a first launch can wait for a kernel that waits for that launch. */
enum wf_cause wf_gpu_module_get(wf_cu_context context, struct wf_gpu_module **out,
                                struct wf_error *err);

/* The page is zeroed, and has at least `bytes`, which is at most 128 KiB. */
enum wf_cause wf_page_take(struct wf_gpu_module *module, size_t bytes, struct wf_page **out,
                           struct wf_error *err);
void wf_page_return(struct wf_gpu_module *module, struct wf_page *page);

/* Queues stores of `bytes` from `data` to device address `to`, both in whole words. */
enum wf_cause wf_gpu_put(const struct wf_gpu_module *module, void *to, const void *data,
                         size_t bytes, wf_cu_stream stream, struct wf_error *err);

/* Waits for the set-up stream. That is so after an error too, which `cause` is, so that nothing is
 * freed under work that was queued before it. */
enum wf_cause wf_gpu_finish(const struct wf_gpu_module *module, enum wf_cause cause,
                            struct wf_error *err);
