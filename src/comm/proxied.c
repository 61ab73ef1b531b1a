/* comm/proxied.c: the network of a GPU rank, and the proxy that drives it. */
#include "comm/proxied.h"

#include "control/control.h"

static const char step[] = "connecting the GPUs of different hosts";

static enum wf_cause create_net(struct wf_comm *comm, struct wf_net **net, struct wf_error *err)
{
    const struct wf_gpu_engine *engine = &comm->gpu;
    struct wf_net_request request = { .session = comm->session,
                                      .settings = &comm->settings,
                                      .rank = comm->rank,
                                      .ranks = comm->ranks,
                                      .segment = engine->outside.base,
                                      .first_offset = engine->routes.landing_at + WF_FRONT_BYTES,
                                      .segment_bytes = engine->outside.stride,
                                      .backlog_bytes = wf_layout_peer_bytes(&comm->fabric.layout),
                                      .gpu = &comm->device };
    WF_TRY(wf_net_create(&request, net, err));
    wf_monitor_connect(&comm->monitor, *net);
    return WF_OK;
}

/* The monitor owns it, since it must end before the network does. */
static enum wf_cause start_proxy(struct wf_comm *comm, struct wf_net *net, struct wf_error *err)
{
    struct wf_gpu_engine *engine = &comm->gpu;
    struct wf_proxy_request request = { .net = net,
                                        .ranks = comm->ranks,
                                        .segment = engine->outside.base,
                                        .segment_bytes = engine->outside.stride,
                                        .queue.page = (struct wf_queue_page *)engine->outside.base,
                                        .queue.slots = engine->routes.queue.slots,
                                        .status = comm->monitor.status,
                                        .graphs = &engine->order.live_graphs };
    WF_TRY(wf_proxy_create(&request, &engine->proxy, err));
    wf_control_lock();
    comm->monitor.proxy = engine->proxy;
    wf_control_unlock();
    return WF_OK;
}

enum wf_cause wf_proxied_connect(struct wf_comm *comm, struct wf_error *err)
{
    struct wf_net *net;
    uint32_t slots = WF_QUEUE_SLOTS;
    while (slots > comm->settings.queue_slots)
        slots /= 2;
    enum wf_cause cause = wf_gpu_engine_open_routes(&comm->gpu, slots, err);
    WF_TRY(wf_session_agree(comm->session, cause, step, err));
    WF_TRY(create_net(comm, &net, err));
    return wf_session_agree(comm->session, start_proxy(comm, net, err), step, err);
}
