/* ncclras/ncclras.c: a client for the RAS port, with the options of NCCL's. */
#include <netdb.h>
#include <string.h>
#include <strings.h>
#include <sys/time.h>
#include <unistd.h>

#include "command.h"
#include "diag/ras.h"
#include "weft.h"

/* All of a job's processes share the port, and the one that gets a call may be stopped. */
#define GREETING_S 1
#define TRIES 20
#define EXTRA_S 10

static const char help[] =
    "Usage: ncclras [OPTION...]\n"
    "\n"
    "Asks a running job for its state, on the port that NCCL_RAS_ADDR gave it.\n"
    "\n"
    "  -f, --format FORMAT   text or json (text)\n"
    "  -h, --host HOST       where the job listens (localhost)\n"
    "  -p, --port PORT       and on which port (28028)\n"
    "  -t, --timeout S       seconds that each process has to answer; 0 is the most there is (5)\n"
    "  -v, --verbose         leave nothing out\n"
    "      --help            show this text\n"
    "      --version         show the version\n";

static const struct option options[] = {
    { "format", required_argument, NULL, 'f' }, { "host", required_argument, NULL, 'h' },
    { "port", required_argument, NULL, 'p' },   { "timeout", required_argument, NULL, 't' },
    { "verbose", no_argument, NULL, 'v' },      { "help", no_argument, NULL, 'H' },
    { "version", no_argument, NULL, 'V' },      { 0 },
};

struct query {
    const char *host, *format, *notice; /* A notice is printed in place of a report. */
    int port, timeout_s;
    bool verbose;
};

static enum wf_cause parse(struct query *query, int argc, char **argv, struct wf_error *err)
{
    for (int option;
         (option = wf_option_next_from(1, argc, argv, "+:f:h:p:t:v", options, err)) != -1;) {
        if (option == '?')
            return WF_ARGUMENT;
        if (option == 'f' && strcasecmp(optarg, "text") != 0 && strcasecmp(optarg, "json") != 0)
            return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                           "--format takes text or json, not \"%.80s\"", optarg);
        if (option == 'p')
            WF_TRY(wf_option_integer("--port", optarg, 1, UINT16_MAX, &query->port, err));
        if (option == 't')
            WF_TRY(wf_option_integer("--timeout", optarg, 0, 86400, &query->timeout_s, err));
        if (option == 'H' || option == 'V')
            query->notice = option == 'H' ? help : "ncclras of Weft " WEFT_VERSION "\n";
        query->format = option == 'f' ? optarg : query->format;
        query->host = option == 'h' ? optarg : query->host;
        query->verbose |= option == 'v';
    }
    return wf_option_end(argc, argv, err);
}

static void set_patience(int fd, int seconds)
{
    struct timeval patience = { .tv_sec = seconds };
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

static enum wf_cause fail_to_hear(ssize_t got, struct wf_error *err)
{
    if (got == 0)
        return wf_fail(err, WF_REMOTE, WF_THIS_RANK, NULL, "the job hung up");
    if (errno == EAGAIN)
        return wf_fail(err, WF_REMOTE, WF_THIS_RANK, "try `weft status`",
                       "the job does not answer");
    return wf_fail_errno(err, "cannot talk to the job");
}

/* A reply that does not start with `expected` is WF_USAGE. */
static enum wf_cause exchange(int fd, const char *command, const char *expected,
                              struct wf_error *err)
{
    char reply[WF_RAS_LINE_BYTES] = "";
    ssize_t got = send(fd, command, strlen(command), MSG_NOSIGNAL);
    for (size_t length = 0;
         got > 0 && expected && !strchr(reply, '\n') && length < sizeof reply - 1;)
        got = recv(fd, &reply[length++], 1, 0);
    if (got <= 0)
        return fail_to_hear(got, err);
    if (!expected || strncasecmp(reply, expected, strlen(expected)) == 0)
        return WF_OK;
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, NULL, "unexpected reply \"%.*s\"",
                   (int)strcspn(reply, "\n"), reply);
}

static int dial(const struct addrinfo *address)
{
    for (int fd, code; address; address = address->ai_next) {
        if ((fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0)
            continue;
        set_patience(fd, EXTRA_S);
        if (connect(fd, address->ai_addr, address->ai_addrlen) == 0)
            return fd;
        code = errno == EINPROGRESS ? ETIMEDOUT : errno;
        close(fd);
        errno = code;
    }
    return -1;
}

static enum wf_cause greet(const struct query *query, const struct addrinfo *addresses, int *fd,
                           struct wf_error *err)
{
    for (int tries = 1;; tries++) {
        if ((*fd = dial(addresses)) < 0)
            return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                           "check that the job runs, with NCCL_RAS_ENABLE=1 and this NCCL_RAS_ADDR",
                           "cannot connect to %.80s port %d: %m", query->host, query->port);
        set_patience(*fd, GREETING_S);
        enum wf_cause cause =
            exchange(*fd, "CLIENT PROTOCOL " WF_RAS_PROTOCOL "\n", "SERVER PROTOCOL ", err);
        if (cause == WF_OK || cause == WF_USAGE || tries == TRIES)
            return cause;
        close(*fd);
    }
}

static enum wf_cause converse(const struct query *query, int fd, struct wf_error *err)
{
    char text[4096];
    set_patience(fd, EXTRA_S);
    snprintf(text, sizeof text, "TIMEOUT %d\n", query->timeout_s);
    WF_TRY(exchange(fd, text, "OK", err));
    if (query->format) { /* NCCL before 2.28.7 knows only text, and not this command. */
        snprintf(text, sizeof text, "SET FORMAT %s\n", query->format);
        WF_TRY(exchange(fd, text, "OK", err));
    }
    set_patience(fd, query->timeout_s ? query->timeout_s + EXTRA_S : 0);
    WF_TRY(exchange(fd, query->verbose ? "VERBOSE STATUS\n" : "STATUS\n", NULL, err));
    ssize_t got = recv(fd, text, sizeof text, 0);
    if (got == 0)
        return fail_to_hear(got, err);
    if (got >= 6 && memcmp(text, "ERROR:", 6) == 0)
        return wf_fail(err, WF_REMOTE, WF_THIS_RANK, NULL, "%.*s", (int)got - 1, text);
    for (; got > 0; got = recv(fd, text, sizeof text, 0))
        fwrite(text, 1, (size_t)got, stdout);
    return got < 0 ? fail_to_hear(got, err) : WF_OK;
}

static enum wf_cause ask(const struct query *query, struct wf_error *err)
{
    struct addrinfo *addresses, hints = { .ai_socktype = SOCK_STREAM };
    char port[16];
    int fd;
    snprintf(port, sizeof port, "%d", query->port);
    int code = getaddrinfo(query->host, port, &hints, &addresses);
    if (code != 0)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, NULL, "cannot resolve \"%.80s\": %s",
                       query->host, gai_strerror(code));
    enum wf_cause cause = greet(query, addresses, &fd, err);
    freeaddrinfo(addresses);
    if (cause == WF_OK)
        cause = converse(query, fd, err);
    if (fd >= 0)
        close(fd);
    return cause;
}

int main(int argc, char **argv)
{
    struct query query = { .host = "localhost",
                           .port = 28028,
                           .timeout_s = WF_RAS_DEFAULT_TIMEOUT_S };
    struct wf_error err;
    if (parse(&query, argc, argv, &err) != WF_OK) {
        fprintf(stderr, "ncclras: %s\nSee \"ncclras --help\".\n", err.what);
        return WF_EXIT_USAGE;
    }
    if (query.notice)
        fputs(query.notice, stdout);
    else if (ask(&query, &err) != WF_OK)
        return wf_command_failed(-1, &err);
    return wf_command_finish(0);
}
