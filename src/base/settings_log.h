/* base/settings_log.h: reading the settings for a library, which also sets up the log. */
#pragma once
#include "base/settings.h"

/* As wf_settings_read. Even if that fails, the log then follows its settings. The first call logs
 * the warnings about files, the plugin and names; each logs the values that have changed. */
enum wf_cause wf_settings_load(struct wf_settings *out, struct wf_error *err);
