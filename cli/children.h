/* children.h: starting and ending this process's children.
 *
 * Only direct children are ever signalled. Their ids cannot be reused before we reap them, so no
 * stranger is hit; a subreaper reaches deeper descendants as they are orphaned and handed to it. */
#pragma once
#include <sys/types.h>

#include "base/portable.h"

#define WF_MAX_CHILDREN 4096

struct wf_children {
    size_t count;
    pid_t pids[WF_MAX_CHILDREN];
};

/* Forks. The child gets `death_signal` when this process ends. */
pid_t wf_child_fork(int death_signal);

/* Reaps a child and gives its wait status, or kills it after `limit_ms` and gives -1. */
int wf_child_wait(pid_t pid, uint64_t limit_ms);

/* A wait status as a shell shows it: the exit code, or 128 plus the signal. */
int wf_child_exit_code(int wait_status);

void wf_children_list(struct wf_children *out);

/* Ends and reaps every child but those in `spared` (which may be NULL): SIGTERM first, and SIGKILL
 * after `patience_ms`. It gives up on, and names, a process that outlasts SIGKILL by seconds. */
void wf_children_end(const struct wf_children *spared, uint64_t patience_ms);
