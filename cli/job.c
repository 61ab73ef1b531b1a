/* job.c: the two processes that look after a job.
 *
 * The front is the process that the user started. It forwards signals to its child, the keeper,
 * which starts the ranks, waits for them and cleans up. Each is a subreaper and ends the job if the
 * other is killed. The ranks stay in the front's process group, so the terminal treats them as it
 * would any program; the keeper is outside it, to outlive a SIGKILL of that group. */
#include "job.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "children.h"
#include "command.h"

#define PATIENCE_MS 3000 /* between SIGTERM and SIGKILL */
#define FRONT_DIED SIGRTMIN

static const int forwarded[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };

struct keeper {
    const struct wf_job *job;
    sigset_t watched, original_mask;
    pid_t front_group;
    bool with_mps;
    pid_t pids[WF_MAX_RANKS]; /* 0 once reaped */
    int started, running;
    int status;           /* of the first failure */
    uint64_t deadline_ns; /* for the other ranks, once there is a failure */
    int last_forwarded;
};

int wf_job_exec(void *context)
{
    char **words = context;
    execvp(words[0], words);
    int status = errno == ENOENT ? WF_EXIT_NOT_FOUND : WF_EXIT_CANNOT_RUN;
    wf_log(WF_LOG_ALWAYS, -1, "cannot run %s: %m", words[0]);
    return status;
}

static void set_number(const char *variable, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(variable, text, 1);
}

static enum wf_cause describe_world(int ranks, struct wf_error *err)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t bytes = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    enum wf_cause cause = WF_OK;
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, bytes) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &bytes) != 0)
        cause = wf_fail_errno(err, "cannot find a free port on 127.0.0.1");
    if (fd >= 0)
        close(fd);
    setenv("MASTER_ADDR", "127.0.0.1", 1);
    set_number("MASTER_PORT", ntohs(address.sin_port));
    set_number("WORLD_SIZE", ranks);
    set_number("LOCAL_WORLD_SIZE", ranks);
    return cause;
}

static _Noreturn void become_rank(const struct keeper *keeper, int rank, const int gate[2])
{
    close(gate[1]);
    while (read(gate[0], &(char){ 0 }, 1) < 0 && errno == EINTR) {
    }
    close(gate[0]);
    if (keeper->job->ranks > 0) {
        set_number("RANK", rank);
        set_number("LOCAL_RANK", rank);
    }
    int nothing = rank > 0 ? open("/dev/null", O_RDONLY) : -1;
    if (nothing > STDIN_FILENO) {
        dup2(nothing, STDIN_FILENO);
        close(nothing);
    }
    sigprocmask(SIG_SETMASK, &keeper->original_mask, NULL);
    exit(keeper->job->main(keeper->job->context));
}

static enum wf_cause fork_ranks(struct keeper *keeper, const int gate[2], struct wf_error *err)
{
    do {
        pid_t pid = wf_child_fork(SIGKILL);
        if (pid < 0)
            return wf_fail_errno(err, "cannot start rank %d", keeper->started);
        if (pid == 0)
            become_rank(keeper, keeper->started, gate);
        setpgid(pid, keeper->front_group);
        keeper->pids[keeper->started++] = pid;
        keeper->running++;
    } while (keeper->started < keeper->job->ranks);
    return WF_OK;
}

/* Where no shell controls the front's group, a rank whose parent is elsewhere in the same session
 * orphans that group anew by ending. The kernel then sends SIGHUP, if any member is stopped. */
static void leave_session(const struct keeper *keeper)
{
    setpgid(0, keeper->front_group); /* The leader of a group may not leave. */
    if (setsid() < 0)
        setpgid(0, 0);
}

/* The ranks must be forked inside the session, and wait at a gate until the keeper has left it. */
static enum wf_cause start_ranks(struct keeper *keeper, struct wf_error *err)
{
    int gate[2];
    if (keeper->job->ranks > 0)
        WF_TRY(describe_world(keeper->job->ranks, err));
    if (pipe2(gate, O_CLOEXEC) != 0)
        return wf_fail_errno(err, "cannot start the ranks");
    enum wf_cause cause = fork_ranks(keeper, gate, err);
    leave_session(keeper);
    close(gate[0]);
    close(gate[1]);
    return cause;
}

static void name_failure(const struct keeper *keeper, int rank, int wait_status)
{
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    if (number == SIGINT || number == SIGPIPE || (number && number == keeper->last_forwarded))
        return; /* The user's own doing, about which shells say nothing either. */
    if (keeper->job->ranks == 0 && number)
        wf_log(WF_LOG_ALWAYS, -1, "the program was ended by signal %d (%s)", number,
               strsignal(number));
    else if (number)
        wf_log(WF_LOG_ALWAYS, -1, "rank %d was ended by signal %d (%s)", rank, number,
               strsignal(number));
    else if (keeper->job->ranks > 0)
        wf_log(WF_LOG_ALWAYS, -1, "rank %d exited with status %d", rank, WEXITSTATUS(wait_status));
}

/* Reaps child `which` (-1: any) if it has ended. */
static bool reap(struct keeper *keeper, pid_t which)
{
    int wait_status;
    pid_t pid = waitpid(which, &wait_status, WNOHANG);
    for (int rank = 0; pid > 0 && rank < keeper->started; rank++) {
        if (keeper->pids[rank] != pid)
            continue;
        keeper->pids[rank] = 0;
        keeper->running--;
        if (wait_status != 0 && (keeper->status == 0 || keeper->job->keep_going))
            name_failure(keeper, rank, wait_status);
        if (wait_status != 0 && keeper->status == 0) {
            keeper->status = wf_child_exit_code(wait_status);
            keeper->deadline_ns = wf_now_ns() + (uint64_t)keeper->job->grace_s * WF_SECOND;
        }
    }
    return pid > 0;
}

static void forward(struct keeper *keeper, int number)
{
    keeper->last_forwarded = number;
    for (int rank = 0; rank < keeper->started; rank++)
        if (keeper->pids[rank])
            kill(keeper->pids[rank], number);
}

static void watch_ranks(struct keeper *keeper)
{
    while (keeper->running > 0) {
        uint64_t now_ns = wf_now_ns();
        bool ending = keeper->status && !keeper->job->keep_going;
        if (ending && now_ns >= keeper->deadline_ns) {
            wf_log(WF_LOG_ALWAYS, -1, "ending the ranks that are still running (%d of %d)",
                   keeper->running, keeper->started);
            return;
        }
        struct timespec left = wf_timespec(keeper->deadline_ns - now_ns);
        siginfo_t info;
        int number = sigtimedwait(&keeper->watched, &info, ending ? &left : NULL);
        if (number == FRONT_DIED)
            return;
        if (number == SIGCHLD) {
            /* When several have ended, the signal names the first; waitpid has its own order. */
            reap(keeper, info.si_pid);
            while (reap(keeper, -1)) {
            }
        } else if (number > 0) {
            forward(keeper, number);
        }
    }
}

static int keep(struct keeper *keeper)
{
    setpgid(0, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct wf_error err;
    struct wf_mps mps;
    if (keeper->with_mps && wf_mps_start(&mps, &err) != WF_OK) {
        if (keeper->job->mps == WF_MPS_ALWAYS)
            return wf_command_failed(-1, &err);
        wf_log(WF_LOG_ALWAYS, -1, "%s; ranks that share a GPU will take turns, slowly", err.what);
        keeper->with_mps = false;
    }
    struct wf_children daemons;
    wf_children_list(&daemons);
    if (start_ranks(keeper, &err) == WF_OK)
        watch_ranks(keeper);
    else
        keeper->status = wf_command_failed(-1, &err);
    wf_children_end(&daemons, PATIENCE_MS);
    if (keeper->with_mps)
        wf_mps_stop(&mps);
    return keeper->status;
}

static void block_signals(struct keeper *keeper)
{
    sigemptyset(&keeper->watched);
    sigaddset(&keeper->watched, SIGCHLD);
    sigaddset(&keeper->watched, FRONT_DIED);
    for (size_t i = 0; i < WF_LENGTH(forwarded); i++)
        sigaddset(&keeper->watched, forwarded[i]);
    /* Writing a message must neither end the keeper nor stop it. */
    sigset_t blocked = keeper->watched;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, &keeper->original_mask);
}

/* Gives the keeper's wait status. */
static int watch_keeper(pid_t keeper, const sigset_t *watched)
{
    int wait_status;
    while (waitpid(keeper, &wait_status, WNOHANG) != keeper) {
        siginfo_t info;
        int number = sigwaitinfo(watched, &info);
        if (number <= 0 || number == SIGCHLD || number == FRONT_DIED)
            continue;
        /* What is typed at the terminal reaches the ranks by itself. */
        bool typed = (number == SIGINT || number == SIGQUIT) && info.si_code == SI_KERNEL;
        if (!typed)
            kill(keeper, number);
    }
    return wait_status;
}

int wf_job_run(const struct wf_job *job)
{
    signal(SIGCHLD, SIG_DFL); /* If it came to us ignored, no status could be read. */
    struct keeper keeper = { .job = job,
                             .front_group = getpgrp(),
                             .with_mps = wf_mps_wanted(job->mps, job->ranks) };
    struct wf_children inherited; /* from the shell that this process was before its exec */
    wf_children_list(&inherited);
    block_signals(&keeper);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t pid = wf_child_fork(FRONT_DIED);
    if (pid == 0)
        _exit(keep(&keeper));
    if (pid < 0) {
        struct wf_error err;
        wf_fail_errno(&err, "cannot start the job");
        return wf_command_failed(-1, &err);
    }
    int wait_status = watch_keeper(pid, &keeper.watched);
    if (WIFSIGNALED(wait_status))
        wf_children_end(&inherited, PATIENCE_MS);
    return wf_child_exit_code(wait_status);
}
