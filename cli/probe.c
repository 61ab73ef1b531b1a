/* probe.c: children with deadlines. */
#include "probe.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "children.h"
#include "node/tree.h"

#define OUTPUT_BYTES (8 * WF_MIB)
#define QUOTE_BYTES 200

static char no_text[1];

static void detach(void)
{
    setsid();
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
}

void wf_probe_start(struct wf_probe *probe, void (*run)(void *data), void *data, size_t bytes,
                    uint64_t limit_ms)
{
    *probe = (struct wf_probe){ .data = data, .bytes = bytes };
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return;
    probe->shared = memcpy(shared, data, bytes);
    probe->deadline_ns = wf_now_ns() + limit_ms * WF_MS;
    probe->pid = wf_child_fork(SIGKILL);
    if (probe->pid == 0) {
        detach();
        run(shared);
        _exit(0);
    }
}

bool wf_probe_is_running(const struct wf_probe *probe)
{
    siginfo_t info = { 0 };
    return probe->shared && probe->pid > 0 && wf_now_ns() < probe->deadline_ns &&
           waitid(P_PID, (id_t)probe->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid == 0;
}

void wf_probe_finish(struct wf_probe *probe)
{
    if (!probe->shared)
        return;
    if (probe->pid > 0) {
        uint64_t now_ns = wf_now_ns();
        int status =
            wf_child_wait(probe->pid, (wf_max(probe->deadline_ns, now_ns) - now_ns) / WF_MS);
        if (status < 0)
            kill(-probe->pid, SIGKILL); /* It is not reaped, so the id is still ours. */
        probe->ending = status < 0 ? WF_FROZE : WIFSIGNALED(status) ? WF_CRASHED : WF_FINISHED;
        probe->status = status < 0 ? -1 : wf_child_exit_code(status);
    }
    memcpy(probe->data, probe->shared, probe->bytes);
    munmap(probe->shared, probe->bytes);
    probe->shared = NULL;
}

static void become_program(void *data)
{
    struct wf_program_call *launch = data;
    setenv("LC_ALL", "C", 1);
    if (dup2(launch->output, STDOUT_FILENO) >= 0 && dup2(launch->output, STDERR_FILENO) >= 0)
        execvp(launch->words[0], (char *const *)launch->words);
    launch->failed = true;
}

void wf_program_start(struct wf_program *program, const char *const *words, uint64_t limit_ms)
{
    int output = memfd_create("weft-doctor", MFD_CLOEXEC);
    *program = (struct wf_program){ 0 };
    if (output < 0)
        return;
    program->launch = (struct wf_program_call){ .words = words, .output = output };
    wf_probe_start(&program->probe, become_program, &program->launch, sizeof program->launch,
                   limit_ms);
}

bool wf_program_finish(struct wf_program *program)
{
    wf_probe_finish(&program->probe);
    if (program->launch.failed)
        program->probe.ending = WF_NOT_RUN;
    if (program->launch.words) {
        program->text = wf_tree_tail(program->launch.output, OUTPUT_BYTES);
        close(program->launch.output);
        program->launch.words = NULL;
    }
    if (!program->text)
        program->text = no_text;
    return program->probe.ending == WF_FINISHED && program->probe.status == 0;
}

void wf_program_free(struct wf_program *program)
{
    if (program->text != no_text)
        free(program->text);
    program->text = no_text;
}

int wf_first_line(const char *text)
{
    return (int)wf_min(strcspn(text, "\r\n"), QUOTE_BYTES);
}
