/* nvshmem/calls.h: host and stream calls, as launches of the library's kernels.
 *
 * A stream call passes everything by value, so a graph can capture it. A host call is the same on a
 * stream of the library's, and a wait that the watcher can end. Each call fills in the `state` of
 * its arguments. */
#pragma once
#include "nvshmem/launch.h"

/* If it `fetches`, it waits and gives what the word held. */
uint64_t wf_nv_errand(struct wf_nv_place place, struct wf_nvshmem_errand_arguments *arguments,
                      bool fetches);

void wf_nv_collective(struct wf_nv_place place, struct wf_nvshmem_collective_arguments *arguments);

/* For what the host has issued. */
void wf_nv_fence(const char *call);
void wf_nv_quiet(const char *call);
