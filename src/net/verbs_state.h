/* net/verbs_state.h: the inside of the verbs back end.
 *
 * Large puts are RDMA writes, spread over a peer's lanes; verbs_notes.h has the rest. All peers
 * share a rail's receive queue and completion queue, and all rails share the pool that puts are
 * copied to. So a peer costs nothing but its queue pairs, and those only once it is used. */
#pragma once
#include "net/pages.h"
#include "net/registrations.h"
#include "net/verbs_library.h"
#include "net/verbs_notes.h"
#include "node/rdma_rails.h"

#define WF_LANE_DEPTH 128   /* sends in flight on a queue pair */
#define WF_RAIL_DEPTH 2048  /* and on a rail */
#define WF_LOOP_DEPTH 2     /* and on its loop, beside those */
#define WF_TRIAL_BYTES 4096 /* the largest packet */
#define WF_VERBS_SINK_BYTES 8
#define WF_VERBS_LOOP_ID 0 /* of what is posted on a loop */

/* One end of a lane, as it is sent to the other. */
struct wf_verbs_end {
    uint32_t number, first_packet, segment_key, trial_key;
    uint16_t lid;
    uint8_t rail, mtu, gid_index, needs_gid;
    struct wf_gid gid;
    char name[42];
};

struct wf_verbs_lane {
    struct wf_verbs_rail *rail;
    struct ibv_qp *pair;
    struct wf_verbs_end mine, theirs;
    uint32_t inline_bytes;
    int in_flight;
    uint64_t marks; /* that this rank has queued */
    bool proven;    /* something has been acknowledged */
};

struct wf_verbs_rail {
    struct wf_rail place;
    int index;     /* among the open ones */
    char name[80]; /* "mlx5_0:1" */
    struct ibv_port_attr port;
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;
    struct ibv_cq *completions;
    struct ibv_srq *receives;
    struct wf_registrations registrations;
    char *buffers; /* of the receives */
    uint32_t buffer_count, buffer_key;
    int in_flight;
    bool armed; /* the next completion makes the channel readable */

    struct {
        struct ibv_mr *probe, *sources, *targets; /* the first is what a flush reads */
        struct wf_verbs_lane loop;                /* to itself */
    } twin;
};

/* What every rank learns of every other at the start. */
struct wf_verbs_card {
    uint32_t open, near; /* rails */
    int32_t partners[2]; /* with which it makes test writes */
    uint8_t queue_pairs, infiniband, keeps_to_rail, unused;
};

/* And what it learns of their twins. */
struct wf_verbs_twin_card {
    uint64_t base, needs_flush;
    uint32_t keys[WF_MAX_RAILS]; /* for each open rail */
};

/* A send, from its queueing to its completion. */
struct wf_verbs_op {
    struct wf_verbs_op *next, *next_made;
    enum wf_verbs_kind {
        WF_VERBS_WRITE,
        WF_VERBS_TWIN,
        WF_VERBS_TRIAL,
        WF_VERBS_NOTE,
        WF_VERBS_MARK
    } kind;
    enum { WF_UNOWNED, WF_IN_POOL, WF_ON_HEAP } storage; /* the heap, while the pool is empty */
    int peer, lane;
    uint64_t offset;
    char *data;
    uint32_t bytes;
};

enum wf_link_state {
    WF_LINK_UNUSED,
    WF_LINK_OFFERED,   /* the peer has been sent this end */
    WF_LINK_RECEIVING, /* and told that it may send */
    WF_LINK_OPEN,
    WF_LINK_FAILED,
    WF_LINK_DEAD, /* the peer has left */
};

struct wf_verbs_link {
    enum wf_link_state state;
    int peer, lane_count, next_lane;
    struct wf_verbs_lane *lanes;
    struct wf_note_reader *reader;
    uint32_t unmarked; /* a bit for each lane that has had a write since its last mark */
    bool unflushed;    /* a write to its twin needs a flush, which has not been asked for */
    uint64_t their_segment, their_trial;
    char *trial; /* where the peer's test writes land, or NULL */

    struct wf_verbs_op *first, *last; /* not yet posted */
    int in_flight, on_heap;
    struct wf_verbs_link *next_owed;
    bool owed;
    uint64_t quiet_since_ns, left_ns;
};

/* Pieces of one size. */
struct wf_verbs_shelf {
    uint32_t piece_bytes;
    WF_ARRAY(char *) free;
};

struct wf_verbs {
    struct wf_net net;
    struct wf_verbs_rail *rails[WF_MAX_RAILS]; /* the open ones */
    int rail_count;
    struct wf_verbs_card card, *cards;
    struct wf_verbs_link *links; /* one for each rank */
    struct wf_verbs_link *owed;  /* the list of those with puts that are not acknowledged */

    char *pool;
    size_t pool_bytes;
    struct wf_verbs_shelf notes, chunks;
    struct wf_verbs_op *spare_ops, *made_ops;

    struct wf_twin twin;
    struct wf_verbs_twin_card *twin_cards; /* one for each rank, or NULL without a twin */
    struct wf_note_dam dam;
    char *sink; /* in the pool, for what flushes read */
    struct wf_error loop_failure;

    bool has_news; /* that wf_verbs_receive has yet to report */
    uint64_t reviewed_ns;
    uint64_t patience_ns;    /* with a peer that acknowledges nothing */
    struct wf_error failure; /* the first of any link */
};

/* verbs_rails.c */

enum wf_cause wf_verbs_create(const struct wf_net_request *request, const struct wf_rails *rails,
                              struct wf_net **out, struct wf_error *err);
void wf_verbs_close(struct wf_net *net);

/* False, with errno set, if the adapter refuses. */
bool wf_verbs_post_buffer(struct wf_verbs_rail *rail, uint32_t index);

/* Fills *attributes with the port's present ones. False if that fails. */
bool wf_verbs_query_port(const struct wf_verbs_rail *rail, struct ibv_port_attr *attributes);

/* verbs_links.c */

/* The number of lanes to `peer`, or 0 if no rails fit. Sets `rails` to this rank's for each. */
int wf_verbs_plan_lanes(const struct wf_verbs *verbs, int peer,
                        struct wf_verbs_rail *rails[WF_VERBS_LANES]);

/* Starts to connect a link that is unused. It may fail at once. */
void wf_verbs_connect(struct wf_verbs *verbs, struct wf_verbs_link *link);
void wf_verbs_hear(struct wf_net *net, struct wf_message *message);

/* Makes rail->twin.loop, whose queue pair the caller destroys even after an error. */
enum wf_cause wf_verbs_create_loop(const struct wf_verbs *verbs, struct wf_verbs_rail *rail,
                                   struct wf_error *err);

/* Ends a link and tells the peer, so `why` must read right on both sides. */
void wf_verbs_fail(struct wf_verbs *verbs, struct wf_verbs_link *link, const struct wf_error *why);

/* Ends the link if its peer has left. */
void wf_verbs_check_presence(struct wf_verbs *verbs, struct wf_verbs_link *link);

/* verbs_blame.c */

/* The error for a lane on which `what` happened. */
struct wf_error wf_verbs_blame(const struct wf_verbs *verbs, const struct wf_verbs_link *link,
                               int lane, const char *what, const char *advice);

/* For a send that ended with `status`, or that is overdue if that is IBV_WC_SUCCESS. */
struct wf_error wf_verbs_blame_send(const struct wf_verbs *verbs, const struct wf_verbs_link *link,
                                    int lane, enum ibv_wc_status status);

/* verbs_send.c */

void wf_verbs_put(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes);
void wf_verbs_lend(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes);
void wf_verbs_lend_twin(struct wf_net *net, int peer, uint64_t offset, uint64_t from, size_t bytes);
bool wf_verbs_flush(struct wf_net *net);
bool wf_verbs_is_sending(struct wf_net *net, int peer);

/* Queues a mark, a write of WF_TRIAL_BYTES to the peer's `trial`, and another mark. */
void wf_verbs_put_trial(struct wf_verbs *verbs, struct wf_verbs_link *link, int lane,
                        const void *data);

void wf_verbs_complete(struct wf_verbs *verbs, struct wf_verbs_op *op, enum ibv_wc_status status);

/* Forgets what has not been posted. */
void wf_verbs_drop_queue(struct wf_verbs *verbs, struct wf_verbs_link *link);

/* verbs_receive.c */

/* Handles the completions that are there. They count as news. */
void wf_verbs_poll(struct wf_verbs *verbs);
bool wf_verbs_receive(struct wf_net *net);
bool wf_verbs_is_arriving(struct wf_net *net, int peer);
uint64_t wf_verbs_prepare_sleep(struct wf_net *net);

/* verbs_trial.c */

enum wf_cause wf_verbs_run_trial(struct wf_net *net, struct wf_error *err);

/* verbs_twin.c */

enum wf_distance wf_verbs_distance(const struct wf_net *net, const char *gpu);
enum wf_cause wf_verbs_attach_twin(struct wf_net *net, const struct wf_twin *twin,
                                   struct wf_error *err);
void wf_verbs_detach_twin(struct wf_net *net);
enum wf_cause wf_verbs_share_twin(struct wf_net *net, struct wf_error *err);
void wf_verbs_complete_loop(struct wf_verbs *verbs, struct wf_verbs_rail *rail,
                            enum ibv_wc_status status);

/* Lands the flags whose flush has ended, and begins the next if one is wanted. */
void wf_verbs_advance_flush(struct wf_verbs *verbs);

/* A send's immediate data says whose it is, and a receive's id is odd, unlike an op's address. */
static inline uint32_t wf_verbs_sender_tag(int rank, int lane)
{
    return (uint32_t)rank * WF_VERBS_LANES + (uint32_t)lane;
}

static inline uint64_t wf_verbs_buffer_id(uint32_t index)
{
    return 2 * (uint64_t)index + 1;
}

static inline bool wf_verbs_is_over(const struct wf_verbs_link *link)
{
    return link->state >= WF_LINK_FAILED;
}
