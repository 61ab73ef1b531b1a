/* comm/open_heap.c: a symmetric heap as one of the relay's targets. */
#include "comm/open_heap.h"

#include "comm/gin.h"
#include "control/control.h"

static const char step[] = "opening the symmetric heap to the network";

enum wf_cause wf_open_heap(struct wf_comm *comm, const struct wf_heap_offer *offer, bool *has_links,
                           struct wf_error *err)
{
    struct wf_device_api *api = &comm->device_api;
    struct wf_open_window heap = { WEFT_HEAP_WINDOW, offer->start, offer->bytes };
    bool none_needs_links, has_hosts = wf_session_locals(comm->session).count < comm->ranks;
    WF_TRY(wf_session_vote(comm->session, wf_targets_add(&api->targets, heap, err), step,
                           !offer->needs_links, &none_needs_links, err));
    api->links_neighbours = !none_needs_links;
    *has_links = has_hosts || (api->links_neighbours && comm->ranks > 1);
    WF_TRY(wf_gin_start(comm, *has_links, err));
    wf_control_lock();
    comm->monitor.device_waits.exit_asked = offer->exit_asked;
    wf_control_unlock();
    wf_device_api_start_watching(comm);
    return WF_OK;
}

void wf_open_heap_resize(struct wf_comm *comm, uint64_t bytes)
{
    wf_targets_resize(&comm->device_api.targets, WEFT_HEAP_WINDOW, bytes);
}

void wf_open_heap_close(struct wf_comm *comm)
{
    wf_device_api_settle(comm);
    wf_targets_remove(&comm->device_api.targets, WEFT_HEAP_WINDOW);
    wf_device_api_await_landing(comm);
    atomic_fetch_sub_explicit(&comm->device_api.users, 1, memory_order_relaxed);
}
