/* run.c: `weft run`. */
#include <stdio.h>

#include "base/log.h"
#include "base/roll_call.h"
#include "command.h"
#include "job.h"
#include "preload.h"

static const char help[] =
    "Usage: weft run [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Runs PROGRAM on Weft's libnccl.so.2 instead of NVIDIA's. Forwards signals to it, gives the\n"
    "status of the first failure, and ends whatever it leaves running. If it succeeds\n"
    "without having used Weft, one line says so.\n"
    "\n"
    "  -n, --ranks N   start N ranks on this machine, with RANK, WORLD_SIZE, LOCAL_RANK,\n"
    "                  LOCAL_WORLD_SIZE, MASTER_ADDR and MASTER_PORT set, and with a private\n"
    "                  CUDA MPS if there are more ranks than GPUs\n"
    "      --mps       start that MPS in any case, for a launcher such as torchrun\n"
    "      --no-mps    never start it\n"
    "      --grace S   seconds that the other ranks may go on after one fails (3)\n"
    "      --keep-going\n"
    "                  let them go on to their end, for a program that survives failures\n"
    "      --nvshmem   also replace libnvshmem_host.so.3; not for PyTorch, which needs NVIDIA's\n"
    "  -q, --quiet     do not say that Weft went unused\n"
    "  -h, --help      show this text\n"
    "\n"
    "Examples:\n"
    "  weft run -n 4 ./program\n"
    "  weft run --mps -- torchrun --nproc-per-node 2 train.py\n";

enum { MPS = 256, NO_MPS, GRACE, KEEP_GOING, NVSHMEM };

static const struct option options[] = {
    { "ranks", required_argument, NULL, 'n' },
    { "mps", no_argument, NULL, MPS },
    { "no-mps", no_argument, NULL, NO_MPS },
    { "grace", required_argument, NULL, GRACE },
    { "keep-going", no_argument, NULL, KEEP_GOING },
    { "nvshmem", no_argument, NULL, NVSHMEM },
    { "quiet", no_argument, NULL, 'q' },
    { "help", no_argument, NULL, 'h' },
    { 0 },
};

static enum wf_cause apply(struct wf_job *job, int option, struct wf_error *err)
{
    switch (option) {
    case 'n':
        return wf_option_integer("--ranks", optarg, 1, WF_MAX_RANKS, &job->ranks, err);
    case GRACE:
        return wf_option_integer("--grace", optarg, 0, 86400, &job->grace_s, err);
    case KEEP_GOING:
        job->keep_going = true;
        return WF_OK;
    case MPS:
    case NO_MPS:
        job->mps = option == MPS ? WF_MPS_ALWAYS : WF_MPS_NEVER;
        return WF_OK;
    default:
        return WF_ARGUMENT;
    }
}

/* A failure proves nothing, since it may have come before the first call. */
static int run_with_roll_call(const struct wf_job *job)
{
    int roll_call = wf_roll_call_open();
    int status = wf_job_run(job);
    if (status == 0 && roll_call >= 0 && !wf_roll_call_has_heard(roll_call))
        wf_log(WF_LOG_ALWAYS, -1,
               "no process on this machine used Weft; if the program called NCCL here, it has a "
               "copy of its own, linked statically or opened by its path");
    return status;
}

int wf_run_main(int argc, char **argv)
{
    struct wf_job job = { .grace_s = WF_DEFAULT_GRACE_S, .main = wf_job_exec };
    struct wf_error err;
    bool nvshmem = false, quiet = false;
    for (int option; (option = wf_option_next(argc, argv, "+:n:qh", options, &err)) != -1;) {
        if (option == 'h') {
            fputs(help, stdout);
            return wf_command_finish(0);
        }
        if (option == NVSHMEM)
            nvshmem = true;
        else if (option == 'q')
            quiet = true;
        else if (apply(&job, option, &err) != WF_OK)
            return wf_command_misused("run", &err);
    }
    if (optind >= argc) {
        wf_fail(&err, WF_ARGUMENT, WF_THIS_RANK, NULL, "name a program to run");
        return wf_command_misused("run", &err);
    }
    if (wf_preload_set(nvshmem, &err) != WF_OK)
        return wf_command_failed(-1, &err);
    job.context = argv + optind;
    return quiet ? wf_job_run(&job) : run_with_roll_call(&job);
}
