/* thread_per_device.c: each device has a thread of its own.
 *
 * One thread makes an id, and all join with it. No groups are needed, since no rank's call stands
 * behind another's. */
#include <pthread.h>

#include "example.h"

#define RANKS 4

static ncclUniqueId id;

static void *play(void *argument)
{
    int rank = *(int *)argument;
    ncclComm_t comm;
    float *buffer;

    /* The communicator and the memory belong to the device that is current. */
    use_device(device_of(rank));
    cudaStream_t stream = create_stream();
    CHECK(ncclMemAlloc((void **)&buffer, sizeof(float)));
    fill(buffer, 1, (float)rank + 1, stream);
    CHECK(ncclCommInitRank(&comm, RANKS, id, rank)); /* It returns once all have joined. */

    CHECK(ncclAllReduce(buffer, buffer, 1, ncclFloat, ncclProd, comm, stream));
    CHECK(wait_for(comm, stream));
    printf("rank %d: the product is %g\n", rank, read_one(buffer, stream));

    CHECK(ncclCommDestroy(comm));
    CHECK(ncclMemFree(buffer));
    return NULL;
}

int main(void)
{
    pthread_t threads[RANKS];
    int ranks[RANKS];
    find_gpus();
    CHECK(ncclGetUniqueId(&id));
    for (int rank = 0; rank < RANKS; rank++) {
        ranks[rank] = rank;
        require(pthread_create(&threads[rank], NULL, play, &ranks[rank]) == 0, "pthread_create");
    }
    for (int rank = 0; rank < RANKS; rank++)
        pthread_join(threads[rank], NULL);
    return 0;
}
