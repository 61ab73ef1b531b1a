/* doctor/trial.c: a verified all-reduce, and timed sends to both neighbours. */
#include "doctor/trial.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "bench/library.h"
#include "node/check.h"
#include "node/tree.h"
#include "preload.h"

#define LEAST_BYTES (32 * WF_KIB)
#define MOST_BYTES (2 * WF_MIB)
#define LONG_PASS_NS (40 * WF_MS) /* after which passes grow no more */
#define FIRST_TRY_NS (10 * WF_MS)
#define RETRY_NS (400 * WF_MS)
#define LAST_WORDS_BYTES 400

/* Slow links are timed again one at a time: at most so many, and until so many have stayed slow. */
#define RETRIES 64
#define CONFIRMED 8

struct rank {
    struct wf_trial *trial;
    struct wf_library library;
    ncclComm_t comm;
    uint32_t words[MOST_BYTES / sizeof(uint32_t)];
    int rates[2 * WF_TRIAL_RANKS], sorted[2 * WF_TRIAL_RANKS];
};

#define CALL(function, ...) WF_NCCL(err, &self->library, function, (__VA_ARGS__))
#define SEND(data, bytes, peer) CALL(ncclSend, data, bytes, ncclUint8, peer, self->comm, NULL)
#define RECEIVE(data, bytes, peer) CALL(ncclRecv, data, bytes, ncclUint8, peer, self->comm, NULL)

static int ascending(const void *left, const void *right)
{
    int a = *(const int *)left, b = *(const int *)right;
    return (a > b) - (a < b);
}

int wf_usual_rate(int *rates, size_t count)
{
    qsort(rates, count, sizeof *rates, ascending);
    return count ? rates[count * 3 / 4] : 0;
}

static void set_environment(const struct wf_trial *trial)
{
    char seconds[16], ports[32] = "";
    snprintf(seconds, sizeof seconds, "%d", trial->timeout_s);
    if (trial->first_port)
        snprintf(ports, sizeof ports, "%d-%d", trial->first_port, trial->last_port);
    const char *const values[][2] = {
        { "WEFT_DEVICE", "cpu" },         { "WEFT_COMM_BLOCKING", "1" },
        { "WEFT_RAS_ENABLE", "0" },       { "WEFT_DUMP_DIR", "" },
        { "WEFT_COMM_ID", "" },           { "NCCL_COMM_ID", "" },
        { "WEFT_INIT_TIMEOUT", seconds }, { "WEFT_PEER_TIMEOUT", seconds },
        { "WEFT_TIMEOUT", seconds },      { "WEFT_SOCKET_IFNAME", trial->interfaces },
        { "WEFT_PORT_RANGE", ports },
    };
    for (size_t i = 0; i < WF_LENGTH(values); i++)
        setenv(values[i][0], values[i][1], 1);
}

static enum wf_cause sum(struct rank *self, struct wf_error *err)
{
    const uint32_t count = WF_TRIAL_BYTES / sizeof(uint32_t), ranks = (uint32_t)self->trial->ranks;
    for (uint32_t i = 0; i < count; i++)
        self->words[i] = (i + 1) * 0x9e3779b1u * ((uint32_t)self->trial->rank + 1);
    WF_TRY(CALL(ncclAllReduce, self->words, self->words, count, ncclUint32, ncclSum, self->comm,
                NULL));
    for (uint32_t i = 0; i < count; i++)
        if (self->words[i] != (i + 1) * 0x9e3779b1u * (ranks * (ranks + 1) / 2))
            return wf_fail(err, WF_REMOTE, WF_THIS_RANK, NULL, "a sum is wrong (element %u)", i);
    return WF_OK;
}

static enum wf_cause send_pass(struct rank *self, int to, uint64_t bytes, uint64_t *took_ns,
                               struct wf_error *err)
{
    char answer;
    WF_TRY(SEND(&bytes, sizeof bytes, to));
    WF_TRY(RECEIVE(&answer, 1, to));
    uint64_t start_ns = wf_now_ns();
    WF_TRY(SEND(self->words, bytes, to));
    WF_TRY(RECEIVE(&answer, 1, to));
    *took_ns = wf_now_ns() - start_ns + 1;
    return WF_OK;
}

/* The best pass of full length counts: a shaper lets short ones through, and a busy host spoils
 * some. A retry ends as soon as it reaches its `goal`. A size of 0 tells the receiver of the end.
 */
static enum wf_cause send_passes(struct rank *self, int way, int to, int goal, struct wf_error *err)
{
    uint64_t bytes = LEAST_BYTES, took_ns = 0;
    uint64_t end_ns = wf_now_ns() + (goal ? RETRY_NS : FIRST_TRY_NS);
    int *best = &self->trial->megabits[way];
    for (bool over = false; !over;) {
        WF_TRY(send_pass(self, to, bytes, &took_ns, err));
        if (bytes == MOST_BYTES || took_ns >= LONG_PASS_NS) {
            *best = (int)wf_max(*best, wf_min(wf_div_up(bytes * 8000, took_ns), INT32_MAX));
            over = wf_now_ns() > end_ns || (goal && *best >= goal);
        } else {
            bytes *= 4;
        }
    }
    bytes = 0;
    return SEND(&bytes, sizeof bytes, to);
}

static enum wf_cause receive_passes(struct rank *self, int from, struct wf_error *err)
{
    for (uint64_t bytes = 0;;) {
        WF_TRY(RECEIVE(&bytes, sizeof bytes, from));
        if (bytes == 0 || bytes > MOST_BYTES)
            return WF_OK;
        WF_TRY(SEND("", 1, from));
        WF_TRY(RECEIVE(self->words, bytes, from));
        WF_TRY(SEND("", 1, from));
    }
}

/* Does this rank's part, if it has one. */
static enum wf_cause time_link(struct rank *self, int from, int way, int goal, struct wf_error *err)
{
    struct wf_trial *trial = self->trial;
    int to = (from + (way ? trial->ranks - 1 : 1)) % trial->ranks;
    if (trial->rank != from)
        return trial->rank == to ? receive_passes(self, from, err) : WF_OK;
    return send_passes(self, way, to, goal, err);
}

static enum wf_cause share_rates(struct rank *self, struct wf_error *err)
{
    return CALL(ncclAllGather, self->trial->megabits, self->rates, 2, ncclInt, self->comm, NULL);
}

/* All ranks go through the links in one order, so they cannot wait in a cycle. */
static enum wf_cause time_links(struct rank *self, struct wf_error *err)
{
    int ranks = self->trial->ranks;
    for (int turn = 0; turn < 4; turn++)
        for (int from = turn % 2; from < ranks; from += 2)
            WF_TRY(time_link(self, from, turn / 2, 0, err));
    WF_TRY(share_rates(self, err));
    memcpy(self->sorted, self->rates, sizeof self->sorted);
    int slow = wf_usual_rate(self->sorted, 2 * (size_t)ranks) / WF_SLOW_FACTOR;
    for (int i = 0, retries = 0, confirmed = 0;
         i < 2 * ranks && retries < RETRIES && confirmed < CONFIRMED; i++) {
        if (self->rates[i] >= slow)
            continue;
        retries++;
        WF_TRY(time_link(self, i / 2, i % 2, 2 * slow, err));
        WF_TRY(share_rates(self, err));
        confirmed += self->rates[i] < slow;
    }
    return WF_OK;
}

static enum wf_cause take_part(struct rank *self, struct wf_error *err)
{
    struct wf_trial *trial = self->trial;
    if (trial->rank == 0)
        WF_TRY(CALL(ncclGetUniqueId, &trial->id));
    atomic_store_explicit(&trial->has_id, true, memory_order_release); /* The agent acquires. */
    WF_TRY(CALL(ncclCommInitRank, &self->comm, trial->ranks, trial->id, trial->rank));
    WF_TRY(sum(self, err));
    WF_TRY(time_links(self, err));
    return CALL(ncclCommDestroy, self->comm);
}

void wf_trial_run(void *data)
{
    static struct rank self;
    static char path[PATH_MAX];
    struct wf_trial *trial = self.trial = data;
    struct wf_error *err = &trial->error;
    if (trial->log >= 0)
        dup2(trial->log, STDERR_FILENO);
    set_environment(trial);
    if (wf_preload_find(path, err) == WF_OK && wf_library_open(&self.library, path, err) == WF_OK) {
        trial->outcome = WF_TRIAL_FAILED;
        if (take_part(&self, err) == WF_OK)
            trial->outcome = WF_TRIAL_GOOD;
        else if (err->cause == WF_SYSTEM && self.library.ncclGetLastError) /* That is shorter. */
            snprintf(err->what, sizeof err->what, "%s", self.library.ncclGetLastError(NULL));
    }
    atomic_store_explicit(&trial->has_id, true, memory_order_release);
    if (trial->outcome == WF_TRIAL_FAILED)
        sleep(1); /* Or the others might hear of its exit before they hear why. */
}

/* On one line, and as much of the end as fits once it is escaped. */
static void read_last_words(int log, char words[LAST_WORDS_BYTES])
{
    char escaped[4 * LAST_WORDS_BYTES + 1] = "", *text = wf_tree_tail(log, LAST_WORDS_BYTES);
    for (char *line, *rest = text; rest && (line = strtok_r(rest, "\r\n", &rest));) {
        wf_text_append(escaped, sizeof escaped, "%s", *escaped ? " | " : "");
        wf_text_escape(escaped + strlen(escaped), sizeof escaped - strlen(escaped), line);
    }
    size_t length = strlen(escaped), kept = wf_min(length, LAST_WORDS_BYTES - 1);
    memcpy(words, escaped + length - kept, kept + 1);
    free(text);
}

void wf_trial_conclude(struct wf_trial *trial, const struct wf_probe *probe)
{
    char how[96], words[LAST_WORDS_BYTES];
    if (trial->error.cause != WF_OK ||
        (trial->outcome == WF_TRIAL_GOOD && probe->ending == WF_FINISHED && probe->status == 0))
        return;
    if (probe->ending == WF_NOT_RUN)
        snprintf(how, sizeof how, "could not be started");
    else if (probe->ending == WF_FROZE)
        snprintf(how, sizeof how, "did not end in %d s",
                 (int)(WF_TRIAL_LIMIT_MS(trial->timeout_s) / 1000));
    else if (probe->ending == WF_CRASHED)
        snprintf(how, sizeof how, "was ended by signal %d, %s", probe->status - 128,
                 strsignal(probe->status - 128));
    else
        snprintf(how, sizeof how, "exited with status %d", probe->status);
    read_last_words(trial->log, words);
    trial->outcome = WF_TRIAL_FAILED;
    wf_fail(&trial->error, WF_SYSTEM, WF_THIS_RANK, NULL, "the library's process %s%s%s%s", how,
            *words ? " (its stderr ends: " : "", words, *words ? ")" : "");
}
