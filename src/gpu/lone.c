/* gpu/lone.c: which groups the small kernels take, and the addresses that they are given. */
#include "gpu/lone.h"

#include <string.h>

#include "proto/beat.h"
#include "proto/flagged.h"

#define FEWEST_DEALT_SUMS 3 /* The ranks' agreement takes about as long as one call. */

uint32_t wf_lone_threads(uint64_t workers, uint32_t most)
{
    return (uint32_t)wf_min(wf_round_up(workers, WF_WARP) + WF_WARP, most);
}

static bool is_tuned_sum(struct wf_signature call)
{
    return (call.op == WF_SUM || call.op == WF_AVG) &&
           (call.type == WF_F32 || call.type == WF_BF16 || call.type == WF_F16);
}

static bool suits_small_kernels(const struct wf_gpu_engine *engine, const struct wf_work *work)
{
    return work->lane_count == 0 && !engine->proxy &&
           engine->comm.mesh.layout.ranks <= WF_MAX_SUM_RANKS;
}

static const struct wf_collective *lone_collective(const struct wf_gpu_engine *engine,
                                                   const struct wf_work *work)
{
    if (work->collective_count != 1 || !suits_small_kernels(engine, work))
        return NULL;
    struct wf_signature call = wf_header_signature(&work->collectives->header);
    return is_tuned_sum(call) || !wf_kind_reduces(call.kind) ? work->collectives : NULL;
}

static float scale_of(const struct wf_collective *sum)
{
    return wf_header_signature(&sum->header).op == WF_AVG ? 1.0F / (float)sum->staged.ranks : 1.0F;
}

void wf_lone_add_shortcut(const struct wf_gpu_engine *engine, const struct wf_work *work,
                          struct wf_shortcut *out)
{
    const struct wf_collective *sum = lone_collective(engine, work);
    if (!sum || wf_header_signature(&sum->header).kind != WF_ALL_REDUCE)
        return;
    const struct wf_plan *plan = &sum->direct;
    if (plan->phase_count == 0 || plan->rounds > 1 || plan->total_bytes % sizeof(uint32_t) != 0)
        return;
    struct wf_step slice = wf_plan_course(plan, plan->phases, 0, 0);
    out->header = sum->header;
    out->bytes = slice.bytes;
    out->piece_bytes = (uint32_t)plan->piece_bytes;
    out->scale = scale_of(sum);
    for (int rank = 0; rank < plan->ranks; rank++) {
        out->from[rank] = wf_window_at(sum->in_view, rank, slice.from_offset);
        out->to[rank] = wf_window_at(sum->out_view, rank, slice.to_offset);
    }
    out->from[plan->rank] = (char *)sum->in + slice.from_offset;
    out->to[plan->rank] = sum->out + slice.to_offset;
}

/* Source `index` and target `index` of a phase, of which one may not exist. */
struct ports {
    int from, to, holder;
    char *in, *out; /* for a side that is this rank */
    uint64_t bytes;
};

static int count_ports(const struct wf_plan *plan, const struct wf_phase *phase, unsigned side)
{
    return wf_set_size(plan, phase->each) * wf_set_size(plan, side);
}

static int count_pairs(const struct wf_plan *plan, const struct wf_phase *phase)
{
    return (int)wf_max(count_ports(plan, phase, phase->from), count_ports(plan, phase, phase->to));
}

static struct ports ports_of(const struct wf_collective *collective, const struct wf_phase *phase,
                             int index)
{
    const struct wf_plan *plan = &collective->staged;
    int move = wf_set_size(plan, phase->each) > 1 ? index : 0;
    struct wf_step course = wf_plan_course(plan, phase, 0, move);
    struct ports ports = { .from = wf_set_member(plan, phase->from, index - move, course.peer),
                           .to = wf_set_member(plan, phase->to, index - move, course.peer),
                           .holder = wf_plan_holder(plan, phase, course.peer),
                           .bytes = course.bytes };
    if (ports.from == plan->rank)
        ports.in = (char *)collective->in + course.from_offset;
    if (ports.to == plan->rank)
        ports.out = collective->out + course.to_offset;
    return ports;
}

static bool is_aligned(const struct wf_collective *collective, unsigned unit)
{
    const struct wf_plan *plan = &collective->staged;
    uint64_t bits = (uintptr_t)collective->in | (uintptr_t)collective->out;
    return (bits | plan->part_bytes | plan->total_bytes) % unit == 0;
}

static void describe_cells(const struct wf_gpu_engine *engine,
                           const struct wf_collective *collective, struct wf_stamp *stamps,
                           struct wf_sum_arguments *out)
{
    const struct wf_mesh *mesh = &engine->comm.mesh;
    *out = (struct wf_sum_arguments){ .bytes = (uint32_t)collective->staged.part_bytes,
                                      .piece_bytes = (uint32_t)collective->staged.piece_bytes,
                                      .count = collective->header.count,
                                      .call = collective->header.call,
                                      .scale = scale_of(collective),
                                      .channel_bytes = wf_mesh_channel_mailbox_bytes(mesh),
                                      .comm = engine->comm,
                                      .stamps = stamps };
    for (int peer = 0; peer < (int)mesh->layout.ranks; peer++) {
        out->outgoing[peer] = wf_mesh_payload(mesh, peer, mesh->rank, 0, 0);
        out->incoming[peer] = wf_mesh_payload(mesh, mesh->rank, peer, 0, 0);
    }
}

void wf_lone_describe_swap(const struct wf_gpu_engine *engine,
                           const struct wf_collective *collective, struct wf_stamp *stamps,
                           struct wf_swap_arguments *out)
{
    const struct wf_plan *plan = &collective->staged;
    *out = (struct wf_swap_arguments){ 0 };
    describe_cells(engine, collective, stamps, &out->common);
    for (const struct wf_phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++) {
        out->sums |= phase->flags & WF_REDUCES;
        for (int i = 0; i < count_pairs(plan, phase); i++) {
            struct ports ports = ports_of(collective, phase, i);
            if (ports.in && ports.out) {
                out->common.in = ports.in;
                out->common.out = ports.out;
            } else if (ports.in) {
                out->from[ports.to] = ports.in;
            } else {
                out->to[ports.from] = ports.out;
            }
        }
    }
}

static bool prepare_eager(const struct wf_gpu_engine *engine,
                          const struct wf_collective *collective, struct wf_stamp *stamps,
                          struct wf_lone_launch *out)
{
    const struct wf_gpu_module *module = engine->module;
    struct wf_signature call = wf_header_signature(&collective->header);
    out->threads =
        wf_lone_threads(collective->staged.piece_bytes / WF_CELL_DATA_BYTES, WF_MAX_WIDE_THREADS);
    if (call.kind == WF_ALL_REDUCE) {
        out->kernel = call.type == WF_F32    ? module->sum_f32
                      : call.type == WF_BF16 ? module->sum_bf16
                                             : module->sum_f16;
        describe_cells(engine, collective, stamps, &out->arguments.sum);
        out->arguments.sum.in = collective->in;
        out->arguments.sum.out = collective->out;
        return true;
    }
    if (!is_aligned(collective, sizeof(uint32_t)))
        return false;
    if (call.kind == WF_BROADCAST) {
        out->kernel = module->spread;
        describe_cells(engine, collective, stamps, &out->arguments.spread.common);
        out->arguments.spread.common.in = collective->in;
        out->arguments.spread.common.out = collective->out;
        out->arguments.spread.root = collective->staged.root;
        return true;
    }
    out->kernel = module->swap;
    wf_lone_describe_swap(engine, collective, stamps, &out->arguments.swap);
    return true;
}

static void describe_phase(const struct wf_mesh *mesh, const struct wf_collective *collective,
                           const struct wf_phase *phase, struct wf_stream_phase *out)
{
    const struct wf_plan *plan = &collective->staged;
    int sources = count_ports(plan, phase, phase->from),
        targets = count_ports(plan, phase, phase->to);
    out->lag = phase->lag;
    out->sums = phase->flags & WF_REDUCES;
    out->targets = (uint8_t)(wf_set_size(plan, phase->each) == 1 ? targets : 0);
    for (int i = 0; i < count_pairs(plan, phase); i++) {
        struct ports ports = ports_of(collective, phase, i);
        out->bytes[i] = i < sources ? (uint32_t)ports.bytes : 0;
        out->from_slots |= (uint8_t)(!ports.in << i);
        out->to_slots |= (uint8_t)(!ports.out << i);
        out->from[i] = ports.in ? ports.in
                                : wf_beat_slots(mesh, ports.holder, ports.from, 0) +
                                      wf_plan_message_offset(plan, phase->lag - 1U);
        out->to[i] = ports.out ? ports.out
                               : wf_beat_slots(mesh, ports.to, mesh->rank, 0) +
                                     wf_plan_message_offset(plan, phase->lag);
    }
}

static bool prepare_stream(const struct wf_gpu_engine *engine,
                           const struct wf_collective *collective, struct wf_stamp *stamps,
                           struct wf_lone_launch *out)
{
    const struct wf_mesh *mesh = &engine->comm.mesh;
    const struct wf_plan *plan = &collective->staged;
    uint64_t step = plan->part_bytes < plan->total_bytes ? plan->part_bytes : 0;
    bool vectors =
        ((uintptr_t)collective->in | (uintptr_t)collective->out | step) % WF_GPU_VECTOR_BYTES == 0;
    uint64_t last_piece = (plan->total_bytes - 1) % plan->part_bytes / plan->piece_bytes;
    /* With more rounds wf_run is faster, since its blocks do not stop between them. */
    if (collective->direct.phase_count > 0 || plan->rounds > 1 ||
        !is_aligned(collective, sizeof(uint32_t)))
        return false;
    assert(plan->slack == 1 && wf_plan_beats(plan) >= 2);
    out->kernel = vectors ? engine->module->stream_kernel : engine->module->stream_words;
    out->threads =
        wf_lone_threads(plan->piece_bytes / (vectors ? WF_GPU_VECTOR_BYTES : sizeof(uint32_t)),
                        WF_MAX_WIDE_THREADS);
    out->arguments.stream =
        (struct wf_stream_arguments){ .comm = engine->comm,
                                      .count = collective->header.count,
                                      .call = collective->header.call,
                                      .stamps = stamps,
                                      .piece_bytes = (uint32_t)plan->piece_bytes,
                                      .beats = (uint32_t)wf_plan_beats(plan),
                                      .phase_count = plan->phase_count,
                                      .channel_bytes = wf_beat_channel_bytes(mesh),
                                      .ragged_channel = plan->total_bytes % WF_GPU_VECTOR_BYTES
                                                            ? (uint32_t)last_piece
                                                            : UINT32_MAX,
                                      .scale = scale_of(collective) };
    for (int i = 0; i < plan->phase_count; i++)
        describe_phase(mesh, collective, &plan->phases[i], &out->arguments.stream.phases[i]);
    return true;
}

static bool prepare_deep(const struct wf_gpu_engine *engine, const struct wf_collective *collective,
                         struct wf_stamp *stamps, struct wf_lone_launch *out)
{
    const struct wf_plan *plan = &collective->staged;
    bool scatters = wf_header_signature(&collective->header).kind == WF_REDUCE_SCATTER;
    uint64_t loads = (uintptr_t)collective->in | plan->part_bytes;
    uint64_t stores = (uintptr_t)collective->out | (scatters ? 0 : plan->part_bytes);
    if (collective->direct.phase_count > 0 || loads % sizeof(uint32_t) != 0 ||
        stores % WF_GPU_VECTOR_BYTES != 0)
        return false;
    bool is_short = plan->piece_bytes < WF_DEEP_PIECE_BYTES ||
                    plan->piece_bytes * (uint64_t)plan->ranks < WF_DEEP_ROUND_BYTES;
    /* wf_run would take loads of words for stores of words. */
    if (is_short && loads % WF_GPU_VECTOR_BYTES == 0)
        return false;
    out->kernel = engine->module->run_deep;
    out->threads = WF_MAX_THREADS;
    out->arguments.deep = (struct wf_deep_arguments){ engine->comm, stamps, *collective };
    return true;
}

static bool prepare_pass(const struct wf_gpu_engine *engine, const struct wf_work *work,
                         struct wf_stamp *stamps, struct wf_lone_launch *out)
{
    uint64_t bits = 0, longest = 0;
    if (engine->proxy || work->transfer_count > WF_PASS_TRANSFERS ||
        work->lane_count > engine->most_blocks)
        return false;
    for (uint32_t i = 0; i < work->transfer_count; i++) {
        bits |= (uintptr_t)work->transfers[i].from | (uintptr_t)work->transfers[i].to;
        longest = wf_max(longest, work->transfers[i].bytes);
    }
    if (bits % WF_GPU_VECTOR_BYTES != 0)
        return false;
    assert(work->lane_count == 0 || engine->comm.mesh.layout.rings[WF_TRANSFER_TRAFFIC].slots >= 3);
    struct wf_pass_arguments *arguments = &out->arguments.pass;
    *arguments = (struct wf_pass_arguments){ .comm = engine->comm, .stamps = stamps };
    memcpy(arguments->transfers, work->transfers, work->transfer_count * sizeof *work->transfers);
    memcpy(arguments->lanes, work->lanes, work->lane_count * sizeof *work->lanes);
    out->kernel = engine->module->pass;
    out->blocks = work->lane_count;
    out->threads = wf_lone_threads(wf_max(longest / WF_GPU_VECTOR_BYTES, 1), WF_MAX_THREADS);
    return true;
}

bool wf_lone_prepare(const struct wf_gpu_engine *engine, const struct wf_work *work,
                     struct wf_stamp *stamps, struct wf_lone_launch *out)
{
    if (work->collective_count == 0)
        return prepare_pass(engine, work, stamps, out);
    const struct wf_collective *collective = lone_collective(engine, work);
    if (!collective)
        return false;
    out->blocks = collective->staged.channels;
    return collective->staged.protocol == WF_EAGER
               ? prepare_eager(engine, collective, stamps, out)
               : prepare_stream(engine, collective, stamps, out) ||
                     prepare_deep(engine, collective, stamps, out);
}

bool wf_lone_takes_sums(const struct wf_gpu_engine *engine, const struct wf_work *work)
{
    if (work->collective_count < 2 || !suits_small_kernels(engine, work))
        return false;
    for (uint32_t i = 0; i < work->collective_count; i++) {
        struct wf_signature call = wf_header_signature(&work->collectives[i].header);
        if (call.kind != WF_ALL_REDUCE || !is_tuned_sum(call) ||
            work->collectives[i].staged.protocol != WF_EAGER)
            return false;
    }
    return true;
}

void wf_lone_prepare_sums(const struct wf_gpu_engine *engine, const struct wf_collective *sums,
                          uint32_t count, struct wf_lone_launch *out)
{
    const struct wf_layout *layout = &engine->comm.mesh.layout;
    struct wf_sums_arguments *arguments = &out->arguments.sums;
    uint64_t channels = 0, longest = 0, longest_piece = 0;
    assert(layout->eager_bytes <= UINT16_MAX);
    *arguments = (struct wf_sums_arguments){ .count = count };
    describe_cells(engine, sums, NULL, &arguments->common);
    arguments->common.scale = 1.0F / (float)layout->ranks;
    for (uint32_t i = 0; i < count; i++) {
        const struct wf_plan *plan = &sums[i].staged;
        arguments->sums[i] = (struct wf_summand){ .in = sums[i].in,
                                                  .out = sums[i].out,
                                                  .count = (uint32_t)sums[i].header.count,
                                                  .call = (uint32_t)sums[i].header.call,
                                                  .bytes = (uint32_t)plan->part_bytes,
                                                  .piece_bytes = (uint16_t)plan->piece_bytes,
                                                  .channels = plan->channels };
        channels = wf_max(channels, plan->channels);
        longest = wf_max(longest, plan->part_bytes);
        longest_piece = wf_max(longest_piece, plan->piece_bytes);
    }
    bool deals = count >= FEWEST_DEALT_SUMS && longest <= layout->eager_bytes;
    arguments->width = deals ? (uint32_t)wf_min(count, engine->most_blocks) : 1;
    out->kernel = engine->module->sums;
    out->blocks = (uint32_t)wf_max(channels, arguments->width);
    out->threads = wf_lone_threads(wf_div_up(deals ? longest : longest_piece, WF_CELL_DATA_BYTES),
                                   WF_MAX_THREADS);
}

bool wf_lone_prepare_routed(const struct wf_gpu_engine *engine, const struct wf_work *work,
                            const struct wf_gpu_itinerary *itinerary,
                            struct wf_routed_sum_arguments *out)
{
    const struct wf_mesh *mesh = &engine->comm.mesh;
    const struct wf_gpu_routes *routes = &engine->routes;
    if (work->collective_count != 1 || work->lane_count > 0 || !itinerary->is_flat ||
        mesh->layout.ranks > WF_MAX_SUM_RANKS)
        return false;
    const struct wf_collective *sum = work->collectives;
    struct wf_signature call = wf_header_signature(&sum->header);
    if (call.kind != WF_ALL_REDUCE || !is_tuned_sum(call) || sum->staged.protocol != WF_EAGER ||
        sum->staged.channels != 1 || sum->staged.part_bytes > WF_ROUTED_SUM_BYTES)
        return false;
    *out = (struct wf_routed_sum_arguments){
        .comm = engine->comm,
        .in = sum->in,
        .out = sum->out,
        .bytes = (uint32_t)sum->staged.part_bytes,
        .scale = scale_of(sum),
        .count = sum->header.count,
        .call = sum->header.call,
        .stages = &routes->teams[itinerary->steps.items[0].tier].counts[0].calls,
        .routes = *routes,
    };
    for (int peer = 0; peer < (int)mesh->layout.ranks; peer++) {
        if (peer == mesh->rank)
            continue;
        bool remote = wf_gpu_is_remote(routes, peer);
        uint64_t there = (uintptr_t)wf_mesh_payload(mesh, peer, mesh->rank, 0, 0) -
                         (uintptr_t)wf_mesh_segment(mesh, peer);
        uint64_t here = (uintptr_t)wf_mesh_payload(mesh, mesh->rank, peer, 0, 0) -
                        (uintptr_t)wf_mesh_segment(mesh, mesh->rank);
        out->there[peer] = there;
        out->here[peer] = here;
        out->outgoing[peer] =
            remote ? routes->staging + here : wf_gpu_mapped_segment(routes, mesh, peer) + there;
        out->incoming[peer] = wf_mesh_segment(remote ? &routes->landing : mesh, mesh->rank) + here;
    }
    return true;
}
