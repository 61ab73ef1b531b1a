/* api/nccl/device_queries.c: teams, and addresses in windows, for the host. */
#include "api/nccl/device.h"
#include "comm/registry.h"

struct teams {
    ncclTeam_t world, lsa, rail;
};

/* All of no ranks, after an error. */
static struct teams teams_of(const char *function, ncclComm_t handle)
{
    struct teams teams = { 0 };
    struct wf_error err;
    struct wf_comm *comm;
    enum wf_cause cause = wf_comm_acquire(handle, &comm, &err);
    if (cause == WF_OK) {
        if ((cause = wf_comm_check_settled(comm, &err)) == WF_OK) {
            teams.world = wf_world_team(comm);
            teams.lsa = ncclTeamInnerFactor(teams.world, comm->lsa_size);
            teams.rail = ncclTeamOuterFactor(teams.world, comm->lsa_size);
        }
        wf_comm_release(comm);
    }
    wf_nccl_report(function, cause, &err);
    return teams;
}

WF_NCCL_DEVICE(ncclTeam_t, ncclTeamWorld, (ncclComm_t comm))
{
    return teams_of("ncclTeamWorld", comm).world;
}

WF_NCCL_DEVICE(ncclTeam_t, ncclTeamLsa, (ncclComm_t comm))
{
    return teams_of("ncclTeamLsa", comm).lsa;
}

WF_NCCL_DEVICE(ncclTeam_t, ncclTeamRail, (ncclComm_t comm))
{
    return teams_of("ncclTeamRail", comm).rail;
}

static int rank_in(ncclTeam_t wanted, ncclTeam_t team, int rank)
{
    return wanted.nRanks ? ncclTeamRankToTeam(wanted, team, rank) : -1;
}

WF_NCCL_DEVICE(int, ncclTeamRankToWorld, (ncclComm_t comm, ncclTeam_t team, int rank))
{
    return rank_in(teams_of("ncclTeamRankToWorld", comm).world, team, rank);
}

WF_NCCL_DEVICE(int, ncclTeamRankToLsa, (ncclComm_t comm, ncclTeam_t team, int rank))
{
    return rank_in(teams_of("ncclTeamRankToLsa", comm).lsa, team, rank);
}

enum place { LSA_PEER, WORLD_PEER, MULTIMEM };

static enum wf_cause locate(struct wf_comm *comm, ncclWindow_t window, enum place place, int peer,
                            size_t offset, void **out, struct wf_error *err)
{
    struct wf_window_facts facts;
    WF_TRY(wf_device_api_check(comm, err));
    int ranks = place == WORLD_PEER ? comm->ranks : comm->lsa_size;
    WF_TRY(wf_nccl_require_range(peer, "the peer", 0, ranks - 1, err));
    peer = place == MULTIMEM ? comm->rank : peer + comm->rank - comm->rank % ranks;
    WF_TRY(wf_registry_describe(comm, window, peer, &facts, err));
    if (offset > facts.extent.bytes)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "the offset is %zu, and the window has %zu bytes on rank %d", offset,
                       (size_t)facts.extent.bytes, peer);
    char *start = place == MULTIMEM ? facts.multicast : facts.extent.start;
    *out = start ? start + offset : NULL;
    return WF_OK;
}

/* An address that does not exist, such as one on another host, is NULL and no error. */
static ncclResult_t find_address(const char *function, ncclWindow_t window, enum place place,
                                 int peer, size_t offset, void **out)
{
    struct wf_error err;
    struct wf_comm *comm;
    enum wf_cause cause = wf_nccl_require(out, "the pointer to the result", &err);
    if (cause == WF_OK && (cause = wf_comm_acquire_by_window(window, &comm, &err)) == WF_OK) {
        cause = locate(comm, window, place, peer, offset, out, &err);
        wf_comm_release(comm);
    }
    return wf_nccl_report(function, cause, &err);
}

WF_NCCL_DEVICE(ncclResult_t, ncclGetLsaDevicePointer,
               (ncclWindow_t window, size_t offset, int lsa_rank, void **out))
{
    return find_address("ncclGetLsaDevicePointer", window, LSA_PEER, lsa_rank, offset, out);
}

WF_NCCL_DEVICE(ncclResult_t, ncclGetPeerDevicePointer,
               (ncclWindow_t window, size_t offset, int peer, void **out))
{
    return find_address("ncclGetPeerDevicePointer", window, WORLD_PEER, peer, offset, out);
}

WF_NCCL_DEVICE(ncclResult_t, ncclGetLsaMultimemDevicePointer,
               (ncclWindow_t window, size_t offset, void **out))
{
    return find_address("ncclGetLsaMultimemDevicePointer", window, MULTIMEM, 0, offset, out);
}

/* Only the LSA team can have a handle. */
WF_NCCL_DEVICE(ncclResult_t, ncclGetMultimemDevicePointer,
               (ncclWindow_t window, size_t offset, ncclMultimemHandle_t multimem, void **out))
{
    struct wf_error err;
    if (wf_nccl_require(multimem.mcBasePtr, "the multimem handle", &err) != WF_OK)
        return wf_nccl_report("ncclGetMultimemDevicePointer", err.cause, &err);
    return find_address("ncclGetMultimemDevicePointer", window, MULTIMEM, 0, offset, out);
}

static enum wf_cause find_start(ncclComm_t handle, ncclWindow_t window, void **out,
                                struct wf_error *err)
{
    struct wf_window_facts facts;
    struct wf_comm *comm;
    WF_TRY(wf_nccl_require(out, "the pointer to the result", err));
    WF_TRY(wf_comm_acquire(handle, &comm, err));
    enum wf_cause cause = wf_registry_describe(comm, window, -1, &facts, err);
    wf_comm_release(comm);
    if (cause == WF_OK)
        *out = facts.record.start;
    return cause;
}

WF_NCCL_DEVICE(ncclResult_t, ncclWinGetUserPtr, (ncclComm_t comm, ncclWindow_t window, void **out))
{
    struct wf_error err;
    return wf_nccl_report("ncclWinGetUserPtr", find_start(comm, window, out, &err), &err);
}
