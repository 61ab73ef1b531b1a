/* gpu/one_sided.h: puts and waits between GPUs that map each other. */
#pragma once
#include "gpu/engine.h"
#include "plan/one_sided.h"

/* Queues those of the calls that are waits, or those that are not. The driver copies the data, and
 * one small kernel then gives or awaits all signals. Sets *captured if they go into a graph. Needs
 * the context current. */
enum wf_cause wf_gpu_launch_one_sided(struct wf_gpu_engine *engine, wf_cu_stream stream,
                                      const struct wf_one_sided *calls, size_t count, bool waits,
                                      bool *captured, struct wf_error *err);
