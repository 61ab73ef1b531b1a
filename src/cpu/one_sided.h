/* cpu/one_sided.h: puts and waits between the ranks of one host. */
#pragma once
#include "cpu/engine.h"
#include "plan/one_sided.h"

/* Returns when the call is done, or has raised a fault on the status page. True if it is done. */
bool wf_cpu_run_one_sided(struct wf_cpu_engine *engine, const struct wf_one_sided *call);
