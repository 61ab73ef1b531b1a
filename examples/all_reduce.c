/* all_reduce.c: combining an array over all ranks, as data-parallel training does with gradients.
 *
 * Every rank makes the same calls in the same order, with the same count, type and operator. If one
 * does not, Weft gives an error that shows both calls. */
#include "example.h"

#define COUNT (1 << 18)

int main(void)
{
    ncclComm_t comm;
    int rank, ranks;
    float *gradient, *largest;

    find_gpus();
    CHECK(weft_comm_init_from_env(&comm));
    CHECK(ncclCommUserRank(comm, &rank));
    CHECK(ncclCommCount(comm, &ranks));
    cudaStream_t stream = create_stream();
    CHECK(ncclMemAlloc((void **)&gradient, COUNT * sizeof(float)));
    CHECK(ncclMemAlloc((void **)&largest, COUNT * sizeof(float)));
    fill(gradient, COUNT, (float)rank + 1, stream);

    /* Into another buffer, and then in place. On a GPU both calls only queue their work, which runs
     * in this order. */
    CHECK(ncclAllReduce(gradient, largest, COUNT, ncclFloat, ncclMax, comm, stream));
    CHECK(ncclAllReduce(gradient, gradient, COUNT, ncclFloat, ncclAvg, comm, stream));
    CHECK(wait_for(comm, stream));
    printf("rank %d of %d: largest %g, mean %g\n", rank, ranks,
           read_one(largest + COUNT - 1, stream), read_one(gradient + COUNT - 1, stream));

    CHECK(ncclCommDestroy(comm));
    CHECK(ncclMemFree(gradient));
    CHECK(ncclMemFree(largest));
    return 0;
}
