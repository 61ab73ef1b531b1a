/* net/tcp_receive.c: landing the puts that come over TCP. */
#include <netinet/tcp.h>
#include <string.h>

#include "net/tcp_state.h"

#define READS_A_REMINDER 16

/* Whether the first lane may go on past a fence. */
static bool has_brought(const struct wf_tcp_peer *peer, struct wf_put_head fence)
{
    const struct wf_tcp_input *input = peer->inputs[fence.offset];
    return input && (int32_t)(input->puts - fence.bytes) >= 0;
}

/* Lands the puts in the intake, up to a fence that holds. False if one lies outside the segment. */
static bool land(struct wf_tcp *tcp, struct wf_tcp_input *input)
{
    struct wf_put_head head;
    size_t at = 0;
    for (input->fenced = false; input->held - at >= sizeof head;) {
        memcpy(&head, input->intake + at, sizeof head);
        const char *data = input->intake + at + sizeof head;
        if (head.offset < WF_MAX_LANES) {
            input->fenced = head.offset > 0 && !has_brought(tcp->peers[input->peer], head);
            if (input->fenced)
                break;
            at += sizeof head;
            continue;
        }
        if (!wf_net_admits(&tcp->net, head.offset, head.bytes))
            return false;
        size_t there = wf_min(input->held - at - sizeof head, head.bytes);
        if (there < head.bytes && head.bytes <= WF_NET_FLAG_BYTES)
            break;
        wf_net_land(&tcp->net, head.offset, data, there);
        input->landing = tcp->net.request.segment + head.offset + there;
        input->missing = head.bytes - there;
        input->puts += input->missing == 0;
        at += sizeof head + there;
    }
    memmove(input->intake, input->intake + at, input->held - at);
    input->held -= at;
    return true;
}

static void end_input(struct wf_tcp *tcp, struct wf_tcp_input *input, bool out_of_bounds)
{
    struct wf_error why;
    input->ended = true;
    input->fenced = false;
    wf_fail(&why, WF_REMOTE, input->peer, "check that both run the same release of Weft",
            "a write from there lay outside this rank's memory, and was refused");
    wf_net_cut(&tcp->net, input->peer, out_of_bounds ? &why : NULL);
}

/* The kernel holds acknowledgements back only where it expects a reply to carry them. Here none
 * comes, so it would answer each small message with a packet, which costs about as much as the
 * message. Told to hold back, it answers every second one, until the connection has been idle. */
static void delay_acknowledgements(struct wf_tcp_input *input)
{
    if (input->reads++ % READS_A_REMINDER == 0)
        setsockopt(input->port.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){ 0 }, sizeof(int));
}

/* Whether what is missing of the current put is a last part of the diverted message. */
static bool is_diverted(const struct wf_tcp_input *input, const struct wf_diversion *diversion)
{
    return input->missing > 0 && input->missing <= diversion->bytes &&
           input->landing + input->missing == diversion->message + diversion->bytes;
}

/* The rest of a large put goes straight to its place. After a diverted one it stops, so that the
 * caller can divert the next. */
static bool receive_from(struct wf_tcp *tcp, struct wf_tcp_input *input)
{
    struct wf_diversion *diversion = &tcp->net.peers[input->peer].diversion;
    for (bool moved = false;; moved = true) {
        bool diverted = is_diverted(input, diversion);
        if (diverted)
            diversion->kept = wf_min(diversion->kept, diversion->bytes - input->missing);
        char *place =
            diverted ? diversion->to + (diversion->bytes - input->missing) : input->landing;
        struct iovec parts[] = { { place, input->missing },
                                 { input->intake + input->held, WF_INTAKE_BYTES - input->held } };
        struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
        size_t room = parts[0].iov_len + parts[1].iov_len;
        ssize_t got = input->missing > 0
                          ? recvmsg(input->port.fd, &message, MSG_DONTWAIT)
                          : recv(input->port.fd, parts[1].iov_base, room, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return moved;
        size_t landed = got > 0 ? wf_min((size_t)got, input->missing) : 0;
        if (landed > 0) {
            input->landing += landed;
            input->missing -= landed;
            input->puts += input->missing == 0;
        }
        input->held += got > 0 ? (size_t)got - landed : 0;
        wf_net_note_arrival(&tcp->net, input->peer);
        if (got <= 0 || !land(tcp, input)) {
            end_input(tcp, input, got > 0);
            return moved;
        }
        delay_acknowledgements(input);
        if ((size_t)got < room || input->fenced || diverted)
            return true;
    }
}

/* After the other lanes have had their turn. */
static bool pass_fence(struct wf_tcp *tcp, struct wf_tcp_input *input)
{
    size_t before = input->held;
    if (!land(tcp, input))
        end_input(tcp, input, true);
    return input->held < before;
}

bool wf_tcp_receive(struct wf_net *net)
{
    struct wf_tcp *tcp = (struct wf_tcp *)net;
    struct pollfd *polls = tcp->polls.items;
    size_t count = tcp->inputs.count;
    bool moved = false, lone = count == 1;
    if (count == 0 || (!lone && poll(polls, count, 0) <= 0))
        return false;
    for (size_t i = 0; i < count; i++)
        if (polls[i].fd >= 0 && (lone || polls[i].revents))
            moved |= receive_from(tcp, tcp->inputs.items[i]);
    for (size_t i = 0; i < count; i++) {
        struct wf_tcp_input *input = tcp->inputs.items[i];
        if (input->fenced)
            moved |= pass_fence(tcp, input);
        polls[i].fd = input->ended || input->fenced ? -1 : input->port.fd;
    }
    return moved;
}
