/* main.c: starts two ranks, lets the ways take turns, checks what they put, and reports. */
#include <getopt.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/control.h"
#include "ways.h"

#define MOST_ROUNDS 1000
#define STEP_LIMIT_S 60
#define BUSY_THREADS 4

static const char help[] =
    "Usage: time_relay [OPTION...]\n"
    "\n"
    "Times puts of 8 bytes between two processes that pass for two hosts, through the relay of\n"
    "GIN and on the bare network layer, in turns. In each process one thread stands in for the\n"
    "kernels, so it needs no GPU. Every word is checked. NCCL_SOCKET_IFNAME is lo unless it is "
    "set.\n"
    "\n"
    "      --rounds N   behind each median (15)\n"
    "      --bounces N  round trips in a round (2000)\n"
    "      --puts N     in a round's stream (1048576, the most)\n"
    "      --json       print JSON\n"
    "  -h, --help       show this text\n";

enum trial { ONE_WAY, STREAM, TRIAL_COUNT };

static const char *const trial_names[] = { "one way", "stream" };
static const struct way *const ways[] = { &bare_way, &relayed_way };

static uint64_t rounds = 15, counts[TRIAL_COUNT] = { 2000, MOST_PUTS };
static bool json;
static struct pair pair;
static double times_us[WF_LENGTH(ways)][TRIAL_COUNT][MOST_ROUNDS];

void must(enum wf_cause cause, const struct wf_error *err)
{
    char text[WF_ERROR_TEXT_BYTES];
    if (cause == WF_OK)
        return;
    wf_error_text(err, text);
    fprintf(stderr, "time_relay: %s\n", text);
    _exit(1);
}

static void require(bool good, const char *what)
{
    struct wf_error err;
    must(good ? WF_OK : wf_fail_errno(&err, "cannot %s", what), &err);
}

char *allocate_segment(uint64_t bytes)
{
    char *segment = aligned_alloc(4096, wf_round_up(bytes, 4096));
    require(segment, "allocate a segment");
    explicit_bzero(segment, bytes); /* A memset could become a calloc, which touches nothing. */
    return segment;
}

static void join(const int *pipe_ends)
{
    struct wf_error err;
    struct wf_network_choice network;
    struct wf_id id;
    setenv("NCCL_HOSTID", pair.rank ? "1" : "0", true);
    setenv("NCCL_SOCKET_IFNAME", "lo", false);
    must(wf_settings_read(&pair.settings, &err), &err);
    must(wf_network_choice_read(&pair.settings, &network, &err), &err);
    wf_control_choose_network(&network);
    must(wf_session_create((struct wf_session_observer){ 0 }, &pair.session, &err), &err);
    if (pair.rank == 0) {
        must(wf_root_create(&id, &err), &err);
        require(write(pipe_ends[1], &id, sizeof id) == sizeof id, "pass on the id");
    } else {
        require(read(pipe_ends[0], &id, sizeof id) == sizeof id, "read the id");
    }
    must(wf_session_join(pair.session, &id, pair.rank, 2, STEP_LIMIT_S * (uint64_t)1000, &err),
         &err);
    must(wf_session_await_members(pair.session, &err), &err);
}

static void meet(void)
{
    struct wf_error err;
    alarm(STEP_LIMIT_S);
    must(wf_session_agree(pair.session, WF_OK, "meeting", &err), &err);
}

static void check(const struct way *way, uint64_t key, uint64_t count)
{
    struct wf_error err;
    const uint64_t *places = way->places();
    for (uint64_t i = 0; i < count; i++)
        if (places[i] != word_of(key, i))
            must(wf_fail(&err, WF_INTERNAL, WF_THIS_RANK, NULL, "%s: word %llu is wrong", way->name,
                         (unsigned long long)i),
                 &err);
}

/* Gives the time of one put. */
static double time_trial(const struct way *way, enum trial trial)
{
    static uint64_t key;
    const uint64_t count = counts[trial];
    meet();
    way->bounce(++key, 1); /* Both ranks and their relays are awake after this. */
    const uint64_t start_ns = wf_now_ns();
    (trial == ONE_WAY ? way->bounce : way->stream)(++key, count);
    const double took_us = (double)(wf_now_ns() - start_ns) / WF_US;
    if (trial == ONE_WAY || pair.rank == 1)
        check(way, key, count);
    return took_us / (double)(trial == ONE_WAY ? 2 * count : count);
}

static void take_turn(size_t number, uint64_t round)
{
    const struct way *way = ways[number];
    if (way->set_active)
        way->set_active(true);
    for (enum trial trial = 0; trial < TRIAL_COUNT; trial++)
        times_us[number][trial][round] = time_trial(way, trial);
    meet();
    if (way->set_active)
        way->set_active(false);
    usleep(5000); /* until the relays sleep */
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_us(size_t way, enum trial trial)
{
    double *times = times_us[way][trial];
    qsort(times, rounds, sizeof *times, compare);
    return (times[(rounds - 1) / 2] + times[rounds / 2]) / 2;
}

static void print_json(const char *network, int cores)
{
    printf("{\"ok\": true, \"network\": \"%s\", \"cores\": %d, \"results\": [", network, cores);
    for (size_t way = 0; way < WF_LENGTH(ways); way++)
        for (enum trial trial = 0; trial < TRIAL_COUNT; trial++)
            printf("%s\n {\"test\": \"%s %s\", \"time_us\": %g, \"correct\": true}",
                   way || trial ? "," : "", ways[way]->name, trial_names[trial],
                   median_us(way, trial));
    puts("]}");
}

static void print_table(const char *network, int cores)
{
    printf("%-12s%14s%26s\n", network, "one way, us", "million puts a second");
    for (size_t way = 0; way < WF_LENGTH(ways); way++)
        printf("%-12s%14.2f%26.2f\n", ways[way]->name, median_us(way, ONE_WAY),
               1 / median_us(way, STREAM));
    if (cores < BUSY_THREADS)
        printf("The relay's %d threads share %d cores, so its times include waits for a core.\n",
               BUSY_THREADS, cores);
}

static void be_rank(const int *pipe_ends)
{
    struct wf_error err;
    cpu_set_t cores;
    const char *network = NULL;
    require(sched_getaffinity(0, sizeof cores, &cores) == 0, "count the cores");
    alarm(STEP_LIMIT_S);
    join(pipe_ends);
    for (size_t way = 0; way < WF_LENGTH(ways); way++)
        network = ways[way]->open(&pair);
    for (uint64_t round = 0; round < rounds; round++)
        for (size_t turn = 0; turn < WF_LENGTH(ways); turn++)
            take_turn((round + turn) % WF_LENGTH(ways), round);
    if (pair.rank == 0)
        (json ? print_json : print_table)(network, CPU_COUNT(&cores));
    for (size_t way = 0; way < WF_LENGTH(ways); way++)
        ways[way]->close();
    wf_fail(&err, WF_USAGE, WF_THIS_RANK, NULL, "it is done");
    wf_session_leave(pair.session, &err);
    wf_session_destroy(pair.session);
}

static bool read_count(uint64_t *out, uint64_t most)
{
    char *end;
    *out = strtoull(optarg, &end, 10);
    return !*end && *out >= 1 && *out <= most;
}

static void parse(int count, char **words)
{
    static const struct option options[] = {
        { "rounds", required_argument, NULL, 'r' }, { "bounces", required_argument, NULL, 'b' },
        { "puts", required_argument, NULL, 'p' },   { "json", no_argument, NULL, 'j' },
        { "help", no_argument, NULL, 'h' },         { 0 }
    };
    bool good = true;
    for (int letter; good && (letter = getopt_long(count, words, "h", options, NULL)) != -1;) {
        if (letter == 'h')
            exit(fputs(help, stdout) == EOF);
        json |= letter == 'j';
        good = letter == 'j' || (letter == 'r' && read_count(&rounds, MOST_ROUNDS)) ||
               (letter == 'b' && read_count(&counts[ONE_WAY], MOST_PUTS)) ||
               (letter == 'p' && read_count(&counts[STREAM], MOST_PUTS));
    }
    if (!good || optind < count) {
        fputs(help, stderr);
        exit(2);
    }
}

int main(int count, char **words)
{
    int pipe_ends[2], status;
    const pid_t parent = getpid();
    parse(count, words);
    require(pipe(pipe_ends) == 0, "make a pipe");
    for (pair.rank = 0; pair.rank < 2; pair.rank++) {
        const pid_t pid = fork();
        require(pid >= 0, "start a rank");
        if (pid > 0)
            continue;
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
            return 1;
        be_rank(pipe_ends);
        return 0;
    }
    while (wait(&status) > 0) {
        if (WIFSIGNALED(status))
            fprintf(stderr, "time_relay: a rank has ended: %s\n",
                    WTERMSIG(status) == SIGALRM ? "it was stuck" : strsignal(WTERMSIG(status)));
        if (status != 0)
            return 1;
    }
    return 0;
}
