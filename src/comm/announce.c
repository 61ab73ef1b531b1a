/* comm/announce.c: the log's lines about a communicator. */
#include "comm/announce.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"

enum path { UNDECIDED, BY_NETWORK, BY_HOST_MEMORY, BY_GPU_MEMORY, BY_NVLINK_DOMAIN };

void wf_announce_start(const struct wf_comm *comm)
{
    wf_log(WF_LOG_INFO, comm->rank, "Init START: %d ranks, pid %d, comm %p", comm->ranks, comm->pid,
           (const void *)comm);
}

static enum path path_to(const struct wf_comm *comm, int peer)
{
    bool remote = wf_session_is_remote(comm->session, peer);
    if (comm->fabric.medium == WF_GPU_MEMORY && comm->gpu.routes.places[peer] != WF_NOT_MAPPED)
        return remote ? BY_NVLINK_DOMAIN : BY_GPU_MEMORY;
    if (!remote)
        return BY_HOST_MEMORY;
    return comm->monitor.net ? BY_NETWORK : UNDECIDED;
}

static void log_path(const struct wf_comm *comm, enum path path, int first, int last)
{
    static const struct {
        const char *name;
        unsigned long topic;
    } paths[] = {
        [BY_NETWORK] = { "NET/", WF_LOG_TOPIC(NET) },
        [BY_HOST_MEMORY] = { "SHM/direct", WF_LOG_TOPIC(SHM) },
        [BY_GPU_MEMORY] = { "P2P/CUMEM", WF_LOG_TOPIC(P2P) },
        [BY_NVLINK_DOMAIN] = { "P2P/MNNVL", WF_LOG_TOPIC(P2P) },
    };
    char peers[32];
    if (first == last)
        snprintf(peers, sizeof peers, "%d", first);
    else
        snprintf(peers, sizeof peers, "%d-%d", first, last);
    wf_log_about(WF_LOG_INFO, WF_LOG_TOPIC(INIT) | paths[path].topic, comm->rank,
                 "%d -> %s via %s%s%s", comm->rank, peers, paths[path].name,
                 path == BY_NETWORK ? wf_net_label(comm->monitor.net) : "",
                 path == BY_NETWORK && comm->gpu.twin_shift ? "/GDRDMA" : "");
}

/* A run of peers with the same path shares a line, or a large job would log millions. */
static void log_paths(const struct wf_comm *comm)
{
    if (!wf_log_is_at(WF_LOG_INFO))
        return;
    if (comm->monitor.net)
        wf_log_about(WF_LOG_INFO, WF_LOG_TOPIC(INIT) | WF_LOG_TOPIC(NET), comm->rank,
                     "Using network %s", wf_net_label(comm->monitor.net));
    for (int first = 0, last; first < comm->ranks; first = last + 1) {
        last = first;
        enum path path = first == comm->rank ? UNDECIDED : path_to(comm, first);
        if (path == UNDECIDED)
            continue;
        while (last + 1 < comm->ranks && last + 1 != comm->rank && path_to(comm, last + 1) == path)
            last++;
        log_path(comm, path, first, last);
    }
}

void wf_announce_ready(const struct wf_comm *comm)
{
    log_paths(comm);
    const char *medium = wf_medium_name(comm->fabric.medium);
    if (comm->config.for_shmem && comm->fabric.medium == WF_NETWORK)
        medium = "a network that is yet to be chosen";
    bool mixed = comm->gpu.proxy && comm->view.count > 1;
    wf_log(WF_LOG_INFO, comm->rank,
           "Init COMPLETE: %d ranks via %s%s%s, %u channels, %" PRIu64 " KiB a rank", comm->ranks,
           comm->monitor.net ? wf_net_name(comm->monitor.net) : medium, mixed ? " and " : "",
           mixed ? medium : "", comm->fabric.layout.rings[WF_COLLECTIVE_TRAFFIC].channels,
           comm->fabric.layout.segment_bytes / WF_KIB);
}

void wf_announce_call(const struct wf_comm *comm, const struct wf_signature *call, const void *in,
                      const void *out)
{
    if (!wf_log_wants(WF_LOG_TOPIC(COLL)))
        return;
    char detail[48] = "";
    int length = 0;
    if (wf_kind_reduces(call->kind))
        length = snprintf(detail, sizeof detail, " op %s", wf_operator_name(call->op));
    if (wf_kind_has_root(call->kind) || !wf_kind_is_collective(call->kind))
        snprintf(detail + length, sizeof detail - (size_t)length, " %s %u",
                 wf_kind_has_root(call->kind) ? "root" : "peer", call->root);
    wf_log_about(WF_LOG_INFO, WF_LOG_TOPIC(COLL), comm->rank,
                 "%s: sendbuff %p recvbuff %p count %" PRIu64 " datatype %s%s comm %p",
                 wf_kind_name(call->kind), in, out, call->count, wf_type_name(call->type), detail,
                 (const void *)comm);
}
