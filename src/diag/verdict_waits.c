/* diag/verdict_waits.c: verdicts about waits, which lead to a rank or round a cycle. */
#include "diag/verdict.h"

#define CYCLE_STEPS_SHOWN 4

static void say_wait(struct wf_phrase *phrase, const char *before,
                     const struct wf_report_wait *wait)
{
    wf_say(phrase, "%s", before);
    wf_say_call(phrase, wait->call, wait->number);
}

static void say_end(struct wf_phrase *text, const struct wf_seat *end)
{
    const struct wf_report *report = end->report;
    const struct wf_report_wait *owed = end->owed;
    bool stalled = wf_end_kind(end) == WF_VERDICT_STALLED;
    if (!report) {
        wf_say_absence(text, end);
        say_wait(text, "; the wait in ", owed);
        wf_say(text, " has gone on");
    } else if (wf_end_kind(end) == WF_VERDICT_DRIVER) {
        wf_say_driver_call(text, report);
        return;
    } else if (stalled && report->device == WF_UNKNOWN) {
        say_wait(text, "has entered ", owed);
        wf_say(text, " but has made no progress");
    } else if (stalled) {
        say_wait(text, owed->number ? "has launched " : "has launched work before their ", owed);
        wf_say(text, ", but its GPU has made no progress");
    } else if (owed->number) {
        say_wait(text, report->graphs ? "has not reached " : "has not entered ", owed);
    } else {
        say_wait(text, "has not done its part of ", owed);
    }
    wf_say_for(text, owed->age_ns);
}

/* Ranks often wait for one peer at a time, so others may be as late without being awaited. */
static bool is_as_bad(const struct wf_seat *seat, const struct wf_seat *end)
{
    if (seat->end == seat)
        return wf_end_kind(seat) == wf_end_kind(end) && seat->owed->number == end->owed->number &&
               seat->presence == end->presence;
    if (end->presence == WF_SEAT_SILENT)
        return seat->presence == WF_SEAT_SILENT;
    return wf_end_kind(end) == WF_VERDICT_LATE && seat->report && !seat->next &&
           !seat->report->graphs && seat->report->launched < (int64_t)end->owed->number;
}

void wf_judge_ends(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    const struct wf_seat *end = NULL;
    int waiters = 0;
    WF_EACH_SEAT (seat, roster)
        if (seat->next && seat->end && (!end || wf_compare_ends(seat->end, end) < 0))
            end = seat->end;
    if (!end || end->presence == WF_SEAT_MISSING)
        return;
    WF_EACH_SEAT (seat, end->roster)
        if (is_as_bad(seat, end))
            wf_blame(verdict, wf_end_kind(end), seat);
    WF_EACH_SEAT (seat, roster)
        waiters += seat->next && seat->end && seat->end->roster == end->roster &&
                   wf_rank_set_has(&verdict->blamed, seat->end->rank);
    verdict->order = end->roster == roster ? -WF_MAX_RANKS - waiters : -waiters;
    wf_say(&verdict->text, "%d %s", waiters, wf_plural((size_t)waiters, "rank", "ranks"));
    if (end->roster != roster)
        wf_say_place(&verdict->text, roster);
    wf_say(&verdict->text, " %s for ", wf_plural((size_t)waiters, "waits", "wait"));
    wf_say_seat(&verdict->text, end);
    wf_say(&verdict->text, ", which ");
    say_end(&verdict->text, end);
    wf_say_others(verdict, end, "the same goes for");
}

static const struct wf_seat *find_cycle(const struct wf_roster *roster)
{
    WF_EACH_SEAT (seat, roster) {
        if (!seat->next || seat->end)
            continue;
        const struct wf_seat *slow = seat->next, *fast = slow->next;
        while (slow != fast) {
            slow = slow->next;
            fast = fast->next->next;
        }
        const struct wf_seat *first = NULL; /* Start at the same place whichever rank led here. */
        do
            if (fast->wait && (!first || fast < first))
                first = fast;
        while ((fast = fast->next) != slow);
        return first;
    }
    return NULL;
}

static bool in_one_collective(const struct wf_seat *a, const struct wf_seat *b)
{
    return a->roster == b->roster && a->wait && b->wait && a->wait->number &&
           a->wait->number == b->wait->number;
}

static void describe_wedge(const struct wf_seat *first, struct wf_verdict *verdict)
{
    uint64_t shortest_ns = UINT64_MAX;
    WF_EACH_SEAT (seat, first->roster)
        if (seat->wait && in_one_collective(seat, first)) {
            wf_blame(verdict, WF_VERDICT_WEDGED, seat);
            shortest_ns = wf_min(shortest_ns, seat->wait->age_ns);
        }
    if (verdict->blamed.count == first->roster->ranks)
        wf_say(&verdict->text, "all %d ranks", first->roster->ranks);
    else
        wf_say_ranks(&verdict->text, &verdict->blamed);
    wf_say_place(&verdict->text, first->roster);
    say_wait(&verdict->text, " are in ", first->wait);
    wf_say(&verdict->text, ", with no progress");
    wf_say_for(&verdict->text, shortest_ns);
}

/* A step leads from one waiting rank to the next, through the rank that it holds up if need be. */
static void describe_cycle(const struct wf_seat *first, struct wf_verdict *verdict)
{
    struct wf_phrase *text = &verdict->text;
    const struct wf_seat *seat = first;
    uint64_t shortest_ns = UINT64_MAX;
    int steps = 0;
    do {
        if (seat->roster == first->roster)
            wf_blame(verdict, WF_VERDICT_DEADLOCK, seat);
        shortest_ns = seat->wait ? wf_min(shortest_ns, seat->wait->age_ns) : shortest_ns;
        steps += seat->wait != NULL;
    } while ((seat = seat->next) != first);
    wf_say(text, "%d ranks have waited in a cycle", steps);
    wf_say_for(text, shortest_ns);
    wf_say(text, ": rank %d", seat->rank);
    wf_say_process(text, seat);
    for (int step = 0; step < steps && step < CYCLE_STEPS_SHOWN; step++) {
        const struct wf_seat *awaited = seat->next;
        say_wait(text, " waits in ", seat->wait);
        wf_say_place(text, seat->roster);
        wf_say(text, " for rank %d", awaited->rank);
        wf_say_process(text, awaited);
        seat = awaited->wait ? awaited : awaited->next;
        if (step + 1 < steps)
            wf_say(text, "%s", step + 1 < CYCLE_STEPS_SHOWN ? ", which" : ", and so on");
    }
    verdict->advice = "issue calls in the same order on every rank, or put them in one group";
}

void wf_judge_cycle(const struct wf_roster *roster, struct wf_verdict *verdict)
{
    const struct wf_seat *first = find_cycle(roster), *seat = first;
    if (!first)
        return;
    while (in_one_collective(seat, first) && seat->next != first)
        seat = seat->next;
    (in_one_collective(seat, first) ? describe_wedge : describe_cycle)(first, verdict);
}
