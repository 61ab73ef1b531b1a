/* scenarios/groups.c: what groups start, what they drop, and what stays local. */
#include <pthread.h>

#include "rig/probe.h"

SCENARIO(an_empty_group_succeeds_and_an_unmatched_end_does_not, 1, ONE_THREAD)
{
    OK(ncclGroupStart());
    OK(ncclGroupEnd());
    CHECK_ERROR(ncclGroupEnd(), ncclInvalidUsage, "group");
    OK(ncclGroupStart());
    OK(ncclGroupEnd());
}

SCENARIO(only_the_outermost_end_of_a_group_starts_work, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    for (int depth = 0; depth < 100; depth++)
        OK(ncclGroupStart());
    OK(probe_start(&probe));
    for (int depth = 1; depth < 100; depth++)
        OK(ncclGroupEnd());
    crew_meet();
    probe_check_untouched(&probe);
    OK(ncclGroupEnd());
    probe_check_sum(&probe);
    comm_destroy(comm);
}

SCENARIO(a_failing_call_fails_its_group_and_drops_all_of_it, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe before = probe_make(comm, rank, 0), after = probe_make(comm, rank, 1);
    OK(ncclGroupStart());
    OK(probe_start(&before));
    OK(ncclGroupStart());
    CHECK_RESULT(probe_send(&before, 77), ncclInvalidArgument);
    ncclGroupEnd(); /* An inner end may or may not repeat the error. */
    probe_start(&after);
    CHECK_ERROR(ncclGroupEnd(), ncclInvalidArgument, "77");
    probe_check_untouched(&before);
    probe_check_untouched(&after);
    check_works(comm, rank);
    comm_destroy(comm);
}

static void *work_outside_any_group(void *comm)
{
    device_attach();
    CHECK_RESULT(ncclGroupEnd(), ncclInvalidUsage);
    int rank;
    OK(ncclCommUserRank(comm, &rank));
    check_works(comm, rank);
    return NULL;
}

SCENARIO(a_group_belongs_to_its_thread, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    pthread_t other;
    OK(ncclGroupStart());
    CHECK_EQUAL(pthread_create(&other, NULL, work_outside_any_group, comm), 0);
    pthread_join(other, NULL);
    OK(ncclGroupEnd());
    check_works(comm, rank);
    comm_destroy(comm);
}

static float estimate_us(struct probe *probe, size_t count)
{
    ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
    probe->count = count;
    probe_reset(probe, 0);
    OK(ncclGroupStart());
    OK(probe_start(probe));
    OK(ncclGroupSimulateEnd(&info));
    probe_check_untouched(probe);
    return info.estimatedTime;
}

SCENARIO(a_simulated_group_gives_an_estimate_and_runs_nothing, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    if (rank == 0) {
        struct probe probe = probe_make(comm, rank, 0);
        float small_us = estimate_us(&probe, 1);
        CHECK(small_us > 0);
        CHECK(estimate_us(&probe, PROBE_CAPACITY) > small_us);
        CHECK_RESULT(ncclGroupEnd(), ncclInvalidUsage);
    }
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(a_simulation_needs_an_initialised_struct, 1, ONE_THREAD)
{
    ncclSimInfo_t info = { .size = sizeof info };
    OK(ncclGroupStart());
    CHECK_ERROR(ncclGroupSimulateEnd(&info), ncclInvalidArgument, "NCCL_SIM_INFO_INITIALIZER");
    CHECK_RESULT(ncclGroupEnd(), ncclInvalidUsage);
}

SCENARIO(a_send_to_self_needs_its_receive_in_the_same_group, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    CHECK_RESULT(probe_send(&probe, rank), ncclInvalidUsage);
    CHECK_RESULT(probe_receive(&probe, rank), ncclInvalidUsage);
    OK(ncclGroupStart());
    OK(probe_receive(&probe, rank));
    OK(probe_send(&probe, rank));
    OK(ncclGroupEnd());
    probe_check_received(&probe, rank);
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(blocking_and_nonblocking_communicators_cannot_share_a_group, 2, 0)
{
    ncclComm_t blocking = comm_create(rank, ranks), other = comm_create_nonblocking(rank, ranks);
    struct probe first = probe_make(blocking, rank, 0), second = probe_make(other, rank, 1);
    OK(ncclGroupStart());
    OK(probe_start(&first));
    probe_start(&second); /* The error may come here as well. */
    CHECK_ERROR(ncclGroupEnd(), ncclInvalidArgument, "blocking");
    probe_check_untouched(&first);
    check_works(blocking, rank);
    comm_destroy(blocking);
    comm_destroy(other);
}

SCENARIO(init_cannot_share_a_group_with_communication, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks), child;
    struct probe probe = probe_make(comm, rank, 0);
    OK(ncclGroupStart());
    OK(probe_start(&probe));
    ncclCommSplit(comm, 0, 0, &child, NULL); /* The error may come here as well. */
    CHECK_ERROR(ncclGroupEnd(), ncclInvalidUsage, "group");
    probe_check_untouched(&probe);
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(one_group_holds_several_communicators, 3, 0)
{
    struct probe probes[STREAMS_PER_RANK];
    for (int lane = 0; lane < LENGTH(probes); lane++)
        probes[lane] = probe_make(comm_create(rank, ranks), rank, lane);
    crew_meet();
    OK(ncclGroupStart());
    OK(probe_start(&probes[0]));
    OK(probe_receive(&probes[1], (rank + 1) % ranks));
    OK(probe_start(&probes[2]));
    OK(probe_send(&probes[1], (rank + ranks - 1) % ranks));
    OK(ncclGroupEnd());
    probe_check_sum(&probes[0]);
    probe_check_received(&probes[1], (rank + 1) % ranks);
    probe_check_sum(&probes[2]);
    for (int lane = 0; lane < LENGTH(probes); lane++)
        comm_destroy(probes[lane].comm);
}

SCENARIO(a_collective_of_no_elements_involves_no_peer, 3, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    cudaStream_t stream = stream_of(rank, 0);
    if (rank == 1) {
        OK(ncclAllReduce(NULL, NULL, 0, ncclFloat, ncclSum, comm, stream));
        OK(ncclBroadcast(NULL, NULL, 0, ncclFloat, 0, comm, stream));
        OK(ncclAlltoAll(NULL, NULL, 0, ncclFloat, comm, stream));
        comm_wait(comm, stream);
    }
    crew_meet();
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(a_receive_of_no_elements_waits_for_its_send, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    cudaStream_t stream = stream_of(rank, 0);
    crew_meet();
    pause_ms(rank == 0 ? 50 : 0);
    double sent_s = now_s();
    if (rank == 0)
        OK(ncclSend(NULL, 0, ncclInt8, 1, comm, stream));
    else
        OK(ncclRecv(NULL, 0, ncclInt8, 0, comm, stream));
    comm_wait(comm, stream);
    double done_s = now_s();
    crew_share(&sent_s, sizeof sent_s, 0);
    CHECK(done_s >= sent_s);
    comm_destroy(comm);
}

SCENARIO(two_ranks_exchange_messages_while_the_others_stay_out, 4, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    if (rank == 1 || rank == 2) {
        OK(ncclGroupStart());
        OK(probe_receive(&probe, 3 - rank));
        OK(probe_send(&probe, 3 - rank));
        OK(ncclGroupEnd());
        probe_check_received(&probe, 3 - rank);
    }
    crew_meet();
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(an_all_to_all_in_place_neither_fails_nor_hangs, 4, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    for (size_t count = 1; count * (size_t)ranks <= PROBE_CAPACITY; count *= 16)
        OK(ncclAlltoAll(probe.in, probe.in, count, ncclInt32, comm, probe.stream));
    comm_wait(comm, probe.stream);
    check_works(comm, rank);
    comm_destroy(comm);
}
