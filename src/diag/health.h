/* diag/health.h: the quick checks of this node, for messages about a set-up that stalls or fails.
 * They may block, so they run on a thread of their own. */
#pragma once
#include "base/settings.h"

/* Starts them, unless they are running or have just run. Needs the control lock. */
void wf_health_check(const struct wf_settings *settings);

/* "", or "; " and what they found. Needs the control lock. */
const char *wf_health_finding(void);

/* Runs them before a driver call that may block, unless they have just run. True, with the text, if
 * they find something within a few seconds. */
bool wf_health_foresee(const struct wf_settings *settings, char *finding, size_t bytes);

/* Runs them, and adds what they find within a second to *err. */
void wf_health_explain(const struct wf_settings *settings, struct wf_error *err);
