/* link/proxy.h: the thread that drives a network for a rank's kernels. It never calls CUDA. */
#pragma once
#include <stdatomic.h>

#include "net/net.h"
#include "proto/queue.h"
#include "proto/status.h"

struct wf_proxy;

/* All that it points to must outlive the proxy. */
struct wf_proxy_request {
    struct wf_net *net; /* only the proxy may drive it from now on */
    int ranks;
    const char *segment; /* the network's */
    uint64_t segment_bytes;
    struct wf_queue queue;
    struct wf_status *status;
    const atomic_int *graphs; /* how many could launch a kernel without notice */
};

enum wf_cause wf_proxy_create(const struct wf_proxy_request *request, struct wf_proxy **out,
                              struct wf_error *err);

/* Waits for the thread, but for no peer. Must not have the control lock. Takes NULL too. */
void wf_proxy_destroy(struct wf_proxy *proxy);

/* Kernels cannot wake the thread, so the one that launches them does: before each launch, and with
 * 0 blocks for one that is only captured. Returns the number that the blocks must leave in the
 * page's `ended`, or 0. */
uint64_t wf_proxy_expect(struct wf_proxy *proxy, uint32_t blocks);

/* Any thread. Instead of wf_status_depart, for a remote peer: the proxy calls that, under the
 * control lock, once the peer's last puts have landed. */
void wf_proxy_see_off(struct wf_proxy *proxy, int peer);
