/* command.h: the subcommands, and how they read options and report errors. */
#pragma once
#include <getopt.h>

#include "base/error.h"
#include "base/portable.h"

#define WF_EXIT_FAILED 1
#define WF_EXIT_USAGE 2
#define WF_EXIT_TIMEOUT 124
#define WF_EXIT_CANNOT_RUN 126
#define WF_EXIT_NOT_FOUND 127

/* Each takes the whole command line, with its own name in argv[1], and gives the exit status. */
int wf_run_main(int argc, char **argv);
int wf_bench_main(int argc, char **argv);
int wf_status_main(int argc, char **argv);
int wf_trace_main(int argc, char **argv);
int wf_doctor_main(int argc, char **argv);
int wf_info_main(int argc, char **argv);

/* Gives the next option of a subcommand, '?' with *err filled, or -1 at the first other word, which
 * is then argv[optind]. `letters` is getopt's list and starts with "+:". */
int wf_option_next(int argc, char **argv, const char *letters, const struct option *options,
                   struct wf_error *err);

/* The same for a command whose options start at argv[first]. */
int wf_option_next_from(int first, int argc, char **argv, const char *letters,
                        const struct option *options, struct wf_error *err);

/* Parses the value of the option or variable `name`. */
enum wf_cause wf_option_integer(const char *name, const char *text, int low, int high, int *value,
                                struct wf_error *err);

/* Fails if words are left after the options. */
enum wf_cause wf_option_end(int argc, char **argv, struct wf_error *err);

/* These print an error and give the status for it. */
int wf_command_misused(const char *command, const struct wf_error *err);
int wf_command_failed(int rank, const struct wf_error *err);

/* Flushes stdout. Gives `status`, or a failure if the output was lost. */
int wf_command_finish(int status);
