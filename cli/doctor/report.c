/* doctor/report.c: reports as data and as JSON. */
#include "doctor/report.h"

#include <string.h>

#include "doctor/message.h"

const struct wf_check *wf_report_find(const struct wf_report *report, const char *id)
{
    for (int i = 0; i < report->count; i++)
        if (strcmp(report->checks[i].id, id) == 0)
            return &report->checks[i];
    return NULL;
}

struct wf_check *wf_report_check(struct wf_report *report, const char *id)
{
    const struct wf_check *known = wf_report_find(report, id);
    if (known)
        return &report->checks[known - report->checks];
    report->count += report->count < WF_MAX_CHECKS;
    struct wf_check *check = &report->checks[report->count - 1];
    *check = (struct wf_check){ 0 };
    wf_text_escape(check->id, sizeof check->id, id);
    return check;
}

enum wf_verdict wf_report_worst(const struct wf_report *report)
{
    enum wf_verdict worst = WF_SKIP;
    for (int i = 0; i < report->count; i++)
        worst = wf_max(worst, report->checks[i].verdict);
    return worst;
}

void wf_report_write_checks(const struct wf_report *report, struct wf_json *json)
{
    wf_json_array(json, "checks");
    for (int i = 0; i < report->count; i++) {
        const struct wf_check *check = &report->checks[i];
        wf_json_object(json, NULL);
        wf_json_string(json, "id", check->id);
        wf_json_string(json, "status", wf_verdict_names[check->verdict]);
        wf_json_string(json, "detail", check->detail);
        wf_json_string(json, "fix", check->fix);
        wf_json_end(json);
    }
    wf_json_end(json);
}

bool wf_report_read_checks(struct wf_report *report, const struct wf_json_value *object)
{
    const struct wf_json_value *checks = wf_json_typed(object, "checks", WF_JSON_ARRAY);
    if (!checks || checks->count == 0 || checks->count > WF_MAX_CHECKS)
        return false;
    report->count = 0;
    WF_JSON_EACH (check, checks) {
        enum wf_verdict verdict = 0;
        while (strcmp(wf_json_text(check, "status"), wf_verdict_names[verdict]) != 0)
            if (++verdict == WF_VERDICTS)
                return false;
        wf_check_set(wf_report_check(report, wf_json_text(check, "id")), verdict,
                     wf_json_text(check, "fix"), "%s", wf_json_text(check, "detail"));
    }
    return true;
}

void wf_reports_print_json(const struct wf_report *reports, size_t count)
{
    struct wf_json json = { .file = stdout };
    wf_json_object(&json, NULL);
    wf_json_array(&json, "hosts");
    for (size_t i = 0; i < count; i++) {
        wf_json_object(&json, NULL);
        wf_json_string(&json, "host", reports[i].host);
        wf_report_write_checks(&reports[i], &json);
        wf_json_end(&json);
    }
    wf_json_end(&json);
    wf_json_end(&json);
}
