/* scenarios/create.c: the ways to create a communicator. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft.h>

#include "rig/probe.h"

SCENARIO(a_new_communicator_knows_its_rank_size_and_device, 3, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    int device = -1, on_gpu = -1;
    check_identity(comm, rank, ranks);
    OK(ncclCommCuDevice(comm, &device));
    CHECK_EQUAL(device, 0);
    OK(weft_comm_on_gpu(comm, &on_gpu));
    CHECK_EQUAL(on_gpu, device_is_gpu());
    OK(comm_state(comm));
    check_works(comm, rank);
    comm_destroy(comm);
}

static void init_all_and_use(int ranks, const int *devices)
{
    ncclComm_t comms[MAX_RANKS];
    OK(ncclCommInitAll(comms, ranks, devices));
    for (int rank = 0; rank < ranks; rank++)
        check_identity(comm_adopt(comms[rank]), rank, ranks);
    check_all_work(comms, ranks);
    comm_destroy_all(comms, ranks);
}

SCENARIO(init_all_gives_one_thread_every_rank, 5, ONE_THREAD)
{
    init_all_and_use(ranks, (const int[MAX_RANKS]){ 0 });
    init_all_and_use(device_is_gpu() ? 1 : ranks, NULL);
}

static void init_and_use(int rank, int ranks, void *config)
{
    ncclComm_t comm;
    OK(ncclCommInitRankConfig(&comm, ranks, comm_new_id(rank), rank, config));
    check_works(comm_adopt(comm), rank);
    comm_destroy(comm);
}

SCENARIO(a_config_may_set_every_field_or_be_null, 2, 0)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    init_and_use(rank, ranks, NULL);
    init_and_use(rank, ranks, &config);
    config.blocking = config.splitShare = config.shrinkShare = config.nvlinkCentricSched = 1;
    config.cgaClusterSize = config.minCTAs = config.nvlsCTAs = config.nChannelsPerNetPeer = 2;
    config.maxCTAs = 3 + rank; /* Ranks need not agree. */
    config.trafficClass = config.collnetEnable = 0;
    config.CTAPolicy = NCCL_CTA_POLICY_ZERO;
    config.netName = "Socket";
    config.commName = "every field";
    init_and_use(rank, ranks, &config);
}

SCENARIO(an_old_config_is_not_read_past_its_size_or_version, 2, 0)
{
    /* The struct of release 2.14 ends with `blocking` and padding. A page that faults follows. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE), old_bytes = 24;
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.size = old_bytes;
    config.version = NCCL_VERSION(2, 14, 3);
    config.cgaClusterSize = -7;
    init_and_use(rank, ranks, memcpy(pages + page - old_bytes, &config, old_bytes));
    munmap(pages, 2 * page);

    config = (ncclConfig_t)NCCL_CONFIG_INITIALIZER;
    config.version = NCCL_VERSION(2, 26, 2);
    config.CTAPolicy = config.shrinkShare = config.nvlinkCentricSched = 99;
    init_and_use(rank, ranks, &config);
}

SCENARIO(a_larger_config_of_a_later_release_is_accepted, 2, 0)
{
    struct {
        ncclConfig_t known;
        int later[10];
    } config = { .known = NCCL_CONFIG_INITIALIZER };
    config.known.size = sizeof config;
    config.known.version = NCCL_VERSION(2, 32, 3);
    memset(config.later, 0x5a, sizeof config.later);
    init_and_use(rank, ranks, &config);
}

SCENARIO(scalable_init_takes_several_ids_at_any_address, 5, 0)
{
    for (int id_count = 1; id_count <= 3 && id_count <= ranks; id_count += 2) {
        char bytes[1 + 3 * sizeof(ncclUniqueId)];
        ncclUniqueId *ids = (ncclUniqueId *)(bytes + 1);
        for (int i = 0; i < id_count; i++) {
            int owner = i * ranks / id_count;
            if (rank == owner)
                OK(ncclGetUniqueId(&ids[i]));
            crew_share(&ids[i], sizeof *ids, owner);
        }
        ncclComm_t comm;
        OK(ncclCommInitRankScalable(&comm, ranks, rank, id_count, ids, NULL));
        check_identity(comm_adopt(comm), rank, ranks);
        check_works(comm, rank);
        comm_destroy(comm);
    }
}

SCENARIO(the_maker_of_an_id_need_not_be_a_rank, 3, 0)
{
    ncclUniqueId id = comm_new_id(rank);
    if (rank > 0) {
        ncclComm_t comm;
        OK(ncclCommInitRank(&comm, ranks - 1, id, ranks - 1 - rank));
        check_works(comm_adopt(comm), rank);
        comm_destroy(comm);
    }
}

SCENARIO(ids_may_be_used_in_another_order_than_they_were_made, 2, 0)
{
    ncclUniqueId ids[] = { comm_new_id(rank), comm_new_id(rank), comm_new_id(rank) };
    ncclComm_t comms[LENGTH(ids)];
    CHECK(memcmp(&ids[0], &ids[1], sizeof *ids) != 0);
    OK(ncclCommInitRank(&comms[2], ranks, ids[2], rank));
    OK(ncclGroupStart());
    OK(ncclCommInitRank(&comms[rank % 2], ranks, ids[rank % 2], rank));
    OK(ncclCommInitRank(&comms[1 - rank % 2], ranks, ids[1 - rank % 2], rank));
    OK(ncclGroupEnd());
    for (int i = 0; i < LENGTH(comms); i++)
        check_works(comm_adopt(comms[i]), rank);
    comm_destroy_all(comms, LENGTH(comms));
}

SCENARIO(many_communicators_live_side_by_side, 2, 0)
{
    ncclComm_t comms[12];
    for (int i = 0; i < LENGTH(comms); i++)
        comms[i] = comm_create(rank, ranks);
    for (int i = 0; i < 3 * LENGTH(comms); i++)
        check_works(comms[i * 5 % LENGTH(comms)], rank);
    for (int i = 0; i < LENGTH(comms); i++)
        comm_destroy(comms[rank % 2 ? i : LENGTH(comms) - 1 - i]);
}

static void join_and_use(ncclUniqueId id, int rank, int ranks)
{
    ncclComm_t comm;
    device_attach();
    OK(ncclCommInitRank(&comm, ranks, id, rank));
    check_works(comm_adopt(comm), rank);
    comm_destroy(comm);
}

SCENARIO(ranks_may_be_forked_after_the_id_is_made, 3, ONE_THREAD | UNATTACHED)
{
    if (UNDER_TSAN) {
        crew_skip("ThreadSanitizer allows no threads in the child of a threaded process");
        return;
    }
    ncclUniqueId id;
    OK(ncclGetUniqueId(&id));
    for (int child = 1; child < ranks; child++) {
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            join_and_use(id, child, ranks);
            _exit(0);
        }
    }
    join_and_use(id, 0, ranks);
    for (int status; wait(&status) > 0;)
        CHECK_EQUAL(status, 0);
}

static int number_from(const char *variable, int fallback)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : fallback;
}

/* Alone it is a job of one rank; under `weft run -n` each copy of the program is a rank. */
SCENARIO(init_from_env_joins_the_launched_job, 1, ONE_THREAD | UNATTACHED)
{
    for (int round = 0; round < 2; round++) {
        ncclComm_t comm;
        OK(weft_comm_init_from_env(&comm));
        device_attach();
        check_identity(comm_adopt(comm), number_from("RANK", 0), number_from("WORLD_SIZE", 1));
        check_works(comm, 0);
        comm_destroy(comm);
    }
}
