/* unit/beat.c: marching in beats. Slots are plain memory, so TSan checks the counts' ordering. */
#include "proto/beat.h"

#include <inttypes.h>

#include "cases.h"
#include "plan/plan.h"
#include "team.h"

#define CALLS 300

/* The same on every rank. */
static uint64_t draw(uint64_t call, uint64_t field, uint64_t limit)
{
    uint64_t bits = team_word(0, 0, call, field);
    return ((bits ^ bits >> 29) * 0xbf58476d1ce4e5b9 >> 32) % limit;
}

/* Only the fields that place messages. */
static struct wf_plan plan_of(const struct wf_mesh *mesh, uint64_t call)
{
    uint64_t hops = 1 + draw(call, 0, WF_MAX_PHASES - 1);
    uint64_t words = mesh->layout.rings[WF_COLLECTIVE_TRAFFIC].slot_bytes / hops / sizeof(uint64_t);
    return (struct wf_plan){ .piece_bytes = (1 + draw(call, 1, words)) * sizeof(uint64_t),
                             .rounds = 1 + draw(call, 2, 2 * (uint64_t)WF_BEAT_SLOTS),
                             .hops = (uint8_t)hops,
                             .slack = (uint8_t)(1 + draw(call, 3, WF_MAX_SLACK)) };
}

static bool may_start(const struct wf_mesh *mesh, uint64_t beat, unsigned slack)
{
    for (int peer = 0; peer < TEAM_RANKS; peer++)
        if (peer != mesh->rank &&
            wf_load_acquire(wf_beats_finished(mesh, mesh->rank, peer, TEAM_CHANNEL)) <
                wf_beat_needs(beat, slack))
            return false;
    return true;
}

static void announce(const struct wf_mesh *mesh, uint64_t finished)
{
    wf_publish_begin();
    for (int peer = 0; peer < TEAM_RANKS; peer++)
        if (peer != mesh->rank)
            wf_publish(wf_beats_finished(mesh, peer, mesh->rank, TEAM_CHANNEL), finished);
}

/* Writes the message of `lag` in `beat` if this rank is its writer, and otherwise checks it. */
static void pass(const struct wf_mesh *mesh, const struct wf_plan *plan, int writer, int reader,
                 unsigned lag, uint64_t beat)
{
    uint64_t *words =
        (uint64_t *)(wf_beat_slots(mesh, reader, writer, TEAM_CHANNEL) +
                     wf_beat_slot_offset(mesh, beat) + wf_plan_message_offset(plan, lag));
    for (uint64_t i = 0; i < plan->piece_bytes / sizeof *words; i++) {
        uint64_t word = team_word(writer, reader, beat * WF_MAX_PHASES + lag, i);
        if (writer == mesh->rank)
            words[i] = word;
        else
            EXPECT(words[i] == word, "lag %u of beat %" PRIu64 ", from rank %d", lag, beat, writer);
    }
}

static void run_beat(const struct wf_mesh *mesh, const struct wf_plan *plan, uint64_t first,
                     uint64_t beat)
{
    for (unsigned lag = 0; lag <= plan->hops; lag++) {
        for (int peer = 0; peer < TEAM_RANKS; peer++) {
            if (peer == mesh->rank || wf_plan_round(plan, lag, beat - first) >= plan->rounds)
                continue;
            if (lag < plan->hops)
                pass(mesh, plan, mesh->rank, peer, lag, beat);
            if (lag > 0)
                pass(mesh, plan, peer, mesh->rank, lag - 1, beat - plan->slack);
        }
    }
}

/* No headers pass between the calls, so the beats alone keep the ranks in step. */
static void march(const struct wf_mesh *mesh, uint64_t beat)
{
    announce(mesh, beat);
    for (uint64_t call = 0; call < CALLS; call++) {
        struct wf_plan plan = plan_of(mesh, call);
        for (uint64_t first = beat; beat < first + wf_plan_beats(&plan); beat++) {
            AWAIT(may_start(mesh, beat, plan.slack));
            if (draw(beat, 4, TEAM_RANKS) == (uint64_t)mesh->rank)
                sched_yield(); /* Lets the others get as far ahead as they may. */
            run_beat(mesh, &plan, first, beat);
            announce(mesh, beat + 1);
        }
    }
}

CASE(threads_get_every_message_whole_across_calls_of_any_slack_and_piece_size)
{
    team_run(march, 0);
    team_run(march, UINT32_MAX - CALLS);
}

CASE(a_rank_gets_ahead_of_its_slowest_peer_by_the_slack_and_no_more)
{
    for (unsigned slack = 1; slack <= WF_MAX_SLACK; slack++) {
        struct team team = team_create();
        announce(&team.meshes[0], UINT32_MAX);
        for (uint64_t slowest = 0; slowest <= WF_BEAT_SLOTS; slowest++) {
            announce(&team.meshes[2], slowest);
            EXPECT(may_start(&team.meshes[1], slowest + slack - 1, slack) &&
                       !may_start(&team.meshes[1], slowest + slack, slack),
                   "slack %u, after %" PRIu64 " beats", slack, slowest);
        }
        team_destroy(&team);
    }
}
