/* control/consent.c: agreeing on who is gone, while ranks go.
 *
 * In a small communicator, first all ranks tell each other their outcomes, and each drafts a
 * verdict from what it heard. Then they speak in rank order: a rank waits for every lower one to
 * speak or to be gone, takes over the verdict of the highest that spoke, and passes it to all
 * higher ranks. The lowest rank that lives through this is heard by all the others that do, and
 * whoever speaks after it repeats it.
 *
 * A wide one makes two tours. The first gives all the same verdict. The second keeps them there
 * until all have it, since a rank that has left can no longer pass it on.
 *
 * Both rest on "gone" never being said of a rank that goes on, which evicting it ensures. */
#include <string.h>

#include "control/tour.h"
#include "proto/mesh.h"

#define TOPIC WF_TOPIC_RECOVERY

struct verdict {
    struct wf_error outcome;
    uint8_t gone[WF_MAX_RANKS / 8];
};

static enum wf_cause tell_from(struct wf_session *session, int first, const void *body,
                               size_t bytes, struct wf_error *err)
{
    for (int rank = first; rank < session->ranks; rank++) {
        const struct wf_peer *peer = &session->peers[rank];
        struct wf_frame frame = wf_exchange_frame(session, TOPIC, rank, WF_MESSAGE_SHARE, bytes);
        if (peer->state != WF_PEER_GONE)
            WF_TRY(wf_control_send(peer->line, &frame, body, -1, err));
    }
    return WF_OK;
}

static enum wf_cause draft(struct wf_session *session, const struct wf_error *outcome,
                           struct verdict *verdict, struct wf_error *err)
{
    struct wf_error words = { 0 };
    if (outcome->cause != WF_OK)
        words = wf_member_blame(&session->peers[session->rank].member, session->rank, outcome);
    WF_TRY(tell_from(session, 0, &words, sizeof words, err));
    WF_TRY(wf_exchange_await(session, TOPIC, sizeof words, true, err));
    for (int rank = 0; rank < session->ranks; rank++) {
        const struct wf_peer *peer = &session->peers[rank];
        if (peer->state == WF_PEER_GONE)
            verdict->gone[rank / 8] |= (uint8_t)(1U << rank % 8);
        else if (verdict->outcome.cause == WF_OK)
            memcpy(&verdict->outcome, peer->parts[TOPIC].share->body, sizeof words);
    }
    return WF_OK;
}

static enum wf_cause pass_on(struct wf_session *session, struct verdict *verdict,
                             struct wf_error *err)
{
    session->gatherings[TOPIC].relayed = true;
    for (int rank = session->rank; rank < session->ranks; rank++)
        session->peers[rank].parts[TOPIC].awaited = false;
    WF_TRY(wf_exchange_await(session, TOPIC, sizeof *verdict, true, err));
    for (int rank = 0; rank < session->rank; rank++)
        if (session->peers[rank].parts[TOPIC].share)
            memcpy(verdict, session->peers[rank].parts[TOPIC].share->body, sizeof *verdict);
    return tell_from(session, session->rank + 1, verdict, sizeof *verdict, err);
}

static void merge(struct wf_tour *tour, const void *part)
{
    struct verdict *verdict = tour->data, theirs = { 0 };
    if (!verdict)
        return;
    if (part)
        memcpy(&theirs, part, sizeof theirs);
    if (verdict->outcome.cause == WF_OK)
        verdict->outcome = theirs.outcome;
    for (int rank = 0; rank < tour->session->ranks; rank++)
        theirs.gone[rank / 8] |=
            (uint8_t)((tour->session->peers[rank].state == WF_PEER_GONE) << rank % 8);
    for (size_t i = 0; i < sizeof theirs.gone; i++)
        verdict->gone[i] |= theirs.gone[i];
}

static enum wf_cause consent_by_tours(struct wf_session *session, const char *step,
                                      const struct wf_error *outcome, struct verdict *verdict,
                                      struct wf_error *err)
{
    struct wf_tour first = { .session = session, .topic = TOPIC, .merge = merge }, second = first;
    first.data = verdict;
    first.bytes = sizeof *verdict;
    if (outcome->cause != WF_OK)
        verdict->outcome =
            wf_member_blame(&session->peers[session->rank].member, session->rank, outcome);
    wf_exchange_open(session, TOPIC, step, NULL);
    enum wf_cause cause = wf_tour_run(&first, WF_OK, err);
    session->verdict = cause == WF_OK ? verdict : NULL;
    session->verdict_bytes = sizeof *verdict;
    for (int rank = 0; rank < session->ranks; rank++)
        session->peers[rank].last_consent = session->peers[rank].parts[TOPIC].round + 1;
    wf_exchange_close(session, TOPIC);
    wf_exchange_open(session, TOPIC, step, NULL);
    if (cause == WF_OK)
        cause = wf_tour_run(&second, WF_OK, err);
    if (cause != WF_OK) /* Or closing would tell stragglers that all have the verdict. */
        wf_session_leave_locked(session, err);
    wf_exchange_close(session, TOPIC);
    session->verdict = NULL;
    return cause;
}

static enum wf_cause consent_directly(struct wf_session *session, const char *step,
                                      const struct wf_error *outcome, struct verdict *verdict,
                                      struct wf_error *err)
{
    wf_exchange_open(session, TOPIC, step, NULL);
    enum wf_cause cause = draft(session, outcome, verdict, err);
    wf_exchange_close(session, TOPIC);
    wf_exchange_open(session, TOPIC, step, NULL);
    if (cause == WF_OK)
        cause = pass_on(session, verdict, err);
    wf_exchange_close(session, TOPIC);
    return cause;
}

enum wf_cause wf_session_consent(struct wf_session *session, const char *step,
                                 struct wf_error *outcome, bool *gone, struct wf_error *err)
{
    struct verdict verdict = { 0 };
    wf_control_lock();
    enum wf_cause cause = (session->wide ? consent_by_tours
                                         : consent_directly)(session, step, outcome, &verdict, err);
    for (int rank = 0; rank < session->ranks; rank++)
        gone[rank] = verdict.gone[rank / 8] >> rank % 8 & 1;
    if (cause == WF_OK && gone[session->rank])
        cause = wf_fail(err, WF_REMOTE, session->rank, "end this rank; the others go on without it",
                        "the other ranks have given up on rank %d", session->rank);
    if (cause != WF_OK)
        wf_session_leave_locked(session, err);
    wf_control_unlock();
    if (verdict.outcome.cause != WF_OK)
        wf_error_sanitize(&verdict.outcome);
    *outcome = verdict.outcome;
    return cause;
}
