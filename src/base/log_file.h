/* base/log_file.h: the file that NCCL_DEBUG_FILE names. */
#pragma once
#include "base/error.h"

/* Sends the log to the file that `pattern` names, with %h for the host and %p for the process, or
 * to stderr for "". Does nothing if that is the path of the last call. After a failure the log goes
 * to stderr. Thread-safe. */
enum wf_cause wf_log_file_choose(const char *pattern, struct wf_error *err);

/* Where the log goes. The descriptor stays open for ever. */
int wf_log_file(void);
