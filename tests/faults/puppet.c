/* puppet.c: one rank that makes the calls it reads from stdin, a line each.
 *
 * A line is a command of the table below and its words. The answer is a line with a result code,
 * followed by a value, or after a failure by ncclGetLastError. On a GPU a call only queues its
 * work: `wait` waits for that, or for an error.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>
#include <weft.h>

#include "streams.h"

#define BUFFER_BYTES (4 << 20)

/* `use N` chooses among them. */
static struct seat {
    ncclComm_t comm;
    cudaStream_t stream; /* NULL on the CPU */
    void *buffer;
} seats[4], *seat = seats;

static char *words[8], value[2 * sizeof(ncclUniqueId) + 1];

static int number(int index)
{
    return words[index] ? (int)strtol(words[index], NULL, 10) : 0;
}

#define TRY(call)                    \
    do {                             \
        ncclResult_t tried = (call); \
        if (tried != ncclSuccess)    \
            return tried;            \
    } while (0)

static ncclResult_t make_id(void)
{
    ncclUniqueId id;
    TRY(ncclGetUniqueId(&id));
    for (size_t i = 0; i < sizeof id; i++)
        snprintf(value + 2 * i, 3, "%02x", (unsigned char)id.internal[i]);
    return ncclSuccess;
}

static ncclResult_t furnish(void)
{
    int on_gpu;
    TRY(weft_comm_on_gpu(seat->comm, &on_gpu));
    if (on_gpu)
        seat->stream = stream_create();
    return ncclMemAlloc(&seat->buffer, BUFFER_BYTES);
}

/* ID RANK RANKS [NAME [BLOCKING]] */
static ncclResult_t init(void)
{
    ncclUniqueId id;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    for (size_t i = 0; i < sizeof id; i++)
        id.internal[i] =
            (char)strtol((char[]){ words[1][2 * i], words[1][2 * i + 1], 0 }, NULL, 16);
    config.commName = words[4];
    config.blocking = !words[5] || number(5);
    TRY(ncclCommInitRankConfig(&seat->comm, number(3), id, number(2), &config));
    return furnish();
}

static ncclResult_t init_from_env(void)
{
    TRY(weft_comm_init_from_env(&seat->comm));
    return furnish();
}

static ncclResult_t use(void)
{
    seat = &seats[number(1)];
    return ncclSuccess;
}

/* COUNT, and for the others the root or peer. */
static ncclResult_t all_reduce(void)
{
    return ncclAllReduce(seat->buffer, seat->buffer, (size_t)number(1), ncclFloat, ncclSum,
                         seat->comm, seat->stream);
}

static ncclResult_t await_work(void);

/* On the CPU or the stub driver: an all-reduce whose result is checked. */
static ncclResult_t check_sum(void)
{
    int rank, ranks, count = number(1), *values = seat->buffer;
    TRY(ncclCommUserRank(seat->comm, &rank));
    TRY(ncclCommCount(seat->comm, &ranks));
    for (int i = 0; i < count; i++)
        values[i] = i * (rank + 1);
    TRY(ncclAllReduce(values, values, (size_t)count, ncclInt, ncclSum, seat->comm, seat->stream));
    if (seat->stream)
        TRY(await_work());
    for (int i = 0; i < count; i++)
        if (values[i] != i * (ranks * (ranks + 1) / 2))
            abort();
    return ncclSuccess;
}

static ncclResult_t broadcast(void)
{
    return ncclBcast(seat->buffer, (size_t)number(1), ncclFloat, number(2), seat->comm,
                     seat->stream);
}

static ncclResult_t send_to(void)
{
    return ncclSend(seat->buffer, (size_t)number(1), ncclFloat, number(2), seat->comm,
                    seat->stream);
}

static ncclResult_t receive_from(void)
{
    return ncclRecv(seat->buffer, (size_t)number(1), ncclFloat, number(2), seat->comm,
                    seat->stream);
}

static ncclResult_t await_work(void)
{
    for (;; usleep(1000)) {
        ncclResult_t state;
        TRY(ncclCommGetAsyncError(seat->comm, &state));
        if (state != ncclSuccess && state != ncclInProgress)
            return state;
        if (state == ncclSuccess && (!seat->stream || stream_is_idle(seat->stream)))
            return ncclSuccess;
    }
}

/* Asks Weft nothing. */
static ncclResult_t look_at_stream(void)
{
    snprintf(value, sizeof value, "%s", stream_is_idle(seat->stream) ? "idle" : "busy");
    return ncclSuccess;
}

static ncclResult_t stall(void)
{
    stream_stall(seat->stream);
    return ncclSuccess;
}

static ncclResult_t capture(void)
{
    capture_begin(seat->stream);
    return ncclSuccess;
}

static ncclResult_t replay(void)
{
    capture_end_and_launch(seat->stream);
    return ncclSuccess;
}

static ncclResult_t split(void)
{
    ncclComm_t child;
    TRY(ncclCommSplit(seat->comm, 0, 0, &child, NULL));
    return ncclCommDestroy(child);
}

/* The child takes its parent's place, and its number of ranks is the value. */
static ncclResult_t shrink(void)
{
    ncclComm_t child;
    int ranks;
    TRY(weft_comm_shrink(seat->comm, &child, NULL));
    TRY(ncclCommDestroy(seat->comm));
    TRY(ncclCommCount(seat->comm = child, &ranks));
    snprintf(value, sizeof value, "%d", ranks);
    return ncclSuccess;
}

/* Until that many ranks are known to have failed. */
static ncclResult_t await_losses(void)
{
    for (int ranks[8], count = 0; count < number(1); usleep(1000))
        TRY(weft_comm_failed_ranks(seat->comm, ranks, 8, &count));
    return ncclSuccess;
}

static ncclResult_t abort_comm(void)
{
    return ncclCommAbort(seat->comm);
}

static ncclResult_t destroy(void)
{
    return ncclCommDestroy(seat->comm);
}

/* The child tries the communicator, and takes over stdin. */
static ncclResult_t fork_child(void)
{
    if (fork() != 0)
        pause();
    return all_reduce();
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

/* The value lists the signals that had a handler. From now on one comes every so many us. */
static ncclResult_t start_signals(void)
{
    struct sigaction action;
    for (int which = 1; which < SIGRTMIN - 2; which++)
        if (sigaction(which, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN)
            snprintf(value + strlen(value), 16, "%d ", which);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
    struct timeval period = { 0, number(1) };
    setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
    return ncclSuccess;
}

static ncclResult_t add_exit_handler(void)
{
    synchronize_at_exit();
    return ncclSuccess;
}

static ncclResult_t exit_with(void)
{
    exit(number(1));
}

static const struct command {
    const char *name;
    ncclResult_t (*run)(void);
} commands[] = {
    { "id", make_id },
    { "check", check_sum },
    { "init", init },
    { "env", init_from_env },
    { "use", use },
    { "allreduce", all_reduce },
    { "broadcast", broadcast },
    { "send", send_to },
    { "recv", receive_from },
    { "group", ncclGroupStart },
    { "end", ncclGroupEnd },
    { "wait", await_work },
    { "stream", look_at_stream },
    { "stall", stall },
    { "capture", capture },
    { "replay", replay },
    { "split", split },
    { "shrink", shrink },
    { "losses", await_losses },
    { "abort", abort_comm },
    { "destroy", destroy },
    { "fork", fork_child },
    { "signals", start_signals },
    { "handler", add_exit_handler },
    { "exit", exit_with },
};

/* Commands on one line, with a semicolon between them, end at the first failure. "N*" before one
 * repeats it. */
static ncclResult_t run_line(char *line)
{
    for (char *text; (text = strsep(&line, ";"));) {
        const struct command *command = commands;
        long times = strchr(text, '*') ? strtol(strsep(&text, "*"), NULL, 10) : 1;
        for (size_t i = 0; i < sizeof words / sizeof *words; i++)
            words[i] = strtok_r(NULL, " \n", &text);
        while (strcmp(command->name, words[0]) != 0)
            if (++command == commands + sizeof commands / sizeof *commands)
                abort();
        while (times-- > 0)
            TRY(command->run());
    }
    return ncclSuccess;
}

static bool read_line(char *line, size_t bytes)
{
    size_t length = 0;
    for (ssize_t got; length < bytes - 1 && (length == 0 || line[length - 1] != '\n');) {
        if ((got = read(STDIN_FILENO, line + length, 1)) == 0)
            return false;
        length += got > 0;
    }
    line[length] = '\0';
    return true;
}

int main(void)
{
    for (char line[1024]; read_line(line, sizeof line);) {
        value[0] = '\0';
        ncclResult_t result = run_line(line);
        printf("%d %s\n", result, result == ncclSuccess ? value : ncclGetLastError(NULL));
        fflush(stdout);
    }
    _exit(0);
}
