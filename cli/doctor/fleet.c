/* doctor/fleet.c: starting ssh, and waiting for many hosts at once. */
#include "doctor/fleet.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "children.h"
#include "command.h"
#include "probe.h"

#define MAX_LOGINS 64 /* at a time */
#define TICK_MS 100
#define REMINDER_MS 5000
#define FAREWELL_MS 2000
#define COMMAND_BYTES (8 * PATH_MAX + 128)

enum state { UNSTARTED, LOGGING_IN, BUSY, IDLE, LOST };

struct host {
    enum state state;
    pid_t ssh;
    int line, errors; /* its stdin and stdout, and its stderr */
    uint64_t deadline_ns;
    struct wf_inbox inbox;
    char complaint[512]; /* the end of its stderr */
};

struct wf_fleet {
    struct wf_report *reports;
    size_t count;
    int login_s;
    bool launched;
    char command[COMMAND_BYTES];
    struct pollfd polls[2 * WF_MAX_HOSTS];
    struct host hosts[];
};

/* ssh hands the command to a shell, which may be of the csh family. */
static void append_quoted(char *command, const char *before, const char *word)
{
    wf_text_append(command, COMMAND_BYTES, "%s'", before);
    for (; *word; word++)
        wf_text_append(command, COMMAND_BYTES, strchr("'\\!", *word) ? "'\\%c'" : "%c", *word);
    wf_text_append(command, COMMAND_BYTES, "'");
}

static void write_command(char *command, const char *program)
{
    static const char agent[] = " doctor --agent";
    char own[PATH_MAX] = "";
    if (!program && readlink("/proc/self/exe", own, sizeof own - 1) > 0) {
        append_quoted(command, "test -x ", own);
        append_quoted(command, " && exec ", own);
        wf_text_append(command, COMMAND_BYTES, "%s; ", agent);
    }
    append_quoted(command, "exec ", program ? program : "weft");
    wf_text_append(command, COMMAND_BYTES, agent);
}

enum wf_cause wf_fleet_create(struct wf_fleet **out, struct wf_report *reports, size_t count,
                              const char *program, int login_s, struct wf_error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = wf_max(files.rlim_cur, wf_min(files.rlim_max, 4 * WF_MAX_HOSTS));
        setrlimit(RLIMIT_NOFILE, &files);
        if (files.rlim_cur < 2 * count + 16)
            return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "raise `ulimit -Hn`, or name fewer hosts",
                           "%zu hosts take %zu open files", count, 2 * count + 16);
    }
    struct wf_fleet *fleet = calloc(1, sizeof *fleet + count * sizeof *fleet->hosts);
    if (!fleet)
        return wf_fail_memory(err, "the table of hosts");
    fleet->reports = reports;
    fleet->count = count;
    fleet->login_s = login_s;
    write_command(fleet->command, program);
    for (size_t i = 0; i < count; i++)
        fleet->hosts[i].line = fleet->hosts[i].errors = -1;
    *out = fleet;
    return WF_OK;
}

void wf_fleet_adopt(struct wf_fleet *fleet, const int *lines)
{
    fleet->launched = true;
    for (size_t i = 0; i < fleet->count; i++) {
        struct host *host = &fleet->hosts[i];
        host->line = lines[i];
        host->state = LOGGING_IN;
        host->deadline_ns = wf_now_ns() + (uint64_t)fleet->login_s * WF_SECOND;
    }
}

static struct wf_check *contact_check(struct wf_fleet *fleet, size_t index)
{
    return wf_report_check(&fleet->reports[index],
                           fleet->launched ? WF_LAUNCHER_CHECK : WF_SSH_CHECK);
}

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void read_complaint(struct host *host)
{
    const size_t half = sizeof host->complaint / 2;
    char *text = host->complaint;
    size_t length = strlen(text);
    if (length >= half) {
        memmove(text, text + length - (half - 1), half);
        length = half - 1;
    }
    ssize_t got = read(host->errors, text + length, half);
    text[length + (got > 0 ? (size_t)got : 0)] = '\0';
    if (got == 0)
        close_once(&host->errors);
}

static const char *last_line(char *text)
{
    const char *last = "";
    for (const char *line; (line = strtok_r(text, "\r\n", &text));)
        last = line;
    return last;
}

/* Gives the exit code of its ssh, or -1 if that had to be killed. */
static int hang_up(struct host *host, uint64_t patience_ms)
{
    close_once(&host->line);
    int status = host->ssh > 0 ? wf_child_wait(host->ssh, patience_ms) : 0;
    if (status < 0)
        kill(-host->ssh, SIGKILL); /* with its proxy command, if any */
    for (int reads = 0; host->errors >= 0 && reads < 256; reads++)
        read_complaint(host);
    close_once(&host->errors);
    host->ssh = 0;
    host->state = LOST;
    return status < 0 ? -1 : wf_child_exit_code(status);
}

static void lose(struct wf_fleet *fleet, size_t index, const char *why, uint64_t patience_ms)
{
    struct host *host = &fleet->hosts[index];
    bool missing = hang_up(host, patience_ms) == WF_EXIT_NOT_FOUND;
    const char *said = last_line(host->complaint);
    wf_check_set(contact_check(fleet, index), WF_FAIL,
                 fleet->launched ? "look at what the launcher says of that rank"
                 : missing       ? "install weft there, or give its path with --weft"
                                 : "see that `ssh HOST weft --version` works without a prompt",
                 "%s%s%.*s%s", missing ? "weft is not installed there" : why, *said ? " (" : "",
                 wf_first_line(said), said, *said ? ")" : "");
}

static _Noreturn void become_ssh(const struct wf_fleet *fleet, size_t index, int line, int errors)
{
    char timeout[32];
    snprintf(timeout, sizeof timeout, "ConnectTimeout=%d", (fleet->login_s + 1) / 2);
    setsid();
    if (dup2(line, STDIN_FILENO) >= 0 && dup2(line, STDOUT_FILENO) >= 0 &&
        dup2(errors, STDERR_FILENO) >= 0)
        execlp("ssh", "ssh", "-T", "-x", "-o", "BatchMode=yes", "-o", timeout, "--",
               fleet->reports[index].host, fleet->command, (char *)NULL);
    dprintf(errors, "cannot run ssh: %m\n");
    _exit(WF_EXIT_CANNOT_RUN);
}

static void log_in(struct wf_fleet *fleet, size_t index)
{
    struct host *host = &fleet->hosts[index];
    int line[2] = { -1, -1 }, errors[2] = { -1, -1 };
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) == 0 &&
        pipe2(errors, O_CLOEXEC) == 0 && (host->ssh = wf_child_fork(SIGKILL)) == 0)
        become_ssh(fleet, index, line[1], errors[1]);
    if (host->ssh <= 0)
        snprintf(host->complaint, sizeof host->complaint, "%m");
    close_once(&line[1]);
    close_once(&errors[1]);
    host->line = line[0];
    host->errors = errors[0];
    if (host->errors >= 0)
        fcntl(host->errors, F_SETFL, O_NONBLOCK);
    host->state = LOGGING_IN;
    host->deadline_ns = wf_now_ns() + (uint64_t)fleet->login_s * WF_SECOND;
    if (host->ssh <= 0)
        lose(fleet, index, "cannot start ssh", 0);
}

/* An order fits the socket's buffer, which is empty since the last one was answered. */
static void give_order(struct wf_fleet *fleet, size_t index, const struct wf_round *round)
{
    struct host *host = &fleet->hosts[index];
    char *text = NULL;
    size_t bytes = 0;
    bool wanted = true, sent = false;
    FILE *file = open_memstream(&text, &bytes);
    if (file) {
        struct wf_json json;
        wf_message_begin(&json, file);
        wanted = round->order(round->context, index, &json);
        sent = wf_message_end(&json) && wanted &&
               send(host->line, text, bytes, MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)bytes;
        fclose(file);
    }
    free(text);
    host->state = wanted ? BUSY : IDLE;
    host->deadline_ns = wf_now_ns() + round->limit_ms * WF_MS;
    if (wanted && !sent)
        lose(fleet, index, "the connection broke", FAREWELL_MS);
}

static void take_message(struct wf_fleet *fleet, size_t index, const struct wf_round *round,
                         const struct wf_json_value *object)
{
    struct host *host = &fleet->hosts[index];
    struct wf_report *report = &fleet->reports[index];
    if (host->state != LOGGING_IN) {
        bool good = host->state == BUSY && round->answer(round->context, index, object);
        host->state = IDLE;
        if (!good)
            lose(fleet, index, "its answer is malformed", 0);
        return;
    }
    wf_text_escape(report->weft, sizeof report->weft, wf_json_text(object, "weft"));
    if (wf_message_number(object, "protocol", INT_MAX) == WF_DOCTOR_PROTOCOL) {
        give_order(fleet, index, round);
        return;
    }
    hang_up(host, 0);
    wf_check_set(contact_check(fleet, index), WF_FAIL, "install the same Weft everywhere",
                 "it has Weft %s, whose doctor cannot talk to this one", report->weft);
}

static void attend(struct wf_fleet *fleet, size_t index, const struct wf_round *round)
{
    struct host *host = &fleet->hosts[index];
    if (fleet->polls[2 * index + 1].revents)
        read_complaint(host);
    if (fleet->polls[2 * index].revents && !wf_inbox_fill(&host->inbox, host->line))
        lose(fleet, index, host->state == LOGGING_IN ? "no login" : "the connection broke",
             FAREWELL_MS);
    for (struct wf_json_document message;
         host->state != LOST && wf_inbox_take(&host->inbox, &message);) {
        take_message(fleet, index, round, message.values.items);
        wf_json_document_destroy(&message);
    }
}

/* On a terminal, one line that changes. Elsewhere, a line now and then for those still awaited. */
static void show_progress(const struct wf_fleet *fleet, const char *title, uint64_t *next_ns)
{
    static const char *names[WF_MAX_HOSTS];
    bool terminal = isatty(STDERR_FILENO);
    if (wf_now_ns() < *next_ns)
        return;
    *next_ns = wf_now_ns() + (terminal ? TICK_MS : REMINDER_MS) * WF_MS;
    size_t waiting = 0;
    for (size_t i = 0; i < fleet->count; i++)
        if (fleet->hosts[i].state < IDLE)
            names[waiting++] = fleet->reports[i].host;
    char list[32];
    wf_hosts_compress(list, sizeof list, names, waiting);
    fprintf(stderr, "%s%s: %zu of %zu to go: %s%s", terminal ? "\r" : "weft doctor: ", title,
            waiting, fleet->count, list, terminal ? "\033[K" : "\n");
}

/* Starts logins as there is room, and gives up on hosts whose time ran out before `polled_ns`.
 * False if the round is over. */
static bool prepare_poll(struct wf_fleet *fleet, uint64_t polled_ns)
{
    size_t logins = 0, waiting = 0;
    for (size_t i = 0; i < fleet->count; i++) {
        struct host *host = &fleet->hosts[i];
        if ((host->state == LOGGING_IN || host->state == BUSY) && polled_ns > host->deadline_ns)
            lose(fleet, i, host->state == BUSY ? "it stopped answering" : "no answer in time", 0);
        if (host->state == UNSTARTED && logins < MAX_LOGINS)
            log_in(fleet, i);
        logins += host->state == LOGGING_IN;
        waiting += host->state < IDLE;
        fleet->polls[2 * i] = (struct pollfd){ host->line, POLLIN, 0 };
        fleet->polls[2 * i + 1] = (struct pollfd){ host->errors, POLLIN, 0 };
    }
    return waiting > 0;
}

void wf_fleet_run(struct wf_fleet *fleet, const struct wf_round *round)
{
    for (size_t i = 0; i < fleet->count; i++)
        if (fleet->hosts[i].state == IDLE)
            give_order(fleet, i, round);
    bool first = fleet->hosts[0].state == UNSTARTED, terminal = isatty(STDERR_FILENO);
    uint64_t progress_ns = first || terminal ? 0 : wf_now_ns() + REMINDER_MS * WF_MS;
    for (uint64_t polled_ns = 0; prepare_poll(fleet, polled_ns);) {
        show_progress(fleet, round->title, &progress_ns);
        polled_ns = wf_now_ns();
        poll(fleet->polls, 2 * fleet->count, TICK_MS);
        for (size_t i = 0; i < fleet->count; i++)
            attend(fleet, i, round);
    }
    if (terminal)
        fputs("\r\033[K", stderr);
}

bool wf_fleet_answers(const struct wf_fleet *fleet, size_t host)
{
    return fleet->hosts[host].state == IDLE;
}

void wf_fleet_destroy(struct wf_fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        close_once(&fleet->hosts[i].line);
    uint64_t end_ns = wf_now_ns() + FAREWELL_MS * WF_MS;
    for (size_t i = 0; i < fleet->count; i++) {
        uint64_t now_ns = wf_now_ns();
        hang_up(&fleet->hosts[i], (wf_max(end_ns, now_ns) - now_ns) / WF_MS);
        free(fleet->hosts[i].inbox.bytes.items);
    }
    free(fleet);
}
