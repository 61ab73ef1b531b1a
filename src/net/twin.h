/* net/twin.h: GPUDirect RDMA, as puts between the twins of the ranks' segments.
 *
 * A twin is GPU memory of the segment's size, which no CPU can touch. A put between twins is never
 * a flag, however small, and a running kernel that sees a later flag sees the put too. Either all
 * ranks of a network have a twin or none has. As in net.h, one thread at a time calls these. */
#pragma once
#include "memory/buffer.h"
#include "net/net.h"
#include "node/distance.h"

#define WF_TWIN_TEST_BYTES (8 * WF_KIB)

/* Puts start from `sources_at` on, and land from `targets_at` on. Both are whole pages, and not 0.
 */
struct wf_twin {
    struct wf_buffer *memory; /* borrowed while it is being attached */
    char *base;
    uint64_t sources_at, targets_at;
    int dma_buf;      /* of all of it, or -1; borrowed while it is being attached */
    bool needs_flush; /* kernels may miss an adapter's writes until that adapter has read from it */
};

/* The same on all ranks. Without it, none of the rest may be called. */
bool wf_net_takes_twin(const struct wf_net *net);

/* Local. WF_OK if this rank's library and device offer to reach a GPU's memory, which the rest
 * needs. */
enum wf_cause wf_net_offer_twin(const struct wf_net *net, struct wf_error *err);

/* Whether it is known to run on adapters that are made for this. */
bool wf_net_is_rdma(const struct wf_net *net);

/* From the GPU with that PCI name to the farthest adapter in use. */
enum wf_distance wf_net_distance(const struct wf_net *net, const char *gpu);

/* Local. Registers the twin, and has the adapters copy WF_TWIN_TEST_BYTES from `sources_at` to
 * `targets_at`, each a part, for the caller to check. Whatever the outcome, the memory must stay
 * until the twin is detached or the network destroyed. */
enum wf_cause wf_net_attach_twin(struct wf_net *net, const struct wf_twin *twin,
                                 struct wf_error *err);

/* Only before the first put between twins. There need not be a twin. */
void wf_net_detach_twin(struct wf_net *net);

/* Collective, once all ranks have attached theirs. */
enum wf_cause wf_net_share_twin(struct wf_net *net, struct wf_error *err);

/* As wf_net_lend, from offset `from` of this rank's twin to `offset` of the peer's. */
void wf_net_lend_twin(struct wf_net *net, int peer, uint64_t offset, uint64_t from, size_t bytes);
