/* main.c: starts the ranks, watches each victim's sockets close, and reports the times. */
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "trial.h"

#define MAX_TRIALS 10000
#define TRIAL_LIMIT_NS (120 * WF_SECOND)
#define HIGH_DESCRIPTOR 1000

static const char help[] =
    "Usage: time_recovery [OPTION...]\n"
    "\n"
    "Kills one rank while the others wait for it in an all-reduce of 64 KiB, and times three\n"
    "spans: from SIGKILL until its sockets close; from then until the last survivor has the\n"
    "error; and from then until the last has shrunk the communicator and finished an all-reduce\n"
    "on the new one. Errors and sums are checked. Ranks that share a GPU need `weft run --mps`.\n"
    "\n"
    "  -n, --ranks N   before the death (8)\n"
    "      --trials N  for each of ncclCommShrink and weft_comm_shrink (48)\n"
    "      --json      print JSON\n"
    "  -h, --help      show this text\n";

enum span { TO_CLOSE, TO_ERROR, TO_RESULT, SPAN_COUNT };

static const char *const way_names[] = { "ncclCommShrink", "weft_comm_shrink" };
static const char *const span_keys[] = { "kill_to_close", "close_to_error", "error_to_result" };

static double spans_ms[WAY_COUNT][SPAN_COUNT][MAX_TRIALS];

/* The child ends with this process. */
static pid_t fork_rank(void)
{
    pid_t parent = getpid(), pid = fork();
    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(1);
    return pid;
}

static enum wf_cause check_health(pid_t victim, uint64_t began_ns, struct wf_error *err)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (pid == victim ? !WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL : status != 0)
            return wf_fail(err, WF_REMOTE, WF_THIS_RANK, NULL,
                           "a rank ended with the wait status %#x", status);
    if (wf_now_ns() - began_ns > TRIAL_LIMIT_NS)
        return wf_fail(err, WF_REMOTE, WF_THIS_RANK, NULL, "a trial does not end");
    return WF_OK;
}

/* A dying process closes its descriptors one by one, and a driver's can take long. So the victim
 * holds a socket below all the library's and one above, and the first to close starts the clock. */
static enum wf_cause start_victim(struct trial *trial, int number, pid_t *pid,
                                  struct pollfd watched[2], struct wf_error *err)
{
    int low[2], high[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, low) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, high) != 0 || (*pid = fork_rank()) < 0)
        return wf_fail_errno(err, "cannot start a victim");
    if (*pid == 0) {
        if (fcntl(high[1], F_DUPFD, HIGH_DESCRIPTOR) >= 0)
            close(high[1]);
        be_victim(trial, number);
    }
    close(low[1]);
    close(high[1]);
    watched[0] = (struct pollfd){ .fd = low[0] };
    watched[1] = (struct pollfd){ .fd = high[0] };
    return WF_OK;
}

/* This process may get a core late, but the sockets had closed by the first survivor's error. */
static void note_spans(const struct trial *trial, int number, uint64_t closed_ns)
{
    uint64_t moments_ns[SPAN_COUNT + 1] = { trial->killed_ns, closed_ns };
    for (int i = 0; i < trial->ranks - 1; i++) {
        moments_ns[1] = wf_min(moments_ns[1], trial->error_ns[i]);
        moments_ns[2] = wf_max(moments_ns[2], trial->error_ns[i]);
        moments_ns[3] = wf_max(moments_ns[3], trial->reduced_ns[i]);
    }
    for (int span = 0; span < SPAN_COUNT; span++)
        spans_ms[way_of(number)][span][number / WAY_COUNT] =
            (double)(moments_ns[span + 1] - moments_ns[span]) / WF_MS;
}

static enum wf_cause run_trial(struct trial *trial, int number, struct wf_error *err)
{
    struct pollfd watched[2] = { 0 };
    pid_t victim = 0;
    uint64_t began_ns = wf_now_ns();
    WF_TRY(start_victim(trial, number, &victim, watched, err));
    while (poll(watched, 2, 1000) <= 0)
        WF_TRY(check_health(victim, began_ns, err));
    uint64_t closed_ns = wf_now_ns();
    close(watched[0].fd);
    close(watched[1].fd);
    for (; trial->done < (number + 1) * (trial->ranks - 1); usleep(10000))
        WF_TRY(check_health(victim, began_ns, err));
    waitpid(victim, NULL, 0);
    note_spans(trial, number, closed_ns);
    return WF_OK;
}

static enum wf_cause run_trials(struct trial *trial, int trials, struct wf_error *err)
{
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&trial->everyone, &shared, (unsigned)trial->ranks);
    pthread_barrier_init(&trial->survivors, &shared, (unsigned)trial->ranks - 1);
    for (int index = 0; index < trial->ranks - 1; index++) {
        pid_t pid = fork_rank();
        if (pid < 0)
            return wf_fail_errno(err, "cannot start a rank");
        if (pid == 0)
            be_survivor(trial, index, WAY_COUNT * trials);
    }
    for (int number = 0; number < WAY_COUNT * trials; number++)
        WF_TRY(run_trial(trial, number, err));
    siginfo_t info;
    for (uint64_t began_ns = wf_now_ns(); waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
         usleep(10000))
        WF_TRY(check_health(0, began_ns, err));
    return WF_OK;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

struct summary {
    double median_ms, worst_ms;
};

static struct summary summarise(double *ms, int trials)
{
    qsort(ms, (size_t)trials, sizeof *ms, compare);
    return (struct summary){ (ms[(trials - 1) / 2] + ms[trials / 2]) / 2, ms[trials - 1] };
}

static void print_table(const struct trial *trial, int trials)
{
    printf("%d ranks on the %s, %d trials each; median and worst, in ms\n\n%-16s%18s%18s%18s\n",
           trial->ranks, trial->on_gpu ? "GPU" : "CPU", trials, "", "kill to close",
           "close to error", "error to result");
    for (int way = 0; way < WAY_COUNT; way++) {
        printf("%-16s", way_names[way]);
        for (int span = 0; span < SPAN_COUNT; span++) {
            struct summary summary = summarise(spans_ms[way][span], trials);
            printf("%11.1f%7.1f", summary.median_ms, summary.worst_ms);
        }
        putchar('\n');
    }
}

static void print_json(const struct trial *trial, int trials)
{
    struct wf_json json = { .file = stdout };
    wf_json_object(&json, NULL);
    wf_json_integer(&json, "format", 1);
    wf_json_string(&json, "device", trial->on_gpu ? "gpu" : "cpu");
    wf_json_integer(&json, "ranks", trial->ranks);
    wf_json_integer(&json, "trials", trials);
    wf_json_integer(&json, "bytes", REDUCED_BYTES);
    wf_json_array(&json, "results");
    for (int way = 0; way < WAY_COUNT; way++) {
        wf_json_object(&json, NULL);
        wf_json_string(&json, "call", way_names[way]);
        for (int span = 0; span < SPAN_COUNT; span++) {
            struct summary summary = summarise(spans_ms[way][span], trials);
            wf_json_object(&json, span_keys[span]);
            wf_json_number(&json, "median_ms", summary.median_ms);
            wf_json_number(&json, "worst_ms", summary.worst_ms);
            wf_json_end(&json);
        }
        wf_json_end(&json);
    }
    wf_json_end(&json);
    wf_json_end(&json);
}

struct options {
    int ranks, trials;
    bool json, help;
};

static enum wf_cause read_number(const char *name, int low, int high, int *value,
                                 struct wf_error *err)
{
    char *end;
    long number = strtol(optarg, &end, 10);
    if (*end || number < low || number > high)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "%s is from %d to %d", name, low,
                       high);
    *value = (int)number;
    return WF_OK;
}

static enum wf_cause parse(int argc, char **argv, struct options *out, struct wf_error *err)
{
    static const struct option options[] = { { "ranks", required_argument, NULL, 'n' },
                                             { "trials", required_argument, NULL, 't' },
                                             { "json", no_argument, NULL, 'j' },
                                             { "help", no_argument, NULL, 'h' },
                                             { 0 } };
    for (int option; (option = getopt_long(argc, argv, "n:h", options, NULL)) != -1;) {
        if (option == '?')
            return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "see --help", "bad usage");
        if (option == 'n')
            WF_TRY(read_number("--ranks", 2, MAX_RANKS, &out->ranks, err));
        if (option == 't')
            WF_TRY(read_number("--trials", 1, MAX_TRIALS, &out->trials, err));
        out->json |= option == 'j';
        out->help |= option == 'h';
    }
    if (optind < argc)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "see --help", "only options are expected");
    return WF_OK;
}

static enum wf_cause measure(const struct options *options, struct wf_error *err)
{
    struct trial *trial =
        mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED)
        return wf_fail_memory(err, "the trials");
    trial->ranks = options->ranks;
    WF_TRY(run_trials(trial, options->trials, err));
    (options->json ? print_json : print_table)(trial, options->trials);
    return fflush(stdout) == 0 ? WF_OK : wf_fail_errno(err, "cannot write to standard output");
}

int main(int argc, char **argv)
{
    struct options options = { .ranks = 8, .trials = 48 };
    struct wf_error err;
    bool understood = parse(argc, argv, &options, &err) == WF_OK;
    if (understood && options.help)
        return fputs(help, stdout) < 0;
    if (understood && measure(&options, &err) == WF_OK)
        return 0;
    wf_log_error(WF_LOG_ALWAYS, -1, &err);
    return understood ? 1 : 2;
}
