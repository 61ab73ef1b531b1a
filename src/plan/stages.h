/* plan/stages.h: what route.c needs to know of how stages.c uses a scratch area. */
#pragma once
#include "plan/route.h"

/* Whether a chunk has a piece of every rank's block, each in a slot of the scratch area. */
static inline bool wf_route_is_in_slots(const struct wf_route *route)
{
    return route->length > 1 && route->call.kind != WF_ALL_REDUCE &&
           route->call.kind != WF_REDUCE && route->call.kind != WF_BROADCAST;
}

/* How many there are, with those that pad a smaller team to the size of the largest. */
uint64_t wf_route_scratch_slots(const struct wf_hierarchy *hierarchy, const struct wf_route *route);
