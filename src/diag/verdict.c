/* diag/verdict.c: one sentence for each communicator. Each judge below fills in a verdict if it has
 * one, and the most telling is kept. */
#include "diag/verdict.h"

#include <inttypes.h>
#include <string.h>

/* With nobody waiting, the GPUs may just be busy with the program's own kernels. */
#define NO_PROGRESS_NS (30 * WF_SECOND)

void wf_say_roster(struct wf_phrase *phrase, const struct wf_roster *roster)
{
    if (roster->name[0])
        wf_say(phrase, "\"%s\"", roster->name);
    else
        wf_say(phrase, "communicator %08" PRIx64, roster->id >> 32);
}

void wf_say_place(struct wf_phrase *phrase, const struct wf_roster *roster)
{
    if (roster->job->roster_count > 1) {
        wf_say(phrase, " of ");
        wf_say_roster(phrase, roster);
    }
}

void wf_say_process(struct wf_phrase *phrase, const struct wf_seat *seat)
{
    if (seat->host)
        wf_say(phrase, " (%s, pid %d)", seat->host, seat->pid);
}

void wf_say_seat(struct wf_phrase *phrase, const struct wf_seat *seat)
{
    wf_say(phrase, "rank %d", seat->rank);
    wf_say_place(phrase, seat->roster);
    wf_say_process(phrase, seat);
}

void wf_blame(struct wf_verdict *verdict, enum wf_verdict_kind kind, const struct wf_seat *seat)
{
    verdict->kind = kind;
    verdict->about = seat->roster;
    wf_rank_set_add(&verdict->blamed, seat->rank);
}

void wf_say_others(struct wf_verdict *verdict, const struct wf_seat *named, const char *link)
{
    struct wf_rank_set others = { 0 };
    WF_EACH_SEAT (seat, named->roster)
        if (seat != named && wf_rank_set_has(&verdict->blamed, seat->rank))
            wf_rank_set_add(&others, seat->rank);
    if (others.count) {
        wf_say(&verdict->text, "; %s ", link);
        wf_say_ranks(&verdict->text, &others);
    }
}

static int64_t failed_at_us(const struct wf_seat *seat)
{
    return seat->reply->time_ms * 1000 - (int64_t)(seat->report->error_ns / WF_US);
}

/* A rank's own fault is the better witness than the news of it, whatever the clocks say. */
static const struct wf_seat *first_failure(const struct wf_roster *roster)
{
    const struct wf_seat *first = NULL;
    WF_EACH_SEAT (seat, roster)
        if (wf_seat_has_failed(seat) && (!first || failed_at_us(seat) < failed_at_us(first)))
            first = seat;
    if (!first || first->report->error.rank == WF_UNKNOWN)
        return first;
    const struct wf_seat *blamed = &roster->seats[first->report->error.rank];
    const struct wf_report *own = blamed->report;
    bool admits = wf_seat_has_failed(blamed) && own->error.cause != WF_REMOTE &&
                  (own->error.rank == WF_UNKNOWN || own->error.rank == own->rank);
    return admits ? blamed : first;
}

static void judge_failure(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    const struct wf_seat *first = first_failure(roster);
    if (!first)
        return;
    const struct wf_error *error = &first->report->error;
    verdict->kind = WF_VERDICT_FAILED;
    verdict->order = failed_at_us(first);
    verdict->advice = error->advice[0] ? error->advice : NULL;
    if (error->rank != WF_UNKNOWN)
        wf_rank_set_add(&verdict->blamed, error->rank);
    else if (error->cause != WF_REMOTE)
        wf_rank_set_add(&verdict->blamed, first->rank);
    struct wf_phrase lead = { 0 };
    wf_say_roster(&lead, roster);
    if (wf_rank_set_has(&verdict->blamed, first->rank)) {
        wf_say(&verdict->text, "%s failed on rank %d", lead.chars, first->rank);
        wf_say_process(&verdict->text, first);
        wf_say(&verdict->text, ": ");
    } else if (!strstr(error->what, lead.chars)) {
        wf_say(&verdict->text, "%s failed: ", lead.chars);
    }
    wf_say(&verdict->text, "%s", error->what);
}

void wf_say_absence(struct wf_phrase *text, const struct wf_seat *seat)
{
    if (seat->presence == WF_SEAT_SILENT)
        wf_say(text, "%sdoes not answer", seat->gap && seat->gap->stopped ? "is stopped and " : "");
    else if (seat->presence == WF_SEAT_GONE)
        wf_say(text, "has left");
    else if (seat->presence == WF_SEAT_MISSING)
        wf_say(text, "has not joined");
    else if (wf_seat_is_elsewhere(seat) && seat->roster->job->live)
        wf_say(text, "is on another host");
    else
        wf_say(text, "%s", seat->roster->job->live ? "gives no report" : "left no dump");
}

static void judge_silence(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    const struct wf_seat *first = NULL;
    WF_EACH_SEAT (seat, roster)
        if (seat->presence == WF_SEAT_SILENT) {
            wf_blame(verdict, WF_VERDICT_SILENT, seat);
            first = first ? first : seat;
        }
    if (!first)
        return;
    wf_say_seat(&verdict->text, first);
    wf_say(&verdict->text, " ");
    wf_say_absence(&verdict->text, first);
    wf_say_others(verdict, first, "the same goes for");
}

static void judge_joining(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    uint64_t longest_ns = 0;
    WF_EACH_SEAT (seat, roster) {
        if (seat->presence == WF_SEAT_MISSING)
            wf_blame(verdict, WF_VERDICT_MISSING, seat);
        else if (seat->report)
            longest_ns = wf_max(longest_ns, seat->report->idle_ns);
    }
    if (!verdict->blamed.count)
        return;
    wf_say(&verdict->text, "%d of %d ranks", roster->answered, roster->ranks);
    wf_say_place(&verdict->text, roster);
    wf_say(&verdict->text, " %s joined in ", wf_plural((size_t)roster->answered, "has", "have"));
    wf_say_time(&verdict->text, longest_ns);
    wf_say(&verdict->text, "; missing: ");
    wf_say_ranks(&verdict->text, &verdict->blamed);
}

void wf_say_driver_call(struct wf_phrase *text, const struct wf_report *report)
{
    wf_say(text, "has been inside %s", report->driver_call);
    wf_say_for(text, report->driver_call_ns);
}

/* A launch also blocks behind a kernel that waits, and then the wait is the cause. */
static void judge_driver(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    const struct wf_seat *longest = NULL;
    WF_EACH_SEAT (seat, roster) {
        const struct wf_report *report = seat->report;
        if (!report || seat->next || !report->driver_call[0] || report->driver_call_ns < WF_LONG_NS)
            continue;
        wf_blame(verdict, WF_VERDICT_DRIVER, seat);
        if (!longest || report->driver_call_ns > longest->report->driver_call_ns)
            longest = seat;
    }
    if (!longest)
        return;
    wf_say_seat(&verdict->text, longest);
    wf_say(&verdict->text, " ");
    wf_say_driver_call(&verdict->text, longest->report);
    wf_say_others(verdict, longest, "also inside the driver:");
}

static void judge_progress(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    uint64_t shortest_ns = UINT64_MAX, launched = UINT64_MAX, completed = 0;
    WF_EACH_SEAT (seat, roster) {
        const struct wf_report *report = seat->report;
        if (!report || report->state != WF_RANK_READY || report->completed < 0 ||
            report->launched < 0 || report->idle_ns < NO_PROGRESS_NS)
            return;
        shortest_ns = wf_min(shortest_ns, report->idle_ns);
        launched = wf_min(launched, (uint64_t)report->launched);
        completed = wf_max(completed, (uint64_t)report->completed);
    }
    if (completed >= launched)
        return;
    WF_EACH_SEAT (seat, roster)
        wf_blame(verdict, WF_VERDICT_WEDGED, seat);
    wf_say(&verdict->text, "all ranks");
    wf_say_place(&verdict->text, roster);
    wf_say(&verdict->text, " launched collective %" PRIu64 " at least ", completed + 1);
    wf_say_time(&verdict->text, shortest_ns);
    wf_say(&verdict->text, " ago, and none has completed it");
    verdict->order = 1; /* A wedge with waits says more. */
}

static void judge_revocation(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    WF_EACH_SEAT (seat, roster)
        if (seat->report && seat->report->state == WF_RANK_REVOKED)
            wf_blame(verdict, WF_VERDICT_REVOKED, seat);
    wf_say_roster(&verdict->text, roster);
    wf_say(&verdict->text, " is revoked on ");
    wf_say_ranks(&verdict->text, &verdict->blamed);
}

static void judge_departures(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    const struct wf_seat *first = NULL;
    WF_EACH_SEAT (seat, roster)
        if (seat->account && seat->account->state == WF_PEER_GONE) {
            wf_blame(verdict, WF_VERDICT_LEFT, seat);
            first = first && first->account->order <= seat->account->order ? first : seat;
        }
    if (!first)
        return;
    wf_say_ranks(&verdict->text, &verdict->blamed);
    wf_say_place(&verdict->text, roster);
    wf_say(&verdict->text, " %s left, and no call has failed",
           wf_plural((size_t)verdict->blamed.count, "has", "have"));
    if (first->account->why.cause != WF_OK)
        wf_say(&verdict->text, ": %s", first->account->why.what);
}

static void judge_start(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    WF_EACH_SEAT (seat, roster)
        if (seat->report && seat->report->state < WF_RANK_READY)
            verdict->kind = WF_VERDICT_STARTING;
    wf_say_roster(&verdict->text, roster);
    wf_say(&verdict->text, " is being set up");
}

static void say_all_well(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    struct wf_rank_set unknown = { 0 };
    WF_EACH_SEAT (seat, roster)
        if (!seat->report)
            wf_rank_set_add(&unknown, seat->rank);
    if (!unknown.count) {
        wf_say(&verdict->text, "all is well");
        return;
    }
    verdict->order = -1;
    wf_say(&verdict->text, "no trouble shows, but there is no report from ");
    wf_say_ranks(&verdict->text, &unknown);
    wf_say_place(&verdict->text, roster);
}

/* A rank that is issuing calls may report one that is half replaced. */
static bool has_halted(const struct wf_roster *roster)
{
    WF_EACH_SEAT (seat, roster)
        if (seat->wait || wf_seat_has_failed(seat))
            return true;
    return false;
}

enum wf_cause wf_judge(struct wf_roster *roster, struct wf_error *err)
{
    static void (*const judges[])(const struct wf_roster *, struct wf_verdict *) = {
        judge_failure,  wf_judge_ends,  judge_silence,    judge_joining,    judge_driver,
        wf_judge_cycle, judge_progress, judge_revocation, judge_departures, judge_start,
    };
    const struct wf_verdict none = { .kind = WF_VERDICT_OK, .about = roster };
    struct wf_verdict *kept = &roster->verdict;
    *kept = none;
    if (has_halted(roster))
        WF_TRY(wf_judge_calls(roster, err));
    if (kept->kind == WF_VERDICT_MISMATCH) {
        const struct wf_seat *first = first_failure(roster);
        kept->order = first ? failed_at_us(first) : INT64_MAX;
    }
    for (size_t i = 0; i < WF_LENGTH(judges); i++) {
        struct wf_verdict verdict = none;
        judges[i](roster, &verdict);
        if (verdict.kind < kept->kind)
            *kept = verdict;
    }
    if (kept->kind == WF_VERDICT_OK)
        say_all_well(roster, kept);
    return WF_OK;
}
