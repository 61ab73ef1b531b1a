/* doctor/report.h: one host's checks, and how reports are written and read. */
#pragma once
#include "base/json_read.h"
#include "doctor/hosts.h"
#include "node/check.h"
#include "node/survey.h"

#define WF_MAX_CHECKS 32

struct wf_report {
    char host[WF_NAME_BYTES];
    char weft[WF_VERSION_BYTES], driver[WF_VERSION_BYTES]; /* versions; "" if unknown or absent */
    bool repairable;                                       /* --fix would restart Fabric Manager */
    int count;
    struct wf_check checks[WF_MAX_CHECKS];
};

/* The check with this id, which is added if it is new. A full report gives up its last one. */
struct wf_check *wf_report_check(struct wf_report *report, const char *id);

/* NULL if there is none. */
const struct wf_check *wf_report_find(const struct wf_report *report, const char *id);

enum wf_verdict wf_report_worst(const struct wf_report *report);

/* Writes the member "checks" of an open object. */
void wf_report_write_checks(const struct wf_report *report, struct wf_json *json);

/* Replaces the checks by those of another host's object. False if they are malformed. */
bool wf_report_read_checks(struct wf_report *report, const struct wf_json_value *object);

/* These print to stdout. The text folds equal hosts, and has the odd ones first. It shows checks
 * that need no attention only for a single host, or with `verbose`. */
void wf_reports_print_json(const struct wf_report *reports, size_t count);
enum wf_cause wf_reports_print_text(const struct wf_report *reports, size_t count, bool verbose,
                                    struct wf_error *err);
