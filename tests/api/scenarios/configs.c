/* scenarios/configs.c: the options of single collectives, and those that later releases add. */
#include <string.h>

#include "rig/probe.h"

#define REFUSED(call, ...) CHECK_ERROR(call, ncclInvalidArgument, __VA_ARGS__)

enum { COUNT = 100, ROOT = 1, KINDS = 8 };

/* Collective number `kind`, by its plain name or by the one that takes `config`. */
static ncclResult_t call(int kind, const struct probe *probe, bool plain,
                         const ncclCollConfig_t *config)
{
#define CALL(name, ...)                                                                          \
    (plain ? name(probe->in, probe->out, COUNT, __VA_ARGS__, probe->comm, probe->stream)         \
           : name##Config(probe->in, probe->out, COUNT, __VA_ARGS__, probe->comm, probe->stream, \
                          config))
    switch (kind) {
    case 0:
        return CALL(ncclAllReduce, ncclInt32, ncclMax);
    case 1:
        return CALL(ncclReduce, ncclInt32, ncclProd, ROOT);
    case 2:
        return CALL(ncclReduceScatter, ncclInt32, ncclMin);
    case 3:
        return CALL(ncclBroadcast, ncclInt32, ROOT);
    case 4:
        return CALL(ncclAllGather, ncclInt32);
    case 5:
        return CALL(ncclAlltoAll, ncclInt32);
    case 6:
        return CALL(ncclGather, ncclInt32, ROOT);
    default:
        return CALL(ncclScatter, ncclInt32, ROOT);
    }
}

SCENARIO(a_collective_with_a_config_gives_what_the_plain_one_does, 3, 0)
{
    ncclConfigExt_t foreign = { .key = { 0x123456, 1 }, .val.i = 7 };
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    config.ext = &foreign;
    config.minCTAs = config.maxCTAs = config.nvlsCTAs = config.cgaClusterSize = 2;
    config.algSelection = "^symk";
    config.CTAPolicy = NCCL_CTA_POLICY_EFFICIENCY | NCCL_CTA_POLICY_ZERO;
    config.userProfilerTag = 99;
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe plain = probe_make(comm, rank, 0), other = probe_make(comm, rank, 1);
    crew_meet();
    for (int kind = 0; kind < KINDS; kind++) {
        probe_reset(&plain, kind);
        probe_reset(&other, kind);
        OK(call(kind, &plain, true, NULL));
        OK(call(kind, &other, false, rank ? &config : NULL));
        comm_wait(comm, plain.stream);
        comm_wait(comm, other.stream);
        CHECK(memcmp(plain.out, other.out, plain.count * sizeof *plain.out) == 0);
    }
    comm_destroy(comm);
}

SCENARIO(a_bad_option_of_a_collective_is_named_and_nothing_runs, 1, ONE_THREAD)
{
    const ncclCollConfig_t fresh = NCCL_COLLCONFIG_INITIALIZER;
    ncclCollConfig_t config = { .size = sizeof config };
    struct probe probe = probe_make(comm_create(rank, ranks), rank, 0);
    REFUSED(call(0, &probe, false, &config), "ncclAllReduceConfig", "NCCL_COLLCONFIG_INITIALIZER");
    config = fresh;
    config.minCTAs = 9;
    config.maxCTAs = 8;
    REFUSED(call(4, &probe, false, &config), "ncclAllGatherConfig", "minCTAs is 9", "1 to 8");
    config = fresh;
    config.CTAPolicy = 4;
    REFUSED(call(0, &probe, false, &config), "CTAPolicy is 4");
    config = fresh;
    config.algSelection = "ring";
    REFUSED(call(0, &probe, false, &config), "\"ring\"", "forceAlgSelection");
    config.forceAlgSelection = 2;
    REFUSED(call(0, &probe, false, &config), "forceAlgSelection is 2");
    probe_check_untouched(&probe);
    config.size = offsetof(ncclCollConfig_t, algSelection);
    OK(call(0, &probe, false, &config));
    config.size = sizeof config;
    config.forceAlgSelection = 0;
    OK(call(0, &probe, false, &config));
    comm_destroy(probe.comm);
}

SCENARIO(the_event_of_a_collective_follows_the_earlier_work_of_its_stream, 2, GPU_ONLY)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe first = probe_make(comm, rank, 0), second = probe_make(comm, rank, 1);
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    config.launchCompletionEvent = event_create();
    second.stream = first.stream;
    crew_meet();
    if (rank != 0)
        crew_meet();
    OK(probe_start(&first));
    OK(call(0, &second, false, &config));
    if (rank == 0) {
        CHECK(event_is_pending(config.launchCompletionEvent));
        crew_meet();
    }
    probe_check_sum(&first);
    CHECK(!event_is_pending(config.launchCompletionEvent));
    event_destroy(config.launchCompletionEvent);
    comm_destroy(comm);
}

SCENARIO(a_config_of_release_2_32_is_accepted_but_for_an_implicit_order, 1, ONE_THREAD)
{
    struct {
        ncclConfig_t old;
        int graphUsageMode, numRmaCtx, maxP2pPeers, graphStreamOrdering, launchOrderImplicit;
        int numRmaSig, rmaEagerInit, hostCftMode, nvlsHostMode;
    } config = { NCCL_CONFIG_INITIALIZER, 1, 1, 1, 1, 1, 1, 1, 1, 1 };
    ncclUniqueId id = comm_new_id(rank);
    ncclComm_t comm;
    config.old.size = sizeof config;
    config.old.version = NCCL_VERSION(2, 32, 3);
    config.old.CTAPolicy = NCCL_CTA_POLICY_EFFICIENCY | NCCL_CTA_POLICY_ZERO;
    REFUSED(ncclCommInitRankConfig(&comm, 1, id, 0, &config.old), "launchOrderImplicit");
    config.launchOrderImplicit = 0;
    OK(ncclCommInitRankConfig(&comm, 1, id, 0, &config.old));
    check_works(comm_adopt(comm), rank);
    comm_destroy(comm);
}
