/* doctor/trial.h: a rank of a small job through the real library, on host memory. */
#pragma once
#include "base/error.h"
#include "nccl.h"
#include "probe.h"

#define WF_TRIAL_BYTES (256 * WF_KIB) /* of its all-reduce */
#define WF_TRIAL_RANKS 1024
#define WF_SLOW_FACTOR 4 /* a slow link has under this share of the usual rate */

#define WF_TRIAL_LIMIT_MS(timeout_s) (2000 * (uint64_t)(timeout_s) + 5000)

enum wf_trial_outcome { WF_TRIAL_UNTRIED, WF_TRIAL_GOOD, WF_TRIAL_FAILED };

struct wf_trial {
    int rank, ranks, timeout_s;
    const char *interfaces; /* the setting WEFT_SOCKET_IFNAME */
    int first_port, last_port;
    int log;         /* a file that becomes its stderr, or -1 */
    ncclUniqueId id; /* rank 0 makes it */

    _Atomic bool has_id;
    enum wf_trial_outcome outcome;
    struct wf_error error;
    int megabits[2]; /* a second: to the next rank, and to the one before */
};

/* For wf_probe_start. Each wait for the other ranks lasts at most `timeout_s`. */
void wf_trial_run(void *trial);

/* Once `probe` is finished. If its process did not end well, and the library had not said why, the
 * trial fails with how it ended and the end of its log. */
void wf_trial_conclude(struct wf_trial *trial, const struct wf_probe *probe);

/* The upper quartile: among three hosts, one slow host has a part in most links. Sorts them. */
int wf_usual_rate(int *rates, size_t count);
