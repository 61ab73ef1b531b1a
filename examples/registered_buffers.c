/* registered_buffers.c: telling the library about a buffer that many calls will use.
 *
 * Registering is local, and only a hint: results are the same without it. NCCL can then skip a copy
 * on some paths. Weft only keeps count, and skips copies for windows; see symmetric_memory.c. */
#include "example.h"

#define COUNT (1 << 16)
#define STEPS 3

int main(void)
{
    ncclComm_t comm;
    int rank, ranks;
    float *all;
    void *registration;

    find_gpus();
    CHECK(weft_comm_init_from_env(&comm));
    CHECK(ncclCommUserRank(comm, &rank));
    CHECK(ncclCommCount(comm, &ranks));
    cudaStream_t stream = create_stream();

    /* Once, for a block from each rank. Calls may use any part of it. */
    size_t bytes = (size_t)ranks * COUNT * sizeof(float);
    CHECK(ncclMemAlloc((void **)&all, bytes));
    CHECK(ncclCommRegister(comm, all, bytes, &registration));

    float *mine = all + (size_t)rank * COUNT, *last = all + (size_t)(ranks - 1) * COUNT;
    for (int step = 1; step <= STEPS; step++) {
        fill(mine, COUNT, (float)(step * rank), stream);
        CHECK(ncclAllGather(mine, all, COUNT, ncclFloat, comm, stream));
        CHECK(wait_for(comm, stream));
        if (rank == 0)
            printf("step %d: the last rank has %g\n", step, read_one(last, stream));
    }

    /* After the work has ended, and before the memory goes. */
    CHECK(ncclCommDeregister(comm, registration));
    CHECK(ncclCommDestroy(comm));
    CHECK(ncclMemFree(all));
    return 0;
}
