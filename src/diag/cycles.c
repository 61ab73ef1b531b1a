/* diag/cycles.c: sending probes, passing them on, and reporting one that returns. */
#include "diag/cycles.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "control/control.h"
#include "diag/answers.h"

#define PROBE_NS (5 * WF_SECOND)
#define OLD_WAIT_NS (2 * WF_SECOND) /* younger ones may just be a call in progress */
#define SHOWN_WAITS 4

struct probe {
    uint64_t origin;
    uint64_t mark; /* a key from the latest power of two of waits: ends a probe that came in from
                      outside a cycle, and would go round it for ever */
    uint32_t waits;
    char path[700];
};

static uint64_t key_of(const struct wf_monitor *monitor)
{
    return (monitor->label + (uint64_t)monitor->rank) * 0x9e3779b97f4a7c15U;
}

static uint64_t age_of(const struct wf_monitor *monitor, int peer)
{
    return wf_control_elapsed_ns(wf_waits_find(monitor, peer)->since_ns);
}

static bool can_be_in_cycle(const struct wf_monitor *monitor, int peer)
{
    return !wf_wait_is_for_any(wf_waits_find(monitor, peer));
}

static void send_along(struct wf_monitor *monitor, int peer, struct probe *probe)
{
    size_t length = strlen(probe->path);
    if (probe->waits <= SHOWN_WAITS)
        snprintf(probe->path + length, sizeof probe->path - length, "%s", length ? "; " : "");
    length = strlen(probe->path);
    if (probe->waits < SHOWN_WAITS)
        snprintf(probe->path + length, sizeof probe->path - length, "%s waits for rank %d %s",
                 wf_monitor_name_rank(monitor, monitor->rank).text, peer,
                 wf_wait_text(monitor, wf_waits_find(monitor, peer)).text);
    if ((probe->waits & (probe->waits - 1)) == 0)
        probe->mark = key_of(monitor);
    probe->waits++;
    wf_session_send(monitor->session, peer, WF_MESSAGE_PROBE, probe, sizeof *probe);
}

void wf_cycle_look(struct wf_monitor *monitor, uint64_t now_ns)
{
    struct wf_waits *waits = &monitor->waits;
    int peer = wf_waits_oldest(monitor);
    if (peer < 0 || !can_be_in_cycle(monitor, peer))
        return;
    if (age_of(monitor, peer) < PROBE_NS) {
        waits->cycle_logged = false;
    } else if (!waits->cycle_logged && now_ns - waits->probed_ns >= PROBE_NS) {
        waits->probed_ns = now_ns;
        send_along(monitor, peer, &(struct probe){ .origin = key_of(monitor) });
    }
}

static void report(struct wf_monitor *monitor, const struct probe *probe)
{
    char more[40] = "";
    if (probe->waits > SHOWN_WAITS)
        snprintf(more, sizeof more, "and %u more", probe->waits - SHOWN_WAITS);
    if (!monitor->waits.cycle_logged)
        wf_log(
            WF_LOG_ALWAYS, monitor->rank,
            "ranks wait for each other in a cycle: %s%s. Unless another thread or stream breaks "
            "it, this is a deadlock: make calls in the same order on every rank, and group sends "
            "with receives",
            probe->path, more);
    monitor->waits.cycle_logged = true;
}

void wf_cycle_pass_on(struct wf_monitor *monitor, const struct wf_message *message)
{
    struct probe probe;
    int peer;
    struct wf_monitor *holdup = wf_find_holdup(monitor, &peer);
    if (message->frame.bytes != sizeof probe || !holdup || age_of(holdup, peer) < OLD_WAIT_NS ||
        !can_be_in_cycle(holdup, peer))
        return;
    memcpy(&probe, message->body, sizeof probe);
    probe.path[sizeof probe.path - 1] = '\0';
    if (key_of(holdup) == probe.origin)
        report(holdup, &probe);
    else if (key_of(holdup) > probe.origin && key_of(holdup) != probe.mark)
        send_along(holdup, peer, &probe);
}
