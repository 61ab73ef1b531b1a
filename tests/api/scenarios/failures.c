/* scenarios/failures.c: ranks that disagree, leave, or never come. */
#include <stdio.h>
#include <stdlib.h>

#include "rig/probe.h"

/* Collective. On the GPU a failed call holds its stream until the communicator is given up. */
static void give_up(const struct probe *probe)
{
    if (device_is_gpu())
        CHECK(!stream_is_idle(probe->stream));
    crew_meet();
    comm_abort(probe->comm);
    stream_wait(probe->stream);
}

struct variant {
    enum { ALL_REDUCE, BROADCAST, ALL_GATHER } kind;
    size_t count;
    ncclDataType_t type;
    int op_or_root;
    const char *shown; /* what sets this call apart in a message */
};

static ncclResult_t start(const struct probe *probe, const struct variant *call)
{
    if (call->kind == ALL_REDUCE)
        return ncclAllReduce(probe->in, probe->out, call->count, call->type,
                             (ncclRedOp_t)call->op_or_root, probe->comm, probe->stream);
    if (call->kind == BROADCAST)
        return ncclBroadcast(probe->in, probe->out, call->count, call->type, call->op_or_root,
                             probe->comm, probe->stream);
    return ncclAllGather(probe->in, probe->out, call->count, call->type, probe->comm,
                         probe->stream);
}

/* The last rank makes the `odd` call. */
static void disagree(int rank, int ranks, struct variant usual, struct variant odd)
{
    ncclComm_t comm = comm_create(rank, ranks);
    check_works(comm, rank);
    struct probe probe = probe_make(comm, rank, 0);
    crew_note("%s against %s", usual.shown, odd.shown);
    crew_meet();
    ncclResult_t result =
        comm_outcome(comm, start(&probe, rank == ranks - 1 ? &odd : &usual), probe.stream);
    if (result != ncclRemoteError)
        CHECK_RESULT(result, ncclInvalidUsage);
    CHECK_MESSAGE(usual.shown, odd.shown);
    CHECK_RESULT(comm_state(comm), result);
    CHECK(crew_sum(result == ncclInvalidUsage) > 0);
    give_up(&probe);
}

SCENARIO(ranks_that_disagree_about_a_count_are_shown_both_calls, 3, 0)
{
    struct variant usual = { ALL_REDUCE, 731, ncclInt32, ncclSum, "731" };
    disagree(rank, ranks, usual, (struct variant){ ALL_REDUCE, 732, ncclInt32, ncclSum, "732" });
    /* So far apart that the ranks choose different algorithms. */
    struct variant large = { ALL_REDUCE, 32001, ncclInt32, ncclSum, "32001" };
    disagree(rank, ranks, usual, large);
    disagree(rank, ranks, large, usual);
}

SCENARIO(ranks_that_disagree_about_a_type_or_operator_are_shown_both_calls, 2, 0)
{
    disagree(rank, ranks, (struct variant){ ALL_REDUCE, 8, ncclInt32, ncclSum, "int32" },
             (struct variant){ ALL_REDUCE, 8, ncclFloat32, ncclSum, "float32" });
    disagree(rank, ranks, (struct variant){ ALL_REDUCE, 30000, ncclInt32, ncclProd, "prod" },
             (struct variant){ ALL_REDUCE, 30000, ncclInt32, ncclMax, "max" });
}

SCENARIO(ranks_that_disagree_about_a_root_or_collective_are_shown_both_calls, 4, 0)
{
    disagree(rank, ranks, (struct variant){ BROADCAST, 8, ncclInt32, 0, "root 0" },
             (struct variant){ BROADCAST, 8, ncclInt32, 1, "root 1" });
    disagree(rank, ranks, (struct variant){ ALL_REDUCE, 8, ncclInt32, ncclSum, "AllReduce" },
             (struct variant){ ALL_GATHER, 8, ncclInt32, 0, "AllGather" });
}

/* `choice` gives the collective, whether it is small or large, and the root. */
static ncclResult_t start_any(const struct probe *probe, unsigned choice)
{
    const void *in = probe->in;
    void *out = probe->out;
    ncclComm_t comm = probe->comm;
    size_t whole = choice / 8 % 2 ? PROBE_CAPACITY : MAX_RANKS, part = whole / MAX_RANKS;
    int root = (int)(choice / 16) % probe->ranks;
    switch (choice % 8) {
    case 0:
        return ncclAllReduce(in, out, whole, ncclInt32, ncclSum, comm, probe->stream);
    case 1:
        return ncclReduce(in, out, whole, ncclInt32, ncclSum, root, comm, probe->stream);
    case 2:
        return ncclBroadcast(in, out, whole, ncclInt32, root, comm, probe->stream);
    case 3:
        return ncclReduceScatter(in, out, part, ncclInt32, ncclSum, comm, probe->stream);
    case 4:
        return ncclAllGather(in, out, part, ncclInt32, comm, probe->stream);
    case 5:
        return ncclAlltoAll(in, out, part, ncclInt32, comm, probe->stream);
    case 6:
        return ncclGather(in, out, part, ncclInt32, root, comm, probe->stream);
    default:
        return ncclScatter(in, out, part, ncclInt32, root, comm, probe->stream);
    }
}

/* Across hosts the two calls take different routes, and each host may agree within itself. */
SCENARIO(any_two_calls_that_differ_fail_on_every_rank, 4, CPU_ONLY)
{
    for (unsigned trial = 0; trial < 16; trial++) {
        unsigned usual = trial + 16 * (trial % 5), odd = usual + 1 + trial * 7 % 15;
        int other = (int)trial % ranks;
        bool differs = crew_host(rank) ? crew_host(rank) == crew_host(other) : rank == other;
        ncclComm_t comm = comm_create(rank, ranks);
        struct probe probe = probe_make(comm, rank, 0);
        crew_note("call %u against call %u", usual, odd);
        crew_meet();
        CHECK(start_any(&probe, differs ? odd : usual) != ncclSuccess);
        CHECK_MESSAGE("ranks disagree about collective #1");
        give_up(&probe);
    }
}

SCENARIO(a_receive_of_the_wrong_size_fails_and_shows_both_sizes, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank == 0) {
        ncclSend(probe.in, 731, ncclInt8, 1, comm, probe.stream); /* It may finish unaware. */
    } else {
        ncclResult_t result = ncclRecv(probe.out, 500, ncclInt8, 0, comm, probe.stream);
        CHECK_ERROR(comm_outcome(comm, result, probe.stream), ncclInvalidUsage, "731", "500");
        CHECK_EQUAL(probe.out[500 / sizeof(int32_t)], probe.out[probe.count - 1]);
    }
    crew_meet();
    comm_abort(comm);
    stream_wait(probe.stream);
}

static void check_names_rank(const struct probe *probe, ncclResult_t returned, int culprit)
{
    char name[24];
    snprintf(name, sizeof name, "rank %d", culprit);
    CHECK_ERROR(comm_outcome(probe->comm, returned, probe->stream), ncclRemoteError, name);
}

static void lose_rank_1(int rank, int ranks, void (*end)(ncclComm_t))
{
    ncclComm_t comm = comm_create(rank, ranks);
    check_works(comm, rank);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank == 1) {
        pause_ms(20);
        end(comm);
        crew_meet();
        return;
    }
    check_names_rank(&probe, probe_start(&probe), 1);
    give_up(&probe);
}

SCENARIO(a_rank_that_aborts_is_named_by_all_who_wait_for_it, 4, 0)
{
    lose_rank_1(rank, ranks, comm_abort);
}

SCENARIO(a_rank_that_destroys_too_early_is_named_by_all_who_wait_for_it, 3, 0)
{
    lose_rank_1(rank, ranks, comm_destroy);
}

static void exit_without_a_word(ncclComm_t comm)
{
    (void)comm;
    crew_leave();
}

SCENARIO(a_rank_that_exits_is_named_by_all_who_wait_for_it, 5, CPU_ONLY | PROCESSES_ONLY | LAST_JOB)
{
    lose_rank_1(rank, ranks, exit_without_a_word);
}

SCENARIO(the_loss_of_a_rank_reaches_those_who_wait_for_it_indirectly, 4,
         CPU_ONLY | PROCESSES_ONLY | LAST_JOB)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank == 0)
        crew_leave();
    check_names_rank(&probe, probe_receive(&probe, rank - 1), 0);
    give_up(&probe);
}

SCENARIO(ranks_go_on_talking_after_one_that_they_do_not_need_has_exited, 3,
         CPU_ONLY | PROCESSES_ONLY | LAST_JOB)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank == 0) {
        OK(probe_send(&probe, 1));
        crew_leave();
    }
    crew_meet();
    pause_ms(100 * rank); /* The news arrives, and rank 1 then has a long wait for rank 2. */
    for (int peer = 0; rank == 1 && peer <= 2; peer += 2) {
        OK(probe_receive(&probe, peer));
        probe_check_received(&probe, peer);
    }
    if (rank == 2)
        OK(probe_send(&probe, 1));
    OK(comm_state(comm));
    comm_destroy(comm);
}

SCENARIO(a_failed_communicator_keeps_failing_and_can_be_destroyed, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    if (rank == 1) {
        comm_abort(comm);
        return;
    }
    check_names_rank(&probe, probe_receive(&probe, 1), 1);
    CHECK_RESULT(probe_start(&probe), ncclRemoteError);
    CHECK_RESULT(ncclCommFinalize(comm), ncclRemoteError);
    comm_destroy(comm);
    stream_wait(probe.stream);
}

SCENARIO(a_rank_that_never_joins_ends_init_at_the_timeout, 2, PROCESSES_ONLY)
{
    ncclComm_t comm;
    setenv("WEFT_INIT_TIMEOUT", "0.5", 1);
    CHECK(ncclCommInitRank(&comm, ranks + 1, comm_new_id(rank), rank) != ncclSuccess);
    unsetenv("WEFT_INIT_TIMEOUT");
    crew_meet();
}

SCENARIO(ranks_that_disagree_about_their_number_fail_init, 2, 0)
{
    ncclComm_t comm;
    CHECK(ncclCommInitRank(&comm, rank ? 37 : 2, comm_new_id(rank), rank) != ncclSuccess);
    CHECK_MESSAGE("37");
}

SCENARIO(two_claims_to_one_rank_fail_init, 2, 0)
{
    ncclComm_t comm;
    CHECK(ncclCommInitRank(&comm, 2, comm_new_id(rank), 1) != ncclSuccess);
    CHECK_MESSAGE("rank 1");
}
