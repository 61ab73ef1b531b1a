/* net/tcp_send.c: sending puts over TCP. */
#include <string.h>

#include "net/tcp_state.h"

#define DIRECT_BYTES (16 * WF_KIB) /* from here on a system call is cheaper than a copy */
#define STRIPE_BYTES (32 * WF_KIB) /* the least that is worth a lane of its own */
#define LINE_BYTES 64

static void append(struct wf_tcp *tcp, struct wf_tcp_output *output, const void *data, size_t bytes)
{
    if (output->end + bytes > tcp->backlog_bytes) {
        memmove(output->backlog, output->backlog + output->start, output->end - output->start);
        output->end -= output->start;
        output->start = 0;
    }
    assert(output->end + bytes <= tcp->backlog_bytes);
    memcpy(output->backlog + output->end, data, bytes);
    output->end += bytes;
    if (!output->owed) {
        output->next_owed = tcp->owed;
        tcp->owed = output;
    }
    output->owed = true;
}

/* Sends the backlog and then `data`, as far as the socket takes them. Returns how much of `data` is
 * gone. */
static size_t send_some(struct wf_tcp_output *output, const void *data, size_t bytes, int flags)
{
    size_t waiting = output->end - output->start, gone = 0;
    if (output->state == WF_TCP_OPEN) {
        struct iovec parts[] = { { output->backlog + output->start, waiting },
                                 { (void *)data, bytes } };
        struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
        flags |= MSG_DONTWAIT | MSG_NOSIGNAL;
        ssize_t sent = bytes > 0 ? sendmsg(output->port.fd, &message, flags)
                                 : send(output->port.fd, parts->iov_base, waiting, flags);
        if (sent >= 0)
            gone = (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR && errno != ENOMEM && errno != ENOBUFS)
            output->state = WF_TCP_DEAD;
    }
    if (output->state == WF_TCP_DEAD)
        gone = waiting + bytes;
    output->start += wf_min(gone, waiting);
    if (output->start == output->end)
        output->start = output->end = 0;
    return gone - wf_min(gone, waiting);
}

/* The kernel copies a write to the start of a page, if the socket is empty. That copy is fastest
 * if `data` keeps its place in a cache line: shifted by one head, it takes several times as long on
 * some processors. */
static void align(struct wf_tcp *tcp, struct wf_tcp_output *output, const char *data)
{
    static const struct wf_put_head padding[LINE_BYTES / sizeof(struct wf_put_head)];
    size_t before = output->end - output->start + sizeof *padding;
    size_t heads = ((uintptr_t)data - before) % LINE_BYTES / sizeof *padding;
    if (before < DIRECT_BYTES) /* Otherwise the socket is full. */
        append(tcp, output, padding, heads * sizeof *padding);
}

/* On the first lane a flag follows every large put, and pushes its tail out. */
static void put_on_lane(struct wf_tcp *tcp, int peer, int lane, struct wf_put_head head,
                        const char *data)
{
    struct wf_tcp_output *output = tcp->starved < 0 ? wf_tcp_output(tcp, peer, lane) : NULL;
    if (!output) /* No flag may follow a put that was lost. */
        return;
    output->puts++;
    tcp->peers[peer]->unfenced |= lane > 0;
    if (head.bytes >= DIRECT_BYTES)
        align(tcp, output, data);
    append(tcp, output, &head, sizeof head);
    size_t gone = head.bytes >= DIRECT_BYTES || output->state == WF_TCP_DEAD
                      ? send_some(output, data, head.bytes, lane == 0 ? MSG_MORE : 0)
                      : 0;
    if (gone < head.bytes)
        append(tcp, output, data + gone, head.bytes - gone);
}

static void fence(struct wf_tcp *tcp, int rank)
{
    struct wf_tcp_peer *peer = tcp->peers[rank];
    struct wf_tcp_output *first = wf_tcp_output(tcp, rank, 0);
    peer->unfenced = false;
    for (int lane = 1; first && lane < tcp->lanes; lane++) {
        struct wf_tcp_output *output = peer->outputs[lane];
        if (!output || output->fenced_puts == output->puts)
            continue;
        output->fenced_puts = output->puts;
        append(tcp, first, &(struct wf_put_head){ (uint32_t)lane, output->puts },
               sizeof(struct wf_put_head));
    }
}

void wf_tcp_put(struct wf_net *net, int rank, uint64_t offset, const void *data, size_t bytes)
{
    struct wf_tcp *tcp = (struct wf_tcp *)net;
    struct wf_tcp_peer *peer = tcp->peers[rank];
    size_t stripes = peer ? wf_min(bytes / STRIPE_BYTES, (size_t)tcp->lanes) : 0;
    if (peer && peer->unfenced && bytes <= WF_NET_FLAG_BYTES)
        fence(tcp, rank);
    if (stripes == 0 || tcp->lanes == 1) {
        put_on_lane(tcp, rank, 0, (struct wf_put_head){ (uint32_t)offset, (uint32_t)bytes }, data);
        return;
    }
    for (size_t at = 0, stripe; stripes > 0; at += stripe, stripes--) {
        stripe = (bytes - at) / stripes;
        put_on_lane(tcp, rank, peer->next_lane,
                    (struct wf_put_head){ (uint32_t)(offset + at), (uint32_t)stripe },
                    (const char *)data + at);
        peer->next_lane = (peer->next_lane + 1) % tcp->lanes;
    }
}

bool wf_tcp_flush(struct wf_net *net)
{
    struct wf_tcp *tcp = (struct wf_tcp *)net;
    bool moved = false;
    for (struct wf_tcp_output **at = &tcp->owed, *output; (output = *at);) {
        size_t before = output->end - output->start;
        if (output->state != WF_TCP_OPEN && output->state != WF_TCP_DEAD)
            moved |= wf_tcp_connect(tcp, output);
        if (before > 0)
            send_some(output, NULL, 0, 0);
        moved |= output->end - output->start < before;
        if ((output->owed = output->end > output->start))
            at = &output->next_owed;
        else
            *at = output->next_owed;
    }
    return moved;
}

bool wf_tcp_is_sending(struct wf_net *net, int peer)
{
    const struct wf_tcp *tcp = (struct wf_tcp *)net;
    const struct wf_tcp_output *output = tcp->owed;
    if (tcp->starved >= 0 && (peer == WF_ANY_PEER || peer == tcp->starved))
        return true;
    while (output && peer != WF_ANY_PEER && output->peer != peer)
        output = output->next_owed;
    return output != NULL;
}
