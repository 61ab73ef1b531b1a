/* rank.c: one round as a rank plays it: init, and then lives with recoveries between them. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft.h>

#include "rank.h"
#include "rig/device.h"

static ncclComm_t made; /* A job in the background writes to it. */

static ncclComm_t take_made(void)
{
    return __atomic_exchange_n(&made, NULL, __ATOMIC_ACQUIRE);
}

/* Elsewhere the timeouts are out of reach, so that only a hang can pass them. */
static void set_timeout(const char *name, bool is_short)
{
    char text[32];
    snprintf(text, sizeof text, "%g", is_short ? 1e-3 * (double)board->options.timeout_ms : 1e5);
    setenv(name, text, 1);
}

static struct team first_team(void)
{
    struct team team = { .ranks = board->script.ranks };
    for (int rank = 0; rank < team.ranks; rank++)
        if ((team.seats[rank] = board->script.seats[rank]) == my_seat)
            team.rank = rank;
    return team;
}

static bool init(struct team *team)
{
    const struct script *script = &board->script;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = script->blocking;
    setenv("WEFT_STAGING_BYTES", script->small_staging ? "128K" : "", 1);
    set_timeout("WEFT_PEER_TIMEOUT", script->short_peer_timeout);
    set_timeout("WEFT_INIT_TIMEOUT", script->short_init_timeout);
    if (my_seat == script->maker) {
        OK(ncclGetUniqueId(&board->id));
        board->has_id = true;
    }
    while (!board->has_id)
        usleep(200);
    call_begin(INIT);
    ncclResult_t result =
        ncclCommInitRankConfig(&team->comm, team->ranks, board->id, team->rank, &config);
    set_timeout("WEFT_INIT_TIMEOUT", false);
    strike_aim(team->comm);
    my_record->joined = !strike_has_aborted() && call_end(team->comm, result);
    return my_record->joined;
}

/* Records the agreement that has just been reached. False if this rank has aborted meanwhile. */
static bool read_failed(const struct team *team, int *ranks, int *count, unsigned *seats)
{
    ncclResult_t result = weft_comm_failed_ranks(team->comm, ranks, MAX_SEATS, count);
    if (strike_has_aborted())
        return false;
    OK(result);
    *seats = 0;
    for (int i = 0; i < *count; i++)
        *seats |= bit(team->seats[ranks[i]]);
    CHECK(my_record->agreements < MAX_AGREEMENTS);
    my_record->failed[my_record->agreements++] = *seats;
    my_record->left_behind |= *seats;
    return true;
}

static bool shrink_by_consent(const struct team *team, unsigned *failed)
{
    int ranks[MAX_SEATS], count;
    my_record->point++;
    call_begin(CONSENT);
    return call_end(team->comm, weft_comm_shrink(team->comm, &made, NULL)) &&
           read_failed(team, ranks, &count, failed);
}

static bool meet(const struct team *team, int *ranks, int *count, unsigned *failed)
{
    call_begin(BARRIER);
    return call_end(team->comm, weft_comm_revoke_barrier(team->comm)) &&
           read_failed(team, ranks, count, failed);
}

/* After the barrier that follows an attempt. */
static bool all_have_shrunk(const struct team *team, unsigned failed, int attempt)
{
    bool all = true;
    for (const int *seat = team->seats; seat < team->seats + team->ranks; seat++) {
        int outcome = board->seats[*seat].record.shrunk[attempt];
        if (!outcome && !(failed & bit(*seat)))
            fail("a barrier ended that seat %d had not entered", *seat);
        all &= outcome > 0 || failed & bit(*seat);
    }
    return all;
}

/* A death can fail ncclCommShrink on some ranks only, so they compare notes on the board. */
static bool shrink_by_list(const struct team *team, unsigned *failed)
{
    int ranks[MAX_SEATS], count;
    if (!meet(team, ranks, &count, failed))
        return false;
    for (my_record->point++;;) {
        int attempt = my_record->agreements - 1;
        unsigned excluded = *failed;
        call_begin(SHRINK);
        bool good = call_end(
            team->comm, count ? ncclCommShrink(team->comm, ranks, count, &made, NULL, attempt % 2)
                              : ncclCommSplit(team->comm, 0, 0, &made, NULL));
        my_record->shrunk[attempt] = good ? 1 : -1;
        if (!meet(team, ranks, &count, failed))
            return false;
        if (all_have_shrunk(team, *failed, attempt) && *failed == excluded)
            return true;
        OK(ncclCommAbort(take_made()));
    }
}

/* The one known limit: a rank that was given up on inside a call between windows writes to them
 * when it wakes. Only then do the survivors do as the manual says, and take other memory. */
static bool may_write_late(unsigned failed)
{
    for (int seat = 0; seat < MAX_SEATS && board->script.short_peer_timeout; seat++) {
        const struct record *record = &board->seats[seat].record;
        enum fault_kind kind = record->struck ? board->script.faults[seat].kind : NONE;
        if (failed & bit(seat) && record->in_windows && kind != KILL && kind != ABORT)
            return true;
    }
    return false;
}

static void end_life(struct team *team, const struct life *life)
{
    strike_aim(NULL);
    ncclResult_t result = (life->ends_by_abort ? ncclCommAbort : ncclCommDestroy)(team->comm);
    CHECK(result == ncclSuccess || strike_has_aborted());
    team->comm = NULL;
    stream_wait(stream_of(0, 0));
}

static struct team team_without(const struct team *team, unsigned failed, ncclComm_t comm)
{
    struct team next = { .comm = comm };
    int rank, ranks;
    for (const int *seat = team->seats; seat < team->seats + team->ranks; seat++) {
        if (*seat == my_seat)
            next.rank = next.ranks;
        if (!(failed & bit(*seat)))
            next.seats[next.ranks++] = *seat;
    }
    OK(ncclCommUserRank(comm, &rank));
    OK(ncclCommCount(comm, &ranks));
    CHECK_EQUAL(rank, next.rank);
    CHECK_EQUAL(ranks, next.ranks);
    return next;
}

static bool recover(struct team *team, const struct life *life)
{
    unsigned failed;
    if (!(life->by_consent ? shrink_by_consent : shrink_by_list)(team, &failed))
        return false;
    struct team next = team_without(team, failed, take_made());
    end_life(team, life);
    my_record->in_windows = false;
    if (may_write_late(failed))
        steps_replace_windows();
    *team = next;
    strike_aim(team->comm);
    return true;
}

static void take_steps(const struct team *team, int life)
{
    const struct life *plan = &board->script.lives[life];
    bool good = true;
    for (int step = 0; good && step < STEPS && !strike_has_aborted(); step++) {
        my_record->point = POINT(life, step);
        good = step_run(team, &plan->steps[step]);
    }
    if (good)
        return;
    if (plan->revokes_first || device_is_gpu()) {
        ncclResult_t result = ncclCommRevoke(team->comm, NCCL_REVOKE_DEFAULT);
        CHECK(result == ncclSuccess || result == ncclInProgress || strike_has_cancelled());
    }
    steps_scribble();
}

void rank_play(void)
{
    const struct life *lives = board->script.lives;
    struct team team = first_team();
    int life = 0;
    steps_open();
    strike_prepare();
    for (bool in = init(&team); in && !strike_has_aborted(); life++) {
        take_steps(&team, life);
        my_record->point = POINT(life, STEPS);
        my_record->finished = life == LIVES - 1;
        in = !my_record->finished && !strike_has_aborted() && recover(&team, &lives[life]);
    }
    end_life(&team, &lives[LIVES - 1]);
    OK(ncclCommAbort(take_made()));
    strike_finish();
    steps_close();
}

/* A failed rendezvous waits a minute for those it has not heard from, to tell them why. */
void rank_join_late(void)
{
    struct team team = first_team();
    set_timeout("WEFT_INIT_TIMEOUT", true);
    if (ncclCommInitRank(&team.comm, team.ranks, board->id, team.rank) == ncclSuccess)
        fail("joined a communicator whose ranks have all gone");
}
