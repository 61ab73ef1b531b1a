/* script.c: drawing a round from its seed. */
#include "script.h"

#include "rig/scenario.h"

#define FIRST_WINDOWS_STEP 1 /* after the registration */

#define NAME(name, text) text,
const char *const phase_names[] = { PHASES(NAME) }, *const fault_names[] = { FAULTS(NAME) };

/* 32 bits. */
static uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    uint64_t mixed = (*state ^ *state >> 32) * 0x9e3779b97f4a7c15U;
    return mixed >> 32;
}

static int below(uint64_t *random, int bound)
{
    return (int)(random_next(random) * (uint64_t)bound >> 32);
}

static struct step draw_step(const struct options *options, uint64_t *random, enum phase phase)
{
    /* Only these calls, and only large ones, work in the peers' windows. */
    bool direct = phase == WINDOWS;
    size_t most = options->max_bytes / sizeof(uint32_t) >> below(random, direct ? 3 : 14);
    struct step step = { .phase = phase };
    step.call = phase == TRANSFER ? RING : (enum call)below(random, direct ? BROADCAST : RING);
    step.count = most - random_next(random) % (most / 2 + 1);
    step.count = step.count < MAX_SEATS ? MAX_SEATS : step.count;
    step.salt = (uint32_t)random_next(random);
    return step;
}

static struct life draw_life(const struct options *options, uint64_t *random, bool last)
{
    static const enum phase phases[] = { STAGED,  STAGED,   STAGED,   WINDOWS, WINDOWS, WINDOWS,
                                         WINDOWS, TRANSFER, TRANSFER, SPLIT,   REGISTER };
    struct life life;
    for (int i = 0; i < STEPS; i++) {
        enum phase phase = phases[below(random, LENGTH(phases) - (last ? 2 : 0))];
        if (i <= FIRST_WINDOWS_STEP)
            phase = i == FIRST_WINDOWS_STEP ? WINDOWS : REGISTER;
        life.steps[i] = draw_step(options, random, phase);
    }
    life.by_consent = below(random, 2);
    life.revokes_first = below(random, 2);
    life.ends_by_abort = below(random, 2);
    return life;
}

/* Stalls and freezes cost a timeout each, and so are rarer. */
static struct fault draw_fault(const struct options *options, uint64_t *random, int seat)
{
    static const enum fault_kind kinds[] = { STALL,  FREEZE, PAUSE, PAUSE, REVOKE, REVOKE, REVOKE,
                                             REVOKE, ABORT,  ABORT, ABORT, ABORT,  ABORT,  KILL,
                                             KILL,   KILL,   KILL,  KILL,  KILL,   KILL };
    struct fault fault = { .kind = kinds[below(random, LENGTH(kinds))] };
    if (fault.kind == KILL && seat < LASTING_SEATS)
        fault.kind = ABORT;
    fault.point = below(random, 16) ? below(random, POINT(LIVES - 1, 0)) : 0;
    fault.delay_percent = below(random, 8) ? 1 + below(random, 100) : 0;
    if (options->drained && fault.kind != ABORT && fault.kind != REVOKE)
        fault.delay_percent = 0;
    fault.stop_ms =
        fault.kind == STALL ? (int)options->timeout_ms + below(random, 600) : below(random, 20);
    return fault;
}

static void shuffle(int *seats, int count, uint64_t *random)
{
    for (int i = 0; i < count; i++) {
        int other = below(random, i + 1), seat = seats[other];
        seats[other] = seats[i];
        seats[i] = seat;
    }
}

/* The hardest cases need two faults in one call, of which one holds a rank up. */
static void bunch_faults(struct script *script, const struct options *options, uint64_t *random,
                         int spared)
{
    int life = below(random, LIVES - 1);
    int point = POINT(life, below(random, 2) ? FIRST_WINDOWS_STEP : below(random, STEPS + 2));
    for (int rank = 0; rank < script->ranks; rank++) {
        struct fault *fault = &script->faults[script->seats[rank]];
        if (fault->kind == NONE && rank != spared && below(random, 2) && !options->drained) {
            fault->kind = PAUSE;
            fault->delay_percent = 1 + below(random, 100);
            fault->stop_ms = 20;
        }
        fault->point = point;
    }
}

/* One rank is always spared. */
static void draw_faults(struct script *script, const struct options *options, uint64_t *random)
{
    int spared = below(random, script->ranks);
    for (int left = 1 + below(random, 3); left > 0; left--) {
        int rank = below(random, 4) ? below(random, script->ranks) : 0;
        if (rank != spared)
            script->faults[script->seats[rank]] = draw_fault(options, random, script->seats[rank]);
    }
    if (below(random, 3) == 0)
        bunch_faults(script, options, random, spared);
    for (const struct fault *fault = script->faults; fault < script->faults + MAX_SEATS; fault++) {
        bool silences = fault->kind == STALL || fault->kind == FREEZE;
        script->short_peer_timeout |= silences;
        script->short_init_timeout |= fault->point == 0 && (silences || fault->kind == KILL);
    }
}

struct script script_make(const struct options *options, uint64_t seed)
{
    uint64_t random = seed * 0x9e3779b97f4a7c15U;
    struct script script = { .seed = seed };
    int seats = (int)options->seats;
    script.ranks = below(&random, 2) ? seats : 2 + below(&random, seats - 1);
    for (int rank = 0; rank < script.ranks; rank++)
        script.seats[rank] = rank;
    shuffle(script.seats, script.ranks, &random);
    script.maker = script.seats[below(&random, 2) ? 0 : below(&random, script.ranks)];
    script.blocking = below(&random, 2);
    script.small_staging = below(&random, 2);
    for (int life = 0; life < LIVES; life++)
        script.lives[life] = draw_life(options, &random, life == LIVES - 1);
    draw_faults(&script, options, &random);
    return script;
}
