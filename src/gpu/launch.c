/* gpu/launch.c: choosing a kernel, and handing it its work. */
#include "gpu/launch.h"

#include <string.h>

#include "gpu/gates.h"
#include "gpu/lone.h"
#include "gpu/multicast.h"

static_assert(sizeof(struct wf_collective) % 8 == 0 && sizeof(struct wf_transfer) % 8 == 0 &&
                  sizeof(struct wf_gpu_tour) % 8 == 0 && sizeof(struct wf_gpu_step) % 8 == 0,
              "the arrays stay aligned when back to back");

static enum wf_cause start_kernel(const struct wf_gpu_task *task, wf_cu_function kernel,
                                  uint64_t blocks, uint32_t threads, void *arguments,
                                  struct wf_error *err)
{
    struct wf_cu_launch_attribute early = {
        WF_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, { .flag = 1 }
    };
    /* Only a kernel can be overlapped, and not the wait at a gate. */
    bool overlaps = task->engine->module->launches_early && !task->engine->gated;
    struct wf_cu_launch launch = { .grid = { (unsigned)blocks, 1, 1 },
                                   .block = { threads, 1, 1 },
                                   .stream = task->turn.stream,
                                   .attributes = &early,
                                   .attribute_count = overlaps };
    return WF_CU(err, cuLaunchKernelEx, &launch, kernel, (void *[]){ arguments }, NULL);
}

/* The arrays that a general kernel is given, back to back. */
struct cargo {
    struct {
        const void *items;
        size_t bytes;
    } arrays[4];
    size_t bytes; /* in whole words */
};

static struct cargo cargo_of(const struct wf_gpu_task *task)
{
    const struct wf_work *work = &task->work;
    const struct wf_gpu_itinerary *itinerary = task->itinerary;
    struct cargo cargo = {
        .arrays = { { work->collectives, work->collective_count * sizeof *work->collectives },
                    { NULL, 0 },
                    { work->transfers, work->transfer_count * sizeof *work->transfers },
                    { work->lanes, work->lane_count * sizeof *work->lanes } }
    };
    if (itinerary) {
        cargo.arrays[0].items = itinerary->tours.items;
        cargo.arrays[0].bytes = itinerary->tours.count * sizeof *itinerary->tours.items;
        cargo.arrays[1].items = itinerary->steps.items;
        cargo.arrays[1].bytes = itinerary->steps.count * sizeof *itinerary->steps.items;
    }
    for (size_t i = 0; i < WF_LENGTH(cargo.arrays); i++)
        cargo.bytes += wf_round_up(cargo.arrays[i].bytes, sizeof(uint64_t));
    return cargo;
}

static void pack(char *to, const struct cargo *cargo)
{
    for (size_t i = 0; i < WF_LENGTH(cargo->arrays); i++)
        if (cargo->arrays[i].bytes > 0)
            to = mempcpy(to, cargo->arrays[i].items, cargo->arrays[i].bytes);
}

/* Into a kernel's arguments if it fits. Else one area serves all launches, since each ends before
 * the next one's upload starts. */
static enum wf_cause stow(const struct wf_gpu_task *task, uint64_t *room, const char **uploaded,
                          struct wf_error *err)
{
    struct cargo cargo = cargo_of(task);
    if (cargo.bytes <= WF_INLINE_WORK_BYTES) {
        pack((char *)room, &cargo);
        return WF_OK;
    }
    char *packed = calloc(1, cargo.bytes);
    if (!packed)
        return wf_fail_memory(err, "the work of a group");
    pack(packed, &cargo);
    *uploaded = task->engine->upload_area;
    enum wf_cause cause = wf_gpu_put(task->engine->module, task->engine->upload_area, packed,
                                     cargo.bytes, task->turn.stream, err);
    free(packed);
    return cause;
}

static uint32_t count_blocks(const struct wf_gpu_task *task)
{
    const struct wf_work *work = &task->work;
    uint64_t blocks = wf_min(work->lane_count, task->engine->most_blocks);
    for (uint32_t i = 0; i < work->collective_count; i++)
        blocks = wf_max(blocks, work->collectives[i].staged.channels);
    return (uint32_t)blocks;
}

static enum wf_cause launch_routed(const struct wf_gpu_task *task, struct wf_error *err)
{
    const struct wf_gpu_engine *engine = task->engine;
    struct wf_routed_sum_arguments sum;
    if (!task->stamps && wf_lone_prepare_routed(engine, &task->work, task->itinerary, &sum)) {
        sum.launch = wf_proxy_expect(engine->proxy, 1, task->turn.graph != NULL);
        return start_kernel(task, engine->module->sum_routed, 1,
                            wf_lone_threads(wf_div_up(sum.bytes, sizeof(uint64_t)), WF_MAX_THREADS),
                            &sum, err);
    }
    uint32_t blocks = count_blocks(task);
    struct wf_routed_arguments arguments = { .comm = engine->comm,
                                             .routes = engine->routes,
                                             .tour_count = task->work.collective_count,
                                             .step_count = (uint32_t)task->itinerary->steps.count,
                                             .transfer_count = task->work.transfer_count,
                                             .lane_count = task->work.lane_count,
                                             .stamps = task->stamps };
    WF_TRY(stow(task, arguments.work, &arguments.uploaded, err));
    arguments.launch = wf_proxy_expect(engine->proxy, blocks, task->turn.graph != NULL);
    return start_kernel(task, engine->module->run_routed, blocks, WF_MAX_THREADS, &arguments, err);
}

static enum wf_cause launch_multicast(const struct wf_gpu_task *task,
                                      const struct wf_run_arguments *run,
                                      const struct wf_multicast_slice *slice, uint64_t blocks,
                                      struct wf_error *err)
{
    struct wf_multicast_arguments arguments = { *run, *slice };
    return start_kernel(task, task->engine->module->run_multicast, blocks, WF_MAX_THREADS,
                        &arguments, err);
}

static enum wf_cause launch_run(const struct wf_gpu_task *task, struct wf_error *err)
{
    const struct wf_work *work = &task->work;
    const struct wf_gpu_engine *engine = task->engine;
    struct wf_run_arguments arguments = { .comm = engine->comm,
                                          .collective_count = work->collective_count,
                                          .transfer_count = work->transfer_count,
                                          .lane_count = work->lane_count,
                                          .stamps = task->stamps };
    WF_TRY(stow(task, arguments.work, &arguments.uploaded, err));
    wf_lone_add_shortcut(engine, work, &arguments.shortcut);
    uint64_t blocks = count_blocks(task);
    struct wf_multicast_slice slice;
    if (wf_gpu_multicast_plan(engine, work, &slice))
        return launch_multicast(task, &arguments, &slice, blocks, err);
    return start_kernel(task, engine->module->run, blocks, WF_MAX_THREADS, &arguments, err);
}

/* With one rank a collective is a copy, which the driver does faster than a few blocks could. */
static bool is_plain_copy(const struct wf_gpu_task *task)
{
    const struct wf_collective *collective = task->work.collectives;
    return task->engine->comm.mesh.layout.ranks == 1 && task->work.collective_count == 1 &&
           task->work.lane_count == 0 && collective->staged.protocol != WF_EAGER &&
           wf_header_signature(&collective->header).op != WF_PREMUL;
}

struct wf_gpu_shape wf_gpu_shape_of(const struct wf_gpu_task *task)
{
    struct wf_lone_launch lone;
    if (is_plain_copy(task))
        return (struct wf_gpu_shape){ 0 };
    if (wf_lone_prepare(task->engine, &task->work, NULL, &lone))
        return (struct wf_gpu_shape){ lone.blocks, lone.threads / WF_WARP };
    return (struct wf_gpu_shape){ count_blocks(task), WF_MAX_THREADS / WF_WARP };
}

static enum wf_cause launch_sums(const struct wf_gpu_task *task, struct wf_error *err)
{
    const struct wf_work *work = &task->work;
    struct wf_lone_launch lone;
    for (uint32_t done = 0; done < work->collective_count; done += WF_MAX_SUMS) {
        wf_lone_prepare_sums(task->engine, work->collectives + done,
                             (uint32_t)wf_min(work->collective_count - done, WF_MAX_SUMS), &lone);
        WF_TRY(start_kernel(task, lone.kernel, lone.blocks, lone.threads, &lone.arguments, err));
    }
    return WF_OK;
}

static enum wf_cause launch_kernel(const struct wf_gpu_task *task, struct wf_error *err)
{
    struct wf_lone_launch lone;
    if (task->itinerary)
        return launch_routed(task, err);
    if (task->engine->gated)
        WF_TRY(wf_gpu_gates_enter(task->engine, &task->work, task->turn.stream, err));
    if (!task->stamps && wf_lone_takes_sums(task->engine, &task->work))
        return launch_sums(task, err);
    if (!wf_lone_prepare(task->engine, &task->work, task->stamps, &lone))
        return launch_run(task, err);
    return start_kernel(task, lone.kernel, lone.blocks, lone.threads, &lone.arguments, err);
}

static enum wf_cause prepare(struct wf_gpu_task *task, struct wf_error *err)
{
    WF_TRY(wf_order_check(&task->turn, err));
    uint32_t most_lanes = task->engine->most_blocks *
                          (task->engine->tours ? WF_MAX_ROUTED_LANES : WF_MAX_BLOCK_LANES);
    if (task->work.lane_count > most_lanes)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK,
                       "spread them over several groups, or raise NCCL_MAX_CTAS",
                       "the sends and receives of a group need %u lanes, one for each peer and "
                       "direction, and this rank's thread blocks serve at most %u",
                       task->work.lane_count, most_lanes);
    if (task->engine->tours)
        WF_TRY(wf_gpu_tours_plan(task->engine->tours, &task->work, &task->itinerary, err));
    return wf_gpu_engine_reserve(task->engine, cargo_of(task).bytes, err);
}

static enum wf_cause fork_streams(struct wf_gpu_task *task, struct wf_error *err)
{
    return wf_order_fork(&task->engine->order, &task->turn, err);
}

static enum wf_cause launch(struct wf_gpu_task *task, struct wf_error *err)
{
    const struct wf_collective *first = task->work.collectives;
    bool copy = is_plain_copy(task);
    if (copy && first->in == first->out)
        return WF_OK;
    if (task->turn.graph)
        task->stamps = NULL;
    WF_TRY(wf_order_before(&task->engine->order, &task->turn, err));
    WF_TRY(copy ? WF_CU(err, cuMemcpyAsync, first->out, first->in, first->staged.total_bytes,
                        task->turn.stream)
                : launch_kernel(task, err));
    task->stamping = task->stamps != NULL;
    return wf_order_after(&task->engine->order, &task->turn, err);
}

static enum wf_cause join_streams(struct wf_gpu_task *task, struct wf_error *err)
{
    return wf_order_join(&task->engine->order, &task->turn, err);
}

static bool share_a_stream(const struct wf_gpu_task *a, const struct wf_gpu_task *b)
{
    for (size_t i = 0;
         a->engine->device->context == b->engine->device->context && i < a->turn.stream_count; i++)
        for (size_t k = 0; k < b->turn.stream_count; k++)
            if (a->turn.streams[i] == b->turn.streams[k])
                return true;
    return false;
}

/* One after the other on a stream is right for the collectives of different communicators. It would
 * deadlock transfers, which must all progress together, and ranks that wait for each other. */
static bool must_run_aside(const struct wf_gpu_task *task, const struct wf_gpu_task *tasks)
{
    for (const struct wf_gpu_task *earlier = tasks; earlier < task; earlier++)
        if ((task->work.lane_count > 0 || earlier->work.lane_count > 0 ||
             task->engine->family == earlier->engine->family) &&
            share_a_stream(task, earlier))
            return true;
    return false;
}

enum wf_cause wf_gpu_launch(struct wf_gpu_task *tasks, size_t count, struct wf_error *err)
{
    /* Every task takes a step before any takes the next, so no kernel is queued behind another. */
    static enum wf_cause (*const steps[])(
        struct wf_gpu_task *, struct wf_error *) = { prepare, fork_streams, launch, join_streams };
    struct wf_cu_scope scope = { 0 };
    wf_cu_context current = NULL;
    enum wf_cause cause = WF_OK;
    for (size_t i = 0; i < count; i++)
        tasks[i].turn.aside = must_run_aside(&tasks[i], tasks);
    for (size_t step = 0; step < WF_LENGTH(steps); step++) {
        for (size_t i = 0; i < count && cause == WF_OK; i++) {
            wf_witness_set(tasks[i].witness);
            if (tasks[i].engine->device->context != current) {
                current = tasks[i].engine->device->context;
                wf_cu_leave(&scope);
                cause = wf_cu_enter(&scope, current, err);
            }
            if (cause == WF_OK)
                cause = steps[step](&tasks[i], err);
        }
    }
    wf_cu_leave(&scope);
    wf_witness_set(NULL);
    return cause;
}
