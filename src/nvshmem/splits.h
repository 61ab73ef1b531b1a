/* nvshmem/splits.h: making teams.
 *
 * Each call gives the same result on all members, and WF_NV_NO_TEAM after an error and to a PE that
 * is left out. */
#pragma once
#include "nvshmem/teams.h"

/* Collective over `parent`. PEs that name different teams make several at once. */
enum wf_cause wf_nv_team_split(const char *call, int parent, int start, int stride, int size,
                               int *out, struct wf_error *err);
enum wf_cause wf_nv_team_split_2d(const char *call, int parent, int width, int *row, int *column,
                                  struct wf_error *err);

/* Collective over the `size` PEs that pass this `id`. */
enum wf_cause wf_nv_team_form(const char *call, uint64_t id, int size, int rank, int *out,
                              struct wf_error *err);
