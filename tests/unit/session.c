/* unit/session.c: a rank that leaves or stops as a gather begins. */
#include "base/clock.h"
#include "cases.h"
#include "control/session_state.h"

static struct wf_session *sessions[2];

static void *leave(void *after_a_share)
{
    struct wf_error why;
    wf_fail(&why, WF_USAGE, WF_THIS_RANK, NULL, "it gave up");
    wf_control_lock();
    while (*(bool *)after_a_share && !sessions[1]->messages)
        wf_control_wait(&sessions[1]->news, WF_SECOND);
    wf_session_leave_locked(sessions[1], &why);
    wf_control_unlock();
    return NULL;
}

/* Only the first `informed` ranks learn the members. */
static void create_sessions(int informed)
{
    struct wf_error err;
    struct wf_member members[2];
    for (int rank = 0; rank < 2; rank++) {
        EXPECT(wf_session_create((struct wf_session_observer){ 0 }, &sessions[rank], &err) == WF_OK,
               "%s", err.what);
        members[rank] = wf_session_self(sessions[rank]);
    }
    for (int rank = 0; rank < informed; rank++)
        EXPECT(wf_session_adopt(sessions[rank], rank, 2, members, &err) == WF_OK, "%s", err.what);
}

static void check_rank_0_learns(bool after_a_share)
{
    struct wf_error err;
    pthread_t leaver;
    create_sessions(1);
    EXPECT(pthread_create(&leaver, NULL, leave, &after_a_share) == 0, "no thread");
    if (!after_a_share)
        pthread_join(leaver, NULL);
    EXPECT(wf_session_agree(sessions[0], WF_OK, "testing", &err) == WF_REMOTE, "it succeeded");
    EXPECT(err.rank == 1 && !strstr(err.what, "waited"), "%s", err.what);
    if (after_a_share)
        pthread_join(leaver, NULL);
    for (int rank = 0; rank < 2; rank++)
        wf_session_destroy(sessions[rank]);
}

CASE(a_share_that_is_queued_when_a_rank_leaves_is_refused)
{
    check_rank_0_learns(true);
}

CASE(a_share_that_comes_after_a_rank_has_left_is_refused)
{
    check_rank_0_learns(false);
}

static void check_rank_1_shares_no_more(void (*end)(struct wf_session *, const struct wf_error *))
{
    struct wf_error why, err;
    wf_fail(&why, WF_USAGE, WF_THIS_RANK, NULL, "it gave up");
    create_sessions(2);
    wf_control_lock();
    end(sessions[1], &why);
    wf_control_unlock();
    EXPECT(wf_session_agree(sessions[1], WF_OK, "testing", &err) == WF_USAGE, "it succeeded");
    wf_control_lock();
    wf_session_leave_locked(sessions[1], &why); /* This comes behind any share. */
    while (wf_session_peer_state(sessions[0], 1) != WF_PEER_GONE)
        wf_control_wait(&sessions[0]->news, WF_SECOND);
    wf_control_wait(&sessions[0]->news, 50 * WF_MS); /* Unless it had left already. */
    wf_control_unlock();
    EXPECT(wf_session_agree(sessions[0], WF_OK, "testing", &err) == WF_REMOTE, "it succeeded");
    EXPECT(err.rank == 1 && strstr(err.what, "it gave up"), "%s", err.what);
    for (int rank = 0; rank < 2; rank++)
        wf_session_destroy(sessions[rank]);
}

CASE(a_rank_that_has_left_takes_part_in_no_gather)
{
    check_rank_1_shares_no_more(wf_session_leave_locked);
}

CASE(a_rank_that_has_stopped_takes_part_in_no_ordinary_gather)
{
    check_rank_1_shares_no_more(wf_session_stop);
}
