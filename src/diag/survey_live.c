/* diag/survey_live.c: asking status sockets side by side. */
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc_stat.h"
#include "diag/referral.h"
#include "diag/survey.h"

#define LISTENING 0x10000 /* in the flags of /proc/net/unix */
#define READ_BYTES (16 * WF_KIB)
#define TRIES 3       /* A process that is ending, or has too many visitors, hangs up early. */
#define FAR_VISITS 32 /* at a time */
#define SHORTEST_NS (250 * WF_MS) /* for a referral, once others have used up the time */

struct visit {
    uint64_t tail, deadline_ns;
    int fd, pid, tries;
    bool done;
    WF_ARRAY(char) text;
};

struct round {
    struct wf_survey *survey;
    const struct wf_survey_rules *rules;
    WF_ARRAY(struct visit) visits;
    struct pollfd *polls; /* of the open visits, and then of the asker */
    size_t open;
    bool far; /* the visits are to other hosts */
    struct wf_error *err;
};

socklen_t wf_status_socket_name(const char *prefix, uint64_t tail, struct sockaddr_un *out)
{
    *out = (struct sockaddr_un){ .sun_family = AF_UNIX };
    int length =
        snprintf(out->sun_path + 1, sizeof out->sun_path - 1, "%s%016" PRIx64, prefix, tail);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int wf_descriptor_limit(void)
{
    struct rlimit limit = { 0 };
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)wf_min(limit.rlim_cur, INT_MAX);
}

/* The fields are: Num RefCount Protocol Flags Type St Inode Path. */
static bool parse_listener(const char *line, uint64_t *tail)
{
    static const char mark[] = " @" WF_STATUS_PREFIX;
    const char *name = strstr(line, mark);
    char flags[16];
    if (!name || sscanf(line, "%*s %*s %*s %15s", flags) != 1)
        return false;
    name += strlen(mark);
    *tail = strtoull(name, NULL, 16);
    return strtoul(flags, NULL, 16) & LISTENING && strspn(name, "0123456789abcdef") == 16 &&
           name[16] == '\n';
}

static enum wf_cause add_visit(struct round *round, uint64_t tail)
{
    for (size_t i = 0; i < round->visits.count; i++)
        if (round->visits.items[i].tail == tail) /* Lines can repeat while sockets come and go. */
            return WF_OK;
    if (!WF_ARRAY_RESERVE(round->visits, 1))
        return wf_fail_memory(round->err, "a survey");
    round->visits.items[round->visits.count++] = (struct visit){ .tail = tail, .fd = -1 };
    return WF_OK;
}

static enum wf_cause find_listeners(struct round *round)
{
    FILE *table = fopen("/proc/net/unix", "re");
    if (!table)
        return wf_fail_errno(round->err, "cannot read /proc/net/unix");
    enum wf_cause cause = WF_OK;
    uint64_t tail;
    for (char line[256]; cause == WF_OK && fgets(line, sizeof line, table);)
        if (parse_listener(line, &tail))
            cause = add_visit(round, tail);
    fclose(table);
    return cause;
}

static void hang_up(struct round *round, struct visit *visit, bool done)
{
    shutdown(visit->fd, SHUT_RDWR);
    close(visit->fd);
    free(visit->text.items);
    *visit = (struct visit){ visit->tail, visit->deadline_ns, -1, visit->pid, visit->tries, done,
                             { 0 } };
    round->open--;
}

static enum wf_cause give_up(struct round *round, struct visit *visit)
{
    hang_up(round, visit, true);
    if (round->far) /* The ranks that wait for it can tell more. */
        return WF_OK;
    char state = wf_proc_stat_read(visit->pid).state;
    struct wf_gap gap = { .pid = visit->pid,
                          .silent = true,
                          .stopped = state == 'T' || state == 't' };
    snprintf(gap.why, sizeof gap.why, "it %sdoes not answer", gap.stopped ? "is stopped and " : "");
    return wf_survey_add_gap(round->survey, &gap, round->err);
}

static enum wf_cause call(struct round *round, struct visit *visit, int fd)
{
    struct sockaddr_un name;
    socklen_t name_bytes = wf_status_socket_name(WF_STATUS_PREFIX, visit->tail, &name);
    struct ucred peer;
    socklen_t peer_bytes = sizeof peer;
    visit->fd = fd;
    round->open++;
    if (visit->tries++ == 0)
        visit->deadline_ns = wf_now_ns() + round->rules->timeout_ns;
    int refusal = connect(fd, (struct sockaddr *)&name, name_bytes) == 0 ? 0 : errno;
    if (refusal == EAGAIN) /* Its backlog is full of earlier surveys. */
        return give_up(round, visit);
    if (refusal || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) != 0 ||
        (peer.uid != geteuid() && !round->rules->other_users))
        hang_up(round, visit, true);
    else
        visit->pid = peer.pid;
    return WF_OK;
}

/* Goes on for as long as that leaves the program a quarter of its descriptors. */
static enum wf_cause start_visits(struct round *round)
{
    int limit = wf_descriptor_limit();
    for (size_t i = 0; i < round->visits.count; i++) {
        struct visit *visit = &round->visits.items[i];
        if (visit->done || visit->fd >= 0)
            continue;
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0)
            return round->open ? WF_OK : wf_fail_errno(round->err, "cannot open a socket");
        if (round->open && fd >= limit - (int)wf_max((uint64_t)limit / 4, WF_SPARE_DESCRIPTORS)) {
            close(fd);
            break;
        }
        WF_TRY(call(round, visit, fd));
    }
    return WF_OK;
}

static enum wf_cause take_answer(struct round *round, struct visit *visit)
{
    struct wf_json_document document;
    struct wf_error why;
    bool whole = wf_json_read(&document, visit->text.items, visit->text.count, &why) == WF_OK;
    bool good = whole && wf_survey_add(round->survey, &document, visit->pid, &why) == WF_OK;
    struct wf_reply *reply =
        good ? &round->survey->replies.items[round->survey->replies.count - 1] : NULL;
    if (reply)
        reply->tail = visit->tail;
    if (reply && round->far)
        wf_referral_translate(&reply->reports);
    if (visit->text.count == 0)
        wf_fail(&why, WF_REMOTE, WF_THIS_RANK, NULL, "it hangs up without an answer");
    hang_up(round, visit, whole || visit->tries == TRIES || visit->text.count > WF_JSON_MAX_BYTES);
    if (good || !visit->done || round->far)
        return WF_OK;
    struct wf_gap gap = { .pid = visit->pid };
    wf_error_text(&why, gap.why);
    return wf_survey_add_gap(round->survey, &gap, round->err);
}

static enum wf_cause listen_to(struct round *round, struct visit *visit)
{
    while (visit->text.count <= WF_JSON_MAX_BYTES) {
        if (!WF_ARRAY_RESERVE(visit->text, READ_BYTES))
            return wf_fail_memory(round->err, "a process's reports");
        ssize_t got =
            recv(visit->fd, visit->text.items + visit->text.count, READ_BYTES, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return WF_OK;
        if (got <= 0)
            break;
        visit->text.count += (size_t)got;
    }
    return take_answer(round, visit);
}

/* A visit is late only if it was so when poll found nothing to read, so that the time spent on
 * other answers does not count against it. */
static enum wf_cause serve_visits(struct round *round)
{
    uint64_t now_ns = wf_now_ns(), first_ns = UINT64_MAX;
    size_t count = 0;
    for (size_t i = 0; i < round->visits.count; i++) {
        const struct visit *visit = &round->visits.items[i];
        if (visit->fd >= 0) {
            round->polls[count++] = (struct pollfd){ visit->fd, POLLIN, 0 };
            first_ns = wf_min(first_ns, wf_max(visit->deadline_ns, now_ns));
        }
    }
    round->polls[count] = (struct pollfd){ round->rules->asker, 0, 0 };
    if (poll(round->polls, count + 1, (int)wf_div_up(first_ns - now_ns, WF_MS)) < 0)
        return errno == EINTR ? WF_OK : wf_fail_errno(round->err, "cannot wait for answers");
    if (round->polls[count].revents)
        return wf_fail(round->err, WF_REMOTE, WF_THIS_RANK, NULL, "the visitor has left");
    count = 0;
    for (size_t i = 0; i < round->visits.count; i++) {
        struct visit *visit = &round->visits.items[i];
        if (visit->fd >= 0 && round->polls[count++].revents)
            WF_TRY(listen_to(round, visit));
        else if (visit->fd >= 0 && now_ns >= visit->deadline_ns)
            WF_TRY(give_up(round, visit));
    }
    return WF_OK;
}

static enum wf_cause finish_far_visits(struct round *round)
{
    while (round->open > 0)
        WF_TRY(serve_visits(round));
    round->visits.count = 0;
    return WF_OK;
}

/* Takes over `referrer`. */
static enum wf_cause follow_referrals(struct round *round, int referrer, uint64_t timeout_ns)
{
    struct pollfd polls[2] = { { referrer, POLLIN, 0 }, { round->rules->asker, 0, 0 } };
    int wait_ms = (int)((timeout_ns + SHORTEST_NS) / WF_MS), fd;
    char byte;
    enum wf_cause cause = WF_OK;
    for (int count = 0; cause == WF_OK && count < WF_MAX_RANKS && poll(polls, 2, wait_ms) > 0 &&
                        wf_socket_receive(referrer, &byte, 1, &fd) > 0 && fd >= 0;
         count++) {
        round->visits.items[round->visits.count++] = (struct visit){
            .deadline_ns = wf_now_ns() + round->rules->timeout_ns, .fd = fd, .tries = TRIES
        };
        if (++round->open == FAR_VISITS)
            cause = finish_far_visits(round);
    }
    close(referrer);
    return cause == WF_OK ? finish_far_visits(round) : cause;
}

static bool contains(const uint64_t *comms, size_t count, uint64_t comm)
{
    while (count > 0 && comms[count - 1] != comm)
        count--;
    return count > 0;
}

/* Once for each communicator that lacks some reports. */
static enum wf_cause visit_other_hosts(struct round *round)
{
    const struct wf_survey *survey = round->survey;
    WF_ARRAY(uint64_t) done = { 0 };
    uint64_t deadline_ns = wf_now_ns() + round->rules->timeout_ns;
    enum wf_cause cause = WF_OK;
    round->far = true;
    round->visits.count = 0;
    for (size_t i = 0, near = survey->replies.count; i < near; i++)
        for (size_t j = 0; cause == WF_OK && j < survey->replies.items[i].reports.ranks.count;
             j++) {
            const struct wf_report *report = &survey->replies.items[i].reports.ranks.items[j];
            struct wf_referral_request request;
            bool asked = true;
            if (report->state == WF_RANK_JOINING || contains(done.items, done.count, report->comm))
                continue;
            if (wf_referral_prepare(survey, report, &request)) {
                request.timeout_ns =
                    wf_max(deadline_ns - wf_min(wf_now_ns(), deadline_ns), SHORTEST_NS);
                int fd = wf_referral_ask(&survey->replies.items[i], &request);
                asked = fd >= 0;
                cause = asked ? follow_referrals(round, fd, request.timeout_ns) : WF_OK;
            }
            if (asked && WF_ARRAY_RESERVE(done, 1))
                done.items[done.count++] = request.comm;
        }
    free(done.items);
    return cause;
}

static enum wf_cause run_round(struct round *round)
{
    WF_TRY(find_listeners(round));
    round->polls = calloc(round->visits.count + FAR_VISITS + 1, sizeof *round->polls);
    if (!round->polls || !WF_ARRAY_RESERVE(round->visits, FAR_VISITS))
        return wf_fail_memory(round->err, "a survey");
    for (;;) {
        WF_TRY(start_visits(round));
        if (round->open == 0)
            return visit_other_hosts(round);
        WF_TRY(serve_visits(round));
    }
}

enum wf_cause wf_survey_live(struct wf_survey *survey, const struct wf_survey_rules *rules,
                             struct wf_error *err)
{
    struct round round = { .survey = survey, .rules = rules, .err = err };
    survey->live = true;
    enum wf_cause cause = run_round(&round);
    for (size_t i = 0; i < round.visits.count; i++)
        if (round.visits.items[i].fd >= 0)
            hang_up(&round, &round.visits.items[i], true);
    free(round.visits.items);
    free(round.polls);
    return cause;
}
