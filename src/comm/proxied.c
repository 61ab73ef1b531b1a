/* comm/proxied.c: the networks of a GPU rank, and the proxy that drives them. */
#include "comm/proxied.h"

#include <sched.h>

#include "comm/gpudirect.h"
#include "control/control.h"
#include "gpu/tours.h"

#define CPUS_A_THREAD 2 /* the rest is for the program, and for the kernel's side of TCP */
#define MOST_PATHS 32   /* of all threads to all ranks; each takes two descriptors */

static const char step[] = "connecting the GPUs of different hosts";

/* How many threads this rank would have, if they turn out to copy the bytes and if an adapter does.
 */
struct wish {
    int32_t copying, offloaded;
};

static struct wish make_wish(const struct wf_comm *comm)
{
    cpu_set_t allowed;
    int32_t given = (int32_t)comm->settings.proxy_threads;
    if (given != WF_UNSET)
        return (struct wish){ given, given };
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    int sharers = atomic_load_explicit(&comm->gpu_sharers, memory_order_relaxed);
    int neighbours = sharers > comm->view.count ? sharers : comm->view.count;
    uint64_t threads =
        wf_min((uint64_t)(cpus / CPUS_A_THREAD / neighbours), (uint64_t)(MOST_PATHS / comm->ranks));
    return (struct wish){ (int32_t)wf_max(threads, 1), 1 };
}

static int count_threads(const struct wf_comm *comm, const struct wish *wishes)
{
    bool offloads = wf_net_offloads(comm->monitor.net);
    uint64_t threads =
        wf_min(comm->fabric.layout.rings[WF_COLLECTIVE_TRAFFIC].channels, WF_MAX_QUEUES);
    for (const struct wish *wish = wishes; wish < wishes + comm->ranks; wish++)
        threads = wf_clamp((uint64_t)(offloads ? wish->offloaded : wish->copying), 1, threads);
    return (int)threads;
}

static enum wf_cause drop_other_nets(const struct wf_proxy_request *proxy, int count,
                                     const struct wf_error *err)
{
    while (--count > 0)
        wf_net_destroy(proxy->nets[count]);
    return err->cause;
}

/* Collective. The monitor takes the first at once. An error leaves no other. */
static enum wf_cause create_nets(struct wf_comm *comm, const struct wish *wishes,
                                 struct wf_proxy_request *proxy, struct wf_error *err)
{
    const struct wf_gpu_engine *engine = &comm->gpu;
    struct wf_net_request request = { .session = comm->session,
                                      .settings = &comm->settings,
                                      .rank = comm->rank,
                                      .ranks = comm->ranks,
                                      .segment = engine->outside.base,
                                      .first_offset = engine->routes.landing_at + WF_FRONT_BYTES,
                                      .segment_bytes = engine->outside.stride,
                                      .backlog_bytes =
                                          comm->hierarchy.ranks
                                              ? comm->hierarchy.backlog_bytes
                                              : wf_layout_peer_bytes(&comm->fabric.layout),
                                      .gpu = &comm->device,
                                      .wants_twin = wf_gpudirect_is_wanted(&comm->settings) };
    WF_TRY(wf_net_create(&request, &proxy->nets[0], err));
    wf_monitor_connect(&comm->monitor, proxy->nets[0]);
    proxy->queues = count_threads(comm, wishes);
    for (int i = 1; i < proxy->queues; i++)
        if (wf_net_create(&request, &proxy->nets[i], err) != WF_OK)
            return drop_other_nets(proxy, i, err);
    if (wf_gpudirect_open(comm, proxy->nets, proxy->queues, err) != WF_OK)
        return drop_other_nets(proxy, proxy->queues, err);
    return WF_OK;
}

/* The monitor owns it, since it must end before the session does. */
static enum wf_cause start_proxy(struct wf_comm *comm, struct wf_proxy_request *request,
                                 struct wf_error *err)
{
    struct wf_gpu_engine *engine = &comm->gpu;
    if (wf_gpu_tours_open(engine, &comm->hierarchy, err) != WF_OK)
        return drop_other_nets(request, request->queues, err);
    request->ranks = comm->ranks;
    request->segment = engine->outside.base;
    request->segment_bytes = engine->outside.stride;
    request->twin_shift = engine->twin_shift;
    request->area = (struct wf_queue_area *)engine->outside.base;
    request->status = comm->monitor.status;
    request->graphs = &engine->order.live_graphs;
    for (request->slots = WF_QUEUE_SLOTS; request->slots > comm->settings.queue_slots;)
        request->slots /= 2;
    WF_TRY(wf_proxy_create(request, &engine->proxy, err));
    wf_gpu_engine_use_queues(engine, request->queues, request->slots);
    wf_control_lock();
    comm->monitor.proxy = engine->proxy;
    wf_control_unlock();
    wf_log(WF_LOG_INFO, comm->rank, "proxy threads: %d", request->queues);
    return WF_OK;
}

enum wf_cause wf_proxied_connect(struct wf_comm *comm, struct wf_error *err)
{
    struct wf_proxy_request request = { 0 };
    struct wish mine = make_wish(comm), wishes[WF_MAX_RANKS];
    struct wf_share share = { step, &mine, wishes, sizeof mine, -1, NULL };
    enum wf_cause cause = wf_gpu_engine_open_routes(&comm->gpu, err);
    WF_TRY(wf_session_gather(comm->session, cause, &share, err));
    WF_TRY(create_nets(comm, wishes, &request, err));
    return wf_session_agree(comm->session, start_proxy(comm, &request, err), step, err);
}
