/* api/nccl/create.c: the calls that create communicators. */
#include <string.h>

#include "api/nccl/api.h"
#include "comm/init.h"
#include "comm/split.h"
#include "weft.h"

static const struct wf_config default_config = { .blocking = true };
static const struct wf_config cpu_config = { .blocking = true, .on_cpu = true };

static enum wf_cause add_rank(ncclComm_t *comm, struct wf_init_request request,
                              struct wf_error *err)
{
    WF_TRY(wf_comm_init((void **)comm, &request, err));
    if (request.rank == 0)
        wf_log(WF_LOG_VERSION, 0, "Weft %s, standing in for NCCL version %d.%d.%d", WEFT_VERSION,
               NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
    return WF_OK;
}

static enum wf_cause make_id(ncclUniqueId *out, struct wf_error *err)
{
    struct wf_settings settings;
    struct wf_id id;
    WF_TRY(wf_nccl_require(out, "id", err));
    WF_TRY(wf_settings_adopt(&settings, err));
    if (settings.comm_id[0])
        return wf_fixed_id_make(settings.comm_id, (unsigned char *)out, err);
    WF_TRY(wf_root_create(&id, err));
    memcpy(out, &id, sizeof id);
    return WF_OK;
}

WF_NCCL(ncclResult_t, ncclGetUniqueId, (ncclUniqueId * id))
{
    struct wf_error err;
    return wf_nccl_report("ncclGetUniqueId", make_id(id, &err), &err);
}

/* One rendezvous serves all ranks, so of several ids the first is used and the rest are closed. */
static enum wf_cause add_init(ncclComm_t *comm, int ranks, int rank, int id_count,
                              const ncclUniqueId *ids, struct wf_config config,
                              const ncclConfig_t *given, struct wf_error *err)
{
    struct wf_id id, other;
    WF_TRY(wf_nccl_require(comm, "comm", err));
    *comm = NULL;
    WF_TRY(wf_nccl_require_range(ranks, "nranks", 1, WF_MAX_RANKS, err));
    WF_TRY(wf_nccl_require_range(rank, "rank", 0, ranks - 1, err));
    WF_TRY(wf_nccl_require_range(id_count, "the number of ids", 1, ranks, err));
    WF_TRY(wf_nccl_require(ids, "ids", err));
    WF_TRY(wf_nccl_read_config(given, &config, err));
    if (wf_id_is_fixed(ids)) {
        struct wf_launch launch;
        WF_TRY(wf_fixed_id_read(ids, rank, ranks, &launch, err));
        return add_rank(comm,
                        (struct wf_init_request){ NULL, &launch, rank, ranks, WF_CURRENT_DEVICE,
                                                  &config, NULL },
                        err);
    }
    WF_TRY(wf_id_read(ids, &id, err));
    if (rank > 0 && rank < id_count) {
        WF_TRY(wf_id_read(ids + rank, &other, err));
        if (!wf_key_equal(&other.root.inbox, &id.root.inbox))
            wf_root_release(&other);
    }
    return add_rank(
        comm, (struct wf_init_request){ &id, NULL, rank, ranks, WF_CURRENT_DEVICE, &config, NULL },
        err);
}

static ncclResult_t init_rank(const char *function, ncclComm_t *comm, int ranks, int rank,
                              int id_count, const ncclUniqueId *ids, const ncclConfig_t *config)
{
    struct wf_error err;
    wf_group_start();
    return wf_nccl_end(function,
                       add_init(comm, ranks, rank, id_count, ids, default_config, config, &err),
                       ncclInProgress, &err);
}

WF_NCCL(ncclResult_t, ncclCommInitRank, (ncclComm_t * comm, int nranks, ncclUniqueId id, int rank))
{
    return init_rank("ncclCommInitRank", comm, nranks, rank, 1, &id, NULL);
}

WF_NCCL(ncclResult_t, ncclCommInitRankConfig,
        (ncclComm_t * comm, int nranks, ncclUniqueId id, int rank, ncclConfig_t *config))
{
    return init_rank("ncclCommInitRankConfig", comm, nranks, rank, 1, &id, config);
}

WF_NCCL(ncclResult_t, ncclCommInitRankScalable,
        (ncclComm_t * comm, int nranks, int rank, int id_count, ncclUniqueId *ids,
         ncclConfig_t *config))
{
    return init_rank("ncclCommInitRankScalable", comm, nranks, rank, id_count, ids, config);
}

static enum wf_cause check_devices(int count, const int *devices, struct wf_error *err)
{
    struct wf_settings settings;
    int gpus;
    WF_TRY(wf_nccl_require_range(count, "ndev", 1, WF_MAX_RANKS, err));
    WF_TRY(wf_settings_adopt(&settings, err));
    WF_TRY(wf_device_count(&settings, &gpus, err));
    for (int rank = 0; rank < count; rank++)
        WF_TRY(wf_nccl_require_range(devices ? devices[rank] : rank, "a device's number", 0,
                                     gpus > 0 ? gpus - 1 : INT_MAX, err));
    return WF_OK;
}

static enum wf_cause add_all(ncclComm_t *comms, int count, const int *devices, struct wf_error *err)
{
    struct wf_id id;
    WF_TRY(wf_nccl_require(comms, "comms", err));
    WF_TRY(check_devices(count, devices, err));
    WF_TRY(wf_root_create(&id, err));
    for (int rank = 0; rank < count; rank++)
        WF_TRY(add_rank(&comms[rank],
                        (struct wf_init_request){ &id, NULL, rank, count,
                                                  devices ? devices[rank] : rank, &default_config,
                                                  NULL },
                        err));
    return WF_OK;
}

WF_NCCL(ncclResult_t, ncclCommInitAll, (ncclComm_t * comms, int count, const int *devices))
{
    struct wf_error err;
    wf_group_start();
    return wf_nccl_end("ncclCommInitAll", add_all(comms, count, devices, &err), ncclInProgress,
                       &err);
}

static enum wf_cause add_split(struct wf_comm *parent, int color, int key, ncclComm_t *child,
                               const ncclConfig_t *given, struct wf_error *err)
{
    struct wf_config config = parent->config;
    WF_TRY(wf_nccl_require(child, "the pointer to the new communicator", err));
    *child = NULL;
    WF_TRY(wf_nccl_read_config(given, &config, err));
    return wf_comm_split(parent, color, key, &config, (void **)child, err);
}

WF_NCCL(ncclResult_t, ncclCommSplit,
        (ncclComm_t comm, int color, int key, ncclComm_t *child, ncclConfig_t *config))
{
    struct wf_error err;
    struct wf_comm *parent;
    wf_group_start();
    enum wf_cause cause = wf_comm_acquire(comm, &parent, &err);
    if (cause == WF_OK) {
        cause = add_split(parent, color, key, child, config, &err);
        wf_comm_release(parent);
    }
    return wf_nccl_end("ncclCommSplit", cause, ncclSuccess, &err);
}

static enum wf_cause add_init_from_env(ncclComm_t *comm, const struct wf_config *config,
                                       struct wf_error *err)
{
    struct wf_launch launch;
    WF_TRY(wf_nccl_require(comm, "comm", err));
    *comm = NULL;
    WF_TRY(wf_launch_read(&launch, err));
    return add_rank(comm,
                    (struct wf_init_request){ NULL, &launch, launch.rank, launch.ranks,
                                              WF_CURRENT_DEVICE, config, NULL },
                    err);
}

ncclResult_t weft_comm_init_from_env(ncclComm_t *comm)
{
    struct wf_error err;
    wf_group_start();
    return wf_nccl_end(__func__, add_init_from_env(comm, &default_config, &err), ncclInProgress,
                       &err);
}

ncclResult_t weft_cpu_comm_init_from_env(ncclComm_t *comm)
{
    struct wf_error err;
    wf_group_start();
    return wf_nccl_end(__func__, add_init_from_env(comm, &cpu_config, &err), ncclInProgress, &err);
}

ncclResult_t weft_cpu_comm_init_rank(ncclComm_t *comm, int nranks, ncclUniqueId id, int rank)
{
    struct wf_error err;
    wf_group_start();
    return wf_nccl_end(__func__, add_init(comm, nranks, rank, 1, &id, cpu_config, NULL, &err),
                       ncclInProgress, &err);
}
