/* nvshmem/launch.c: the library's module and stream, and the shape of a launch. */
#include "nvshmem/launch.h"

#define MOST_BLOCKS 64
#define STACK_BYTES (2 * WF_KIB) /* of a thread, for the deepest device call */

extern const unsigned char wf_nv_image[]; /* If it is empty, no communicator gets a GPU. */

static wf_cu_module code;
static wf_cu_function kernels[WF_NV_KERNEL_COUNT];
static wf_cu_stream own_stream;
struct wf_view wf_nv_bounce;

/* A launch that needs more would wait for all running kernels, which may be waiting for it. */
static enum wf_cause reserve_stacks(struct wf_error *err)
{
    size_t bytes;
    WF_TRY(WF_CU(err, cuCtxGetLimit, &bytes, WF_CU_LIMIT_STACK_SIZE));
    return bytes < STACK_BYTES ? WF_CU(err, cuCtxSetLimit, WF_CU_LIMIT_STACK_SIZE, STACK_BYTES)
                               : WF_OK;
}

enum wf_cause wf_nv_launch_start(struct wf_error *err)
{
    static const char *const names[WF_NV_KERNEL_COUNT] = {
        "wf_nvshmem_transfer", "wf_nvshmem_errand",  "wf_nvshmem_collective",
        "wf_nvshmem_sum_f32",  "wf_nvshmem_sum_f16", "wf_nvshmem_sum_bf16",
    };
    WF_TRY(reserve_stacks(err));
    WF_TRY(WF_CU(err, cuModuleLoadData, &code, wf_nv_image));
    for (int i = 0; i < WF_NV_KERNEL_COUNT; i++)
        WF_TRY(WF_CU(err, cuModuleGetFunction, &kernels[i], code, names[i]));
    WF_TRY(WF_CU(err, cuStreamCreate, &own_stream, WF_CU_STREAM_NON_BLOCKING));
    return wf_view_create_pinned(&wf_nv_bounce, WF_NV_BOUNCE_BYTES, err);
}

void wf_nv_launch_stop(void)
{
    if (wf_nv.has_lost_context)
        wf_view_abandon(&wf_nv_bounce);
    wf_view_destroy(&wf_nv_bounce);
    if (own_stream && !wf_nv.has_lost_context)
        WF_CU_CODE(cuStreamDestroy, own_stream);
    if (code && !wf_nv.has_lost_context)
        WF_CU_CODE(cuModuleUnload, code);
    own_stream = NULL;
    code = NULL;
}

wf_cu_stream wf_nv_stream_of(struct wf_nv_place place)
{
    return place.on_host ? own_stream : place.stream;
}

void wf_nv_launch(struct wf_nv_place place, enum wf_nv_kernel kernel, uint32_t blocks,
                  uint32_t threads, struct weft_nvshmem_state *arguments)
{
    struct wf_error err;
    struct wf_cu_launch_attribute early = {
        WF_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, { .flag = 1 }
    };
    struct wf_cu_launch shape = { .grid = { blocks, 1, 1 },
                                  .block = { threads, 1, 1 },
                                  .stream = wf_nv_stream_of(place),
                                  .attributes = &early,
                                  .attribute_count = wf_pe.comm->gpu.module->launches_early };
    *arguments = wf_nv.state;
    wf_nv_require(
        place.call,
        WF_CU(&err, cuLaunchKernelEx, &shape, kernels[kernel], (void *[]){ arguments }, NULL),
        &err);
}

void wf_nv_await(struct wf_nv_place place)
{
    struct wf_error err;
    wf_nv_require(place.call, WF_CU(&err, cuStreamSynchronize, wf_nv_stream_of(place)), &err);
    /* With WEFT_ON_ERROR=release, the kernel may have ended because the job has failed. */
    wf_nv_require(place.call, wf_comm_error(wf_pe.comm, &err), &err);
}

void wf_nv_finish(struct wf_nv_place place, struct wf_cu_scope *scope)
{
    if (place.waits)
        wf_nv_await(place);
    wf_cu_leave(scope);
}

/* Some multiprocessors stay free for the kernel that serves the network. */
uint32_t wf_nv_blocks_for(uint64_t bytes)
{
    uint64_t share = (uint64_t)wf_nv.multiprocessors, limit = MOST_BLOCKS;
    if (wf_pe.comm->config.max_blocks > 0)
        limit = (uint64_t)wf_pe.comm->config.max_blocks;
    share -= wf_nv.state.remote ? share / 2 : share / 32;
    return wf_nvshmem_blocks(bytes, (uint32_t)wf_min(share, limit));
}

uint32_t wf_nv_threads_for(uint64_t bytes)
{
    return (uint32_t)wf_clamp(wf_round_up(bytes / 8, WF_WARP), WF_WARP, WF_NVSHMEM_THREADS);
}
