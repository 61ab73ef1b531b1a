/* status/json.c: `weft status --json`. */
#include "base/types.h"
#include "diag/report_json.h"
#include "status/formats.h"

#define FORMAT_VERSION 1

/* A negative value gives null. */
static void write_known(struct wf_json *json, const char *key, int64_t value)
{
    if (value < 0)
        wf_json_null(json, key);
    else
        wf_json_integer(json, key, value);
}

static void write_seconds(struct wf_json *json, const char *key, uint64_t ns)
{
    uint64_t ms = ns / WF_MS;
    wf_json_number(json, key, (double)ms / 1000);
}

static const char *or_null(const char *text)
{
    return text[0] ? text : NULL;
}

static void write_verdict(struct wf_json *json, const struct wf_verdict *verdict)
{
    wf_json_object(json, "verdict");
    wf_json_string(json, "kind", wf_verdict_name(verdict->kind));
    wf_json_string(json, "text", verdict->text.chars);
    wf_json_string(json, "advice", verdict->advice);
    wf_json_id(json, "communicator", verdict->about->id);
    wf_json_array(json, "ranks");
    for (int rank = 0; rank < verdict->about->ranks; rank++)
        if (wf_rank_set_has(&verdict->blamed, rank))
            wf_json_integer(json, NULL, rank);
    wf_json_end(json);
    wf_json_end(json);
}

static void write_waits(struct wf_json *json, const struct wf_report *report)
{
    wf_json_array(json, "waits_for");
    for (size_t i = 0; i < report->peers.count; i++) {
        const struct wf_report_peer *peer = &report->peers.items[i];
        if (!peer->wait.age_ns)
            continue;
        wf_json_object(json, NULL);
        wf_json_integer(json, "rank", peer->rank);
        wf_json_string(json, "call", peer->wait.call);
        write_known(json, "number", peer->wait.number ? (int64_t)peer->wait.number : -1);
        write_seconds(json, "seconds", peer->wait.age_ns);
        wf_json_bool(json, "for_any", peer->wait.for_any);
        wf_json_end(json);
    }
    wf_json_end(json);
}

/* A rank with no report has the same members. */
static void write_seat(struct wf_json *json, const struct wf_seat *seat, bool verbose)
{
    static const struct wf_report blank = { .device = WF_UNKNOWN,
                                            .launched = WF_UNKNOWN,
                                            .completed = WF_UNKNOWN };
    const struct wf_report *report = seat->report ? seat->report : &blank;
    int recent = report->recent_count;
    wf_json_object(json, NULL);
    wf_json_integer(json, "rank", seat->rank);
    wf_json_string(json, "state", wf_seat_state(seat));
    wf_json_string(json, "host", seat->host);
    write_known(json, "pid", seat->host ? seat->pid : -1);
    write_known(json, "device", report->device);
    write_known(json, "launched", report->launched);
    write_known(json, "completed", report->completed);
    wf_json_string(json, "last_call",
                   recent ? wf_kind_name(report->recent[recent - 1].signature.kind) : NULL);
    if (seat->report)
        write_seconds(json, "idle_seconds", report->idle_ns);
    else
        wf_json_null(json, "idle_seconds");
    wf_json_string(json, "step", or_null(report->step));
    wf_json_string(json, "driver_call", or_null(report->driver_call));
    wf_json_string(json, "error", or_null(report->error.what));
    write_waits(json, report);
    wf_json_integer(json, "awaited", (int64_t)seat->awaited);
    if (verbose && seat->report)
        wf_report_write(json, "report", report);
    wf_json_end(json);
}

static void write_roster(struct wf_json *json, const struct wf_roster *roster, bool verbose)
{
    uint64_t total;
    const struct wf_seat *most = wf_roster_most_awaited(roster, &total);
    wf_json_object(json, NULL);
    wf_json_id(json, "id", roster->id);
    wf_json_string(json, "name", or_null(roster->name));
    wf_json_integer(json, "size", roster->ranks);
    write_verdict(json, &roster->verdict);
    write_known(json, "most_awaited", most ? most->rank : -1);
    wf_json_array(json, "ranks");
    WF_EACH_SEAT (seat, roster)
        write_seat(json, seat, verbose);
    wf_json_end(json);
    wf_json_end(json);
}

void wf_status_print_json(const struct wf_status_view *view)
{
    struct wf_json json = { .file = stdout };
    wf_json_object(&json, NULL);
    wf_json_integer(&json, "version", FORMAT_VERSION);
    wf_json_bool(&json, "live", view->survey->live);
    wf_json_array(&json, "jobs");
    for (const struct wf_diagnosis *job = view->jobs; job < view->jobs + view->job_count; job++) {
        wf_json_object(&json, NULL);
        wf_json_id(&json, "id", job->id);
        write_verdict(&json, wf_job_verdict(job));
        wf_json_integer(&json, "processes", (int64_t)job->processes);
        wf_json_array(&json, "communicators");
        for (size_t i = 0; i < job->roster_count; i++)
            write_roster(&json, job->rosters[i], view->verbose);
        wf_json_end(&json);
        wf_json_end(&json);
    }
    wf_json_end(&json);
    wf_json_array(&json, "unread");
    for (size_t i = 0; i < view->survey->gaps.count; i++) {
        const struct wf_gap *gap = &view->survey->gaps.items[i];
        wf_json_object(&json, NULL);
        write_known(&json, "pid", gap->pid ? gap->pid : -1);
        wf_json_string(&json, "file", or_null(gap->file));
        wf_json_string(&json, "reason", gap->why);
        wf_json_end(&json);
    }
    wf_json_end(&json);
    wf_json_end(&json);
}
