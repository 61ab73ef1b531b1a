/* comm/recovery.h: going on without some ranks. The caller holds a reference.
 *
 * Those that are collective add a job to the thread's open group, and need nothing from ranks that
 * are gone. A child's *handle is NULL until it is ready. */
#pragma once
#include "comm/comm.h"

/* From any thread, and returns in bounded time. Ends the work in flight, and frees nothing. */
enum wf_cause wf_comm_revoke(struct wf_comm *comm, struct wf_error *err);

/* Collective. Revokes if need be, and waits until all ranks have, or are gone. */
enum wf_cause wf_comm_revoke_together(struct wf_comm *comm, struct wf_error *err);

/* Marks the ranks that are gone: as last agreed, or before any agreement, as known here. */
enum wf_cause wf_comm_find_gone(struct wf_comm *comm, bool gone[WF_MAX_RANKS],
                                struct wf_error *err);

/* Collective over the ranks that are not `excluded`. It revokes the parent if asked to, or if that
 * has failed. */
enum wf_cause wf_comm_shrink(struct wf_comm *parent, const bool *excluded, bool revokes,
                             const struct wf_config *config, void **handle, struct wf_error *err);

/* Collective. Revokes the parent, and leaves out the ranks that all agree are gone. */
enum wf_cause wf_comm_shrink_by_consent(struct wf_comm *parent, const struct wf_config *config,
                                        void **handle, struct wf_error *err);
