/* net/tcp.c: the connections of the TCP back end, and their health.
 *
 * They come in through the peer's control port. Its control thread confirms each with one byte, so
 * a rank that has left has no put on a connection that the receiver has not heard of. */
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/tcp_state.h"

/* For heads and flags, which the protocols' credits do not count. */
#define BACKLOG_SLACK_BYTES (64 * WF_KIB)

static enum wf_cause open_tcp(const struct wf_net_request *request, bool wanted,
                              struct wf_net **out, struct wf_error *err)
{
    (void)wanted;
    assert(request->segment_bytes <= UINT32_MAX && request->first_offset >= WF_MAX_LANES);
    struct wf_tcp *tcp = calloc(1, sizeof *tcp);
    if (!tcp || !(tcp->peers = calloc((size_t)request->ranks, sizeof(struct wf_tcp_peer *)))) {
        free(tcp);
        return wf_fail_memory(err, "the table of connections");
    }
    tcp->starved = -1;
    tcp->lanes = (int)request->settings->sockets;
    tcp->backlog_bytes = request->backlog_bytes + BACKLOG_SLACK_BYTES;
    *out = &tcp->net;
    return WF_OK;
}

static void close_peer(struct wf_tcp_peer *peer)
{
    for (int lane = 0; peer && lane < WF_MAX_LANES; lane++) {
        struct wf_tcp_output *output = peer->outputs[lane];
        if (output) {
            wf_control_put_line(output->line);
            wf_port_close(&output->port);
            free(output->backlog);
        }
        if (peer->inputs[lane])
            wf_port_close(&peer->inputs[lane]->port);
        free(output);
        free(peer->inputs[lane]);
    }
    free(peer);
}

static void close_tcp(struct wf_net *net)
{
    struct wf_tcp *tcp = (struct wf_tcp *)net;
    wf_control_lock();
    for (int peer = 0; peer < net->request.ranks; peer++)
        close_peer(tcp->peers[peer]);
    wf_control_unlock();
    free(tcp->peers);
    free(tcp->inputs.items);
    free(tcp->polls.items);
    free(tcp);
}

/* Needs the control lock. NULL if memory is short. */
static struct wf_tcp_peer *use_peer(struct wf_tcp *tcp, int peer)
{
    if (!tcp->peers[peer])
        tcp->peers[peer] = calloc(1, sizeof(struct wf_tcp_peer));
    return tcp->peers[peer];
}

/* Needs the control lock. Lanes spread over the interfaces only if the user has chosen those. */
static enum wf_cause dial(struct wf_tcp *tcp, struct wf_tcp_output *output, int32_t lane,
                          struct wf_error *err)
{
    const struct wf_net_request *request = &tcp->net.request;
    struct wf_process process = wf_session_member(request->session, output->peer)->address.process;
    struct wf_frame frame =
        wf_subscriber_frame(request->session, &tcp->net.subscriber, output->peer, sizeof lane);
    frame.has_fd = WF_FD_IS_THE_SOCKET;
    if (request->settings->socket_ifname[0])
        wf_endpoints_rotate(&process.endpoints, lane);
    WF_TRY(wf_control_get_own_line(&process, &output->line, err));
    output->line->wake_fd = tcp->net.wake_fd;
    return wf_control_send(output->line, &frame, &lane, -1, err);
}

/* The backlog's pages are touched only once the socket has been full. */
struct wf_tcp_output *wf_tcp_output(struct wf_tcp *tcp, int peer, int lane)
{
    if (tcp->peers[peer] && tcp->peers[peer]->outputs[lane])
        return tcp->peers[peer]->outputs[lane];
    struct wf_error why = { 0 };
    struct wf_tcp_output *output = calloc(1, sizeof *output);
    char *backlog = malloc(tcp->backlog_bytes);
    wf_control_lock();
    if (output && backlog && use_peer(tcp, peer)) {
        *output = (struct wf_tcp_output){
            .port.fd = -1, .peer = peer, .since_ns = wf_now_ns(), .backlog = backlog
        };
        tcp->peers[peer]->outputs[lane] = output;
        if (tcp->hung_up)
            output->state = WF_TCP_DEAD;
        else if (dial(tcp, output, lane, &why) != WF_OK)
            output->state = WF_TCP_FAILED;
    } else {
        wf_fail_memory(&why, "the buffers of a connection");
        free(backlog);
        free(output);
        output = NULL;
        tcp->starved = peer;
    }
    wf_control_unlock();
    if (why.cause != WF_OK)
        wf_net_cut(&tcp->net, peer, &why);
    return output;
}

/* Needs the control lock. */
static void follow_dial(struct wf_tcp *tcp, struct wf_tcp_output *output, struct wf_error *why)
{
    struct wf_line *line = output->line;
    if (line->queue && !line->broken)
        return;
    if (line->broken && line->shortage) {
        errno = line->shortage;
        wf_fail_errno(why, "cannot open a socket");
    } else if (line->broken) {
        wf_fail(why, WF_REMOTE, output->peer, WF_PATH_ADVICE, "%s",
                line->why[0] ? line->why : "it was refused");
    } else {
        wf_port_open(&output->port, wf_control_take_socket(line), NULL, why);
        output->state = tcp->hung_up ? WF_TCP_DEAD : WF_TCP_CONFIRMING;
        if (tcp->hung_up)
            shutdown(output->port.fd, SHUT_WR);
    }
    wf_control_put_line(line);
    output->line = NULL;
}

static void await_confirmation(struct wf_tcp_output *output, struct wf_error *why)
{
    char byte;
    ssize_t got = recv(output->port.fd, &byte, 1, MSG_DONTWAIT);
    if (got > 0)
        output->state = WF_TCP_OPEN;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        wf_fail(why, WF_REMOTE, output->peer, "check `ulimit -n` there",
                "the connection was closed at once");
}

/* The receiver cannot know of a connection that was never made. So its puts go on depending on this
 * rank, whose wait then brings the failure to light, unless the peer has left and needs none. */
bool wf_tcp_connect(struct wf_tcp *tcp, struct wf_tcp_output *output)
{
    struct wf_error why;
    unsigned before = output->state;
    why.cause = WF_OK;
    wf_control_lock();
    if (output->state == WF_TCP_DIALING)
        follow_dial(tcp, output, &why);
    if (wf_session_peer_order(tcp->net.request.session, output->peer))
        output->state = WF_TCP_DEAD;
    wf_control_unlock();
    if (output->state == WF_TCP_CONFIRMING)
        await_confirmation(output, &why);
    uint64_t age_ms = wf_control_elapsed_ns(output->since_ns) / WF_MS;
    if (why.cause == WF_OK && output->state < WF_TCP_OPEN &&
        age_ms > (uint64_t)tcp->net.request.settings->peer_timeout_ms)
        wf_fail(&why, WF_REMOTE, output->peer, "check `ulimit -n` there",
                "it has not been accepted for %.1f s", (double)age_ms / 1000);
    if (why.cause != WF_OK && output->state != WF_TCP_DEAD) {
        output->state = WF_TCP_FAILED;
        wf_net_cut(&tcp->net, output->peer, &why);
    }
    return output->state != before;
}

static void greet(struct wf_net *net, const struct wf_message *message)
{
    (void)net;
    if (message->fd >= 0)
        wf_socket_send(message->fd, "", 1, -1);
}

static void hear(struct wf_net *net, struct wf_message *message)
{
    struct wf_tcp *tcp = (struct wf_tcp *)net;
    int rank = message->frame.rank;
    uint32_t lane = WF_MAX_LANES;
    if (message->frame.bytes == sizeof lane)
        memcpy(&lane, message->body, sizeof lane);
    if (message->fd < 0 || lane >= WF_MAX_LANES)
        return;
    struct wf_error why;
    struct wf_tcp_input *input = calloc(1, sizeof *input);
    bool room = input && WF_ARRAY_RESERVE(tcp->inputs, 1) && WF_ARRAY_RESERVE(tcp->polls, 1);
    wf_control_lock();
    bool taken = room && use_peer(tcp, rank) && !tcp->peers[rank]->inputs[lane];
    if (taken) {
        input->peer = rank;
        wf_port_open(&input->port, message->fd, NULL, &why);
        tcp->peers[rank]->inputs[lane] = tcp->inputs.items[tcp->inputs.count++] = input;
        tcp->polls.items[tcp->polls.count++] = (struct pollfd){ message->fd, POLLIN, 0 };
        message->fd = -1;
    }
    wf_control_unlock();
    if (taken)
        return;
    free(input);
    wf_fail_memory(&why, "the buffers of a connection");
    wf_net_cut(net, rank, &why);
}

static bool is_arriving(struct wf_net *net, int rank)
{
    const struct wf_tcp_peer *peer = ((struct wf_tcp *)net)->peers[rank];
    return peer && peer->inputs[0] && !peer->inputs[0]->ended;
}

static uint64_t prepare_sleep(struct wf_net *net)
{
    struct wf_tcp *tcp = (struct wf_tcp *)net;
    for (size_t i = 0; i < tcp->polls.count; i++)
        wf_net_watch(net, tcp->polls.items[i].fd, POLLIN);
    for (const struct wf_tcp_output *output = tcp->owed; output; output = output->next_owed) {
        if (output->state != WF_TCP_DIALING && output->state != WF_TCP_FAILED)
            wf_net_watch(net, output->port.fd, output->state == WF_TCP_OPEN ? POLLOUT : POLLIN);
    }
    return UINT64_MAX;
}

static void hang_up(struct wf_net *net)
{
    struct wf_tcp *tcp = (struct wf_tcp *)net;
    tcp->hung_up = true;
    for (int rank = 0; rank < net->request.ranks; rank++)
        for (int lane = 0; tcp->peers[rank] && lane < tcp->lanes; lane++)
            if (tcp->peers[rank]->outputs[lane] && tcp->peers[rank]->outputs[lane]->port.fd >= 0)
                shutdown(tcp->peers[rank]->outputs[lane]->port.fd, SHUT_WR);
}

static void note_address(int fd, struct wf_path *path)
{
    union wf_socket_address address = { 0 };
    if (getpeername(fd, &address.any, &(socklen_t){ sizeof address }) == 0)
        path->address = wf_socket_address_text(&address);
}

/* A peer that is merely not reading closes its window, which costs no retransmission. */
static void inspect(struct wf_net *net, int rank, struct wf_path *path)
{
    const struct wf_tcp_peer *peer = ((struct wf_tcp *)net)->peers[rank];
    const struct wf_member *member = wf_session_member(net->request.session, rank);
    union wf_socket_address first = wf_endpoints_get(&member->address.process.endpoints, 0);
    path->address = wf_socket_address_text(&first);
    for (int lane = 0; peer && lane < WF_MAX_LANES && !path->stalled_ns; lane++) {
        struct tcp_info info = { 0 };
        int fd = peer->outputs[lane] ? peer->outputs[lane]->port.fd : -1;
        if (fd < 0 || getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }))
            continue;
        note_address(fd, path);
        path->cut_ns |= info.tcpi_state == TCP_CLOSE;
        path->stalled_ns = info.tcpi_retransmits > 0 && info.tcpi_last_ack_recv > 1000;
        path->retransmissions = info.tcpi_retransmits;
        path->packet_bytes = info.tcpi_pmtu;
        uint64_t *since_ns = &net->peers[rank].stalled_since_ns;
        if (path->stalled_ns && wf_now_ns() - *since_ns > info.tcpi_last_ack_recv * WF_MS)
            *since_ns = 0; /* That was an earlier stall, whose end nobody saw. */
    }
}

const struct wf_backend wf_tcp_backend = {
    .name = "TCP",
    .open = open_tcp,
    .close = close_tcp,
    .put = wf_tcp_put,
    .lend = wf_tcp_put,
    .flush = wf_tcp_flush,
    .receive = wf_tcp_receive,
    .is_sending = wf_tcp_is_sending,
    .is_arriving = is_arriving,
    .prepare_sleep = prepare_sleep,
    .hear = hear,
    .greet = greet,
    .hang_up = hang_up,
    .inspect = inspect,
};
