/* scenarios/streams.c: order on streams, graphs, and the caller's CUDA state. */
#include "rig/probe.h"

/* Rank 0 issues `calls` before the others do, so its kernels are all queued and none can end. */
static void rank_0_first(const struct probe *probes, void (*calls)(const struct probe *))
{
    crew_meet();
    if (probes->rank != 0)
        crew_meet();
    calls(probes);
    if (probes->rank == 0)
        crew_meet();
}

static void make_lanes(struct probe *probes, ncclComm_t comm, int rank)
{
    for (int lane = 0; lane < STREAMS_PER_RANK; lane++)
        probes[lane] = probe_make(comm, rank, lane);
}

enum { LINKS = 9 };

/* Each call reads what the one before it wrote, on another stream, with no event between them. */
static void issue_chain(const struct probe *probes)
{
    int32_t *data = probes->in, *other = probes->out;
    int next = (probes->rank + 1) % probes->ranks;
    int previous = (probes->rank + probes->ranks - 1) % probes->ranks;
    for (int link = 0; link < LINKS; link++) {
        cudaStream_t first = probes[2 * link % 3].stream, then = probes[(2 * link + 1) % 3].stream;
        OK(ncclGroupStart());
        OK(ncclSend(data, probes->count, ncclUint32, next, probes->comm, first));
        OK(ncclRecv(other, probes->count, ncclUint32, previous, probes->comm, first));
        OK(ncclGroupEnd());
        OK(ncclAllReduce(other, data, probes->count, ncclUint32, ncclSum, probes->comm, then));
    }
}

static void check_chain(const struct probe *probes)
{
    for (int lane = 0; lane < STREAMS_PER_RANK; lane++)
        comm_wait(probes->comm, probes[lane].stream);
    for (size_t i = 0; i < probes->count; i++) {
        uint32_t expected = 0;
        for (int rank = 0; rank < probes->ranks; rank++)
            expected += (uint32_t)probe_value(probes, rank, i);
        for (int link = 1; link < LINKS; link++)
            expected *= (uint32_t)probes->ranks;
        CHECK_EQUAL((uint32_t)probes->in[i], expected);
    }
}

SCENARIO(calls_return_at_once_and_run_in_order_across_streams, 3, GPU_ONLY)
{
    struct probe probes[STREAMS_PER_RANK];
    make_lanes(probes, comm_create(rank, ranks), rank);
    rank_0_first(probes, issue_chain);
    check_chain(probes);
    comm_destroy(probes->comm);
}

SCENARIO(the_default_streams_keep_the_order_too, 2, GPU_ONLY | PROCESSES_ONLY)
{
    struct probe probes[STREAMS_PER_RANK];
    make_lanes(probes, comm_create(rank, ranks), rank);
    probes[0].stream = NULL;
    probes[1].stream = (cudaStream_t)2; /* the per-thread stream */
    rank_0_first(probes, issue_chain);
    check_chain(probes);
    comm_destroy(probes->comm);
}

static void issue_group_on_all_streams(const struct probe *probes)
{
    OK(ncclGroupStart());
    for (int lane = 0; lane < STREAMS_PER_RANK; lane++)
        OK(probe_start(&probes[lane]));
    OK(ncclGroupEnd());
    if (probes->rank != 0)
        return;
    pause_ms(10);
    for (int lane = 0; lane < STREAMS_PER_RANK; lane++)
        CHECK(!stream_is_idle(probes[lane].stream));
}

SCENARIO(every_stream_of_a_group_waits_for_its_work, 2, GPU_ONLY)
{
    struct probe probes[STREAMS_PER_RANK];
    make_lanes(probes, comm_create(rank, ranks), rank);
    rank_0_first(probes, issue_group_on_all_streams);
    for (int lane = STREAMS_PER_RANK - 1; lane >= 0; lane--)
        probe_check_sum(&probes[lane]);
    comm_destroy(probes->comm);
}

SCENARIO(a_group_waits_for_earlier_work_on_each_of_its_streams, 2, GPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks), gate = comm_create(rank, ranks);
    struct probe lead = probe_make(comm, rank, 0), forwarded = probe_make(comm, rank, 1);
    struct probe gated = probe_make(gate, rank, 2);
    crew_meet();
    if (rank == 0) { /* The receive holds the second stream, and fills the group's input. */
        gated.stream = forwarded.stream;
        gated.out = forwarded.in;
        OK(probe_receive(&gated, 1));
    }
    OK(ncclGroupStart());
    OK(rank == 0 ? probe_send(&lead, 1) : probe_receive(&lead, 0));
    OK(rank == 0 ? probe_send(&forwarded, 1) : probe_receive(&forwarded, 0));
    OK(ncclGroupEnd());
    crew_meet();
    if (rank == 1) {
        pause_ms(20);
        OK(probe_send(&gated, 0));
        forwarded.salt = gated.salt;
        probe_check_received(&forwarded, 1);
    }
    comm_destroy(comm);
    comm_destroy(gate);
}

SCENARIO(the_first_use_of_a_communicator_may_be_captured, 3, GPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probes[STREAMS_PER_RANK];
    make_lanes(probes, comm, rank);
    int previous = (rank + ranks - 1) % ranks;
    crew_meet();
    capture_begin(probes[0].stream);
    stream_follow(probes[1].stream, probes[0].stream);
    OK(probe_start(&probes[0]));
    OK(ncclGroupStart());
    OK(probe_send(&probes[1], (rank + 1) % ranks));
    OK(probe_receive(&probes[1], previous));
    OK(ncclGroupEnd());
    stream_follow(probes[0].stream, probes[1].stream);
    graph_t graph = capture_end(probes[0].stream);
    probe_check_untouched(&probes[0]);
    crew_meet();
    for (int replay = 0; replay < 5; replay++) {
        for (int lane = 0; lane < STREAMS_PER_RANK; lane++)
            probe_reset(&probes[lane], 3 * replay + lane);
        graph_launch(graph, probes[0].stream);
        OK(probe_start(&probes[2]));
        probe_check_sum(&probes[0]);
        probe_check_received(&probes[1], previous);
        probe_check_sum(&probes[2]);
    }
    crew_meet();
    graph_destroy(graph);
    comm_destroy(comm);
}

SCENARIO(a_group_cannot_mix_captured_and_uncaptured_streams, 2, GPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe captured = probe_make(comm, rank, 0), eager = probe_make(comm, rank, 1);
    crew_meet();
    capture_begin(captured.stream);
    OK(ncclGroupStart());
    OK(probe_start(&captured));
    probe_start(&eager); /* The error may come here as well. */
    CHECK_ERROR(ncclGroupEnd(), ncclInvalidUsage, "captur");
    graph_destroy(capture_end(captured.stream));
    crew_meet();
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(destroy_does_not_wait_for_a_live_graph, 2, GPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    capture_begin(probe.stream);
    OK(probe_start(&probe));
    graph_t graph = capture_end(probe.stream);
    crew_meet();
    graph_launch(graph, probe.stream);
    probe_check_sum(&probe);
    crew_meet();
    comm_destroy(comm);
    graph_destroy(graph);
    comm = comm_create(rank, ranks);
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(destroy_does_not_wait_for_another_communicators_kernel, 2, GPU_ONLY)
{
    ncclComm_t busy = comm_create(rank, ranks), idle = comm_create(rank, ranks);
    struct probe probe = probe_make(busy, rank, 1);
    check_works(idle, rank);
    crew_meet();
    if (rank == 0)
        OK(probe_start(&probe));
    crew_meet();
    comm_destroy(idle);
    crew_meet();
    if (rank != 0)
        OK(probe_start(&probe));
    probe_check_sum(&probe);
    comm_destroy(busy);
}

SCENARIO(calls_need_no_current_context_and_leave_it_as_it_was, 2, GPU_ONLY)
{
    context_t context = context_current();
    ncclComm_t comm = comm_create(rank, ranks), child;
    CHECK(context_current() == context);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();

    context_set(NULL);
    OK(ncclCommSplit(comm, 0, 0, &child, NULL));
    CHECK(context_current() == NULL);
    comm_destroy(child);
    CHECK(context_current() == NULL);
    crew_meet();
    OK(probe_start(&probe));
    CHECK(context_current() == NULL);

    context_set(context);
    probe_check_sum(&probe);
    comm_destroy(comm);
    CHECK(context_current() == context);
}
