/* gpu/order.h: keeps a communicator's kernels in the order of issue, across streams and graphs.
 *
 * One event follows the latest kernel. A launch on another stream waits for it. A graph waits for
 * it once before its first kernel and records it once after its last, so its calls cost nothing
 * extra. Everything here needs the context current. */
#pragma once
#include <stdatomic.h>

#include "driver/cuda.h"

struct wf_capture;

struct wf_order {
    wf_cu_event latest;
    wf_cu_event link; /* joins the streams of one group */
    wf_cu_stream side;
    wf_cu_id latest_stream;
    bool launched;
    bool mixing; /* graphs wait for `latest`; they record it either way, for wf_order_poll */
    bool graphs_made;
    struct wf_capture *captures;
    atomic_int live_graphs;
};

/* One launch on its way through wf_order_check, _fork, _before, _after and _join. */
struct wf_turn {
    const wf_cu_stream *streams; /* the group's, for this communicator */
    size_t stream_count;
    bool aside;          /* run on a stream of our own, beside another launch on these streams */
    wf_cu_stream stream; /* where to launch; set by wf_order_fork */
    wf_cu_graph graph;   /* NULL unless capturing */
    wf_cu_id capture_id;
    struct wf_capture *capture;
};

/* `order` starts as zeros, and needs wf_order_destroy even after an error. */
enum wf_cause wf_order_create(struct wf_order *order, bool mixing, struct wf_error *err);

/* Takes an order of all zeros too. No graph may be alive. */
void wf_order_destroy(struct wf_order *order);

/* Finds out whether the streams are capturing. Queues nothing. */
enum wf_cause wf_order_check(struct wf_turn *turn, struct wf_error *err);

/* The launch waits for all of the turn's streams, and they all wait for it. */
enum wf_cause wf_order_fork(struct wf_order *order, struct wf_turn *turn, struct wf_error *err);
enum wf_cause wf_order_join(struct wf_order *order, struct wf_turn *turn, struct wf_error *err);

/* The launch follows the communicator's earlier ones. */
enum wf_cause wf_order_before(struct wf_order *order, struct wf_turn *turn, struct wf_error *err);
enum wf_cause wf_order_after(struct wf_order *order, struct wf_turn *turn, struct wf_error *err);

/* Thread-safe, and never blocks. Sets *idle if all issued work has ended, or can never run. */
enum wf_cause wf_order_poll(const struct wf_order *order, bool *idle, struct wf_error *err);

/* Whether some graph may still launch a kernel of this communicator. */
bool wf_order_has_graphs(const struct wf_order *order);
