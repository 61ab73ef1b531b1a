/* unit/net.c: what net.h promises, between two processes that pass for different hosts. The
 * environment chooses the back end. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/control.h"
#include "net/diversion.h"
#include "net/net.h"
#include "pair.h"
#include "proto/atomic.h"

#define FLAG_AT 1024 /* the first offset that a put may have */
#define DATA_AT 4096
#define SEGMENT_BYTES WF_MIB
#define GUARD_BYTES 4096

static struct wf_net *net;
static char *segment;

static void start(void)
{
    struct wf_error err;
    pair_start();
    segment = mmap(NULL, SEGMENT_BYTES + GUARD_BYTES, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct wf_net_request request = { .session = session,
                                      .settings = &settings,
                                      .rank = rank,
                                      .ranks = 2,
                                      .segment = segment,
                                      .first_offset = FLAG_AT,
                                      .segment_bytes = SEGMENT_BYTES,
                                      .backlog_bytes = SEGMENT_BYTES };
    MUST(wf_net_create(&request, &net, &err));
}

static void finish(void)
{
    struct wf_error err;
    MUST(wf_session_agree(session, WF_OK, "finishing", &err));
    wf_net_destroy(net);
    pair_finish();
}

static void drive(uint64_t since_ns)
{
    bool moved = wf_net_flush(net);
    if (!wf_net_receive(net) && !moved)
        wf_net_sleep(net, WF_MS);
    EXPECT(wf_now_ns() - since_ns < PATIENCE_NS, "rank %d waits in vain", rank);
}

static void raise_flag(uint64_t value)
{
    wf_net_put(net, peer, FLAG_AT, &value, sizeof value);
    for (uint64_t since_ns = wf_now_ns(); wf_net_is_sending(net, peer);)
        drive(since_ns);
}

static void await_flag(uint64_t value)
{
    for (uint64_t since_ns = wf_now_ns(); wf_load_acquire((uint64_t *)(segment + FLAG_AT)) < value;)
        drive(since_ns);
}

CASE(a_flag_lands_after_all_puts_before_it)
{
    enum { HALF = (SEGMENT_BYTES - DATA_AT) / 2 };
    start();
    char *data = segment + DATA_AT + HALF;
    for (uint64_t round = 1; round <= 60; round++) {
        size_t bytes = 1 + case_random() % (HALF >> round % 12), cuts = case_random();
        for (size_t i = 0; i < bytes; i++)
            data[i] = (char)(i * round + i / 251);
        if (round % 2 != (uint64_t)rank) {
            await_flag(round);
            EXPECT(!memcmp(segment + DATA_AT, data, bytes), "round %d", (int)round);
            continue;
        }
        for (size_t at = 0, piece; at < bytes; at += piece, cuts /= 3) {
            piece = cuts % 5 ? 1 + cuts % (bytes - at) : bytes - at;
            (cuts % 2 ? wf_net_put : wf_net_lend)(net, peer, DATA_AT + at, data + at, piece);
        }
        raise_flag(round);
        if (round < 60) /* What was lent stays until the peer has seen the flag. */
            await_flag(round + 1);
    }
    finish();
}

CASE(a_whole_backlog_can_be_put_before_any_of_it_is_flushed)
{
    enum { PIECE = 1000, PIECES = 900 };
    char piece[PIECE];
    start();
    for (uint64_t i = 1; i <= PIECES && rank == 0; i++) {
        wf_net_put(net, peer, DATA_AT + i * PIECE, memset(piece, (int)i, PIECE), PIECE);
        wf_net_put(net, peer, FLAG_AT, &i, sizeof i);
    }
    if (rank == 0)
        raise_flag(PIECES);
    for (uint64_t i = 1; i <= PIECES && rank == 1; i++) {
        await_flag(i);
        EXPECT(!memcmp(segment + DATA_AT + i * PIECE, memset(piece, (int)i, PIECE), PIECE),
               "piece %d", (int)i);
    }
    finish();
}

/* Rank 0 puts one message, which rank 1 has diverted to `to` before, and may have cancelled. */
static size_t pass_diverted(uint64_t round, const char *data, char *to, size_t bytes, bool cancels)
{
    if (rank == 0) {
        await_flag(round);
        wf_net_put(net, peer, DATA_AT, data, bytes);
        raise_flag(round);
        return bytes;
    }
    wf_net_divert(net, peer, segment + DATA_AT, to, bytes);
    if (cancels)
        wf_net_cancel_diversions(net);
    raise_flag(round);
    await_flag(round);
    return wf_net_end_diversion(net, peer, segment + DATA_AT, bytes);
}

CASE(a_diverted_put_lands_once_and_a_cancelled_diversion_gets_nothing)
{
    enum { MOST = 300000, UNTOUCHED = 0xff };
    static char data[MOST + 64], to[MOST + 1], untouched[MOST + 1];
    memset(untouched, UNTOUCHED, sizeof untouched);
    start();
    for (uint64_t round = 1; round <= 20; round++) {
        size_t bytes = MOST / 2 + case_random() % (MOST / 2), shift = case_random() % 64;
        bool cancels = round % 4 == 0;
        for (size_t i = 0; i < bytes; i++)
            data[shift + i] = (char)((i * round + i / 251) % UNTOUCHED);
        memset(to, UNTOUCHED, sizeof to);
        size_t kept = pass_diverted(round, data + shift, to, bytes, cancels);
        if (rank == 0)
            continue;
        bool diverts = !cancels && !strcmp(wf_net_name(net), "TCP");
        EXPECT(diverts || kept == bytes, "round %d was diverted", (int)round);
        EXPECT(!diverts || kept < bytes, "round %d was not diverted", (int)round);
        EXPECT(!memcmp(segment + DATA_AT, data + shift, kept) &&
                   !memcmp(to + kept, data + shift + kept, bytes - kept),
               "round %d is wrong", (int)round);
        EXPECT(!memcmp(to, untouched, kept) && !memcmp(to + bytes, untouched, sizeof to - bytes),
               "round %d wrote too much", (int)round);
    }
    finish();
}

CASE(puts_go_on_beside_a_forked_child)
{
    char piece[8000];
    start();
    pid_t idler = fork();
    if (idler == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
    }
    wf_net_put(net, peer, DATA_AT, memset(piece, 1 + rank, sizeof piece), sizeof piece);
    raise_flag(1);
    await_flag(1);
    EXPECT(!memcmp(segment + DATA_AT, memset(piece, 1 + peer, sizeof piece), sizeof piece), "lost");
    EXPECT(idler > 0 && kill(idler, SIGKILL) == 0 && waitpid(idler, NULL, 0) == idler, "no child");
    finish();
}

static bool is_cut(void)
{
    wf_control_lock();
    struct wf_path path = wf_net_inspect(net, peer);
    wf_control_unlock();
    return path.cut_ns && path.why && strstr(path.why->what, "outside");
}

/* The put straddles `edge`. The case's argument may give its size. */
static void check_refusal(uint64_t edge)
{
    static const char zeros[2 * GUARD_BYTES];
    char ones[2 * FLAG_AT];
    size_t bytes = *case_argument() ? strtoul(case_argument(), NULL, 10) : 256;
    memset(ones, 1, sizeof ones);
    start();
    if (rank == 0) {
        wf_net_put(net, peer, edge - bytes / 2, ones, bytes);
        wf_net_put(net, peer, FLAG_AT, ones, sizeof(uint64_t));
    }
    for (uint64_t since_ns = wf_now_ns(); (rank == 1 || wf_net_is_sending(net, peer)) && !is_cut();)
        drive(since_ns);
    EXPECT(!memcmp(segment, zeros, sizeof zeros), "the front or the flag is written");
    EXPECT(!memcmp(segment + SEGMENT_BYTES - GUARD_BYTES, zeros, sizeof zeros), "the end is");
    finish();
}

CASE(a_put_that_reaches_past_the_segment_is_refused)
{
    check_refusal(SEGMENT_BYTES);
}

CASE(a_put_into_the_front_is_refused)
{
    check_refusal(FLAG_AT);
}

/* A wait asks once for each thing that it lacks, and looks at its segment only afterwards. */
CASE(what_lands_during_a_question_about_a_lost_peer_counts_until_the_next_poll)
{
    struct wf_error err;
    start();
    if (rank == 0) {
        raise_flag(1);
        wf_control_lock();
        wf_net_hang_up(net);
        wf_control_unlock();
    }
    uint64_t since_ns = wf_now_ns();
    while (rank == 1 && !wf_load_acquire((uint64_t *)(segment + FLAG_AT))) {
        wf_net_may_deliver(net, peer);
        usleep(5000); /* A back end's own thread does the answering. */
        EXPECT(wf_now_ns() - since_ns < PATIENCE_NS, "the flag does not land");
    }
    MUST(wf_session_agree(session, WF_OK, "hanging up", &err));
    for (int question = 0; rank == 1 && question < 10; question++)
        EXPECT(wf_net_may_deliver(net, peer), "question %d overlooks the flag", question);
    while (rank == 1 && wf_net_may_deliver(net, peer))
        drive(since_ns);
    finish();
}
