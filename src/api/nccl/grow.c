/* api/nccl/grow.c: making a communicator with more ranks. */
#include <string.h>

#include "api/nccl/api.h"
#include "comm/init.h"

static enum wf_cause make_id(ncclComm_t handle, ncclUniqueId *out, struct wf_error *err)
{
    struct wf_comm *comm;
    struct wf_id id;
    WF_TRY(wf_nccl_require(out, "id", err));
    WF_TRY(wf_comm_acquire(handle, &comm, err));
    enum wf_cause cause = wf_comm_make_grow_id(comm, &id, err);
    if (cause == WF_OK)
        memcpy(out, &id, sizeof id);
    wf_comm_release(comm);
    return cause;
}

WF_NCCL(ncclResult_t, ncclCommGetUniqueId, (ncclComm_t comm, ncclUniqueId *id))
{
    struct wf_error err;
    return wf_nccl_report("ncclCommGetUniqueId", make_id(comm, id, &err), &err);
}

static enum wf_cause check_rank(const struct wf_init_request *request, struct wf_error *err)
{
    const struct wf_comm *parent = request->parent;
    WF_TRY(wf_nccl_require_range(request->ranks, "nranks", parent ? parent->ranks : 2, WF_MAX_RANKS,
                                 err));
    if (!parent)
        return wf_nccl_require_range(request->rank, "the rank of a newcomer", 1, request->ranks - 1,
                                     err);
    if (request->rank == -1)
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "the ranks of `comm` keep their numbers",
                   "rank is %d; with a communicator it must be -1", request->rank);
}

static enum wf_cause add_rank(struct wf_init_request request, const ncclUniqueId *given_id,
                              ncclComm_t *grown, const ncclConfig_t *given, struct wf_error *err)
{
    struct wf_comm *parent = request.parent;
    struct wf_config config = parent ? parent->config : (struct wf_config){ .blocking = true };
    struct wf_id id;
    WF_TRY(parent ? wf_comm_check_as_parent(parent, err) : wf_nccl_require(given_id, "id", err));
    WF_TRY(check_rank(&request, err));
    WF_TRY(wf_nccl_read_config(given, &config, err));
    request.config = &config;
    if (parent) /* Programs pass anything as its id, such as that of an earlier grow. */
        return wf_comm_grow((void **)grown, &request, err);
    WF_TRY(wf_id_read(given_id, &id, err));
    request.id = &id;
    return wf_comm_init((void **)grown, &request, err);
}

static enum wf_cause add_grow(ncclComm_t comm, int ranks, const ncclUniqueId *id, int rank,
                              ncclComm_t *grown, const ncclConfig_t *config, struct wf_error *err)
{
    struct wf_init_request request = { .rank = rank, .ranks = ranks, .ordinal = WF_CURRENT_DEVICE };
    WF_TRY(wf_nccl_require(grown, "the pointer to the new communicator", err));
    *grown = NULL;
    if (comm)
        WF_TRY(wf_comm_acquire(comm, &request.parent, err));
    enum wf_cause cause = add_rank(request, id, grown, config, err);
    if (request.parent)
        wf_comm_release(request.parent);
    return cause;
}

WF_NCCL(ncclResult_t, ncclCommGrow,
        (ncclComm_t comm, int nranks, const ncclUniqueId *id, int rank, ncclComm_t *grown,
         ncclConfig_t *config))
{
    struct wf_error err;
    wf_group_start();
    return wf_nccl_end("ncclCommGrow", add_grow(comm, nranks, id, rank, grown, config, &err),
                       ncclInProgress, &err);
}
