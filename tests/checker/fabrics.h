/* checker/fabrics.h: fabrics as the library asks for them. */
#pragma once
#include "cases.h"
#include "plan/fabric.h"

/* Whether the case is about GPUs on several hosts. */
static inline bool is_proxied(void)
{
    return strcmp(case_argument(), "proxied") == 0;
}

/* With every setting at its default, and a GPU cache that limits nothing. */
static inline struct wf_fabric_request usual_request(enum wf_medium medium, int ranks,
                                                     uint32_t channels)
{
    bool on_host = wf_medium_is_for_cpus(medium);
    return (struct wf_fabric_request){ .medium = medium,
                                       .proxied = is_proxied(),
                                       .ranks = (uint32_t)ranks,
                                       .channels = on_host ? 1 : channels,
                                       .granule = on_host ? 4 * WF_KIB : 2 * WF_MIB,
                                       .cache_bytes = WF_GIB,
                                       .staging_bytes = -1,
                                       .eager_limit = -1 };
}

static inline struct wf_fabric usual_fabric(enum wf_medium medium, int ranks, uint32_t channels)
{
    struct wf_fabric_request request = usual_request(medium, ranks, channels);
    return wf_fabric_make(&request);
}

/* The medium that the case's argument names. */
static inline enum wf_medium chosen_medium(void)
{
    static const char *const names[] = { [WF_HOST_MEMORY] = "host",
                                         [WF_GPU_MEMORY] = "gpu",
                                         [WF_PINNED_MEMORY] = "pinned",
                                         [WF_NETWORK] = "network" };
    size_t medium = 0;
    if (is_proxied())
        return WF_GPU_MEMORY;
    while (medium < WF_LENGTH(names) && strcmp(case_argument(), names[medium]) != 0)
        medium++;
    EXPECT(medium < WF_LENGTH(names), "the argument must be host, gpu, pinned, network or proxied");
    return (enum wf_medium)medium;
}

static inline int most_ranks(enum wf_medium medium)
{
    return wf_medium_is_for_cpus(medium) ? WF_MAX_RANKS : WF_MAX_GPU_RANKS;
}
