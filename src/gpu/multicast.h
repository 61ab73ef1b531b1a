/* gpu/multicast.h: the self-test of a multicast object, and which collectives then use it. */
#pragma once
#include "gpu/engine.h"

#define WF_MAX_MULTICAST_RANKS 32

/* The self-test is a small all-reduce in place, by the code that runs real ones. `own` is the
 * memory that this rank has bound at offset 0. Each step waits for its work, and all ranks must
 * have ended one before any starts the next. */
enum wf_cause wf_gpu_multicast_fill(struct wf_gpu_engine *engine,
                                    const struct wf_multicast *multicast, char *own,
                                    struct wf_error *err);
enum wf_cause wf_gpu_multicast_sum(struct wf_gpu_engine *engine,
                                   const struct wf_multicast *multicast, struct wf_error *err);
enum wf_cause wf_gpu_multicast_verify(struct wf_gpu_engine *engine,
                                      const struct wf_multicast *multicast, const char *own,
                                      struct wf_error *err);

/* Lets collectives use `multicast`, which must outlive all launches: where it saves traffic, or if
 * `insisted`, wherever they can. */
void wf_gpu_multicast_adopt(struct wf_gpu_engine *engine, const struct wf_multicast *multicast,
                            bool insisted);

/* Fills *out if the work is one collective whose direct plan can go through multicast addresses. */
bool wf_gpu_multicast_plan(const struct wf_gpu_engine *engine, const struct wf_work *work,
                           struct wf_multicast_slice *out);
