/* diag/patience.c: peers that are silent or late, and driver calls that do not return. */
#include "diag/patience.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "control/control.h"
#include "diag/answers.h"
#include "diag/health.h"
#include "diag/paths.h"

#define SILENCE_WARNING_NS (5 * WF_SECOND)
#define LATE_WARNING_NS (30 * WF_SECOND)
#define HEALTH_CHECK_NS (3 * WF_SECOND) /* early enough for the first warning */

/* A peer that has yet to answer, or that waits for another, gets this long to name the cause. */
#define GRACE_NS (2 * WF_SECOND)

static double seconds(uint64_t ns)
{
    return (double)ns / WF_SECOND;
}

static void review_silence(struct wf_monitor *monitor, int peer)
{
    struct wf_wait *wait = &monitor->waits.peers[peer];
    uint64_t silence_ns = wf_wait_silence_ns(wait);
    uint64_t limit_ns = (uint64_t)monitor->settings->peer_timeout_ms * WF_MS;
    bool remote = wf_session_is_remote(monitor->session, peer);
    struct wf_error why;
    if (silence_ns >= limit_ns) {
        wf_fail(&why, WF_REMOTE, peer,
                remote ? "see whether its host is up, the network between the two works, and the "
                         "process is not stopped; WEFT_PEER_TIMEOUT is the limit"
                       : "see whether that process is stopped, in a debugger or swapping; "
                         "WEFT_PEER_TIMEOUT is the limit",
                "%s has not answered for %.1f s%s%s", wf_monitor_name_rank(monitor, peer).text,
                seconds(silence_ns), remote ? ", asked by " : "",
                remote ? wf_monitor_name_rank(monitor, monitor->rank).text : "");
        wf_session_evict(monitor->session, &why);
    } else if (silence_ns >= SILENCE_WARNING_NS && !wait->silence_logged) {
        wf_log(WF_LOG_ALWAYS, monitor->rank,
               "is waiting %s for %s, which has not answered for %.0f s; see whether that process "
               "is stopped. After %g s (WEFT_PEER_TIMEOUT) this is an error",
               wf_wait_text(monitor, wait).text, wf_monitor_name_rank(monitor, peer).text,
               seconds(silence_ns), seconds(limit_ns));
        wait->silence_logged = true;
    }
}

static bool is_awaited(const void *monitor, int peer)
{
    return wf_waits_find_current(monitor, peer) != NULL;
}

/* Blames the awaited peer whose state tells most, and goes on to one of each other standing. */
static struct wf_error describe_lateness(const struct wf_monitor *monitor, int oldest)
{
    const struct wf_wait *wait = &monitor->waits.peers[oldest];
    struct wf_error err = { .rank = WF_THIS_RANK };
    char list[96];
    int count = 0, examples[WF_STANDING_SILENT + 1] = { 0 };
    for (int peer = monitor->ranks - 1; peer >= 0; peer--) {
        if (is_awaited(monitor, peer)) {
            examples[wf_wait_state(&monitor->waits.peers[peer]).standing] = peer + 1;
            count++;
        }
    }
    wf_ranks_text(list, sizeof list, monitor->ranks, is_awaited, monitor);
    wf_fail(&err, WF_REMOTE, WF_THIS_RANK, NULL, "has waited %.1f s %s for%s%s%s",
            seconds(wf_control_elapsed_ns(wait->since_ns)), wf_wait_text(monitor, wait).text,
            count > 1 ? " ranks " : "", count > 1 ? list : "", count > 1 ? ":" : "");
    for (int standing = WF_STANDING_SILENT; standing >= 0; standing--) {
        int peer = examples[standing] - 1;
        bool first = err.rank == WF_THIS_RANK;
        if (peer >= 0)
            wf_fail(&err, WF_REMOTE, first ? peer : err.rank, NULL, "%s%s %s%s %s", err.what,
                    first ? "" : ", and", wf_monitor_name_rank(monitor, peer).text,
                    count > 1 ? "" : ", which", wf_wait_state(&monitor->waits.peers[peer]).text);
    }
    return err;
}

static const char *limit_name(const struct wf_monitor *monitor)
{
    return monitor->started ? "WEFT_TIMEOUT" : "WEFT_INIT_TIMEOUT";
}

static uint64_t limit_ns_of(const struct wf_monitor *monitor)
{
    int64_t ms =
        monitor->started ? monitor->settings->timeout_ms : monitor->settings->init_timeout_ms;
    return ms == WF_UNSET ? UINT64_MAX / 2 : (uint64_t)ms * WF_MS;
}

static void give_up(struct wf_monitor *monitor, const struct wf_wait *wait, struct wf_error late)
{
    struct wf_error why;
    char advice[sizeof why.advice];
    snprintf(advice, sizeof advice,
             "check that it makes the same calls, and find what holds it up; %s is the limit",
             limit_name(monitor));
    wf_fail(&why, WF_REMOTE, late.rank, advice, "rank %d %s", monitor->rank, late.what);
    if (wait->gathering.recovers) /* The others can recover without it. */
        wf_session_evict(monitor->session, &why);
    else
        wf_monitor_fail(monitor, &why, &why);
}

/* Whether an age is past the first warning, or twice that of the latest. */
static bool is_warning_due(const struct wf_monitor *monitor, uint64_t age_ns, uint64_t *warned_ns)
{
    if (age_ns < *warned_ns)
        *warned_ns = 0;
    if (age_ns < wf_max(2 * *warned_ns, monitor->started ? LATE_WARNING_NS : WF_FIRST_WARNING_NS))
        return false;
    *warned_ns = age_ns;
    return true;
}

/* In a tree, the rank next to the late one knows best. A recovery leaves it to that one, since
 * giving up on a rank puts it out. */
static bool is_overdue(const struct wf_wait *wait, uint32_t standing, uint64_t over_ns,
                       uint64_t limit_ns)
{
    if (wait->gathering.toured && standing <= WF_STANDING_RELAYING)
        return !wait->gathering.recovers && over_ns >= limit_ns + GRACE_NS;
    return standing > WF_STANDING_WAITING || over_ns >= GRACE_NS;
}

static void review_lateness(struct wf_monitor *monitor, int oldest)
{
    const struct wf_wait *wait = &monitor->waits.peers[oldest];
    uint64_t age_ns = wf_control_elapsed_ns(wait->since_ns), limit_ns = limit_ns_of(monitor);
    if (age_ns >= limit_ns && !wait->gathering.relayed) {
        struct wf_error late = describe_lateness(monitor, oldest);
        if (is_overdue(wait, wf_wait_state(&monitor->waits.peers[late.rank]).standing,
                       age_ns - limit_ns, limit_ns))
            give_up(monitor, wait, late);
    } else if (is_warning_due(monitor, age_ns, &monitor->waits.warned_age_ns)) {
        wf_log(WF_LOG_ALWAYS, monitor->rank, "%s; it goes on waiting, and `weft status` shows more",
               describe_lateness(monitor, oldest).what);
    }
}

static void review_driver_call(struct wf_monitor *monitor)
{
    uint64_t age_ns;
    const char *call = wf_waits_driver_call(monitor, &age_ns);
    bool sets_up = !monitor->started || (call && strstr(call, "Multicast"));
    if (sets_up && age_ns >= HEALTH_CHECK_NS)
        wf_health_check(monitor->settings);
    bool expired = !monitor->started && age_ns >= limit_ns_of(monitor) && !monitor->failed;
    int peer;
    if (call && monitor->started && wf_find_holdup(monitor, &peer))
        return; /* A launch may well block behind a kernel that waits. */
    if (!is_warning_due(monitor, age_ns, &monitor->waits.driver_warned_age_ns) && !expired)
        return;
    struct wf_error why;
    wf_fail(&why, WF_CUDA, monitor->rank, "run `weft doctor` on that host",
            "%s has been inside %s for %.1f s%s", wf_monitor_name_rank(monitor, monitor->rank).text,
            call, seconds(age_ns), wf_health_finding());
    struct wf_error for_peers = why;
    for_peers.cause = WF_REMOTE;
    if (expired)
        wf_monitor_fail(monitor, &why, &for_peers);
    else
        wf_log(WF_LOG_ALWAYS, monitor->rank, "%s; %s", why.what, why.advice);
}

void wf_patience_review(struct wf_monitor *monitor)
{
    for (int peer = 0; peer < monitor->ranks; peer++)
        if (is_awaited(monitor, peer)) {
            review_silence(monitor, peer);
            wf_path_review(monitor, peer);
        }
    int oldest = wf_waits_oldest(monitor);
    if (oldest >= 0)
        review_lateness(monitor, oldest);
    else if (!monitor->closed)
        review_driver_call(monitor);
}
