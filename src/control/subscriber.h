/* control/subscriber.h: messages between the ranks' networks, which connect through them.
 *
 * Everything here needs the control lock. */
#pragma once
#include "control/session.h"

struct wf_subscriber {
    /* Takes over a message from the subscriber with the same number on rank `frame.rank`. */
    void (*hear)(struct wf_subscriber *subscriber, struct wf_message *message);
    uint64_t number;
    struct wf_subscriber *next;
};

/* All ranks subscribe in the same order, and have a gather before the first message. The caller
 * sets `hear`, and keeps *subscriber in place until it unsubscribes. */
void wf_session_subscribe(struct wf_session *session, struct wf_subscriber *subscriber);
void wf_session_unsubscribe(struct wf_session *session, struct wf_subscriber *subscriber);

/* The frame of a message for the twin of `subscriber` on `peer`. */
struct wf_frame wf_subscriber_frame(const struct wf_session *session,
                                    const struct wf_subscriber *subscriber, int peer, size_t bytes);

/* Sends one. Messages to a peer keep their order. In a wide communicator the news that their sender
 * has left may overtake those to another host, so one that matters needs an answer first. */
enum wf_cause wf_subscriber_send(struct wf_session *session, const struct wf_subscriber *subscriber,
                                 int peer, const void *body, size_t bytes, struct wf_error *err);
