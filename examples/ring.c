/* ring.c: each rank sends to the next one, and receives from the one before.
 *
 * The two calls are in one group, so they go on together. One after the other, every rank would
 * wait in its send for a receive that nobody has reached. */
#include "example.h"

#define COUNT (1 << 18)

int main(void)
{
    ncclComm_t comm;
    int rank, ranks;
    float *out, *in;

    find_gpus();
    CHECK(weft_comm_init_from_env(&comm));
    CHECK(ncclCommUserRank(comm, &rank));
    CHECK(ncclCommCount(comm, &ranks));
    cudaStream_t stream = create_stream();
    CHECK(ncclMemAlloc((void **)&out, COUNT * sizeof(float)));
    CHECK(ncclMemAlloc((void **)&in, COUNT * sizeof(float)));
    fill(out, COUNT, 100 * (float)rank, stream);

    /* There are no tags: the messages between two ranks match in order, and must agree in size. */
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    CHECK(ncclGroupStart());
    CHECK(ncclSend(out, COUNT, ncclFloat, next, comm, stream));
    CHECK(ncclRecv(in, COUNT, ncclFloat, previous, comm, stream));
    CHECK(ncclGroupEnd());
    CHECK(wait_for(comm, stream));
    printf("rank %d got %g from rank %d\n", rank, read_one(in + COUNT - 1, stream), previous);

    CHECK(ncclCommDestroy(comm));
    CHECK(ncclMemFree(out));
    CHECK(ncclMemFree(in));
    return 0;
}
