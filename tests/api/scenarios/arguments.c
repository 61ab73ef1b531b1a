/* scenarios/arguments.c: bad arguments, configs and settings. The text of an error belongs to the
 * whole process, so no two ranks here are threads of one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft.h>

#include "rig/probe.h"

#define REFUSED(call, ...) CHECK_ERROR(call, ncclInvalidArgument, __VA_ARGS__)

/* Of the device API, and so not in nccl.h. */
ncclResult_t ncclDevCommCreate(ncclComm_t comm, const void *requirements, void *device_comm);

/* Makes `calls` on the last of three ranks. All three must work afterwards. */
static void on_one_rank(void (*calls)(ncclComm_t, void *, void *, cudaStream_t))
{
    ncclComm_t comms[3];
    comm_create_all(comms, LENGTH(comms));
    struct probe probe = probe_make(comms[2], 2, 0);
    calls(probe.comm, probe.in, probe.out, probe.stream);
    probe_check_untouched(&probe);
    OK(comm_state(probe.comm));
    check_all_work(comms, LENGTH(comms));
    comm_destroy_all(comms, LENGTH(comms));
}

static void pass_bad_ranks(ncclComm_t comm, void *in, void *out, cudaStream_t stream)
{
    REFUSED(ncclBroadcast(in, out, 1, ncclInt8, 3, comm, stream), "root", "3", "2");
    REFUSED(ncclBcast(out, 1, ncclInt8, -41, comm, stream), "root", "-41");
    REFUSED(ncclReduce(in, out, 1, ncclInt8, ncclSum, 42, comm, stream), "root", "42");
    REFUSED(ncclGather(in, out, 1, ncclInt8, 43, comm, stream), "root", "43");
    REFUSED(ncclScatter(in, out, 0, ncclInt8, 44, comm, stream), "root", "44");
    REFUSED(ncclSend(in, 1, ncclInt8, 45, comm, stream), "peer", "45");
    REFUSED(ncclRecv(out, 1, ncclInt8, -46, comm, stream), "peer", "-46");
}

SCENARIO(a_root_or_peer_out_of_range_is_named, 3, ONE_THREAD)
{
    on_one_rank(pass_bad_ranks);
}

static void pass_bad_enums(ncclComm_t comm, void *in, void *out, cudaStream_t stream)
{
    REFUSED(ncclAllGather(in, out, 1, ncclNumTypes, comm, stream), "type", "12");
    REFUSED(ncclAlltoAll(in, out, 1, (ncclDataType_t)-51, comm, stream), "type", "-51");
    REFUSED(ncclSend(in, 1, (ncclDataType_t)263, 0, comm, stream), "type", "263");
    REFUSED(ncclAllReduce(in, out, 1, ncclInt8, ncclNumOps, comm, stream), "op", "5");
    REFUSED(ncclReduceScatter(in, out, 1, ncclInt8, (ncclRedOp_t)-52, comm, stream), "op", "-52");
    REFUSED(ncclReduce(in, out, 1, ncclInt8, (ncclRedOp_t)256, 0, comm, stream), "op", "256");
}

SCENARIO(an_unknown_type_or_operator_is_named, 3, ONE_THREAD)
{
    on_one_rank(pass_bad_enums);
}

static void pass_bad_buffers(ncclComm_t comm, void *in, void *out, cudaStream_t stream)
{
    REFUSED(ncclAllReduce(NULL, out, 1, ncclInt8, ncclSum, comm, stream), "NULL");
    REFUSED(ncclAllReduce(in, NULL, 1, ncclInt8, ncclSum, comm, stream), "NULL");
    REFUSED(ncclBroadcast(NULL, out, 1, ncclInt8, 2, comm, stream), "NULL");
    REFUSED(ncclGather(in, NULL, 1, ncclInt8, 2, comm, stream), "NULL");
    REFUSED(ncclSend(NULL, 1, ncclInt8, 0, comm, stream), "NULL");
    REFUSED(ncclRecv(NULL, 1, ncclInt8, 0, comm, stream), "NULL");
    REFUSED(ncclAllReduce(in, out, SIZE_MAX, ncclInt64, ncclSum, comm, stream),
            "18446744073709551615");
    /* Only the product with the number of ranks overflows. */
    REFUSED(ncclAllGather(in, out, (size_t)1 << 63, ncclInt8, comm, stream), "9223372036854775808");
}

SCENARIO(a_null_buffer_or_an_overflowing_count_is_refused, 3, ONE_THREAD)
{
    on_one_rank(pass_bad_buffers);
}

static void pass_null_outputs(ncclComm_t comm, void *in, void *out, cudaStream_t stream)
{
    (void)out, (void)stream;
    REFUSED(ncclCommCount(comm, NULL), "NULL");
    REFUSED(ncclCommUserRank(comm, NULL), "NULL");
    REFUSED(ncclCommCuDevice(comm, NULL), "NULL");
    REFUSED(ncclCommGetAsyncError(comm, NULL), "NULL");
    REFUSED(ncclCommSplit(comm, 0, 0, NULL, NULL), "NULL");
    REFUSED(ncclCommRegister(comm, in, 8, NULL), "NULL");
    REFUSED(ncclCommWindowRegister(comm, in, 8, NULL, NCCL_WIN_DEFAULT), "NULL");
    REFUSED(weft_comm_on_gpu(comm, NULL), "NULL");
    REFUSED(ncclGetVersion(NULL), "NULL");
    REFUSED(ncclGetUniqueId(NULL), "NULL");
    REFUSED(weft_comm_init_from_env(NULL), "NULL");
}

SCENARIO(a_null_pointer_for_a_result_is_refused, 3, ONE_THREAD)
{
    on_one_rank(pass_null_outputs);
}

static void ask_for_a_device_communicator(ncclComm_t comm, void *in, void *out, cudaStream_t stream)
{
    (void)stream;
    CHECK_ERROR(ncclDevCommCreate(comm, in, out), ncclInvalidUsage, "needs GPUs");
}

SCENARIO(the_device_api_is_refused_on_the_cpu, 3, ONE_THREAD | CPU_ONLY)
{
    on_one_rank(ask_for_a_device_communicator);
}

SCENARIO(a_null_or_corrupt_communicator_is_refused, 1, ONE_THREAD)
{
    void *garbage = memset(allocate(MIB), 0x5a, MIB), *buffer = scratch_of(0, 0), *handle;
    ncclComm_t comms[] = { NULL, garbage }, child;
    for (int i = 0; i < LENGTH(comms); i++) {
        int number;
        ncclResult_t state;
        ncclWindow_t window;
        REFUSED(ncclAllReduce(buffer, buffer, 1, ncclInt8, ncclSum, comms[i], NULL), "comm");
        REFUSED(ncclSend(buffer, 1, ncclInt8, 0, comms[i], NULL), "comm");
        REFUSED(ncclCommCount(comms[i], &number), "comm");
        REFUSED(ncclCommGetAsyncError(comms[i], &state), "comm");
        REFUSED(ncclCommSplit(comms[i], 0, 0, &child, NULL), "comm");
        REFUSED(ncclCommRegister(comms[i], buffer, 8, &handle), "comm");
        REFUSED(ncclCommWindowRegister(comms[i], buffer, 8, &window, 0), "comm");
    }
    REFUSED(ncclCommFinalize(garbage), "comm");
    REFUSED(ncclCommDestroy(garbage), "comm");
    REFUSED(ncclCommAbort(garbage), "comm");
    free(garbage);
}

static void init_with(ncclUniqueId id)
{
    ncclComm_t comm;
    OK(ncclCommInitRank(&comm, 1, id, 0));
    check_works(comm_adopt(comm), 0);
    comm_destroy(comm);
}

SCENARIO(bad_init_arguments_are_named_and_leave_the_id_usable, 1, ONE_THREAD)
{
    ncclUniqueId id = comm_new_id(rank);
    ncclComm_t comm, comms[2];
    REFUSED(ncclCommInitRank(NULL, 1, id, 0), "NULL");
    REFUSED(ncclCommInitRank(&comm, 0, id, 0), "0");
    REFUSED(ncclCommInitRank(&comm, -61, id, 0), "-61");
    REFUSED(ncclCommInitRank(&comm, 62, id, 62), "62");
    REFUSED(ncclCommInitRank(&comm, 2, id, -63), "-63");
    REFUSED(ncclCommInitRank(&comm, 2, (ncclUniqueId){ 0 }, 0), "id");
    REFUSED(ncclCommInitRankScalable(&comm, 1, 0, -64, &id, NULL), "-64");
    REFUSED(ncclCommInitRankScalable(&comm, 1, 0, 1, NULL, NULL), "NULL");
    REFUSED(ncclCommInitAll(NULL, 2, NULL), "NULL");
    REFUSED(ncclCommInitAll(comms, -65, NULL), "-65");
    REFUSED(ncclCommInitAll(comms, 2, (const int[]){ 0, -66 }), "-66");
    if (device_is_gpu())
        REFUSED(ncclCommInitAll(comms, 2, (const int[]){ 0, 670 }), "670");
    init_with(id);
}

#define FIELD(name) #name, offsetof(ncclConfig_t, name)

SCENARIO(a_bad_config_field_is_named_with_its_value, 1, ONE_THREAD)
{
    static const struct {
        const char *name;
        size_t offset;
        int value;
    } cases[] = { { FIELD(blocking), 71 },          { FIELD(cgaClusterSize), -72 },
                  { FIELD(minCTAs), -73 },          { FIELD(maxCTAs), 0 },
                  { FIELD(minCTAs), 74 },           { FIELD(splitShare), 75 },
                  { FIELD(collnetEnable), 76 },     { FIELD(CTAPolicy), 3 },
                  { FIELD(CTAPolicy), -77 },        { FIELD(shrinkShare), 78 },
                  { FIELD(nvlsCTAs), -79 },         { FIELD(nChannelsPerNetPeer), -80 },
                  { FIELD(nvlinkCentricSched), 81 } };
    ncclUniqueId id = comm_new_id(rank);
    ncclComm_t comm, parent = comm_create(rank, ranks);
    for (int i = 0; i < LENGTH(cases); i++) {
        char value[16];
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        memcpy((char *)&config + cases[i].offset, &cases[i].value, sizeof(int));
        snprintf(value, sizeof value, "%d", cases[i].value);
        crew_note("%s = %s", cases[i].name, value);
        REFUSED(ncclCommInitRankConfig(&comm, 1, id, 0, &config), cases[i].name, value);
        REFUSED(ncclCommSplit(parent, 0, 0, &comm, &config), cases[i].name, value);
    }
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.minCTAs = 19;
    config.maxCTAs = 18;
    REFUSED(ncclCommInitRankConfig(&comm, 1, id, 0, &config), "19", "18");
    config = (ncclConfig_t){ .size = sizeof config };
    REFUSED(ncclCommInitRankConfig(&comm, 1, id, 0, &config), "NCCL_CONFIG_INITIALIZER");
    init_with(id);
    check_works(parent, rank);
    comm_destroy(parent);
}

SCENARIO(a_bad_setting_is_named_with_its_value_and_what_is_allowed, 1, ONE_THREAD)
{
    static const struct {
        const char *name, *value, *allowed;
    } cases[] = {
        { "WEFT_STAGING_BYTES", "12", "4096" },     { "WEFT_EAGER_BYTES", "3 Q", "number" },
        { "WEFT_INIT_TIMEOUT", "soon", "seconds" }, { "WEFT_SIMD", "mmx", "avx2" },
        { "NCCL_MAX_CTAS", "-4", "from 1" },        { "NCCL_COMM_BLOCKING", "7", "0 to 1" }
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        ncclComm_t comm;
        ncclUniqueId id = comm_new_id(rank);
        setenv(cases[i].name, cases[i].value, 1);
        REFUSED(ncclCommInitRank(&comm, 1, id, 0), cases[i].name, cases[i].value, cases[i].allowed);
        unsetenv(cases[i].name);
    }
    init_with(comm_new_id(rank));
}

SCENARIO(a_bad_setting_on_one_rank_fails_init_on_all, 3, PROCESSES_ONLY)
{
    ncclComm_t comm;
    ncclUniqueId id = comm_new_id(rank);
    if (rank == 1)
        setenv("WEFT_SIMD", "mmx", 1);
    CHECK_ERROR(ncclCommInitRank(&comm, ranks, id, rank),
                rank == 1 ? ncclInvalidArgument : ncclRemoteError, "WEFT_SIMD", "mmx");
    unsetenv("WEFT_SIMD");
}

SCENARIO(a_bad_launcher_variable_is_named, 1, ONE_THREAD | CPU_ONLY | LAST_JOB)
{
    ncclComm_t comm;
    setenv("MASTER_ADDR", "127.0.0.1", 1);
    setenv("MASTER_PORT", "1", 1);
    setenv("LOCAL_RANK", "0", 1);
    setenv("WORLD_SIZE", "2", 1);
    setenv("RANK", "91", 1);
    REFUSED(weft_comm_init_from_env(&comm), "RANK", "91");
    setenv("RANK", "0", 1);
    setenv("WORLD_SIZE", "many", 1);
    REFUSED(weft_comm_init_from_env(&comm), "WORLD_SIZE", "many");
}

SCENARIO(asking_for_a_gpu_where_none_is_visible_is_an_error, 1, ONE_THREAD | CPU_ONLY | LAST_JOB)
{
    ncclComm_t comm;
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    setenv("WEFT_DEVICE", "gpu", 1);
    CHECK_RESULT(ncclCommInitAll(&comm, 1, NULL), ncclUnhandledCudaError);
}

SCENARIO(the_version_and_every_error_string_are_there_from_the_start, 1,
         ONE_THREAD | CPU_ONLY | UNATTACHED)
{
    int version = 0;
    ncclResetDebugInit();
    OK(ncclGetVersion(&version));
    CHECK_EQUAL(version, 22809);
    CHECK(strcmp(weft_version(), WEFT_VERSION) == 0);
    CHECK(strcmp(ncclGetLastError(NULL), "") == 0);
    for (int a = 0; a <= ncclNumResults; a++)
        for (int b = 0; b < a; b++)
            CHECK(strcmp(ncclGetErrorString((ncclResult_t)a), ncclGetErrorString((ncclResult_t)b)));
    CHECK(*ncclGetErrorString((ncclResult_t)-1));
}
