/* net/tcp_puts.c: sending puts over TCP, and landing them. */
#include <string.h>

#include "base/clock.h"
#include "net/tcp_state.h"

#define DIRECT_BYTES (16 * WF_KIB) /* from here on a system call is cheaper than a copy */
#define WHOLE_BYTES 64             /* flags and headers, which must land at once */

/* The end of a connection says that no put follows. This is for a host that has gone silent. */
#define DOUBT_NS (2 * WF_SECOND)

static void append(struct wf_net *net, struct wf_tcp_peer *peer, const void *data, size_t bytes)
{
    if (peer->end + bytes > net->backlog_bytes) {
        memmove(peer->backlog, peer->backlog + peer->start, peer->end - peer->start);
        peer->end -= peer->start;
        peer->start = 0;
    }
    assert(peer->end + bytes <= net->backlog_bytes);
    memcpy(peer->backlog + peer->end, data, bytes);
    peer->end += bytes;
    if (!peer->owed)
        net->owed[net->owed_count++] = peer;
    peer->owed = true;
}

/* Sends the backlog and then `data`, as far as the socket takes them. Returns how much of `data` is
 * gone. What a broken connection cannot take is dropped: if that matters, a wait will find out. */
static size_t send_some(struct wf_tcp_peer *peer, const void *data, size_t bytes, int flags)
{
    size_t waiting = peer->end - peer->start;
    struct iovec parts[] = { { peer->backlog + peer->start, waiting }, { (void *)data, bytes } };
    flags |= MSG_DONTWAIT | MSG_NOSIGNAL;
    ssize_t sent = bytes > 0 ? sendmsg(peer->out.fd,
                                       &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, flags)
                             : send(peer->out.fd, parts->iov_base, waiting, flags);
    size_t gone = sent >= 0 ? (size_t)sent : waiting + bytes;
    if (sent < 0 && (errno == EAGAIN || errno == EINTR || errno == ENOMEM || errno == ENOBUFS))
        gone = 0;
    peer->start += wf_min(gone, waiting);
    if (peer->start == peer->end)
        peer->start = peer->end = 0;
    return gone - wf_min(gone, waiting);
}

/* A flag follows every large put, and pushes its tail out. */
void wf_net_put(struct wf_net *net, int rank, uint64_t offset, const void *data, size_t bytes)
{
    struct wf_tcp_peer *peer = net->by_rank[rank];
    struct wf_put_head head = { (uint32_t)offset, (uint32_t)bytes };
    append(net, peer, &head, sizeof head);
    size_t gone = bytes >= DIRECT_BYTES ? send_some(peer, data, bytes, MSG_MORE) : 0;
    if (gone < bytes)
        append(net, peer, (const char *)data + gone, bytes - gone);
}

bool wf_net_flush(struct wf_net *net)
{
    bool moved = false;
    int kept = 0;
    for (int i = 0; i < net->owed_count; i++) {
        struct wf_tcp_peer *peer = net->owed[i];
        size_t before = peer->end - peer->start;
        if (before > 0)
            send_some(peer, NULL, 0, 0);
        moved |= peer->end - peer->start < before;
        if ((peer->owed = peer->end > peer->start))
            net->owed[kept++] = peer;
    }
    net->owed_count = kept;
    return moved;
}

bool wf_net_is_sending(const struct wf_net *net, int rank)
{
    if (rank == WF_ANY_PEER)
        return net->owed_count > 0;
    return net->by_rank[rank] && net->by_rank[rank]->owed;
}

static void end_input(struct wf_net *net, struct wf_tcp_peer *peer)
{
    atomic_store_explicit(&peer->ended, true, memory_order_relaxed);
    net->polls[peer - net->peers].fd = -1;
}

/* Lands the puts in the intake. False if one lies outside the segment. */
static bool land(const struct wf_net *net, struct wf_tcp_peer *peer)
{
    struct wf_put_head head;
    size_t at = 0;
    while (peer->held - at >= sizeof head) {
        memcpy(&head, peer->intake + at, sizeof head);
        if (head.offset < net->first_offset ||
            (uint64_t)head.offset + head.bytes > net->segment_bytes)
            return false;
        size_t there = wf_min(peer->held - at - sizeof head, head.bytes);
        if (there < head.bytes && head.bytes <= WHOLE_BYTES)
            break;
        peer->landing = mempcpy(net->segment + head.offset, peer->intake + at + sizeof head, there);
        peer->missing = head.bytes - there;
        at += sizeof head + there;
    }
    memmove(peer->intake, peer->intake + at, peer->held - at);
    peer->held -= at;
    return true;
}

/* The rest of a large put goes straight to its place. */
static bool receive_from(struct wf_net *net, struct wf_tcp_peer *peer)
{
    for (bool moved = false;; moved = true) {
        struct iovec parts[] = { { peer->landing, peer->missing },
                                 { peer->intake + peer->held, sizeof peer->intake - peer->held } };
        size_t room = parts[0].iov_len + parts[1].iov_len;
        ssize_t got =
            peer->missing > 0
                ? recvmsg(peer->in.fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 },
                          MSG_DONTWAIT)
                : recv(peer->in.fd, parts[1].iov_base, room, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return moved;
        size_t landed = got > 0 ? wf_min((size_t)got, peer->missing) : 0;
        if (landed > 0)
            peer->landing += landed;
        peer->missing -= landed;
        peer->held += got > 0 ? (size_t)got - landed : 0;
        peer->doubted_ns = 0;
        if (got <= 0 || !land(net, peer)) {
            end_input(net, peer);
            return moved;
        }
        if ((size_t)got < room)
            return true;
    }
}

bool wf_net_receive(struct wf_net *net)
{
    bool moved = false, lone = net->count == 1;
    if (!lone && poll(net->polls, (nfds_t)net->count, 0) <= 0)
        return false;
    for (int i = 0; i < net->count; i++)
        if (net->polls[i].fd >= 0 && (lone || net->polls[i].revents))
            moved |= receive_from(net, &net->peers[i]);
    return moved;
}

bool wf_net_may_deliver(struct wf_net *net, int rank)
{
    struct wf_tcp_peer *peer = net->by_rank[rank];
    if (!peer || atomic_load_explicit(&peer->ended, memory_order_relaxed))
        return false;
    if (!peer->doubted_ns)
        peer->doubted_ns = wf_now_ns();
    return wf_control_elapsed_ns(peer->doubted_ns) < DOUBT_NS;
}

void wf_net_sleep(struct wf_net *net, uint64_t timeout_ns)
{
    struct timespec timeout = wf_timespec(timeout_ns);
    for (int i = 0; i < net->owed_count; i++)
        net->polls[net->count + i] = (struct pollfd){ net->owed[i]->out.fd, POLLOUT, 0 };
    ppoll(net->polls, (nfds_t)net->count + (nfds_t)net->owed_count, &timeout, NULL);
}
