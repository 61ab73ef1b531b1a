/* net/tcp_state.h: the inside of the TCP back end.
 *
 * Each pair of ranks has a connection in each direction. Closing a socket that has unread input
 * throws its unsent output away, so with a single one, a rank that ends could lose its last puts.
 */
#pragma once
#include <poll.h>
#include <stdatomic.h>

#include "control/control.h"
#include "net/net.h"

/* Before the bytes of each put, in the byte order of the hosts. */
struct wf_put_head {
    uint32_t offset, bytes;
};

#define WF_INTAKE_BYTES 4096

struct wf_tcp_peer {
    struct wf_port in, out; /* ports, so that a forked child closes them */

    char *backlog; /* what the socket has yet to take is from `start` to `end` */
    size_t start, end;
    bool owed; /* it is in the list of those */

    char intake[WF_INTAKE_BYTES]; /* holds a head and a small put until they are whole */
    size_t held;
    char *landing; /* where the rest of a large put goes */
    size_t missing;
    uint64_t doubted_ns; /* since when nothing has come from a peer that has left */

    atomic_bool ended; /* nothing more will come */

    /* Guarded by the control lock. */
    uint64_t stalled_since_ns, cut_since_ns;
};

struct wf_net {
    char *segment;
    uint64_t first_offset, segment_bytes;
    size_t backlog_bytes;
    struct wf_tcp_peer **by_rank; /* NULL for a mapped one */
    struct wf_tcp_peer *peers, **owed;
    int count, owed_count;
    struct pollfd *polls; /* one for each peer's input, and then room for their outputs */
};
