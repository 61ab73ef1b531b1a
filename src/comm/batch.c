/* comm/batch.c: planning collectives, and sorting transfers into lanes. */
#include "comm/batch.h"

#include <inttypes.h>

#include "comm/registry.h"
#include "gpu/tours.h"

/* The header offers the direct plan; it runs if every rank's header names the same windows. */
static void offer_windows(struct wf_batch *batch, const struct wf_choice *choice,
                          const struct wf_call *call, struct wf_collective *collective)
{
    struct wf_comm *comm = batch->comm;
    uint64_t in = 0, out = 0;
    if (!batch->holds_windows)
        wf_registry_hold(comm);
    batch->holds_windows = true;
    if (choice->direct_reads_inputs)
        in = wf_registry_locate(comm, call->in,
                                wf_input_bytes(&call->signature, comm->rank, comm->ranks),
                                &collective->in_view);
    if (choice->direct_writes_outputs)
        out = wf_registry_locate(comm, call->out,
                                 wf_output_bytes(&call->signature, comm->rank, comm->ranks),
                                 &collective->out_view);
    if ((choice->direct_reads_inputs && !in) || (choice->direct_writes_outputs && !out))
        return;
    collective->header.in = in;
    collective->header.out = out;
    collective->direct = choice->direct;
}

/* A reduction over one rank is a copy: arithmetic would saturate infinities in fp8. */
static struct wf_signature simplify(const struct wf_comm *comm, struct wf_signature call)
{
    if (comm->ranks > 1 || !wf_kind_reduces(call.kind) || call.op == WF_PREMUL)
        return call;
    return (struct wf_signature){ .count = call.count, .kind = WF_ALL_GATHER, .type = call.type };
}

static enum wf_cause add_collective(struct wf_batch *batch, const struct wf_call *call,
                                    struct wf_error *err)
{
    if (!WF_ARRAY_RESERVE(batch->collectives, 1))
        return wf_fail_memory(err, "the calls of a group");
    struct wf_signature signature = simplify(batch->comm, call->signature);
    const struct wf_choice *choice = wf_comm_plan(batch->comm, &signature);
    uint16_t channels = choice->staged.channels;
    if (batch->comm->gpu.tours)
        WF_TRY(wf_gpu_tours_measure(batch->comm->gpu.tours, &signature, &channels, err));
    struct wf_collective *collective = &batch->collectives.items[batch->collectives.count++];
    collective->header = batch->comm->planned;
    wf_header_set_scalar(&collective->header, call->scalar);
    collective->in = call->in;
    collective->out = call->out;
    collective->scalar_at = call->scalar_at;
    collective->in_view = collective->out_view = (struct wf_window_view){ 0 };
    collective->staged = choice->staged;
    collective->staged.channels = channels;
    collective->direct = (struct wf_plan){ 0 };
    if (choice->direct.phase_count > 0 &&
        atomic_load_explicit(&batch->comm->window_count, memory_order_relaxed) > 0)
        offer_windows(batch, choice, call, collective);
    batch->cost_ns += choice->cost_ns;
    return WF_OK;
}

static bool add_transfer(struct wf_batch *batch, const struct wf_call *call)
{
    if (!WF_ARRAY_RESERVE(batch->pending, 1))
        return false;
    const struct wf_costs *costs = &batch->comm->fabric.costs;
    uint64_t bytes = call->signature.count * wf_type_bytes(call->signature.type);
    batch->pending.items[batch->pending.count] = (struct wf_pending_transfer){
        .transfer = { call->in, call->out, bytes },
        .order = (uint32_t)batch->pending.count,
        .peer = (uint16_t)call->signature.root,
        .direction = call->signature.kind == WF_SEND ? WF_SENDING : WF_RECEIVING,
    };
    if (batch->pending.count++ == 0)
        batch->cost_ns += costs->start_ns + costs->hop_ns[WF_STREAM];
    batch->cost_ns += (double)bytes / costs->link_bytes_per_ns;
    return true;
}

static bool add_stream(struct wf_batch *batch, wf_cu_stream stream)
{
    for (size_t i = 0; i < batch->streams.count; i++)
        if (batch->streams.items[i] == stream)
            return true;
    if (!WF_ARRAY_RESERVE(batch->streams, 1))
        return false;
    batch->streams.items[batch->streams.count++] = stream;
    return true;
}

enum wf_cause wf_batch_add(struct wf_batch *batch, const struct wf_call *call, struct wf_error *err)
{
    if (batch->comm->device.gpu && !add_stream(batch, call->stream))
        return wf_fail_memory(err, "the calls of a group");
    if (wf_kind_is_collective(call->signature.kind))
        return add_collective(batch, call, err);
    return add_transfer(batch, call) ? WF_OK : wf_fail_memory(err, "the calls of a group");
}

enum wf_cause wf_batch_add_observed(struct wf_batch *batch, const struct wf_call *call, int depth,
                                    struct wf_error *err)
{
    struct wf_comm *comm = batch->comm;
    struct wf_call tuned = *call;
    struct wf_sighting sighting = {
        .signature = call->signature, .in = call->in, .out = call->out, .stream = call->stream
    };
    WF_TRY(wf_episode_enter_call(&batch->episode, comm->observer, &sighting, comm->device.context,
                                 depth, err));
    tuned.signature = sighting.signature;
    enum wf_cause cause = wf_batch_add(batch, &tuned, err);
    wf_episode_leave_call(&batch->episode, &sighting, cause == WF_OK);
    return cause;
}

static uint64_t sort_key(const struct wf_pending_transfer *pending)
{
    return (uint64_t)pending->peer << 40 | (uint64_t)pending->direction << 32 | pending->order;
}

static int compare_pending(const void *a, const void *b)
{
    return (sort_key(a) > sort_key(b)) - (sort_key(a) < sort_key(b));
}

/* Makes lanes for the transfers from `first` to the latest. */
static enum wf_cause add_lanes(struct wf_batch *batch, size_t first, uint16_t peer,
                               uint8_t direction, struct wf_error *err)
{
    const struct wf_rings *rings = &batch->comm->fabric.layout.rings[WF_TRANSFER_TRAFFIC];
    uint64_t channels = 0;
    for (size_t i = first; i < batch->transfers.count; i++)
        channels = wf_max(channels, wf_transfer_channels(rings, batch->transfers.items[i].bytes));
    if (!WF_ARRAY_RESERVE(batch->lanes, channels))
        return wf_fail_memory(err, "the calls of a group");
    for (uint64_t channel = 0; channel < channels; channel++)
        batch->lanes.items[batch->lanes.count++] =
            (struct wf_lane){ (uint32_t)first, (uint32_t)(batch->transfers.count - first), peer,
                              direction, (uint8_t)channel };
    return WF_OK;
}

static enum wf_cause add_run(struct wf_batch *batch, const struct wf_pending_transfer *run,
                             size_t count, struct wf_error *err)
{
    size_t first = batch->transfers.count;
    for (size_t i = 0; i < count; i++)
        batch->transfers.items[batch->transfers.count++] = run[i].transfer;
    return count > 0 ? add_lanes(batch, first, run->peer, run->direction, err) : WF_OK;
}

static enum wf_cause add_copies(struct wf_batch *batch, const struct wf_pending_transfer *sends,
                                size_t send_count, size_t receive_count, struct wf_error *err)
{
    static const char advice[] = "pair each with a call of the same size, in the same group";
    const struct wf_pending_transfer *receives = sends + send_count;
    size_t first = batch->transfers.count;
    if (send_count != receive_count)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, advice,
                       "rank %d has %zu sends to itself, but %zu receives from itself", sends->peer,
                       send_count, receive_count);
    for (size_t i = 0; i < send_count; i++) {
        struct wf_transfer copy = sends[i].transfer;
        if (copy.bytes != receives[i].transfer.bytes)
            return wf_fail(err, WF_USAGE, WF_THIS_RANK, advice,
                           "rank %d sends %" PRIu64 " bytes to itself, but receives %" PRIu64,
                           sends->peer, copy.bytes, receives[i].transfer.bytes);
        copy.to = receives[i].transfer.to;
        batch->transfers.items[batch->transfers.count++] = copy;
    }
    return add_lanes(batch, first, sends->peer, WF_COPYING, err);
}

static enum wf_cause make_lanes(struct wf_batch *batch, struct wf_error *err)
{
    const struct wf_pending_transfer *at = batch->pending.items, *end = at + batch->pending.count;
    if (!WF_ARRAY_RESERVE(batch->transfers, batch->pending.count))
        return wf_fail_memory(err, "the calls of a group");
    qsort(batch->pending.items, batch->pending.count, sizeof *at, compare_pending);
    while (at < end) {
        const struct wf_pending_transfer *sends = at;
        size_t counts[2] = { 0, 0 };
        for (; at < end && at->peer == sends->peer; at++)
            counts[at->direction]++;
        if (sends->peer == batch->comm->rank) {
            WF_TRY(add_copies(batch, sends, counts[WF_SENDING], counts[WF_RECEIVING], err));
            continue;
        }
        WF_TRY(add_run(batch, sends, counts[WF_SENDING], err));
        WF_TRY(add_run(batch, sends + counts[WF_SENDING], counts[WF_RECEIVING], err));
    }
    return WF_OK;
}

enum wf_cause wf_batch_seal(struct wf_batch *batch, struct wf_work *out, struct wf_error *err)
{
    if (batch->pending.count > 0)
        WF_TRY(make_lanes(batch, err));
    *out = (struct wf_work){ batch->collectives.items,
                             batch->transfers.items,
                             batch->lanes.items,
                             (uint32_t)batch->collectives.count,
                             (uint32_t)batch->transfers.count,
                             (uint32_t)batch->lanes.count };
    return WF_OK;
}

void wf_batch_note_start(const struct wf_batch *batch, bool captured)
{
    struct wf_calls *calls = &batch->comm->monitor.calls;
    for (size_t i = 0; i < batch->collectives.count; i++)
        wf_calls_note(calls, &batch->collectives.items[i].header, captured);
    for (size_t i = 0; i < batch->pending.count; i++) {
        const struct wf_pending_transfer *pending = &batch->pending.items[i];
        struct wf_signature signature =
            wf_transfer_signature(pending->direction, pending->transfer.bytes);
        signature.root = pending->peer;
        struct wf_header header = wf_header_make(&signature);
        wf_calls_note(calls, &header, captured);
    }
    if (!batch->comm->device.gpu)
        wf_comm_note_running(batch->comm);
}

void wf_batch_note_end(const struct wf_batch *batch)
{
    if (!batch->comm->device.gpu)
        wf_comm_note_done(batch->comm);
}

void wf_batch_clear(struct wf_batch *batch, bool captured)
{
    if (batch->holds_windows)
        wf_registry_let_go(batch->comm, captured);
    wf_comm_release(batch->comm);
    batch->comm = NULL;
    batch->holds_windows = false;
    batch->cost_ns = 0;
    batch->streams.count = batch->collectives.count = 0;
    batch->pending.count = batch->transfers.count = batch->lanes.count = 0;
}

void wf_batch_destroy(struct wf_batch *batch)
{
    free(batch->streams.items);
    free(batch->collectives.items);
    free(batch->pending.items);
    free(batch->transfers.items);
    free(batch->lanes.items);
    wf_episode_destroy(&batch->episode);
}
