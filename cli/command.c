/* command.c: what the subcommands share. */
#include "command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"

int wf_option_next(int argc, char **argv, const char *letters, const struct option *options,
                   struct wf_error *err)
{
    return wf_option_next_from(2, argc, argv, letters, options, err);
}

int wf_option_next_from(int first, int argc, char **argv, const char *letters,
                        const struct option *options, struct wf_error *err)
{
    opterr = 0;
    if (optind < first)
        optind = first;
    const char *word = argv[optind];
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == ':')
        wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "%s needs a value", word);
    else if (option == '?')
        wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "unknown option \"%.80s\"", word);
    return option == ':' ? '?' : option;
}

enum wf_cause wf_option_integer(const char *name, const char *text, int low, int high, int *value,
                                struct wf_error *err)
{
    char *end;
    errno = 0;
    long parsed = strtol(text, &end, 10);
    if (errno || end == text || *end || parsed < low || parsed > high)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "%s takes a whole number from %d to %d, not \"%.80s\"", name, low, high,
                       text);
    *value = (int)parsed;
    return WF_OK;
}

enum wf_cause wf_option_end(int argc, char **argv, struct wf_error *err)
{
    if (optind < argc)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "unexpected argument \"%.80s\"",
                       argv[optind]);
    return WF_OK;
}

int wf_command_misused(const char *command, const struct wf_error *err)
{
    char text[WF_ERROR_TEXT_BYTES];
    wf_error_text(err, text);
    fprintf(stderr, "weft %s: %s\nSee \"weft %s --help\".\n", command, text, command);
    return WF_EXIT_USAGE;
}

int wf_command_failed(int rank, const struct wf_error *err)
{
    wf_log_error(WF_LOG_ALWAYS, rank, err);
    return WF_EXIT_FAILED;
}

int wf_command_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    wf_log(WF_LOG_ALWAYS, -1, "cannot write to standard output");
    return status ? status : WF_EXIT_FAILED;
}
