/* mps.c: driving nvidia-cuda-mps-control. */
#include "mps.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "children.h"
#include "command.h"
#include "node/device.h"

#define CONTROL "nvidia-cuda-mps-control"
#define PIPES "CUDA_MPS_PIPE_DIRECTORY"
#define PROBE_LIMIT_MS 120000
#define START_LIMIT_MS 30000
#define QUIT_LIMIT_MS 5000
#define PATIENCE_MS 1000

static bool already_running(void)
{
    const char *folder = getenv(PIPES);
    char socket[PATH_MAX];
    if (!folder || !*folder)
        return false;
    snprintf(socket, sizeof socket, "%s/control", folder);
    return access(socket, F_OK) == 0;
}

/* A broken driver or setting counts as no GPU here: the ranks will meet it, and say what it is. */
static int count_gpus(void)
{
    pid_t pid = wf_child_fork(SIGKILL);
    if (pid == 0) {
        struct wf_settings settings;
        struct wf_error err;
        int gpus = 0;
        if (wf_settings_read(&settings, &err) == WF_OK)
            wf_device_count(&settings, &gpus, &err);
        _exit(gpus < 127 ? gpus : 127);
    }
    int status = pid < 0 ? -1 : wf_child_wait(pid, PROBE_LIMIT_MS);
    return status >= 0 && wf_child_exit_code(status) < 128 ? wf_child_exit_code(status) : 0;
}

bool wf_mps_wanted(enum wf_mps_policy policy, int ranks)
{
    if (policy == WF_MPS_NEVER || (policy == WF_MPS_IF_SHARING && ranks < 2) || already_running())
        return false;
    int gpus = count_gpus();
    return gpus > 0 && (policy == WF_MPS_ALWAYS || ranks > gpus);
}

static void point_environment(const struct wf_mps *mps)
{
    setenv(PIPES, mps->folder, 1);
    setenv("CUDA_MPS_LOG_DIRECTORY", mps->folder, 1);
}

/* The daemon must not hold our standard streams, or a reader of them would wait for it. */
static _Noreturn void become_control(const struct wf_mps *mps, const char *flag, const char *input,
                                     int output)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid(); /* A member left in the keeper's group would keep that from leaving its session. */
    point_environment(mps);
    unsetenv("LD_PRELOAD");
    int feed[2];
    if (pipe2(feed, O_CLOEXEC) == 0 && write(feed[1], input, strlen(input)) >= 0 &&
        dup2(feed[0], STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0)
        execlp(CONTROL, CONTROL, flag, (char *)NULL);
    dprintf(output, "%m");
    _exit(WF_EXIT_NOT_FOUND);
}

static enum wf_cause control(const struct wf_mps *mps, const char *flag, const char *input,
                             uint64_t limit_ms, struct wf_error *err)
{
    int output = memfd_create("weft-mps", MFD_CLOEXEC);
    if (output < 0)
        return wf_fail_errno(err, "cannot run " CONTROL);
    pid_t pid = wf_child_fork(SIGKILL);
    if (pid == 0)
        become_control(mps, flag, input, output);
    int status = pid < 0 ? -1 : wf_child_wait(pid, limit_ms);
    char said[256] = "";
    if (pread(output, said, sizeof said - 1, 0) <= 0)
        snprintf(said, sizeof said, "%s", status < 0 ? "no answer" : "no message");
    close(output);
    if (status == 0)
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "it comes with the NVIDIA driver's utilities",
                   "cannot start MPS with " CONTROL ": %.*s", (int)strcspn(said, "\n"), said);
}

static enum wf_cause make_folder(struct wf_mps *mps, struct wf_error *err)
{
    static const char name[] = "/weft-mps-XXXXXX";
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/' || strlen(parent) + sizeof name > sizeof mps->folder)
        parent = "/tmp";
    snprintf(mps->folder, sizeof mps->folder, "%s%s", parent, name);
    if (!mkdtemp(mps->folder))
        return wf_fail_errno(err, "cannot create a folder for MPS in %s", parent);
    return WF_OK;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void clean_up(struct wf_mps *mps)
{
    wf_children_end(NULL, PATIENCE_MS);
    nftw(mps->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

enum wf_cause wf_mps_start(struct wf_mps *mps, struct wf_error *err)
{
    WF_TRY(make_folder(mps, err));
    if (control(mps, "-d", "", START_LIMIT_MS, err) != WF_OK) {
        clean_up(mps);
        return err->cause;
    }
    point_environment(mps);
    /* The daemon has applied this list, and its clients see only those GPUs, numbered from 0. */
    unsetenv("CUDA_VISIBLE_DEVICES");
    return WF_OK;
}

void wf_mps_stop(struct wf_mps *mps)
{
    struct wf_error ignored; /* Whatever does not quit is ended by signal. */
    control(mps, NULL, "quit\n", QUIT_LIMIT_MS, &ignored);
    clean_up(mps);
}
