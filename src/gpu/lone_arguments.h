/* gpu/lone_arguments.h: what the host hands to the kernels for small groups.
 *
 * Up to some megabytes, wf_run's time goes into fetching instructions that it runs only once. These
 * kernels do one kind of work each, with addresses that the host has worked out. They send what
 * wf_run would send, so the ranks need not agree on the kernel. In each, the last warp talks to the
 * peers, and the others move data. */
#pragma once
#include "gpu/arguments.h"
#include "proto/gate.h"

/* wf_sum_f32, wf_sum_f16 and wf_sum_bf16: one eager all-reduce, a sum or an avg. One block a
 * channel. */
struct wf_sum_arguments {
    const char *in;
    char *out;
    uint32_t bytes, piece_bytes;
    uint64_t count, call; /* of the header */
    float scale;
    uint32_t channel_bytes; /* from one channel's mailboxes to the next one's */
    /* Channel 0's first payload for each peer, and from it. As arguments they cost no arithmetic.
     */
    char *outgoing[WF_MAX_SUM_RANKS], *incoming[WF_MAX_SUM_RANKS];
    struct wf_gpu_comm comm;
    struct wf_stamp *stamps; /* or NULL */
};

struct wf_summand {
    const char *in;
    char *out;
    uint32_t count, call; /* of the header, which has no root */
    uint32_t bytes;
    uint16_t piece_bytes, channels;
};

#define WF_MAX_SUMS 112 /* within the 4 KiB that a kernel's arguments may take */

/* wf_sums: several of those. `common` has the mailboxes, and the scale of an avg. */
struct wf_sums_arguments {
    struct wf_sum_arguments common;
    uint32_t count;
    uint32_t width; /* the channels to deal whole calls out to, if all ranks can; else 1 */
    struct wf_summand sums[WF_MAX_SUMS];
};

/* wf_swap: any other eager collective, in whole 32-bit words. Every message has `common.bytes`.
 * `common.in` is what this rank keeps or adds itself, and `common.out` where that goes. */
struct wf_swap_arguments {
    struct wf_sum_arguments common;
    const char *from[WF_MAX_SUM_RANKS]; /* what goes to each peer, or NULL */
    char *to[WF_MAX_SUM_RANKS];         /* where each peer's message goes, or NULL */
    bool sums;                          /* all messages go into `common.out` instead */
};

/* wf_spread: an eager broadcast in whole 32-bit words. */
struct wf_spread_arguments {
    struct wf_sum_arguments common;
    int32_t root;
};

#define WF_ENTER_THREADS (5 * WF_WARP)

/* wf_enter: tells the ranks that take turns with this one that it begins so many collectives. If it
 * closes its gate there is one, of any type and alignment, and one block a channel sends it. */
struct wf_enter_arguments {
    struct wf_swap_arguments sends; /* only `common.comm`, unless it closes */
    struct wf_header header;
    const void *scalar_at; /* as in struct wf_collective */
    struct wf_gate *gates;
    uint32_t calls;
    bool closes;
};

/* A phase in channel 0. Either port i feeds port i, or `targets` is above 0: then the
 * sum of the sources, or the only one, goes to so many. */
struct wf_stream_phase {
    uint8_t lag, targets;
    uint8_t from_slots, to_slots; /* a bit for each port that is a message */
    bool sums;
    uint32_t bytes[WF_MAX_SUM_RANKS]; /* of each source's whole course; none exceeds the first */
    char *from[WF_MAX_SUM_RANKS], *to[WF_MAX_SUM_RANKS];
};

/* wf_stream: one collective of one round, in whole 32-bit words, whose parts start on vectors. One
 * block a channel. wf_stream_words takes parts that start on any word. */
struct wf_stream_arguments {
    struct wf_gpu_comm comm;
    uint64_t count, call; /* of the header */
    struct wf_stamp *stamps;
    uint32_t piece_bytes, beats, phase_count;
    uint32_t channel_bytes;  /* from one channel's slots to the next one's */
    uint32_t ragged_channel; /* the one that ends within a vector; may be none of them */
    float scale;
    struct wf_stream_phase phases[WF_MAX_PHASES];
};

/* With so much in a piece, and for a block in each round, wf_run_deep keeps all its warps busy. */
#define WF_DEEP_PIECE_BYTES (14 * WF_KIB)
#define WF_DEEP_ROUND_BYTES (70 * WF_KIB)

/* wf_run_deep: as wf_run for one stream that only copies or is a tuned sum, with twice the loads in
 * flight. That comes close to what a multiprocessor can store, but takes the registers that wf_run
 * needs for the rest of its work. Parts of the output are aligned to vectors, and those of the
 * input at least to words. */
struct wf_deep_arguments {
    struct wf_gpu_comm comm;
    struct wf_stamp *stamps;
    struct wf_collective collective;
};

#define WF_PASS_TRANSFERS 32

/* wf_pass: transfers whose buffers are aligned to vectors. One block a lane. */
struct wf_pass_arguments {
    struct wf_gpu_comm comm;
    struct wf_stamp *stamps;
    struct wf_transfer transfers[WF_PASS_TRANSFERS];
    struct wf_lane lanes[WF_MAX_CHANNELS];
};
