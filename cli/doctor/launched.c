/* doctor/launched.c: the first rank of each host is its agent, and rank 0 gives the orders. */
#include "doctor/launched.h"

#include <limits.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "children.h"
#include "command.h"
#include "doctor/agent.h"
#include "doctor/fleet.h"

#define FAREWELL_MS 2000

/* For a child. Joining can leave threads in its parent: the one that serves late ranks, or one that
 * is stuck in the launcher's library. A fork inherits whatever locks they hold, so the agent starts
 * afresh if its program is still there. */
static int be_agent(int socket)
{
    char own[PATH_MAX] = "";
    signal(SIGPIPE, SIG_IGN);
    if (dup2(socket, STDIN_FILENO) < 0 || dup2(socket, STDOUT_FILENO) < 0)
        return WF_EXIT_FAILED;
    close(socket);
    if (readlink("/proc/self/exe", own, sizeof own - 1) > 0)
        execl(own, own, "doctor", "--agent", (char *)NULL);
    return wf_agent_main();
}

/* Gives its pid, or -1. */
static pid_t start_own_agent(struct wf_star *star)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return -1;
    star->rays[0].socket = pair[0];
    pid_t pid = wf_child_fork(SIGKILL);
    if (pid == 0) {
        for (int rank = 0; rank < star->launch.ranks; rank++)
            if (star->rays[rank].socket >= 0)
                close(star->rays[rank].socket);
        _exit(be_agent(pair[1]));
    }
    close(pair[1]);
    return pid;
}

enum wf_cause wf_launched_examine(struct wf_star *star, const struct wf_error *trouble,
                                  const struct wf_cluster_options *options,
                                  struct wf_report *reports, size_t *count, struct wf_error *err)
{
    static int lines[WF_MAX_RANKS];
    struct wf_cluster_options own = *options;
    pid_t agent = start_own_agent(star);
    if (agent < 0)
        return wf_fail_errno(err, "cannot start this host's agent");
    *count = 0;
    for (int rank = 0; rank < star->launch.ranks; rank++) {
        const struct wf_ray *ray = &star->rays[rank];
        if (ray->socket >= 0 && wf_star_first_on_host(star, rank) < rank) {
            shutdown(ray->socket, SHUT_WR); /* It has nothing to do. */
        } else if (ray->socket >= 0) {
            wf_text_escape(reports[*count].host, sizeof reports->host, ray->host);
            lines[(*count)++] = ray->socket;
        }
    }
    own.lines = lines;
    enum wf_cause cause = wf_cluster_examine(&own, reports, *count, err);
    wf_child_wait(agent, FAREWELL_MS);
    for (int rank = 1; rank < star->launch.ranks; rank++) {
        if (star->rays[rank].socket >= 0)
            continue;
        struct wf_report *report = &reports[(*count)++];
        snprintf(report->host, sizeof report->host, "rank%d", rank);
        wf_check_set(wf_report_check(report, WF_LAUNCHER_CHECK), WF_FAIL, trouble->advice,
                     "it did not reach rank 0 on %s (%s)", reports->host, trouble->what);
    }
    return cause;
}

/* Until rank 0 hangs up, early or not. Only the agent's own death shows in the status. */
static int run_agent(int socket)
{
    struct wf_error err;
    int status = 0;
    pid_t pid = wf_child_fork(SIGKILL);
    if (pid == 0)
        _exit(be_agent(socket));
    if (pid < 0) {
        wf_fail_errno(&err, "cannot start this host's agent");
        wf_command_failed(-1, &err);
    }
    close(socket);
    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    return wf_child_exit_code(status) == WF_EXIT_FAILED ? 0 : wf_child_exit_code(status);
}

int wf_launched_serve(const struct wf_star *star, const struct wf_error *trouble,
                      const struct wf_exam_options *options)
{
    static struct wf_report report;
    struct wf_error ignored;
    if (trouble->cause == WF_OK)
        return run_agent(star->rays[0].socket);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    wf_examine(options, &report);
    wf_check_set(wf_report_check(&report, WF_LAUNCHER_CHECK), WF_FAIL, trouble->advice,
                 "for rank %d, %s", star->launch.rank, trouble->what);
    wf_reports_print_text(&report, 1, false, &ignored);
    return wf_command_finish(0);
}
