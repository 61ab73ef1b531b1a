/* scenarios/suspend.c: giving a communicator's memory back, and going on afterwards. */
#include <stdlib.h>
#include <weft.h>

#include "rig/probe.h"
#include "rig/process.h"

static uint64_t statistic(ncclComm_t comm, ncclCommMemStat_t stat)
{
    uint64_t value;
    OK(ncclCommMemStats(comm, stat, &value));
    return value;
}

static void suspend(ncclComm_t comm)
{
    OK(comm_settle(comm, ncclCommSuspend(comm, NCCL_SUSPEND_MEM)));
    CHECK_EQUAL(statistic(comm, ncclStatGpuMemSuspended), 1);
}

static void resume(ncclComm_t comm)
{
    OK(comm_settle(comm, ncclCommResume(comm)));
    CHECK_EQUAL(statistic(comm, ncclStatGpuMemSuspended), 0);
}

static bool spans_hosts(int ranks)
{
    for (int rank = 1; rank < ranks; rank++)
        if (crew_host(rank) != crew_host(0))
            return true;
    return false;
}

/* Large enough to go through the slots. */
static void check_large_sum(ncclComm_t comm, int rank, int salt)
{
    struct probe probe = probe_make(comm, rank, 0);
    probe.count = PROBE_CAPACITY;
    probe_reset(&probe, salt);
    OK(comm_settle(comm, probe_start(&probe)));
    probe_check_sum(&probe);
}

SCENARIO(a_suspend_releases_what_the_statistics_say, 3, PROCESSES_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks);
    uint64_t releasable = statistic(comm, ncclStatGpuMemSuspend);
    uint64_t lasting = statistic(comm, ncclStatGpuMemPersist);
    bool stays = device_is_gpu() ? getenv("NCCL_P2P_DISABLE") != NULL : spans_hosts(ranks);
    CHECK(lasting > 0 && (stays ? releasable == 0 : releasable >= MIB));
    for (int round = 0; round < 3; round++) {
        check_large_sum(comm, rank, round);
        crew_meet();
        size_t free_bytes = device_free_bytes();
        suspend(comm);
        CHECK_EQUAL(statistic(comm, ncclStatGpuMemTotal), releasable + lasting);
        if (device_is_gpu())
            CHECK(device_free_bytes() >= free_bytes + releasable);
        else
            CHECK(process_resident_bytes("memfd:weft") <= (size_t)ranks * lasting);
        crew_meet();
        resume(comm);
    }
    check_works(comm, rank);
    comm_destroy(comm);
}

static void sleep_with_work_and_mail(int rank, int ranks, ncclComm_t comm)
{
    struct probe sum = probe_make(comm, rank, 0), mail = probe_make(comm, rank, 1);
    crew_meet();
    OK(probe_send(&mail, (rank + 1) % ranks));
    OK(probe_start(&sum));
    suspend(comm);
    probe_check_sum(&sum);
    resume(comm);
    OK(probe_receive(&mail, (rank + ranks - 1) % ranks));
    probe_check_received(&mail, (rank + ranks - 1) % ranks);
    check_large_sum(comm, rank, 5);
    crew_meet();
    comm_destroy(comm);
}

SCENARIO(a_suspend_waits_for_issued_work_and_keeps_sends_that_are_not_yet_received, 3, 0)
{
    sleep_with_work_and_mail(rank, ranks, comm_create(rank, ranks));
    sleep_with_work_and_mail(rank, ranks, comm_create_nonblocking(rank, ranks));
}

SCENARIO(a_graph_from_before_a_suspend_replays_after_the_resume, 3, GPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe small = probe_make(comm, rank, 0), large = probe_make(comm, rank, 1);
    large.count = PROBE_CAPACITY;
    large.stream = small.stream;
    crew_meet();
    capture_begin(small.stream);
    OK(probe_start(&small));
    OK(probe_start(&large));
    graph_t graph = capture_end(small.stream);
    crew_meet();
    for (int round = 0; round < 3; round++) {
        probe_reset(&small, 2 * round);
        probe_reset(&large, 2 * round + 1);
        graph_launch(graph, small.stream);
        suspend(comm);
        probe_check_sum(&small);
        probe_check_sum(&large);
        resume(comm);
    }
    crew_meet();
    graph_destroy(graph);
    comm_destroy(comm);
}

SCENARIO(a_suspended_communicator_refuses_work_and_can_be_destroyed, 2, PROCESSES_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks), child;
    struct probe probe = probe_make(comm, rank, 0);
    ncclWindow_t window;
    uint64_t value;
    CHECK_ERROR(ncclCommSuspend(comm, 2), ncclInvalidArgument, "flags is 2");
    CHECK_ERROR(ncclCommSuspend(NULL, NCCL_SUSPEND_MEM), ncclInvalidArgument, "NULL");
    CHECK_ERROR(ncclCommResume(NULL), ncclInvalidArgument, "NULL");
    CHECK_ERROR(ncclCommMemStats(comm, (ncclCommMemStat_t)4, &value), ncclInvalidArgument, "stat");
    CHECK_ERROR(ncclCommMemStats(comm, ncclStatGpuMemTotal, NULL), ncclInvalidArgument, "NULL");
    OK(ncclCommSuspend(comm, 0));
    OK(ncclGroupStart());
    OK(ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
    CHECK_ERROR(ncclCommResume(comm), ncclInvalidUsage, "is not suspended");
    CHECK_RESULT(ncclGroupEnd(), ncclInvalidUsage);
    check_works(comm, rank);
    suspend(comm);
    check_identity(comm, rank, ranks);
    CHECK_ERROR(probe_start(&probe), ncclInvalidUsage, "is suspended", "ncclCommResume");
    CHECK_ERROR(probe_send(&probe, 1 - rank), ncclInvalidUsage, "is suspended");
    CHECK_ERROR(ncclCommSplit(comm, 0, 0, &child, NULL), ncclInvalidUsage, "is suspended");
    CHECK_ERROR(ncclCommWindowRegister(comm, probe.in, 64, &window, 0), ncclInvalidUsage,
                "is suspended");
    CHECK_ERROR(ncclCommSuspend(comm, NCCL_SUSPEND_MEM), ncclInvalidUsage, "is suspended");
    OK(comm_state(comm));
    comm_destroy(comm);
}

SCENARIO(one_thread_suspends_and_resumes_its_ranks_in_groups, 3, ONE_THREAD)
{
    ncclComm_t comms[MAX_RANKS];
    for (int count = 1; count <= ranks; count += 2) {
        comm_create_all(comms, count);
        check_all_work(comms, count);
        for (int waking = 0; waking < 2; waking++) {
            OK(ncclGroupStart());
            for (int i = 0; i < count; i++)
                OK(waking ? ncclCommResume(comms[i]) : ncclCommSuspend(comms[i], NCCL_SUSPEND_MEM));
            OK(ncclGroupEnd());
            CHECK_EQUAL(statistic(comms[count - 1], ncclStatGpuMemSuspended), !waking);
        }
        check_all_work(comms, count);
        comm_destroy_all(comms, count);
    }
}

SCENARIO(a_rank_that_is_lost_around_a_suspend_is_named_and_the_others_can_shrink, 3, PROCESSES_ONLY)
{
    for (int asleep = 0; asleep < 2; asleep++) {
        ncclComm_t comm = comm_create(rank, ranks), child;
        if (asleep)
            suspend(comm);
        crew_meet();
        if (rank == 2) {
            comm_abort(comm);
            continue;
        }
        CHECK_ERROR(asleep ? ncclCommResume(comm) : ncclCommSuspend(comm, NCCL_SUSPEND_MEM),
                    ncclRemoteError, "rank 2 (", "aborted");
        CHECK_EQUAL(statistic(comm, ncclStatGpuMemSuspended), asleep);
        OK(weft_comm_shrink(comm, &child, NULL));
        comm_destroy(comm);
        check_works(comm_adopt(child), rank);
        comm_destroy(child);
    }
}
