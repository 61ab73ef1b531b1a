/* comm/gated.c: finding ranks that take turns, and sharing the gates' memory among all. */
#include "comm/gated.h"

#include <string.h>
#include <unistd.h>

#include "comm/mapping.h"
#include "gpu/gates.h"

static bool take_turns(const struct wf_comm *comm, const struct wf_offer *offers, int a, int b)
{
    const struct wf_address *first = &wf_session_member(comm->session, a)->address,
                            *second = &wf_session_member(comm->session, b)->address;
    return (offers[a].time_sliced || offers[b].time_sliced) &&
           !memcmp(&offers[a].facts.uuid, &offers[b].facts.uuid, sizeof(struct wf_cu_uuid)) &&
           memcmp(&first->process.name, &second->process.name, sizeof first->process.name) != 0;
}

static bool needs_gates(const struct wf_comm *comm, const struct wf_offer *offers)
{
    bool needed = false;
    if (comm->config.for_shmem || comm->ranks > WF_MAX_SUM_RANKS)
        return false;
    for (int rank = 0; rank < comm->ranks; rank++) {
        if (!offers[rank].allows_gates)
            return false;
        for (int other = 0; other < rank; other++)
            needed = needed || take_turns(comm, offers, rank, other);
    }
    return needed;
}

/* Collective. All ranks use the segment of rank 0. */
static enum wf_cause open_gates(struct wf_comm *comm, struct wf_error *err)
{
    uint64_t bytes, sizes[WF_MAX_SUM_RANKS];
    int fd, fds[WF_MAX_SUM_RANKS];
    WF_TRY(wf_segment_granule(NULL, &bytes, err));
    WF_TRY(wf_segment_create(NULL, bytes, &fd, err));
    struct wf_share share = { "sharing memory", &bytes, sizes, sizeof bytes, fd, fds };
    enum wf_cause cause = wf_session_gather(comm->session, WF_OK, &share, err);
    close(fd);
    WF_TRY(cause);
    cause = wf_gpu_gates_map(&comm->gpu, fds[0], sizes[0], err);
    wf_close_all(fds, comm->ranks);
    WF_TRY(wf_mapping_vote(comm, cause, "whole time slices to wait", &comm->gpu.gated, err));
    if (!comm->gpu.gated)
        return WF_OK;
    comm->monitor.gate_watch.gate = wf_gpu_gate(&comm->gpu);
    wf_log(WF_LOG_INFO, comm->rank,
           "processes share a GPU without MPS, so small collectives wait at gates");
    return WF_OK;
}

enum wf_cause wf_gated_connect(struct wf_comm *comm, const struct wf_offer *offers,
                               struct wf_error *err)
{
    return needs_gates(comm, offers) ? open_gates(comm, err) : WF_OK;
}
