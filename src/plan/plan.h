/* plan/plan.h: a collective as data, and the step function that the CPU, the GPU and the checker
 * all walk it with.
 *
 * The data is cut into parts (one, or one for each rank), and each part into pieces: one for each
 * round and channel. A step takes a piece from each rank of the set `from`, reduces them in rank
 * order, and gives the result to each rank of `to`. This rank stands for its input buffer in
 * `from`, and for its output buffer in `to`. Another rank stands for a message; in a window phase,
 * for that rank's own buffers.
 *
 * The ranks march in beats (proto/beat.h). A beat runs every phase, each on its own round, and its
 * steps may run in any order or all at once. What a phase sends, one with the next lag takes. */
#pragma once
#include "base/types.h"

enum wf_set {
    WF_SELF,
    WF_PEER, /* the rank that this step is for */
    WF_ROOT,
    WF_ALL,
    WF_OTHERS,
    WF_NOT_ROOT,
    WF_BYSTANDERS, /* neither this rank nor the root */
    WF_WITH_NEXT,  /* this rank, and then the one after it */
};

/* Whose part of a buffer a step touches. */
enum wf_part { WF_FIRST_PART, WF_OWN_PART, WF_PEER_PART };

enum wf_phase_flags {
    WF_REDUCES = 1,
    WF_IN_WINDOWS = 2, /* other ranks' buffers are reached in place, with no message */
    WF_FETCHES = 4,    /* a step reads a message to another rank; see wf_plan_holder */
};

/* The phases of one lag together send at most one message to a rank, and take each message once. */
struct wf_phase {
    uint8_t
        each; /* one step for each rank of this set; if not WF_SELF, `from` and `to` are single */
    uint8_t from, from_part;
    uint8_t to, to_part;
    uint8_t lag; /* how many messages the data has been through by now */
    uint8_t flags;
    uint8_t unused;
};

enum wf_protocol {
    WF_EAGER,  /* one round, one hop, through the mailboxes: no handshake */
    WF_STREAM, /* through the slots of the beats */
    WF_DIRECT, /* between windows, once all headers are in; it ends when all ranks have finished */
    WF_PROTOCOL_COUNT
};

#define WF_MAX_PHASES 3
#define WF_MAX_PIECE_BYTES WF_GIB /* so that a kernel's inner loops count in 32 bits */
#define WF_GPU_VECTOR_BYTES 16

/* One rank's share of a collective. */
struct wf_plan {
    uint64_t total_bytes; /* of all parts; the last ones may be short or empty */
    uint64_t part_bytes;
    uint64_t piece_bytes;
    uint64_t rounds;
    int32_t rank, ranks, root;
    int32_t partless; /* the rank that has no part, or `ranks` */
    uint16_t channels;
    uint8_t hops;  /* the largest lag on any rank */
    uint8_t slack; /* the beats from one lag to the next */
    uint8_t protocol;
    bool returns; /* see wf_plan_returns and wf_plan_trades */
    uint8_t phase_count;
    struct wf_phase phases[WF_MAX_PHASES];
};

struct wf_step {
    int peer;
    uint64_t from_offset, to_offset; /* in input and output buffers; a message starts at 0 */
    uint64_t bytes;                  /* may be 0 */
};

WF_INLINE int wf_set_size(const struct wf_plan *plan, unsigned set)
{
    if (set < WF_ALL)
        return 1;
    if (set == WF_WITH_NEXT)
        return 2;
    return plan->ranks - (set != WF_ALL) - (set == WF_BYSTANDERS && plan->rank != plan->root);
}

WF_INLINE int wf_rank_after(const struct wf_plan *plan, int rank)
{
    return rank + 1 < plan->ranks ? rank + 1 : 0;
}

/* Member `index` of a set, in rank order but for WF_WITH_NEXT. */
WF_INLINE int wf_set_member(const struct wf_plan *plan, unsigned set, int index, int peer)
{
    if (set < WF_ALL)
        return set == WF_SELF ? plan->rank : set == WF_PEER ? peer : plan->root;
    if (set == WF_ALL)
        return index;
    if (set == WF_WITH_NEXT)
        return index == 0 ? plan->rank : wf_rank_after(plan, plan->rank);
    int a = set == WF_NOT_ROOT ? plan->root : plan->rank;
    int b = set == WF_OTHERS ? plan->rank : plan->root;
    index += index >= (a < b ? a : b);
    return index + (a != b && index >= (a < b ? b : a));
}

/* The set of all ranks that a phase's `from` or `to` names, over all of its steps. */
WF_INLINE unsigned wf_phase_span(const struct wf_phase *phase, unsigned side)
{
    return side == WF_PEER ? phase->each : side;
}

/* The rank to which the message went that the step for `peer` takes. What all ranks need can be
 * sent to one, in whose slot the others read it too. The links carry as many bytes as if each had
 * got its own, but the ranks store only one copy. The root sends a part to its owner, and any other
 * rank sends its own part to the next. */
WF_INLINE int wf_plan_holder(const struct wf_plan *plan, const struct wf_phase *phase, int peer)
{
    if (!(phase->flags & WF_FETCHES))
        return plan->rank;
    return phase->from == WF_ROOT ? peer : wf_rank_after(plan, peer);
}

WF_INLINE uint64_t wf_plan_beats(const struct wf_plan *plan)
{
    return plan->rounds + (uint64_t)plan->hops * plan->slack;
}

/* The round that phases of `lag` work on in `beat`. They rest unless it is below plan->rounds,
 * which by wrapping also covers the beats before their first. */
WF_INLINE uint64_t wf_round_in(uint64_t beat, unsigned lag, unsigned slack)
{
    return beat - (uint64_t)lag * slack;
}

WF_INLINE uint64_t wf_plan_round(const struct wf_plan *plan, unsigned lag, uint64_t beat)
{
    return wf_round_in(beat, lag, plan->slack);
}

/* Whether what phases of `lag` send goes back in the slot that the receiver wrote `slack` beats
 * ago, instead of in the sender's own. Between CPU cores that halves the cache misses, since each
 * line is read and rewritten in one visit. Such a plan needs its beats run one at a time, and their
 * phases from the last to the first: a slot is emptied and refilled within a beat. */
WF_INLINE bool wf_plan_returns(const struct wf_plan *plan, unsigned lag)
{
    return plan->returns && lag == 1;
}

/* The same for a plan of one hop in which all ranks send to each other: two ranks trade slots, and
 * each sends its next message in the one that it has just emptied. Its first messages are safe only
 * once all headers of the call have come. */
WF_INLINE bool wf_plan_trades(const struct wf_plan *plan)
{
    return plan->returns && plan->hops == 1;
}

/* Where in a slot the messages go that phases of `lag` send. With one round, a beat has one lag. */
WF_INLINE uint64_t wf_plan_message_offset(const struct wf_plan *plan, unsigned lag)
{
    return plan->returns || plan->rounds == 1 ? 0 : lag * plan->piece_bytes;
}

/* `offset` into the slot that `beat` selects among those of `writer` at `owner` (proto/beat.h). */
struct wf_message_place {
    int owner, writer;
    uint64_t beat, offset;
};

/* Where the message lies that a stream's phases of `lag` send in the channel's beat `beat`. */
WF_INLINE struct wf_message_place wf_plan_message_place(const struct wf_plan *plan, int receiver,
                                                        int sender, unsigned lag, uint64_t beat)
{
    bool trades = wf_plan_trades(plan);
    bool back = trades ? beat / plan->slack % 2 : wf_plan_returns(plan, lag);
    uint64_t slot = trades ? beat % plan->slack : back ? beat - plan->slack : beat;
    struct wf_message_place place = { back ? sender : receiver, back ? receiver : sender, slot,
                                      wf_plan_message_offset(plan, lag) };
    return place;
}

/* How far a round moves on in the buffers. */
WF_INLINE uint64_t wf_plan_round_bytes(const struct wf_plan *plan)
{
    return plan->channels * plan->piece_bytes;
}

WF_INLINE uint64_t wf_part_offset(const struct wf_plan *plan, unsigned part, int peer)
{
    int owner = part == WF_OWN_PART ? plan->rank : peer;
    return part == WF_FIRST_PART ? 0
                                 : (uint64_t)(owner - (owner > plan->partless)) * plan->part_bytes;
}

/* Step `index`, below wf_set_size(plan, phase->each), in all rounds at once: the offsets are those
 * of round 0, and `bytes` reaches to the end of the part. */
WF_INLINE struct wf_step wf_plan_course(const struct wf_plan *plan, const struct wf_phase *phase,
                                        uint32_t channel, int index)
{
    struct wf_step course;
    uint64_t start = channel * plan->piece_bytes;
    course.peer = wf_set_member(plan, phase->each, index, plan->rank);
    course.from_offset = wf_part_offset(plan, phase->from_part, course.peer) + start;
    course.to_offset = wf_part_offset(plan, phase->to_part, course.peer) + start;
    uint64_t offset = wf_max(course.from_offset, course.to_offset);
    course.bytes = 0;
    if (start < plan->part_bytes && offset < plan->total_bytes)
        course.bytes = wf_min(plan->part_bytes - start, plan->total_bytes - offset);
    return course;
}

/* The bytes of the piece that lies `shift` into a course. */
WF_INLINE uint64_t wf_course_piece(uint64_t course_bytes, uint64_t shift, uint64_t piece_bytes)
{
    return shift < course_bytes ? wf_min(course_bytes - shift, piece_bytes) : 0;
}

/* That step in one round. */
WF_INLINE struct wf_step wf_plan_step(const struct wf_plan *plan, const struct wf_phase *phase,
                                      uint64_t round, uint32_t channel, int index)
{
    struct wf_step step = wf_plan_course(plan, phase, channel, index);
    uint64_t shift = round * wf_plan_round_bytes(plan);
    step.from_offset += shift;
    step.to_offset += shift;
    step.bytes = wf_course_piece(step.bytes, shift, plan->piece_bytes);
    return step;
}
