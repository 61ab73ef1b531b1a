/* process_per_device.c: each device has a process of its own, as in most jobs.
 *
 * With NCCL's calls alone, rank 0 would call ncclGetUniqueId, the program would carry the id to the
 * others, and all would call ncclCommInitRank. Here one call does all that, through whichever
 * launcher started the job: weft run, srun, mpirun or torchrun. It also picks the device. */
#include "example.h"

int main(void)
{
    ncclComm_t comm;
    int rank, ranks;
    float *buffer;

    find_gpus();
    CHECK(weft_comm_init_from_env(&comm));
    CHECK(ncclCommUserRank(comm, &rank));
    CHECK(ncclCommCount(comm, &ranks));
    cudaStream_t stream = create_stream();
    CHECK(ncclMemAlloc((void **)&buffer, sizeof(float)));

    fill(buffer, 1, rank == 0 ? 42 : 0, stream);
    CHECK(ncclBroadcast(buffer, buffer, 1, ncclFloat, 0, comm, stream));
    CHECK(wait_for(comm, stream));
    printf("rank %d of %d: rank 0 says %g\n", rank, ranks, read_one(buffer, stream));

    CHECK(ncclCommDestroy(comm));
    CHECK(ncclMemFree(buffer));
    return 0;
}
