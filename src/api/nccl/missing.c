/* api/nccl/missing.c: the calls that this release refuses. They are exported because frameworks
 * bind every name when they load. */
#include "api/nccl/api.h"

struct team {
    int ranks, rank, stride;
};

static const char device_api[] =
    "recompile against Weft's headers, which have the device API of NCCL 2.28";
static const char no_tls[] = "Weft's traffic is not encrypted, so keep it on a network of your own";

static ncclResult_t refuse(const char *function, const char *advice)
{
    struct wf_error err;
    wf_fail(&err, WF_USAGE, WF_THIS_RANK, advice, "this call is not in this release of Weft");
    return wf_nccl_report(function, err.cause, &err);
}

/* No argument is read, so none is declared. Those that return no result code give a value that is
 * never valid. */
/* clang-format off */
#define MISSING(X) \
    X(ncclResult_t, ncclGinOutboxCreateRequirement, result, device_api) \
    X(ncclResult_t, ncclGinInboxA2ACreateRequirement, result, device_api) \
    X(ncclResult_t, ncclGetCftDeviceLeInfo, result, device_api) \
    X(ncclResult_t, ncclGetPeerDeviceLeInfo, result, device_api) \
    X(ncclResult_t, ncclGetMultimemDeviceLeInfo, result, device_api) \
    X(struct team, ncclTeamCft, (struct team){ 0 }, device_api) \
    X(struct team, ncclTeamCftMultimem, (struct team){ 0 }, device_api) \
    X(ncclResult_t, ncclSetEncryption, result, no_tls)
/* clang-format on */

#define DEFINE(type, name, value, advice)            \
    type p##name(void);                              \
    WF_NCCL(type, name, (void))                      \
    {                                                \
        ncclResult_t result = refuse(#name, advice); \
        (void)result;                                \
        return value;                                \
    }
MISSING(DEFINE)
