/* rig/comm.c: creating, watching and ending communicators. */
#include "rig/comm.h"

#include <pthread.h>
#include <unistd.h>
#include <weft.h>

#include "rig/check.h"
#include "rig/device.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ncclComm_t live[256];

static void replace(ncclComm_t old, ncclComm_t new)
{
    int at = 0;
    pthread_mutex_lock(&lock);
    while (at < LENGTH(live) && live[at] != old)
        at++;
    if (at < LENGTH(live))
        live[at] = new;
    pthread_mutex_unlock(&lock);
}

ncclUniqueId comm_new_id(int rank)
{
    ncclUniqueId id;
    if (rank == 0)
        OK(ncclGetUniqueId(&id));
    crew_share(&id, sizeof id, 0);
    return id;
}

ncclComm_t comm_create(int rank, int ranks)
{
    ncclComm_t comm;
    if (ranks == crew_launched_size())
        OK(weft_comm_init_from_env(&comm));
    else
        OK(ncclCommInitRank(&comm, ranks, comm_new_id(rank), rank));
    return comm_adopt(comm);
}

ncclComm_t comm_create_nonblocking(int rank, int ranks)
{
    ncclComm_t comm = NULL;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclResult_t result = ncclCommInitRankConfig(&comm, ranks, comm_new_id(rank), rank, &config);
    OK(comm_settle(comm_adopt(comm), result));
    return comm;
}

void comm_create_all(ncclComm_t *comms, int ranks)
{
    ncclUniqueId id;
    OK(ncclGetUniqueId(&id));
    OK(ncclGroupStart());
    for (int rank = 0; rank < ranks; rank++)
        OK(ncclCommInitRank(&comms[rank], ranks, id, rank));
    OK(ncclGroupEnd());
    for (int rank = 0; rank < ranks; rank++)
        comm_adopt(comms[rank]);
}

ncclComm_t comm_adopt(ncclComm_t comm)
{
    CHECK(comm != NULL);
    replace(NULL, comm);
    return comm;
}

void comm_destroy(ncclComm_t comm)
{
    replace(comm, NULL);
    OK(ncclCommDestroy(comm));
}

void comm_destroy_all(ncclComm_t *comms, int ranks)
{
    for (int rank = 0; rank < ranks; rank++)
        comm_destroy(comms[rank]);
}

void comm_abort(ncclComm_t comm)
{
    replace(comm, NULL);
    OK(ncclCommAbort(comm));
}

void comm_abort_all(void)
{
    pthread_mutex_lock(&lock); /* Kept: nobody may go on to free one of these again. */
    for (int i = 0; i < LENGTH(live); i++)
        ncclCommAbort(live[i]);
}

ncclResult_t comm_state(ncclComm_t comm)
{
    ncclResult_t state;
    OK(ncclCommGetAsyncError(comm, &state));
    return state;
}

/* Ever longer, since each waking takes the core from those that are awaited. */
static void rest(unsigned polls)
{
    usleep(50u << (polls < 12 ? polls / 2 : 6));
}

ncclResult_t comm_settle(ncclComm_t comm, ncclResult_t returned)
{
    if (returned != ncclSuccess && returned != ncclInProgress)
        return returned;
    for (unsigned polls = 0; (returned = comm_state(comm)) == ncclInProgress; polls++)
        rest(polls);
    return returned;
}

ncclResult_t comm_outcome(ncclComm_t comm, ncclResult_t returned, cudaStream_t stream)
{
    if (!device_is_gpu())
        return returned == ncclInProgress ? comm_settle(comm, returned) : returned;
    for (unsigned polls = 0;
         (returned = comm_settle(comm, returned)) == ncclSuccess && !stream_is_idle(stream);
         polls++)
        rest(polls);
    return returned;
}

void comm_wait(ncclComm_t comm, cudaStream_t stream)
{
    OK(comm_outcome(comm, comm_settle(comm, ncclSuccess), stream));
}
