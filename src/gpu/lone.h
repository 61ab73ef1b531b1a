/* gpu/lone.h: giving a small group to a kernel of its own (gpu/lone_arguments.h). */
#pragma once
#include "gpu/engine.h"
#include "gpu/lone_arguments.h"
#include "gpu/tours.h"

struct wf_lone_launch {
    wf_cu_function kernel;
    uint32_t blocks, threads;
    union {
        struct wf_sum_arguments sum;
        struct wf_sums_arguments sums;
        struct wf_swap_arguments swap;
        struct wf_spread_arguments spread;
        struct wf_stream_arguments stream;
        struct wf_deep_arguments deep;
        struct wf_pass_arguments pass;
    } arguments;
};

/* False if the work needs a general kernel. `stamps` may be NULL. */
bool wf_lone_prepare(const struct wf_gpu_engine *engine, const struct wf_work *work,
                     struct wf_stamp *stamps, struct wf_lone_launch *out);

/* Whether the work is several eager sums, and then one launch for at most WF_MAX_SUMS of them. */
bool wf_lone_takes_sums(const struct wf_gpu_engine *engine, const struct wf_work *work);
void wf_lone_prepare_sums(const struct wf_gpu_engine *engine, const struct wf_collective *sums,
                          uint32_t count, struct wf_lone_launch *out);

/* False unless wf_sum_routed can run the work, which has that itinerary. Leaves `launch` 0. */
bool wf_lone_prepare_routed(const struct wf_gpu_engine *engine, const struct wf_work *work,
                            const struct wf_gpu_itinerary *itinerary,
                            struct wf_routed_sum_arguments *out);

/* For any eager collective of at most WF_MAX_SUM_RANKS ranks. */
void wf_lone_describe_swap(const struct wf_gpu_engine *engine,
                           const struct wf_collective *collective, struct wf_stamp *stamps,
                           struct wf_swap_arguments *out);

/* Leaves *out alone unless the work is an all-reduce that can take the shortcut. */
void wf_lone_add_shortcut(const struct wf_gpu_engine *engine, const struct wf_work *work,
                          struct wf_shortcut *out);

/* Of a block that has work for so many threads, and one more warp for the flags. */
uint32_t wf_lone_threads(uint64_t workers, uint32_t most);
