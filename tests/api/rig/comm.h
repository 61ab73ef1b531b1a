/* rig/comm.h: communicators for scenarios, remembered so that a failure can stop their kernels. */
#pragma once
#include <nccl.h>

/* Collective. A new id from rank 0. */
ncclUniqueId comm_new_id(int rank);

/* Collective. A communicator of all the job's ranks. */
ncclComm_t comm_create(int rank, int ranks);

ncclComm_t comm_create_nonblocking(int rank, int ranks);

/* Blocking ones, for a thread that drives every rank. */
void comm_create_all(ncclComm_t *comms, int ranks);

/* Remembers a communicator made in another way, and returns it. */
ncclComm_t comm_adopt(ncclComm_t comm);

void comm_destroy(ncclComm_t comm);
void comm_destroy_all(ncclComm_t *comms, int ranks);
void comm_abort(ncclComm_t comm);

/* After a failure: aborts every communicator of this process. */
void comm_abort_all(void);

ncclResult_t comm_state(ncclComm_t comm);

/* The result of a call on a non-blocking communicator, once it is no longer in progress. */
ncclResult_t comm_settle(ncclComm_t comm, ncclResult_t returned);

/* The result of a call once its work has ended, or has failed and left `stream` held. */
ncclResult_t comm_outcome(ncclComm_t comm, ncclResult_t returned, cudaStream_t stream);

/* Waits for `stream`; an error on `comm` is a failure. */
void comm_wait(ncclComm_t comm, cudaStream_t stream);
