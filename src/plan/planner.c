/* plan/planner.c: cutting a call into pieces, and choosing its algorithm by cost. */
#include "plan/planner.h"

#include <math.h>

#include "proto/beat.h"

/* Cuts fall on multiples of this, which keeps elements whole and aligned buffers aligned. */
#define CUT_BYTES 128
#define WIDEST_CUT_BYTES (8 * WF_KIB)
#define LONG_PIECE_BYTES (16 * WF_KIB) /* two tiles of the kernel with deep loads */

static uint64_t call_bytes(const struct wf_signature *call)
{
    return call->count * wf_type_bytes(call->type);
}

uint64_t wf_input_bytes(const struct wf_signature *call, int rank, int ranks)
{
    if ((call->kind == WF_BROADCAST || call->kind == WF_SCATTER) && rank != (int)call->root)
        return 0;
    bool blocks =
        call->kind == WF_REDUCE_SCATTER || call->kind == WF_ALL_TO_ALL || call->kind == WF_SCATTER;
    return call_bytes(call) * (uint64_t)(blocks ? ranks : 1);
}

uint64_t wf_output_bytes(const struct wf_signature *call, int rank, int ranks)
{
    if ((call->kind == WF_REDUCE || call->kind == WF_GATHER) && rank != (int)call->root)
        return 0;
    bool blocks =
        call->kind == WF_ALL_GATHER || call->kind == WF_ALL_TO_ALL || call->kind == WF_GATHER;
    return call_bytes(call) * (uint64_t)(blocks ? ranks : 1);
}

uint64_t wf_largest_buffer_bytes(const struct wf_signature *call, int ranks)
{
    return wf_max(wf_input_bytes(call, (int)call->root, ranks),
                  wf_output_bytes(call, (int)call->root, ranks));
}

/* A share that is streamed straight from memory gains from starting on a page of it, so a long one
 * is rounded further: by at most one part in `fraction`. */
static uint64_t round_share(const struct wf_plan *plan, uint64_t bytes, uint64_t fraction)
{
    uint64_t unit = CUT_BYTES;
    while (plan->protocol == WF_DIRECT && unit < WIDEST_CUT_BYTES && 2 * unit * fraction <= bytes)
        unit *= 2;
    return wf_round_up(bytes, unit);
}

static void cut_parts(struct wf_plan *plan, enum wf_cut cut, uint64_t bytes)
{
    uint64_t owners = (uint64_t)plan->ranks - (cut == WF_CUT_OFF_ROOT);
    plan->partless = cut == WF_CUT_OFF_ROOT ? plan->root : plan->ranks;
    plan->total_bytes = cut == WF_CUT_BLOCKS ? bytes * owners : bytes;
    plan->part_bytes = bytes;
    if (cut == WF_CUT_SLICES || cut == WF_CUT_OFF_ROOT)
        plan->part_bytes = round_share(plan, wf_div_up(bytes, owners), 1024);
}

/* The largest piece of a stream with many rounds. */
static uint64_t stream_room(const struct wf_plan *plan, const struct wf_fabric *fabric,
                            const struct wf_algorithm *algorithm)
{
    bool fetches = wf_algorithm_fetches(algorithm);
    const struct wf_rings *rings = &fabric->layout.rings[WF_COLLECTIVE_TRAFFIC];
    assert(plan->hops > 0);
    uint64_t room = rings->slot_bytes / (plan->returns ? 1U : plan->hops);
    /* That a rank holds of one round: one of each peer for each hop, but only one that is fetched.
     */
    uint64_t messages = (uint64_t)(plan->hops - fetches) * (uint64_t)(plan->ranks - 1) + fetches;
    uint64_t cached = fabric->cached_bytes / (wf_max(messages, 1) * rings->channels * rings->slots);
    cached = wf_max(cached / WF_SLOT_UNIT, 1) * WF_SLOT_UNIT;
    /* Only deep loads make up for blocks that a GPU must sum from unaligned addresses. */
    if (algorithm->kind == WF_REDUCE_SCATTER && plan->part_bytes % WF_GPU_VECTOR_BYTES != 0)
        cached = wf_max(cached, LONG_PIECE_BYTES);
    return wf_min(room / CUT_BYTES * CUT_BYTES, cached);
}

static bool cut_pieces(struct wf_plan *plan, const struct wf_fabric *fabric,
                       const struct wf_algorithm *algorithm, uint64_t most_channels)
{
    const struct wf_rings *rings = &fabric->layout.rings[WF_COLLECTIVE_TRAFFIC];
    uint64_t bytes = algorithm->cut == WF_CUT_BLOCKS ? plan->part_bytes : plan->total_bytes;
    /* The stream and direct plans of one call get the same channels, whatever their cuts. */
    uint64_t channels = wf_div_up(plan->total_bytes, fabric->stream_channel_bytes),
             room = WF_MAX_PIECE_BYTES;
    if (plan->protocol == WF_EAGER) {
        room = fabric->layout.eager_bytes;
        channels = wf_max(wf_div_up(bytes, wf_min(room, fabric->eager_channel_bytes)), channels);
        most_channels = wf_max(most_channels, wf_div_up(bytes, room));
    } else if (plan->protocol == WF_STREAM) {
        room = stream_room(plan, fabric, algorithm);
    }
    plan->channels = (uint16_t)wf_min(wf_min(channels, most_channels), rings->channels);

    uint64_t channel_bytes = wf_div_up(plan->part_bytes, plan->channels);
    if (plan->protocol == WF_STREAM && channel_bytes <= rings->slot_bytes &&
        !wf_medium_is_for_cpus(fabric->medium))
        room = rings->slot_bytes; /* See wf_plan_message_offset. */
    plan->rounds = channel_bytes <= room ? 1 : wf_div_up(channel_bytes, room);
    plan->piece_bytes = wf_min(round_share(plan, wf_div_up(channel_bytes, plan->rounds), 64), room);
    plan->slack = (uint8_t)wf_min(plan->rounds, WF_MAX_SLACK);
    if (plan->protocol != WF_EAGER)
        return true;
    return plan->rounds == 1 && (fabric->eager_limit < 0 || bytes <= (uint64_t)fabric->eager_limit);
}

bool wf_plan_make(const struct wf_fabric *fabric, const struct wf_algorithm *algorithm,
                  enum wf_protocol protocol, const struct wf_signature *call, int rank,
                  struct wf_plan *out)
{
    int ranks = (int)fabric->layout.ranks;
    if (algorithm->kind != call->kind || !(algorithm->protocols >> protocol & 1) ||
        (algorithm->cut == WF_CUT_OFF_ROOT && ranks < 3) ||
        (wf_algorithm_fetches(algorithm) && !fabric->fetches))
        return false;
    *out = (struct wf_plan){
        .rank = rank, .ranks = ranks, .root = (int)call->root, .protocol = (uint8_t)protocol
    };
    for (int i = 0; i < algorithm->row_count; i++) {
        const struct wf_phase *phase = &algorithm->rows[i].phase;
        enum wf_role role = algorithm->rows[i].role;
        out->hops = (uint8_t)wf_max(out->hops, phase->lag);
        if ((role == WF_ANYWHERE || (role == WF_ON_ROOT) == (rank == out->root)) &&
            wf_set_size(out, phase->each) > 0 && wf_set_size(out, phase->to) > 0)
            out->phases[out->phase_count++] = *phase;
    }
    out->returns = fabric->medium == WF_HOST_MEMORY && protocol != WF_DIRECT &&
                   (out->hops == 2 || !wf_kind_has_root(call->kind));
    cut_parts(out, algorithm->cut, call_bytes(call));
    return cut_pieces(out, fabric, algorithm, wf_tuning_channels(call->tuning));
}

/* How many other ranks one side of a phase names, over all of its steps. */
static int others_in(const struct wf_plan *plan, const struct wf_phase *phase, unsigned side)
{
    unsigned set = wf_phase_span(phase, side);
    bool on_root = plan->rank == plan->root;
    bool has_self = set == WF_SELF || set == WF_ALL || set == WF_WITH_NEXT ||
                    (set == WF_ROOT && on_root) || (set == WF_NOT_ROOT && !on_root);
    return wf_set_size(plan, set) - has_self;
}

struct wf_load wf_plan_load(const struct wf_plan *plan)
{
    struct wf_load load = { 0 };
    for (int i = 0; i < plan->phase_count; i++) {
        const struct wf_phase *phase = &plan->phases[i];
        double bytes = (double)plan->part_bytes;
        int accesses = wf_set_size(plan, phase->from) + wf_set_size(plan, phase->to);
        /* What a rank holds goes on to all but itself and the sender. */
        bool fetches = phase->flags & WF_FETCHES;
        load.sent += bytes * (fetches ? plan->ranks - 2 : others_in(plan, phase, phase->to));
        load.received += bytes * (fetches ? plan->ranks - 1 : others_in(plan, phase, phase->from));
        load.touched += bytes * accesses * wf_set_size(plan, phase->each);
    }
    return load;
}

static double larger(double a, double b)
{
    return a > b ? a : b;
}

/* False if there is no such plan. Ranks differ only in being the root or not. */
static bool find_effort(const struct wf_fabric *fabric, const struct wf_algorithm *algorithm,
                        enum wf_protocol protocol, const struct wf_signature *call,
                        struct wf_effort *out)
{
    uint32_t roles = wf_kind_has_root(call->kind) && fabric->layout.ranks > 1 ? 2 : 1;
    double link_bytes = 0, local_bytes = 0, hops = 1;
    for (uint32_t role = 0; role < roles; role++) {
        struct wf_plan plan;
        int rank = (int)((call->root + role) % fabric->layout.ranks);
        if (!wf_plan_make(fabric, algorithm, protocol, call, rank, &plan))
            return false;
        struct wf_load load = wf_plan_load(&plan);
        link_bytes = larger(link_bytes, larger(load.sent, load.received) / (plan.returns ? 2 : 1));
        local_bytes = larger(local_bytes, load.touched);
        hops = larger(hops, plan.hops);
    }
    *out = (struct wf_effort){ protocol, hops, link_bytes, local_bytes };
    return true;
}

static enum wf_method method_of(const struct wf_algorithm *algorithm, enum wf_protocol protocol)
{
    return protocol == WF_EAGER             ? WF_EAGERLY
           : algorithm->cut == WF_CUT_WHOLE ? WF_WHOLE
                                            : WF_IN_PARTS;
}

void wf_plan_choose(const struct wf_fabric *fabric, const struct wf_signature *call, int rank,
                    struct wf_choice *out)
{
    const struct wf_algorithm *best = NULL, *direct = NULL;
    enum wf_protocol best_protocol = WF_STREAM;
    enum wf_method wanted = wf_tuning_method(call->tuning);
    *out = (struct wf_choice){ .cost_ns = INFINITY };
    for (size_t i = 0; i < wf_algorithm_count; i++) {
        const struct wf_algorithm *algorithm = &wf_algorithms[i];
        if (algorithm->kind != call->kind)
            continue;
        if (algorithm->protocols >> WF_DIRECT & 1)
            direct = algorithm;
        for (enum wf_protocol protocol = WF_EAGER; protocol <= WF_STREAM; protocol++) {
            if (wf_method_is_flat(wanted) && method_of(algorithm, protocol) != wanted)
                continue;
            struct wf_effort effort;
            if (!find_effort(fabric, algorithm, protocol, call, &effort))
                continue;
            double cost = wf_effort_ns(&effort, &fabric->costs);
            /* With a limit set, whatever is under it goes eagerly. */
            bool forced = best && best_protocol == WF_EAGER && fabric->eager_limit >= 0;
            if (cost < out->cost_ns && !forced) {
                out->cost_ns = cost;
                out->effort = effort;
                best = algorithm;
                best_protocol = protocol;
            }
        }
    }
    if (!best) {
        assert(wf_method_is_flat(wanted)); /* Every collective has a stream algorithm. */
        return;
    }
    out->method = method_of(best, best_protocol);
    wf_plan_make(fabric, best, best_protocol, call, rank, &out->staged);
    if (direct && best_protocol == WF_STREAM && fabric->layout.ranks > 1) {
        wf_plan_make(fabric, direct, WF_DIRECT, call, rank, &out->direct);
        out->direct_reads_inputs = out->direct.phases[0].from != WF_SELF;
        out->direct_writes_outputs = out->direct.phases[0].to != WF_SELF;
    }
}
