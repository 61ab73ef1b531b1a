/* control/streams.c: TCP connections for data, which come in through the control port. */
#include <stdlib.h>

#include "control/session_state.h"

#define TOPIC WF_TOPIC_ORDINARY

static enum wf_cause call_all(struct wf_session *session, struct wf_line **lines,
                              struct wf_error *err)
{
    for (int rank = 0; rank < session->ranks; rank++) {
        const struct wf_peer *peer = &session->peers[rank];
        struct wf_frame frame = wf_exchange_frame(session, TOPIC, rank, WF_MESSAGE_SHARE, 0);
        if (!peer->line->local) {
            WF_TRY(wf_control_get_own_line(&peer->member.address.process, &lines[rank], err));
            frame.has_fd = WF_FD_IS_THE_SOCKET;
        }
        WF_TRY(wf_control_send(lines[rank] ? lines[rank] : peer->line, &frame, NULL, -1, err));
    }
    return WF_OK;
}

/* The exchange is open meanwhile, so the observer sees a wait for each peer. */
static enum wf_cause await_line(struct wf_session *session, int rank, const struct wf_line *line,
                                struct wf_error *err)
{
    for (; line && line->queue; wf_control_pause()) {
        WF_TRY(wf_session_interruption(session, err));
        if (session->peers[rank].state != WF_PEER_PRESENT)
            *err = wf_session_departure(session, rank);
        else if (line->reported)
            *err = wf_member_lost(&session->peers[rank].member, rank, line->why, "has exited");
        else
            continue;
        return err->cause;
    }
    return WF_OK;
}

static enum wf_cause exchange(struct wf_session *session, struct wf_line **lines,
                              struct wf_error *err)
{
    WF_TRY(call_all(session, lines, err));
    for (int rank = 0; rank < session->ranks; rank++)
        WF_TRY(await_line(session, rank, lines[rank], err));
    WF_TRY(wf_exchange_await(session, TOPIC, 0, false, err));
    for (int rank = 0; rank < session->ranks; rank++) {
        const struct wf_message *share = session->peers[rank].parts[TOPIC].share;
        errno = EMFILE;
        if (lines[rank] && share->frame.has_fd && share->fd < 0)
            return wf_fail_errno(err, "cannot take the connection of rank %d", rank);
        if (!lines[rank] != !share->frame.has_fd)
            return wf_fail(err, WF_SYSTEM, rank, "run both as one user, with the same NCCL_HOSTID",
                           "ranks %d and %d disagree about being on one host", session->rank, rank);
    }
    return WF_OK;
}

enum wf_cause wf_session_open_streams(struct wf_session *session, int *incoming, int *outgoing,
                                      struct wf_error *err)
{
    struct wf_line **lines = calloc((size_t)session->ranks, sizeof(struct wf_line *));
    if (!lines)
        return wf_fail_memory(err, "the table of connections");
    wf_control_lock();
    wf_exchange_open(session, TOPIC, "connecting over TCP", NULL);
    enum wf_cause cause = exchange(session, lines, err);
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_message *share = session->peers[rank].parts[TOPIC].share;
        incoming[rank] = outgoing[rank] = -1;
        if (cause == WF_OK && lines[rank]) {
            outgoing[rank] = wf_control_take_socket(lines[rank]);
            incoming[rank] = share->fd;
            share->fd = -1;
        }
        wf_control_put_line(lines[rank]);
    }
    wf_exchange_close(session, TOPIC);
    wf_control_unlock();
    free(lines);
    return cause;
}
