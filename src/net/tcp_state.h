/* net/tcp_state.h: the inside of the TCP back end.
 *
 * A connection carries puts in one direction only. Closing a socket that has unread input throws
 * its unsent output away, so otherwise a rank that ends could lose its last puts.
 *
 * A sender may have several connections to a peer, called lanes. The first takes the flags, and
 * large puts are spread over all. */
#pragma once
#include "net/backend.h"

#define WF_MAX_LANES 16

/* Before the bytes of each put, in the byte order of the hosts. An `offset` of 0 makes it padding.
 * On the first lane, another below WF_MAX_LANES makes it a fence: what follows waits until that
 * lane has brought `bytes` puts. */
struct wf_put_head {
    uint32_t offset, bytes;
};

struct wf_tcp_output {
    struct wf_port port; /* so that a forked child closes it; changed under the control lock */
    int peer;
    enum { WF_TCP_DIALING, WF_TCP_CONFIRMING, WF_TCP_OPEN, WF_TCP_FAILED, WF_TCP_DEAD } state;
    struct wf_line *line; /* while it dials */
    uint64_t since_ns;

    char *backlog; /* what the socket has yet to take is from `start` to `end` */
    size_t start, end;
    struct wf_tcp_output *next_owed;
    bool owed;
    uint32_t puts, fenced_puts;
};

#define WF_INTAKE_BYTES 4096

struct wf_tcp_input {
    struct wf_port port;
    int peer;
    bool ended, fenced;
    uint32_t puts; /* that have landed whole */
    uint32_t reads;
    char *landing; /* where the rest of a large put goes */
    size_t missing;
    size_t held;
    char intake[WF_INTAKE_BYTES]; /* holds a head and a flag until they are whole */
};

/* Its pointers change under the control lock. */
struct wf_tcp_peer {
    struct wf_tcp_output *outputs[WF_MAX_LANES];
    struct wf_tcp_input *inputs[WF_MAX_LANES];
    int next_lane;
    bool unfenced; /* some lane has had a put since the last flag */
};

struct wf_tcp {
    struct wf_net net;
    int lanes;
    size_t backlog_bytes;
    struct wf_tcp_peer **peers; /* NULL until a peer is used */
    struct wf_tcp_output *owed; /* the list of those with a backlog */
    WF_ARRAY(struct wf_tcp_input *) inputs;
    WF_ARRAY(struct pollfd) polls; /* one for each input */
    int starved;                   /* a peer whose put was lost for want of memory, or -1 */
    bool hung_up;                  /* guarded by the control lock */
};

/* Starts to connect on first use. NULL if memory is short, which cuts the path and starves the
 * rank. */
struct wf_tcp_output *wf_tcp_output(struct wf_tcp *tcp, int peer, int lane);

/* For one that is not open yet. True if its state has changed. */
bool wf_tcp_connect(struct wf_tcp *tcp, struct wf_tcp_output *output);

void wf_tcp_put(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes);
bool wf_tcp_flush(struct wf_net *net);
bool wf_tcp_is_sending(struct wf_net *net, int peer);
bool wf_tcp_receive(struct wf_net *net);
