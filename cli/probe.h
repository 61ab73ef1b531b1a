/* probe.h: work that may freeze or crash, done in a child with a deadline.
 *
 * Probes run side by side from their start. A child has no terminal and none of our standard
 * streams, so one that is stuck in the kernel is simply left behind. */
#pragma once
#include <sys/types.h>

#include "base/portable.h"

enum wf_ending { WF_NOT_RUN, WF_FINISHED, WF_FROZE, WF_CRASHED };

struct wf_probe {
    enum wf_ending ending;
    int status; /* the exit code, or 128 plus the signal */
    pid_t pid;
    uint64_t deadline_ns;
    void *data, *shared;
    size_t bytes;
};

/* Calls `run` on a copy of *data, which wf_probe_finish brings back however far the child got.
 * Pointers to what existed before the start are good on both sides. */
void wf_probe_start(struct wf_probe *probe, void (*run)(void *data), void *data, size_t bytes,
                    uint64_t limit_ms);

/* False once wf_probe_finish would not wait. */
bool wf_probe_is_running(const struct wf_probe *probe);

/* Waits, at most until the deadline. It does nothing to a zeroed or finished probe. */
void wf_probe_finish(struct wf_probe *probe);

/* A program from PATH. One that is not there ends as WF_NOT_RUN. */
struct wf_program {
    struct wf_probe probe;
    struct wf_program_call {
        const char *const *words;
        int output;
        bool failed;
    } launch;
    char *text; /* the end of its stdout and stderr; never NULL once it is finished */
};

/* `words` ends with NULL. */
void wf_program_start(struct wf_program *program, const char *const *words, uint64_t limit_ms);

/* True if it exited with 0. Also for a zeroed program. The caller then calls wf_program_free. */
bool wf_program_finish(struct wf_program *program);
void wf_program_free(struct wf_program *program);

/* The length of a text's first line, up to what a message should quote: for "%.*s". */
int wf_first_line(const char *text);
