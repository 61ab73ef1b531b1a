/* base/proc_stat.h: what the kernel says about a process of this machine. */
#pragma once
#include <sys/types.h>

struct wf_proc_stat {
    char state; /* as `ps` shows it */
    pid_t parent;
};

/* Zeros if the process cannot be seen. */
struct wf_proc_stat wf_proc_stat_read(pid_t pid);
