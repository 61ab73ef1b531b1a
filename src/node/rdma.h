/* node/rdma.h: the state of RDMA ports, from /sys. Ports that manage NVSwitches do not count. */
#pragma once
#include "node/check.h"
#include "node/survey.h"

#define WF_RDMA_DEVICES "/sys/class/infiniband"
#define WF_RDMA_PORT WF_RDMA_DEVICES "/%s/ports/%s"
#define WF_RDMA_ACTIVE 4 /* the state of a port that carries data */

struct wf_rdma_ports {
    int count, active, infiniband;
    int64_t errors; /* the sum of the counters of bad symbols and lost links */
    char unconfigured[128], narrow[128], rates[128]; /* lists, each item after a space */
};

void wf_rdma_count(struct wf_rdma_ports *out, const struct wf_survey *survey);

/* `before` was counted a little earlier: only errors that are new since then matter. */
void wf_check_rdma(const struct wf_survey *survey, const struct wf_rdma_ports *before,
                   struct wf_check *check);
