/* comm/one_sided.c: checking puts against windows, and handing the calls to an engine. */
#include "comm/one_sided.h"

#include <inttypes.h>

#include "comm/registry.h"
#include "control/control.h"
#include "cpu/one_sided.h"
#include "diag/dump.h"
#include "gpu/one_sided.h"

enum wf_cause wf_one_sided_check(const struct wf_comm *comm, struct wf_error *err)
{
    if (!comm->monitor.net)
        return WF_OK;
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, "use ncclSend and ncclRecv",
                   "one-sided calls from the host need all ranks on one host");
}

/* A peer that has left may have other uses for its memory by now. */
static enum wf_cause check_present(struct wf_comm *comm, int peer, struct wf_error *err)
{
    if (!wf_load_relaxed(&wf_status_peer(comm->monitor.status, peer)->departure))
        return WF_OK;
    wf_control_lock();
    struct wf_error why = wf_session_departure(comm->session, peer);
    wf_control_unlock();
    wf_fail(err, WF_REMOTE, why.rank, why.advice, "a put to rank %d cannot be made: %s", peer,
            why.what);
    wf_monitor_log(&comm->monitor, err);
    return err->cause;
}

static enum wf_cause find_target(struct wf_comm *comm, const struct wf_one_sided_request *request,
                                 void **to, struct wf_error *err)
{
    const struct wf_window *window = wf_registry_find(comm, request->window);
    const struct wf_one_sided *call = &request->call;
    if (!window)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                       "pass this rank's own handle from ncclCommWindowRegister",
                       "window %p is not registered with this communicator", request->window);
    if (!window->whole)
        return wf_fail(
            err, WF_USAGE, WF_THIS_RANK,
            "register memory from ncclMemAlloc on every rank, and check NCCL_P2P_DISABLE "
            "and NCCL_WIN_ENABLE",
            "the ranks cannot map each other's parts of window %p", request->window);
    struct wf_window_extent extent = window->extents[call->peer];
    if (request->offset > extent.bytes || call->bytes > extent.bytes - request->offset)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "%" PRIu64 " bytes at offset %" PRIu64 " do not fit the %" PRIu64
                       " that rank %d has registered",
                       call->bytes, request->offset, extent.bytes, call->peer);
    *to = wf_window_at((struct wf_window_view){ window->view.base, window->view.stride },
                       call->peer, extent.offset + request->offset);
    return check_present(comm, call->peer, err);
}

enum wf_cause wf_one_sided_add(struct wf_one_sided_list *list, struct wf_comm *comm,
                               const struct wf_one_sided_request *request, struct wf_error *err)
{
    struct wf_one_sided call = request->call;
    if (!WF_ARRAY_RESERVE(list->calls, 1) || !WF_ARRAY_RESERVE(list->runs, 1))
        return wf_fail_memory(err, "the calls of a group");
    struct wf_one_sided_run *next = &list->runs.items[list->runs.count];
    if (list->runs.count == 0 || next[-1].comm != comm || next[-1].stream != request->stream) {
        wf_comm_retain(comm);
        wf_registry_hold(comm);
        *next = (struct wf_one_sided_run){ comm, request->stream, list->calls.count, 0 };
        list->runs.count++;
    }
    if (call.bytes > 0)
        WF_TRY(find_target(comm, request, &call.to, err));
    list->calls.items[list->calls.count++] = call;
    list->runs.items[list->runs.count - 1].count++;
    return WF_OK;
}

static enum wf_cause run_on_cpu(struct wf_comm *comm, const struct wf_one_sided *calls,
                                size_t count, bool waits, struct wf_error *err)
{
    bool good = true;
    wf_comm_note_running(comm);
    for (size_t i = 0; i < count && good; i++)
        if ((calls[i].awaited > 0) == waits)
            good = wf_cpu_run_one_sided(&comm->cpu, &calls[i]);
    wf_publish(&comm->monitor.calls.running, 0); /* Pairs with wf_comm_quiesce. */
    if (good)
        return WF_OK;
    enum wf_cause cause = wf_comm_error(comm, err);
    wf_dump_settle(); /* The program may end at once. */
    return cause;
}

static enum wf_cause run_on_gpu(struct wf_one_sided_list *list, const struct wf_one_sided_run *run,
                                bool waits, struct wf_error *err)
{
    struct wf_comm *comm = run->comm;
    struct wf_cu_scope scope;
    struct wf_witness *before = wf_witness_set(&comm->monitor.witness);
    enum wf_cause cause = wf_cu_enter(&scope, comm->device.context, err);
    if (cause == WF_OK)
        cause = wf_gpu_launch_one_sided(&comm->gpu, run->stream, list->calls.items + run->first,
                                        run->count, waits, &list->captured, err);
    wf_cu_leave(&scope);
    wf_witness_set(before);
    return cause;
}

enum wf_cause wf_one_sided_run(struct wf_one_sided_list *list, bool waits, struct wf_error *err)
{
    for (size_t i = 0; i < list->runs.count; i++) {
        const struct wf_one_sided_run *run = &list->runs.items[i];
        WF_TRY(wf_comm_error(run->comm, err));
        WF_TRY(run->comm->device.gpu
                   ? run_on_gpu(list, run, waits, err)
                   : run_on_cpu(run->comm, list->calls.items + run->first, run->count, waits, err));
    }
    return WF_OK;
}

void wf_one_sided_clear(struct wf_one_sided_list *list)
{
    for (size_t i = 0; i < list->runs.count; i++) {
        wf_registry_let_go(list->runs.items[i].comm, list->captured);
        wf_comm_release(list->runs.items[i].comm);
    }
    free(list->calls.items);
    free(list->runs.items);
    *list = (struct wf_one_sided_list){ 0 };
}
