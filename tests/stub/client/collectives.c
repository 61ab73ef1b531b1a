/* collectives.c: scenarios that move data between the GPUs. */
#include "client.h"

/* The small calls find no context current. The large ones find the team's last, which is the wrong
 * one for its other ranks. */
static void run_every_kind(struct team *team)
{
    CU(cuCtxSetCurrent(NULL));
    for (enum kind kind = 0; kind < KINDS; kind++)
        call_run(team, (struct call){ .kind = kind, .count = 37 });
    CU(cuCtxSetCurrent(team->ranks[team->count - 1].context));
    for (enum kind kind = 0; kind < KINDS; kind++)
        call_run(team, (struct call){ .kind = kind, .count = MAX_COUNT });
}

void run_collectives(struct team *team)
{
    check_nccl(crew_init(team), "init");
    EACH_RANK (rank, team) {
        int device;
        NCCL(ncclCommCuDevice(rank->comm, &device));
        CHECK(device == rank->device);
    }
    buffers_create(team, false);
    run_every_kind(team);
    team_finish(team);
}

void run_windows(struct team *team)
{
    check_nccl(crew_init(team), "init");
    buffers_create(team, true);
    check_nccl(windows_register(team, 2), "registration");
    run_every_kind(team);
    team_finish(team);
}

/* Splits the ranks into odd and even ones while the wrong context, or none, is current. */
void run_split(struct team *team)
{
    ncclComm_t children[MAX_RANKS];
    struct team halves[2] = { { .world = team->world / 2 }, { .world = team->world / 2 } };
    check_nccl(crew_init(team), "init");
    CU(cuCtxSetCurrent(team->count > 1 ? team->ranks[1].context : NULL));
    NCCL(ncclGroupStart());
    EACH_RANK (rank, team)
        NCCL(ncclCommSplit(rank->comm, rank->number % 2, 0, &children[rank->number], NULL));
    NCCL(ncclGroupEnd());
    EACH_RANK (rank, team) {
        struct team *half = &halves[rank->number % 2];
        struct rank *child = &half->ranks[half->count++];
        *child = *rank;
        child->number = rank->number / 2;
        child->comm = children[rank->number];
    }
    for (struct team *half = halves; half < halves + 2; half++) {
        if (!half->count)
            continue;
        buffers_create(half, false);
        run_every_kind(half);
        team_finish(half);
    }
    team_finish(team);
}
