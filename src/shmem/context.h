/* shmem/context.h: contexts. All share one path to each PE, so a context only says how PEs are
 * numbered. */
#pragma once
#include "shmem/team.h"

/* A handle is one of these, or a context's address. */
#define WF_NO_CONTEXT ((void *)0)
#define WF_DEFAULT_CONTEXT ((void *)1)

/* WF_NO_CONTEXT if out of memory. */
void *wf_context_create(struct wf_team *team);

void wf_context_destroy(const char *call, void *handle);

/* Destroys those of `team`, or with NULL all. Unlike the above, it leaves the quiet to the caller.
 */
void wf_contexts_destroy(const struct wf_team *team);

struct wf_team *wf_context_team(const char *call, const void *handle);

/* The world's number for the context's PE `pe`. */
int wf_context_translate(const char *call, const void *handle, int pe);
