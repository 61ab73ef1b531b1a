/* diag/paths.c: turning a stalled or cut connection into an error that names both ends. */
#include "diag/paths.h"

#include "base/clock.h"
#include "net/net.h"

/* For news that explains it better to come first: that the peer has left, or is silent altogether.
 */
#define GRACE_NS (3 * WF_SECOND)

static struct wf_path inspect(struct wf_monitor *monitor, int peer)
{
    struct wf_relay *relay = monitor->device_waits.relay;
    struct wf_path path = { 0 };
    if (monitor->net)
        path = monitor->proxy ? wf_proxy_inspect(monitor->proxy, peer)
                              : wf_net_inspect(monitor->net, peer);
    return relay ? wf_path_worse(path, wf_relay_inspect(relay, peer)) : path;
}

void wf_path_review(struct wf_monitor *monitor, int peer)
{
    if (!monitor->started || peer < 0 || peer >= monitor->ranks ||
        !wf_session_is_remote(monitor->session, peer) ||
        wf_session_peer_order(monitor->session, peer) ||
        atomic_load_explicit(&monitor->stopped, memory_order_relaxed))
        return;
    struct wf_path path = inspect(monitor, peer);
    uint64_t limit_ns = (uint64_t)monitor->settings->peer_timeout_ms * WF_MS;
    const struct wf_wait *wait = wf_waits_find(monitor, peer);
    struct wf_error why;
    if (wait && (wait->unanswered_ns || !wait->answer))
        return; /* Nothing shows that the peer runs. If that lasts, it is given up on. */
    if (path.cut_ns > GRACE_NS && path.why)
        wf_fail(&why, WF_REMOTE, peer, path.why->advice,
                "the connection between %s and %s has failed: %s",
                wf_monitor_name_rank(monitor, monitor->rank).text,
                wf_monitor_name_rank(monitor, peer).text, path.why->what);
    else if (path.cut_ns > GRACE_NS)
        wf_fail(&why, WF_REMOTE, peer, "look for a firewall or NAT that resets connections",
                "a data connection between %s and %s at %s has been cut, although both are running",
                wf_monitor_name_rank(monitor, monitor->rank).text,
                wf_monitor_name_rank(monitor, peer).text, path.address.text);
    else if (path.stalled_ns > limit_ns)
        wf_fail(&why, WF_REMOTE, peer,
                "compare the MTU of both hosts and of each switch between them, as with "
                "`ping -M do -s`; then look for a firewall",
                "small packets pass between %s and %s at %s, but data in packets of up to %u bytes "
                "has not been acknowledged for %.0f s, after %u retransmissions",
                wf_monitor_name_rank(monitor, monitor->rank).text,
                wf_monitor_name_rank(monitor, peer).text, path.address.text, path.packet_bytes,
                (double)path.stalled_ns / WF_SECOND, path.retransmissions);
    else
        return;
    wf_monitor_fail(monitor, &why, &why);
}
