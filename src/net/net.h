/* net/net.h: stores into the segments of ranks on other hosts.
 *
 * The protocols only ever push, so all that they need from a network is a put, and that the puts to
 * one peer land in order. A pair of ranks is connected by its first put.
 *
 * A put of at most WF_NET_FLAG_BYTES is a flag. It lands in whole 8-byte words, each with release
 * order, and after all of that peer's earlier puts. Larger puts may land in any order between two
 * flags, so they must not overlap there. One may also overtake an earlier flag, so it must not
 * overlap an earlier put that the peer may not have seen yet.
 *
 * Nothing blocks but wf_net_sleep, and one thread at a time calls the first group. */
#pragma once
#include "control/gather.h"

#define WF_NET_FLAG_BYTES 64

struct wf_net;

struct wf_net_request {
    struct wf_session *session;
    const struct wf_settings *settings; /* must outlive the network, as the segment must */
    int rank, ranks;

    /* This rank's, of the same size on all. The puts of others may land from `first_offset` on. */
    char *segment;
    uint64_t first_offset, segment_bytes;

    /* Of the puts to one peer, the protocols leave at most so many bytes unread. */
    uint64_t backlog_bytes;

    const struct wf_device *gpu; /* to which the NICs should be near, or NULL */
    bool reaches_neighbours;     /* the other ranks of this host count as remote too */
    bool wants_twin;             /* it may be given one; see twin.h */
};

/* Collective. Takes the first back end that works on every rank. */
enum wf_cause wf_net_create(const struct wf_net_request *request, struct wf_net **out,
                            struct wf_error *err);

/* Needs the session still there, and must not have the control lock. Takes NULL too. */
void wf_net_destroy(struct wf_net *net);

/* "TCP", for messages. */
const char *wf_net_name(const struct wf_net *net);

/* What NCCL would call it: Socket, IB, Libfabric, or the name that a plugin gives. */
const char *wf_net_label(const struct wf_net *net);

/* Whether the back end leaves the moving of bytes to an adapter, so that one thread can keep up. */
bool wf_net_offloads(const struct wf_net *net);

bool wf_net_is_remote(const struct wf_net *net, int peer);

/* For a thread of Weft's own that is about to drive the network until it ends. */
void wf_net_claim_thread(const struct wf_net *net);

/* The bytes are free again on return. They may be held back until wf_net_flush. */
void wf_net_put(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes);

/* The same for bytes in this rank's own segment, which stay as they are until the peer has seen a
 * later flag. A NIC can read those where they are. */
void wf_net_lend(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes);

/* Each does what can be done now, and returns whether that was anything. */
bool wf_net_flush(struct wf_net *net);
bool wf_net_receive(struct wf_net *net);

/* Whether some put, to `peer` or with WF_ANY_PEER to anyone, still depends on this rank. One that
 * does not is delivered even if the process ends. */
bool wf_net_is_sending(struct wf_net *net, int peer);

/* For a peer that has left: whether puts that it made before may still come, or have come since the
 * last wf_net_receive. */
bool wf_net_may_deliver(struct wf_net *net, int peer);

/* Until there is something to flush or to receive, or for at most `timeout_ns`. */
void wf_net_sleep(struct wf_net *net, uint64_t timeout_ns);

/* Any thread. Ends the current sleep, or else the next. */
void wf_net_wake(struct wf_net *net);

/* The rest is for any thread with the control lock. */

/* Tells the peers that no put will follow those that have been flushed. */
void wf_net_hang_up(struct wf_net *net);

struct wf_path {
    uint64_t stalled_ns; /* since a packet to the peer went unacknowledged, or 0 */
    unsigned retransmissions, packet_bytes;
    uint64_t cut_ns;            /* since a connection ended, or 0 */
    const struct wf_error *why; /* it did, or NULL; lasts as long as the network */
    struct wf_address_text address;
};

static inline struct wf_path wf_path_worse(struct wf_path a, struct wf_path b)
{
    return b.cut_ns > a.cut_ns || (!a.cut_ns && b.stalled_ns > a.stalled_ns) ? b : a;
}

/* The ages count from the first call that saw each trouble. */
struct wf_path wf_net_inspect(struct wf_net *net, int peer);
