/* comm/mapping.h: choosing a medium by trying, and mapping the segments of the peers that it
 * reaches.
 *
 * Mapped peers are connected here and not at first use: it costs one mapping a peer, and then no
 * call ever waits on the host for a peer, or allocates during a capture. */
#pragma once
#include "comm/terms.h"

/* Collective, for GPU ranks and for CPU ranks of one host. Needs the context current. Makes the
 * fabric, the view and the mesh, and starts the engine on them. Sets *proxied if some ranks are
 * left that do not map each other. */
enum wf_cause wf_mapping_connect(struct wf_comm *comm, const struct wf_terms *terms, bool *proxied,
                                 struct wf_error *err);

/* Collective. Sets *all_work if every rank's `verdict` is WF_OK. The driver's refusal is only a
 * warning that something slower is used `instead`, unless that is NULL. */
enum wf_cause wf_mapping_vote(struct wf_comm *comm, enum wf_cause verdict, const char *instead,
                              bool *all_work, struct wf_error *err);
