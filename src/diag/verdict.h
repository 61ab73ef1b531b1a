/* diag/verdict.h: the later steps of an analysis. */
#pragma once
#include "diag/analysis.h"

/* Fills in the waits of every seat, and follows them to their ends. */
enum wf_cause wf_follow_waits(struct wf_analysis *analysis, struct wf_error *err);

/* What it means that waits end at this rank. */
enum wf_verdict_kind wf_end_kind(const struct wf_seat *end);

/* Negative if `a` is the more telling end. */
int wf_compare_ends(const struct wf_seat *a, const struct wf_seat *b);

/* Whether the rank's wait for this peer counts. */
bool wf_is_long_wait(const struct wf_report *report, const struct wf_report_peer *peer);

/* Fills in the roster's verdict, once the waits have been followed. */
enum wf_cause wf_judge(struct wf_roster *roster, struct wf_error *err);

/* Fills in the verdict only if the ranks' recent collectives differ. */
enum wf_cause wf_judge_calls(struct wf_roster *roster, struct wf_error *err);

/* Each fills in a blank verdict if the roster's waits lead to an end, or to a cycle. */
void wf_judge_ends(const struct wf_roster *roster, struct wf_verdict *verdict);
void wf_judge_cycle(const struct wf_roster *roster, struct wf_verdict *verdict);

/* Gives the verdict its kind, and adds the seat to the ranks that it names. */
void wf_blame(struct wf_verdict *verdict, enum wf_verdict_kind kind, const struct wf_seat *seat);

/* "; LINK ranks 8-9", if the verdict names more ranks than `named`. */
void wf_say_others(struct wf_verdict *verdict, const struct wf_seat *named, const char *link);

/* These go on from a rank's name: "does not answer", "has been inside cuInit for 20 s". */
void wf_say_absence(struct wf_phrase *text, const struct wf_seat *seat);
void wf_say_driver_call(struct wf_phrase *text, const struct wf_report *report);

/* " of "name"" if the job has several communicators; " (node, pid 4711)" if that is known. */
void wf_say_place(struct wf_phrase *phrase, const struct wf_roster *roster);
void wf_say_process(struct wf_phrase *phrase, const struct wf_seat *seat);

/* Its name in quotes, or the start of its id. */
void wf_say_roster(struct wf_phrase *phrase, const struct wf_roster *roster);

/* "rank 7 (node, pid 4711)", with its communicator if the job has several. */
void wf_say_seat(struct wf_phrase *phrase, const struct wf_seat *seat);

static inline int wf_compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}
