/* comm/one_sided.h: the one-sided calls of a group.
 *
 * Puts never wait, so they run before the group's other calls, and waits after those. Then no order
 * of calls within a group can deadlock it. */
#pragma once
#include "comm/comm.h"
#include "plan/one_sided.h"

/* Calls in a row that have the same communicator and stream. */
struct wf_one_sided_run {
    struct wf_comm *comm; /* holds a reference, and the windows */
    wf_cu_stream stream;
    size_t first, count;
};

/* Starts as zeros. */
struct wf_one_sided_list {
    WF_ARRAY(struct wf_one_sided) calls;
    WF_ARRAY(struct wf_one_sided_run) runs;
    bool captured;
};

/* With `bytes`, the call's `to` is yet to be found: at `offset` in the peer's range of `window`. */
struct wf_one_sided_request {
    struct wf_one_sided call;
    const void *window;
    uint64_t offset;
    wf_cu_stream stream;
};

/* An error unless the ranks can signal each other: no network may lie between any two. */
enum wf_cause wf_one_sided_check(const struct wf_comm *comm, struct wf_error *err);

enum wf_cause wf_one_sided_add(struct wf_one_sided_list *list, struct wf_comm *comm,
                               const struct wf_one_sided_request *request, struct wf_error *err);

/* Runs the waits, or the other calls. On a GPU it only queues them. */
enum wf_cause wf_one_sided_run(struct wf_one_sided_list *list, bool waits, struct wf_error *err);

/* Frees all that the list holds, and leaves it as zeros. */
void wf_one_sided_clear(struct wf_one_sided_list *list);
