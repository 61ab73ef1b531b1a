/* osh/oshrun.c: starts the PEs of an OpenSHMEM program. Unlike `weft run`, it preloads nothing. */
#include <stdio.h>

#include "command.h"
#include "job.h"
#include "weft.h"

static const char help[] =
    "Usage: oshrun [-np N] [--] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Runs N PEs of an OpenSHMEM program on this machine. Forwards signals to them, gives the\n"
    "status of the first failure, and ends whatever they leave running.\n"
    "\n"
    "  -np N, -n N     the number of PEs (1)\n"
    "      --version   show Weft's version\n"
    "  -h, --help      show this text\n";

enum { VERSION = 256 };

static const struct option options[] = { { "np", required_argument, NULL, 'n' },
                                         { "version", no_argument, NULL, VERSION },
                                         { "help", no_argument, NULL, 'h' },
                                         { 0 } };

static int misused(const char *what)
{
    fprintf(stderr, "oshrun: %s\nSee \"oshrun --help\".\n", what);
    return WF_EXIT_USAGE;
}

int main(int argc, char **argv)
{
    struct wf_job job = {
        .ranks = 1, .mps = WF_MPS_NEVER, .grace_s = WF_DEFAULT_GRACE_S, .main = wf_job_exec
    };
    struct wf_error err;
    opterr = 0;
    for (int option; (option = getopt_long_only(argc, argv, "+:n:h", options, NULL)) != -1;) {
        if (option == 'h' || option == VERSION) {
            fputs(option == 'h' ? help : "oshrun (Weft) " WEFT_VERSION "\n", stdout);
            return wf_command_finish(0);
        }
        if (option != 'n')
            wf_fail(&err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                    option == ':' ? "%.80s needs a value" : "unknown option \"%.80s\"",
                    argv[optind - 1]);
        if (option != 'n' || wf_option_integer("-np", optarg, 1, WF_MAX_RANKS, &job.ranks, &err)) {
            char text[WF_ERROR_TEXT_BYTES];
            wf_error_text(&err, text);
            return misused(text);
        }
    }
    if (optind >= argc)
        return misused("name a program to run");
    job.context = argv + optind;
    return wf_job_run(&job);
}
