/* unit/monitor.c: monitors in states that whole ranks pass through too quickly to be caught. */
#include "diag/monitor.h"

#include "base/clock.h"
#include "cases.h"
#include "control/control.h"

#define RANKS 3

static struct wf_settings settings;
static struct wf_monitor monitors[RANKS];
static struct wf_member members[RANKS];
static struct wf_error err;

#define MUST(call) EXPECT((call) == WF_OK, "%s", err.what)

/* Holds the control lock whenever it looks. */
#define AWAIT(condition)                                                    \
    for (uint64_t since_ns = wf_now_ns(); !(condition); wf_control_pause()) \
    EXPECT(wf_now_ns() - since_ns < 20 * WF_SECOND, "waited for %s", #condition)

/* As the children of a split do, before they know their ranks. */
static void open_all(void)
{
    MUST(wf_settings_read(&settings, &err));
    for (int rank = 0; rank < RANKS; rank++) {
        monitors[rank] = (struct wf_monitor){ .settings = &settings, .name = "" };
        MUST(wf_monitor_open(&monitors[rank], 0, 0, 0, &err));
        members[rank] = wf_session_self(monitors[rank].session);
    }
}

static void start(int rank)
{
    monitors[rank].status = calloc(1, wf_status_bytes(RANKS));
    MUST(wf_monitor_adopt(&monitors[rank], rank, RANKS, members, &err));
    MUST(wf_monitor_start(&monitors[rank], &err));
}

static void start_all(void)
{
    open_all();
    for (int rank = 0; rank < RANKS; rank++)
        start(rank);
}

static void *agree(void *monitor)
{
    struct wf_error ignored;
    wf_session_agree(((struct wf_monitor *)monitor)->session, WF_OK, "testing", &ignored);
    return NULL;
}

static bool has_answered(int peer)
{
    const struct wf_wait *wait = wf_waits_find(&monitors[0], peer);
    return wait && wait->answer;
}

CASE(a_rank_that_does_not_know_its_number_yet_is_not_taken_for_silent)
{
    pthread_t waiter;
    open_all();
    start(0);
    EXPECT(pthread_create(&waiter, NULL, agree, &monitors[0]) == 0, "no thread");
    wf_control_lock();
    AWAIT(has_answered(1) && has_answered(2));
    wf_control_unlock();
    wf_monitor_revoke(&monitors[0]);
    pthread_join(waiter, NULL);
}

CASE(a_rank_that_is_given_up_on_says_so_even_after_a_revoke)
{
    start_all();
    wf_monitor_revoke(&monitors[2]);
    wf_fail(&err, WF_REMOTE, 2, NULL, "it was silent");
    wf_control_lock();
    wf_session_evict(monitors[0].session, &err);
    AWAIT(strstr(wf_log_latest_error(), "have given up on this one: it was silent"));
    wf_control_unlock();
}

CASE(a_rank_learns_that_it_is_out_although_the_one_that_decided_so_told_only_a_third)
{
    start_all();
    wf_fail(&err, WF_REMOTE, 2, NULL, "it was silent");
    wf_control_lock();
    wf_session_send(monitors[0].session, 1, WF_MESSAGE_EVICTION, &err, sizeof err);
    AWAIT(monitors[2].failed);
    wf_control_unlock();
}
