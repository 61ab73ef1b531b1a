/* net/porter_twin.c: a porter's hold on a twin, the loads that reach it, and their test. */
#include "base/clock.h"
#include "net/porter.h"

#define SINK_BYTES 64 /* of an intake, for what a flush reads */

static bool has_writes(const struct wf_porter *porter)
{
    return porter->writes.room_bytes > 0;
}

enum wf_cause wf_porter_take_twin(struct wf_porter *porter, const struct wf_twin *twin,
                                  struct wf_error *err)
{
    WF_TRY(wf_buffer_hold(&porter->twin_memory, twin->memory, err));
    porter->twin = *twin;
    porter->moved_ns = wf_now_ns();
    porter->twin_loads.room_bytes = SINK_BYTES;
    return WF_OK;
}

/* It may be the last to let go, on a thread that is capturing a graph. */
void wf_porter_drop_twin(struct wf_porter *porter)
{
    int mode = WF_CU_STREAM_CAPTURE_MODE_RELAXED;
    if (!porter->twin_memory.base)
        return;
    wf_cu.cuThreadExchangeStreamCaptureMode(&mode);
    wf_buffer_destroy(&porter->twin_memory);
    wf_cu.cuThreadExchangeStreamCaptureMode(&mode);
    porter->twin = (struct wf_twin){ 0 };
}

void wf_porter_aim_twin(const struct wf_porter *porter, struct wf_load *load, uint64_t offset,
                        uint64_t from, size_t bytes)
{
    load->kind = has_writes(porter) ? WF_WRITE : WF_PIECE;
    load->slab = WF_IN_TWIN;
    load->data = porter->twin.base + from;
    load->bytes = wf_min(bytes, porter->twin_load_bytes);
    load->begin = offset;
    load->end = offset + load->bytes;
}

enum wf_cause wf_porter_make_intake(struct wf_porter *porter, int peer, struct wf_parcel_put put,
                                    struct wf_load **out, struct wf_error *err)
{
    *out = NULL;
    if (has_writes(porter) && !porter->twin.needs_flush)
        return WF_OK;
    struct wf_load *load = wf_load_take(&porter->twin_loads, &porter->slabs, peer);
    if (!load)
        return wf_fail_memory(err, "the buffers of a connection");
    load->kind = WF_INTAKE;
    load->queued = true;
    load->bytes = put.bytes;
    load->begin = put.offset;
    load->end = put.offset + put.bytes;
    *out = load;
    return WF_OK;
}

enum wf_cause wf_porter_await_loop(struct wf_porter *porter, uint64_t since_ns,
                                   struct wf_error *err)
{
    struct wf_net *net = &porter->net;
    const char *how = porter->loop_failure.what;
    struct timespec nap = wf_timespec(wf_porter_nap_ns(porter));
    if (!net->backend->receive(net))
        nanosleep(&nap, NULL);
    if (porter->loop_failure.cause == WF_OK) {
        if (wf_control_elapsed_ns(since_ns) <= wf_net_test_patience_ns(net))
            return WF_OK;
        how = "a test write has not ended";
    }
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, WF_TWIN_PATH_ADVICE,
                   "%s cannot reach the GPU's memory (%.512s)", net->name, how);
}

static void try_post(struct wf_porter *porter, struct wf_load *load)
{
    if (load && !load->posted)
        load->posted = load->carried = porter->carrier->post(porter, load);
}

static bool is_over(const struct wf_load *load)
{
    return !load || (load->posted && !load->carried);
}

/* In the order that a parcel would give them. The two loads are never given back. */
static enum wf_cause copy(struct wf_porter *porter, struct wf_load *load, uint64_t since_ns,
                          struct wf_error *err)
{
    struct wf_load *intake;
    enum wf_cause cause = wf_porter_make_intake(
        porter, load->peer, (struct wf_parcel_put){ load->begin, load->bytes }, &intake, err);
    while (cause == WF_OK && !(is_over(load) && is_over(intake))) {
        try_post(porter, load);
        if (load->kind == WF_PIECE || is_over(load))
            try_post(porter, intake);
        cause = wf_porter_await_loop(porter, since_ns, err);
    }
    porter->loop_is_busy = load->carried || (intake && intake->carried);
    return cause;
}

enum wf_cause wf_porter_test_twin(struct wf_porter *porter, struct wf_error *err)
{
    const struct wf_twin *twin = &porter->twin;
    uint64_t since_ns = wf_now_ns();
    for (size_t at = 0; at < WF_TWIN_TEST_BYTES;) {
        struct wf_load *load =
            wf_load_take(&porter->twin_loads, &porter->slabs, porter->net.request.rank);
        if (!load)
            return wf_fail_memory(err, "a test write");
        wf_porter_aim_twin(porter, load, twin->targets_at + at, twin->sources_at + at,
                           WF_TWIN_TEST_BYTES - at);
        WF_TRY(copy(porter, load, since_ns, err));
        at += load->bytes;
    }
    return WF_OK;
}
