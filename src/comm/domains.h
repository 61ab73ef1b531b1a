/* comm/domains.h: mapping the segments of GPUs that share an NVLink domain across hosts. */
#pragma once
#include "comm/comm.h"
#include "node/domain.h"

/* What a rank tells the others about where it is. */
struct wf_whereabouts {
    struct wf_domain domain;
    int32_t first_local; /* the lowest rank of its host */
};

/* Pure. How many domains the ranks fall into, if each host lies within one and that joins some
 * hosts; else 0. Notes the lowest rank of each one's domain. */
int wf_domains_find(const struct wf_whereabouts *all, int ranks, int32_t *firsts);

/* Collective, once comm->fabric is made. Makes this rank's segment, and comm->view of those of its
 * domain, whose `places` it fills in. Trouble of this rank alone goes to *trouble, whose cause is
 * WF_OK otherwise. Clears *mapped if some rank has no segment. */
enum wf_cause wf_domains_map(struct wf_comm *comm, const struct wf_whereabouts *all, int *places,
                             bool *mapped, struct wf_error *trouble, struct wf_error *err);

/* Maps the segment that a peer has shared by `handle` at its `place` in comm->view. */
enum wf_cause wf_domains_import(struct wf_comm *comm, int place, struct wf_cu_fabric_handle *handle,
                                struct wf_error *err);
