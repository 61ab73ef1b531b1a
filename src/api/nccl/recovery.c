/* api/nccl/recovery.c: revoking and shrinking, as NCCL has them and as weft.h adds to them. */
#include "comm/recovery.h"

#include "api/nccl/api.h"
#include "weft.h"

/* A job that was cancelled may take a while to end, and one that recovers goes on. */
static bool has_jobs(ncclComm_t handle)
{
    struct wf_error ignored;
    struct wf_comm *comm;
    if (wf_comm_acquire(handle, &comm, &ignored) != WF_OK)
        return false;
    bool in_progress = wf_comm_in_progress(comm);
    wf_comm_release_quietly(comm);
    return in_progress;
}

WF_NCCL(ncclResult_t, ncclCommRevoke, (ncclComm_t comm, int flags))
{
    struct wf_error err;
    if (comm && wf_nccl_require_range(flags, "flags", 0, NCCL_REVOKE_DEFAULT, &err) != WF_OK)
        return wf_nccl_report("ncclCommRevoke", err.cause, &err);
    ncclResult_t result = wf_nccl_end_with("ncclCommRevoke", comm, wf_comm_revoke);
    return result == ncclSuccess && has_jobs(comm) ? ncclInProgress : result;
}

ncclResult_t weft_comm_revoke_barrier(ncclComm_t comm)
{
    return wf_nccl_end_with(__func__, comm, wf_comm_revoke_together);
}

static enum wf_cause list_gone(ncclComm_t handle, int *ranks, int capacity, int *count,
                               struct wf_error *err)
{
    struct wf_comm *comm;
    bool gone[WF_MAX_RANKS];
    WF_TRY(wf_nccl_require(count, "count", err));
    *count = 0;
    WF_TRY(wf_nccl_require_range(capacity, "capacity", 0, INT_MAX, err));
    if (capacity > 0)
        WF_TRY(wf_nccl_require(ranks, "ranks", err));
    WF_TRY(wf_comm_acquire(handle, &comm, err));
    enum wf_cause cause = wf_comm_find_gone(comm, gone, err);
    for (int rank = 0; cause == WF_OK && rank < comm->ranks; rank++)
        if (gone[rank] && (*count)++ < capacity)
            ranks[*count - 1] = rank;
    wf_comm_release_quietly(comm);
    return cause;
}

ncclResult_t weft_comm_failed_ranks(ncclComm_t comm, int *ranks, int capacity, int *count)
{
    struct wf_error err;
    return wf_nccl_report(__func__, list_gone(comm, ranks, capacity, count, &err), &err);
}

/* As the program gave it. */
struct exclusion {
    const int *ranks;
    int count, flags;
};

static enum wf_cause read_exclusion(struct wf_comm *parent, const struct exclusion *given,
                                    bool *excluded, struct wf_error *err)
{
    WF_TRY(
        wf_nccl_require_range(given->flags, "flags", NCCL_SHRINK_DEFAULT, NCCL_SHRINK_ABORT, err));
    WF_TRY(wf_nccl_require(given->ranks, "the list of excluded ranks", err));
    WF_TRY(
        wf_nccl_require_range(given->count, "the number of excluded ranks", 1, parent->ranks, err));
    for (const int *rank = given->ranks; rank < given->ranks + given->count; rank++) {
        WF_TRY(wf_nccl_require_range(*rank, "an excluded rank", 0, parent->ranks - 1, err));
        if (*rank == parent->rank)
            return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                           "only the ranks that stay make this call", "rank %d excludes itself",
                           *rank);
        excluded[*rank] = true;
    }
    return WF_OK;
}

static enum wf_cause add_shrink(struct wf_comm *parent, const struct exclusion *exclusion,
                                ncclComm_t *child, const ncclConfig_t *given, struct wf_error *err)
{
    struct wf_config config = parent->config;
    bool excluded[WF_MAX_RANKS] = { false };
    WF_TRY(wf_nccl_require(child, "the pointer to the new communicator", err));
    *child = NULL;
    WF_TRY(wf_nccl_read_config(given, &config, err));
    if (!exclusion)
        return wf_comm_shrink_by_consent(parent, &config, (void **)child, err);
    WF_TRY(read_exclusion(parent, exclusion, excluded, err));
    return wf_comm_shrink(parent, excluded, exclusion->flags == NCCL_SHRINK_ABORT, &config,
                          (void **)child, err);
}

static ncclResult_t shrink(const char *function, ncclComm_t comm, const struct exclusion *exclusion,
                           ncclComm_t *child, const ncclConfig_t *config)
{
    struct wf_error err;
    struct wf_comm *parent;
    wf_group_start();
    enum wf_cause cause = wf_comm_acquire(comm, &parent, &err);
    if (cause == WF_OK) {
        cause = add_shrink(parent, exclusion, child, config, &err);
        wf_comm_release(parent);
    }
    return wf_nccl_end(function, cause, ncclSuccess, &err);
}

WF_NCCL(ncclResult_t, ncclCommShrink,
        (ncclComm_t comm, int *excluded, int excluded_count, ncclComm_t *child,
         ncclConfig_t *config, int flags))
{
    return shrink("ncclCommShrink", comm, &(struct exclusion){ excluded, excluded_count, flags },
                  child, config);
}

ncclResult_t weft_comm_shrink(ncclComm_t comm, ncclComm_t *child, const ncclConfig_t *config)
{
    return shrink(__func__, comm, NULL, child, config);
}
