/* node/manager.c: reading Fabric Manager's log, and advising on its failure. */
#include "node/manager.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node/check.h"
#include "node/tree.h"

#define TAIL_BYTES (256 * WF_KIB)
#define FIRST_BRANCH_WITHOUT_SUFFIX 580 /* in the names of NVIDIA's packages */
#define OURS "driver interface version"
#define THEIRS "match with driver version"

/* Fragments, since the wording around them varies. */
static const struct {
    enum wf_manager_event event;
    const char *first, *second;
} messages[] = {
    { WF_MANAGER_MISMATCH, OURS, THEIRS },
    { WF_MANAGER_SWITCH_MISSING, "number of NVSwitches", "supported system topology" },
    { WF_MANAGER_NO_SWITCHES, "NV_WARN_NOTHING_TO_DO", "" },
    { WF_MANAGER_NO_SWITCHES, "Failed to query NVSwitch devices", "" },
    { WF_MANAGER_SWITCH_FATAL, "NVSwitch fatal error", "" },
    { WF_MANAGER_STALE, "failed to find the GPU handle", "multicast team" },
    { WF_MANAGER_ABORTED, "Aborting Fabric Manager", "" },
    { WF_MANAGER_SWITCH_ERROR, "NVSwitch non-fatal error", "" },
    { WF_MANAGER_STARTED, "Successfully configured all the available", "NVSwitches" },
    { WF_MANAGER_STARTED, "is running and monitoring GPU fabric", "" },
};

static enum wf_manager_event event_of(const char *line)
{
    for (size_t i = 0; i < WF_LENGTH(messages); i++)
        if (strstr(line, messages[i].first) && strstr(line, messages[i].second))
            return messages[i].event;
    return WF_MANAGER_SILENT;
}

static bool names_the_loaded_driver(const char *line, const struct wf_survey *survey)
{
    char driver[WF_VERSION_BYTES];
    wf_version_find(strstr(line, THEIRS), driver);
    return strcmp(driver, survey->driver) == 0;
}

void wf_manager_log_parse(struct wf_manager_log *out, const struct wf_survey *survey, char *text)
{
    *out = (struct wf_manager_log){ .readable = true };
    for (char *line; (line = strtok_r(text, "\r\n", &text));) {
        enum wf_manager_event event = event_of(line);
        if (event == WF_MANAGER_SILENT || (event != WF_MANAGER_STARTED && event < out->event) ||
            (event == WF_MANAGER_MISMATCH && !names_the_loaded_driver(line, survey)))
            continue;
        out->event = event;
        snprintf(out->line, sizeof out->line, "%s", line);
        wf_version_find(event == WF_MANAGER_MISMATCH ? strstr(line, OURS) : "", out->version);
    }
}

void wf_manager_log_read(struct wf_manager_log *out, const struct wf_survey *survey)
{
    *out = (struct wf_manager_log){ 0 };
    int fd = wf_tree_open(survey->root, WF_MANAGER_LOG);
    if (fd < 0)
        return;
    char *text = wf_tree_tail(fd, TAIL_BYTES);
    close(fd);
    if (text)
        wf_manager_log_parse(out, survey, text);
    free(text);
}

bool wf_manager_lacks_umad(const struct wf_survey *survey)
{
    return survey->switch_ports > 0 && !wf_survey_has_module(survey, "ib_umad") &&
           !wf_tree_has(survey->root, "/sys/class/infiniband_mad");
}

static void advise_install(char *fix, size_t room, const char *driver)
{
    long branch = strtol(driver, NULL, 10);
    char suffix[24] = "";
    if (branch < FIRST_BRANCH_WITHOUT_SUFFIX)
        snprintf(suffix, sizeof suffix, "-%ld", branch);
    wf_text_append(fix, room,
                   "install Fabric Manager %s (with apt, `sudo apt-get install '" WF_MANAGER_UNIT
                   "%s=%s-*'`), then ",
                   driver, suffix, driver);
}

void wf_manager_remedy(struct wf_manager_remedy *out, const struct wf_survey *survey,
                       const struct wf_manager_log *log, const char *installed)
{
    const char *version = *installed ? installed : log->version;
    *out = (struct wf_manager_remedy){ 0 };
    if (!survey->driver[0]) {
        strcpy(out->obstacle, "the module nvidia is not loaded");
        strcpy(out->fix, "run `sudo modprobe nvidia`, then ");
    } else if (*version && strcmp(version, survey->driver) != 0) {
        snprintf(out->obstacle, sizeof out->obstacle,
                 "Fabric Manager is version %s and the loaded driver %s", version, survey->driver);
        advise_install(out->fix, sizeof out->fix, survey->driver);
    } else if (wf_manager_lacks_umad(survey)) {
        strcpy(out->obstacle, "the module ib_umad is not loaded");
        strcpy(out->fix, "run `sudo modprobe ib_umad`, then ");
    } else if (log->event == WF_MANAGER_SWITCH_MISSING) {
        strcpy(out->obstacle, "an NVSwitch is missing");
        strcpy(out->fix, "power-cycle the machine, and have the board serviced if `lspci -d "
                         "10de::0680` still lacks a switch");
        return;
    }
    wf_text_append(out->fix, sizeof out->fix, WF_MANAGER_RESTART);
}
