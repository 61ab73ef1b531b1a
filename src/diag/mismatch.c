/* diag/mismatch.c: finds the first recent collective that ranks disagree about.
 *
 * A communicator's error shows the two ranks that noticed. This shows all, and so the odd one out.
 */
#include <inttypes.h>

#include "diag/verdict.h"

#define CAMPS_SHOWN 3

struct claim {
    const struct wf_report_call *call;
    int rank;
};

struct camp {
    const struct wf_signature *signature;
    struct wf_rank_set ranks;
};

static int compare_signatures(const struct wf_signature *a, const struct wf_signature *b)
{
    struct wf_header x = wf_header_make(a), y = wf_header_make(b);
    return x.call != y.call ? wf_compare(x.call, y.call) : wf_compare(x.count, y.count);
}

static int compare_claims(const void *left, const void *right)
{
    const struct wf_report_call *a = ((const struct claim *)left)->call;
    const struct wf_report_call *b = ((const struct claim *)right)->call;
    return a->number != b->number ? wf_compare(a->number, b->number)
                                  : compare_signatures(&a->signature, &b->signature);
}

/* Keeps the largest, largest first. */
static void enlist(struct camp camps[CAMPS_SHOWN], struct camp camp)
{
    for (int i = 0; i < CAMPS_SHOWN; i++)
        if (camp.ranks.count > camps[i].ranks.count) {
            struct camp smaller = camps[i];
            camps[i] = camp;
            camp = smaller;
        }
}

/* `claims` are sorted, and start with those for the call. Without a largest camp, all are blamed.
 */
static void describe(struct wf_roster *roster, const struct claim *claims, size_t count)
{
    struct wf_verdict *verdict = &roster->verdict;
    struct camp camps[CAMPS_SHOWN] = { 0 };
    uint64_t number = claims[0].call->number;
    size_t end = 0, camp_count = 0;
    for (; end < count && claims[end].call->number == number; camp_count++) {
        struct camp camp = { .signature = &claims[end].call->signature };
        for (size_t first = end; end < count && !compare_claims(&claims[first], &claims[end]);
             end++)
            wf_rank_set_add(&camp.ranks, claims[end].rank);
        enlist(camps, camp);
    }
    for (size_t i = 0; i < end; i++)
        if (camps[0].ranks.count == camps[1].ranks.count ||
            !wf_rank_set_has(&camps[0].ranks, claims[i].rank))
            wf_rank_set_add(&verdict->blamed, claims[i].rank);
    verdict->kind = WF_VERDICT_MISMATCH;
    verdict->advice =
        "make the same calls, with the same sizes and in the same order, on every rank";
    wf_say(&verdict->text, "ranks disagree about collective %" PRIu64 " of ", number);
    wf_say_roster(&verdict->text, roster);
    for (size_t i = 0; i < wf_min(camp_count, CAMPS_SHOWN); i++) {
        wf_say(&verdict->text, "%s ", i ? ";" : ":");
        wf_say_ranks(&verdict->text, &camps[i].ranks);
        wf_say(&verdict->text, " called ");
        wf_say_signature(&verdict->text, camps[i].signature);
    }
    if (camp_count > CAMPS_SHOWN)
        wf_say(&verdict->text, "; and %zu more", camp_count - CAMPS_SHOWN);
}

enum wf_cause wf_judge_calls(struct wf_roster *roster, struct wf_error *err)
{
    struct claim *claims = calloc((size_t)roster->answered * WF_RECENT_CALLS, sizeof *claims);
    size_t count = 0;
    if (!claims)
        return wf_fail_memory(err, "an analysis");
    WF_EACH_SEAT (seat, roster)
        for (int i = 0; seat->report && i < seat->report->recent_count; i++)
            if (seat->report->recent[i].number)
                claims[count++] = (struct claim){ &seat->report->recent[i], seat->rank };
    qsort(claims, count, sizeof *claims, compare_claims);
    for (size_t first = 0, i = 1; i < count; i++) {
        if (claims[i].call->number != claims[first].call->number) {
            first = i;
        } else if (compare_claims(&claims[first], &claims[i]) != 0) {
            describe(roster, claims + first, count - first);
            break;
        }
    }
    free(claims);
    return WF_OK;
}
