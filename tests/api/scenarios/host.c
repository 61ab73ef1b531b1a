/* scenarios/host.c: what the CPU promises about waiting. */
#include <sched.h>

#include "rig/probe.h"
#include "rig/process.h"

SCENARIO(a_lone_send_of_64_kib_returns_before_its_receive, 3, CPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    for (int round = 0; round < 6; round++) {
        /* Short messages in between move the long ones around the ring. */
        probe.count = round % 2 ? 7 : 64 * KIB / sizeof(int32_t);
        probe_reset(&probe, round);
        OK(probe_send(&probe, next));
        crew_meet();
        OK(probe_receive(&probe, previous));
        probe_check_received(&probe, previous);
        crew_meet();
    }
    comm_destroy(comm);
}

static void keep_to_two_cores(void)
{
    cpu_set_t cores;
    CHECK_EQUAL(sched_getaffinity(0, sizeof cores, &cores), 0);
    for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > 2; core--)
        CPU_CLR(core, &cores);
    CHECK_EQUAL(sched_setaffinity(0, sizeof cores, &cores), 0);
}

/* Ranks that spun away their time slices would need minutes. */
SCENARIO(sixteen_ranks_make_progress_on_two_cores, 16, CPU_ONLY | LAST_JOB)
{
    keep_to_two_cores();
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    probe.count = 3;
    for (int round = 0; round < 1000; round++) {
        crew_note("round %d", round);
        probe_reset(&probe, round);
        OK(probe_start(&probe));
        probe_check_sum(&probe);
    }
    comm_destroy(comm);
}

SCENARIO(a_waiting_rank_leaves_its_core_free, 3, CPU_ONLY | PROCESSES_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    crew_meet();
    double start_s = now_s(), start_cpu_s = process_cpu_s();
    if (rank == 0) {
        pause_ms(700);
        OK(probe_send(&probe, 1));
    } else if (rank == 1) {
        OK(probe_receive(&probe, 0));
    }
    OK(probe_start(&probe));
    double used_s = process_cpu_s() - start_cpu_s, waited_s = now_s() - start_s;
    if (used_s > 0.1)
        fail("used %.3f s of CPU time in a wait of %.3f s", used_s, waited_s);
    probe_check_sum(&probe);
    comm_destroy(comm);
}
