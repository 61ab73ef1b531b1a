/* one_thread.c: one thread drives every device.
 *
 * No launcher and no id are needed. The price is that each collective must be in a group: a rank's
 * call may wait for the other ranks, whose calls this thread has yet to make. */
#include "example.h"

#define RANKS 4

int main(void)
{
    ncclComm_t comms[RANKS];
    cudaStream_t streams[RANKS];
    float *buffers[RANKS];
    int devices[RANKS];

    find_gpus();
    for (int rank = 0; rank < RANKS; rank++) {
        devices[rank] = device_of(rank);
        use_device(devices[rank]);
        streams[rank] = create_stream();
        CHECK(ncclMemAlloc((void **)&buffers[rank], sizeof(float)));
        fill(buffers[rank], 1, (float)rank + 1, streams[rank]);
    }
    CHECK(ncclCommInitAll(comms, RANKS, devices));

    CHECK(ncclGroupStart());
    for (int rank = 0; rank < RANKS; rank++)
        CHECK(ncclAllReduce(buffers[rank], buffers[rank], 1, ncclFloat, ncclSum, comms[rank],
                            streams[rank]));
    CHECK(ncclGroupEnd());

    for (int rank = 0; rank < RANKS; rank++) {
        use_device(devices[rank]);
        CHECK(wait_for(comms[rank], streams[rank]));
        printf("rank %d: the sum is %g\n", rank, read_one(buffers[rank], streams[rank]));
        CHECK(ncclCommDestroy(comms[rank]));
        CHECK(ncclMemFree(buffers[rank]));
    }
    return 0;
}
