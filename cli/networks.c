/* networks.c: opening each back end as the only rank of a job would. */
#include "networks.h"

#include <stdio.h>

#include "net/backend.h"
#include "probe.h"

#define LIMIT_MS 20000
#define SEGMENT_BYTES (64 * WF_KIB)

struct attempt {
    const struct wf_backend *backend;
    struct wf_settings settings;
    struct wf_network_fact fact;
    bool done;
};

static enum wf_cause open_backend(struct attempt *attempt, struct wf_error *err)
{
    static char segment[SEGMENT_BYTES];
    struct wf_net_request request = { .settings = &attempt->settings,
                                      .ranks = 1,
                                      .segment = segment,
                                      .first_offset = sizeof segment / 2,
                                      .segment_bytes = sizeof segment,
                                      .backlog_bytes = sizeof segment };
    struct wf_net *net = NULL;
    WF_TRY(wf_session_create((struct wf_session_observer){ 0 }, &request.session, err));
    struct wf_member self = wf_session_self(request.session);
    WF_TRY(wf_session_adopt(request.session, 0, 1, &self, err));
    snprintf(attempt->settings.net, sizeof attempt->settings.net, "auto");
    attempt->fact.automatic = attempt->backend->open(&request, false, &net, err) == WF_OK && net;
    snprintf(attempt->settings.net, sizeof attempt->settings.net, "%s", attempt->fact.name);
    if (!attempt->fact.automatic)
        WF_TRY(attempt->backend->open(&request, true, &net, err));
    if (!net)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, NULL, "this host has none");
    snprintf(attempt->fact.detail, sizeof attempt->fact.detail, "%s",
             net->name[0] ? net->name : attempt->backend->name);
    return WF_OK;
}

/* The child's end closes what it has opened. */
static void try_backend(void *data)
{
    struct attempt *attempt = data;
    struct wf_error err;
    attempt->fact.usable = open_backend(attempt, &err) == WF_OK;
    if (!attempt->fact.usable)
        snprintf(attempt->fact.detail, sizeof attempt->fact.detail, "%s", err.what);
    attempt->done = true;
}

int wf_networks_survey(const struct wf_settings *settings,
                       struct wf_network_fact facts[WF_MAX_NETWORKS])
{
    static struct attempt attempts[WF_MAX_NETWORKS];
    struct wf_probe probes[WF_MAX_NETWORKS];
    int count = 0;
    for (; count < WF_MAX_NETWORKS; count++) {
        struct attempt *attempt = &attempts[count];
        *attempt = (struct attempt){ .settings = *settings };
        if (!(attempt->backend = wf_net_candidate(count, &attempt->fact.name)))
            break;
        wf_probe_start(&probes[count], try_backend, attempt, sizeof *attempt, LIMIT_MS);
    }
    for (int i = 0; i < count; i++) {
        wf_probe_finish(&probes[i]);
        facts[i] = attempts[i].fact;
        if (!attempts[i].done)
            snprintf(facts[i].detail, sizeof facts[i].detail, "opening it %s",
                     probes[i].ending == WF_FROZE ? "did not end" : "crashed");
    }
    return count;
}
