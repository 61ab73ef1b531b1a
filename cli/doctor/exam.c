/* doctor/exam.c: running the probes side by side, and then the checks. */
#include "doctor/exam.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "node/health.h"
#include "weft.h"

static void gather(struct wf_exam *exam)
{
    uint64_t limit_ms = wf_exam_limit_ms(exam);
    wf_probe_start(&exam->cuda_probe, wf_cuda_ask, &exam->cuda, sizeof exam->cuda, limit_ms);
    gethostname(exam->own_name.name, sizeof exam->own_name.name - 1);
    wf_probe_start(&exam->name_probe, wf_lookup_run, &exam->own_name, sizeof exam->own_name,
                   limit_ms);
    wf_survey_take(&exam->survey, exam->options->root);
    wf_rdma_count(&exam->ports, &exam->survey);
    wf_service_start(exam);
    wf_kernel_log_start(exam);
    wf_verbs_start(exam);
    wf_nvml_ask(&exam->nvml, exam->survey.driver[0], limit_ms);
    wf_probe_finish(&exam->cuda_probe);
    wf_probe_finish(&exam->name_probe);
    wf_probe_finish(&exam->verbs_probe);
    wf_program_finish(&exam->kernel_journal);
    wf_program_finish(&exam->dmesg);
    wf_service_finish(exam);
}

struct sitting {
    const struct wf_exam_options *options;
    struct wf_report report;
    bool done;
};

static void examine(void *data)
{
    struct sitting *sitting = data;
    struct wf_report *report = &sitting->report;
    struct wf_exam exam = { .options = sitting->options };
    gather(&exam);
    memcpy(report->driver, exam.survey.driver, sizeof report->driver);
#define ON_SURVEY(id, function) function(&exam.survey, wf_report_check(report, id));
#define ON_EXAM(id, function) function(&exam, wf_report_check(report, id));
    WF_CHECKS(ON_SURVEY, ON_EXAM)
    if (exam.options->fix)
        wf_repair_plan(&exam, report);
    sitting->done = true;
}

/* All of it is one more probe, since even a read from /sys can freeze. */
void wf_examine(const struct wf_exam_options *options, struct wf_report *report)
{
    struct sitting sitting = { options, .report = { .weft = WEFT_VERSION } };
    struct wf_probe probe;
    wf_probe_start(&probe, examine, &sitting, sizeof sitting, wf_examine_limit_ms(options));
    wf_probe_finish(&probe);
    *report = sitting.report;
    char host[WF_HOST_BYTES];
    wf_host_name(host);
    wf_text_escape(report->host, sizeof report->host, host);
    if (sitting.done)
        return;
    report->count -= report->count > 0; /* That one was under way. */
    struct wf_check *check = wf_report_check(report, "doctor");
    if (probe.ending == WF_FROZE)
        wf_check_set(check, WF_FAIL, "look for a hung device with `sudo dmesg`",
                     "the checks froze while they read the kernel's files");
    else
        wf_check_set(check, WF_FAIL, "check `ulimit -u` and the free memory",
                     "the checks could not run to their end (status %d)", probe.status);
}
