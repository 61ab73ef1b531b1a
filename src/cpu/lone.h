/* cpu/lone.h: the short path of an eager collective that is alone in its group, on one host.
 *
 * It sends the messages that a task would, from addresses that it keeps while the call repeats. If
 * a peer is late or disagrees, a task takes over. */
#pragma once
#include "cpu/engine.h"

/* NULL if memory is short. It is freed with free(). */
struct wf_cpu_lone *wf_cpu_lone_create(size_t ranks);

/* Does what wf_cpu_run does. `plan` is the eager one for `header`, which has no scalar. */
bool wf_cpu_run_lone(struct wf_cpu_engine *engine, const struct wf_header *header,
                     const struct wf_plan *plan, const char *in, char *out);
