/* comm/terms.h: what the ranks of a new communicator tell each other, and what follows from it. */
#pragma once
#include "comm/comm.h"
#include "node/domain.h"

/* What each rank brings. */
struct wf_offer {
    bool gpu, p2p_disabled, allows_gates, time_sliced, has_hosts;
    int32_t first_local, radix;
    int32_t max_blocks, known_sharers;
    int64_t staging_bytes, eager_bytes, first_call;
    uint64_t granule, tuning_digest;
    struct wf_gpu_facts facts;
    struct wf_bans bans;
    struct wf_domain domain; /* only if there are other hosts */
};

/* The same on all ranks. It points into itself, so it cannot be copied. */
struct wf_terms {
    struct wf_hierarchy_request request; /* if only the ranks of each host map each other */
    int32_t firsts[WF_MAX_RANKS];        /* for each rank, the lowest of its host */
    struct wf_calibration calibration;
    struct wf_bans bans; /* of all ranks together */
    int sharers;         /* the most ranks known to be on one GPU */
    int lsa_size;
    struct wf_offer offers[]; /* one for each rank */
};

/* Reads the tuning file. The caller frees *out, whatever the outcome. */
enum wf_cause wf_terms_create(const struct wf_comm *comm, struct wf_terms **out,
                              struct wf_error *err);

/* Collective, and needs the context current. An error if the offers cannot be reconciled. */
enum wf_cause wf_terms_agree(const struct wf_comm *comm, struct wf_terms *terms,
                             struct wf_error *err);
