/* net/verbs_blame.c: what to tell the user about a lane that has failed. */
#include <stdio.h>

#include "base/clock.h"
#include "net/verbs_state.h"

struct end_text {
    char text[160];
};

static struct end_text describe(const struct wf_verbs_end *end, int rank)
{
    struct end_text out;
    char lid[16] = "";
    if (end->lid)
        snprintf(lid, sizeof lid, "LID %u, ", end->lid);
    snprintf(out.text, sizeof out.text, "%s of rank %d (%sGID %u is %s)", end->name, rank, lid,
             end->gid_index, wf_gid_text(&end->gid).text);
    return out;
}

static const char *advice_on_addresses(const struct wf_verbs *verbs)
{
    return verbs->card.infiniband
               ? "check that both ports are in one subnet and partition; choose ports with "
                 "NCCL_IB_HCA, or set NCCL_CROSS_NIC=0 if the rails do not meet"
               : "check that the addresses reach each other on UDP port 4791; choose others with "
                 "NCCL_IB_HCA or NCCL_IB_GID_INDEX, or set NCCL_CROSS_NIC=0 if the rails do not "
                 "meet";
}

/* Without `advice`, the two ends are taken not to reach each other at all. */
struct wf_error wf_verbs_blame(const struct wf_verbs *verbs, const struct wf_verbs_link *link,
                               int index, const char *what, const char *advice)
{
    const struct wf_verbs_lane *lane = &link->lanes[index];
    struct ibv_port_attr port;
    struct wf_error why;
    bool down = wf_verbs_query_port(lane->rail, &port) && port.state != IBV_PORT_ACTIVE;
    if (down)
        advice = "check the cable and the switch's port, with `ibstat` and `dmesg`";
    wf_fail(&why, WF_REMOTE, link->peer, advice ? advice : advice_on_addresses(verbs),
            "from %s%s to %s, %s", describe(&lane->mine, verbs->net.request.rank).text,
            down ? ", which has gone down," : "", describe(&lane->theirs, link->peer).text, what);
    return why;
}

/* A test write follows a mark, so at the start a proven lane has carried just a small packet. */
struct wf_error wf_verbs_blame_send(const struct wf_verbs *verbs, const struct wf_verbs_link *link,
                                    int index, enum ibv_wc_status status)
{
    const struct wf_verbs_lane *lane = &link->lanes[index];
    char how[80], what[200];
    if (status == IBV_WC_SUCCESS)
        snprintf(how, sizeof how, "for %.1f s", (double)verbs->patience_ns / WF_SECOND);
    else
        snprintf(how, sizeof how, "(%s)", wf_ibv.wc_status_str(status));
    if (status == IBV_WC_REM_ACCESS_ERR)
        return wf_verbs_blame(verbs, link, index,
                              "a write lay outside the receiver's memory, and was refused",
                              WF_RELEASE_ADVICE);
    if (status != IBV_WC_SUCCESS && status != IBV_WC_RETRY_EXC_ERR) {
        snprintf(what, sizeof what, "a send failed %s", how);
        return wf_verbs_blame(verbs, link, index, what,
                              "look for the adapter's errors in `dmesg` on both hosts");
    }
    if (!lane->proven) {
        snprintf(what, sizeof what, "nothing has been acknowledged %s", how);
        return wf_verbs_blame(verbs, link, index, what, NULL);
    }
    if (link->trial) {
        snprintf(what, sizeof what,
                 "small packets pass, but one of %d bytes has not been acknowledged %s",
                 128 << wf_min(lane->mine.mtu, lane->theirs.mtu), how);
        return wf_verbs_blame(verbs, link, index, what,
                              "compare the MTU of both ports and of each switch between them");
    }
    snprintf(what, sizeof what, "packets are no longer acknowledged %s", how);
    return wf_verbs_blame(verbs, link, index, what,
                          "look for a link that flaps, a smaller MTU on the way, or congestion "
                          "without flow control (NCCL_IB_TC); on a large fabric, raise "
                          "NCCL_IB_TIMEOUT");
}
