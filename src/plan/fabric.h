/* plan/fabric.h: what the planner knows about a communicator. All ranks agree on it at init. */
#pragma once
#include "plan/costs.h"
#include "proto/mesh.h"

#define WF_SLOT_UNIT 512 /* what one warp moves in one access */

/* Where the segments lie. With the last, they are in the memory of several hosts. */
enum wf_medium { WF_HOST_MEMORY, WF_GPU_MEMORY, WF_PINNED_MEMORY, WF_NETWORK };

static inline bool wf_medium_is_for_cpus(enum wf_medium medium)
{
    return medium == WF_HOST_MEMORY || medium == WF_NETWORK;
}

struct wf_fabric {
    enum wf_medium medium;
    enum wf_link_kind link;
    struct wf_layout layout;
    struct wf_costs costs;
    int64_t eager_limit; /* bytes a message; negative leaves it to the costs */
    bool fetches; /* whether plans may have WF_FETCHES; init clears it where loads are slow */
    uint64_t cached_bytes; /* the most of its slots that a stream of many rounds should touch */

    /* A channel is worth opening for this much. */
    uint64_t eager_channel_bytes, stream_channel_bytes;
};

struct wf_fabric_request {
    enum wf_medium medium;
    bool proxied; /* GPUs on several hosts; `medium` is then what those of one host share */
    bool one_gpu; /* All ranks share it, so the link between them is its memory. */
    uint32_t ranks;
    uint32_t channels;     /* 1 on the CPU */
    uint64_t granule;      /* segments are a multiple of it */
    uint64_t cache_bytes;  /* a rank's share of its GPU's cache */
    int64_t staging_bytes; /* negative: choose */
    int64_t eager_limit;
    bool no_transfers;
    bool for_routes;                          /* a team below the world */
    uint64_t mailbox_budget_bytes;            /* for all of a rank's mailboxes; 0: choose */
    const struct wf_calibration *calibration; /* or NULL */
};

/* Pure. */
struct wf_fabric wf_fabric_make(const struct wf_fabric_request *request);

/* The part of a segment that any one peer writes to. */
uint64_t wf_layout_peer_bytes(const struct wf_layout *layout);

/* Those that count without a tuning file. */
const struct wf_costs *wf_link_costs(enum wf_link_kind link);

const char *wf_medium_name(enum wf_medium medium);
