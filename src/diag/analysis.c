/* diag/analysis.c: seating the reports, naming the ranks that gave none, and finding the jobs. */
#include "diag/analysis.h"

#include <string.h>

#include "diag/report_json.h"
#include "diag/verdict.h"

/* Bounds the memory that reports can claim by naming large communicators. */
#define MAX_SEATS (4 * WF_MIB)

struct entry {
    const struct wf_report *report;
    const struct wf_reply *reply;
    size_t process;
};

struct work {
    struct wf_analysis *analysis;
    WF_ARRAY(struct entry) entries;
    size_t *leaders; /* a union-find forest over the answers */
    struct wf_error *err;
};

static size_t leader_of(size_t *leaders, size_t process)
{
    while (leaders[process] != process)
        process = leaders[process] = leaders[leaders[process]];
    return process;
}

/* Each copy of the library in a process answers for itself. */
static size_t process_of(const struct wf_survey *survey, size_t reply)
{
    int pid = survey->replies.items[reply].pid;
    for (size_t i = 0; pid && i < reply; i++)
        if (survey->replies.items[i].pid == pid)
            return i;
    return reply;
}

/* Of two reports for one seat, the later comes first. */
static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->report->comm != b->report->comm)
        return wf_compare(a->report->comm, b->report->comm);
    if (a->reply->time_ms != b->reply->time_ms)
        return a->reply->time_ms > b->reply->time_ms ? -1 : 1;
    return wf_compare(a->process, b->process);
}

static enum wf_cause list_entries(struct work *work)
{
    const struct wf_survey *survey = work->analysis->survey;
    for (size_t i = 0; i < survey->replies.count; i++) {
        const struct wf_reply *reply = &survey->replies.items[i];
        size_t process = process_of(survey, i);
        work->leaders[i] = i;
        if (!WF_ARRAY_RESERVE(work->entries, reply->reports.ranks.count))
            return wf_fail_memory(work->err, "an analysis");
        for (size_t j = 0; j < reply->reports.ranks.count; j++)
            if (reply->reports.ranks.items[j].rank >= 0)
                work->entries.items[work->entries.count++] =
                    (struct entry){ &reply->reports.ranks.items[j], reply, process };
    }
    if (work->entries.count)
        qsort(work->entries.items, work->entries.count, sizeof(struct entry), compare_entries);
    return WF_OK;
}

static bool starts_roster(const struct work *work, size_t entry)
{
    const struct entry *entries = work->entries.items;
    return entry == 0 || entries[entry].report->comm != entries[entry - 1].report->comm;
}

/* Ranks may disagree about the size, and then the largest counts. */
static enum wf_cause make_rosters(struct work *work)
{
    struct wf_analysis *analysis = work->analysis;
    size_t seats = 0;
    for (size_t i = 0; i < work->entries.count; i++) {
        const struct wf_report *report = work->entries.items[i].report;
        if (starts_roster(work, i)) {
            if (!WF_ARRAY_RESERVE(analysis->rosters, 1))
                return wf_fail_memory(work->err, "an analysis");
            analysis->rosters.items[analysis->rosters.count++] =
                (struct wf_roster){ .id = report->comm, .name = "" };
        }
        struct wf_roster *roster = &analysis->rosters.items[analysis->rosters.count - 1];
        if (report->ranks > roster->ranks) {
            seats += (size_t)(report->ranks - roster->ranks);
            roster->ranks = report->ranks;
        }
    }
    if (seats > MAX_SEATS)
        return wf_fail(work->err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "the communicators have %zu ranks in all, and the limit is %zu", seats,
                       (size_t)MAX_SEATS);
    if (!WF_ARRAY_RESERVE(analysis->seats, seats) ||
        !WF_ARRAY_RESERVE(analysis->jobs, analysis->rosters.count) ||
        !(analysis->order = calloc(analysis->rosters.count + 1, sizeof *analysis->order)))
        return wf_fail_memory(work->err, "an analysis");
    for (size_t i = 0; i < analysis->rosters.count; i++) {
        struct wf_roster *roster = analysis->order[i] = &analysis->rosters.items[i];
        roster->seats = analysis->seats.items + analysis->seats.count;
        for (int rank = 0; rank < roster->ranks; rank++)
            roster->seats[rank] = (struct wf_seat){ .roster = roster, .rank = rank };
        analysis->seats.count += (size_t)roster->ranks;
    }
    return WF_OK;
}

static void take_seat(struct wf_roster *roster, const struct entry *entry)
{
    const struct wf_report *report = entry->report;
    struct wf_seat *seat = &roster->seats[report->rank];
    if (seat->report)
        return;
    seat->report = report;
    seat->reply = entry->reply;
    seat->process = entry->process;
    roster->answered++;
    for (size_t i = 0; i < report->peers.count; i++) {
        const struct wf_report_peer *peer = &report->peers.items[i];
        struct wf_seat *other = &roster->seats[peer->rank];
        other->awaited += wf_min(peer->waits, INT64_MAX / WF_MAX_RANKS / WF_MAX_RANKS);
        if (!other->account || peer->state > other->account->state ||
            (peer->state == other->account->state && peer->remote > other->account->remote))
            other->account = peer;
    }
}

static void take_seats(struct work *work)
{
    for (size_t i = 0, first = 0, rosters = 0; i < work->entries.count; i++) {
        const struct entry *entries = work->entries.items;
        if (starts_roster(work, i)) {
            rosters++;
            first = entries[i].process;
        }
        take_seat(&work->analysis->rosters.items[rosters - 1], &entries[i]);
        size_t leader = leader_of(work->leaders, first);
        work->leaders[leader_of(work->leaders, entries[i].process)] = leader;
    }
}

/* A silent process cannot say which ranks it has, so where a pid is unknown any of them will do. */
static enum wf_presence explain_absence(const struct wf_survey *survey, struct wf_seat *seat,
                                        bool joining)
{
    if (seat->account && seat->account->state == WF_PEER_GONE)
        return WF_SEAT_GONE;
    if (joining && !seat->account)
        return WF_SEAT_MISSING;
    if (seat->account && seat->account->remote)
        return seat->account->remote == WF_REMOTE_SILENT ? WF_SEAT_SILENT : WF_SEAT_UNKNOWN;
    bool may_be_silent = false;
    for (size_t i = 0; i < survey->gaps.count; i++) {
        const struct wf_gap *gap = &survey->gaps.items[i];
        if (gap->pid && gap->pid == seat->pid)
            seat->gap = gap;
        may_be_silent |= gap->silent && (seat->gap == gap || !gap->pid || !seat->pid);
    }
    return may_be_silent ? WF_SEAT_SILENT : WF_SEAT_UNKNOWN;
}

static void name_seats(const struct wf_survey *survey, struct wf_roster *roster)
{
    bool joining = true;
    WF_EACH_SEAT (seat, roster) {
        if (seat->report) {
            seat->host = seat->report->host;
            seat->pid = seat->report->pid;
            joining &= seat->report->state == WF_RANK_JOINING;
            roster->name = roster->name[0] ? roster->name : seat->report->name;
        } else if (seat->account && seat->account->pid > 0) {
            seat->host = seat->account->host;
            seat->pid = seat->account->pid;
        }
    }
    WF_EACH_SEAT (seat, roster)
        if (!seat->report)
            seat->presence = explain_absence(survey, seat, joining);
}

static size_t leader_of_roster(size_t *leaders, const struct wf_roster *roster)
{
    const struct wf_seat *seat = roster->seats;
    while (!seat->report)
        seat++;
    return leader_of(leaders, seat->process);
}

static int compare_by_job(const void *left, const void *right, void *leaders)
{
    const struct wf_roster *a = *(struct wf_roster *const *)left;
    const struct wf_roster *b = *(struct wf_roster *const *)right;
    int order = wf_compare(leader_of_roster(leaders, a), leader_of_roster(leaders, b));
    if (!order)
        order = b->ranks - a->ranks;
    return order ? order : wf_compare(a->id, b->id);
}

static void make_jobs(struct work *work)
{
    struct wf_analysis *analysis = work->analysis;
    const struct wf_survey *survey = analysis->survey;
    qsort_r(analysis->order, analysis->rosters.count, sizeof *analysis->order, compare_by_job,
            work->leaders);
    struct wf_diagnosis *job = NULL;
    for (size_t i = 0; i < analysis->rosters.count; i++) {
        struct wf_roster *roster = analysis->order[i];
        size_t leader = leader_of_roster(work->leaders, roster);
        if (!job || leader != leader_of_roster(work->leaders, job->rosters[0])) {
            job = &analysis->jobs.items[analysis->jobs.count++];
            *job = (struct wf_diagnosis){ roster->id, survey->live, 0, &analysis->order[i], 0 };
            for (size_t reply = 0; reply < survey->replies.count; reply++)
                job->processes += leader_of(work->leaders, reply) == leader;
        }
        job->roster_count++;
        roster->job = job;
    }
}

/* A mismatch is a failure too, and the first failure is the one to name. */
static int compare_rosters(const void *left, const void *right)
{
    const struct wf_roster *a = *(struct wf_roster *const *)left;
    const struct wf_roster *b = *(struct wf_roster *const *)right;
    int order = wf_compare(wf_max(a->verdict.kind, WF_VERDICT_FAILED),
                           wf_max(b->verdict.kind, WF_VERDICT_FAILED));
    if (!order && a->verdict.order != b->verdict.order)
        order = a->verdict.order < b->verdict.order ? -1 : 1;
    if (!order)
        order = b->ranks - a->ranks;
    return order ? order : wf_compare(a->id, b->id);
}

static int compare_jobs(const void *left, const void *right)
{
    const struct wf_diagnosis *a = left, *b = right;
    int order = wf_compare(wf_job_verdict(a)->kind, wf_job_verdict(b)->kind);
    return order ? order : wf_compare(a->id, b->id);
}

static void sort_by_verdict(struct wf_analysis *analysis)
{
    struct wf_diagnosis *jobs = analysis->jobs.items;
    for (size_t i = 0; i < analysis->jobs.count; i++)
        qsort(jobs[i].rosters, jobs[i].roster_count, sizeof *jobs[i].rosters, compare_rosters);
    if (analysis->jobs.count)
        qsort(jobs, analysis->jobs.count, sizeof *jobs, compare_jobs);
    for (size_t i = 0; i < analysis->jobs.count; i++)
        for (size_t j = 0; j < jobs[i].roster_count; j++)
            jobs[i].rosters[j]->job = &jobs[i];
}

static enum wf_cause analyse(struct work *work)
{
    struct wf_analysis *analysis = work->analysis;
    WF_TRY(list_entries(work));
    WF_TRY(make_rosters(work));
    take_seats(work);
    for (size_t i = 0; i < analysis->rosters.count; i++)
        name_seats(analysis->survey, &analysis->rosters.items[i]);
    make_jobs(work);
    WF_TRY(wf_follow_waits(analysis, work->err));
    for (size_t i = 0; i < analysis->rosters.count; i++)
        WF_TRY(wf_judge(&analysis->rosters.items[i], work->err));
    sort_by_verdict(analysis);
    return WF_OK;
}

enum wf_cause wf_analyse(struct wf_analysis *out, const struct wf_survey *survey,
                         struct wf_error *err)
{
    *out = (struct wf_analysis){ .survey = survey };
    size_t *leaders = calloc(survey->replies.count + 1, sizeof *leaders);
    if (!leaders)
        return wf_fail_memory(err, "an analysis");
    struct work work = { .analysis = out, .leaders = leaders, .err = err };
    enum wf_cause cause = analyse(&work);
    free(work.entries.items);
    free(leaders);
    return cause;
}

void wf_analysis_destroy(struct wf_analysis *analysis)
{
    free(analysis->jobs.items);
    free(analysis->rosters.items);
    free(analysis->seats.items);
    free(analysis->order);
    *analysis = (struct wf_analysis){ 0 };
}

const char *wf_verdict_name(enum wf_verdict_kind kind)
{
#define TEXT(name, text) text,
    static const char *const names[] = { WF_VERDICTS(TEXT) };
    return names[kind];
}

const char *wf_seat_state(const struct wf_seat *seat)
{
    static const char *const absences[] = { "", "silent", "gone", "missing", "unknown" };
    return seat->report ? wf_rank_state_name(seat->report->state) : absences[seat->presence];
}

const struct wf_seat *wf_roster_most_awaited(const struct wf_roster *roster, uint64_t *total)
{
    const struct wf_seat *most = NULL;
    *total = 0;
    WF_EACH_SEAT (seat, roster) {
        *total += seat->awaited;
        if (seat->awaited > (most ? most->awaited : 0))
            most = seat;
    }
    return most;
}
