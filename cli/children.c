/* children.c: finding children in /proc, and ending them. */
#include "children.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/proc_stat.h"

#define POLL_MS 5
#define KILL_LIMIT_MS 10000 /* The driver can take seconds to let go of a process. */

static void pause_briefly(void)
{
    struct timespec pause = wf_timespec(POLL_MS * WF_MS);
    nanosleep(&pause, NULL);
}

pid_t wf_child_fork(int death_signal)
{
    pid_t parent = getpid();
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, death_signal);
        if (getppid() != parent)
            _exit(EXIT_FAILURE);
    }
    return pid;
}

int wf_child_wait(pid_t pid, uint64_t limit_ms)
{
    uint64_t deadline_ns = wf_now_ns() + limit_ms * WF_MS;
    int status;
    pid_t reaped;
    while ((reaped = waitpid(pid, &status, WNOHANG)) == 0 && wf_now_ns() < deadline_ns)
        pause_briefly();
    if (reaped == 0)
        kill(pid, SIGKILL);
    return reaped == pid ? status : -1;
}

int wf_child_exit_code(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void wf_children_list(struct wf_children *out)
{
    out->count = 0;
    siginfo_t info;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        return; /* None, which saves reading all of /proc. */
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    pid_t self = getpid();
    for (struct dirent *entry; out->count < WF_MAX_CHILDREN && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && wf_proc_stat_read(pid).parent == self)
            out->pids[out->count++] = pid;
    }
    closedir(proc);
}

static bool contains(const struct wf_children *set, pid_t pid)
{
    for (size_t i = 0; set && i < set->count; i++)
        if (set->pids[i] == pid)
            return true;
    return false;
}

/* Signals or reaps each child once. Gives one that it dealt with, or 0 if there was none. */
static pid_t sweep(const struct wf_children *spared, struct wf_children *asked, bool force)
{
    struct wf_children children;
    wf_children_list(&children);
    pid_t seen = 0;
    for (size_t i = 0; i < children.count; i++) {
        pid_t pid = children.pids[i];
        if (contains(spared, pid))
            continue;
        seen = pid; /* Even a dead one calls for another look: it may have left orphans. */
        if (waitpid(pid, NULL, WNOHANG) != 0)
            continue;
        if (force) {
            kill(pid, SIGKILL);
        } else if (!contains(asked, pid) && asked->count < WF_MAX_CHILDREN) {
            asked->pids[asked->count++] = pid;
            kill(pid, SIGTERM);
            kill(pid, SIGCONT);
        }
    }
    return seen;
}

void wf_children_end(const struct wf_children *spared, uint64_t patience_ms)
{
    struct wf_children asked = { 0 };
    uint64_t force_ns = wf_now_ns() + patience_ms * WF_MS;
    for (pid_t left; (left = sweep(spared, &asked, wf_now_ns() >= force_ns)); pause_briefly()) {
        if (wf_now_ns() > force_ns + KILL_LIMIT_MS * WF_MS) {
            wf_log(WF_LOG_ALWAYS, -1, "process %d outlasts SIGKILL, and is left behind", (int)left);
            return;
        }
    }
}
