/* diag/waits.c: scanning a rank's waits, and questioning the peers that they are for. */
#include "diag/waits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "control/control.h"
#include "diag/cycles.h"
#include "diag/monitor.h"
#include "diag/patience.h"

#define SCAN_NS (250 * WF_MS)
#define FRESH_NS (600 * WF_MS)          /* a wait that has not shown itself for so long is over */
#define FIRST_QUESTION_NS (2 * SCAN_NS) /* by then the peer has scanned its own waits */
#define QUESTION_NS WF_SECOND
#define REMINDER_NS (4 * WF_SECOND) /* in case a question or its answer was lost */
#define QUESTIONS_A_SCAN 16
#define COST_OF_A_DIAL 4 /* in questions */

static void end_wait(struct wf_wait *wait)
{
    free(wait->answer);
    *wait = (struct wf_wait){ 0 };
}

void wf_waits_destroy(struct wf_monitor *monitor)
{
    for (int peer = 0; monitor->waits.peers && peer < monitor->ranks; peer++)
        end_wait(&monitor->waits.peers[peer]);
    free(monitor->waits.peers);
}

/* The page gives an age by the waiter's clock, so the start is known only to within a scan. */
static void see(struct wf_wait *wait, struct wf_wait seen)
{
    if (wait->since_ns && wait->gathering.since_ns == seen.gathering.since_ns &&
        seen.since_ns < wait->seen_ns) {
        wait->errand = seen.errand; /* A send and a receive may take turns on the page. */
        wait->seen_ns = seen.seen_ns;
        return;
    }
    end_wait(wait);
    *wait = seen;
}

static void refresh_peer(struct wf_monitor *monitor, int peer, uint64_t now_ns)
{
    struct wf_wait *wait = &monitor->waits.peers[peer];
    struct wf_wait seen = { .seen_ns = now_ns,
                            .gathering = wf_session_gathering(monitor->session, peer) };
    bool working =
        monitor->started && !atomic_load_explicit(&monitor->stopped, memory_order_relaxed);
    struct wf_peer_status *entry = working ? wf_status_peer(monitor->status, peer) : NULL;
    uint64_t age_ns = entry ? wf_load_relaxed(&entry->awaited_ns) : 0, errand = 0;
    if (age_ns > 0) {
        wf_store_relaxed(&entry->awaited_ns, 0);
        errand = wf_load_relaxed(&entry->awaited_in);
    } else if (working) {
        age_ns = wf_device_waits_take(monitor, peer, &errand);
    }
    if (seen.gathering.step) {
        seen.since_ns = seen.gathering.since_ns;
        see(wait, seen);
    } else if (age_ns > 0) {
        seen.since_ns = now_ns - wf_min(age_ns, now_ns - 1);
        seen.errand = errand;
        see(wait, seen);
    } else if (wait->since_ns && (!monitor->failed || wf_monitor_is_revoked(monitor)) &&
               (wait->gathering.step || !working || now_ns - wait->seen_ns > FRESH_NS)) {
        end_wait(wait);
    }
}

void wf_waits_refresh(struct wf_monitor *monitor)
{
    struct wf_waits *waits = &monitor->waits;
    uint64_t now_ns = wf_now_ns();
    if (!waits->peers && wf_session_has_members(monitor->session))
        waits->peers = calloc((size_t)monitor->ranks, sizeof *waits->peers);
    wf_device_waits_scan(monitor);
    for (int peer = 0; waits->peers && peer < monitor->ranks; peer++)
        if (peer != monitor->rank)
            refresh_peer(monitor, peer, now_ns);
}

const struct wf_wait *wf_waits_find(const struct wf_monitor *monitor, int peer)
{
    const struct wf_wait *peers = monitor->waits.peers;
    return peers && peers[peer].since_ns ? &peers[peer] : NULL;
}

const struct wf_wait *wf_waits_find_current(const struct wf_monitor *monitor, int peer)
{
    const struct wf_wait *wait = wf_waits_find(monitor, peer);
    if (!wait || wait->seen_ns < monitor->waits.scanned_ns ||
        wf_session_peer_state(monitor->session, peer) == WF_PEER_GONE)
        return NULL;
    return wait;
}

uint64_t wf_wait_silence_ns(const struct wf_wait *wait)
{
    return wait->unanswered_ns ? wf_control_elapsed_ns(wait->unanswered_ns) : 0;
}

struct wf_answer wf_wait_state(const struct wf_wait *wait)
{
    if (wf_wait_silence_ns(wait) > (wait->answer ? 2 : 1) * QUESTION_NS)
        return (struct wf_answer){ .standing = WF_STANDING_SILENT, .text = "does not answer" };
    return wait->answer ? *wait->answer : (struct wf_answer){ .text = "has not done its part" };
}

int wf_waits_oldest(const struct wf_monitor *monitor)
{
    const struct wf_wait *oldest = NULL;
    for (int peer = 0; peer < monitor->ranks; peer++) {
        const struct wf_wait *wait = wf_waits_find_current(monitor, peer);
        if (wait && (!oldest || wait->since_ns < oldest->since_ns))
            oldest = wait;
    }
    return oldest ? (int)(oldest - monitor->waits.peers) : -1;
}

/* In turns, so that a rank that waits for hundreds asks them all before it asks one again. */
static void ask_peers(struct wf_monitor *monitor, uint64_t now_ns)
{
    struct wf_waits *waits = &monitor->waits;
    for (int tried = 0, asked = 0; tried < monitor->ranks && asked < QUESTIONS_A_SCAN; tried++) {
        int peer = waits->next_asked;
        waits->next_asked = (peer + 1) % monitor->ranks;
        if (!wf_waits_find_current(monitor, peer))
            continue;
        struct wf_wait *wait = &waits->peers[peer];
        if (now_ns - wait->since_ns < FIRST_QUESTION_NS ||
            now_ns - wait->asked_ns < (wait->unanswered_ns ? REMINDER_NS : QUESTION_NS))
            continue;
        struct wf_question question = { .in_gather = wait->gathering.step
                                                         ? 1U + wait->gathering.recovers
                                                         : 0,
                                        .number = wf_wait_describe(monitor, wait).number };
        asked += wf_session_has_line(monitor->session, peer) ? 1 : COST_OF_A_DIAL;
        wf_session_send(monitor->session, peer, WF_MESSAGE_QUESTION, &question, sizeof question);
        wait->asked_ns = now_ns;
        if (!wait->unanswered_ns)
            wait->unanswered_ns = now_ns;
    }
}

void wf_waits_hear(struct wf_monitor *monitor, const struct wf_message *answer)
{
    int peer = wf_session_sender(monitor->session, answer);
    if (peer < 0 || !wf_waits_find(monitor, peer) ||
        answer->frame.bytes != sizeof(struct wf_answer))
        return;
    struct wf_wait *wait = &monitor->waits.peers[peer];
    wait->unanswered_ns = 0;
    wait->silence_logged = false;
    if (!wait->answer && !(wait->answer = malloc(sizeof *wait->answer)))
        return;
    memcpy(wait->answer, answer->body, sizeof *wait->answer);
    wait->answer->text[sizeof wait->answer->text - 1] = '\0';
    if (wait->answer->cause_at >= strlen(wait->answer->text))
        wait->answer->cause_at = 0;
    wait->answer->standing = (uint32_t)wf_min(wait->answer->standing, WF_STANDING_IN_DRIVER);
}

static void watch_counter(uint64_t now_value, uint64_t *value, uint64_t now_ns, uint64_t *since_ns)
{
    if (now_value != *value || !*since_ns)
        *since_ns = now_ns;
    *value = now_value;
}

void wf_waits_tick(struct wf_monitor *monitor, uint64_t now_ns)
{
    struct wf_waits *waits = &monitor->waits;
    const struct wf_calls *calls = &monitor->calls;
    if (now_ns - waits->scanned_ns < SCAN_NS)
        return;
    waits->scanned_ns = now_ns;
    watch_counter(wf_load_relaxed(&calls->issued) + wf_load_relaxed(&calls->completed) +
                      wf_load_relaxed(&calls->running),
                  &waits->activity, now_ns, &waits->active_ns);
    watch_counter(wf_load_relaxed(&monitor->witness.calls), &waits->driver_calls, now_ns,
                  &waits->driver_ns);
    wf_waits_refresh(monitor);
    wf_patience_review(monitor);
    ask_peers(monitor, wf_now_ns());
    wf_cycle_look(monitor, now_ns);
}

struct wf_report_wait wf_wait_describe(const struct wf_monitor *monitor, const struct wf_wait *wait)
{
    struct wf_report_wait text = { .age_ns = wf_control_elapsed_ns(wait->since_ns) + 1 };
    unsigned kind = wait->errand & 0xff;
    if (wait->gathering.step)
        snprintf(text.call, sizeof text.call, "%s", wait->gathering.step);
    else if (kind == WF_ERRAND_DEVICE || kind == WF_ERRAND_DEVICE_FOR_ANY)
        wf_device_errand_text(wait->errand, text.call, sizeof text.call);
    else
        snprintf(text.call, sizeof text.call, "%s",
                 kind >= WF_ERRAND_NAMED ? (const char *)(wait->errand >> 8) : wf_kind_name(kind));
    text.for_any = wf_wait_is_for_any(wait);
    if (!wait->gathering.step && wf_kind_is_collective(kind))
        text.number =
            ((wait->errand - wf_errand(kind, (uint64_t)monitor->settings->first_call)) >> 8) + 1;
    return text;
}

struct wf_wait_text wf_wait_text(const struct wf_monitor *monitor, const struct wf_wait *wait)
{
    struct wf_wait_text text;
    struct wf_report_wait facts = wf_wait_describe(monitor, wait);
    char number[24] = "";
    bool named = monitor->name[0];
    if (facts.number)
        snprintf(number, sizeof number, " #%" PRIu64, facts.number);
    snprintf(text.text, sizeof text.text, "%s %s%s%s%s%s", wait->gathering.step ? "while" : "in",
             facts.call, number, named ? " of \"" : "", monitor->name, named ? "\"" : "");
    return text;
}

const char *wf_waits_driver_call(const struct wf_monitor *monitor, uint64_t *age_ns)
{
    const char *call = __atomic_load_n(&monitor->witness.call, __ATOMIC_RELAXED);
    bool same = monitor->waits.driver_ns &&
                wf_load_relaxed(&monitor->witness.calls) == monitor->waits.driver_calls;
    *age_ns = call && same ? wf_control_elapsed_ns(monitor->waits.driver_ns) : 0;
    return call;
}
