/* node/manager.h: what Fabric Manager's log says, and why it does not run. */
#pragma once
#include "node/survey.h"

#define WF_MANAGER_UNIT "nvidia-fabricmanager"
#define WF_MANAGER_LOG "/var/log/fabricmanager.log"
#define WF_MANAGER_RESTART "run `sudo systemctl restart " WF_MANAGER_UNIT "`"
#define WF_MANAGER_RESET                                                                      \
    "end all GPU work, then run `sudo systemctl stop " WF_MANAGER_UNIT " && sudo nvidia-smi " \
    "-r && sudo systemctl start " WF_MANAGER_UNIT "`"

/* From the least to the most telling. */
enum wf_manager_event {
    WF_MANAGER_SILENT,
    WF_MANAGER_STARTED,
    WF_MANAGER_SWITCH_ERROR,
    WF_MANAGER_ABORTED,
    WF_MANAGER_STALE,
    WF_MANAGER_SWITCH_FATAL,
    WF_MANAGER_NO_SWITCHES,
    WF_MANAGER_SWITCH_MISSING,
    WF_MANAGER_MISMATCH,
};

/* The most telling event since the last good start. */
struct wf_manager_log {
    bool readable;
    enum wf_manager_event event;
    char line[256];
    char version[WF_VERSION_BYTES]; /* Fabric Manager's, if it is a mismatch */
};

/* Takes a log apart in place. A mismatch with another driver than the loaded one is history. */
void wf_manager_log_parse(struct wf_manager_log *out, const struct wf_survey *survey, char *text);

void wf_manager_log_read(struct wf_manager_log *out, const struct wf_survey *survey);

struct wf_manager_remedy {
    char obstacle[160]; /* why a restart cannot help, or "" */
    char fix[384];
};

/* For a Fabric Manager that does not run. `installed` is its version, or "" if that is unknown. */
void wf_manager_remedy(struct wf_manager_remedy *out, const struct wf_survey *survey,
                       const struct wf_manager_log *log, const char *installed);

/* Whether the machine needs the module ib_umad for its switches, and lacks it. */
bool wf_manager_lacks_umad(const struct wf_survey *survey);
