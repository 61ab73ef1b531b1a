/* diag/monitor.c: a rank's life as the control thread sees it, and its one error. */
#include "diag/monitor.h"

#include <string.h>

#include "base/clock.h"
#include "control/control.h"
#include "cpu/engine.h"
#include "diag/answers.h"
#include "diag/collect.h"
#include "diag/cycles.h"
#include "diag/dump.h"
#include "diag/ending.h"
#include "diag/fault.h"
#include "diag/health.h"
#include "diag/ports.h"

static struct wf_monitor *monitors;
static unsigned monitors_generation;

struct wf_monitor *wf_monitors(void)
{
    if (monitors_generation != wf_control_generation())
        monitors = NULL;
    monitors_generation = wf_control_generation();
    return monitors;
}

struct wf_rank_name wf_monitor_name_rank(const struct wf_monitor *monitor, int rank)
{
    struct wf_member self = wf_member_self(&(struct wf_address){ 0 });
    return wf_member_name(rank == monitor->rank ? &self : wf_session_member(monitor->session, rank),
                          rank);
}

static void dump(struct wf_monitor *monitor)
{
    struct wf_reports reports;
    struct wf_error ignored;
    monitor->dumped = true;
    if (monitor->settings->dump_dir[0] && wf_reports_collect_locked(&reports, &ignored) == WF_OK)
        wf_dump_start(monitor->settings->dump_dir, &reports);
}

static void stop_work(struct wf_monitor *monitor, bool release)
{
    atomic_store_explicit(&monitor->stopped, true, memory_order_relaxed);
    if (!monitor->started)
        return;
    wf_store_relaxed(&monitor->status->failed, 1);
    wf_gate_watch_release(&monitor->gate_watch);
    if (monitor->proxy)
        wf_proxy_hang_up(monitor->proxy);
    else if (monitor->net)
        wf_net_hang_up(monitor->net);
    wf_device_waits_stop(monitor, release);
    if (release)
        wf_store_relaxed(&monitor->status->released, 1);
    if (monitor->sleeper)
        wf_cpu_wake(monitor->sleeper, monitor->rank);
}

static bool is_stopped(const struct wf_monitor *monitor)
{
    return atomic_load_explicit(&monitor->stopped, memory_order_relaxed);
}

void wf_monitor_fail(struct wf_monitor *monitor, const struct wf_error *error,
                     const struct wf_error *cause)
{
    if (is_stopped(monitor))
        return;
    monitor->error = *error;
    monitor->failed = true;
    monitor->failed_ns = wf_now_ns();
    stop_work(monitor, monitor->settings->on_error == WF_ON_ERROR_RELEASE);
    if (monitor->started)
        wf_session_stop(monitor->session, cause);
    else
        wf_session_leave_locked(monitor->session, cause);
    wf_log_error(WF_LOG_ALWAYS, monitor->ranks > 0 ? monitor->rank : WF_THIS_RANK, error);
    wf_ending_note_failure(cause);
    if (monitor->started && !monitor->sleeper)
        wf_ending_go_first();
    dump(monitor);
}

void wf_monitor_take_fault(struct wf_monitor *monitor)
{
    struct wf_error error, cause;
    wf_device_waits_review(monitor);
    /* Acquire: pairs with wf_status_raise; brings the fault. */
    if (is_stopped(monitor) || !monitor->started || !wf_load_acquire(&monitor->status->raised))
        return;
    wf_waits_refresh(monitor);
    wf_fault_explain(monitor, &monitor->status->fault, &error, &cause);
    wf_monitor_fail(monitor, &error, &cause);
}

static void on_departure(void *context, int peer)
{
    struct wf_monitor *monitor = context;
    if (!monitor->started)
        return;
    if (monitor->proxy && wf_net_is_remote(monitor->net, peer))
        wf_proxy_see_off(monitor->proxy, peer);
    else
        wf_status_depart(monitor->status, peer);
    wf_gate_watch_release(&monitor->gate_watch);
    if (monitor->sleeper)
        wf_cpu_wake(monitor->sleeper, monitor->rank);
    else
        wf_control_hurry(); /* A kernel cannot ring when it gives up. */
    /* The rank that the others gave up waiting for may never make another call. */
    if (!monitor->dumped && wf_session_peer_state(monitor->session, peer) == WF_PEER_STOPPED)
        dump(monitor);
}

static void on_eviction(void *context, const struct wf_error *why)
{
    struct wf_monitor *monitor = context;
    struct wf_error error;
    wf_fail(&error, WF_REMOTE, monitor->rank,
            "end this rank, and raise WEFT_PEER_TIMEOUT if such pauses are expected",
            "the other ranks have given up on this one: %s", why->what);
    if (is_stopped(monitor) && !monitor->closed && !monitor->evicted) /* Its recovery ends too. */
        wf_log_error(WF_LOG_ALWAYS, monitor->rank, &error);
    monitor->evicted = true;
    wf_monitor_fail(monitor, &error, why);
    wf_session_leave_locked(monitor->session, &error);
}

static void on_cut_off(void *context, const struct wf_error *why)
{
    struct wf_monitor *monitor = context;
    wf_monitor_fail(monitor, why, why);
    wf_session_leave_locked(monitor->session, why);
}

static void on_message(void *context, struct wf_message *message)
{
    struct wf_monitor *monitor = context;
    if (message->frame.type == WF_MESSAGE_QUESTION)
        wf_answer_question(monitor, message);
    else if (message->frame.type == WF_MESSAGE_ANSWER)
        wf_waits_hear(monitor, message);
    else if (message->frame.type == WF_MESSAGE_PROBE)
        wf_cycle_pass_on(monitor, message);
    if (message->frame.type == WF_MESSAGE_VISIT && message->frame.has_fd == WF_FD_IS_THE_SOCKET) {
        wf_ports_take_visitor(message->fd);
        message->fd = -1;
    }
    wf_message_destroy(message);
}

static void leave_if_due(struct wf_monitor *monitor, bool after_call)
{
    /* Acquire: pairs with the end of a call on the CPU; brings its stores. */
    if (monitor->leaving && !(after_call && wf_load_acquire(&monitor->calls.running)))
        wf_session_leave_locked(monitor->session, &monitor->farewell);
}

static void seek_hosts(struct wf_monitor *monitor)
{
    if (monitor->sought_hosts || !wf_session_has_members(monitor->session))
        return;
    monitor->sought_hosts = true;
    int peer = 0;
    while (peer < monitor->ranks && !wf_session_is_remote(monitor->session, peer))
        peer++;
    if (peer < monitor->ranks)
        wf_ports_offer_referrals();
}

static void on_tick(void *context, uint64_t now_ns)
{
    struct wf_monitor *monitor = context;
    wf_monitor_take_fault(monitor);
    leave_if_due(monitor, true);
    seek_hosts(monitor);
    if (monitor->started)
        wf_gate_watch_tick(&monitor->gate_watch, now_ns);
    wf_waits_tick(monitor, now_ns);
    wf_ending_tick(monitor);
}

enum wf_cause wf_monitor_open(struct wf_monitor *monitor, int rank, int ranks, uint64_t label,
                              struct wf_error *err)
{
    struct wf_session_observer observer = { monitor,    on_departure, on_eviction,
                                            on_message, on_tick,      on_cut_off };
    monitor->rank = rank;
    monitor->ranks = ranks;
    monitor->label = label;
    monitor->gpu_completed = WF_UNKNOWN;
    wf_ending_prepare();
    WF_TRY(wf_session_create(observer, &monitor->session, err));
    wf_control_lock();
    monitor->next = wf_monitors();
    monitors = monitor;
    wf_control_unlock();
    wf_ports_retain(monitor->settings);
    return WF_OK;
}

void wf_monitor_close(struct wf_monitor *monitor)
{
    if (!monitor->session)
        return;
    wf_control_lock();
    leave_if_due(monitor, false);
    struct wf_monitor **at = &monitors;
    while (*at != monitor)
        at = &(*at)->next;
    *at = monitor->next;
    struct wf_net *net = monitor->net;
    struct wf_proxy *proxy = monitor->proxy;
    struct wf_relay *relay = monitor->device_waits.relay;
    monitor->net = NULL;
    monitor->proxy = NULL;
    monitor->device_waits = (struct wf_device_waits){ 0 };
    wf_control_unlock();
    wf_relay_destroy(relay);
    wf_proxy_destroy(proxy);
    wf_net_destroy(net);
    wf_ports_release();
    wf_session_destroy(monitor->session);
    wf_waits_destroy(monitor);
}

enum wf_cause wf_monitor_join(struct wf_monitor *monitor, const struct wf_id *id,
                              struct wf_error *err)
{
    wf_control_lock();
    monitor->label = id->root.label;
    wf_control_unlock();
    return wf_session_join(monitor->session, id, monitor->rank, monitor->ranks,
                           (uint64_t)monitor->settings->init_timeout_ms, err);
}

enum wf_cause wf_monitor_adopt(struct wf_monitor *monitor, int rank, int ranks,
                               const struct wf_member *members, struct wf_error *err)
{
    wf_control_lock();
    monitor->rank = rank;
    monitor->ranks = ranks;
    monitor->label = members[0].address.label;
    wf_control_unlock();
    return wf_session_adopt(monitor->session, rank, ranks, members, err);
}

void wf_monitor_connect(struct wf_monitor *monitor, struct wf_net *net)
{
    wf_control_lock();
    monitor->net = net;
    wf_control_unlock();
}

static void replay_departures(struct wf_monitor *monitor)
{
    for (int peer = 0; peer < monitor->ranks; peer++)
        if (wf_session_peer_order(monitor->session, peer))
            on_departure(monitor, peer);
}

enum wf_cause wf_monitor_start(struct wf_monitor *monitor, struct wf_error *err)
{
    wf_control_lock();
    enum wf_cause cause = monitor->error.cause;
    if (cause == WF_OK) {
        monitor->started = true;
        wf_monitor_set_step(monitor, NULL);
        wf_session_settle(monitor->session);
        seek_hosts(monitor);
        replay_departures(monitor);
        wf_ending_forget_failure();
    } else {
        *err = monitor->error;
    }
    wf_control_unlock();
    return cause;
}

static void describe_revocation(struct wf_error *err)
{
    wf_fail(err, WF_USAGE, WF_THIS_RANK, "split, shrink, destroy or abort it",
            "the communicator has been revoked");
}

enum wf_cause wf_monitor_read_error(struct wf_monitor *monitor, struct wf_error *err)
{
    wf_control_lock();
    wf_monitor_take_fault(monitor);
    monitor->error_read = true;
    if (wf_monitor_is_revoked(monitor))
        describe_revocation(err);
    else
        *err = monitor->error;
    wf_control_unlock();
    return err->cause;
}

void wf_monitor_abandon(struct wf_monitor *monitor, struct wf_error *err)
{
    if (err->cause == WF_CUDA && err->rank == WF_THIS_RANK)
        wf_health_explain(monitor->settings, err);
    wf_control_lock();
    if (is_stopped(monitor))
        *err = monitor->error;
    wf_monitor_fail(monitor, err, err);
    wf_control_unlock();
    wf_session_abandon(monitor->session, err);
    wf_dump_settle();
}

void wf_monitor_log(struct wf_monitor *monitor, const struct wf_error *err)
{
    wf_control_lock();
    bool own_doing =
        monitor->closed || (wf_monitor_is_revoked(monitor) && err->rank == monitor->rank);
    if (!own_doing && strcmp(err->what, monitor->error.what) != 0)
        wf_log_error(WF_LOG_ALWAYS, monitor->rank, err);
    if (!own_doing && err->cause == WF_REMOTE)
        wf_ending_note_failure(err);
    wf_control_unlock();
}

void wf_monitor_revoke(struct wf_monitor *monitor)
{
    struct wf_error why;
    wf_control_lock();
    wf_monitor_take_fault(monitor);
    wf_ending_describe(monitor, WF_REVOKED,
                       "revoke it on every rank, and then shrink, split or destroy it", &why);
    atomic_store_explicit(&monitor->revoked, true, memory_order_relaxed);
    stop_work(monitor, true);
    wf_session_stop(monitor->session, &why);
    wf_control_unlock();
}

void wf_monitor_halt(struct wf_monitor *monitor, const char *done, const char *advice)
{
    wf_control_lock();
    wf_monitor_take_fault(monitor);
    if (!monitor->closed)
        wf_ending_describe(monitor, done, advice, &monitor->farewell);
    if (monitor->error.cause == WF_OK)
        monitor->error = monitor->farewell;
    monitor->closed = true;
    stop_work(monitor, true);
    wf_control_unlock();
}

void wf_monitor_leave(struct wf_monitor *monitor, bool after_call)
{
    wf_control_lock();
    monitor->leaving = true;
    leave_if_due(monitor, after_call);
    wf_control_unlock();
    wf_dump_settle();
}

void wf_monitor_sampled(struct wf_monitor *monitor, int64_t completed)
{
    wf_control_lock();
    monitor->gpu_completed = completed;
    monitor->sampling = false;
    wf_control_unlock();
}

void wf_monitor_find_gone(struct wf_monitor *monitor, bool *gone)
{
    wf_control_lock();
    for (int peer = 0; peer < monitor->ranks; peer++)
        gone[peer] = wf_session_peer_state(monitor->session, peer) == WF_PEER_GONE;
    wf_control_unlock();
}
