/* control/departures.c: keeping track of who has stopped or gone, and telling of this rank. */
#include <string.h>

#include "base/clock.h"
#include "control/session_state.h"

/* A rank tells only those that it has a line to. Another that finds it gone waits this long for its
 * own words to come round. */
#define SUSPICION_NS (500 * WF_MS)

static struct wf_error **reason_of(struct wf_peer *peer, enum wf_peer_state state)
{
    return state == WF_PEER_STOPPED ? &peer->why_stopped : &peer->why_gone;
}

static void keep_reason(struct wf_peer *peer, enum wf_peer_state state, const struct wf_error *why)
{
    struct wf_error **kept = reason_of(peer, state);
    if (why && (*kept || (*kept = malloc(sizeof *why))))
        **kept = *why;
}

static enum wf_peer_state state_after(enum wf_message_type type)
{
    return type == WF_MESSAGE_STOP ? WF_PEER_STOPPED : WF_PEER_GONE;
}

static bool is_new(const struct wf_session *session, const struct wf_notice *notice)
{
    return notice->rank >= 0 && notice->rank < session->ranks && notice->rank != session->rank &&
           session->peers[notice->rank].state < state_after(notice->type);
}

/* `why` is NULL for a process that has ended. */
static void depart(struct wf_session *session, struct wf_notice notice, const struct wf_error *why,
                   bool spreads)
{
    if (!is_new(session, &notice))
        return;
    struct wf_peer *peer = &session->peers[notice.rank];
    peer->state = state_after(notice.type);
    keep_reason(peer, peer->state, why);
    if (spreads)
        wf_news_add(session, notice);
    pthread_cond_broadcast(&session->news);
    if (peer->order)
        return;
    peer->gathers = notice.gathers;
    peer->order = ++session->departures;
    if (session->observer.departed)
        session->observer.departed(session->observer.context, notice.rank);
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

enum wf_peer_state wf_session_peer_state(const struct wf_session *session, int peer)
{
    return session->peers[peer].state;
}

int wf_session_peer_order(const struct wf_session *session, int peer)
{
    return session->peers[peer].order;
}

/* The sender may have died before it told that rank, which must not go on as if it were the last.
 */
static void hear_of_eviction(struct wf_session *session, const struct wf_error *why)
{
    struct wf_notice notice = { why->rank, WF_MESSAGE_EVICTION, WF_ALL_GATHERS };
    if (why->rank == session->rank && session->observer.evicted)
        session->observer.evicted(session->observer.context, why);
    if (!is_new(session, &notice))
        return;
    if (!session->wide || session->peers[why->rank].line)
        wf_session_send(session, why->rank, WF_MESSAGE_EVICTION, why, sizeof *why);
    depart(session, notice, why, true);
}

void wf_departures_hear(struct wf_session *session, const struct wf_message *message)
{
    const struct wf_frame *frame = &message->frame;
    struct wf_error why;
    if (!wf_message_error(message, &why))
        return;
    if (frame->type == WF_MESSAGE_EVICTION)
        hear_of_eviction(session, &why);
    else
        depart(session, (struct wf_notice){ frame->rank, frame->type, frame->round }, &why, true);
}

/* Hearsay may overtake what the rank itself has sent. So a rank of this host is left to speak for
 * itself, and one that a gather awaits is asked: its answer, or its line's break, comes last. */
void wf_departures_hear_say(struct wf_session *session, struct wf_notice notice,
                            const struct wf_error *why)
{
    if (notice.type == WF_MESSAGE_EVICTION && why)
        hear_of_eviction(session, why);
    if (notice.type == WF_MESSAGE_EVICTION || !is_new(session, &notice))
        return;
    struct wf_peer *peer = &session->peers[notice.rank];
    enum wf_peer_state state = state_after(notice.type);
    if (!peer->remote)
        return;
    if (peer->suspected_ns || !wf_session_gathering(session, notice.rank).step) {
        depart(session, notice, why, true);
    } else if (peer->rumoured < state) {
        peer->rumoured = state;
        keep_reason(peer, state, why);
        wf_session_send(session, notice.rank, WF_MESSAGE_QUESTION, NULL, 0);
    }
}

/* That a rank cannot be reached is only this one's view, so all must be made to share it. Until
 * set-up has ended, this rank's own failure does that. */
static void conclude_loss(struct wf_session *session, int rank)
{
    const struct wf_peer *peer = &session->peers[rank];
    bool unreachable = peer->line && peer->line->why[0] && peer->rumoured != WF_PEER_GONE;
    if (peer->state == WF_PEER_GONE)
        return;
    if (unreachable && session->wide && session->settled && session->left.cause == WF_OK) {
        struct wf_error why = wf_session_why_gone(session, rank);
        wf_session_evict(session, &why);
    } else {
        depart(session, (struct wf_notice){ rank, WF_MESSAGE_DEPARTURE, WF_ALL_GATHERS }, NULL,
               !unreachable);
    }
}

static void lose(struct wf_session *session, int rank, const struct wf_error *why)
{
    struct wf_peer *peer = &session->peers[rank];
    if (peer->state == WF_PEER_GONE)
        return;
    if (!peer->why_gone)
        keep_reason(peer, WF_PEER_GONE, why);
    if (!session->wide || !peer->remote || peer->rumoured == WF_PEER_GONE ||
        (peer->kept && peer->line->connected)) {
        conclude_loss(session, rank);
    } else if (!peer->suspected_ns) {
        peer->suspected_ns = wf_now_ns();
        session->suspects++;
    }
}

void wf_departures_hear_break(struct wf_session *session, const struct wf_line *line)
{
    for (int rank = 0; session->peers && rank < session->ranks; rank++) {
        if (session->peers[rank].line != line)
            continue;
        if (line->shortage && session->wide && session->settled) {
            errno = line->shortage;
            wf_fail_errno(&session->shortage, "cannot open a connection to rank %d", rank);
        }
        lose(session, rank, NULL);
    }
}

void wf_departures_hear_closed(struct wf_session *session, const struct wf_message *message)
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
    lose(session, rank, &why);
}

void wf_departures_tick(struct wf_session *session)
{
    for (int rank = 0; session->suspects > 0 && rank < session->ranks; rank++) {
        struct wf_peer *peer = &session->peers[rank];
        if (peer->suspected_ns && (peer->state == WF_PEER_GONE ||
                                   wf_control_elapsed_ns(peer->suspected_ns) >= SUSPICION_NS)) {
            peer->suspected_ns = 0;
            session->suspects--;
            conclude_loss(session, rank);
        }
    }
}

static void tell(struct wf_session *session, int rank, enum wf_message_type type,
                 const struct wf_error *why)
{
    struct wf_error words =
        wf_member_blame(&session->peers[session->rank].member, session->rank, why);
    struct wf_frame frame =
        wf_session_frame(session, &session->peers[rank].member.address, type, sizeof words);
    frame.round = session->gathers;
    wf_peers_notify(session, rank, &frame, &words);
}

static void tell_all(struct wf_session *session, enum wf_message_type type,
                     const struct wf_error *why)
{
    wf_news_flush(session); /* What this rank has heard came first. */
    for (int rank = 0; rank < session->ranks; rank++) {
        const struct wf_peer *peer = &session->peers[rank];
        bool evicted = type == WF_MESSAGE_EVICTION && rank == why->rank;
        if (rank != session->rank && peer->state != WF_PEER_GONE &&
            (peer->line || !peer->remote || evicted))
            tell(session, rank, type, why);
    }
}

void wf_departures_repeat(struct wf_session *session, int rank)
{
    if (session->stopped.cause != WF_OK)
        tell(session, rank, WF_MESSAGE_STOP, &session->stopped);
    if (session->told)
        tell(session, rank, WF_MESSAGE_DEPARTURE, &session->left);
}

void wf_session_stop(struct wf_session *session, const struct wf_error *why)
{
    if (session->stopped.cause != WF_OK || session->left.cause != WF_OK)
        return;
    struct wf_peer *self = &session->peers[session->rank];
    session->stopped = *why;
    pthread_cond_broadcast(&session->news);
    tell_all(session, WF_MESSAGE_STOP, why);
    /* Those that it has told may all go before they pass it on. */
    struct wf_error words = wf_member_blame(&self->member, session->rank, why);
    keep_reason(self, WF_PEER_STOPPED, &words);
    wf_news_add(session, (struct wf_notice){ session->rank, WF_MESSAGE_STOP, session->gathers });
}

void wf_session_evict(struct wf_session *session, const struct wf_error *why)
{
    tell_all(session, WF_MESSAGE_EVICTION, why);
    depart(session, (struct wf_notice){ why->rank, WF_MESSAGE_EVICTION, WF_ALL_GATHERS }, why,
           true);
}

void wf_departures_announce(struct wf_session *session)
{
    if (session->told || !session->peers)
        return;
    session->told = true;
    tell_all(session, WF_MESSAGE_DEPARTURE, &session->left);
}
