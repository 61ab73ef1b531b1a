/* control/join.c: a rank's side of the rendezvous. */
#include "base/clock.h"
#include "control/session_state.h"

/* The root keeps the time, since it knows who is missing. This much more is for a frozen one. */
#define ROOT_GRACE_NS (2 * WF_SECOND)
#define LEVEL_GRACE_NS (WF_SECOND / 2) /* in the lobby, those above know better who is frozen */

enum wf_cause wf_session_join(struct wf_session *session, const struct wf_id *id, int rank,
                              int ranks, uint64_t timeout_ms, struct wf_error *err)
{
    struct wf_join join = wf_join_make(&session->inbox.address, ranks);
    join.timeout_ms = timeout_ms;
    wf_control_lock();
    session->rank = rank;
    session->ranks = ranks;
    session->id = *id;
    wf_usher_open(session);
    session->timeout_ns = timeout_ms * WF_MS;
    struct wf_frame frame = wf_session_frame(session, &id->root, WF_MESSAGE_JOIN, sizeof join);
    enum wf_cause cause = wf_control_get_line(&id->root.process, &session->root, err);
    if (cause == WF_OK &&
        (cause = wf_control_send(session->root, &frame, &join, -1, err)) != WF_OK) {
        wf_control_put_line(session->root);
        session->root = NULL;
    }
    wf_control_unlock();
    return cause;
}

static void read_refusal(struct wf_session *session, const struct wf_message *answer)
{
    struct wf_error *refusal = &session->refusal;
    if (!answer && session->ushered)
        *refusal = wf_usher_report_loss(session);
    else if (!answer && session->root->why[0])
        wf_fail(refusal, WF_REMOTE, session->rank, WF_PATH_ADVICE,
                "the process that made the id (%s, pid %d) cannot be reached from %s: %s",
                session->id.host, session->id.pid, wf_session_self(session).host,
                session->root->why);
    else if (!answer || !wf_message_error(answer, refusal))
        wf_fail(refusal, WF_REMOTE, session->rank,
                "an id serves one init, and its maker must live until all ranks have joined",
                "there is no rendezvous for this id, which pid %d made on %s", session->id.pid,
                session->id.host);
}

static void read_answer(struct wf_session *session, const struct wf_message *answer)
{
    bool table = answer && answer->frame.type == WF_MESSAGE_TABLE &&
                 answer->frame.bytes == (size_t)session->ranks * sizeof(struct wf_member);
    if (table)
        wf_usher_pass_on(session, answer);
    else
        read_refusal(session, answer);
    wf_usher_close(session, table ? NULL : &session->refusal);
    session->ushered = false;
    if (table)
        wf_session_adopt_locked(session, answer->body, &session->refusal);
    wf_control_put_line(session->root);
    session->root = NULL;
}

void wf_session_hear_root(struct wf_session *session, struct wf_message *message)
{
    struct wf_error warning;
    session->heard_root_ns = wf_now_ns();
    if (message && message->frame.type == WF_MESSAGE_WARNING) {
        wf_usher_pass_on(session, message);
        if (wf_message_error(message, &warning))
            wf_log(WF_LOG_ALWAYS, session->rank, "%s; %s", warning.what, warning.advice);
    } else {
        session->root_unaware = !message && session->root->shortage;
        read_answer(session, message);
        if (session->left.cause != WF_OK)
            wf_session_leave_locked(session, &session->left);
        pthread_cond_broadcast(&session->news);
    }
    wf_message_destroy(message);
}

static void describe_silence(const struct wf_session *session, struct wf_error *err)
{
    const char *advice =
        session->root->local
            ? "see whether that process is stopped"
            : "see whether it is stopped, and whether it can connect back to this host";
    if (session->ushered)
        wf_fail(err, WF_REMOTE, session->usher.rank, advice,
                "%s, which passes on what the process that made the id says, does not answer",
                wf_member_name(&session->usher.member, session->usher.rank).text);
    else
        wf_fail(err, WF_REMOTE, session->rank, advice,
                "the process that made the id (%s, pid %d) does not answer", session->id.host,
                session->id.pid);
}

/* `growth` may be NULL. */
static enum wf_cause await_root(struct wf_session *session, const struct wf_growth *growth,
                                struct wf_error *err)
{
    uint64_t since_ns = wf_now_ns();
    for (bool warned = false; session->root; wf_control_wait(&session->news, 100 * WF_MS)) {
        WF_TRY(wf_session_interruption(session, err));
        if (growth)
            WF_TRY(wf_growth_check(growth, err));
        uint64_t age_ns = wf_control_elapsed_ns(since_ns);
        uint64_t grace_ns = ROOT_GRACE_NS + (uint64_t)session->depth * LEVEL_GRACE_NS;
        bool expired = age_ns > session->timeout_ns + grace_ns;
        if (!expired &&
            (warned || session->heard_root_ns || age_ns < WF_FIRST_WARNING_NS + grace_ns))
            continue;
        describe_silence(session, err);
        if (expired) {
            wf_usher_close(session, err);
            return err->cause;
        }
        wf_log(WF_LOG_ALWAYS, session->rank, "%s; %s", err->what, err->advice);
        warned = true;
    }
    if (session->refusal.cause == WF_OK)
        return WF_OK;
    /* If this process made the id, its own trouble may be why the rendezvous hung up. */
    WF_TRY(wf_session_interruption(session, err));
    *err = session->refusal;
    return err->cause;
}

enum wf_cause wf_growth_await_members(const struct wf_growth *growth, struct wf_session *child,
                                      struct wf_error *err)
{
    wf_control_lock();
    enum wf_cause cause = await_root(child, growth, err);
    wf_control_unlock();
    return cause;
}

enum wf_cause wf_session_await_members(struct wf_session *session, struct wf_error *err)
{
    return wf_growth_await_members(NULL, session, err);
}

/* The root either passes `why` on, or has sent the table already, and then this rank does. */
void wf_session_abandon(struct wf_session *session, const struct wf_error *why)
{
    wf_control_lock();
    wf_session_leave_locked(session, why);
    if (session->root) {
        struct wf_join join = wf_join_make(&session->inbox.address, session->ranks);
        struct wf_frame frame =
            wf_session_frame(session, &session->id.root, WF_MESSAGE_ABANDON, sizeof join);
        join.error = *why;
        wf_control_notify(session->ushered ? NULL : session->root, &session->id.root.process,
                          &frame, &join);
    }
    for (uint64_t since_ns = wf_now_ns();
         session->root && session->trouble.cause == WF_OK && wf_now_ns() - since_ns < WF_SECOND;)
        wf_control_wait(&session->news, 100 * WF_MS);
    bool unaware = session->root_unaware;
    wf_control_unlock();
    if (unaware)
        wf_root_abandon(&session->id, session->rank, session->ranks, why);
}
