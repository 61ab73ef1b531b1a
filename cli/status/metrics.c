/* status/metrics.c: `weft status --prometheus`, in the text exposition format. */
#include <inttypes.h>

#include "status/formats.h"

#define NONE (-1.0)

static double seat_up(const struct wf_seat *seat)
{
    return seat->report != NULL;
}

static double seat_blamed(const struct wf_seat *seat)
{
    const struct wf_verdict *verdict = wf_job_verdict(seat->roster->job);
    return verdict->about == seat->roster && wf_rank_set_has(&verdict->blamed, seat->rank);
}

static double seat_launched(const struct wf_seat *seat)
{
    return seat->report ? (double)seat->report->launched : NONE;
}

static double seat_completed(const struct wf_seat *seat)
{
    return seat->report ? (double)seat->report->completed : NONE;
}

static double seat_idle(const struct wf_seat *seat)
{
    return seat->report ? (double)seat->report->idle_ns / WF_SECOND : NONE;
}

static double seat_wait(const struct wf_seat *seat)
{
    return seat->wait ? (double)seat->wait->age_ns / WF_SECOND : seat->report ? 0 : NONE;
}

static double seat_awaited(const struct wf_seat *seat)
{
    return (double)seat->awaited;
}

static const struct metric {
    const char *name, *type;
    double (*value)(const struct wf_seat *seat); /* negative if there is none */
    const char *help;
} rank_metrics[] = {
    { "weft_rank_info", "gauge", NULL, "Always 1; the labels describe the rank." },
    { "weft_rank_up", "gauge", seat_up, "1 if the rank gave a report." },
    { "weft_rank_blamed", "gauge", seat_blamed, "1 if the job's verdict names the rank." },
    { "weft_rank_launched_total", "counter", seat_launched, "Collectives launched." },
    { "weft_rank_completed_total", "counter", seat_completed, "Collectives completed." },
    { "weft_rank_idle_seconds", "gauge", seat_idle, "Time since a call was issued or ended." },
    { "weft_rank_wait_seconds", "gauge", seat_wait, "Age of the longest wait; 0 below 2 s." },
    { "weft_rank_awaited", "gauge", seat_awaited, "How often others had to wait for the rank." },
};

static void print_head(const char *name, const char *type, const char *help)
{
    printf("# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* The format has escapes only for a quote, a backslash and a line feed. So other controls become
 * the characters \xNN first. */
static void print_label(const char *name, const char *value)
{
    char plain[4 * WF_NAME_BYTES + 4 * WF_HOST_BYTES] = "";
    FILE *file = fmemopen(plain, sizeof plain - 1, "w");
    if (file) {
        wf_print_plain(file, value);
        fclose(file);
    }
    printf(",%s=\"", name);
    for (const char *c = plain; *c; c++)
        printf("%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    putchar('"');
}

/* Prometheus keeps the label `job` for itself. */
static void start_sample(const char *name, const struct wf_diagnosis *job)
{
    printf("%s{job_id=\"%016" PRIx64 "\"", name, job->id);
}

static void print_seat(const struct metric *metric, const struct wf_seat *seat)
{
    double value = metric->value ? metric->value(seat) : 1;
    if (value < 0)
        return;
    start_sample(metric->name, seat->roster->job);
    printf(",communicator=\"%016" PRIx64 "\",rank=\"%d\"", seat->roster->id, seat->rank);
    if (!metric->value) {
        print_label("name", seat->roster->name);
        print_label("state", wf_seat_state(seat));
        if (seat->host) {
            print_label("host", seat->host);
            printf(",pid=\"%d\"", seat->pid);
        }
    }
    printf("} %.16g\n", value);
}

void wf_status_print_metrics(const struct wf_status_view *view)
{
    const struct wf_diagnosis *end = view->jobs + view->job_count;
    print_head("weft_jobs", "gauge", "Jobs shown.");
    printf("weft_jobs %zu\n", view->job_count);
    print_head("weft_unread", "gauge", "Processes or files that gave no reports.");
    printf("weft_unread %zu\n", view->survey->gaps.count);
    print_head("weft_job_processes", "gauge", "Processes that gave reports.");
    for (const struct wf_diagnosis *job = view->jobs; job < end; job++) {
        start_sample("weft_job_processes", job);
        printf("} %zu\n", job->processes);
    }
    print_head("weft_job_verdict", "gauge", "1 for the kind of the job's verdict, else 0.");
    for (const struct wf_diagnosis *job = view->jobs; job < end; job++)
        for (enum wf_verdict_kind kind = 0; kind < WF_VERDICT_COUNT; kind++) {
            start_sample("weft_job_verdict", job);
            printf(",kind=\"%s\"} %d\n", wf_verdict_name(kind), wf_job_verdict(job)->kind == kind);
        }
    for (size_t m = 0; m < WF_LENGTH(rank_metrics); m++) {
        print_head(rank_metrics[m].name, rank_metrics[m].type, rank_metrics[m].help);
        for (const struct wf_diagnosis *job = view->jobs; job < end; job++)
            for (size_t i = 0; i < job->roster_count; i++)
                WF_EACH_SEAT (seat, job->rosters[i])
                    print_seat(&rank_metrics[m], seat);
    }
}
