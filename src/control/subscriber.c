/* control/subscriber.c: numbering a session's subscribers, and handing them their messages. */
#include "control/session_state.h"

void wf_session_subscribe(struct wf_session *session, struct wf_subscriber *subscriber)
{
    subscriber->number = ++session->subscriptions;
    subscriber->next = session->subscribers;
    session->subscribers = subscriber;
}

void wf_session_unsubscribe(struct wf_session *session, struct wf_subscriber *subscriber)
{
    struct wf_subscriber **at = &session->subscribers;
    while (*at && *at != subscriber)
        at = &(*at)->next;
    if (*at)
        *at = subscriber->next;
}

struct wf_frame wf_subscriber_frame(const struct wf_session *session,
                                    const struct wf_subscriber *subscriber, int peer, size_t bytes)
{
    struct wf_frame frame = wf_session_frame(session, &wf_session_member(session, peer)->address,
                                             WF_MESSAGE_NETWORK, bytes);
    frame.round = subscriber->number;
    return frame;
}

enum wf_cause wf_subscriber_send(struct wf_session *session, const struct wf_subscriber *subscriber,
                                 int peer, const void *body, size_t bytes, struct wf_error *err)
{
    struct wf_frame frame = wf_subscriber_frame(session, subscriber, peer, bytes);
    return wf_peers_send(session, peer, &frame, body, err);
}

void wf_subscribers_hear(struct wf_session *session, struct wf_message *message)
{
    struct wf_subscriber *subscriber = session->subscribers;
    while (subscriber && subscriber->number != message->frame.round)
        subscriber = subscriber->next;
    if (subscriber && message->frame.rank >= 0 && message->frame.rank < session->ranks)
        subscriber->hear(subscriber, message);
    else
        wf_message_destroy(message);
}
