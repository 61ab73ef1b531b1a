/* mps.h: a private CUDA Multi-Process Service, which lets processes run side by side on a GPU. */
#pragma once
#include "base/error.h"
#include "base/portable.h"

enum wf_mps_policy { WF_MPS_IF_SHARING, WF_MPS_ALWAYS, WF_MPS_NEVER };

struct wf_mps {
    char folder[80]; /* short, since it holds sockets */
};

/* Whether `ranks` processes call for a private MPS: never without a GPU, nor when
 * CUDA_MPS_PIPE_DIRECTORY names one already. This process does not open the driver. */
bool wf_mps_wanted(enum wf_mps_policy policy, int ranks);

/* Starts the daemon and points the environment at it. The caller is a subreaper with no children;
 * the daemon becomes one. A failure leaves the environment as it was. */
enum wf_cause wf_mps_start(struct wf_mps *mps, struct wf_error *err);

/* Ends the daemon, and any other child, within a bounded time. */
void wf_mps_stop(struct wf_mps *mps);
