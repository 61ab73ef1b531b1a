/* plan/bans.h: NCCL's names for algorithms and protocols, and those that the settings rule out. */
#pragma once
#include "base/error.h"
#include "base/types.h"

/* With NCCL's numbers. */
enum { WF_NCCL_TREE, WF_NCCL_RING, WF_NCCL_ALGORITHMS = 7 };
enum { WF_NCCL_LL, WF_NCCL_LL128, WF_NCCL_SIMPLE, WF_NCCL_PROTOCOLS };

/* The kinds below this can be tuned. NCCL makes the others out of sends and receives. */
#define WF_TUNED_KINDS WF_ALL_TO_ALL

/* For each kind, a bit for each of NCCL's algorithms and protocols. */
struct wf_bans {
    uint8_t algorithms[WF_TUNED_KINDS], protocols[WF_TUNED_KINDS];
};

/* From the texts of NCCL_ALGO and NCCL_PROTO: "LIST;COLLECTIVE:LIST;...", where a list is names
 * with commas between them, and a leading ^ inverts it. An empty text bans nothing. */
enum wf_cause wf_bans_parse(struct wf_bans *out, const char *algorithms, const char *protocols,
                            struct wf_error *err);

/* Adds those of `more`. */
void wf_bans_join(struct wf_bans *bans, const struct wf_bans *more);

bool wf_bans_are_empty(const struct wf_bans *bans);
