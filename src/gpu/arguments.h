/* gpu/arguments.h: what the host hands to each kernel. Every kernel takes one struct by value. */
#pragma once
#include "plan/work.h"
#include "proto/queue.h"
#include "proto/ring.h"
#include "proto/status.h"

#define WF_WARP 32
#define WF_MAX_THREADS 512      /* which leaves each 128 registers */
#define WF_MAX_WIDE_THREADS 640 /* for the kernels that need only 96 */

/* What outlives a kernel. It is in device memory, so graph replays and eager calls can mix. Each
 * block advances only its own channel's counters. */
struct wf_gpu_state {
    uint64_t dead;     /* a kernel has given up: no later one may touch the peers */
    uint64_t bypassed; /* the collectives that channel 0 has had no part in */
    uint64_t calls[WF_MAX_CHANNELS], beats[WF_MAX_CHANNELS];
    /* During wf_sums: block 0's word to each block, or else 0; and the number of the first call. */
    uint64_t widths[WF_MAX_CHANNELS], first_dealt;
    struct wf_queue_counts queues[WF_MAX_QUEUES];
    struct wf_link_counts
        links[WF_MAX_RANKS]; /* with more than a few peers, each has one channel */
};

struct wf_gpu_comm {
    struct wf_gpu_state *state;
    struct wf_status *status;
    struct wf_mesh mesh;
};

WF_INLINE struct wf_link_counts *wf_gpu_link_counts(const struct wf_gpu_comm *comm,
                                                    const struct wf_lane *lane)
{
    return &comm->state->links[lane->channel * comm->mesh.layout.ranks + lane->peer];
}

/* When a block began and ended its part of a collective, or all of its lanes, by the GPU's clock.
 * A timed launch has a row of them for each collective and then one for the lanes, with one for
 * each block. A block that gives up leaves the end 0. */
struct wf_stamp {
    uint64_t begin_ns, end_ns;
};

#define WF_MAX_SUM_RANKS 8 /* for the tuned paths */

/* The most lanes that one block can be given. With a send and a receive for each peer, one block is
 * enough on one host, and the usual number between hosts. */
#define WF_MAX_BLOCK_LANES (2 * WF_MAX_GPU_RANKS)
#define WF_MAX_ROUTED_LANES (2 * WF_MAX_RANKS / WF_ROUTE_CHANNELS)

#define WF_INLINE_WORK_BYTES 2048

/* The direct plan of a lone all-reduce that is a sum or an avg of whole words, worked out by the
 * host. wf_run tries it first, and runs the same call as usual if the peers' buffers do not suit.
 */
struct wf_shortcut {
    struct wf_header header;
    /* This rank's slice in each rank's buffers; a peer's still lacks the offset from its header. */
    char *from[WF_MAX_SUM_RANKS], *to[WF_MAX_SUM_RANKS];
    uint64_t bytes;       /* of the slice */
    uint32_t piece_bytes; /* 0: there is no shortcut */
    float scale;
};

/* wf_run: any struct wf_work, with its three arrays back to back. Block b runs channel b of each
 * collective, and the lanes whose index is b modulo the number of blocks. */
struct wf_run_arguments {
    struct wf_gpu_comm comm;
    struct wf_shortcut shortcut;
    uint32_t collective_count, transfer_count, lane_count;
    struct wf_stamp *stamps; /* or NULL */
    const char *uploaded;    /* the arrays, or NULL if they are in `work` */
    uint64_t work[WF_INLINE_WORK_BYTES / 8];
};

/* This rank's part of a direct all-reduce, all-gather or reduce-scatter, in whole vectors. An end
 * whose window the header names is a multicast address. wf_test_multicast moves one at once. */
struct wf_multicast_slice {
    struct wf_header header;
    const char *from;
    char *to;
    uint64_t bytes;
    uint32_t piece_bytes;
};

/* wf_run_multicast: one collective. It runs as in wf_run if the peers' buffers do not suit. */
struct wf_multicast_arguments {
    struct wf_run_arguments run;
    struct wf_multicast_slice slice;
};

/* wf_signals: gives each peer so many signals, or waits for them. One thread. */
struct wf_signal_arguments {
    struct wf_gpu_comm comm;
    uint64_t counts[WF_MAX_GPU_RANKS];
    bool waits;
};

#define WF_PUT_WORDS 500 /* fills the 4 KiB that a kernel's arguments may take */

/* wf_put: stores `count` words. Data that travels as arguments is kept by a graph that captures
 * the launch, and needs no pinned memory. */
struct wf_put_arguments {
    uint64_t *to;
    uint32_t count;
    uint64_t words[WF_PUT_WORDS];
};

#define WF_MOVER_THREADS 128 /* so that a block fits beside those of the program */

/* wf_move: serves programs' own kernels for a while; see gpu/mover.h. */
struct wf_move_arguments {
    struct weft_state *state;
};
