/* nvshmem/life.c: the steps of a PE's start and end. */
#include "nvshmem/life.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "comm/finish.h"
#include "control/control.h"
#include "diag/ending.h"
#include "nvshmem/buffers.h"
#include "nvshmem/calls.h"
#include "nvshmem/memory.h"
#include "nvshmem/muster.h"
#include "nvshmem/teams.h"
#include "nvshmem/units.h"
#include "nvshmem/watcher.h"
#include "shmem/exits.h"

#define LEAST_TEAMS 1024

static const char step[] = "starting NVSHMEM";

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static enum wf_cause agree_on_terms(const struct wf_settings *settings, struct wf_error *err)
{
    struct offer {
        struct wf_nv_terms terms;
        int host;
    } mine, all[WF_MAX_GPU_RANKS];
    struct wf_nv_terms *terms = &wf_nv.terms;
    memset(&mine, 0, sizeof mine);
    mine.terms.static_bytes = settings->nvshmem_static_bytes;
    mine.terms.most_bytes = settings->nvshmem_most_bytes;
    mine.terms.teams = larger(settings->nvshmem_teams, LEAST_TEAMS);
    mine.terms.on_host = settings->nvshmem_heap_kind == WF_HEAP_SYSMEM;
    mine.terms.fixed = settings->nvshmem_static_heap;
    mine.host = wf_session_locals(wf_pe.comm->session).first;
    struct wf_share share = { step, &mine, all, sizeof mine, -1, NULL };
    WF_TRY(wf_session_gather(wf_pe.comm->session, WF_OK, &share, err));
    *terms = mine.terms;
    for (int pe = 0; pe < wf_pe.count; pe++) {
        terms->static_bytes = larger(terms->static_bytes, all[pe].terms.static_bytes);
        terms->most_bytes = larger(terms->most_bytes, all[pe].terms.most_bytes);
        terms->teams = larger(terms->teams, all[pe].terms.teams);
        terms->on_host |= all[pe].terms.on_host;
        terms->fixed |= all[pe].terms.fixed;
        wf_nv.hosts[pe] = (int16_t)all[pe].host;
    }
    return WF_OK;
}

static enum wf_cause become_pe(const struct wf_settings *settings, struct wf_error *err)
{
    struct wf_comm *comm = wf_pe.comm;
    if (comm->ranks > WF_MAX_GPU_RANKS)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "the job has %d PEs, and one on GPUs has at most %d", comm->ranks,
                       WF_MAX_GPU_RANKS);
    wf_pe.board = aligned_alloc(_Alignof(struct wf_board), sizeof *wf_pe.board);
    if (!wf_pe.board)
        return wf_fail_memory(err, "a board");
    memset(wf_pe.board, 0, sizeof *wf_pe.board);
    wf_pe.on_gpu = true;
    wf_pe.me = comm->rank;
    wf_pe.count = comm->ranks;
    wf_exits_listen();
    wf_nv_muster_listen();
    WF_TRY(agree_on_terms(settings, err));
    WF_TRY(wf_nv_teams_start(err));
    return wf_nv_watch(err);
}

static void free_on_gpu(void)
{
    struct wf_cu_scope scope = { 0 };
    if (!wf_nv.has_lost_context)
        wf_cu_enter(&scope, wf_pe.comm->device.context, &(struct wf_error){ 0 });
    wf_nv_units_stop();
    wf_nv_memory_close();
    wf_nv_buffers_unregister_all();
    wf_nv_launch_stop();
    wf_nv_teams_stop();
    wf_nv_memory_stop();
    wf_cu_leave(&scope);
}

static void release(const char *absence)
{
    struct wf_comm *comm = wf_pe.comm;
    wf_exits_stop_listening();
    wf_nv_muster_stop();
    free_on_gpu();
    wf_monitor_halt(&comm->monitor, WF_LEFT_THE_JOB " by finalizing", NULL);
    wf_comm_abort(comm);
    wf_comm_release(comm);
    free(wf_pe.board);
    memset(&wf_nv, 0, sizeof wf_nv);
    wf_pe_cease(absence);
}

static enum wf_cause give_up(struct wf_error *err)
{
    wf_nv_unwatch();
    wf_monitor_abandon(&wf_pe.comm->monitor, err);
    release("the library failed to initialise");
    return err->cause;
}

enum wf_cause wf_nv_meet(struct wf_init_request request, const struct wf_settings *settings,
                         struct wf_error *err)
{
    struct wf_config config = {
        .blocking = true, .name = "NVSHMEM", .for_shmem = true, .for_nvshmem = true
    };
    request.config = &config;
    WF_TRY(wf_pe_join(request, err));
    return become_pe(settings, err) == WF_OK ? WF_OK : give_up(err);
}

/* Under a limit of MPS, the driver counts only this process's multiprocessors already. */
static int share_of_gpu(const struct wf_comm *comm)
{
    const char *limit = getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    int sharers = atomic_load_explicit(&comm->gpu_sharers, memory_order_relaxed);
    if (limit && *limit && strtol(limit, NULL, 10) * sharers <= 100)
        sharers = 1;
    return (int)larger(comm->device.facts.multiprocessors / sharers, 1);
}

static enum wf_cause furnish(struct wf_error *err)
{
    wf_nv.multiprocessors = share_of_gpu(wf_pe.comm);
    wf_nv.state = (struct weft_nvshmem_state){
        .version = WEFT_NVSHMEM_ABI, .bytes = sizeof wf_nv.state, .pe = wf_pe.me, .pes = wf_pe.count
    };
    WF_TRY(wf_nv_launch_start(err));
    WF_TRY(wf_nv_memory_start(err));
    WF_TRY(wf_nv_teams_furnish(err));
    /* Loading a program's code may wait for running kernels, such as the network's. */
    WF_TRY(wf_nv_units_locate(err));
    WF_TRY(wf_nv_memory_open(err));
    WF_TRY(wf_nv_units_write(err));
    return wf_session_agree(wf_pe.comm->session, WF_OK, step, err);
}

enum wf_cause wf_nv_take_gpu(int ordinal, struct wf_error *err)
{
    struct wf_comm *comm = wf_pe.comm;
    struct wf_cu_scope scope = { 0 };
    wf_nv_unwatch(); /* A failure now is this call's to report. */
    if (comm->settings.nvshmem_no_mnnvl)
        comm->settings.mnnvl = 0;
    enum wf_cause cause = wf_comm_complete(comm, ordinal, err);
    if (cause == WF_OK)
        cause = wf_cu_enter(&scope, comm->device.context, err);
    if (cause == WF_OK)
        cause = furnish(err);
    wf_cu_leave(&scope);
    if (cause == WF_OK)
        cause = wf_nv_watch(err);
    wf_nv.has_gpu = cause == WF_OK;
    if (wf_nv.has_gpu)
        return WF_OK;
    wf_exits_act_on_notice();
    wf_heed_exit(); /* A peer may have left because of that. */
    return give_up(err);
}

struct wf_cu_scope wf_nv_enter(const char *call)
{
    struct wf_cu_scope scope;
    struct wf_error err;
    wf_require_pe(call);
    if (!wf_nv.has_gpu && wf_nv_take_gpu(WF_CURRENT_DEVICE, &err) != WF_OK)
        exit(EXIT_FAILURE);
    wf_nv_require(call, wf_cu_enter(&scope, wf_pe.comm->device.context, &err), &err);
    wf_nv_require(call, wf_nv_units_catch_up(&err), &err);
    return scope;
}

void wf_nv_stop(const char *call)
{
    const struct wf_comm *comm = wf_pe.comm;
    struct wf_error err;
    /* A static destructor may finalize once CUDA's runtime has ended the context. */
    wf_nv.has_lost_context =
        wf_nv.has_gpu && wf_gpu_module_is_lost(comm->gpu.module, comm->device.context);
    if (wf_nv.has_gpu && !wf_nv.has_lost_context) {
        struct wf_cu_scope scope = wf_nv_enter(call);
        wf_nv_require(call, WF_CU(&err, cuCtxSynchronize, ), &err);
        wf_nv_quiet(call);
        wf_cu_leave(&scope);
    }
    wf_nv_gather(call, "finalizing NVSHMEM", NULL, NULL, NULL, 0);
    wf_nv_unwatch();
    release("the library has been finalized");
}

void wf_nv_leave_at_exit(void)
{
    if (wf_pe.count == 0 || wf_ending_has_begun())
        return;
    wf_nv_unwatch();
    wf_device_api_settle(wf_pe.comm);
    wf_monitor_halt(&wf_pe.comm->monitor, WF_LEFT_THE_JOB " by exiting",
                    "make the same calls on every PE, and end with nvshmem_finalize");
    wf_monitor_leave(&wf_pe.comm->monitor, false);
    wf_control_lock();
    wf_control_flush(WF_SECOND);
    wf_control_unlock();
}
