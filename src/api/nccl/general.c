/* api/nccl/general.c: versions, errors and groups. */
#include <string.h>

#include "api/nccl/api.h"
#include "comm/init.h"
#include "weft.h"

#define SIM_INFO_MAGIC 0x74685283U

ncclResult_t wf_nccl_code(enum wf_cause cause)
{
    static const ncclResult_t codes[] = {
        [WF_OK] = ncclSuccess,
        [WF_ARGUMENT] = ncclInvalidArgument,
        [WF_USAGE] = ncclInvalidUsage,
        [WF_SYSTEM] = ncclSystemError,
        [WF_CUDA] = ncclUnhandledCudaError,
        [WF_REMOTE] = ncclRemoteError,
        [WF_INTERNAL] = ncclInternalError,
    };
    return codes[cause];
}

ncclResult_t wf_nccl_report(const char *function, enum wf_cause cause, struct wf_error *err)
{
    if (cause == WF_OK)
        return ncclSuccess;
    if (err->rank != WF_THIS_RANK) { /* Logged where it was found. */
        wf_log_remember(err);
        return wf_nccl_code(cause);
    }
    struct wf_error named;
    wf_fail(&named, cause, err->rank, err->advice, "%s: %s", function, err->what);
    wf_log_error(wf_environment_has_failed() ? WF_LOG_ALWAYS : WF_LOG_WARN, -1, &named);
    return wf_nccl_code(cause);
}

ncclResult_t wf_nccl_end(const char *function, enum wf_cause cause, ncclResult_t running,
                         struct wf_error *err)
{
    bool in_progress = false;
    if (cause != WF_OK) {
        struct wf_error same;
        wf_group_spoil(err);
        wf_group_end(&in_progress, &same);
    } else {
        cause = wf_group_end(&in_progress, err);
    }
    if (cause == WF_OK)
        return in_progress ? running : ncclSuccess;
    return wf_nccl_report(function, cause, err);
}

const char *weft_version(void)
{
    return WEFT_VERSION;
}

WF_NCCL(ncclResult_t, ncclGetVersion, (int *version))
{
    struct wf_error err;
    if (version)
        *version = NCCL_VERSION_CODE;
    return wf_nccl_report("ncclGetVersion", wf_nccl_require(version, "version", &err), &err);
}

WF_NCCL(const char *, ncclGetErrorString, (ncclResult_t result))
{
    static const char *const texts[ncclNumResults] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "a CUDA call failed (ncclGetLastError tells which)",
        [ncclSystemError] = "a system call failed (ncclGetLastError tells which)",
        [ncclInternalError] = "a bug in Weft (please report the text of ncclGetLastError)",
        [ncclInvalidArgument] = "invalid argument (ncclGetLastError tells which)",
        [ncclInvalidUsage] = "invalid usage (ncclGetLastError tells how)",
        [ncclRemoteError] = "another rank failed or left (ncclGetLastError tells which)",
        [ncclInProgress] = "still in progress",
    };
    return (unsigned)result < WF_LENGTH(texts) ? texts[result] : "not a result code";
}

WF_NCCL(const char *, ncclGetLastError, (ncclComm_t comm))
{
    (void)comm;
    return wf_log_latest_error();
}

static void reload_settings(void)
{
    struct wf_settings settings;
    struct wf_error err;
    wf_nccl_report("ncclResetDebugInit", wf_settings_adopt(&settings, &err), &err);
}

WF_NCCL(void, ncclResetDebugInit, (void))
{
    reload_settings();
}

void ncclResetDebugInitInternal(void);
void ncclResetDebugInitInternal(void)
{
    reload_settings();
}

WF_NCCL(ncclResult_t, ncclGroupStart, (void))
{
    wf_group_start();
    return ncclSuccess;
}

WF_NCCL(ncclResult_t, ncclGroupEnd, (void))
{
    struct wf_error err;
    return wf_nccl_end("ncclGroupEnd", WF_OK, ncclInProgress, &err);
}

static enum wf_cause check_sim_info(const ncclSimInfo_t *info, struct wf_error *err)
{
    WF_TRY(wf_nccl_require(info, "info", err));
    return wf_nccl_check_head(info->size, info->magic, SIM_INFO_MAGIC, "NCCL_SIM_INFO_INITIALIZER",
                              err);
}

WF_NCCL(ncclResult_t, ncclGroupSimulateEnd, (ncclSimInfo_t * info))
{
    static const char function[] = "ncclGroupSimulateEnd";
    struct wf_error err;
    double cost_ns = -1;
    if (check_sim_info(info, &err) != WF_OK)
        return wf_nccl_end(function, err.cause, ncclSuccess, &err);
    enum wf_cause cause = wf_group_simulate_end(&cost_ns, &err);
    if (cost_ns >= 0 && info->size >= offsetof(ncclSimInfo_t, estimatedTime) + sizeof(float))
        info->estimatedTime = (float)(cost_ns / 1000);
    return wf_nccl_report(function, cause, &err);
}
