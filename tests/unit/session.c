/* unit/session.c: a rank that leaves before it knows the members. */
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

static void check_rank_0_learns(bool after_a_share)
{
    struct wf_error err;
    struct wf_member members[2];
    pthread_t leaver;
    for (int rank = 0; rank < 2; rank++) {
        EXPECT(wf_session_create((struct wf_session_observer){ 0 }, &sessions[rank], &err) == WF_OK,
               "%s", err.what);
        members[rank] = wf_session_self(sessions[rank]);
    }
    EXPECT(wf_session_adopt(sessions[0], 0, 2, members, &err) == WF_OK, "%s", err.what);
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
