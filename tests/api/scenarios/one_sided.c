/* scenarios/one_sided.c: puts, signals and waits from the host. */
#include <pthread.h>
#include <weft.h>

#include "rig/probe.h"

#define COUNT 1000
#define BLOCK (COUNT * sizeof(int32_t))

/* A window with a block for each rank. Each rank has it at another offset of its allocation. */
struct target {
    ncclComm_t comm;
    ncclWindow_t window;
    char *memory, *start;
};

static struct target allocate_target(ncclComm_t comm, int rank)
{
    struct target target = { .comm = comm };
    OK(ncclMemAlloc((void **)&target.memory, MIB));
    target.start = target.memory + (size_t)rank * NCCL_WIN_REQUIRED_ALIGNMENT;
    return target;
}

static void register_target(struct target *target, int ranks)
{
    OK(ncclCommWindowRegister(target->comm, target->start, (size_t)ranks * BLOCK, &target->window,
                              0));
}

/* Collective. False if the ranks are on several hosts, and then the calls must say so. */
static bool open_target(struct target *target, int rank, int ranks)
{
    ncclComm_t comm = comm_create(rank, ranks);
    if (crew_sum(crew_host(rank) != crew_host(0))) {
        CHECK_ERROR(ncclSignal(0, 0, 0, 0, comm, NULL), ncclInvalidUsage, "one host");
        comm_destroy(comm);
        return false;
    }
    *target = allocate_target(comm, rank);
    crew_meet();
    register_target(target, ranks);
    return true;
}

static void close_target(const struct target *target)
{
    crew_meet();
    comm_destroy(target->comm);
    OK(ncclMemFree(target->memory));
}

static ncclResult_t put(const struct target *target, const struct probe *probe, int peer)
{
    return ncclPutSignal(probe->in, COUNT, ncclInt32, peer, target->window,
                         (size_t)probe->rank * BLOCK, 0, 0, 0, probe->comm, probe->stream);
}

static ncclResult_t await(const struct probe *probe, int peer, int count)
{
    return ncclWaitSignal(1, &(ncclWaitSignalDesc_t){ count, peer, 0, 0 }, probe->comm,
                          probe->stream);
}

static void check_block(const struct target *target, const struct probe *probe, int peer)
{
    device_copy(probe->out, target->start + (size_t)peer * BLOCK, BLOCK, probe->stream);
    probe_check_received(probe, peer);
}

/* The waits come first, and a collective is among them. */
static void exchange(const struct target *target, const struct probe *probe,
                     const struct probe *sum)
{
    ncclWaitSignalDesc_t waits[MAX_RANKS];
    for (int peer = 0; peer < probe->ranks; peer++)
        waits[peer] = (ncclWaitSignalDesc_t){ 1, peer, 0, 0 };
    OK(ncclWaitSignal(probe->ranks, waits, probe->comm, probe->stream));
    OK(probe_start(sum));
    for (int peer = 0; peer < probe->ranks; peer++)
        OK(put(target, probe, peer));
}

SCENARIO(puts_of_all_to_all_arrive_whatever_the_order_in_their_group, 3, 0)
{
    struct target target;
    graph_t graph = NULL;
    if (!open_target(&target, rank, ranks))
        return;
    struct probe probe = probe_make(target.comm, rank, 0), sum = probe_make(target.comm, rank, 1);
    sum.stream = probe.stream;
    for (int round = 0; round < 4; round++) { /* On a GPU, the later ones replay a graph. */
        bool captures = device_is_gpu() && round == 1;
        probe_reset(&probe, round);
        probe_reset(&sum, round);
        crew_meet();
        if (captures)
            capture_begin(probe.stream);
        if (!graph) {
            OK(ncclGroupStart());
            exchange(&target, &probe, &sum);
            OK(ncclGroupEnd());
        }
        if (captures) {
            graph = capture_end(probe.stream);
            crew_meet();
        }
        if (graph)
            graph_launch(graph, probe.stream);
        probe_check_sum(&sum);
        crew_meet();
        for (int peer = 0; peer < ranks; peer++)
            check_block(&target, &probe, peer);
    }
    if (graph)
        graph_destroy(graph);
    close_target(&target);
}

SCENARIO(one_thread_puts_between_its_ranks_on_one_stream, 3, ONE_THREAD)
{
    ncclComm_t comms[MAX_RANKS];
    struct target targets[MAX_RANKS];
    struct probe probes[MAX_RANKS], sums[MAX_RANKS];
    comm_create_all(comms, ranks);
    OK(ncclGroupStart());
    for (int i = 0; i < ranks; i++) {
        targets[i] = allocate_target(comms[i], i);
        register_target(&targets[i], ranks);
    }
    OK(ncclGroupEnd());
    OK(ncclGroupStart());
    for (int i = 0; i < ranks; i++) {
        probes[i] = probe_make(comms[i], i, 0);
        sums[i] = probe_make(comms[i], i, 1);
        probes[i].stream = probes[0].stream;
        exchange(&targets[i], &probes[i], &sums[i]);
    }
    OK(ncclGroupEnd());
    for (int i = 0; i < ranks; i++) {
        probe_check_sum(&sums[i]);
        check_block(&targets[i], &probes[i], (i + 1) % ranks);
    }
    for (int i = 0; i < ranks; i++)
        close_target(&targets[i]);
}

SCENARIO(signals_are_counted_and_kept_and_a_wait_ends_only_with_the_last, 2, PROCESSES_ONLY)
{
    struct target target;
    if (!open_target(&target, rank, ranks))
        return;
    struct probe probe = probe_make(target.comm, rank, 0);
    for (int i = 0; rank == 0 && i < 20; i++) /* More than any ring has slots, and nobody waits. */
        OK(ncclSignal(1, 0, 0, 0, target.comm, probe.stream));
    OK(ncclCommSuspend(target.comm, NCCL_SUSPEND_MEM));
    OK(ncclCommResume(target.comm));
    if (rank == 0) {
        pause_ms(50);
        OK(put(&target, &probe, 1));
    } else {
        OK(await(&probe, 0, 15));
        OK(await(&probe, 0, 0));
        OK(await(&probe, 0, 6));
        check_block(&target, &probe, 0);
    }
    close_target(&target);
}

SCENARIO(a_put_and_a_wait_for_signals_name_a_rank_that_has_left, 2, PROCESSES_ONLY)
{
    struct target target;
    if (!open_target(&target, rank, ranks))
        return;
    struct probe probe = probe_make(target.comm, rank, 0);
    if (rank == 0) {
        OK(put(&target, &probe, 1));
        comm_destroy(target.comm);
    }
    crew_meet();
    if (rank == 1) {
        for (int gone = 0, first; !gone; pause_ms(1))
            OK(weft_comm_failed_ranks(target.comm, &first, 1, &gone));
        CHECK_ERROR(put(&target, &probe, 0), ncclRemoteError, "a put to rank 0", "destroyed");
        OK(await(&probe, 0, 1));
        check_block(&target, &probe, 0);
        CHECK_ERROR(comm_outcome(target.comm, await(&probe, 0, 1), probe.stream), ncclRemoteError,
                    "WaitSignal", "rank 0 (", "destroyed");
        comm_abort(target.comm);
        stream_wait(probe.stream);
    }
    OK(ncclMemFree(target.memory));
}

static void *revoke_soon(void *comm)
{
    pause_ms(50);
    OK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
    return NULL;
}

SCENARIO(a_revoke_ends_a_wait_for_signals, 2, PROCESSES_ONLY)
{
    struct target target;
    pthread_t thread;
    if (!open_target(&target, rank, ranks))
        return;
    struct probe probe = probe_make(target.comm, rank, 0);
    if (rank == 0) {
        CHECK(pthread_create(&thread, NULL, revoke_soon, target.comm) == 0);
        ncclResult_t result = await(&probe, 1, 1);
        CHECK(result == ncclInvalidUsage || (device_is_gpu() && result == ncclSuccess));
        pthread_join(thread, NULL);
        stream_wait(probe.stream);
    }
    close_target(&target);
}

SCENARIO(a_put_that_would_miss_the_peers_window_is_refused, 2, PROCESSES_ONLY)
{
    struct target target;
    if (!open_target(&target, rank, ranks))
        return;
    ncclComm_t comm = target.comm;
    struct probe probe = probe_make(comm, rank, 0);
    ncclWindow_t uneven, unmapped;
    OK(ncclCommWindowRegister(comm, target.start, rank ? 8 : 4096, &uneven, 0));
    OK(ncclCommWindowRegister(comm, probe.in, 64, &unmapped, 0));
#define PUT(count, window, offset) \
    ncclPutSignal(probe.in, count, ncclInt32, 1, window, offset, 0, 0, 0, comm, probe.stream)
    CHECK_ERROR(PUT(2, uneven, 4), ncclInvalidArgument, "8 bytes at offset 4", "the 8 that rank 1");
    CHECK_ERROR(PUT(1, uneven, SIZE_MAX), ncclInvalidArgument, "do not fit");
    CHECK_ERROR(PUT(SIZE_MAX / 4 + 2, uneven, 0), ncclInvalidArgument, "count");
    CHECK_ERROR(PUT(1, NULL, 0), ncclInvalidArgument, "not registered");
    CHECK_ERROR(PUT(1, unmapped, 0), ncclInvalidUsage, "cannot map", "ncclMemAlloc");
    OK(PUT(2, uneven, 0));
    OK(ncclCommWindowDeregister(comm, uneven));
    CHECK_ERROR(PUT(1, uneven, 0), ncclInvalidArgument, "not registered");
    CHECK_ERROR(ncclSignal(2, 0, 0, 0, comm, NULL), ncclInvalidArgument, "peer is 2");
    CHECK_ERROR(ncclSignal(0, 1, 0, 0, comm, NULL), ncclInvalidArgument, "sigIdx is 1");
    CHECK_ERROR(ncclSignal(0, 0, 1, 0, comm, NULL), ncclInvalidArgument, "ctx is 1");
    CHECK_ERROR(ncclSignal(0, 0, 0, 1, comm, NULL), ncclInvalidArgument, "flags is 1");
    CHECK_ERROR(ncclSignal(0, 0, 0, 0, NULL, NULL), ncclInvalidArgument, "NULL");
    CHECK_ERROR(await(&probe, 0, -1), ncclInvalidArgument, "opCnt is -1");
    CHECK_ERROR(ncclWaitSignal(1, NULL, comm, NULL), ncclInvalidArgument, "NULL");
    check_works(comm, rank);
    close_target(&target);
}
