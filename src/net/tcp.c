/* net/tcp.c: the connections of the TCP back end, and their health. */
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/tcp_state.h"

/* For heads and flags, which the protocols' credits do not count. */
#define BACKLOG_SLACK_BYTES (64 * WF_KIB)

void wf_net_destroy(struct wf_net *net)
{
    if (!net)
        return;
    for (int i = 0; i < net->count; i++) {
        wf_port_close(&net->peers[i].in);
        wf_port_close(&net->peers[i].out);
        free(net->peers[i].backlog);
    }
    free(net->by_rank);
    free(net->peers);
    free(net->owed);
    free(net->polls);
    free(net);
}

/* Takes over the sockets. The backlog's pages are touched only once the socket has been full. */
static bool add_peer(struct wf_net *net, int rank, int in, int out)
{
    struct wf_error ignored;
    struct wf_tcp_peer *peer = net->by_rank[rank] = &net->peers[net->count];
    net->polls[net->count++] = (struct pollfd){ in, POLLIN, 0 };
    wf_port_open(&peer->in, in, NULL, &ignored);
    wf_port_open(&peer->out, out, NULL, &ignored);
    return (peer->backlog = malloc(net->backlog_bytes)) != NULL;
}

static struct wf_net *allocate(const struct wf_net_request *request)
{
    size_t ranks = (size_t)request->ranks;
    struct wf_net *net = malloc(sizeof *net);
    if (!net)
        return NULL;
    *net = (struct wf_net){ .segment = request->segment,
                            .first_offset = request->first_offset,
                            .segment_bytes = request->segment_bytes,
                            .backlog_bytes = request->backlog_bytes + BACKLOG_SLACK_BYTES,
                            .by_rank = calloc(ranks, sizeof(struct wf_tcp_peer *)),
                            .peers = calloc(ranks, sizeof *net->peers),
                            .owed = calloc(ranks, sizeof(struct wf_tcp_peer *)),
                            .polls = calloc(2 * ranks, sizeof *net->polls) };
    if (net->by_rank && net->peers && net->owed && net->polls)
        return net;
    wf_net_destroy(net);
    return NULL;
}

enum wf_cause wf_net_create(const struct wf_net_request *request, struct wf_net **out,
                            struct wf_error *err)
{
    assert(request->segment_bytes <= UINT32_MAX);
    struct wf_net *net = allocate(request);
    int *fds = calloc(2 * (size_t)request->ranks, sizeof *fds);
    enum wf_cause cause =
        net && fds ? wf_session_open_streams(request->session, fds, fds + request->ranks, err)
                   : wf_fail_memory(err, "the table of connections");
    bool whole = true;
    wf_control_lock();
    for (int rank = 0; cause == WF_OK && rank < request->ranks; rank++)
        if (fds[rank] >= 0)
            whole &= add_peer(net, rank, fds[rank], fds[request->ranks + rank]);
    if (!whole)
        cause = wf_fail_memory(err, "the buffers of connections");
    if (cause == WF_OK)
        *out = net;
    else
        wf_net_destroy(net);
    wf_control_unlock();
    free(fds);
    return cause;
}

bool wf_net_is_remote(const struct wf_net *net, int peer)
{
    return net->by_rank[peer] != NULL;
}

void wf_net_hang_up(struct wf_net *net)
{
    for (int i = 0; i < net->count; i++)
        shutdown(net->peers[i].out.fd, SHUT_WR);
}

static uint64_t age_of(bool holds, uint64_t *since_ns)
{
    if (!holds || !*since_ns)
        *since_ns = holds ? wf_now_ns() : 0;
    return holds ? wf_control_elapsed_ns(*since_ns) + 1 : 0;
}

/* A peer that is merely not reading closes its window, which costs no retransmission. */
struct wf_path wf_net_inspect(struct wf_net *net, int rank)
{
    struct wf_tcp_peer *peer = net->by_rank[rank];
    struct tcp_info info = { 0 };
    union wf_socket_address address = { 0 };
    getsockopt(peer->out.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info });
    if (getpeername(peer->out.fd, &address.any, &(socklen_t){ sizeof address }) != 0)
        getpeername(peer->in.fd, &address.any, &(socklen_t){ sizeof address });
    bool cut =
        info.tcpi_state == TCP_CLOSE || atomic_load_explicit(&peer->ended, memory_order_relaxed);
    bool stalled = info.tcpi_retransmits > 0 && info.tcpi_last_ack_recv > 1000;
    if (wf_now_ns() - peer->stalled_since_ns > info.tcpi_last_ack_recv * WF_MS)
        peer->stalled_since_ns = 0; /* That was an earlier stall, whose end nobody saw. */
    return (struct wf_path){ .stalled_ns = age_of(stalled, &peer->stalled_since_ns),
                             .retransmissions = info.tcpi_retransmits,
                             .packet_bytes = info.tcpi_pmtu,
                             .cut_ns = age_of(cut, &peer->cut_since_ns),
                             .address = wf_socket_address_text(&address) };
}
