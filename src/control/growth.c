/* control/growth.c: passing on the id of a grow, and watching the parent meanwhile. */
#include <string.h>

#include "base/clock.h"
#include "control/session_state.h"

#define POLL_NS (20 * WF_MS)

static struct wf_invited *slot_of(struct wf_session *session, uint64_t number)
{
    return &session->invited[number % WF_LENGTH(session->invited)];
}

static void note(struct wf_session *session, const struct wf_invitation *invitation)
{
    struct wf_invited *slot = slot_of(session, invitation->number);
    if (slot->first.number < invitation->number)
        *slot = (struct wf_invited){ *invitation, .rival = -1 };
    else if (slot->first.number == invitation->number)
        slot->rival = invitation->inviter;
    pthread_cond_broadcast(&session->news);
}

/* Down a tree whose top is the inviter, so that no rank opens many lines. */
static void pass_on(struct wf_session *session, const struct wf_invitation *invitation)
{
    int ranks = session->ranks, place = (session->rank - invitation->inviter + ranks) % ranks;
    int fan = (int)wf_clamp((uint64_t)session->peers[0].member.direct_ranks, 2, (uint64_t)ranks);
    for (int next = place * fan + 1; next <= (place + 1) * fan && next < ranks; next++)
        wf_session_send(session, (next + invitation->inviter) % ranks, WF_MESSAGE_INVITATION,
                        invitation, sizeof *invitation);
}

void wf_growth_hear(struct wf_session *session, const struct wf_message *message)
{
    struct wf_invitation invitation;
    if (message->frame.bytes != sizeof invitation || wf_session_sender(session, message) < 0)
        return;
    memcpy(&invitation, message->body, sizeof invitation);
    if (invitation.inviter < 0 || invitation.inviter >= session->ranks)
        return;
    note(session, &invitation);
    pass_on(session, &invitation);
}

struct wf_growth wf_growth_begin(struct wf_session *parent, const struct wf_id *id)
{
    wf_control_lock();
    struct wf_growth growth = { parent, ++parent->grows, parent->stopped.cause != WF_OK };
    if (id) {
        struct wf_invitation invitation = { growth.number, parent->rank, 0, *id };
        note(parent, &invitation);
        pass_on(parent, &invitation);
    }
    wf_control_unlock();
    return growth;
}

static enum wf_cause check_peers(const struct wf_session *parent, struct wf_error *err)
{
    int first = -1;
    for (int rank = 0; parent->departures > 0 && rank < parent->ranks; rank++)
        if (parent->peers[rank].state == WF_PEER_GONE &&
            (first < 0 || parent->peers[rank].order < parent->peers[first].order))
            first = rank;
    if (first < 0)
        return WF_OK;
    struct wf_error why = wf_session_why_gone(parent, first);
    return wf_fail(err, WF_REMOTE, first, "shrink the communicator first, and then grow the result",
                   "a grow needs every rank of its parent, but %s", why.what);
}

enum wf_cause wf_growth_check(const struct wf_growth *growth, struct wf_error *err)
{
    struct wf_session *parent = growth->parent;
    const struct wf_invited *slot = slot_of(parent, growth->number);
    const struct wf_error *end = parent->left.cause != WF_OK ? &parent->left : &parent->stopped;
    if (end->cause != WF_OK && (end == &parent->left || !growth->was_stopped))
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "keep the parent until the grow is over",
                       "the parent communicator has ended during a grow: %s", end->what);
    WF_TRY(check_peers(parent, err));
    if (slot->first.number != growth->number || slot->rival < 0)
        return WF_OK;
    return wf_fail(err, WF_USAGE, slot->rival, "call ncclCommGetUniqueId on one rank only",
                   "ranks %d and %d have different ids for one grow", slot->first.inviter,
                   slot->rival);
}

static enum wf_cause await_id(const struct wf_growth *growth, struct wf_session *child,
                              uint64_t timeout_ns, struct wf_id *id, struct wf_error *err)
{
    const struct wf_invitation *invitation = &slot_of(growth->parent, growth->number)->first;
    uint64_t since_ns = wf_now_ns(), warning_ns = WF_FIRST_WARNING_NS;
    for (;; wf_control_wait(&growth->parent->news, POLL_NS)) {
        if (invitation->number == growth->number)
            return wf_id_read(&invitation->id, id, err);
        WF_TRY(wf_session_interruption(child, err));
        WF_TRY(wf_growth_check(growth, err));
        uint64_t age_ns = wf_control_elapsed_ns(since_ns);
        if (age_ns < wf_min(warning_ns, timeout_ns))
            continue;
        wf_fail(err, WF_USAGE, WF_THIS_RANK,
                "the rank that calls ncclCommGetUniqueId must call ncclCommGrow too; "
                "WEFT_INIT_TIMEOUT is the limit",
                "no rank has brought an id to the grow in %.1f s", (double)age_ns / WF_SECOND);
        if (age_ns >= timeout_ns)
            return err->cause;
        wf_log(WF_LOG_ALWAYS, growth->parent->rank, "%s; %s", err->what, err->advice);
        warning_ns = 3 * age_ns;
    }
}

enum wf_cause wf_growth_await_id(const struct wf_growth *growth, struct wf_session *child,
                                 uint64_t timeout_ms, struct wf_id *id, struct wf_error *err)
{
    wf_control_lock();
    enum wf_cause cause = await_id(growth, child, timeout_ms * WF_MS, id, err);
    wf_control_unlock();
    return cause;
}
