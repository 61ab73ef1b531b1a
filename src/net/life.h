/* net/life.h: the steps that net.c and tender.c offer to the rest of net/. */
#pragma once
#include "net/backend.h"

/* Fills in the common part of what `backend` has opened. Destroys it after an error. */
enum wf_cause wf_net_adopt(struct wf_net *net, const struct wf_backend *backend,
                           const struct wf_net_request *request, struct wf_error *err);

/* Hears the mail and receives. The caller drives the back end, as for the next. */
bool wf_net_take_in(struct wf_net *net);

/* Fills net->polls, with `wake_fd` last. Returns the longest sleep. */
uint64_t wf_net_prepare_sleep(struct wf_net *net, int wake_fd);

/* Sleeps on what that gave. */
void wf_net_poll(struct pollfd *polls, size_t count, uint64_t timeout_ns);

enum wf_cause wf_tender_start(struct wf_net *net, struct wf_error *err);
void wf_tender_stop(struct wf_net *net);

/* For the rank's own thread, around each use of a tended back end. */
void wf_tender_enter(struct wf_tender *tender);
void wf_tender_leave(struct wf_tender *tender);

/* Between those two: whether the thread has moved anything since this last said so. */
bool wf_tender_take_news(struct wf_tender *tender);

/* Any thread: there is mail. */
void wf_tender_wake(struct wf_tender *tender);

/* Those two for any back end. The second passes `result` through. */
static inline void wf_net_enter(struct wf_net *net)
{
    if (net->tender)
        wf_tender_enter(net->tender);
}

static inline bool wf_net_leave(struct wf_net *net, bool result)
{
    if (net->tender)
        wf_tender_leave(net->tender);
    return result;
}
