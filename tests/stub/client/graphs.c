/* graphs.c: scenarios with captures, and with several streams. */
#include "client.h"

#include <semaphore.h>

/* Enough for work that nothing holds back to get through its markers and start. */
#define ROUND_TRIPS 16

void run_first_use_in_capture(struct team *team)
{
    const struct call gather = { .kind = ALL_GATHER, .count = MAX_COUNT };
    const struct call transfer = { .kind = SEND_RECV, .count = MAX_COUNT, .from = 1 };
    check_nccl(crew_init(team), "init");
    crew_sum(0);
    graphs_begin(team, 0);
    buffers_create(team, true);
    check_nccl(windows_register(team, 2), "registration");
    call_issue(team, gather);
    graphs_end(team, 0, 0);
    graphs_begin(team, 0);
    call_issue(team, transfer);
    graphs_end(team, 0, 1);
    crew_sum(0); /* A capture in one thread restricts the others. */
    for (int seed = 0; seed < 4; seed++) {
        struct call call = seed % 2 ? transfer : gather;
        call_prepare(team, call, seed);
        graphs_launch(team, 0, seed % 2);
        call_verify(team, call, seed, 1);
    }
    team_finish(team);
}

void run_sleep(struct team *team)
{
    const struct call sum = { .kind = ALL_REDUCE, .count = MAX_COUNT };
    check_nccl(crew_init(team), "init");
    buffers_create(team, false);
    crew_sum(0);
    graphs_begin(team, 0);
    call_issue(team, sum);
    graphs_end(team, 0, 0);
    crew_sum(0);
    for (int seed = 0; seed < 2; seed++) {
        call_prepare(team, sum, seed);
        graphs_launch(team, 0, 0);
        check_nccl(team_suspend(team), "suspend");
        call_verify(team, sum, seed, 1);
        if (seed == 0)
            check_nccl(team_resume(team), "resume");
    }
    team_finish(team);
}

static void wait_at_gate(void *gate)
{
    while (sem_wait(gate) != 0)
        continue;
}

static void start(struct team *team, struct call call, bool as_graph)
{
    if (as_graph)
        graphs_launch(team, call.stream, call.from);
    else
        call_issue(team, call);
}

/* The first call's stream is held up, and the second call takes the first one's output. */
static void race(struct team *team, const struct call calls[2], int graph_bits, int seed)
{
    sem_t gate;
    sem_init(&gate, 0, 0);
    call_prepare(team, calls[0], seed);
    EACH_RANK (rank, team)
        CU(cuLaunchHostFunc(rank->streams[calls[0].stream], wait_at_gate, &gate));
    start(team, calls[0], graph_bits & 1);
    start(team, calls[1], graph_bits & 2);
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        struct rank *rank = team->ranks;
        CU(cuMemsetD8Async((CUdeviceptr)rank->buffers[0], 0, 0, rank->streams[2]));
        CU(cuStreamSynchronize(rank->streams[2]));
    }
    crew_sum(0);
    for (int i = 0; i < team->count; i++)
        sem_post(&gate);
    call_verify(team, calls[0], seed, 1);
    call_verify(team, calls[1], seed, 2);
    sem_destroy(&gate);
}

void run_order(struct team *team)
{
    const struct call calls[2] = { { ALL_REDUCE, 100, .from = 0, .stream = 0 },
                                   { ALL_REDUCE, 100, .from = 1, .stream = 1 } };
    check_nccl(crew_init(team), "init");
    buffers_create(team, false);
    race(team, calls, 0, 100);
    crew_sum(0);
    for (int i = 0; i < 2; i++) {
        graphs_begin(team, 2);
        call_issue(team, (struct call){ calls[i].kind, calls[i].count, calls[i].from, 2 });
        graphs_end(team, 2, i);
    }
    crew_sum(0);
    for (int round = 0; round < 8; round++)
        race(team, calls, round % 4, round);
    team_finish(team);
}
