/* doctor/cluster.c: the steps of a run on several hosts. */
#include "doctor/cluster.h"

#include <string.h>

#include "doctor/mesh.h"

#define SLACK_MS 5000

struct run {
    const struct wf_exam_options *options;
    struct wf_report *reports;
};

static bool order_exam(void *context, size_t host, struct wf_json *json)
{
    const struct wf_exam_options *options = ((const struct run *)context)->options;
    (void)host;
    wf_json_string(json, "do", "examine");
    wf_json_string(json, "root", options->root);
    wf_json_string(json, "interfaces", options->interfaces);
    wf_json_integer(json, "timeout", options->timeout_s);
    wf_json_integer(json, "fix", options->fix);
    return true;
}

static bool order_repair(void *context, size_t host, struct wf_json *json)
{
    wf_json_string(json, "do", "repair");
    return ((const struct run *)context)->reports[host].repairable;
}

static bool take_report(void *context, size_t host, const struct wf_json_value *object)
{
    struct wf_report *report = &((struct run *)context)->reports[host];
    wf_text_escape(report->driver, sizeof report->driver, wf_json_text(object, "driver"));
    report->repairable = wf_message_number(object, "repairable", 1);
    return wf_report_read_checks(report, object);
}

/* The commonest text at `offset` in the reports, leaving out "". The first wins a tie. */
static const char *commonest(const struct wf_report *reports, size_t count, size_t offset)
{
    const char *best = "";
    size_t most = 0;
    for (size_t i = 0; i + most < count; i++) {
        const char *text = (const char *)&reports[i] + offset;
        size_t same = 0;
        for (size_t j = i; *text && strcmp(text, best) != 0 && j < count; j++)
            same += strcmp(text, (const char *)&reports[j] + offset) == 0;
        if (same > most)
            best = text, most = same;
    }
    return best;
}

static void compare_versions(const struct wf_fleet *fleet, struct wf_report *reports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!wf_fleet_answers(fleet, i))
            reports[i].weft[0] = reports[i].driver[0] = '\0';
    const char *weft = commonest(reports, count, offsetof(struct wf_report, weft));
    const char *driver = commonest(reports, count, offsetof(struct wf_report, driver));
    for (size_t i = 0; i < count; i++) {
        struct wf_report *report = &reports[i];
        if (!wf_fleet_answers(fleet, i))
            continue;
        struct wf_check *check = wf_report_check(report, "versions");
        if (strcmp(report->weft, weft) != 0)
            wf_check_set(check, WF_FAIL, "install the same Weft everywhere",
                         "Weft is %s, where other hosts have %s", report->weft, weft);
        else if (report->driver[0] && strcmp(report->driver, driver) != 0)
            wf_check_set(check, WF_WARN, "install the same driver everywhere, and reboot",
                         "the driver is %s, where other hosts have %s", report->driver, driver);
        else
            wf_check_set(check, WF_PASS, NULL, "Weft %s%s%s", weft,
                         report->driver[0] ? ", driver " : "", report->driver);
    }
}

enum wf_cause wf_cluster_examine(const struct wf_cluster_options *options,
                                 struct wf_report *reports, size_t count, struct wf_error *err)
{
    const struct wf_exam_options *exam = &options->exam;
    struct wf_mesh mesh = { .reports = reports,
                            .count = count,
                            .timeout_s = exam->timeout_s,
                            .first_port = options->first_port,
                            .last_port = options->last_port };
    WF_TRY(wf_fleet_create(&mesh.fleet, reports, count, options->program, exam->timeout_s, err));
    if (options->lines)
        wf_fleet_adopt(mesh.fleet, options->lines);
    struct run run = { exam, reports };
    uint64_t limit_ms = wf_examine_limit_ms(exam) + SLACK_MS;
    wf_fleet_run(mesh.fleet,
                 &(struct wf_round){ "checking hosts", limit_ms, &run, order_exam, take_report });
    if (exam->fix && wf_repair_confirm(reports, count, true, options->yes))
        wf_fleet_run(mesh.fleet, &(struct wf_round){ "repairing", limit_ms * WF_REPAIR_LIMITS, &run,
                                                     order_repair, take_report });
    compare_versions(mesh.fleet, reports, count);
    enum wf_cause cause = wf_mesh_test(&mesh, err);
    wf_fleet_destroy(mesh.fleet);
    return cause;
}
