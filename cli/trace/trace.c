/* trace/trace.c: `weft trace`. */
#include <string.h>

#include "command.h"
#include "diag/folder.h"
#include "trace/timeline.h"

static const char help[] =
    "Usage: weft trace [OPTION...] DIR\n"
    "\n"
    "Joins the traces that a job left in DIR (WEFT_TRACE) into one timeline for Perfetto.\n"
    "\n"
    "  -o, --output FILE   write it there, and not to stdout\n"
    "  -h, --help          show this text\n";

static const struct option options[] = {
    { "output", required_argument, NULL, 'o' },
    { "help", no_argument, NULL, 'h' },
    { 0 },
};

struct request {
    const char *folder, *output;
    bool help;
};

static enum wf_cause read_request(struct request *request, int argc, char **argv,
                                  struct wf_error *err)
{
    for (;;) {
        int option = wf_option_next(argc, argv, "+:o:h", options, err);
        if (option == '?')
            return err->cause;
        if (option == 'o')
            request->output = optarg;
        else if (option == 'h')
            request->help = true;
        else if (optind < argc && !request->folder)
            request->folder = argv[optind++];
        else
            break;
    }
    WF_TRY(wf_option_end(argc, argv, err));
    if (!request->folder && !request->help)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "name the folder with the traces");
    if (request->output &&
        !strncmp(basename(request->output), WF_TRACE_PREFIX, strlen(WF_TRACE_PREFIX)))
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "choose another name for the output",
                       "names that start with \"" WF_TRACE_PREFIX "\" are those of the inputs");
    return WF_OK;
}

static enum wf_cause join(struct wf_timeline *timeline, const struct request *request,
                          struct wf_error *err)
{
    WF_TRY(wf_timeline_survey(timeline, request->folder, err));
    if (!request->output)
        return wf_timeline_write(timeline, stdout, err);
    FILE *out = fopen(request->output, "we");
    if (!out)
        return wf_fail_errno(err, "cannot create %.400s", request->output);
    enum wf_cause cause = wf_timeline_write(timeline, out, err);
    bool whole = !ferror(out);
    if ((fclose(out) != 0 || !whole) && cause == WF_OK)
        return wf_fail_errno(err, "cannot write %.400s", request->output);
    return cause;
}

int wf_trace_main(int argc, char **argv)
{
    struct request request = { 0 };
    struct wf_timeline timeline = { 0 };
    struct wf_error err;
    if (read_request(&request, argc, argv, &err) != WF_OK)
        return wf_command_misused("trace", &err);
    if (request.help) {
        fputs(help, stdout);
        return wf_command_finish(0);
    }
    int status = join(&timeline, &request, &err) != WF_OK ? wf_command_failed(-1, &err)
                 : timeline.damaged                       ? WF_EXIT_FAILED
                                                          : 0;
    wf_timeline_destroy(&timeline);
    return wf_command_finish(status);
}
