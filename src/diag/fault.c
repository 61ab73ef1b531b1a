/* diag/fault.c: the messages for a mismatch, and for a peer that has left. */
#include "diag/fault.h"

#include <inttypes.h>
#include <stdio.h>

struct text {
    char chars[160];
};

static struct text signature_text(const struct wf_signature *call)
{
    struct text text;
    char op[24] = "", root[24] = "";
    if (wf_kind_reduces(call->kind))
        snprintf(op, sizeof op, ", %s", wf_operator_name(call->op));
    if (wf_kind_has_root(call->kind))
        snprintf(root, sizeof root, ", root %u", call->root);
    if (wf_kind_is_collective(call->kind))
        snprintf(text.chars, sizeof text.chars, "%s(%" PRIu64 " x %s%s%s)",
                 wf_kind_name(call->kind), call->count, wf_type_name(call->type), op, root);
    else
        snprintf(text.chars, sizeof text.chars, "%s(%" PRIu64 " bytes)", wf_kind_name(call->kind),
                 call->count);
    return text;
}

/* "collective #812", or "a transfer"; with the communicator's name if it has one. */
static struct text place_text(const struct wf_monitor *monitor, const struct wf_fault *fault)
{
    struct text text;
    char call[40] = "a transfer";
    if (wf_kind_is_collective(fault->mine.kind))
        snprintf(call, sizeof call, "collective #%" PRIu64,
                 fault->call - (uint64_t)monitor->settings->first_call + 1);
    snprintf(text.chars, sizeof text.chars, "%s%s%s%s", call, monitor->name[0] ? " of \"" : "",
             monitor->name, monitor->name[0] ? "\"" : "");
    return text;
}

/* Of the peers that a collective lacks, those that left later may have left because of the first.
 */
static int first_to_leave(const struct wf_monitor *monitor, const struct wf_fault *fault)
{
    int first = fault->peer;
    for (int peer = 0; wf_kind_is_collective(fault->mine.kind) && peer < monitor->ranks; peer++) {
        const struct wf_wait *wait = wf_waits_find(monitor, peer);
        int order = wf_session_peer_order(monitor->session, peer);
        if (order && order < wf_session_peer_order(monitor->session, first) && wait &&
            wait->errand == wf_errand(fault->mine.kind, fault->call))
            first = peer;
    }
    return first;
}

void wf_fault_explain(const struct wf_monitor *monitor, const struct wf_fault *fault,
                      struct wf_error *error, struct wf_error *cause)
{
    if (fault->kind == WF_FAULT_MISMATCH) {
        wf_fail(error, WF_USAGE, fault->peer,
                "make the same calls, with the same sizes and in the same order, on every rank",
                "ranks disagree about %s: %s called %s, but %s called %s",
                place_text(monitor, fault).chars, wf_monitor_name_rank(monitor, monitor->rank).text,
                signature_text(&fault->mine).chars, wf_monitor_name_rank(monitor, fault->peer).text,
                signature_text(&fault->theirs).chars);
        *cause = *error;
        cause->cause = WF_REMOTE;
        return;
    }
    assert(fault->kind == WF_FAULT_PEER_GONE); /* A wait is stopped only by a stopped monitor. */
    *cause = wf_session_departure(monitor->session, first_to_leave(monitor, fault));
    wf_fail(error, WF_REMOTE, cause->rank, cause->advice, "%s, %s, cannot finish: %s",
            place_text(monitor, fault).chars, signature_text(&fault->mine).chars, cause->what);
}
