/* judge.c: who may be blamed, who must get through, and what the survivors must agree on. */
#include "judge.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "board.h"

static struct {
    int rounds, results, errors, agreements, starved;
    int strikes[FAULT_COUNT][PHASE_COUNT];
} totals;

static const struct record *record_of(int seat)
{
    return &board->seats[seat].record;
}

/* The seats whose pids stand in `text`, and the first rank that it lists as missing from init. */
static unsigned named_in(const char *text)
{
    static const char missing[] = "missing: rank ";
    unsigned seats = 0;
    for (const char *at = text; (at = strstr(at, "pid ")); at++)
        for (int seat = 0; seat < board->script.ranks; seat++)
            seats |= strtol(at + 4, NULL, 10) == board->seats[seat].pid ? bit(seat) : 0;
    if ((text = strstr(text, missing)))
        seats |= bit(board->script.seats[strtoul(text + strlen(missing), NULL, 10) % MAX_SEATS]);
    return seats;
}

/* A timeout that is short enough for a test can also pass for a rank that just gets no core. */
static unsigned find_timed_out(void)
{
    const struct script *script = &board->script;
    unsigned seats = 0;
    for (int seat = 0; seat < script->ranks; seat++) {
        const struct record *record = record_of(seat);
        if (script->short_peer_timeout && record->given_up_on)
            seats |= bit(seat);
        for (const struct seen_error *it = record->seen; it < record->seen + record->errors; it++)
            if ((script->short_peer_timeout && strstr(it->text, "has not answered")) ||
                (script->short_init_timeout && strstr(it->text, "WEFT_INIT_TIMEOUT")))
                seats |= named_in(it->text);
    }
    return seats;
}

static unsigned struck_by(unsigned kinds)
{
    unsigned seats = 0;
    for (int seat = 0; seat < board->script.ranks; seat++)
        if (record_of(seat)->struck && kinds >> board->script.faults[seat].kind & 1)
            seats |= bit(seat);
    return seats;
}

static void check_errors(int seat, unsigned victims)
{
    const struct record *record = record_of(seat);
    for (const struct seen_error *it = record->seen; it < record->seen + record->errors; it++) {
        bool own = it->own_doing || strstr(it->text, "ranks have given up on");
        if (!own && !(named_in(it->text) & victims))
            fail("an error of seat %d names no victim: %s", seat, it->text);
        if (own ? it->code == ncclInternalError : it->code != ncclRemoteError)
            fail("an error of seat %d has the code %d: %s", seat, it->code, it->text);
    }
}

static void check_survivors(unsigned may_fail)
{
    const struct record *first = NULL;
    for (int seat = 0; seat < board->script.ranks; seat++) {
        const struct record *record = record_of(seat);
        if (record->left_behind & ~may_fail)
            fail("seat %d counts a sound rank as failed", seat);
        if (!record->finished && !(may_fail & bit(seat)))
            fail("seat %d did not get through", seat);
        if (!record->finished)
            continue;
        first = first ? first : record;
        if (record->agreements != first->agreements ||
            memcmp(record->failed, first->failed, sizeof first->failed) != 0)
            fail("the survivors disagree about who has failed");
    }
}

void judge_round(void)
{
    unsigned timed_out = find_timed_out(), gone = struck_by(1U << KILL | 1U << ABORT) | timed_out;
    unsigned victims = gone | struck_by(1U << REVOKE | 1U << STALL | 1U << FREEZE);
    for (int seat = 0; seat < board->script.ranks; seat++) {
        const struct record *record = record_of(seat);
        check_errors(seat, victims);
        gone |= record->joined ? 0 : bit(seat);
        totals.results += record->results;
        totals.errors += record->errors;
        totals.agreements += record->agreements;
        totals.strikes[board->script.faults[seat].kind][record->struck_in] += record->struck;
    }
    check_survivors(gone);
    totals.starved += (timed_out & ~struck_by(~0U)) != 0;
    totals.rounds++;
}

static void describe_seat(int rank, int seat)
{
    const struct record *record = record_of(seat);
    const struct fault *fault = &board->script.faults[seat];
    fprintf(stderr, "seat %d, first rank %d, pid %d: at point %d (%s)%s%s", seat, rank,
            board->seats[seat].pid, record->point, phase_names[record->phase],
            board->seats[seat].busy ? ", busy" : "", record->finished ? ", finished" : "");
    if (fault->kind != NONE)
        fprintf(stderr, "; %s after point %d, %s %s", fault_names[fault->kind], fault->point,
                record->struck ? "struck:" : "not yet",
                record->struck ? phase_names[record->struck_in] : "struck");
    for (int i = 0; i < record->agreements; i++)
        fprintf(stderr, "%s %#x", i ? "," : "; failed seats", record->failed[i]);
    fputc('\n', stderr);
    for (const struct seen_error *it = record->seen; it < record->seen + record->errors; it++)
        fprintf(stderr, "    %s gave %d: %s\n", phase_names[it->phase], it->code, it->text);
}

void judge_describe_round(void)
{
    const struct script *script = &board->script;
    fprintf(stderr, "the round of seed=%llu is %s, and seat %d makes its id\n",
            (unsigned long long)script->seed, script->blocking ? "blocking" : "non-blocking",
            script->maker);
    for (int rank = 0; rank < script->ranks; rank++)
        describe_seat(rank, script->seats[rank]);
}

void judge_print_totals(void)
{
    printf("%-8s", "");
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        printf("%10s", phase_names[phase]);
    for (int kind = KILL; kind < FAULT_COUNT; kind++) {
        printf("\n%-8s", fault_names[kind]);
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            printf("%10d", totals.strikes[kind][phase]);
    }
    printf("\n%d rounds: %d results, %d errors and %d agreements checked; in %d rounds a short "
           "timeout passed for a rank that was only slow\n",
           totals.rounds, totals.results, totals.errors, totals.agreements, totals.starved);
}
