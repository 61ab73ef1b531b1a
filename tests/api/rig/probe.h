/* rig/probe.h: a small all-reduce with a known result, which shows that a communicator works.
 *
 * `seat` is a rank of the job, and picks the memory and the streams; the rank in `comm` may differ.
 * This header brings in the rest of the rig. */
#pragma once
#include "rig/check.h"
#include "rig/comm.h"
#include "rig/device.h"

#define PROBE_CAPACITY (SCRATCH_BYTES / 2 / sizeof(int32_t))

struct probe {
    ncclComm_t comm;
    cudaStream_t stream;
    int32_t *in, *out; /* pinned, of PROBE_CAPACITY elements each */
    size_t count;
    int rank, ranks, salt;
};

/* Probes that are in use together need different lanes, below STREAMS_PER_RANK. */
struct probe probe_make(ncclComm_t comm, int seat, int lane);

/* Writes new inputs, and clears the output. All ranks use the same salt. */
void probe_reset(struct probe *probe, int salt);

/* Rank `rank`'s input at `index`. */
int32_t probe_value(const struct probe *probe, int rank, size_t index);

ncclResult_t probe_start(const struct probe *probe);
ncclResult_t probe_send(const struct probe *probe, int peer);
ncclResult_t probe_receive(const struct probe *probe, int peer);

/* Each waits for the probe's stream, then compares the output. */
void probe_check_sum(const struct probe *probe);
void probe_check_received(const struct probe *probe, int peer);
void probe_check_untouched(const struct probe *probe);

/* Collective. Runs a probe from start to end. */
void check_works(ncclComm_t comm, int seat);
void check_all_work(const ncclComm_t *comms, int ranks);

/* Collective over the whole job. An all-reduce in place on `bytes` of any device memory. */
void check_works_on(ncclComm_t comm, int seat, void *memory, size_t bytes);

void check_identity(ncclComm_t comm, int rank, int ranks);
