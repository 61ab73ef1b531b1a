/* streams.h: the little of the driver that a puppet needs. Any failure ends the process. */
#pragma once
#include <nccl.h>
#include <stdbool.h>

/* Makes device 0's context current, and gives a stream in it. */
cudaStream_t stream_create(void);
bool stream_is_idle(cudaStream_t stream);

/* Queues work that never ends. */
void stream_stall(cudaStream_t stream);

void capture_begin(cudaStream_t stream);
void capture_end_and_launch(cudaStream_t stream);

/* Has the process's exit wait for the GPU, as the exit handlers of frameworks do: last of all,
 * or `by_handler`, before all that was registered earlier. */
void synchronize_at_exit(bool by_handler);
