/* diag/analysis.h: sorts a survey into jobs, communicators and ranks, and says what is wrong. */
#pragma once
#include "base/clock.h"
#include "diag/phrase.h"
#include "diag/survey.h"

/* Shorter waits and driver calls are part of normal work. Reports are also taken at slightly
 * different moments, so short waits could form a cycle that never was. */
#define WF_LONG_NS (2 * WF_SECOND)

/* The more telling comes first. */
/* clang-format off */
#define WF_VERDICTS(X) \
    X(MISMATCH, "mismatch") X(FAILED, "failed") X(SILENT, "silent") X(MISSING, "missing") \
    X(DRIVER, "driver") X(DEADLOCK, "deadlock") X(STALLED, "stalled") X(LATE, "late") \
    X(WEDGED, "wedged") X(REVOKED, "revoked") X(LEFT, "left") X(STARTING, "starting") \
    X(OK, "ok")
/* clang-format on */

#define WF_VERDICT_KIND(name, text) WF_VERDICT_##name,
enum wf_verdict_kind { WF_VERDICTS(WF_VERDICT_KIND) WF_VERDICT_COUNT };

struct wf_verdict {
    enum wf_verdict_kind kind;
    struct wf_phrase text;
    const char *advice;            /* or NULL */
    const struct wf_roster *about; /* the communicator of `blamed` */
    struct wf_rank_set blamed;
    int64_t order; /* among verdicts of one kind, the lowest tells most */
};

enum wf_presence {
    WF_SEAT_ANSWERED,
    WF_SEAT_SILENT,
    WF_SEAT_GONE,    /* its peers say so */
    WF_SEAT_MISSING, /* it has not joined */
    WF_SEAT_UNKNOWN, /* it has no status socket here, or left no dump */
};

/* One rank of one communicator, whether it answered or not. */
struct wf_seat {
    struct wf_roster *roster;
    int rank;
    enum wf_presence presence;
    const char *host; /* NULL if nobody knows */
    int pid;
    const struct wf_report *report;       /* NULL unless it answered */
    const struct wf_reply *reply;         /* that holds the report */
    size_t process;                       /* equal for the reports of one process */
    const struct wf_report_peer *account; /* the most telling of what its peers say, or NULL */
    const struct wf_gap *gap;             /* if it is silent and its process is known */
    uint64_t awaited;                     /* how often the others have had to wait for it */

    /* Only long waits count here. */
    const struct wf_report_wait *wait; /* its longest, or NULL */
    const struct wf_report_wait *owed; /* the longest for it, or NULL */
    struct wf_seat *next; /* whom it waits for, or the rank of its actor that holds it up */
    struct wf_seat *end;  /* where its waits lead: a rank that waits for nobody; NULL for a cycle */
};

/* One communicator. */
struct wf_roster {
    uint64_t id;
    const char *name;
    int ranks, answered;
    struct wf_seat *seats;
    const struct wf_diagnosis *job;
    struct wf_verdict verdict;
};

/* One job: processes that are connected through communicators. */
struct wf_diagnosis {
    uint64_t id; /* that of its largest communicator */
    bool live;
    size_t processes;           /* that answered */
    struct wf_roster **rosters; /* in the order of their verdicts, so the first has the job's */
    size_t roster_count;
};

struct wf_analysis {
    const struct wf_survey *survey;
    WF_ARRAY(struct wf_diagnosis) jobs; /* in the order of their verdicts */
    WF_ARRAY(struct wf_roster) rosters;
    WF_ARRAY(struct wf_seat) seats;
    struct wf_roster **order; /* holds the jobs' lists */
};

/* The result borrows from the survey. It needs wf_analysis_destroy even after a failure. */
enum wf_cause wf_analyse(struct wf_analysis *out, const struct wf_survey *survey,
                         struct wf_error *err);
void wf_analysis_destroy(struct wf_analysis *analysis);

static inline const struct wf_verdict *wf_job_verdict(const struct wf_diagnosis *job)
{
    return &job->rosters[0]->verdict;
}

/* Also if the program has revoked or closed the communicator since. */
static inline bool wf_seat_has_failed(const struct wf_seat *seat)
{
    return seat->report && seat->report->error.cause != WF_OK;
}

/* It is on another host, and as far as is known here it is running. */
static inline bool wf_seat_is_elsewhere(const struct wf_seat *seat)
{
    return seat->presence == WF_SEAT_UNKNOWN && seat->account && seat->account->remote;
}

const char *wf_verdict_name(enum wf_verdict_kind kind);

/* The state in its report, or why there is none. */
const char *wf_seat_state(const struct wf_seat *seat);

/* The rank that the others have had to wait for most often, or NULL; *total counts all waits. */
const struct wf_seat *wf_roster_most_awaited(const struct wf_roster *roster, uint64_t *total);

#define WF_EACH_SEAT(seat, roster) \
    for (struct wf_seat *seat = (roster)->seats; seat < (roster)->seats + (roster)->ranks; seat++)
