/* base/environment_parts.h: the two halves behind base/environment.h. Its lock covers them. */
#pragma once
#include "base/environment.h"

/* Keeps a warning for whoever shows the facts. */
void wf_environment_warn(struct wf_environment_facts *facts, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* `user_file` is the setting that names it, or "". */
void wf_files_start(const char *user_file, struct wf_environment_facts *facts);
struct wf_variable wf_files_get(const char *name);

/* Only a failed init is an error. */
enum wf_cause wf_env_plugin_start(const char *name, struct wf_environment_facts *facts,
                                  struct wf_error *err);
struct wf_variable wf_env_plugin_get(const char *name);
void wf_env_plugin_stop(void);
