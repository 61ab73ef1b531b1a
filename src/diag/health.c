/* diag/health.c: running the quick checks, and keeping their finding. */
#include "diag/health.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "control/control.h"
#include "node/finding.h"

#define FRESH_NS (10 * WF_SECOND)
#define FORESIGHT_PATIENCE_NS (5 * WF_SECOND)

/* Guarded by the control lock; `root` belongs to the thread while it runs. */
static struct {
    bool running;
    bool foreseen; /* they ran before any trouble, and may have missed its cause */
    unsigned generation;
    uint64_t ended_ns;
    char root[sizeof((struct wf_settings *)0)->system_root];
    char finding[WF_FINDING_BYTES + 2];
} health;

static void *run(void *unused)
{
    char text[sizeof health.finding - 2];
    bool found = wf_node_finding(health.root, text, sizeof text);
    wf_control_lock();
    snprintf(health.finding, sizeof health.finding, "%s%s", found ? "; " : "", found ? text : "");
    health.ended_ns = wf_now_ns();
    health.running = false;
    wf_control_unlock();
    return unused;
}

static bool is_running(void)
{
    return health.running && health.generation == wf_control_generation();
}

static void start(const struct wf_settings *settings, bool foreseen)
{
    pthread_t thread;
    struct wf_error ignored;
    bool fresh = health.ended_ns && wf_now_ns() - health.ended_ns < FRESH_NS;
    if (is_running() || (fresh && (foreseen || !health.foreseen)))
        return;
    health.foreseen = foreseen;
    memcpy(health.root, settings->system_root, sizeof health.root);
    health.generation = wf_control_generation();
    health.running = wf_thread_start(&thread, "weft-health", run, NULL, &ignored) == WF_OK;
    if (health.running)
        pthread_detach(thread);
}

static void await_end(uint64_t patience_ns)
{
    for (uint64_t since_ns = wf_now_ns(); is_running() && wf_now_ns() - since_ns < patience_ns;)
        wf_control_pause();
}

void wf_health_check(const struct wf_settings *settings)
{
    start(settings, false);
}

const char *wf_health_finding(void)
{
    return health.finding;
}

bool wf_health_foresee(const struct wf_settings *settings, char *finding, size_t bytes)
{
    wf_control_lock();
    start(settings, true);
    await_end(FORESIGHT_PATIENCE_NS);
    bool found = health.finding[0] != '\0';
    if (found)
        snprintf(finding, bytes, "%s", health.finding + strlen("; "));
    wf_control_unlock();
    return found;
}

void wf_health_explain(const struct wf_settings *settings, struct wf_error *err)
{
    wf_control_lock();
    wf_health_check(settings);
    await_end(WF_SECOND);
    wf_fail(err, err->cause, err->rank, err->advice, "%s%s", err->what, health.finding);
    wf_control_unlock();
}
