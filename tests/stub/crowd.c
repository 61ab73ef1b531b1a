/* crowd.c: one of more GPU ranks than a team can have. It makes a tiny call of each kind that has a
 * way of its own across hosts, and uses device memory directly, which only the stub allows. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

static _Noreturn void fail(const char *condition)
{
    fprintf(stderr, "FAILED: %s is false: %s\n", condition, ncclGetLastError(NULL));
    exit(EXIT_FAILURE);
}

static void finish(ncclResult_t result)
{
    CHECK(result == ncclSuccess && cuStreamSynchronize(NULL) == CUDA_SUCCESS);
}

/* Rank 0's only block gets more lanes than it could on one host. */
static void exchange_with_first(ncclComm_t comm, int rank, int ranks, const int *in, int *out)
{
    const int peers = rank == 0 ? ranks : 1;
    CHECK(!ncclGroupStart());
    for (int peer = 0; peer < peers; peer++)
        CHECK(!ncclSend(in + peer, 1, ncclInt, peer, comm, NULL) &&
              !ncclRecv(out + peer, 1, ncclInt, peer, comm, NULL));
    finish(ncclGroupEnd());
    for (int peer = 0; peer < peers; peer++)
        CHECK(out[peer] == 1000 * peer + rank);
}

int main(void)
{
    ncclComm_t comm;
    CUcontext context;
    CUdeviceptr memory;
    int rank, ranks;
    CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    CHECK(!weft_comm_init_from_env(&comm));
    CHECK(!ncclCommUserRank(comm, &rank) && !ncclCommCount(comm, &ranks));
    CHECK(!cuMemAlloc(&memory, 2 * sizeof(int) * (size_t)ranks));
    int *in = (int *)memory, *out = in + ranks; /* NOLINT(performance-no-int-to-ptr) */
    for (int peer = 0; peer < ranks; peer++)
        in[peer] = 1000 * rank + peer;

    finish(ncclReduceScatter(in, out, 1, ncclInt, ncclSum, comm, NULL));
    CHECK(out[0] == 1000 * ranks * (ranks - 1) / 2 + ranks * rank);
    finish(ncclAllGather(in, out, 1, ncclInt, comm, NULL));
    for (int peer = 0; peer < ranks; peer++)
        CHECK(out[peer] == 1000 * peer);

    exchange_with_first(comm, rank, ranks, in, out);
    int opposite = ranks - 1 - rank;
    CHECK(!ncclGroupStart() && !ncclSend(in, 1, ncclInt, opposite, comm, NULL) &&
          !ncclRecv(out, 1, ncclInt, opposite, comm, NULL));
    finish(ncclGroupEnd());
    CHECK(out[0] == 1000 * opposite);

    finish(ncclAlltoAll(in, out, 1, ncclInt, comm, NULL));
    for (int peer = 0; peer < ranks; peer++)
        CHECK(out[peer] == 1000 * peer + rank);
    CHECK(!ncclCommDestroy(comm) && !cuMemFree(memory));
    return 0;
}
