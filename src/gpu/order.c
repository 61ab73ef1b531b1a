/* gpu/order.c: the events and graph edges between a communicator's launches. */
#include "gpu/order.h"

#include <stdlib.h>

/* What is known about one capture, until the last graph made from it is destroyed. */
struct wf_capture {
    struct wf_capture *next;
    struct wf_order *order;
    wf_cu_id id;
    bool open;         /* it was set up without error */
    wf_cu_node last;   /* what the next kernel must follow */
    wf_cu_node record; /* of `latest`; it depends on `last` alone */
    atomic_bool ended;
};

enum wf_cause wf_order_create(struct wf_order *order, bool mixing, struct wf_error *err)
{
    order->mixing = mixing;
    WF_TRY(WF_CU(err, cuEventCreate, &order->latest, WF_CU_EVENT_DISABLE_TIMING));
    return WF_CU(err, cuEventCreate, &order->link, WF_CU_EVENT_DISABLE_TIMING);
}

static void forget_ended_captures(struct wf_order *order)
{
    for (struct wf_capture **at = &order->captures, *capture; (capture = *at);) {
        /* Acquire: pairs with on_graph_end, which is then done with the capture. */
        if (atomic_load_explicit(&capture->ended, memory_order_acquire)) {
            *at = capture->next;
            free(capture);
        } else {
            at = &capture->next;
        }
    }
}

void wf_order_destroy(struct wf_order *order)
{
    forget_ended_captures(order);
    if (order->side)
        WF_CU_CODE(cuStreamDestroy, order->side);
    if (order->link)
        WF_CU_CODE(cuEventDestroy, order->link);
    if (order->latest)
        WF_CU_CODE(cuEventDestroy, order->latest);
}

enum wf_cause wf_order_check(struct wf_turn *turn, struct wf_error *err)
{
    for (size_t i = 0; i < turn->stream_count; i++) {
        int state;
        wf_cu_id id = 0;
        wf_cu_graph graph = NULL;
        WF_TRY(
            WF_CU(err, cuStreamGetCaptureInfo, turn->streams[i], &state, &id, &graph, NULL, NULL));
        if (state == WF_CU_STREAM_CAPTURE_STATUS_NONE)
            graph = NULL;
        else if (state != WF_CU_STREAM_CAPTURE_STATUS_ACTIVE)
            return wf_fail(err, WF_CUDA, WF_THIS_RANK,
                           "end the capture, and look at the first error",
                           "an earlier error has invalidated the capture on stream %p",
                           (void *)turn->streams[i]);
        if (i > 0 && graph != turn->graph)
            return wf_fail(err, WF_USAGE, WF_THIS_RANK, "capture all of them together, or none",
                           "streams %p and %p of one group are not in the same capture",
                           (void *)turn->streams[0], (void *)turn->streams[i]);
        turn->graph = graph;
        turn->capture_id = id;
    }
    return WF_OK;
}

enum wf_cause wf_order_fork(struct wf_order *order, struct wf_turn *turn, struct wf_error *err)
{
    if (turn->aside && !order->side)
        WF_TRY(WF_CU(err, cuStreamCreate, &order->side, WF_CU_STREAM_NON_BLOCKING));
    turn->stream = turn->aside ? order->side : turn->streams[0];
    for (size_t i = turn->aside ? 0 : 1; i < turn->stream_count; i++) {
        WF_TRY(WF_CU(err, cuEventRecord, order->link, turn->streams[i]));
        WF_TRY(WF_CU(err, cuStreamWaitEvent, turn->stream, order->link, 0));
    }
    return WF_OK;
}

enum wf_cause wf_order_join(struct wf_order *order, struct wf_turn *turn, struct wf_error *err)
{
    size_t first = turn->aside ? 0 : 1;
    if (first < turn->stream_count)
        WF_TRY(WF_CU(err, cuEventRecord, order->link, turn->stream));
    for (size_t i = first; i < turn->stream_count; i++)
        WF_TRY(WF_CU(err, cuStreamWaitEvent, turn->streams[i], order->link, 0));
    return WF_OK;
}

/* On a thread of the driver, where no CUDA call is allowed. */
static void on_graph_end(void *pointer)
{
    struct wf_capture *capture = pointer;
    struct wf_order *order = capture->order;
    atomic_store_explicit(&capture->ended, true, memory_order_release);
    /* Release: pairs with wf_order_has_graphs, after which the order may be freed. */
    atomic_fetch_sub_explicit(&order->live_graphs, 1, memory_order_release);
}

static enum wf_cause add_capture(struct wf_order *order, struct wf_turn *turn, struct wf_error *err)
{
    wf_cu_user_object object;
    struct wf_capture *capture = calloc(1, sizeof *capture);
    if (!capture)
        return wf_fail_memory(err, "the record of a capture");
    capture->order = order;
    if (WF_CU(err, cuUserObjectCreate, &object, capture, on_graph_end, 1,
              WF_CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) != WF_OK) {
        free(capture);
        return WF_CUDA;
    }
    forget_ended_captures(order);
    atomic_fetch_add_explicit(&order->live_graphs, 1, memory_order_relaxed);
    capture->next = order->captures;
    order->captures = turn->capture = capture;
    if (WF_CU(err, cuGraphRetainUserObject, turn->graph, object, 1, WF_CU_GRAPH_USER_OBJECT_MOVE) !=
        WF_OK) {
        WF_CU_CODE(cuUserObjectRelease, object, 1);
        return err->cause;
    }
    order->graphs_made = true;
    if (order->mixing)
        WF_TRY(WF_CU(err, cuGraphAddEventWaitNode, &capture->last, turn->graph, NULL, 0,
                     order->latest));
    capture->id = turn->capture_id;
    capture->open = true;
    return WF_OK;
}

static enum wf_cause before_captured(struct wf_order *order, struct wf_turn *turn,
                                     struct wf_error *err)
{
    turn->capture = order->captures;
    while (turn->capture && !(turn->capture->open && turn->capture->id == turn->capture_id))
        turn->capture = turn->capture->next;
    if (!turn->capture)
        WF_TRY(add_capture(order, turn, err));
    if (!turn->capture->last)
        return WF_OK;
    return WF_CU(err, cuStreamUpdateCaptureDependencies, turn->stream, &turn->capture->last, 1,
                 WF_CU_STREAM_ADD_CAPTURE_DEPENDENCIES);
}

/* Which kernel is a graph's last is not known in time, so the record node moves along. */
static enum wf_cause after_captured(struct wf_order *order, struct wf_turn *turn,
                                    struct wf_error *err)
{
    struct wf_capture *capture = turn->capture;
    const wf_cu_node *nodes;
    size_t count;
    int state;
    WF_TRY(WF_CU(err, cuStreamGetCaptureInfo, turn->stream, &state, NULL, NULL, &nodes, &count));
    if (state != WF_CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1)
        return wf_fail(err, WF_CUDA, WF_THIS_RANK, "look for an earlier error on another thread",
                       "the capture on stream %p broke during a launch", (void *)turn->stream);
    wf_cu_node before = capture->last;
    capture->last = nodes[0];
    if (!capture->record)
        return WF_CU(err, cuGraphAddEventRecordNode, &capture->record, turn->graph, &capture->last,
                     1, order->latest);
    WF_TRY(WF_CU(err, cuGraphAddDependencies, turn->graph, &capture->last, &capture->record, 1));
    return WF_CU(err, cuGraphRemoveDependencies, turn->graph, &before, &capture->record, 1);
}

enum wf_cause wf_order_before(struct wf_order *order, struct wf_turn *turn, struct wf_error *err)
{
    if (turn->graph)
        return before_captured(order, turn, err);
    wf_cu_id
        id; /* Handles do not tell: they are reused, and one stands for each thread's stream. */
    WF_TRY(WF_CU(err, cuStreamGetId, turn->stream, &id));
    if (order->graphs_made || (order->launched && id != order->latest_stream))
        WF_TRY(WF_CU(err, cuStreamWaitEvent, turn->stream, order->latest, 0));
    order->latest_stream = id;
    order->launched = true;
    return WF_OK;
}

enum wf_cause wf_order_after(struct wf_order *order, struct wf_turn *turn, struct wf_error *err)
{
    if (turn->graph)
        return after_captured(order, turn, err);
    return WF_CU(err, cuEventRecord, order->latest, turn->stream);
}

enum wf_cause wf_order_poll(const struct wf_order *order, bool *idle, struct wf_error *err)
{
    int code = order->latest ? WF_CU_CODE(cuEventQuery, order->latest) : WF_CU_SUCCESS;
    *idle = code != WF_CU_ERROR_NOT_READY;
    return *idle ? wf_cu_check(code, "cuEventQuery", err) : WF_OK;
}

bool wf_order_has_graphs(const struct wf_order *order)
{
    return atomic_load_explicit(&order->live_graphs, memory_order_acquire) > 0;
}
