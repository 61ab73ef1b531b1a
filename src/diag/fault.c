/* diag/fault.c: the messages for a mismatch, and for a peer that has left. */
#include "diag/fault.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "diag/ending.h"
#include "plan/tuning.h"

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
    else if (call->kind == WF_WAIT_SIGNAL)
        snprintf(text.chars, sizeof text.chars, "%s", wf_kind_name(call->kind));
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

/* Of the peers that a collective has waited for, those that left later may have left because of the
 * first. */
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

/* A first that left by its own choice may have done its part since that wait. Then the peer that is
 * surely lacking is named too, unless it has blamed the first. */
static struct wf_error explain_departures(const struct wf_monitor *monitor,
                                          const struct wf_fault *fault)
{
    int first = first_to_leave(monitor, fault);
    struct wf_error both, earlier = wf_session_departure(monitor->session, first);
    struct wf_error later = wf_session_departure(monitor->session, fault->peer);
    if (!wf_ending_was_voluntary(&earlier) || strstr(later.what, earlier.what))
        return earlier;
    wf_fail(&both, earlier.cause, earlier.rank, earlier.advice, "%s, and then %s", earlier.what,
            later.what);
    return both;
}

static struct text tuning_text(uint8_t tuning)
{
    struct text text = { "Weft's own choice" };
    enum wf_method method = wf_tuning_method(tuning);
    unsigned channels = wf_tuning_channels(tuning);
    if (wf_method_is_flat(method))
        snprintf(text.chars, sizeof text.chars, "\"%s\" on %u channel%s", wf_method_name(method),
                 channels, channels > 1 ? "s" : "");
    else if (tuning)
        snprintf(text.chars, sizeof text.chars, "\"%s\"", wf_method_name(method));
    return text;
}

static bool differs_only_in_tuning(const struct wf_fault *fault)
{
    struct wf_signature retuned = fault->theirs;
    retuned.tuning = fault->mine.tuning;
    struct wf_header a = wf_header_make(&fault->mine), b = wf_header_make(&retuned);
    return wf_headers_agree(&a, &b);
}

static void explain_mismatch(const struct wf_monitor *monitor, const struct wf_fault *fault,
                             struct wf_error *error)
{
    struct wf_rank_name me = wf_monitor_name_rank(monitor, monitor->rank);
    struct wf_rank_name peer = wf_monitor_name_rank(monitor, fault->peer);
    if (differs_only_in_tuning(fault))
        wf_fail(error, WF_USAGE, fault->peer,
                "give every rank the same tuner plugin and configuration, or set "
                "NCCL_TUNER_PLUGIN=none",
                "ranks disagree about how to run %s, %s: %s took %s, but %s took %s",
                place_text(monitor, fault).chars, signature_text(&fault->mine).chars, me.text,
                tuning_text(fault->mine.tuning).chars, peer.text,
                tuning_text(fault->theirs.tuning).chars);
    else
        wf_fail(error, WF_USAGE, fault->peer,
                "make the same calls, with the same sizes and in the same order, on every rank",
                "ranks disagree about %s: %s called %s, but %s called %s",
                place_text(monitor, fault).chars, me.text, signature_text(&fault->mine).chars,
                peer.text, signature_text(&fault->theirs).chars);
}

void wf_fault_explain(const struct wf_monitor *monitor, const struct wf_fault *fault,
                      struct wf_error *error, struct wf_error *cause)
{
    if (fault->kind == WF_FAULT_MISMATCH) {
        explain_mismatch(monitor, fault, error);
        *cause = *error;
        cause->cause = WF_REMOTE;
        return;
    }
    assert(fault->kind == WF_FAULT_PEER_GONE); /* A wait is stopped only by a stopped monitor. */
    *cause = explain_departures(monitor, fault);
    wf_fail(error, WF_REMOTE, cause->rank, cause->advice, "%s, %s, cannot finish: %s",
            place_text(monitor, fault).chars, signature_text(&fault->mine).chars, cause->what);
}
