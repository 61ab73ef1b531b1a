/* comm/connect.c: the steps of a communicator's set-up, in order. */
#include "comm/connect.h"

#include "comm/announce.h"
#include "comm/cluster.h"
#include "comm/gated.h"
#include "comm/mapping.h"
#include "comm/multicast.h"
#include "comm/observed.h"
#include "comm/proxied.h"

/* A GPU's page comes with its engine. */
static enum wf_cause make_status_page(struct wf_comm *comm, struct wf_error *err)
{
    if (!comm->device.gpu) {
        comm->monitor.status = calloc(1, wf_status_bytes((uint32_t)comm->ranks));
        return comm->monitor.status ? WF_OK : wf_fail_memory(err, "a status page");
    }
    WF_TRY(wf_gpu_engine_create(&comm->gpu, &comm->device, comm->ranks, &comm->settings, err));
    comm->monitor.status = comm->gpu.page->memory;
    return WF_OK;
}

static enum wf_cause build_mesh(struct wf_comm *comm, const struct wf_terms *terms,
                                struct wf_error *err)
{
    bool proxied;
    if (terms->request.world.medium == WF_NETWORK)
        return wf_cluster_connect(comm, &terms->request, err);
    WF_TRY(wf_mapping_connect(comm, terms, &proxied, err));
    /* SHMEM runs no collective of the communicator's, so it needs no proxy. */
    return proxied && !comm->config.for_shmem ? wf_proxied_connect(comm, err) : WF_OK;
}

static enum wf_cause negotiate(struct wf_comm *comm, struct wf_terms *terms, struct wf_error *err)
{
    WF_TRY(make_status_page(comm, err));
    WF_TRY(wf_terms_agree(comm, terms, err));
    comm->lsa_size = terms->lsa_size;
    /* Release: pairs with wf_comm_known_sharers; publishes `device`. */
    atomic_store_explicit(&comm->gpu_sharers, terms->sharers, memory_order_release);
    WF_TRY(wf_comm_observe(comm, terms->firsts, &terms->bans, err));
    WF_TRY(build_mesh(comm, terms, err));
    WF_TRY(wf_gated_connect(comm, terms->offers, err));
    return comm->config.for_nvshmem ? WF_OK : wf_comm_open_multicast(comm, err);
}

enum wf_cause wf_comm_connect(struct wf_comm *comm, struct wf_error *err)
{
    struct wf_cu_scope scope;
    struct wf_terms *terms = NULL;
    struct wf_witness *before = wf_witness_set(&comm->monitor.witness);
    wf_monitor_set_step(&comm->monitor, "setting up its memory");
    enum wf_cause cause = wf_cu_enter(&scope, comm->device.context, err);
    if (cause == WF_OK)
        cause = wf_terms_create(comm, &terms, err);
    if (cause == WF_OK)
        cause = negotiate(comm, terms, err);
    wf_cu_leave(&scope);
    wf_witness_set(before);
    free(terms);
    WF_TRY(cause);
    comm->monitor.sleeper = comm->device.gpu ? NULL : &comm->mesh;
    WF_TRY(wf_monitor_start(&comm->monitor, err));
    atomic_store_explicit(&comm->ready, true, memory_order_release);
    wf_announce_ready(comm);
    return WF_OK;
}
