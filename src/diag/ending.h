/* diag/ending.h: how a rank and its process end after a failure. Everything but the first function
 * needs the control lock. */
#pragma once
#include "diag/monitor.h"

/* Makes sure that the process's exit comes by here. */
void wf_ending_prepare(void);

/* For when a stream may come to be held. Exit handlers run youngest first, and one of a library
 * that was loaded since wf_ending_prepare would wait for that stream. */
void wf_ending_go_first(void);

/* A process that leaves its other communicators after a failure passes that on as the reason, until
 * it shows that it has recovered, by creating one. */
void wf_ending_note_failure(const struct wf_error *cause);
void wf_ending_forget_failure(void);

/* What the peers hear when the rank has `done` something, as in "has aborted the communicator". */
void wf_ending_describe(const struct wf_monitor *monitor, const char *done, const char *advice,
                        struct wf_error *why);

/* Ends a process that has ignored a held stream for too long. */
void wf_ending_tick(const struct wf_monitor *monitor);

/* What a rank has `done` that ends as it should. */
#define WF_DESTROYED "has destroyed the communicator"
#define WF_LEFT_THE_JOB "has left the job"

/* Whether a departure was one of those, with no failure before it. */
bool wf_ending_was_orderly(const struct wf_error *why);

#define WF_ABORTED "has aborted the communicator"
#define WF_REVOKED "has revoked the communicator"

/* Whether it was orderly, or one of these two with no failure before it. */
bool wf_ending_was_voluntary(const struct wf_error *why);
