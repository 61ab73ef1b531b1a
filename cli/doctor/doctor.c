/* doctor/doctor.c: `weft doctor`. */
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/settings.h"
#include "command.h"
#include "control/endpoints.h"
#include "doctor/agent.h"
#include "doctor/launched.h"

#define DEFAULT_TIMEOUT_S 20

static const char help[] =
    "Usage: weft doctor [OPTION...]\n"
    "\n"
    "Checks this machine, or each host of a cluster and the network between them. Shows the\n"
    "evidence and the fix for each fault, and gives status 1 if a check fails. Changes nothing\n"
    "without --fix. Under srun or mpirun, it checks the hosts of its ranks.\n"
    "\n"
    "      --hosts LIST  check these hosts through ssh: a list such as n[01-64], or a file\n"
    "      --weft PATH   where weft is on the hosts (as here, or else on their PATH)\n"
    "      --alone       check only this machine, even under a launcher\n"
    "      --fix         restart a failed Fabric Manager, after showing the plan and asking\n"
    "  -y, --yes         do not ask\n"
    "      --root DIR    read /proc, /sys, /dev and /var under DIR\n"
    "      --timeout S   seconds that a probe or a login may take (20)\n"
    "  -v, --verbose     for several hosts, also show the checks that pass\n"
    "      --json        print one JSON object\n"
    "  -h, --help        show this text\n";

enum { HOSTS = 256, PROGRAM, FIX, ROOT, TIMEOUT, JSON, AGENT, ALONE };

static const struct option options[] = {
    { "hosts", required_argument, NULL, HOSTS },
    { "weft", required_argument, NULL, PROGRAM },
    { "fix", no_argument, NULL, FIX },
    { "yes", no_argument, NULL, 'y' },
    { "root", required_argument, NULL, ROOT },
    { "timeout", required_argument, NULL, TIMEOUT },
    { "verbose", no_argument, NULL, 'v' },
    { "json", no_argument, NULL, JSON },
    { "alone", no_argument, NULL, ALONE },
    { "agent", no_argument, NULL, AGENT }, /* what --hosts runs on each host */
    { "help", no_argument, NULL, 'h' },
    { 0 },
};

struct request {
    struct wf_cluster_options run;
    struct wf_settings settings;
    struct wf_hosts hosts;
    struct wf_star star;     /* with several ranks of a launcher */
    struct wf_error trouble; /* in joining it */
    bool remote, alone, json, verbose;
};

static enum wf_cause apply(struct request *request, int option, struct wf_error *err)
{
    request->remote |= option == HOSTS;
    request->alone |= option == ALONE;
    request->json |= option == JSON;
    request->verbose |= option == 'v';
    request->run.yes |= option == 'y';
    request->run.exam.fix |= option == FIX;
    switch (option) {
    case HOSTS:
        return wf_hosts_add(&request->hosts, optarg, err);
    case TIMEOUT:
        return wf_option_integer("--timeout", optarg, 1, 3600, &request->run.exam.timeout_s, err);
    case PROGRAM:
    case ROOT:
        *(option == ROOT ? &request->run.exam.root : &request->run.program) = optarg;
        if (strlen(optarg) >= PATH_MAX / 2)
            return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "\"%.40s...\" is too long",
                           optarg);
        return WF_OK;
    default:
        return option == '?' ? WF_ARGUMENT : WF_OK;
    }
}

static enum wf_cause read_ports(struct wf_cluster_options *run, const struct wf_settings *settings,
                                struct wf_error *err)
{
    struct wf_network_choice network;
    WF_TRY(wf_network_choice_read(settings, &network, err));
    run->first_port = network.first_port;
    run->last_port = network.last_port;
    return WF_OK;
}

static enum wf_cause complete(struct request *request, struct wf_error *err)
{
    struct wf_exam_options *exam = &request->run.exam;
    struct stat status;
    WF_TRY(wf_settings_read(&request->settings, err));
    WF_TRY(read_ports(&request->run, &request->settings, err));
    exam->interfaces = request->settings.socket_ifname;
    if (!exam->root)
        exam->root = request->settings.system_root;
    if (request->run.yes && !exam->fix)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "--yes goes with --fix");
    if (request->remote && request->alone)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "--alone does not go with --hosts");
    if (request->remote)
        return wf_hosts_finish(&request->hosts, err);
    if (request->run.program)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "--weft goes with --hosts");
    if (*exam->root && (stat(exam->root, &status) != 0 || !S_ISDIR(status.st_mode)))
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "the root \"%.200s\" is not a folder",
                       exam->root);
    return WF_OK;
}

static enum wf_cause examine(struct request *request, struct wf_report *reports, size_t *count,
                             struct wf_error *err)
{
    if (request->remote) {
        for (size_t i = 0; i < *count; i++)
            memcpy(reports[i].host, request->hosts.entries[i].name, WF_NAME_BYTES);
        WF_TRY(wf_cluster_examine(&request->run, reports, *count, err));
    } else if (*count > 1) {
        WF_TRY(wf_launched_examine(&request->star, &request->trouble, &request->run, reports, count,
                                   err));
    } else {
        wf_examine(&request->run.exam, reports);
        if (wf_repair_confirm(reports, 1, false, request->run.yes))
            wf_repair(&request->run.exam, false, reports);
    }
    if (!request->json)
        return wf_reports_print_text(reports, *count, request->verbose, err);
    wf_reports_print_json(reports, *count);
    return WF_OK;
}

static int run(struct request *request)
{
    struct wf_error err;
    struct wf_launch *launch = &request->star.launch;
    size_t count = request->remote ? request->hosts.count : 1;
    if (!request->remote && !request->alone && wf_launch_read(launch, &err) != WF_OK) {
        snprintf(err.advice, sizeof err.advice, "give --alone to check just this machine");
        return wf_command_failed(-1, &err);
    }
    if (launch->ranks > 1) {
        if (wf_star_join(&request->star, request->run.exam.timeout_s, &err) != WF_OK)
            request->trouble = err;
        if (launch->rank > 0)
            return wf_launched_serve(&request->star, &request->trouble, &request->run.exam);
        count = (size_t)launch->ranks;
    }
    struct wf_report *reports = calloc(count, sizeof *reports);
    enum wf_cause cause =
        reports ? examine(request, reports, &count, &err) : wf_fail_memory(&err, "the reports");
    int status = cause == WF_OK ? 0 : wf_command_failed(-1, &err);
    for (size_t i = 0; status == 0 && reports && i < count; i++)
        status = wf_report_worst(&reports[i]) == WF_FAIL ? WF_EXIT_FAILED : 0;
    free(reports);
    return wf_command_finish(status);
}

int wf_doctor_main(int argc, char **argv)
{
    static struct request request; /* a megabyte */
    struct wf_error err;
    request.run.exam.timeout_s = DEFAULT_TIMEOUT_S;
    signal(SIGCHLD, SIG_DFL); /* A launcher may have left it ignored, which hides exit statuses. */
    for (int option; (option = wf_option_next(argc, argv, "+:yvh", options, &err)) != -1;) {
        if (option == AGENT)
            return wf_agent_main();
        if (option == 'h') {
            fputs(help, stdout);
            return wf_command_finish(0);
        }
        if (apply(&request, option, &err) != WF_OK)
            return wf_command_misused("doctor", &err);
    }
    if (wf_option_end(argc, argv, &err) != WF_OK || complete(&request, &err) != WF_OK)
        return wf_command_misused("doctor", &err);
    return run(&request);
}
