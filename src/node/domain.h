/* node/domain.h: the NVLink domain of a GPU, where that can span hosts. */
#pragma once
#include "node/device.h"

/* Holds no pointer and no padding, so ranks can exchange and compare it. */
struct wf_domain {
    unsigned char cluster[16]; /* all zeros: there is none */
    uint32_t clique;
};

/* Asks NVML, in sight of the thread's witness, but only about a GPU that has fabric handles. Any
 * trouble means none. */
struct wf_domain wf_domain_find(const struct wf_device *device);

bool wf_domain_is_shared(const struct wf_domain *a, const struct wf_domain *b);
