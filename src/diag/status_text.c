/* diag/status_text.c: folding ranks into rows, and printing them. */
#include "diag/status_text.h"

#include <inttypes.h>
#include <string.h>

#include "base/types.h"
#include "diag/verdict.h"

#define ROSTERS_SHOWN 6
#define ROWS_SHOWN 8
#define GAPS_SHOWN 8
#define PIECES_IN_A_ROW 3
#define RECENT_CALLS_SHOWN 4
#define COLUMNS 5

struct span {
    int64_t low, high;
};

/* Ranks that are alike. */
struct row {
    const struct wf_seat *first;
    struct wf_rank_set ranks, awaited;
    struct span launched, completed;
    uint64_t shortest_ns;
};

enum activity { ABSENT, FAILED, WAITING, IN_DRIVER, HELD_UP, SETTING_UP, IDLE, RUNNING };

static enum activity activity_of(const struct wf_seat *seat)
{
    const struct wf_report *report = seat->report;
    if (!report)
        return ABSENT;
    if (wf_seat_has_failed(seat))
        return FAILED;
    if (seat->next)
        return seat->wait ? WAITING : HELD_UP;
    if (report->driver_call[0] && report->driver_call_ns >= WF_LONG_NS)
        return IN_DRIVER;
    if (report->step[0] || report->state < WF_RANK_READY)
        return SETTING_UP;
    return report->idle_ns >= WF_LONG_NS || seat->owed ? IDLE : RUNNING;
}

static uint64_t duration_ns(const struct wf_seat *seat)
{
    if (seat->wait)
        return seat->wait->age_ns;
    return activity_of(seat) == IN_DRIVER ? seat->report->driver_call_ns : seat->report->idle_ns;
}

static bool is_blamed(const struct wf_seat *seat)
{
    const struct wf_verdict *verdict = &seat->roster->verdict;
    return verdict->about == seat->roster && wf_rank_set_has(&verdict->blamed, seat->rank);
}

/* Running ranks answer at different moments, so their counts may differ within a row. */
static bool are_alike(const struct wf_seat *a, const struct wf_seat *b)
{
    enum activity activity = activity_of(a);
    if (activity != activity_of(b) || a->presence != b->presence || is_blamed(a) != is_blamed(b))
        return false;
    if (activity == ABSENT)
        return true;
    const struct wf_report *x = a->report, *y = b->report;
    if (x->state != y->state)
        return false;
    switch (activity) {
    case FAILED:
        return x->error.rank == y->error.rank;
    case WAITING:
        return a->wait->number == b->wait->number && strcmp(a->wait->call, b->wait->call) == 0;
    case IN_DRIVER:
        return strcmp(x->driver_call, y->driver_call) == 0;
    case HELD_UP:
        return a->next->roster == b->next->roster;
    case SETTING_UP:
        return strcmp(x->step, y->step) == 0;
    case IDLE:
        return x->launched == y->launched && x->completed == y->completed;
    default:
        return true;
    }
}

static void widen(struct span *span, int64_t value)
{
    if (value == WF_UNKNOWN)
        return;
    span->low = span->low == WF_UNKNOWN || value < span->low ? value : span->low;
    span->high = value > span->high ? value : span->high;
}

static void add_to_row(struct row *row, const struct wf_seat *seat)
{
    const struct wf_report *report = seat->report;
    wf_rank_set_add(&row->ranks, seat->rank);
    if (!report)
        return;
    widen(&row->launched, report->launched);
    widen(&row->completed, report->completed);
    row->shortest_ns = wf_min(row->shortest_ns, duration_ns(seat));
    for (size_t i = 0; i < report->peers.count; i++)
        if (wf_is_long_wait(report, &report->peers.items[i]))
            wf_rank_set_add(&row->awaited, report->peers.items[i].rank);
}

/* Takes the next row from the ranks that are not `done`. The blamed come first. */
static struct row take_row(const struct wf_roster *roster, struct wf_rank_set *done)
{
    struct row row = { .launched = { WF_UNKNOWN, WF_UNKNOWN }, .shortest_ns = UINT64_MAX };
    row.completed = row.launched;
    WF_EACH_SEAT (seat, roster)
        if (!wf_rank_set_has(done, seat->rank) &&
            (!row.first || is_blamed(seat) > is_blamed(row.first)))
            row.first = seat;
    assert(row.first);
    WF_EACH_SEAT (seat, roster)
        if (!wf_rank_set_has(done, seat->rank) && are_alike(seat, row.first)) {
            wf_rank_set_add(done, seat->rank);
            add_to_row(&row, seat);
        }
    return row;
}

static void say_span(struct wf_phrase *text, struct span span, const struct wf_report *report)
{
    if (!report || span.high == WF_UNKNOWN) {
        wf_say(text, "?");
        return;
    }
    for (int i = 0; span.low == span.high && span.high > 0 && i < report->recent_count; i++)
        if (report->recent[i].number == (uint64_t)span.high)
            wf_say(text, "%s ", wf_kind_name(report->recent[i].signature.kind));
    wf_say(text, "%" PRId64, span.low);
    if (span.low != span.high)
        wf_say(text, "-%" PRId64, span.high);
}

static void say_activity(struct wf_phrase *text, const struct row *row)
{
    const struct wf_seat *seat = row->first;
    const struct wf_report *report = seat->report;
    switch (activity_of(seat)) {
    case ABSENT:
        wf_say(text, "%s", seat->roster->job->live ? "no report" : "no dump");
        return;
    case FAILED:
        if (report->error.rank == WF_UNKNOWN || report->error.rank == seat->rank)
            wf_say(text, "stopped by an error");
        else
            wf_say(text, "stopped because of rank %d", report->error.rank);
        return;
    case HELD_UP:
        wf_say(text, "held up in ");
        wf_say_roster(text, seat->next->roster);
        return;
    case RUNNING:
        wf_say(text, "running");
        return;
    case WAITING:
        wf_say(text, "waiting for %s",
               seat->wait->for_any && row->awaited.count > 1 ? "any of " : "");
        wf_say_ranks(text, &row->awaited);
        wf_say(text, " in ");
        wf_say_call(text, seat->wait->call, seat->wait->number);
        break;
    case IN_DRIVER:
        wf_say(text, "inside %s", report->driver_call);
        break;
    case SETTING_UP:
        wf_say(text, "%s", report->step[0] ? report->step : "setting up");
        break;
    case IDLE:
        wf_say(text, "no call");
        break;
    }
    wf_say_for(text, row->shortest_ns);
}

static void fill_cells(struct wf_phrase cells[COLUMNS], const struct row *row, bool verbose)
{
    const struct wf_report *report = row->first->report;
    memset(cells, 0, COLUMNS * sizeof *cells);
    wf_say_ranges(&cells[0], &row->ranks, verbose ? 32 : PIECES_IN_A_ROW);
    wf_say(&cells[1], "%s", wf_seat_state(row->first));
    say_span(&cells[2], row->launched, report);
    wf_say(&cells[2], "%s", report && report->graphs ? "+" : "");
    say_span(&cells[3], row->completed, report);
    say_activity(&cells[4], row);
}

static void print_line(FILE *file, const char *indent, const char *text)
{
    fputs(indent, file);
    wf_print_plain(file, text);
    fputc('\n', file);
}

/* The first pass finds the widths. Only the last column can hold a name. */
static void print_table(FILE *file, const struct wf_roster *roster, bool verbose)
{
    static const char *const heads[COLUMNS] = { "Ranks", "State", "Launched", "Completed",
                                                "Doing" };
    struct wf_phrase cells[COLUMNS];
    struct wf_rank_set done;
    int widths[COLUMNS - 1];
    for (int i = 0; i < COLUMNS - 1; i++)
        widths[i] = (int)strlen(heads[i]);
    for (int printing = 0; printing < 2; printing++) {
        done = (struct wf_rank_set){ 0 };
        for (int i = 0; printing && i < COLUMNS - 1; i++)
            fprintf(file, "  %-*s", widths[i], heads[i]);
        if (printing)
            print_line(file, "  ", heads[COLUMNS - 1]);
        for (int rows = 0; done.count < roster->ranks && (verbose || rows < ROWS_SHOWN); rows++) {
            struct row row = take_row(roster, &done);
            fill_cells(cells, &row, verbose);
            for (int i = 0; i < COLUMNS - 1; i++) {
                widths[i] = (int)wf_max((uint64_t)widths[i], strlen(cells[i].chars));
                if (printing)
                    fprintf(file, "  %-*s", widths[i], cells[i].chars);
            }
            if (printing)
                print_line(file, "  ", cells[COLUMNS - 1].chars);
        }
    }
    if (done.count < roster->ranks)
        fprintf(file, "  and %d more ranks\n", roster->ranks - done.count);
}

static void print_seat(FILE *file, const struct wf_seat *seat)
{
    const struct wf_report *report = seat->report;
    struct wf_phrase text = { 0 };
    wf_say_seat(&text, seat);
    wf_say(&text, ": %s", wf_seat_state(seat));
    if (report && report->device != WF_UNKNOWN)
        wf_say(&text, " on GPU %d", report->device);
    if (report && report->error.cause != WF_OK)
        wf_say(&text, ": %s", report->error.what);
    else if (!report && seat->account && seat->account->why.cause != WF_OK)
        wf_say(&text, ": %s", seat->account->why.what);
    print_line(file, "  ", text.chars);
    for (int i = 0; report && i < report->recent_count; i++) {
        const struct wf_report_call *call = &report->recent[i];
        if (i < report->recent_count - RECENT_CALLS_SHOWN)
            continue;
        text = (struct wf_phrase){ 0 };
        wf_say_signature(&text, &call->signature);
        if (call->number)
            wf_say(&text, " as collective %" PRIu64, call->number);
        wf_say(&text, "%s", call->captured ? ", into a graph" : "");
        print_line(file, "    ", text.chars);
    }
}

static void print_roster(FILE *file, const struct wf_roster *roster, bool verbose)
{
    struct wf_phrase text = { 0 };
    wf_say(&text, "Communicator %08" PRIx64, roster->id >> 32);
    if (roster->name[0])
        wf_say(&text, " \"%s\"", roster->name);
    wf_say(&text, ", %d %s", roster->ranks, wf_plural((size_t)roster->ranks, "rank", "ranks"));
    print_line(file, "\n", text.chars);
    if (roster->verdict.kind != WF_VERDICT_OK &&
        strcmp(roster->verdict.text.chars, wf_job_verdict(roster->job)->text.chars) != 0)
        print_line(file, "  ", roster->verdict.text.chars);
    print_table(file, roster, verbose);
    uint64_t total;
    const struct wf_seat *most = wf_roster_most_awaited(roster, &total);
    if (most)
        fprintf(file, "  Most often waited for: rank %d, in %" PRIu64 " of %" PRIu64 " waits\n",
                most->rank, most->awaited, total);
    if (verbose)
        WF_EACH_SEAT (seat, roster)
            print_seat(file, seat);
}

void wf_print_job(FILE *file, const struct wf_diagnosis *job, bool verbose)
{
    const struct wf_verdict *verdict = wf_job_verdict(job);
    print_line(file, "", verdict->text.chars);
    if (verdict->advice)
        print_line(file, "Advice: ", verdict->advice);
    fprintf(file, "\nJob %08" PRIx64 ": %zu %s, %s %zu %s\n", job->id >> 32, job->roster_count,
            wf_plural(job->roster_count, "communicator", "communicators"),
            job->live ? "answers from" : "dumps of", job->processes,
            wf_plural(job->processes, "process", "processes"));
    size_t shown = verbose ? job->roster_count : wf_min(job->roster_count, ROSTERS_SHOWN);
    size_t troubled = 0;
    for (size_t i = 0; i < job->roster_count; i++) {
        if (i < shown)
            print_roster(file, job->rosters[i], verbose);
        else
            troubled += job->rosters[i]->verdict.kind != WF_VERDICT_OK;
    }
    if (shown < job->roster_count)
        fprintf(file, "\nNot shown: %zu more, %zu of them in trouble\n", job->roster_count - shown,
                troubled);
}

void wf_print_jobs(FILE *file, const struct wf_diagnosis *jobs, size_t count)
{
    fputs("Job       Processes  Pid      Verdict\n", file);
    for (const struct wf_diagnosis *job = jobs; job < jobs + count; job++) {
        const struct wf_seat *seat = job->rosters[0]->seats;
        while (!seat->report)
            seat++;
        fprintf(file, "%08" PRIx64 "  %-9zu  %-7d", job->id >> 32, job->processes, seat->pid);
        print_line(file, "  ", wf_job_verdict(job)->text.chars);
    }
}

void wf_print_gaps(FILE *file, const struct wf_survey *survey, bool verbose)
{
    size_t shown = verbose ? survey->gaps.count : wf_min(survey->gaps.count, GAPS_SHOWN);
    for (size_t i = 0; i < shown; i++) {
        const struct wf_gap *gap = &survey->gaps.items[i];
        struct wf_phrase text = { 0 };
        if (gap->file[0])
            wf_say(&text, "Skipped %s: %s", gap->file, gap->why);
        else if (gap->pid)
            wf_say(&text, "No report from pid %d: %s", gap->pid, gap->why);
        else
            wf_say(&text, "No report from a process: %s", gap->why);
        print_line(file, i ? "" : "\n", text.chars);
    }
    if (shown < survey->gaps.count)
        fprintf(file, "and %zu more\n", survey->gaps.count - shown);
}
