/* doctor/check_manager.c: whether Fabric Manager runs, fits the driver, and has complaints. */
#include <stdio.h>
#include <string.h>

#include "doctor/exam.h"

#define UNNEEDED "no NVSwitch is managed from this machine"

void wf_service_start(struct wf_exam *exam)
{
    static const char *const show[] = {
        "systemctl", "show", WF_MANAGER_UNIT, "-p", "LoadState,ActiveState,SubState,Result", NULL
    };
    static const char *const version[] = { "nv-fabricmanager", "--version", NULL };
    static const char *const journal[] = { "journalctl", "-u", WF_MANAGER_UNIT,
                                           "-b",         "-q", "-n",
                                           "500",        "-o", "cat",
                                           "--no-pager", NULL };
    if (!wf_survey_needs_manager(&exam->survey))
        return;
    wf_program_start(&exam->service.show, show, wf_exam_limit_ms(exam));
    wf_program_start(&exam->service.version, version, wf_exam_limit_ms(exam));
    wf_program_start(&exam->service.journal, journal, wf_exam_limit_ms(exam));
}

static void read_property(char value[24], const char *text, const char *key)
{
    const char *at = strstr(text, key);
    if (at)
        snprintf(value, 24, "%.*s", wf_first_line(at + strlen(key)), at + strlen(key));
}

/* Processes outrank the unit: under the GPU Operator there is none, or a failed one of the host. */
static enum wf_manager_state judge(const struct wf_survey *survey, const struct wf_service *service)
{
    enum wf_presence process = survey->daemons[WF_MANAGER];
    if (!wf_survey_needs_manager(survey))
        return WF_MANAGER_UNNEEDED;
    if (strcmp(service->active, "activating") == 0 &&
        strncmp(service->sub, "auto-restart", 12) != 0)
        return WF_MANAGER_STARTING;
    if (process == WF_RUNNING)
        return survey->switch_ports > 0 && survey->daemons[WF_SUBNET_MANAGER] == WF_ABSENT
                   ? WF_MANAGER_DOWN
                   : WF_MANAGER_UP;
    if (process != WF_HIDDEN)
        return WF_MANAGER_DOWN;
    /* A container's own systemd knows nothing of the host's service. */
    if (survey->container || !service->active[0] || strcmp(service->load, "not-found") == 0 ||
        strcmp(service->load, "masked") == 0)
        return WF_MANAGER_UNKNOWN;
    return strcmp(service->active, "active") == 0 ? WF_MANAGER_UP : WF_MANAGER_DOWN;
}

void wf_service_finish(struct wf_exam *exam)
{
    struct wf_service *service = &exam->service;
    if (wf_program_finish(&service->show)) {
        read_property(service->load, service->show.text, "LoadState=");
        read_property(service->active, service->show.text, "ActiveState=");
        read_property(service->sub, service->show.text, "SubState=");
        read_property(service->result, service->show.text, "Result=");
    }
    wf_program_finish(&service->version);
    const char *said = strstr(service->version.text, "version is");
    wf_version_find(said ? said : "", service->installed);
    wf_manager_log_read(&service->log, &exam->survey);
    if (wf_program_finish(&service->journal) && service->journal.text[0]) {
        struct wf_manager_log journal;
        wf_manager_log_parse(&journal, &exam->survey, service->journal.text);
        if (journal.event >= service->log.event)
            service->log = journal;
    }
    wf_program_free(&service->show);
    wf_program_free(&service->version);
    wf_program_free(&service->journal);

    service->state = judge(&exam->survey, service);
    struct wf_manager_remedy *remedy = &service->remedy;
    wf_manager_remedy(remedy, &exam->survey, &service->log, service->installed);
    if (!remedy->obstacle[0] && strcmp(service->load, "masked") == 0)
        *remedy = (struct wf_manager_remedy){ "its unit is masked",
                                              "run `sudo systemctl unmask " WF_MANAGER_UNIT
                                              "`, then " WF_MANAGER_RESTART };
    if (!remedy->obstacle[0] && strcmp(service->load, "not-found") == 0)
        *remedy =
            (struct wf_manager_remedy){ "it has no unit",
                                        "install the package " WF_MANAGER_UNIT
                                        " in the driver's version and run `sudo systemctl "
                                        "enable --now " WF_MANAGER_UNIT
                                        "`; under the GPU Operator, restart the driver's pod" };
}

static void report_failure(const struct wf_exam *exam, struct wf_check *check)
{
    const struct wf_service *service = &exam->service;
    enum wf_presence process = exam->survey.daemons[WF_MANAGER];
    char evidence[320] = "", fix[sizeof check->fix] = "";
    if (process != WF_HIDDEN)
        wf_text_append(evidence, sizeof evidence, "; %s",
                       process == WF_RUNNING   ? "its subnet manager nvlsm is gone"
                       : process == WF_STOPPED ? "its process is stopped"
                                               : "it has no process");
    if (strcmp(service->load, "loaded") == 0 || (!service->load[0] && service->active[0]))
        wf_text_append(evidence, sizeof evidence, "; the unit is %s/%s, with result %s",
                       service->active, service->sub, service->result);
    if (service->remedy.obstacle[0])
        wf_text_append(evidence, sizeof evidence, "; %s", service->remedy.obstacle);
    wf_text_append(fix, sizeof fix, "%s%s", service->remedy.fix,
                   service->remedy.obstacle[0] ? "" : " or `weft doctor --fix`");
    wf_check_set(check, WF_FAIL, fix, WF_MANAGER_UNIT " has failed, and the NVSwitches need it%s",
                 evidence);
}

void wf_check_manager(const struct wf_exam *exam, struct wf_check *check)
{
    switch (exam->service.state) {
    case WF_MANAGER_UNNEEDED:
        wf_check_set(check, WF_SKIP, NULL, UNNEEDED ", so a failed unit is harmless");
        break;
    case WF_MANAGER_UNKNOWN:
        wf_check_set(check, WF_UNSEEN, NULL,
                     "the NVSwitches need it, but the host's processes are hidden and %s",
                     exam->service.show.probe.ending == WF_FROZE ? "systemctl does not answer"
                                                                 : "its unit is not in sight");
        break;
    case WF_MANAGER_STARTING:
        wf_check_set(check, WF_WARN, "check again in a minute", WF_MANAGER_UNIT " is starting");
        break;
    case WF_MANAGER_UP:
        wf_check_set(check, WF_PASS, NULL, WF_MANAGER_UNIT " is running");
        break;
    case WF_MANAGER_DOWN:
        report_failure(exam, check);
    }
}

void wf_check_manager_version(const struct wf_exam *exam, struct wf_check *check)
{
    const struct wf_service *service = &exam->service;
    const char *driver = exam->survey.driver;
    bool down = service->state == WF_MANAGER_DOWN;
    const char *version =
        service->installed[0] || !down ? service->installed : service->log.version;
    if (service->state == WF_MANAGER_UNNEEDED || !driver[0])
        wf_check_set(check, WF_SKIP, NULL, driver[0] ? UNNEEDED : "no NVIDIA driver");
    else if (!version[0])
        wf_check_set(check, WF_UNSEEN, NULL, "`nv-fabricmanager --version` %s",
                     service->version.probe.ending == WF_NOT_RUN ? "is not on PATH"
                                                                 : "gives no version");
    else if (strcmp(version, driver) == 0)
        wf_check_set(check, WF_PASS, NULL, "version %s, as the loaded driver", version);
    else if (service->state == WF_MANAGER_UNKNOWN)
        wf_check_set(
            check, WF_UNSEEN, NULL,
            "the copy on PATH is version %s and the loaded driver %s, but the host may run "
            "another",
            version, driver);
    else
        wf_check_set(check, down ? WF_FAIL : WF_WARN, service->remedy.fix,
                     "Fabric Manager is version %s and the loaded driver %s%s", version, driver,
                     down ? "" : ", so it will not start again");
}

void wf_check_manager_log(const struct wf_exam *exam, struct wf_check *check)
{
    static const char *const meanings[] = {
        [WF_MANAGER_SWITCH_ERROR] = "an NVSwitch had an error that was not fatal",
        [WF_MANAGER_ABORTED] = "it gave up",
        [WF_MANAGER_STALE] = "a multicast set-up failed, so its state may be stale",
        [WF_MANAGER_SWITCH_FATAL] = "an NVSwitch had a fatal error",
        [WF_MANAGER_NO_SWITCHES] = "it found no NVSwitch to manage",
        [WF_MANAGER_SWITCH_MISSING] = "an NVSwitch is missing",
        [WF_MANAGER_MISMATCH] = "it refused the driver's version",
    };
    const struct wf_service *service = &exam->service;
    enum wf_manager_event event = service->log.event;
    bool down = service->state == WF_MANAGER_DOWN;
    bool fatal = event == WF_MANAGER_SWITCH_FATAL, reset = fatal || event == WF_MANAGER_STALE;
    if (service->state == WF_MANAGER_UNNEEDED)
        wf_check_set(check, WF_SKIP, NULL, UNNEEDED);
    else if (!service->log.readable)
        wf_check_set(check, WF_UNSEEN, NULL, "can read neither its journal nor " WF_MANAGER_LOG);
    else if (event <= WF_MANAGER_STARTED)
        wf_check_set(check, WF_PASS, NULL, "no known fault since its last good start");
    else
        wf_check_set(check,
                     (down && event != WF_MANAGER_SWITCH_ERROR) ||
                             (fatal && service->state == WF_MANAGER_UP)
                         ? WF_FAIL
                         : WF_WARN,
                     reset  ? WF_MANAGER_RESET
                     : down ? service->remedy.fix
                            : "read `journalctl -u " WF_MANAGER_UNIT "` and " WF_MANAGER_LOG,
                     "%s (%s)", meanings[event], service->log.line);
}
