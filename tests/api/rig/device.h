/* rig/device.h: memory, streams and graphs, the same on the CPU and the GPU.
 *
 * On the CPU, memory is the heap, streams are NULL and always idle, and there are no graphs.
 *
 * Ranks that are threads share one CUDA context, where allocating, freeing and copying may wait for
 * another rank's kernel. So scenarios do those only between meetings, while no kernel runs. */
#pragma once
#include <nccl.h>
#include <stdbool.h>

typedef struct CUgraphExec_st *graph_t;
typedef struct CUctx_st *context_t;

/* Reads WEFT_DEVICE, and sets it to cpu if it is unset. Touches no driver. */
void device_choose(void);
bool device_is_gpu(void);

/* Makes the process's context current: the one that the first caller had, or else device 0's. */
void device_attach(void);
size_t device_free_bytes(void);

/* Aligned to 256 bytes. */
void *device_alloc(size_t bytes);
void device_free(void *memory);

/* Host memory that copies, and kernels, can reach. It is not zeroed. */
void *pinned_alloc(size_t bytes);
void pinned_free(void *memory);

/* Pinned memory that lasts as long as the process, and so is had without a call to the driver.
 * Each rank has as many pieces as STREAMS_PER_RANK. */
#define SCRATCH_BYTES ((size_t)256 << 10)
void *scratch_of(int rank, int index);

/* Between device and pinned memory, either way. Returns when the copy is done. */
void device_copy(void *to, const void *from, size_t bytes, cudaStream_t stream);

/* How many streams each rank of the current job has: 1 to STREAMS_PER_RANK. */
#define STREAMS_PER_RANK 3
int stream_count(void);
cudaStream_t stream_of(int rank, int index);
bool stream_is_idle(cudaStream_t stream);
void stream_wait(cudaStream_t stream);

/* Makes `later` wait for what `earlier` now holds. Inside a capture, this forks or joins. */
void stream_follow(cudaStream_t later, cudaStream_t earlier);

/* The rest is for the GPU alone. */
cudaEvent_t event_create(void);
bool event_is_pending(cudaEvent_t event);
void event_destroy(cudaEvent_t event);

void capture_begin(cudaStream_t stream);
graph_t capture_end(cudaStream_t stream);
/* Its two halves, for a thread with several captures: the driver instantiates none while one is
 * open. */
void *capture_stop(cudaStream_t stream);
graph_t graph_instantiate(void *captured);
void graph_launch(graph_t graph, cudaStream_t stream);
void graph_destroy(graph_t graph);

context_t context_current(void);
void context_set(context_t context);
