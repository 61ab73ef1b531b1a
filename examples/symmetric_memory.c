/* symmetric_memory.c: a window, which is memory that every rank registers together.
 *
 * The ranks of a host then map each other's part. A large collective between windows loads and
 * stores there directly, with no staging. The calls themselves stay the same. */
#include "example.h"

#define COUNT (1 << 18)

int main(void)
{
    ncclComm_t comm;
    int rank, ranks;
    float *memory;
    ncclWindow_t window;

    find_gpus();
    CHECK(weft_comm_init_from_env(&comm));
    CHECK(ncclCommUserRank(comm, &rank));
    CHECK(ncclCommCount(comm, &ranks));
    cudaStream_t stream = create_stream();

    /* ncclMemAlloc gives memory that peers can map. Registering is collective, and slow: do it
     * once. The flag promises that all ranks will use the same offsets. */
    size_t bytes = 2 * sizeof(float) * COUNT;
    CHECK(ncclMemAlloc((void **)&memory, bytes));
    CHECK(ncclCommWindowRegister(comm, memory, bytes, &window, NCCL_WIN_COLL_SYMMETRIC));

    float *in = memory, *out = memory + COUNT;
    fill(in, COUNT, (float)rank + 1, stream);
    CHECK(ncclAllReduce(in, out, COUNT, ncclFloat, ncclSum, comm, stream));
    CHECK(wait_for(comm, stream));
    printf("rank %d of %d: the sum is %g\n", rank, ranks, read_one(out + COUNT - 1, stream));

    CHECK(ncclCommWindowDeregister(comm, window));
    CHECK(ncclCommDestroy(comm));
    CHECK(ncclMemFree(memory));
    return 0;
}
