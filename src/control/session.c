/* control/session.c: a session's life, and handing each message to the part that it is for. */
#include <stdlib.h>

#include "control/tour.h"

/* A rank that has left, and will never know the members, can tell only those that write to it. */
static bool refuses(const struct wf_session *session)
{
    return session->left.cause != WF_OK && !session->peers && !session->root;
}

static void keep(struct wf_session *session, struct wf_message *message)
{
    struct wf_message **end = &session->messages;
    while (*end)
        end = &(*end)->next;
    *end = message;
    message->next = NULL;
    pthread_cond_broadcast(&session->news);
}

static bool is_between(const struct wf_message *message, uint32_t first, uint32_t last)
{
    return message->frame.type >= first && message->frame.type <= last;
}

/* The table may be held up at a frozen usher, and is of no more use once a rank has left. */
static bool ends_joining(const struct wf_session *session, const struct wf_message *message)
{
    return session->root && (is_between(message, WF_MESSAGE_REFUSAL, WF_MESSAGE_TABLE) ||
                             (session->ushered && message->frame.type == WF_MESSAGE_DEPARTURE));
}

static void read_message(struct wf_session *session, const struct wf_message *message)
{
    if (is_between(message, WF_MESSAGE_STOP, WF_MESSAGE_EVICTION))
        wf_departures_hear(session, message);
    else if (message->frame.type == WF_MESSAGE_NEWS)
        wf_news_hear(session, message);
    else if (message->frame.type == WF_MESSAGE_NO_INBOX)
        wf_departures_hear_closed(session, message);
    else if (is_between(message, WF_MESSAGE_GUEST, WF_MESSAGE_WELCOME))
        wf_usher_hear(session, message);
    else if (message->frame.type == WF_MESSAGE_INVITATION)
        wf_growth_hear(session, message);
}

static void on_message(struct wf_inbox *inbox, struct wf_message *message)
{
    struct wf_session *session = (struct wf_session *)inbox;
    uint32_t type = message->frame.type;
    bool toured = is_between(message, WF_MESSAGE_ASK, WF_MESSAGE_RESULT);
    bool notice =
        is_between(message, WF_MESSAGE_STOP, WF_MESSAGE_EVICTION) || type == WF_MESSAGE_NEWS;
    int asker =
        session->wide && type == WF_MESSAGE_QUESTION ? wf_session_sender(session, message) : -1;
    if (asker >= 0)
        wf_departures_repeat(session, asker);
    if (refuses(session)) {
        wf_control_refuse(message);
    } else if ((is_between(message, WF_MESSAGE_QUESTION, WF_MESSAGE_PROBE) ||
                type == WF_MESSAGE_VISIT) &&
               session->observer.message) {
        session->observer.message(session->observer.context, message);
    } else if (ends_joining(session, message)) {
        wf_session_hear_root(session, message);
    } else if (type == WF_MESSAGE_NETWORK) {
        wf_subscribers_hear(session, message);
    } else if (toured && session->peers) {
        if (!wf_tour_dismiss(session, message))
            keep(session, message);
    } else if (toured || is_between(message, WF_MESSAGE_SHARE, WF_MESSAGE_FAILURE) ||
               (notice && !session->peers)) {
        keep(session, message);
    } else {
        read_message(session, message);
        wf_message_destroy(message);
    }
}

/* For what was kept until the members were known, or until it was clear that they never will be. */
static void review_messages(struct wf_session *session)
{
    struct wf_message *message = session->messages;
    session->messages = NULL;
    for (struct wf_message *next; message; message = next) {
        next = message->next;
        on_message(&session->inbox, message);
    }
}

static void on_broken(struct wf_inbox *inbox, struct wf_line *line)
{
    struct wf_session *session = (struct wf_session *)inbox;
    if (line == session->root)
        wf_session_hear_root(session, NULL);
    wf_usher_hear_break(session, line);
    wf_departures_hear_break(session, line);
}

static void on_tick(struct wf_inbox *inbox, uint64_t now_ns)
{
    struct wf_session *session = (struct wf_session *)inbox;
    if (session->shortage.cause != WF_OK && session->observer.cut_off)
        session->observer.cut_off(session->observer.context, &session->shortage);
    session->shortage.cause = WF_OK;
    if (session->observer.tick)
        session->observer.tick(session->observer.context, now_ns);
    wf_departures_tick(session);
    wf_news_tick(session, now_ns);
    wf_peers_tick(session, now_ns);
}

/* A session that is set up has the connections that it keeps, and hears of any other that fails. */
static void on_trouble(struct wf_inbox *inbox, const struct wf_error *err)
{
    struct wf_session *session = (struct wf_session *)inbox;
    if (!session->settled)
        session->trouble = *err;
    pthread_cond_broadcast(&session->news);
}

enum wf_cause wf_session_create(struct wf_session_observer observer, struct wf_session **out,
                                struct wf_error *err)
{
    static const struct wf_inbox_handlers handlers = { on_message, on_broken, on_tick, on_trouble };
    struct wf_session *session = calloc(1, sizeof *session);
    if (!session)
        return wf_fail_memory(err, "a session");
    session->observer = observer;
    wf_control_condition_init(&session->news);
    wf_control_lock();
    enum wf_cause cause = wf_inbox_open(&session->inbox, &handlers, err);
    if (cause == WF_OK)
        *out = session;
    wf_control_unlock();
    if (cause != WF_OK) {
        pthread_cond_destroy(&session->news);
        free(session);
    }
    return cause;
}

void wf_session_destroy(struct wf_session *session)
{
    wf_control_lock();
    wf_usher_close(session, &session->left);
    wf_peers_destroy(session);
    wf_control_put_line(session->root);
    wf_inbox_close(&session->inbox);
    for (struct wf_message *message; (message = session->messages);) {
        session->messages = message->next;
        (session->told ? wf_message_destroy : wf_control_refuse)(message);
    }
    wf_control_unlock();
    pthread_cond_destroy(&session->news);
    free(session->notices.items);
    free(session);
}

struct wf_member wf_session_self(const struct wf_session *session)
{
    return wf_member_self(&session->inbox.address);
}

struct wf_frame wf_session_frame(const struct wf_session *session, const struct wf_address *to,
                                 enum wf_message_type type, size_t bytes)
{
    return (struct wf_frame){ .type = type,
                              .bytes = (uint32_t)bytes,
                              .rank = session->rank,
                              .to = to->inbox,
                              .from = session->inbox.address };
}

void wf_session_send(struct wf_session *session, int rank, enum wf_message_type type,
                     const void *body, size_t bytes)
{
    const struct wf_peer *peer = &session->peers[rank];
    struct wf_frame frame = wf_session_frame(session, &peer->member.address, type, bytes);
    wf_peers_notify(session, rank, &frame, body);
}

void wf_session_reply(struct wf_session *session, const struct wf_message *to,
                      enum wf_message_type type, const void *body, size_t bytes)
{
    int rank = wf_session_sender(session, to);
    struct wf_frame frame = wf_session_frame(session, &to->frame.from, type, bytes);
    if (rank >= 0)
        wf_peers_notify(session, rank, &frame, body);
    else
        wf_control_notify(NULL, &to->frame.from.process, &frame, body);
}

void wf_session_leave_locked(struct wf_session *session, const struct wf_error *why)
{
    if (session->left.cause == WF_OK && !session->peers)
        wf_inbox_leave_note(&session->inbox, why);
    if (session->left.cause == WF_OK)
        session->left = *why;
    pthread_cond_broadcast(&session->news);
    if (refuses(session))
        review_messages(session);
    wf_departures_announce(session);
}

void wf_session_leave(struct wf_session *session, const struct wf_error *why)
{
    wf_control_lock();
    wf_session_leave_locked(session, why);
    wf_control_unlock();
}

void wf_session_settle(struct wf_session *session)
{
    session->settled = true;
    session->trouble.cause = WF_OK;
}

enum wf_cause wf_session_adopt_locked(struct wf_session *session, const void *members,
                                      struct wf_error *err)
{
    enum wf_cause cause = wf_peers_create(session, members, err);
    review_messages(session);
    return cause;
}

enum wf_cause wf_session_adopt(struct wf_session *session, int rank, int ranks,
                               const struct wf_member *members, struct wf_error *err)
{
    wf_control_lock();
    session->rank = rank;
    session->ranks = ranks;
    enum wf_cause cause = wf_session_adopt_locked(session, members, err);
    wf_control_unlock();
    return cause;
}

enum wf_cause wf_session_interruption(const struct wf_session *session, struct wf_error *err)
{
    const struct wf_error *why = session->left.cause ? &session->left : &session->trouble;
    if (why->cause != WF_OK)
        *err = *why;
    return why->cause;
}
