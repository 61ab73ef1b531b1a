/* link/proxy.h: what drives the network for a rank's kernels. It never calls CUDA.
 *
 * Each queue has a thread and a network of its own. One is enough unless the CPU moves the bytes.
 */
#pragma once
#include <stdatomic.h>

#include "net/net.h"
#include "proto/queue.h"
#include "proto/status.h"

struct wf_proxy;

/* All that it points to must outlive the proxy. */
struct wf_proxy_request {
    int ranks, queues;
    struct wf_net *nets[WF_MAX_QUEUES]; /* only the proxy may drive them from now on */
    const char *segment;                /* of all the networks */
    uint64_t segment_bytes;
    uint64_t twin_shift; /* or 0. A put between twins has it added to both offsets, modulo 2^64. */
    struct wf_queue_area *area;
    uint32_t slots;
    struct wf_status *status;
    const atomic_int *graphs; /* how many could launch a kernel without notice */
};

/* Takes over all networks but the first, whatever the outcome. */
enum wf_cause wf_proxy_create(const struct wf_proxy_request *request, struct wf_proxy **out,
                              struct wf_error *err);

/* Waits for the threads, but for no peer. As for wf_net_destroy otherwise. */
void wf_proxy_destroy(struct wf_proxy *proxy);

/* Kernels cannot wake a thread, so the one that launches them does, before each launch or capture.
 * Returns the number that the blocks must leave in the area's `ended`, or 0. */
uint64_t wf_proxy_expect(struct wf_proxy *proxy, uint32_t blocks, bool captured);

/* The rest is for any thread with the control lock. */

/* Instead of wf_status_depart, for a remote peer: the proxy calls that, under the control lock,
 * once the peer's last puts have landed. */
void wf_proxy_see_off(struct wf_proxy *proxy, int peer);

/* As in net.h, for all the networks. The path is one that has trouble, if any has. */
void wf_proxy_hang_up(struct wf_proxy *proxy);
struct wf_path wf_proxy_inspect(struct wf_proxy *proxy, int peer);
