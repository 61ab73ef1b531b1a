/* comm/device_api.c: making and ending device communicators. */
#include "comm/device_api.h"

#include <inttypes.h>

#include "base/log.h"
#include "comm/gin.h"
#include "comm/job.h"
#include "comm/registry.h"
#include "control/control.h"
#include "diag/ending.h"
#include "link/rest.h"

static const char step[] = "creating a device communicator";

enum wf_cause wf_device_api_check(const struct wf_comm *comm, struct wf_error *err)
{
    if (!comm->device.gpu)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "use the host's collectives",
                       "the device API needs GPUs, and this communicator works on the CPU");
    if (comm->ranks > WF_MAX_GPU_RANKS)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "split off a smaller communicator for it",
                       "kernels can communicate among at most %d ranks, and there are %d",
                       WF_MAX_GPU_RANKS, comm->ranks);
    if (wf_session_locals(comm->session).count == 1)
        return WF_OK;
    if (comm->fabric.medium == WF_PINNED_MEMORY)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK,
                       "unset NCCL_P2P_DISABLE, and see `nvidia-smi topo -p2p w`",
                       "the device API needs the GPUs of a host to map each other's memory");
    if (!comm->settings.windows)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "unset NCCL_WIN_ENABLE",
                       "the device API needs windows, and they are switched off");
    return WF_OK;
}

static enum wf_cause check_multimem(const struct wf_comm *comm, struct wf_error *err)
{
    const struct wf_multicast *multicast = &comm->multicast;
    if (multicast->base && multicast->ranks == comm->lsa_size)
        return WF_OK;
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, "use a kernel that does without it",
                   "multimem was asked for, but %s",
                   multicast->base ? "the hosts have different numbers of ranks"
                                   : multicast->why_not);
}

static bool are_equal(const struct wf_device_needs *a, const struct wf_device_needs *b)
{
    return a->buffer_bytes == b->buffer_bytes && a->digest == b->digest &&
           a->signals == b->signals && a->counters == b->counters && a->contexts == b->contexts &&
           a->gin == b->gin && a->multimem == b->multimem;
}

/* Collective. */
static enum wf_cause agree_on(struct wf_comm *comm, enum wf_cause cause,
                              const struct wf_device_needs *needs, struct wf_error *err)
{
    struct wf_device_needs all[WF_MAX_RANKS];
    if (cause == WF_OK)
        cause = wf_device_api_check(comm, err);
    if (cause == WF_OK && needs->multimem)
        cause = check_multimem(comm, err);
    struct wf_share share = { step, needs, all, sizeof *needs, -1, NULL };
    WF_TRY(wf_session_gather(comm->session, cause, &share, err));
    for (int rank = 1; rank < comm->ranks; rank++)
        if (!are_equal(all, &all[rank]))
            return wf_fail(err, WF_USAGE, rank, "pass the same requirements on every rank",
                           "ranks 0 and %d differ in their requirements: they need %" PRIu64
                           " and %" PRIu64
                           " bytes for barriers and buffers, %u and %u signals, %u and %u counters",
                           rank, all->buffer_bytes, all[rank].buffer_bytes, all->signals,
                           all[rank].signals, all->counters, all[rank].counters);
    return WF_OK;
}

static enum wf_cause make_zeros(struct wf_comm *comm, struct wf_buffer *buffer, uint64_t bytes,
                                struct wf_error *err)
{
    const struct wf_gpu_module *module = comm->gpu.module;
    WF_TRY(wf_buffer_create(buffer, &comm->device, bytes, err));
    return wf_gpu_finish(module,
                         WF_CU(err, cuMemsetD8Async, buffer->base, 0, bytes, module->stream), err);
}

static enum wf_cause check_resources(struct wf_comm *comm, const struct wf_device_needs *needs,
                                     struct wf_device_comm *made, struct wf_error *err)
{
    struct wf_window_facts facts;
    WF_TRY(wf_registry_describe(comm, made->window, comm->rank, &facts, err));
    made->record = facts.record;
    if (!facts.is_mapped && wf_session_locals(comm->session).count > 1)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "give every rank the same NCCL_WIN_ENABLE",
                       "the ranks of this host cannot map each other's resources");
    if (needs->multimem && !facts.multicast)
        return wf_fail(err, WF_CUDA, WF_THIS_RANK, "use a kernel that does without it",
                       "multimem was asked for, but the resources could not be bound for it");
    return WF_OK;
}

/* Collective. */
static enum wf_cause make_resources(struct wf_comm *comm, const struct wf_device_needs *needs,
                                    struct wf_device_comm *made, struct wf_error *err)
{
    uint64_t a_signal = needs->contexts * sizeof(uint64_t);
    made->signals_at = wf_round_up(needs->buffer_bytes, WF_LINE_BYTES);
    made->counters_at =
        made->signals_at + needs->signals * a_signal * WEFT_SIGNAL_WORDS(comm->device_api.senders);
    made->shadows_at = made->counters_at + needs->counters * a_signal;
    uint64_t bytes = wf_max(made->shadows_at + needs->signals * a_signal, WF_LINE_BYTES);
    struct wf_buffer buffer = { 0 };
    enum wf_cause cause = make_zeros(comm, &buffer, bytes, err);
    if (wf_registry_create_window(comm, cause, buffer.base, bytes, &buffer, &made->window, err)) {
        wf_buffer_destroy(&buffer);
        return err->cause;
    }
    cause = wf_session_agree(comm->session, check_resources(comm, needs, made, err), step, err);
    if (cause != WF_OK)
        wf_registry_remove_resources(comm, made->window, &(struct wf_error){ 0 });
    return cause;
}

void wf_device_api_start_watching(struct wf_comm *comm)
{
    struct wf_device_api *api = &comm->device_api;
    struct wf_device_waits *waits = &comm->monitor.device_waits;
    api->was_used = true;
    atomic_fetch_add_explicit(&api->users, 1, memory_order_relaxed);
    wf_mover_wake(api->mover);
    wf_control_lock();
    waits->watch = api->directory.page->memory;
    waits->lsa_size = comm->lsa_size;
    waits->lsa_first = comm->rank - comm->rank % comm->lsa_size;
    if (wf_load_relaxed(&comm->monitor.status->released))
        wf_device_waits_stop(&comm->monitor, true);
    if (waits->relay)
        wf_relay_wake(waits->relay);
    wf_control_unlock();
}

static enum wf_cause create(struct wf_comm *comm, enum wf_cause cause,
                            const struct wf_device_needs *needs, struct wf_device_comm *out,
                            struct wf_error *err)
{
    WF_TRY(agree_on(comm, cause, needs, err));
    bool has_hosts = wf_session_locals(comm->session).count < comm->ranks;
    out->networked = has_hosts && needs->contexts > 0;
    if (needs->gin || out->networked)
        WF_TRY(wf_gin_start(comm, has_hosts, err));
    WF_TRY(make_resources(comm, needs, out, err));
    wf_device_api_start_watching(comm);
    wf_registry_warn_of_askew(comm);
    return WF_OK;
}

enum wf_cause wf_device_comm_create(struct wf_comm *comm, enum wf_cause cause,
                                    const struct wf_device_needs *needs, struct wf_device_comm *out,
                                    struct wf_error *err)
{
    struct wf_cu_scope scope;
    cause = wf_job_enter(comm, &scope, cause, err);
    cause = create(comm, cause, needs, out, err);
    return wf_job_leave(comm, &scope, cause, err);
}

void wf_device_api_settle(struct wf_comm *comm)
{
    wf_control_lock();
    struct wf_relay *relay = comm->monitor.device_waits.relay;
    wf_control_unlock();
    if (relay && !wf_relay_settle(relay))
        wf_log(WF_LOG_ALWAYS, comm->rank,
               "some GIN puts have not left this rank, and may be lost; end kernels with a flush, "
               "which waits for that and names the peer");
}

enum wf_cause wf_device_comm_destroy(struct wf_comm *comm, void *window, struct wf_error *err)
{
    wf_device_api_settle(comm);
    WF_TRY(wf_registry_remove_resources(comm, window, err));
    atomic_fetch_sub_explicit(&comm->device_api.users, 1, memory_order_relaxed);
    return WF_OK;
}

void wf_device_api_await_landing(struct wf_comm *comm)
{
    const _Atomic uint64_t *backlog = &comm->device_api.backlog;
    uint64_t first = atomic_load_explicit(backlog, memory_order_acquire), since_ns = wf_now_ns();
    struct wf_error ignored;
    while (wf_backlog_landed_between(first, atomic_load_explicit(backlog, memory_order_acquire)) <
               wf_backlog_waiting(first) &&
           wf_now_ns() - since_ns < WF_FAREWELL_NS && wf_comm_error(comm, &ignored) == WF_OK) {
        struct timespec pause = wf_timespec(wf_nap_ns(wf_now_ns() - since_ns));
        nanosleep(&pause, NULL);
    }
}

bool wf_device_api_is_busy(struct wf_comm *comm)
{
    wf_control_lock();
    bool waiting = wf_device_waits_are_recent(&comm->monitor);
    wf_control_unlock();
    return waiting || wf_backlog_waiting(atomic_load_explicit(&comm->device_api.backlog,
                                                              memory_order_relaxed)) > 0;
}

/* A kernel that has been released runs on to its end, on a stream that only the program knows. */
bool wf_device_api_stop(struct wf_comm *comm, bool lost)
{
    struct wf_device_api *api = &comm->device_api;
    wf_mover_destroy(api->mover, lost);
    api->mover = NULL;
    bool in_order =
        wf_ending_was_orderly(&comm->monitor.error) && !wf_monitor_is_revoked(&comm->monitor);
    return lost || !api->was_used ||
           (in_order && atomic_load_explicit(&api->users, memory_order_relaxed) == 0) ||
           WF_CU_CODE(cuCtxSynchronize, ) == WF_CU_SUCCESS;
}

void wf_device_api_destroy(struct wf_device_api *api, bool lost)
{
    if (lost) {
        wf_view_abandon(&api->outside);
        wf_directory_abandon(&api->directory);
    }
    wf_view_destroy(&api->outside);
    wf_directory_destroy(&api->directory);
    wf_targets_destroy(&api->targets);
}
