/* api/nccl/missing.c: the calls that this release refuses. They are exported because frameworks
 * bind every name when they load. */
#include "api/nccl/api.h"

struct team {
    int ranks, rank, stride;
};

static ncclResult_t refuse(const char *function)
{
    struct wf_error err;
    wf_fail(&err, WF_USAGE, WF_THIS_RANK, "use the host's collectives",
            "the device API is not in this release of Weft");
    return wf_nccl_report(function, err.cause, &err);
}

/* The host side of the device API. No argument is read, so none is declared. Those that return no
 * result code give a value that is never valid. */
#define DEVICE_API(X)                                        \
    X(ncclResult_t, ncclDevCommCreate, result)               \
    X(ncclResult_t, ncclDevCommDestroy, result)              \
    X(ncclResult_t, ncclLsaBarrierCreateRequirement, result) \
    X(ncclResult_t, ncclGinBarrierCreateRequirement, result) \
    X(ncclResult_t, ncclLLA2ACreateRequirement, result)      \
    X(int, ncclLLA2ACalcSlots, -1)                           \
    X(int, ncclTeamRankToWorld, -1)                          \
    X(int, ncclTeamRankToLsa, -1)                            \
    X(struct team, ncclTeamWorld, (struct team){ 0 })        \
    X(struct team, ncclTeamLsa, (struct team){ 0 })          \
    X(struct team, ncclTeamRail, (struct team){ 0 })

#define DEFINE(type, name, value)            \
    type p##name(void);                      \
    WF_NCCL(type, name, (void))              \
    {                                        \
        ncclResult_t result = refuse(#name); \
        (void)result;                        \
        return value;                        \
    }
DEVICE_API(DEFINE)
