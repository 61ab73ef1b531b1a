/* net/net.c: what all back ends have in common: mail, sleeping, and the health of paths. */
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/life.h"
#include "node/device.h"

/* The end of a connection says that no put follows. This is for a host that has gone silent. */
#define DOUBT_NS (2 * WF_SECOND)

#define LEAST_TEST_PATIENCE_NS (2 * WF_SECOND)
#define MOST_TEST_PATIENCE_NS (10 * WF_SECOND) /* time for two of verbs' retries by default */

#define BLIND_SLEEP_NS WF_MS /* for want of memory to list what ends it */

static void keep_mail(struct wf_subscriber *subscriber, struct wf_message *message)
{
    struct wf_net *net = (struct wf_net *)subscriber;
    if (!net->backend->hear || !net->peers[message->frame.rank].remote) {
        wf_message_destroy(message);
        return;
    }
    if (net->backend->greet)
        net->backend->greet(net, message);
    message->next = NULL;
    *net->mail_end = message;
    net->mail_end = &message->next;
    atomic_store_explicit(&net->has_mail, true, memory_order_relaxed);
    wf_net_wake(net);
    if (net->tender)
        wf_tender_wake(net->tender);
}

static struct wf_message *take_mail(struct wf_net *net)
{
    wf_control_lock();
    struct wf_message *mail = net->mail;
    net->mail = NULL;
    net->mail_end = &net->mail;
    atomic_store_explicit(&net->has_mail, false, memory_order_relaxed);
    wf_control_unlock();
    return mail;
}

static bool hear_mail(struct wf_net *net)
{
    if (!atomic_load_explicit(&net->has_mail, memory_order_relaxed))
        return false;
    for (struct wf_message *message = take_mail(net), *next; message; message = next) {
        next = message->next;
        net->backend->hear(net, message);
        wf_message_destroy(message);
    }
    return true;
}

enum wf_cause wf_net_adopt(struct wf_net *net, const struct wf_backend *backend,
                           const struct wf_net_request *request, struct wf_error *err)
{
    net->subscriber.hear = keep_mail;
    net->backend = backend;
    net->request = *request;
    net->mail_end = &net->mail;
    if (!net->name[0])
        snprintf(net->name, sizeof net->name, "%s", backend->name);
    net->peers = calloc((size_t)request->ranks, sizeof *net->peers);
    net->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!net->peers || net->wake_fd < 0 || !WF_ARRAY_RESERVE(net->polls, 1)) {
        wf_fail_errno(err, "cannot set up the network");
        wf_net_destroy(net);
        return err->cause;
    }
    for (int peer = 0; peer < request->ranks; peer++)
        net->peers[peer].remote = wf_session_is_remote(request->session, peer) ||
                                  (request->reaches_neighbours && peer != request->rank);
    return WF_OK;
}

void wf_net_destroy(struct wf_net *net)
{
    if (!net)
        return;
    wf_control_lock();
    wf_session_unsubscribe(net->request.session, &net->subscriber);
    wf_control_unlock();
    wf_tender_stop(net);
    for (struct wf_message *message = take_mail(net), *next; message; message = next) {
        next = message->next;
        wf_message_destroy(message);
    }
    struct wf_net common = *net;
    net->backend->close(net);
    for (int peer = 0; common.peers && peer < common.request.ranks; peer++)
        free(common.peers[peer].why_cut);
    free(common.peers);
    free(common.polls.items);
    if (common.wake_fd >= 0)
        close(common.wake_fd);
}

const char *wf_net_name(const struct wf_net *net)
{
    return net->name;
}

const char *wf_net_label(const struct wf_net *net)
{
    return net->label;
}

bool wf_net_offloads(const struct wf_net *net)
{
    return net->backend->offloads;
}

bool wf_net_is_remote(const struct wf_net *net, int peer)
{
    return net->peers[peer].remote;
}

/* NCCL's threads have the GPU's context, and other people's libraries count on that. */
void wf_net_claim_thread(const struct wf_net *net)
{
    struct wf_cu_scope scope;
    struct wf_error ignored; /* A library that needs it will fail by itself. */
    if (net->backend->calls_cuda && net->request.gpu)
        wf_cu_enter(&scope, net->request.gpu->context, &ignored);
}

void wf_net_put(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes)
{
    wf_net_enter(net);
    net->backend->put(net, peer, offset, data, bytes);
    wf_net_leave(net, true);
}

void wf_net_lend(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes)
{
    wf_net_enter(net);
    net->backend->lend(net, peer, offset, data, bytes);
    wf_net_leave(net, true);
}

bool wf_net_flush(struct wf_net *net)
{
    wf_net_enter(net);
    bool heard = hear_mail(net);
    return wf_net_leave(net, net->backend->flush(net) || heard);
}

bool wf_net_take_in(struct wf_net *net)
{
    bool heard = hear_mail(net);
    return net->backend->receive(net) || heard;
}

bool wf_net_receive(struct wf_net *net)
{
    wf_net_enter(net);
    bool news = (net->tender && wf_tender_take_news(net->tender)) || net->unseen;
    net->unseen = false;
    return wf_net_leave(net, wf_net_take_in(net) || news);
}

bool wf_net_is_sending(struct wf_net *net, int peer)
{
    if (peer != WF_ANY_PEER && !net->peers[peer].remote)
        return false;
    wf_net_enter(net);
    return wf_net_leave(net, net->backend->is_sending(net, peer));
}

/* What lands here has yet to be seen by the caller, so that counts as "may", about any peer,
 * until it polls again. */
bool wf_net_may_deliver(struct wf_net *net, int rank)
{
    struct wf_net_peer *peer = &net->peers[rank];
    if (!peer->remote)
        return false;
    net->unseen = wf_net_receive(net);
    if (net->unseen)
        return true;
    wf_net_enter(net);
    if (!net->backend->is_arriving || !net->backend->is_arriving(net, rank))
        return wf_net_leave(net, false);
    if (!peer->doubted_ns)
        peer->doubted_ns = wf_now_ns();
    return wf_net_leave(net, wf_control_elapsed_ns(peer->doubted_ns) < DOUBT_NS);
}

void wf_net_watch(struct wf_net *net, int fd, short events)
{
    if (WF_ARRAY_RESERVE(net->polls, 2)) /* The second is for the descriptor that wakes. */
        net->polls.items[net->polls.count++] = (struct pollfd){ fd, events, 0 };
}

uint64_t wf_net_prepare_sleep(struct wf_net *net, int wake_fd)
{
    net->polls.count = 0;
    errno = 0;
    uint64_t most_ns = net->backend->prepare_sleep(net);
    net->polls.items[net->polls.count++] = (struct pollfd){ wake_fd, POLLIN, 0 };
    if (atomic_load_explicit(&net->has_mail, memory_order_relaxed))
        return 0;
    return errno == ENOMEM ? wf_min(most_ns, BLIND_SLEEP_NS) : most_ns;
}

void wf_net_poll(struct pollfd *polls, size_t count, uint64_t timeout_ns)
{
    struct timespec timeout = wf_timespec(timeout_ns);
    eventfd_t ignored;
    if (timeout_ns > 0 && ppoll(polls, count, &timeout, NULL) > 0 && polls[count - 1].revents)
        eventfd_read(polls[count - 1].fd, &ignored);
}

/* It keeps the tender out meanwhile, which would take the news that ends the sleep. */
void wf_net_sleep(struct wf_net *net, uint64_t timeout_ns)
{
    wf_net_enter(net);
    if (!net->unseen && (!net->tender || !wf_tender_take_news(net->tender))) {
        timeout_ns = wf_min(timeout_ns, wf_net_prepare_sleep(net, net->wake_fd));
        wf_net_poll(net->polls.items, net->polls.count, timeout_ns);
    }
    wf_net_leave(net, true);
}

void wf_net_wake(struct wf_net *net)
{
    eventfd_write(net->wake_fd, 1);
}

enum wf_cause wf_net_tell(struct wf_net *net, int peer, const void *body, size_t bytes,
                          struct wf_error *err)
{
    wf_control_lock();
    enum wf_cause cause =
        wf_subscriber_send(net->request.session, &net->subscriber, peer, body, bytes, err);
    wf_control_unlock();
    return cause;
}

void wf_net_land(struct wf_net *net, uint64_t offset, const void *data, size_t bytes)
{
    char *to = net->request.segment + offset;
    if (bytes > WF_NET_FLAG_BYTES || (offset | bytes) % sizeof(uint64_t)) {
        memcpy(to, data, bytes);
        return;
    }
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)data + at, sizeof word);
        /* Release: pairs with the protocols' acquire; publishes the puts that landed before. */
        __atomic_store_n((uint64_t *)(to + at), word, __ATOMIC_RELEASE);
    }
}

void wf_net_cut(struct wf_net *net, int rank, const struct wf_error *why)
{
    struct wf_net_peer *peer = &net->peers[rank];
    wf_control_lock();
    peer->cut = true;
    if (why && !peer->why_cut && (peer->why_cut = malloc(sizeof *why)))
        *peer->why_cut = *why;
    wf_control_unlock();
}

bool wf_net_has_left(const struct wf_net *net, int peer)
{
    wf_control_lock();
    bool left = wf_session_peer_order(net->request.session, peer) != 0;
    wf_control_unlock();
    return left;
}

uint64_t wf_net_patience_ns(const struct wf_net *net)
{
    return (uint64_t)net->request.settings->peer_timeout_ms * WF_MS;
}

uint64_t wf_net_test_patience_ns(const struct wf_net *net)
{
    return wf_clamp(wf_net_patience_ns(net), LEAST_TEST_PATIENCE_NS, MOST_TEST_PATIENCE_NS);
}

void wf_net_hang_up(struct wf_net *net)
{
    if (net->backend->hang_up)
        net->backend->hang_up(net);
    wf_net_wake(net);
}

static uint64_t age_of(bool holds, uint64_t *since_ns)
{
    if (!holds || !*since_ns)
        *since_ns = holds ? wf_now_ns() : 0;
    return holds ? wf_control_elapsed_ns(*since_ns) + 1 : 0;
}

/* A back end sets each age to any other value than 0 while its trouble lasts. */
struct wf_path wf_net_inspect(struct wf_net *net, int rank)
{
    struct wf_net_peer *peer = &net->peers[rank];
    struct wf_path path = { .cut_ns = peer->cut, .why = peer->why_cut };
    if (net->backend->inspect)
        net->backend->inspect(net, rank, &path);
    path.stalled_ns = age_of(path.stalled_ns, &peer->stalled_since_ns);
    path.cut_ns = age_of(path.cut_ns, &peer->cut_since_ns);
    return path;
}
