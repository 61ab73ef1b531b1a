/* diag/collect.c: filling reports from monitors. */
#include "diag/collect.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/control.h"
#include "diag/monitor.h"
#include "driver/cuda.h"

#define SAMPLE_PATIENCE_NS (100 * WF_MS)
#define NEIGHBOURS 4
#define MOST_AWAITED 4
#define FIRST_DEPARTURES 8 /* The rest have mostly left for the same reason. */

static enum wf_rank_state state_of(const struct wf_monitor *monitor)
{
    if (monitor->closed)
        return WF_RANK_CLOSED;
    if (wf_monitor_is_revoked(monitor))
        return WF_RANK_REVOKED;
    if (monitor->failed)
        return WF_RANK_FAILED;
    if (!monitor->started)
        return wf_session_has_members(monitor->session) ? WF_RANK_CONNECTING : WF_RANK_JOINING;
    return atomic_load_explicit(&monitor->finalized, memory_order_relaxed) ? WF_RANK_FINALIZED
                                                                           : WF_RANK_READY;
}

static uint64_t waits_for(const struct wf_monitor *monitor, int peer)
{
    return monitor->started ? wf_load_relaxed(&wf_status_peer(monitor->status, peer)->waits) : 0;
}

/* The highest count of waits that is not among the few highest. */
static uint64_t common_wait_count(const struct wf_monitor *monitor)
{
    uint64_t highest[MOST_AWAITED + 1] = { 0 };
    for (int peer = 0; peer < monitor->ranks; peer++) {
        uint64_t count = waits_for(monitor, peer);
        for (size_t i = 0; i < WF_LENGTH(highest); i++) {
            uint64_t lower = wf_min(count, highest[i]);
            highest[i] = wf_max(count, highest[i]);
            count = lower;
        }
    }
    return highest[MOST_AWAITED];
}

static struct wf_report_peer describe_peer(const struct wf_monitor *monitor, int rank)
{
    const struct wf_member *member = wf_session_member(monitor->session, rank);
    const struct wf_wait *wait = wf_waits_find(monitor, rank);
    struct wf_report_peer peer = { .rank = rank,
                                   .pid = member->pid,
                                   .state = wf_session_peer_state(monitor->session, rank),
                                   .order = wf_session_peer_order(monitor->session, rank),
                                   .waits = waits_for(monitor, rank) };
    snprintf(peer.host, sizeof peer.host, "%s", member->host);
    if (peer.order && peer.order <= FIRST_DEPARTURES)
        peer.why = wf_session_departure(monitor->session, rank);
    if (wait && (monitor->failed || wf_waits_find_current(monitor, rank)))
        peer.wait = wf_wait_describe(monitor, wait);
    if (wf_session_is_remote(monitor->session, rank))
        peer.remote =
            wait && wait->unanswered_ns && wf_control_elapsed_ns(wait->unanswered_ns) > WF_SECOND
                ? WF_REMOTE_SILENT
                : WF_REMOTE_ANSWERING;
    return peer;
}

/* A rank that has only stopped still answers for itself. */
static bool departure_matters(const struct wf_monitor *monitor, int rank)
{
    int order = wf_session_peer_order(monitor->session, rank);
    return order && (order <= FIRST_DEPARTURES ||
                     wf_session_peer_state(monitor->session, rank) == WF_PEER_GONE);
}

static bool add_peers(const struct wf_monitor *monitor, struct wf_report *report)
{
    uint64_t common = common_wait_count(monitor);
    for (int rank = 0; rank < monitor->ranks; rank++) {
        int distance = (rank - monitor->rank + monitor->ranks) % monitor->ranks;
        if (distance == 0 ||
            (distance > NEIGHBOURS && !wf_waits_find(monitor, rank) &&
             !departure_matters(monitor, rank) && waits_for(monitor, rank) <= common))
            continue;
        if (!WF_ARRAY_RESERVE(report->peers, 1))
            return false;
        struct wf_report_peer peer = describe_peer(monitor, rank);
        report->peers.items[report->peers.count++] = peer;
        if (peer.wait.number > 0 && (int64_t)peer.wait.number - 1 > report->completed)
            report->completed = (int64_t)peer.wait.number - 1;
    }
    return true;
}

static void add_calls(const struct wf_monitor *monitor, struct wf_report *report)
{
    const struct wf_calls *calls = &monitor->calls;
    uint64_t issued = wf_load_relaxed(&calls->issued);
    bool on_gpu = monitor->started && !monitor->sleeper;
    report->completed =
        on_gpu ? monitor->gpu_completed : (int64_t)wf_load_relaxed(&calls->completed);
    report->launched = (int64_t)wf_load_relaxed(&calls->launched);
    if (report->launched < report->completed)
        report->launched = report->completed;
    report->graphs = wf_load_relaxed(&calls->graphs);
    report->actor = wf_load_relaxed(&calls->actor);
    report->idle_ns =
        monitor->waits.active_ns ? wf_control_elapsed_ns(monitor->waits.active_ns) : 0;
    for (int kind = 0; kind < WF_CALL_KINDS; kind++)
        report->counts[kind] = wf_load_relaxed(&calls->counts[kind]);
    for (uint64_t i = issued - wf_min(issued, WF_RECENT_CALLS); i < issued; i++) {
        const struct wf_noted_call *entry = &calls->recent[i % WF_RECENT_CALLS];
        struct wf_header header = { .count = wf_load_relaxed(&entry->count),
                                    .call = wf_load_relaxed(&entry->call) };
        uint64_t number = wf_load_relaxed(&entry->number);
        report->recent[report->recent_count++] =
            (struct wf_report_call){ wf_header_signature(&header),
                                     number == WF_CAPTURED ? 0 : number, number == WF_CAPTURED };
    }
}

static bool describe(const struct wf_monitor *monitor, struct wf_report *report)
{
    const char *step = wf_session_gathering(monitor->session, WF_ANY_PEER).step;
    if (!step)
        step = atomic_load_explicit(&monitor->step, memory_order_relaxed);
    *report = (struct wf_report){
        .comm = monitor->label,
        .rank = monitor->rank,
        .ranks = monitor->ranks,
        .pid = getpid(),
        .device = atomic_load_explicit(&monitor->device, memory_order_relaxed),
        .state = state_of(monitor),
    };
    const char *driver_call = wf_waits_driver_call(monitor, &report->driver_call_ns);
    if (monitor->started && !monitor->sleeper)
        report->driver_version = wf_cu.version;
    if (monitor->failed) {
        report->error = monitor->error;
        report->error_ns = wf_now_ns() - monitor->failed_ns;
    }
    if (report->error.cause != WF_OK && report->error.rank == WF_THIS_RANK)
        report->error.rank = monitor->rank;
    wf_host_name(report->host);
    snprintf(report->name, sizeof report->name, "%s", monitor->name);
    snprintf(report->step, sizeof report->step, "%s", step ? step : "");
    snprintf(report->driver_call, sizeof report->driver_call, "%s", driver_call ? driver_call : "");
    add_calls(monitor, report);
    return !wf_session_has_members(monitor->session) || add_peers(monitor, report);
}

enum wf_cause wf_reports_collect_locked(struct wf_reports *out, struct wf_error *err)
{
    *out = (struct wf_reports){ 0 };
    for (const struct wf_monitor *monitor = wf_monitors(); monitor; monitor = monitor->next) {
        if (monitor->ranks > 0 && (!WF_ARRAY_RESERVE(out->ranks, 1) ||
                                   !describe(monitor, &out->ranks.items[out->ranks.count++]))) {
            wf_reports_destroy(out);
            return wf_fail_memory(err, "a report");
        }
    }
    return WF_OK;
}

static bool any_is_sampling(void)
{
    const struct wf_monitor *monitor = wf_monitors();
    while (monitor && (!monitor->sampling || monitor->closed))
        monitor = monitor->next;
    return monitor != NULL;
}

enum wf_cause wf_reports_collect(struct wf_reports *out, struct wf_error *err)
{
    wf_control_lock();
    for (struct wf_monitor *monitor = wf_monitors(); monitor; monitor = monitor->next) {
        if (monitor->started && !monitor->sleeper && !monitor->sampling) {
            monitor->gpu_completed = WF_UNKNOWN;
            monitor->sampling = monitor->sample(monitor);
        }
    }
    for (uint64_t since_ns = wf_now_ns();
         any_is_sampling() && wf_now_ns() - since_ns < SAMPLE_PATIENCE_NS;)
        wf_control_pause();
    enum wf_cause cause = wf_reports_collect_locked(out, err);
    for (struct wf_monitor *monitor = wf_monitors(); monitor; monitor = monitor->next)
        monitor->gpu_completed = WF_UNKNOWN; /* It would be stale in a dump. */
    wf_control_unlock();
    return cause;
}
