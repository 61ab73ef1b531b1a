/* director.c: starts the seats, continues or replaces them, and keeps the time. It never calls the
 * library, and so can fork. */
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "judge.h"
#include "rank.h"
#include "rig/device.h"
#include "rig/process.h"

static const char usage[] =
    "usage: chaos_run [OPTION=VALUE]...\n"
    "\n"
    "Kills, stops, aborts and revokes ranks at random points, and checks what the others make of\n"
    "it. A seed decides a round's calls and faults, but not their timing. WEFT_DEVICE=gpu puts\n"
    "the buffers on the GPU.\n"
    "\n"
    "  seed=N        of the first round (1); the next have N + 1 and so on\n"
    "  rounds=N      (100)\n"
    "  seats=N       the most ranks, 3 to 8 (6)\n"
    "  max_bytes=N   the largest buffer (1048576)\n"
    "  timeout_ms=N  the library's timeouts, in the rounds that need one to pass (400)\n"
    "  deadline_s=N  a round that takes longer has hung (60)\n"
    "  hosts=N       deal the processes out to so many values of NCCL_HOSTID, and so use a "
    "network\n"
    "  slack=N       threads, descriptors and mappings that a driver may add later (0)\n"
    "  drained=1     send signals only between calls, as MPS requires\n";

struct board *board;

static bool is_seat;
static int output; /* what the seats have printed in this round */
static struct process {
    bool alive, stopped;
    double continue_s; /* 0 while that depends on the others */
} processes[MAX_SEATS];

double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void pause_ms(int ms)
{
    usleep(1000 * (useconds_t)ms);
}

static const char *read_output(void)
{
    static char text[64 * KIB];
    ssize_t bytes = pread(output, text, sizeof text - 1, 0);
    text[bytes > 0 ? bytes : 0] = '\0';
    return text;
}

/* The seats end with the director. */
void fail(const char *format, ...)
{
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (is_seat) {
        fprintf(stderr, "FAILED in seat %d: %s\n", my_seat, text);
    } else {
        fprintf(stderr, "%s", read_output());
        judge_describe_round();
        fprintf(stderr, "FAILED: %s\n", text);
    }
    _exit(1);
}

static void start(int seat)
{
    struct seat *it = &board->seats[seat];
    CHECK_EQUAL(sem_init(&it->ordered, 1, 0), 0);
    it->busy = true;
    pid_t director = getpid(), pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        is_seat = true;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        CHECK(getppid() == director && dup2(output, STDERR_FILENO) >= 0);
        if (board->options.hosts > 1) {
            int host = seat % (int)board->options.hosts;
            setenv("NCCL_HOSTID", (char[]){ (char)('a' + host), 0 }, 1);
            process_enter_host(host);
        }
        seat_serve(seat);
    }
    it->pid = pid;
    processes[seat] = (struct process){ .alive = true };
}

static void give(int seat, enum order order)
{
    board->seats[seat].order = order;
    board->seats[seat].busy = true;
    sem_post(&board->seats[seat].ordered);
}

static void notice_change(int seat)
{
    struct seat *it = &board->seats[seat];
    const struct fault *fault = &board->script.faults[seat];
    int status;
    if (!processes[seat].alive || waitpid(it->pid, &status, WNOHANG | WUNTRACED) != it->pid)
        return;
    if (WIFSTOPPED(status)) {
        processes[seat].stopped = true;
        processes[seat].continue_s = fault->kind == FREEZE ? 0 : now_s() + 1e-3 * fault->stop_ms;
        return;
    }
    bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (it->order == QUIT ? status != 0 : !(killed && fault->kind == KILL && it->record.struck))
        fail("seat %d ended with the wait status %#x", seat, status);
    processes[seat].alive = false;
    it->busy = false;
}

static bool others_have_gone_on(int frozen)
{
    bool all_done = true;
    for (int seat = 0; seat < MAX_SEATS; seat++) {
        if (board->seats[seat].record.left_behind & bit(frozen))
            return true;
        all_done &= !board->seats[seat].busy || processes[seat].stopped;
    }
    return all_done;
}

static void continue_if_due(int seat)
{
    struct process *process = &processes[seat];
    if (process->stopped && process->continue_s == 0 && others_have_gone_on(seat))
        process->continue_s = now_s() + 1e-3 * board->script.faults[seat].stop_ms;
    if (process->stopped && process->continue_s > 0 && now_s() >= process->continue_s) {
        process->stopped = false;
        kill(board->seats[seat].pid, SIGCONT);
    }
}

static void await_seats(void)
{
    for (double deadline_s = now_s() + (double)board->options.deadline_s;; pause_ms(1)) {
        bool busy = false;
        for (int seat = 0; seat < MAX_SEATS; seat++) {
            notice_change(seat);
            continue_if_due(seat);
            busy |= board->seats[seat].busy;
        }
        if (!busy)
            break;
        if (now_s() > deadline_s)
            fail("a hang");
    }
    if (strstr(read_output(), "Sanitizer"))
        fail("a sanitizer has spoken");
}

static void give_all(int seats, enum order order)
{
    for (int seat = 0; seat < seats; seat++)
        give(seat, order);
    await_seats();
}

static void play_round(uint64_t seed)
{
    CHECK_EQUAL(ftruncate(output, 0), 0);
    board->script = script_make(&board->options, seed);
    board->has_id = false;
    for (int seat = 0; seat < MAX_SEATS; seat++)
        memset(&board->seats[seat].record, 0, sizeof(struct record));
    give_all(board->script.ranks, PLAY);
    judge_round();
    for (int seat = 0; seat < board->script.ranks; seat++) {
        if (processes[seat].alive)
            continue;
        start(seat);
        if (board->seats[seat].record.joined)
            continue;
        await_seats();
        give(seat, JOIN_LATE);
    }
    await_seats();
    give_all(board->script.ranks, COUNT_RESOURCES);
}

static bool parse(struct options *options, const char *word)
{
#define OPTION(name, low, high)              \
    {                                        \
#name "=", &options->name, low, high \
    }
    const struct {
        const char *prefix;
        uint64_t *value, low, high;
    } table[] = { OPTION(seed, 0, UINT64_MAX),    OPTION(rounds, 1, INT32_MAX),
                  OPTION(seats, 3, MAX_SEATS),    OPTION(max_bytes, KIB, 256 * MIB),
                  OPTION(timeout_ms, 100, 60000), OPTION(deadline_s, 1, 86400),
                  OPTION(slack, 0, 1000),         OPTION(drained, 0, 1),
                  OPTION(hosts, 0, MAX_SEATS) };
    for (int i = 0; i < LENGTH(table); i++) {
        size_t length = strlen(table[i].prefix);
        char *end;
        if (strncmp(word, table[i].prefix, length) != 0)
            continue;
        uint64_t value = *table[i].value = strtoull(word + length, &end, 10);
        return end > word + length && !*end && value >= table[i].low && value <= table[i].high;
    }
    return false;
}

int main(int argc, char **argv)
{
    struct options options = {
        .seed = 1, .rounds = 100, .seats = 6, .max_bytes = MIB, .timeout_ms = 400, .deadline_s = 60
    };
    for (int i = 1; i < argc; i++) {
        if (!parse(&options, argv[i])) {
            fputs(usage, stderr);
            return 2;
        }
    }
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    output = memfd_create("output", 0);
    if (board == MAP_FAILED || output < 0 || fcntl(output, F_SETFL, O_APPEND) != 0) {
        perror("chaos_run");
        return 1;
    }
    board->options = options;
    device_choose();
    for (int seat = 0; seat < (int)options.seats; seat++)
        start(seat);
    await_seats();
    for (uint64_t round = 0; round < options.rounds; round++)
        play_round(options.seed + round);
    give_all((int)options.seats, QUIT);
    judge_print_totals();
    return 0;
}
