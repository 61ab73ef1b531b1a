/* shmem/life.c: the steps of a PE's start and end. */
#include "shmem/life.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "comm/finish.h"
#include "comm/group.h"
#include "comm/init.h"
#include "shmem/arena.h"
#include "shmem/context.h"
#include "shmem/ending.h"
#include "shmem/memory.h"
#include "shmem/run.h"
#include "shmem/statics.h"

#define EXIT_PATIENCE_S 5

struct wf_pe wf_pe = { .absence = "the library has not been initialised" };

static bool forked; /* from a PE, whose teams and heap it still has the books of */

static void forget_job(void)
{
    forked |= wf_pe.count > 0;
    if (forked)
        wf_pe = (struct wf_pe){ .absence = "this process is a forked child, and no PE" };
}

__attribute__((constructor)) static void watch_fork(void)
{
    pthread_atfork(NULL, NULL, forget_job);
}

/* Their processes would each be a job of one PE, and compute nonsense in silence. */
static enum wf_cause refuse_other_launchers(struct wf_error *err)
{
    static const char *const sizes[] = { "OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                         "SLURM_STEP_NUM_TASKS" };
    for (size_t i = 0; i < WF_LENGTH(sizes) && !getenv("WORLD_SIZE"); i++) {
        const char *size = getenv(sizes[i]);
        if (size && strtol(size, NULL, 10) > 1)
            return wf_fail(err, WF_USAGE, WF_THIS_RANK, "start it with Weft's oshrun or `weft run`",
                           "%s is %.20s, but Weft cannot yet join a job of mpirun or srun",
                           sizes[i], size);
    }
    return WF_OK;
}

static enum wf_cause find_job(struct wf_launch *launch, struct wf_error *err)
{
    if (refuse_other_launchers(err) == WF_OK && wf_launch_read(launch, err) == WF_OK)
        return WF_OK;
    wf_log_error(WF_LOG_ALWAYS, WF_THIS_RANK, err);
    return err->cause;
}

static enum wf_cause connect_to_job(struct wf_error *err)
{
    struct wf_config config = { .blocking = true, .name = "SHMEM", .for_shmem = true };
    struct wf_launch launch;
    void *handle;
    bool in_progress = false;
    WF_TRY(find_job(&launch, err));
    struct wf_init_request request = {
        .launch = &launch, .rank = launch.rank, .ranks = launch.ranks, .config = &config
    };
    wf_group_start();
    if (wf_comm_init(&handle, &request, err) != WF_OK)
        wf_group_spoil(err);
    WF_TRY(wf_group_end(&in_progress, err));
    WF_TRY(wf_comm_acquire(handle, &wf_pe.comm, err));
    if (wf_pe.comm->fabric.medium != WF_NETWORK)
        return WF_OK;
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, "run them on one host, with the same NCCL_HOSTID",
                   "the PEs are on several hosts, which this release does not support");
}

/* What each PE brings to the agreement. */
struct offer {
    uint64_t address_bytes; /* that it may map */
    uint64_t memory_bytes;
    int64_t symmetric_bytes;
    uint64_t threads;
};

/* Makes *offer the terms that suit every PE. */
static enum wf_cause agree(struct offer *offer, struct wf_error *err)
{
    int count = wf_pe.comm->ranks;
    struct offer *all = calloc((size_t)count, sizeof *all);
    struct wf_share share = { "starting SHMEM", offer, all, sizeof *offer, -1, NULL };
    enum wf_cause cause = wf_session_gather(
        wf_pe.comm->session, all ? WF_OK : wf_fail_memory(err, "the table of PEs"), &share, err);
    for (int pe = 0; all && cause == WF_OK && pe < count; pe++) {
        offer->address_bytes = wf_min(offer->address_bytes, all[pe].address_bytes);
        offer->memory_bytes = wf_min(offer->memory_bytes, all[pe].memory_bytes);
        offer->threads |= all[pe].threads;
        if (all[pe].symmetric_bytes > offer->symmetric_bytes)
            offer->symmetric_bytes = all[pe].symmetric_bytes;
    }
    free(all);
    return cause;
}

static enum wf_cause share_memory(const struct wf_settings *settings, bool threads,
                                  struct wf_error *err)
{
    struct rlimit addresses = { RLIM_INFINITY, RLIM_INFINITY };
    getrlimit(RLIMIT_AS, &addresses);
    struct offer terms = { addresses.rlim_cur, wf_heap_machine_bytes(), settings->symmetric_bytes,
                           threads };
    WF_TRY(agree(&terms, err));
    wf_pe.threads = terms.threads;
    WF_TRY(wf_arena_create(terms.address_bytes / 8, err));
    WF_TRY(wf_statics_share(err));
    bool fixed = terms.symmetric_bytes != WF_UNSET;
    uint64_t share_bytes =
        wf_min(terms.memory_bytes, terms.address_bytes / 2) / (uint64_t)wf_pe.comm->ranks;
    return wf_symmetric_start(fixed ? &wf_static_host_heap : &wf_growing_host_heap,
                              fixed ? (uint64_t)terms.symmetric_bytes : share_bytes, err);
}

static void release(void)
{
    wf_ending_unwatch();
    wf_pe.count = 0;
    wf_contexts_destroy(NULL);
    wf_teams_stop();
    wf_symmetric_stop();
    wf_statics_unshare();
    wf_arena_destroy();
    wf_monitor_halt(&wf_pe.comm->monitor, "has finalized", NULL);
    wf_comm_abort(wf_pe.comm);
    wf_comm_release(wf_pe.comm);
    wf_pe = (struct wf_pe){ .absence = "the library has been finalized" };
}

static enum wf_cause become_pe(const struct wf_settings *settings, bool threads,
                               struct wf_error *err)
{
    wf_pe.me = wf_pe.comm->rank;
    WF_TRY(share_memory(settings, threads, err));
    wf_pe.count = wf_pe.comm->ranks;
    WF_TRY(wf_teams_start(err));
    return wf_session_agree(wf_pe.comm->session, wf_ending_watch(err), "starting SHMEM", err);
}

enum wf_cause wf_pe_start(const struct wf_settings *settings, bool threads, struct wf_error *err)
{
    if (forked)
        wf_require_pe("init");
    WF_TRY(connect_to_job(err));
    if (become_pe(settings, threads, err) == WF_OK)
        return WF_OK;
    wf_ending_unwatch();
    wf_monitor_abandon(&wf_pe.comm->monitor, err);
    release();
    wf_pe.absence = "the library failed to initialise";
    return err->cause;
}

static void meet_for_the_last_time(const char *call, uint8_t patience_s)
{
    struct wf_pe_board *mine = &wf_pe.board->pes[wf_pe.me];
    /* Acquire and release: whoever reads a place in this order sees all that the PEs up to it
     * ever wrote. */
    wf_publish(&mine->finalizing,
               __atomic_add_fetch(&wf_pe.board->finalizers, 1, __ATOMIC_ACQ_REL));
    wf_team_run(&(struct wf_team_call){ .name = call,
                                        .team = wf_team_find(call, WF_WORLD_TEAM),
                                        .family = WF_FAMILY_FINALIZE,
                                        .patience_s = patience_s });
    wf_publish(&mine->finalized, 1); /* Pairs with the watcher's acquire. */
}

void wf_pe_stop(const char *call)
{
    if (wf_ending_has_begun())
        return;
    meet_for_the_last_time(call, 0);
    release();
}

void wf_pe_stop_at_exit(bool patient)
{
    if (wf_pe.count == 0 || wf_ending_has_begun())
        return;
    meet_for_the_last_time("exit", patient ? 0 : EXIT_PATIENCE_S);
    wf_ending_unwatch();
}
