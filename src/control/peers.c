/* control/peers.c: the table of members, and the lines to them.
 *
 * A small communicator has a line to every peer. A wide one keeps lines to the ranks of its host
 * and to its neighbours (gossip.h), and opens others for as long as they are in use. */
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/session_state.h"

#define IDLE_NS (5 * WF_SECOND) /* longer than the pause between two questions */
#define REVIEW_NS WF_SECOND

static enum wf_cause connect_peer(struct wf_session *session, int rank, int *spare,
                                  struct wf_error *err)
{
    struct wf_peer *peer = &session->peers[rank];
    const struct wf_process *process = &peer->member.address.process;
    if (!session->wide || wf_gossip_are_neighbours(session->rank, rank, session->ranks))
        WF_TRY(wf_control_get_line(process, &peer->line, err));
    else
        WF_TRY(wf_control_get_local_line(process, spare, &peer->line, err));
    peer->kept = peer->line != NULL;
    peer->remote = !peer->line || !peer->line->local;
    session->gossips |= session->wide && peer->remote;
    return WF_OK;
}

enum wf_cause wf_peers_create(struct wf_session *session, const void *members, struct wf_error *err)
{
    session->peers = calloc((size_t)session->ranks, sizeof *session->peers);
    if (!session->peers)
        return wf_fail_memory(err, "the table of ranks");
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_member *member = &session->peers[rank].member;
        memcpy(member, (const char *)members + (size_t)rank * sizeof *member, sizeof *member);
        member->host[WF_HOST_BYTES - 1] = '\0';
    }
    session->wide = session->ranks > session->peers[0].member.direct_ranks;
    wf_news_open(session);
    enum wf_cause cause = WF_OK;
    int spare = -1;
    for (int rank = 0; rank < session->ranks && cause == WF_OK; rank++)
        cause = connect_peer(session, rank, &spare, err);
    if (spare >= 0)
        close(spare);
    return cause;
}

void wf_peers_destroy(struct wf_session *session)
{
    for (int rank = 0; session->peers && rank < session->ranks; rank++) {
        wf_control_put_line(session->peers[rank].line);
        free(session->peers[rank].why_stopped);
        free(session->peers[rank].why_gone);
    }
    free(session->peers);
}

static enum wf_cause reach(struct wf_session *session, int rank, struct wf_error *err)
{
    struct wf_peer *peer = &session->peers[rank];
    if (peer->kept)
        return WF_OK;
    peer->used_ns = wf_now_ns();
    if (peer->line)
        return WF_OK;
    WF_TRY(wf_control_get_line(&peer->member.address.process, &peer->line, err));
    session->borrowed_lines++;
    return WF_OK;
}

enum wf_cause wf_peers_send(struct wf_session *session, int rank, const struct wf_frame *frame,
                            const void *body, struct wf_error *err)
{
    WF_TRY(reach(session, rank, err));
    return wf_control_send(session->peers[rank].line, frame, body, -1, err);
}

void wf_peers_notify(struct wf_session *session, int rank, const struct wf_frame *frame,
                     const void *body)
{
    const struct wf_peer *peer = &session->peers[rank];
    struct wf_error err;
    if (peer->remote && reach(session, rank, &err) != WF_OK)
        session->shortage = err;
    wf_control_notify(peer->line, &peer->member.address.process, frame, body);
}

/* A later line must not overtake this one, and a broken one holds the reason. */
static bool can_let_go(const struct wf_session *session, int rank)
{
    const struct wf_peer *peer = &session->peers[rank];
    if (!peer->line || peer->kept || wf_control_elapsed_ns(peer->used_ns) < IDLE_NS)
        return false;
    if (peer->line->broken)
        return peer->state == WF_PEER_GONE && (peer->why_gone || !peer->line->why[0]);
    return wf_line_is_drained(peer->line) && rank != session->gossip.successor &&
           !wf_session_gathering(session, rank).step;
}

void wf_peers_tick(struct wf_session *session, uint64_t now_ns)
{
    if (session->borrowed_lines == 0 || now_ns - session->reviewed_ns < REVIEW_NS)
        return;
    session->reviewed_ns = now_ns;
    for (int rank = 0; rank < session->ranks; rank++) {
        if (can_let_go(session, rank)) {
            wf_control_put_line(session->peers[rank].line);
            session->peers[rank].line = NULL;
            session->borrowed_lines--;
        }
    }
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
    return session->peers[peer].remote;
}

struct wf_locals wf_session_locals(const struct wf_session *session)
{
    struct wf_locals locals = { 0 };
    for (int rank = 0; rank < session->ranks; rank++)
        if (!session->peers[rank].remote && locals.count++ == 0)
            locals.first = rank;
    return locals;
}

bool wf_session_has_line(const struct wf_session *session, int peer)
{
    return session->peers[peer].line != NULL;
}

static bool is_sender(const struct wf_session *session, int rank, const struct wf_message *message)
{
    return wf_key_equal(&session->peers[rank].member.address.inbox, &message->frame.from.inbox);
}

int wf_session_sender(const struct wf_session *session, const struct wf_message *message)
{
    int claimed = message->frame.rank;
    if (session->peers && claimed >= 0 && claimed < session->ranks &&
        is_sender(session, claimed, message))
        return claimed;
    for (int rank = 0; session->peers && rank < session->ranks; rank++)
        if (is_sender(session, rank, message))
            return rank;
    return -1;
}
