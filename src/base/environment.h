/* base/environment.h: where variables come from: the process's environment, the settings files and
 * the environment plugin. All of it is thread-safe, as long as no other thread calls setenv. */
#pragma once
#include <stdbool.h>

#include "base/error.h"

/* Of two names for one setting, that with the earlier origin counts. */
enum wf_variable_origin {
    WF_FROM_ENVIRONMENT,
    WF_FROM_USER_FILE,
    WF_FROM_SYSTEM_FILE,
    WF_FROM_PLUGIN,
    WF_FROM_DEFAULT,
};

struct wf_variable {
    const char *text; /* borrowed from the environment, or never freed; NULL if unset */
    enum wf_variable_origin origin;
    const char *place; /* "FILE:LINE", "plugin NAME", "environment" or "default"; never freed */
};

/* The first call adds the files' entries to the environment and starts the plugin. It fails only if
 * the plugin's init does, and then every later call gives the same error. */
enum wf_cause wf_environment_start(struct wf_error *err);

bool wf_environment_has_failed(void);

/* Asks the plugin if one has started, and otherwise does as wf_environment_get_own. */
struct wf_variable wf_environment_get(const char *name);

/* From the process's environment, which has the files' entries. */
struct wf_variable wf_environment_get_own(const char *name);

/* What the start found. It does not change afterwards. */
#define WF_MAX_START_WARNINGS 16

struct wf_environment_facts {
    const char *files[2]; /* that were read */
    int file_count;
    char plugin[384]; /* "NAME (vN, FILE)", or "" */
    const char *warnings[WF_MAX_START_WARNINGS];
    int warning_count;
};

const struct wf_environment_facts *wf_environment_facts(void);
