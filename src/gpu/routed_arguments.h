/* gpu/routed_arguments.h: what the host hands to wf_run_routed, the kernel for several hosts.
 *
 * A collective is a tour of steps: the stages and shuffles of its route (plan/route.h), or one flat
 * stage of the world. The blocks take the route's chunks in turn, and each takes its own through
 * all steps, on its own channel of every team. So here too no block waits for another. */
#pragma once
#include "gpu/arguments.h"

#define WF_NOT_MAPPED (-1)

/* A team as one member sees it. In each mesh, only the own segment is where the stride says. */
struct wf_gpu_team {
    struct wf_mesh mesh;    /* which the members of this host write to */
    struct wf_mesh landing; /* and the others */
    int16_t ranks[WF_MAX_GPU_RANKS];
    struct {
        uint64_t calls, beats;
    } counts[WF_ROUTE_CHANNELS]; /* as in struct wf_gpu_state */
};

/* How a rank reaches peers of which some are on other hosts. */
struct wf_gpu_routes {
    char *mapped; /* the segments of this host's ranks, one after the other */

    /* The network's segment is pinned host memory, with two areas laid out as a mesh's segment is.
     * A remote peer's messages land in one. Those for it wait at the same offset of the other.
     * With GPUDirect, `slots_at` of each landing mesh leads out of that segment, modulo 2^64, to
     * the same place in its twin on the GPU. */
    struct wf_mesh landing; /* whose own segment is that area */
    char *staging;
    uint64_t landing_at, staging_at;
    struct wf_queue
        queues[WF_MAX_QUEUES]; /* the channels take them in turn; some may be the same */
    uint64_t *ended;

    /* In the GPU's memory. */
    struct wf_gpu_team *teams; /* by tier */
    char *scratch;             /* an area for each block */
    uint64_t scratch_bytes;

    int8_t places[WF_MAX_RANKS]; /* of each rank among the mapped, or WF_NOT_MAPPED */
};

WF_INLINE bool wf_gpu_is_remote(const struct wf_gpu_routes *routes, int peer)
{
    return routes->places[peer] == WF_NOT_MAPPED;
}

/* Of a rank of this host. */
WF_INLINE char *wf_gpu_mapped_segment(const struct wf_gpu_routes *routes,
                                      const struct wf_mesh *mesh, int rank)
{
    return routes->mapped + (uint64_t)routes->places[rank] * mesh->layout.segment_bytes;
}

/* Copy i is between the pieces that the two orders name. NULL stands for 0, 1, 2 and so on. */
struct wf_gpu_shuffle {
    const uint32_t *in_order, *out_order;
    uint64_t in_stride, out_stride, bytes;
    uint32_t count;
};

struct wf_gpu_step {
    bool shuffles;
    uint8_t tier, op;
    uint16_t divisor; /* of an average */
    struct wf_spot in, out;
    union {
        struct wf_plan plan; /* of one channel, unless it is the world's */
        struct wf_gpu_shuffle shuffle;
    };
};

/* Chunk 0 starts with the steps before `usual`, which are visits. A chunk but the last then takes
 * those up to `usual_end`, and adds its start to their spots in the buffers. The last one takes
 * those from `last` to `end` as they are. */
struct wf_gpu_tour {
    struct wf_header header;
    const char *in;
    char *out;
    const void *scalar_at;
    uint64_t chunks, chunk_bytes;
    uint32_t blocks, first_step; /* the others count from that */
    uint8_t usual, usual_end, last, end;
};

/* Block b has its part in each tour, and the lanes whose index is b modulo the number of blocks. */
struct wf_routed_arguments {
    struct wf_gpu_comm comm;
    struct wf_gpu_routes routes;
    uint32_t tour_count, step_count, transfer_count, lane_count; /* back to back, in this order */
    uint64_t launch;                                             /* from wf_proxy_expect */
    struct wf_stamp *stamps;                                     /* or NULL */
    const char *uploaded; /* the arrays, or NULL if they are in `work` */
    uint64_t work[WF_INLINE_WORK_BYTES / 8];
};
static_assert(sizeof(struct wf_routed_arguments) <= 4096, "the limit on a kernel's arguments");

#define WF_ROUTED_SUM_BYTES ((WF_MAX_THREADS - WF_WARP) * sizeof(uint64_t))

/* wf_sum_routed: an all-reduce that wf_sum_* would take on one host, if it is one eager stage of
 * the world on one channel. One block, with a worker for each word and one more warp. */
struct wf_routed_sum_arguments {
    struct wf_gpu_comm comm;
    const char *in;
    char *out;
    uint32_t bytes;
    float scale;
    uint64_t count, call; /* of the header */
    uint64_t *stages;     /* the world's count of calls on channel 0 */
    uint64_t launch;      /* from wf_proxy_expect */

    /* The first payload for each peer and from it, and their offsets in its segment and in ours. */
    char *outgoing[WF_MAX_SUM_RANKS], *incoming[WF_MAX_SUM_RANKS];
    uint64_t there[WF_MAX_SUM_RANKS], here[WF_MAX_SUM_RANKS];
    struct wf_gpu_routes routes;
};
