/* observe/stopwatch.h: following a rank's kernels by the stamps that their blocks leave.
 *
 * A thread reads the stamps while launches are under way, and reports them. It never calls CUDA. */
#pragma once
#include "gpu/launch.h"
#include "observe/audience.h"

struct wf_stopwatch;

/* Needs the engine's context current. `audience` and the engine's memory must outlive it. */
enum wf_cause wf_stopwatch_create(struct wf_stopwatch **out, const struct wf_audience *audience,
                                  struct wf_gpu_engine *engine, struct wf_error *err);

/* Reports what is left. Calls that have begun and not ended count as failed. Takes NULL too. */
void wf_stopwatch_destroy(struct wf_stopwatch *watch);

/* The rest is for the issuing thread. The first copies the sightings of the task's calls and gives
 * it stamps, unless too many launches are under way. If the task then comes out of its launch
 * `stamping`, the second must follow. */
void wf_stopwatch_arm(struct wf_stopwatch *watch, struct wf_gpu_task *task, uint32_t blocks,
                      const struct wf_sighting *collectives, const struct wf_sighting *transfers,
                      size_t transfer_count);
void wf_stopwatch_follow(struct wf_stopwatch *watch);
