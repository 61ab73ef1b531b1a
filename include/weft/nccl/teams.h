/* weft/nccl/teams.h: arithmetic on teams, for the host and the device. The first part is C. */
#pragma once
#include <weft/device/hardware.h>
#include <weft/nccl/types.h>

/* How far a member is from this rank, in the world. */
static WEFT_ANYWHERE int weft_team_distance(ncclTeam_t team, int rank)
{
    return (rank - team.rank) * team.stride;
}

/* The rank in `a` of `bPeer` in `b`, which must be a member of both. */
static WEFT_ANYWHERE int ncclTeamRankToTeam(ncclTeam_t a, ncclTeam_t b, int bPeer)
{
    return a.rank + weft_team_distance(b, bPeer) / a.stride;
}

static WEFT_ANYWHERE bool ncclTeamRankIsMember(ncclTeam_t a, ncclTeam_t b, int bPeer)
{
    int rank = ncclTeamRankToTeam(a, b, bPeer);
    return weft_team_distance(b, bPeer) % a.stride == 0 && rank >= 0 && rank < a.nRanks;
}

/* With `parent` cut into rows of `innerSize`: this rank's row, and its column. */
static WEFT_ANYWHERE ncclTeam_t ncclTeamInnerFactor(ncclTeam_t parent, int innerSize)
{
    ncclTeam_t row = { innerSize, parent.rank % innerSize, parent.stride };
    return row;
}

static WEFT_ANYWHERE ncclTeam_t ncclTeamOuterFactor(ncclTeam_t parent, int innerSize)
{
    ncclTeam_t column = { parent.nRanks / innerSize, parent.rank / innerSize,
                          parent.stride * innerSize };
    return column;
}

/* Of the ranks of `parent` that are not in `subset`, the one with so many below it. */
static WEFT_ANYWHERE int ncclTeamRankInDifference(ncclTeam_t parent, ncclTeam_t subset, int index)
{
    int first = ncclTeamRankToTeam(parent, subset, 0), gap = subset.stride / parent.stride - 1;
    if (index < first)
        return index;
    int passed = gap > 0 ? (index - first) / gap + 1 : subset.nRanks;
    return index + (passed < subset.nRanks ? passed : subset.nRanks);
}

static WEFT_ANYWHERE size_t ncclGetResourceBufferOffset(ncclDevResourceHandle_t handle)
{
    return (size_t)handle * WEFT_RESOURCE_UNIT;
}

#ifdef __cplusplus

struct ncclTeamTagWorld {
};
struct ncclTeamTagLsa {
};
struct ncclTeamTagRail {
};

WEFT_ANYWHERE ncclTeam ncclTeamWorld(const ncclDevComm &comm)
{
    return { comm.nRanks, comm.rank, 1 };
}

/* The consecutive ranks that reach each other by loads and stores. */
WEFT_ANYWHERE ncclTeam ncclTeamLsa(const ncclDevComm &comm)
{
    return { comm.lsaSize, comm.lsaRank, 1 };
}

/* The ranks that have this one's place in their LSA teams. */
WEFT_ANYWHERE ncclTeam ncclTeamRail(const ncclDevComm &comm)
{
    return ncclTeamOuterFactor(ncclTeamWorld(comm), comm.lsaSize);
}

WEFT_ANYWHERE int ncclTeamRankToWorld(const ncclDevComm &comm, ncclTeam team, int rank)
{
    return comm.rank + weft_team_distance(team, rank);
}

WEFT_ANYWHERE int ncclTeamRankToLsa(const ncclDevComm &comm, ncclTeam team, int rank)
{
    return comm.lsaRank + weft_team_distance(team, rank);
}

#endif
