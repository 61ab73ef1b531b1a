/* diag/answers.c: describing this rank's state in a few words. */
#include "diag/answers.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "diag/health.h"
#include "diag/paths.h"

#define LONG_DRIVER_CALL_NS (200 * WF_MS)
#define LONGEST_CHAIN 16 /* or a cause that has passed would go round a cycle for ever */

static bool shares_actor(const struct wf_monitor *a, const struct wf_monitor *b)
{
    return a == b || (a->label != b->label &&
                      wf_load_relaxed(&a->calls.actor) == wf_load_relaxed(&b->calls.actor));
}

struct wf_monitor *wf_find_holdup(struct wf_monitor *monitor, int *peer)
{
    if ((*peer = wf_waits_oldest(monitor)) >= 0)
        return monitor;
    for (struct wf_monitor *other = wf_monitors(); other; other = other->next)
        if (shares_actor(monitor, other) && (*peer = wf_waits_oldest(other)) >= 0)
            return other;
    return NULL;
}

static const char *find_driver_call(const struct wf_monitor *monitor, uint64_t *age_ns)
{
    for (const struct wf_monitor *other = wf_monitors(); other; other = other->next) {
        const char *call =
            shares_actor(monitor, other) ? wf_waits_driver_call(other, age_ns) : NULL;
        if (call && *age_ns >= LONG_DRIVER_CALL_NS)
            return call;
    }
    return NULL;
}

__attribute__((format(printf, 2, 3))) static struct wf_answer answer(enum wf_standing standing,
                                                                     const char *format, ...)
{
    struct wf_answer made = { .standing = standing };
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

/* Across hosts most ranks wait for one that waits in turn, so answers pass the chain's end on. */
static void add_cause(const struct wf_monitor *monitor, struct wf_answer *waiting)
{
    struct wf_answer cause = { 0 };
    for (int peer = 0; peer < monitor->ranks; peer++) {
        const struct wf_wait *wait = wf_waits_find_current(monitor, peer);
        if (!wait || wf_wait_is_for_any(wait))
            continue;
        struct wf_answer state = wf_wait_state(wait);
        if (state.standing > WF_STANDING_WAITING && state.standing > cause.standing) {
            cause = answer(state.standing, ", because %s %s",
                           wf_monitor_name_rank(monitor, peer).text, state.text);
        } else if (state.cause_at && state.links < LONGEST_CHAIN && !cause.standing) {
            cause = answer(WF_STANDING_WAITING, "%s", state.text + state.cause_at);
            cause.links = state.links;
        }
    }
    if (!cause.standing)
        return;
    size_t length = strlen(waiting->text);
    *waiting = answer(WF_STANDING_WAITING, "%s%s", waiting->text, cause.text);
    waiting->cause_at = (uint16_t)length;
    waiting->links = cause.links + 1;
}

static const char *describe_absence(const struct wf_monitor *monitor, struct wf_question question)
{
    const struct wf_calls *calls = &monitor->calls;
    bool launched = question.number && wf_load_relaxed(&calls->launched) >= question.number;
    if (launched && !wf_load_relaxed(&calls->graphs))
        return monitor->sleeper ? "has entered that call, but makes no progress"
                                : "has launched that call, but its GPU makes no progress";
    if (!monitor->sleeper && !question.in_gather &&
        (!question.number || wf_load_relaxed(&calls->graphs)))
        return "is alive, but its GPU has not reached that call";
    return question.number || question.in_gather ? "is alive, but has not entered that call"
                                                 : "is alive, but has not made the matching call";
}

__attribute__((nonnull)) static struct wf_answer describe(struct wf_monitor *monitor,
                                                          struct wf_question question)
{
    int peer;
    uint64_t driver_ns;
    const struct wf_monitor *holdup = wf_find_holdup(monitor, &peer);
    const char *call = find_driver_call(monitor, &driver_ns);
    const char *step = atomic_load_explicit(&monitor->step, memory_order_relaxed);
    struct wf_answer waiting = { 0 };
    if (holdup)
        waiting = answer(WF_STANDING_WAITING, "is itself waiting for %s %s%s",
                         wf_wait_is_for_any(wf_waits_find(holdup, peer))
                             ? "any rank"
                             : wf_monitor_name_rank(holdup, peer).text,
                         wf_wait_text(holdup, wf_waits_find(holdup, peer)).text,
                         holdup == monitor ? "" : ", on another communicator");
    struct wf_gathering gathering = wf_session_gathering(monitor->session, WF_ANY_PEER);
    bool relays = gathering.toured && question.in_gather == 1U + gathering.recovers;
    if (relays && !holdup)
        return answer(WF_STANDING_RELAYING, "has just entered that call");
    if (call && !relays)
        return answer(holdup ? WF_STANDING_WAITING : WF_STANDING_IN_DRIVER,
                      "has been inside %s for %.0f s%s%s", call, (double)driver_ns / WF_SECOND,
                      holdup ? ", and " : wf_health_finding(), waiting.text);
    if (holdup) {
        add_cause(holdup, &waiting);
        waiting.standing = relays ? WF_STANDING_RELAYING : WF_STANDING_WAITING;
        return waiting;
    }
    if (!monitor->started)
        return answer(WF_STANDING_BUSY, "is still %s", step ? step : "setting up");
    return answer(WF_STANDING_BUSY, "%s", describe_absence(monitor, question));
}

void wf_answer_question(struct wf_monitor *monitor, const struct wf_message *message)
{
    struct wf_question question = { 0 };
    memcpy(&question, message->body, wf_min(message->frame.bytes, sizeof question));
    wf_path_review(monitor, message->frame.rank);
    struct wf_answer made = describe(monitor, question);
    wf_session_reply(monitor->session, message, WF_MESSAGE_ANSWER, &made, sizeof made);
}
