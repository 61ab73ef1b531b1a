/* doctor/repair.c: restarting a failed Fabric Manager. Nothing else in the doctor changes a host.
 */
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "doctor/exam.h"

#define RESTART_TIMEOUTS 4 /* Training the links takes most of a minute. */

void wf_repair_plan(const struct wf_exam *exam, struct wf_report *report)
{
    const struct wf_service *service = &exam->service;
    struct wf_check *check = wf_report_check(report, "repair");
    if (service->state != WF_MANAGER_DOWN)
        wf_check_set(check, WF_SKIP, NULL, "only a failed Fabric Manager is repaired");
    else if (service->remedy.obstacle[0])
        wf_check_set(check, WF_FAIL, service->remedy.fix, "declined: a restart cannot help, as %s",
                     service->remedy.obstacle);
    else if (!service->active[0])
        wf_check_set(check, WF_FAIL, "on the host itself, " WF_MANAGER_RESTART,
                     "declined: systemctl does not answer here");
    else if (exam->nvml.users > 0)
        wf_check_set(check, WF_FAIL, "end the processes that `nvidia-smi` lists, and try again",
                     "declined: the GPUs are in use (processes: %d)", exam->nvml.users);
    else if (exam->nvml.users < 0)
        wf_check_set(check, WF_FAIL, "make sure that they are idle, then " WF_MANAGER_RESTART,
                     "declined: cannot tell whether the GPUs are in use");
    else
        report->repairable = true;
    if (report->repairable)
        wf_check_set(check, WF_SKIP, NULL, "a restart was offered, and not confirmed");
}

bool wf_repair_confirm(const struct wf_report *reports, size_t count, bool remote, bool yes)
{
    static const char *names[WF_MAX_HOSTS];
    size_t named = 0;
    for (size_t i = 0; i < count; i++)
        if (reports[i].repairable)
            names[named++] = reports[i].host;
    if (named == 0)
        return false;
    char list[4096], answer[16] = "";
    wf_hosts_compress(list, sizeof list, names, named);
    fprintf(stderr,
            "On %s, " WF_MANAGER_UNIT " has failed and no GPU is in use. The plan is to run\n"
            "  %ssystemctl restart " WF_MANAGER_UNIT "\nthere, and to check again.\n",
            list, remote || geteuid() != 0 ? "sudo -n " : "");
    if (yes)
        return true;
    fputs("Go ahead? [y/N] ", stderr);
    if (!fgets(answer, sizeof answer, stdin))
        fputs("no answer; scripts can give --yes\n", stderr);
    answer[strcspn(answer, "\r\n")] = '\0';
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0;
}

static bool restart(const struct wf_exam_options *options, bool remote, struct wf_check *outcome)
{
    static const char *const words[] = {
        "sudo", "-n", "systemctl", "restart", WF_MANAGER_UNIT, NULL
    };
    uint64_t limit_ms = (uint64_t)options->timeout_s * 1000 * RESTART_TIMEOUTS;
    struct wf_program program = { 0 };
    if (remote || geteuid() != 0)
        wf_program_start(&program, words, limit_ms);
    bool done = wf_program_finish(&program);
    if (program.probe.ending == WF_NOT_RUN && geteuid() == 0) {
        wf_program_free(&program);
        wf_program_start(&program, words + 2, limit_ms);
        done = wf_program_finish(&program);
    }
    const char *said = program.probe.ending == WF_NOT_RUN ? "sudo is not on PATH"
                       : program.probe.ending == WF_FROZE ? "it did not end in time"
                                                          : program.text;
    if (!done)
        wf_check_set(outcome, WF_FAIL, "as a user who may, " WF_MANAGER_RESTART,
                     "the restart failed: %.*s", wf_first_line(said), said);
    wf_program_free(&program);
    return done;
}

static bool has_failed(const struct wf_report *report, const char *id)
{
    const struct wf_check *check = wf_report_find(report, id);
    return !check || check->verdict == WF_FAIL;
}

void wf_repair(const struct wf_exam_options *options, bool remote, struct wf_report *report)
{
    wf_examine(options, report); /* A job may have started while the user thought it over. */
    if (!report->repairable || !restart(options, remote, wf_report_check(report, "repair")))
        return;
    /* The GPUs register some seconds after the service is up. */
    uint64_t deadline_ns = wf_now_ns() + (uint64_t)options->timeout_s * WF_SECOND;
    for (;; sleep(1)) {
        wf_examine(options, report);
        const struct wf_check *state = wf_report_find(report, "fabric-state");
        if (has_failed(report, "fabric-manager") || wf_now_ns() >= deadline_ns || !state ||
            !strstr(state->detail, WF_REGISTERING))
            break;
    }
    struct wf_check *check = wf_report_check(report, "repair");
    if (has_failed(report, "fabric-manager"))
        wf_check_set(check, WF_FAIL, "read `journalctl -u " WF_MANAGER_UNIT "`",
                     "restarted " WF_MANAGER_UNIT ", but it has failed again");
    else if (has_failed(report, "multicast") || has_failed(report, "fabric-state"))
        wf_check_set(check, WF_FAIL, WF_MANAGER_RESET,
                     "restarted " WF_MANAGER_UNIT ", but the GPUs need a reset too");
    else
        wf_check_set(check, WF_PASS, NULL, "restarted " WF_MANAGER_UNIT);
}
