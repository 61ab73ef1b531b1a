/* base/log.h: messages on stderr, and the process's latest error. All of it is thread-safe. */
#pragma once
#include "base/error.h"

/* In the order of WEFT_DEBUG's choices. */
enum wf_log_level { WF_LOG_ALWAYS, WF_LOG_VERSION, WF_LOG_WARN, WF_LOG_INFO };

#define WF_HOST_BYTES 64

void wf_log_set_level(int level);

/* One write of one line, with control characters escaped. `rank` is negative where there is none.
 * The line is dropped if stderr stays full for a moment. */
void wf_log(enum wf_log_level level, int rank, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Makes `err` the latest error, without logging it. */
void wf_log_remember(const struct wf_error *err);

/* Logs `err` and makes it the latest error. */
void wf_log_error(enum wf_log_level level, int rank, const struct wf_error *err);

/* The latest error's text, or "". The copy belongs to the calling thread. */
const char *wf_log_latest_error(void);

/* This machine's name, up to its first dot. */
void wf_host_name(char name[WF_HOST_BYTES]);
