/* status/status.c: `weft status`. */
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "diag/status_text.h"
#include "status/formats.h"

#define SHORT_ID_DIGITS 8 /* more than any pid has */

static const char help[] =
    "Usage: weft status [OPTION...] [DIR] [JOB]\n"
    "\n"
    "Says what the jobs on this machine are doing, and which rank holds them up. With DIR it "
    "reads\n"
    "the dumps that jobs left there (WEFT_DUMP_DIR). JOB is an id from the list, or the pid of a "
    "rank.\n"
    "\n"
    "  -v, --verbose       leave nothing out, and show each rank's last calls\n"
    "  -w, --watch         look again and again\n"
    "      --interval S    seconds between two looks (2)\n"
    "      --timeout S     seconds that a process has to answer (2)\n"
    "      --json          print one JSON object\n"
    "      --prometheus    print metrics in the text format of Prometheus\n"
    "  -h, --help          show this text\n";

static const struct option options[] = {
    { "verbose", no_argument, NULL, 'v' },        { "watch", no_argument, NULL, 'w' },
    { "interval", required_argument, NULL, 'i' }, { "timeout", required_argument, NULL, 't' },
    { "json", no_argument, NULL, 'j' },           { "prometheus", no_argument, NULL, 'p' },
    { "help", no_argument, NULL, 'h' },           { 0 },
};

struct request {
    const char *directory, *job;
    bool verbose, watch, json, prometheus, help;
    int interval_s, timeout_s;
};

static bool can_be_job(const char *word)
{
    size_t length = strlen(word);
    const char *digits = length < SHORT_ID_DIGITS ? "0123456789" : "0123456789abcdef";
    return length > 0 && length <= 16 && strspn(word, digits) == length;
}

/* A word that could be both is a folder if there is one of that name. */
static enum wf_cause take_word(struct request *request, const char *word, struct wf_error *err)
{
    struct stat facts;
    bool folder = stat(word, &facts) == 0 && S_ISDIR(facts.st_mode);
    if (request->job || (request->directory && !can_be_job(word)))
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "unexpected argument \"%.80s\"", word);
    if (!request->directory && (folder || !can_be_job(word)))
        request->directory = word;
    else
        request->job = word;
    return WF_OK;
}

static enum wf_cause parse(struct request *request, int argc, char **argv, struct wf_error *err)
{
    for (bool words_only = false; !request->help;) {
        int option = words_only ? -1 : wf_option_next(argc, argv, "+:vwh", options, err);
        if (option == '?')
            return WF_ARGUMENT;
        if (option == -1 && optind >= argc)
            break;
        if (option == -1) {
            words_only |= strcmp(argv[optind - 1], "--") == 0;
            WF_TRY(take_word(request, argv[optind++], err));
        }
        if (option == 'i')
            WF_TRY(wf_option_integer("--interval", optarg, 1, 86400, &request->interval_s, err));
        if (option == 't')
            WF_TRY(wf_option_integer("--timeout", optarg, 1, 3600, &request->timeout_s, err));
        request->verbose |= option == 'v';
        request->watch |= option == 'w';
        request->json |= option == 'j';
        request->prometheus |= option == 'p';
        request->help |= option == 'h';
    }
    if (request->json && request->prometheus)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "choose --json or --prometheus");
    return WF_OK;
}

static bool is_named(const struct wf_roster *roster, const char *word)
{
    char text[24];
    if (strlen(word) >= SHORT_ID_DIGITS) {
        snprintf(text, sizeof text, "%016" PRIx64, roster->id);
        return strncmp(text, word, strlen(word)) == 0;
    }
    long pid = strtol(word, NULL, 10);
    WF_EACH_SEAT (seat, roster)
        if (pid && (seat->pid == pid || (seat->reply && seat->reply->pid == pid)))
            return true;
    return false;
}

static enum wf_cause choose_job(struct wf_status_view *view, const char *word, struct wf_error *err)
{
    const struct wf_diagnosis *chosen = NULL;
    size_t matches = 0;
    for (const struct wf_diagnosis *job = view->jobs; job < view->jobs + view->job_count; job++)
        for (size_t i = 0; i < job->roster_count && chosen != job; i++)
            if (is_named(job->rosters[i], word)) {
                chosen = job;
                matches++;
            }
    if (matches != 1)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "leave it out to see the list of jobs",
                       "%s has the id or pid %s", matches ? "more than one job" : "no job", word);
    view->jobs = chosen;
    view->job_count = 1;
    return WF_OK;
}

static void print_text(const struct wf_status_view *view)
{
    const struct wf_survey *survey = view->survey;
    if (view->job_count == 0 && survey->live)
        puts(survey->gaps.count ? "no process answers" : "no job is running on this machine");
    else if (view->job_count == 0)
        puts("there are no dumps to read");
    else if (view->job_count == 1)
        wf_print_job(stdout, view->jobs, view->verbose);
    else
        wf_print_jobs(stdout, view->jobs, view->job_count);
    if (view->job_count > 1)
        printf("\n\"weft status %sJOB\" shows one of them.\n", survey->live ? "" : "DIR ");
    wf_print_gaps(stdout, survey, view->verbose);
}

static enum wf_cause show(const struct request *request, struct wf_survey *survey,
                          struct wf_analysis *analysis, struct wf_error *err)
{
    static const struct wf_diagnosis no_jobs[1];
    struct wf_survey_rules rules = { (uint64_t)request->timeout_s * WF_SECOND, geteuid() == 0, -1 };
    WF_TRY(request->directory ? wf_survey_dumps(survey, request->directory, err)
                              : wf_survey_live(survey, &rules, err));
    WF_TRY(wf_analyse(analysis, survey, err));
    struct wf_status_view view = { survey, analysis->jobs.count ? analysis->jobs.items : no_jobs,
                                   analysis->jobs.count, request->verbose };
    if (request->job)
        WF_TRY(choose_job(&view, request->job, err));
    if (request->json) {
        wf_status_print_json(&view);
    } else if (request->prometheus) {
        wf_status_print_metrics(&view);
    } else {
        if (request->watch)
            fputs(isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n", stdout);
        print_text(&view);
    }
    return WF_OK;
}

static int look(const struct request *request)
{
    struct wf_survey survey = { 0 };
    struct wf_analysis analysis = { 0 };
    struct wf_error err;
    int status = show(request, &survey, &analysis, &err) == WF_OK ? 0 : wf_command_failed(-1, &err);
    wf_analysis_destroy(&analysis);
    wf_survey_destroy(&survey);
    return wf_command_finish(status);
}

int wf_status_main(int argc, char **argv)
{
    struct request request = { .interval_s = 2, .timeout_s = 2 };
    struct wf_error err;
    struct rlimit limit;
    if (parse(&request, argc, argv, &err) != WF_OK)
        return wf_command_misused("status", &err);
    if (request.help) {
        fputs(help, stdout);
        return wf_command_finish(0);
    }
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) /* to ask all processes at once */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    int status;
    while ((status = look(&request)) == 0 && request.watch)
        sleep((unsigned)request.interval_s);
    return status;
}
