/* base/log.h: the log, and the process's latest error. All of it is thread-safe. */
#pragma once
#include <stdbool.h>

#include "base/error.h"

/* In the order of WEFT_DEBUG's choices. Plugins use the same numbers. */
enum wf_log_level {
    WF_LOG_ALWAYS,
    WF_LOG_VERSION,
    WF_LOG_WARN,
    WF_LOG_INFO,
    WF_LOG_ABORT,
    WF_LOG_TRACE,
};

/* NCCL's subsystems, in the order of their bits. */
/* clang-format off */
#define WF_LOG_TOPICS(X) \
    X(INIT) X(COLL) X(P2P) X(SHM) X(NET) X(GRAPH) X(TUNING) X(ENV) X(ALLOC) X(CALL) X(PROXY) \
    X(NVLS) X(BOOTSTRAP) X(REG) X(PROFILE) X(RAS)
/* clang-format on */
#define WF_LOG_BIT(name) WF_LOG_BIT_##name,
enum { WF_LOG_TOPICS(WF_LOG_BIT) };
#define WF_LOG_TOPIC(name) (1UL << WF_LOG_BIT_##name)

#define WF_HOST_BYTES 64

void wf_log_set_level(int level);
bool wf_log_is_at(int level); /* or above */

/* Takes a list as in WEFT_DEBUG_SUBSYS. The error names a word that it has skipped. */
enum wf_cause wf_log_set_topics(const char *list, struct wf_error *err);

/* Whether a message at the level info about one of `topics` would be written. */
bool wf_log_wants(unsigned long topics);

/* One write of one line, with control characters escaped. `rank` is negative where there is none.
 * WF_LOG_ALWAYS goes to stderr even if there is a file. The line is dropped if its place stays full
 * for a moment. From the level info on, its topic is INIT. */
void wf_log(enum wf_log_level level, int rank, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same with topics. */
void wf_log_about(enum wf_log_level level, unsigned long topics, int rank, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* For the time before the level is known: the first few messages of a thread that is on hold are
 * kept until one of the other two calls. */
void wf_log_hold(bool on);
void wf_log_write_held(void);
void wf_log_drop_held(void);

/* Makes `err` the latest error, without logging it. */
void wf_log_remember(const struct wf_error *err);

/* Logs `err` and makes it the latest error. */
void wf_log_error(enum wf_log_level level, int rank, const struct wf_error *err);

/* The latest error's text, or "". The copy belongs to the calling thread. */
const char *wf_log_latest_error(void);

/* This machine's name, up to its first dot. */
void wf_host_name(char name[WF_HOST_BYTES]);
