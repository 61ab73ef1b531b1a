/* programs/play.c: the scenarios that run random programs against the reference. */
#include <inttypes.h>
#include <stdlib.h>

#include "programs/player.h"
#include "rig/check.h"
#include "rig/comm.h"

/* The second window starts this far into its allocation. */
#define SECOND_WINDOW_AT (12 * KIB)
#define PAGE_BYTES (4 * KIB)

/* The ranks that one thread drives. */
struct team {
    struct player *players;
    int count;
    struct program *program;
};

static void allocate_arenas(struct player *player, size_t bytes)
{
    player->found = pinned_alloc(bytes);
    player->allocations[PLAIN] = device_alloc(bytes);
    OK(ncclMemAlloc(&player->allocations[WINDOW], bytes));
    OK(ncclMemAlloc(&player->allocations[SECOND_WINDOW], SECOND_WINDOW_AT + bytes));
    for (int arena = 0; arena < ARENA_COUNT; arena++) {
        player->memory[arena] = player->allocations[arena];
        player->expected[arena] = allocate(bytes);
    }
    player->memory[SECOND_WINDOW] += SECOND_WINDOW_AT;
}

static void free_arenas(struct player *player)
{
    pinned_free(player->found);
    device_free(player->allocations[PLAIN]);
    for (int arena = WINDOW; arena < ARENA_COUNT; arena++)
        OK(ncclMemFree(player->allocations[arena]));
    for (int arena = 0; arena < ARENA_COUNT; arena++)
        free(player->expected[arena]);
}

static void register_windows(struct team *team, size_t bytes)
{
    OK(ncclGroupStart());
    for (struct player *it = team->players; it < team->players + team->count; it++)
        for (int arena = WINDOW; arena < ARENA_COUNT; arena++)
            OK(ncclCommWindowRegister(it->comm, it->memory[arena], bytes, &it->windows[arena],
                                      NCCL_WIN_COLL_SYMMETRIC));
    OK(ncclGroupEnd());
}

/* What the largest of the job's programs needs, since fresh memory is dear. */
static size_t arena_bytes(struct program *program, enum theme theme, int ranks)
{
    const struct job *job = job_current();
    size_t bytes = 1;
    for (uint64_t seed = job->seed; seed < job->seed + job->programs; seed++) {
        program_generate(program, theme, seed, ranks, job->max_bytes);
        for (int arena = 0; arena < ARENA_COUNT; arena++)
            bytes = program->used[arena] > bytes ? program->used[arena] : bytes;
    }
    return (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static struct team team_create(enum theme theme, int rank, int ranks)
{
    const struct job *job = job_current();
    struct team team = { .count = job->one_thread ? ranks : 1 };
    team.players = allocate((size_t)team.count * sizeof *team.players);
    team.program = allocate(sizeof *team.program);
    size_t bytes = arena_bytes(team.program, theme, ranks);
    ncclComm_t comms[MAX_RANKS] = { 0 };
    crew_note("creating the communicator");
    if (job->one_thread)
        comm_create_all(comms, ranks);
    else
        comms[0] = comm_create(rank, ranks);
    crew_meet();
    for (int i = 0; i < team.count; i++) {
        team.players[i] = (struct player){ .rank = rank + i, .comm = comms[i] };
        allocate_arenas(&team.players[i], bytes);
    }
    crew_note("registering windows");
    crew_meet();
    register_windows(&team, bytes);
    return team;
}

static void team_destroy(struct team *team)
{
    crew_note("destroying the communicator");
    crew_meet();
    for (struct player *it = team->players; it < team->players + team->count; it++) {
        for (int arena = WINDOW; arena < ARENA_COUNT; arena++)
            OK(ncclCommWindowDeregister(it->comm, it->windows[arena]));
        comm_destroy(it->comm);
        free_arenas(it);
    }
    free(team->players);
    free(team->program);
}

/* Returns how many batches became graphs. */
static int capture_batches(struct team *team)
{
    const struct program *program = team->program;
    int graphs = 0;
    for (int index = 0; index < program->batch_count; index++) {
        if (!program->batches[index].captured)
            continue;
        crew_note("seed %" PRIu64 ", capturing batch %d", program->seed, index);
        for (int i = 0; i < team->count; i++)
            capture_begin(stream_of(team->players[i].rank, 0));
        players_issue(team->players, team->count, program, &program->batches[index], true);
        void *captured[MAX_RANKS];
        for (int i = 0; i < team->count; i++)
            captured[i] = capture_stop(stream_of(team->players[i].rank, 0));
        for (int i = 0; i < team->count; i++)
            team->players[i].graphs[index] = graph_instantiate(captured[i]);
        graphs++;
    }
    return graphs;
}

static void destroy_graphs(struct player *player)
{
    for (int index = 0; index < MAX_BATCHES; index++) {
        if (player->graphs[index])
            graph_destroy(player->graphs[index]);
        player->graphs[index] = NULL;
    }
}

static void start_batch(struct team *team, int index, int pass)
{
    const struct batch *batch = &team->program->batches[index];
    crew_note("seed %" PRIu64 ", pass %d, issuing calls %d to %d", team->program->seed, pass,
              batch->first, batch->first + batch->count - 1);
    if (!team->players[0].graphs[index]) {
        players_issue(team->players, team->count, team->program, batch, false);
        return;
    }
    for (struct player *it = team->players; it < team->players + team->count; it++) {
        uint64_t stream = mix(mix(batch->key, (uint64_t)pass), (uint64_t)it->rank);
        graph_launch(it->graphs[index], stream_of(it->rank, (int)(stream % STREAMS_PER_RANK)));
    }
}

/* In an order that all ranks share, and that changes with the pass. */
static void start_batches(struct team *team, int pass)
{
    int order[MAX_BATCHES] = { 0 }, count = team->program->batch_count;
    for (int i = 0; i < count; i++) {
        uint64_t random = mix(team->program->batches[i].key, (uint64_t)pass);
        int other = (int)(random % (uint64_t)(i + 1));
        order[i] = order[other];
        order[other] = i;
    }
    for (int i = 0; i < count; i++)
        start_batch(team, order[i], pass);
}

/* Only ranks in one CUDA context must keep their copies apart from each other's kernels. Others
 * overwrite their buffers as soon as their own calls end, which shows a peer that still reads. */
static void meet_if_sharing_a_context(void)
{
    if (device_is_gpu() && crew_is_threads())
        crew_meet();
}

static void run_pass(struct team *team, int pass)
{
    for (int i = 0; i < team->count; i++)
        player_load(&team->players[i], team->program, pass);
    meet_if_sharing_a_context();
    start_batches(team, pass);
    crew_note("seed %" PRIu64 ", pass %d, waiting for the streams", team->program->seed, pass);
    for (int i = 0; i < team->count; i++)
        for (int stream = 0; stream < stream_count(); stream++)
            comm_wait(team->players[i].comm, stream_of(team->players[i].rank, stream));
    meet_if_sharing_a_context();
    crew_note("seed %" PRIu64 ", pass %d, comparing", team->program->seed, pass);
    for (int i = 0; i < team->count; i++)
        player_verify(&team->players[i], team->program, pass);
}

static void play(enum theme theme, int rank, int ranks)
{
    const struct job *job = job_current();
    struct team team = team_create(theme, rank, ranks);
    for (uint64_t seed = job->seed; seed < job->seed + job->programs; seed++) {
        program_generate(team.program, theme, seed, ranks, job->max_bytes);
        int passes = device_is_gpu() && capture_batches(&team) > 0 ? 2 : 1;
        for (int pass = 0; pass < passes; pass++)
            run_pass(&team, pass);
        for (int i = 0; i < team.count; i++)
            destroy_graphs(&team.players[i]);
    }
    team_destroy(&team);
}

SCENARIO(mixed_programs_match_the_reference, 4, RANDOM)
{
    play(MIXED, rank, ranks);
}

SCENARIO(every_call_type_and_operator_matches_the_reference, 3, RANDOM)
{
    play(EVERY_COMBINATION, rank, ranks);
}

SCENARIO(window_groups_match_the_reference, 4, RANDOM)
{
    play(WINDOWS, rank, ranks);
}

SCENARIO(thousands_of_sends_in_a_group_match_the_reference, 3, RANDOM)
{
    play(MANY_TRANSFERS, rank, ranks);
}

SCENARIO(hundreds_of_collectives_in_a_group_match_the_reference, 3, RANDOM)
{
    play(MANY_COLLECTIVES, rank, ranks);
}

SCENARIO(groups_of_small_sums_match_the_reference, 3, RANDOM)
{
    play(SMALL_SUMS, rank, ranks);
}
