/* cpu/teams.h: running the collectives of ranks on several hosts along routes (plan/route.h). */
#pragma once
#include "cpu/engine.h"
#include "plan/route.h"

/* Gives `engine` an engine for each team that its rank is in. `host_base` is where the segments of
 * this host are mapped side by side. That and `hierarchy` must outlive the engine, which must be
 * connected already. */
enum wf_cause wf_cpu_teams_create(struct wf_cpu_engine *engine,
                                  const struct wf_hierarchy *hierarchy, char *host_base,
                                  const struct wf_settings *settings, struct wf_error *err);

/* Takes NULL too. */
void wf_cpu_teams_destroy(struct wf_cpu_teams *teams);

/* As wf_cpu_advance_collectives and wf_cpu_await_collectives, for such an engine. */
bool wf_cpu_advance_routes(struct wf_cpu_task *task);
void wf_cpu_await_routes(struct wf_cpu_task *task);
