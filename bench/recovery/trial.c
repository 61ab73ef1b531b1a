/* trial.c: the ranks of a trial. The victim dies with no work on the GPU, as MPS requires, while
 * the others wait for it in an all-reduce. */
#include "trial.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "node/device.h"

#define COUNT (REDUCED_BYTES / sizeof(uint32_t))
#define SETTLE_US 20000 /* until the survivors have gone from spinning to sleeping */
#define POLL_US 100

static struct wf_error err;
static struct wf_device device;
static wf_cu_stream stream;
static wf_cu_event reduced;
static uint32_t host[COUNT], *buffer = host;

static void require(enum wf_cause cause)
{
    if (cause == WF_OK)
        return;
    wf_log_error(WF_LOG_ALWAYS, -1, &err);
    _exit(1);
}

static void require_that(bool good, const char *what)
{
    if (!good)
        require(wf_fail(&err, WF_INTERNAL, WF_THIS_RANK, NULL, "%s; the last error is \"%s\"", what,
                        ncclGetLastError(NULL)));
}

#define NCCL(call) require_that((call) == ncclSuccess, #call " failed")

static void open_device(struct trial *trial, int index)
{
    struct wf_settings settings;
    int gpus;
    require(wf_settings_read(&settings, &err));
    require(wf_device_count(&settings, &gpus, &err));
    if (gpus == 0)
        return;
    require(wf_device_select(&settings, index % gpus, &device, &err));
    require(WF_CU(&err, cuCtxSetCurrent, device.context));
    require(WF_CU(&err, cuStreamCreate, &stream, WF_CU_STREAM_NON_BLOCKING));
    require(WF_CU(&err, cuEventCreate, &reduced, 0));
    require(WF_CU(&err, cuMemAlloc, (void **)&buffer, REDUCED_BYTES));
    trial->on_gpu = true;
}

static void copy(void *to, const void *from)
{
    if (!device.gpu)
        return;
    require(WF_CU(&err, cuMemcpyAsync, to, from, REDUCED_BYTES, stream));
    require(WF_CU(&err, cuStreamSynchronize, stream));
}

static ncclResult_t reduce(ncclComm_t comm, int first_rank)
{
    for (uint32_t i = 0; i < COUNT; i++)
        host[i] = (i + 1) * (uint32_t)(first_rank + 1);
    copy(buffer, host);
    ncclResult_t result =
        ncclAllReduce(buffer, buffer, COUNT, ncclUint32, ncclSum, comm, (cudaStream_t)stream);
    if (device.gpu)
        require(WF_CU(&err, cuEventRecord, reduced, stream));
    while (result == ncclSuccess && device.gpu &&
           WF_CU_CODE(cuEventQuery, reduced) == WF_CU_ERROR_NOT_READY) {
        usleep(POLL_US);
        NCCL(ncclCommGetAsyncError(comm, &result));
    }
    return result;
}

/* `absent` is -1 for none. */
static void check_sum(int ranks, int absent)
{
    copy(host, buffer);
    for (uint32_t i = 0; i < COUNT; i++)
        require_that(host[i] == (i + 1) * (uint32_t)(ranks * (ranks + 1) / 2 - (absent + 1)),
                     "an all-reduce gave a wrong sum");
}

static ncclComm_t join(struct trial *trial, int rank)
{
    ncclComm_t comm;
    if (rank == 0)
        NCCL(ncclGetUniqueId(&trial->id));
    pthread_barrier_wait(&trial->everyone);
    NCCL(ncclCommInitRank(&comm, trial->ranks, trial->id, rank));
    NCCL(reduce(comm, rank));
    check_sum(trial->ranks, -1);
    pthread_barrier_wait(&trial->everyone);
    return comm;
}

void be_victim(struct trial *trial, int number)
{
    open_device(trial, trial->ranks - 1);
    join(trial, victim_of(trial, number));
    usleep(SETTLE_US);
    trial->killed_ns = wf_now_ns();
    for (;;)
        raise(SIGKILL);
}

static void survive(struct trial *trial, int index, int number)
{
    int victim = victim_of(trial, number), rank = index + (index >= victim);
    char name[32];
    ncclComm_t comm = join(trial, rank), child;
    ncclResult_t result = reduce(comm, rank);
    trial->error_ns[index] = wf_now_ns();
    snprintf(name, sizeof name, "rank %d (", victim);
    require_that(result == ncclRemoteError && strstr(ncclGetLastError(comm), name),
                 "no error named the victim");
    if (way_of(number) == BY_LIST)
        NCCL(ncclCommShrink(comm, &victim, 1, &child, NULL, NCCL_SHRINK_ABORT));
    else
        NCCL(weft_comm_shrink(comm, &child, NULL));
    NCCL(reduce(child, rank));
    trial->reduced_ns[index] = wf_now_ns();
    pthread_barrier_wait(&trial->survivors);
    check_sum(trial->ranks, victim);
    NCCL(ncclCommDestroy(child));
    NCCL(ncclCommDestroy(comm));
    trial->done++;
}

void be_survivor(struct trial *trial, int index, int trials)
{
    open_device(trial, index);
    for (int number = 0; number < trials; number++)
        survive(trial, index, number);
    exit(0);
}
