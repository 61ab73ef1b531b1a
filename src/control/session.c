/* control/session.c: keeping track of the members, and of who has stopped or gone. */
#include "control/session_state.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

/* `why` is NULL for a process that has ended. */
static void depart(struct wf_session *session, int rank, enum wf_peer_state state,
                   const struct wf_error *why)
{
    if (rank < 0 || rank >= session->ranks || rank == session->rank ||
        session->peers[rank].state >= state)
        return;
    struct wf_peer *peer = &session->peers[rank];
    struct wf_error *copy = why ? malloc(sizeof *copy) : NULL;
    if (copy)
        *copy = *why;
    *(state == WF_PEER_STOPPED ? &peer->why_stopped : &peer->why_gone) = copy;
    peer->state = state;
    pthread_cond_broadcast(&session->news);
    if (peer->order)
        return;
    peer->order = ++session->departures;
    if (session->observer.departed)
        session->observer.departed(session->observer.context, rank);
}

struct wf_error wf_session_why_gone(const struct wf_session *session, int rank)
{
    const struct wf_peer *peer = &session->peers[rank];
    if (peer->why_gone)
        return *peer->why_gone;
    return wf_member_lost(&peer->member, rank, peer->line ? peer->line->why : "",
                          peer->state == WF_PEER_GONE ? "has exited" : "has stopped");
}

struct wf_error wf_session_departure(const struct wf_session *session, int rank)
{
    const struct wf_error *why = session->peers[rank].why_stopped;
    return why ? *why : wf_session_why_gone(session, rank);
}

/* The sender may have died before it told that rank, which must not go on as if it were the last.
 */
static void hear_of_eviction(struct wf_session *session, const struct wf_error *why)
{
    if (why->rank < 0 || why->rank >= session->ranks ||
        session->peers[why->rank].state == WF_PEER_GONE)
        return;
    wf_session_send(session, why->rank, WF_MESSAGE_EVICTION, why, sizeof *why);
    depart(session, why->rank, WF_PEER_GONE, why);
}

static void hear_notice(struct wf_session *session, const struct wf_message *message)
{
    struct wf_error why;
    uint32_t type = message->frame.type;
    if (!wf_message_error(message, &why))
        return;
    if (type != WF_MESSAGE_EVICTION)
        depart(session, message->frame.rank,
               type == WF_MESSAGE_STOP ? WF_PEER_STOPPED : WF_PEER_GONE, &why);
    else if (why.rank != session->rank)
        hear_of_eviction(session, &why);
    else if (session->observer.evicted)
        session->observer.evicted(session->observer.context, &why);
}

int wf_session_sender(const struct wf_session *session, const struct wf_message *message)
{
    for (int rank = 0; session->peers && rank < session->ranks; rank++)
        if (wf_key_equal(&session->peers[rank].member.address.inbox, &message->frame.from.inbox))
            return rank;
    return -1;
}

static void hear_of_closed_inbox(struct wf_session *session, const struct wf_message *message)
{
    struct wf_error why, note;
    int rank = wf_session_sender(session, message);
    if (rank < 0)
        return;
    bool noted = wf_message_error(message, &note);
    wf_fail(&why, WF_REMOTE, rank,
            noted ? note.advice : "look at that rank's output for the reason",
            "%s has given up on the communicator%s%s",
            wf_member_name(&session->peers[rank].member, rank).text, noted ? ": " : "",
            noted ? note.what : "");
    depart(session, rank, WF_PEER_GONE, &why);
}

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

static void on_message(struct wf_inbox *inbox, struct wf_message *message)
{
    struct wf_session *session = (struct wf_session *)inbox;
    uint32_t type = message->frame.type;
    bool share = type == WF_MESSAGE_SHARE || type == WF_MESSAGE_FAILURE;
    bool notice = type >= WF_MESSAGE_STOP && type <= WF_MESSAGE_EVICTION;
    if (refuses(session)) {
        wf_control_refuse(message);
    } else if (type >= WF_MESSAGE_QUESTION && session->observer.message) {
        session->observer.message(session->observer.context, message);
    } else if (type >= WF_MESSAGE_REFUSAL && type <= WF_MESSAGE_TABLE && session->root) {
        wf_session_hear_root(session, message);
    } else if (type == WF_MESSAGE_NETWORK) {
        wf_subscribers_hear(session, message);
    } else if (share || (notice && !session->peers)) {
        keep(session, message);
    } else {
        if (notice)
            hear_notice(session, message);
        if (type == WF_MESSAGE_NO_INBOX)
            hear_of_closed_inbox(session, message);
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
    for (int rank = 0; session->peers && rank < session->ranks; rank++)
        if (session->peers[rank].line == line)
            depart(session, rank, WF_PEER_GONE, NULL);
}

static void on_tick(struct wf_inbox *inbox, uint64_t now_ns)
{
    struct wf_session *session = (struct wf_session *)inbox;
    if (session->observer.tick)
        session->observer.tick(session->observer.context, now_ns);
}

/* A session that is set up has all its connections, so a refused one is not its own. */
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
    for (int rank = 0; session->peers && rank < session->ranks; rank++) {
        wf_control_put_line(session->peers[rank].line);
        free(session->peers[rank].why_stopped);
        free(session->peers[rank].why_gone);
    }
    wf_control_put_line(session->root);
    wf_inbox_close(&session->inbox);
    for (struct wf_message *message; (message = session->messages);) {
        session->messages = message->next;
        (session->told ? wf_message_destroy : wf_control_refuse)(message);
    }
    wf_control_unlock();
    pthread_cond_destroy(&session->news);
    free(session->peers);
    free(session);
}

struct wf_member wf_session_self(const struct wf_session *session)
{
    return wf_member_self(&session->inbox.address);
}

const struct wf_member *wf_session_member(const struct wf_session *session, int rank)
{
    return &session->peers[rank].member;
}

bool wf_session_has_members(const struct wf_session *session)
{
    return session->peers != NULL;
}

bool wf_session_is_remote(const struct wf_session *session, int peer)
{
    return session->peers[peer].line && !session->peers[peer].line->local;
}

enum wf_peer_state wf_session_peer_state(const struct wf_session *session, int peer)
{
    return session->peers[peer].state;
}

int wf_session_peer_order(const struct wf_session *session, int peer)
{
    return session->peers[peer].order;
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
    wf_control_notify(peer->line, &peer->member.address.process, &frame, body);
}

void wf_session_reply(struct wf_session *session, const struct wf_message *to,
                      enum wf_message_type type, const void *body, size_t bytes)
{
    int rank = to->frame.rank;
    bool known = session->peers && rank >= 0 && rank < session->ranks;
    struct wf_frame frame = wf_session_frame(session, &to->frame.from, type, bytes);
    wf_control_notify(known ? session->peers[rank].line : NULL, &to->frame.from.process, &frame,
                      body);
}

static void tell_all(struct wf_session *session, enum wf_message_type type,
                     const struct wf_error *why)
{
    struct wf_error words =
        wf_member_blame(&session->peers[session->rank].member, session->rank, why);
    for (int rank = 0; rank < session->ranks; rank++)
        if (rank != session->rank && session->peers[rank].state != WF_PEER_GONE)
            wf_session_send(session, rank, type, &words, sizeof words);
}

void wf_session_stop(struct wf_session *session, const struct wf_error *why)
{
    if (session->stopped.cause != WF_OK || session->left.cause != WF_OK)
        return;
    session->stopped = *why;
    pthread_cond_broadcast(&session->news);
    tell_all(session, WF_MESSAGE_STOP, why);
}

void wf_session_evict(struct wf_session *session, const struct wf_error *why)
{
    tell_all(session, WF_MESSAGE_EVICTION, why);
    depart(session, why->rank, WF_PEER_GONE, why);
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
    if (session->told || !session->peers)
        return;
    session->told = true;
    tell_all(session, WF_MESSAGE_DEPARTURE, &session->left);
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
    session->peers = calloc((size_t)session->ranks, sizeof *session->peers);
    if (!session->peers)
        return wf_fail_memory(err, "the table of ranks");
    enum wf_cause cause = WF_OK;
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_peer *peer = &session->peers[rank];
        memcpy(&peer->member, (const char *)members + (size_t)rank * sizeof peer->member,
               sizeof peer->member);
        peer->member.host[WF_HOST_BYTES - 1] = '\0';
        if (cause == WF_OK)
            cause = wf_control_get_line(&peer->member.address.process, &peer->line, err);
    }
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
