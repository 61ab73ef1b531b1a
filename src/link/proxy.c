/* link/proxy.c: turning descriptors into puts, landing the peers', and resting in between. */
#include "link/proxy.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/thread.h"
#include "control/control.h"

/* After so much the peers' puts get a turn, and the posters their slots back. */
#define BATCH_BYTES (512 * WF_KIB)
#define BATCH_DESCRIPTORS 128

#define SPIN_NS (20 * WF_US) /* a running peer answers within it */
#define YIELD_NS WF_MS

/* While a kernel could post, a nap delays it by at most this share of the quiet time before. */
#define NAP_SHARE 64
#define LONGEST_NAP_NS WF_MS

/* While none could. The hint of that is not ordered after the last descriptor, hence the bound. */
#define SLEEP_NS (250 * WF_MS)

#define FAREWELL_NS (2 * WF_SECOND) /* for puts to a peer that has left to be settled */

#define BLOCK_BITS 8
static_assert(WF_MAX_CHANNELS < 1 << BLOCK_BITS, "a launch's number holds its count of blocks");
static_assert(WF_SIGNAL_WORDS * sizeof(uint64_t) <= WF_NET_FLAG_BYTES, "a signal is a flag");

struct peer {
    atomic_bool has_left;
    bool seen_off;
    uint64_t left_ns;
    uint64_t unsettled; /* the latest ticket plus 1, until that is settled; then 0 */
};

struct wf_proxy {
    struct wf_proxy_request request;
    pthread_t thread;
    atomic_bool stopping, sleeping;
    _Atomic uint64_t launch; /* the latest that is not captured: a serial number, then its blocks */
    _Atomic uint64_t notices; /* of launches and captures */
    atomic_int departures;

    /* The thread's. */
    uint64_t taken, notices_seen;
    int unsettled_peers, seen_off;
    struct peer peers[WF_MAX_GPU_RANKS];
};

static void carry_out(struct wf_proxy *proxy, const struct wf_descriptor *descriptor)
{
    const struct wf_proxy_request *request = &proxy->request;
    struct wf_queue_put put = descriptor->put;
    int peer = (int)descriptor->peer;
    assert(descriptor->peer < (uint32_t)request->ranks && wf_net_is_remote(request->net, peer));
    assert(put.from <= request->segment_bytes && put.bytes <= request->segment_bytes - put.from);
    assert(descriptor->signal_words <= WF_SIGNAL_WORDS);
    if (put.bytes > 0)
        wf_net_lend(request->net, peer, put.to, request->segment + put.from, put.bytes);
    if (descriptor->signal_words > 0)
        wf_net_put(request->net, peer, descriptor->signal_at, descriptor->signal,
                   descriptor->signal_words * sizeof(uint64_t));
    proxy->unsettled_peers += proxy->peers[peer].unsettled == 0;
    proxy->peers[peer].unsettled = ++proxy->taken;
}

/* The network has hung up, so nothing more may be settled. The kernels give up by themselves. */
static bool has_failed(const struct wf_proxy *proxy)
{
    return wf_load_relaxed(&proxy->request.status->failed);
}

static bool take_batch(struct wf_proxy *proxy)
{
    const struct wf_descriptor *descriptor;
    uint64_t first = proxy->taken, bytes = 0;
    while (proxy->taken - first < BATCH_DESCRIPTORS && bytes < BATCH_BYTES && !has_failed(proxy) &&
           (descriptor = wf_queue_peek(&proxy->request.queue, proxy->taken))) {
        bytes += descriptor->put.bytes;
        carry_out(proxy, descriptor);
    }
    if (proxy->taken > first)
        wf_queue_free(&proxy->request.queue, proxy->taken);
    return proxy->taken > first;
}

static void settle(struct wf_proxy *proxy)
{
    for (int rank = 0; proxy->unsettled_peers > 0 && rank < proxy->request.ranks; rank++) {
        struct peer *peer = &proxy->peers[rank];
        if (!peer->unsettled || wf_net_is_sending(proxy->request.net, rank) || has_failed(proxy))
            continue;
        wf_queue_settle(&proxy->request.queue, rank, peer->unsettled);
        peer->unsettled = 0;
        proxy->unsettled_peers--;
    }
}

static bool has_farewells(const struct wf_proxy *proxy)
{
    /* Acquire: pairs with wf_proxy_see_off; brings `has_left`. */
    return atomic_load_explicit(&proxy->departures, memory_order_acquire) > proxy->seen_off;
}

/* A kernel takes a departure to mean that all which the peer did is visible. That includes having
 * taken this rank's puts, whose acknowledgements may come later than the news. */
static void see_off(struct wf_proxy *proxy)
{
    for (int rank = 0; rank < proxy->request.ranks; rank++) {
        struct peer *peer = &proxy->peers[rank];
        if (peer->seen_off || !atomic_load_explicit(&peer->has_left, memory_order_relaxed))
            continue;
        if (!peer->left_ns)
            peer->left_ns = wf_now_ns();
        if (wf_net_may_deliver(proxy->request.net, rank) ||
            (peer->unsettled && wf_control_elapsed_ns(peer->left_ns) < FAREWELL_NS))
            continue;
        wf_control_lock();
        wf_status_depart(proxy->request.status, rank);
        wf_control_hurry(); /* A kernel cannot ring when it gives up. */
        wf_control_unlock();
        peer->seen_off = true;
        proxy->seen_off++;
    }
}

static bool take_notices(struct wf_proxy *proxy)
{
    uint64_t before = proxy->notices_seen;
    /* Sequentially consistent: see `rest`. It also brings `launch` and the count of graphs. */
    proxy->notices_seen = atomic_load_explicit(&proxy->notices, memory_order_seq_cst);
    return proxy->notices_seen != before;
}

/* True if anything has happened. */
static bool serve(struct wf_proxy *proxy)
{
    bool moved = take_batch(proxy);
    moved |= wf_net_flush(proxy->request.net);
    settle(proxy);
    moved |= wf_net_receive(proxy->request.net);
    if (has_farewells(proxy))
        see_off(proxy);
    return take_notices(proxy) || moved;
}

/* A communicator's kernels end in order, so the latest speaks for all. */
static bool kernels_could_post(const struct wf_proxy *proxy)
{
    uint64_t launch = atomic_load_explicit(&proxy->launch, memory_order_relaxed);
    bool could = atomic_load_explicit(proxy->request.graphs, memory_order_relaxed) > 0;
    for (uint64_t block = 0; block < launch % (1 << BLOCK_BITS); block++)
        could |= wf_load_relaxed(&proxy->request.queue.page->ended[block]) != launch;
    return could && !has_failed(proxy);
}

static void rest(struct wf_proxy *proxy, uint64_t quiet_ns)
{
    if (quiet_ns < YIELD_NS) {
        if (quiet_ns >= SPIN_NS)
            sched_yield();
        return;
    }
    uint64_t most_ns =
        kernels_could_post(proxy) || has_farewells(proxy) ? LONGEST_NAP_NS : SLEEP_NS;
    /* Sequentially consistent: either this sees the notice, or wf_proxy_expect sees `sleeping`. */
    atomic_store_explicit(&proxy->sleeping, true, memory_order_seq_cst);
    if (atomic_load_explicit(&proxy->notices, memory_order_seq_cst) == proxy->notices_seen)
        wf_net_sleep(proxy->request.net,
                     most_ns == SLEEP_NS ? most_ns : wf_min(quiet_ns / NAP_SHARE, most_ns));
    atomic_store_explicit(&proxy->sleeping, false, memory_order_relaxed);
}

static void *run(void *argument)
{
    struct wf_proxy *proxy = argument;
    prctl(PR_SET_TIMERSLACK, (unsigned long)WF_US); /* The usual 50 us would dwarf short naps. */
    for (uint64_t since_ns = 0; !atomic_load_explicit(&proxy->stopping, memory_order_relaxed);) {
        if (serve(proxy)) {
            since_ns = 0;
            continue;
        }
        uint64_t now_ns = wf_now_ns();
        if (!since_ns)
            since_ns = now_ns;
        rest(proxy, now_ns - since_ns);
    }
    return NULL;
}

enum wf_cause wf_proxy_create(const struct wf_proxy_request *request, struct wf_proxy **out,
                              struct wf_error *err)
{
    assert(request->ranks <= WF_MAX_GPU_RANKS);
    struct wf_proxy *proxy = calloc(1, sizeof *proxy);
    if (!proxy)
        return wf_fail_memory(err, "the state of the proxy");
    proxy->request = *request;
    if (wf_thread_start(&proxy->thread, "weft-proxy", run, proxy, err) != WF_OK) {
        free(proxy);
        return err->cause;
    }
    *out = proxy;
    return WF_OK;
}

void wf_proxy_destroy(struct wf_proxy *proxy)
{
    if (!proxy)
        return;
    atomic_store_explicit(&proxy->stopping, true, memory_order_relaxed);
    wf_net_wake(proxy->request.net);
    pthread_join(proxy->thread, NULL);
    free(proxy);
}

uint64_t wf_proxy_expect(struct wf_proxy *proxy, uint32_t blocks)
{
    uint64_t serial = atomic_load_explicit(&proxy->notices, memory_order_relaxed) + 1;
    uint64_t launch = blocks > 0 ? serial << BLOCK_BITS | blocks : 0;
    if (launch)
        atomic_store_explicit(&proxy->launch, launch, memory_order_relaxed);
    atomic_store_explicit(&proxy->notices, serial, memory_order_seq_cst);
    if (atomic_load_explicit(&proxy->sleeping, memory_order_seq_cst))
        wf_net_wake(proxy->request.net);
    return launch;
}

void wf_proxy_see_off(struct wf_proxy *proxy, int peer)
{
    atomic_store_explicit(&proxy->peers[peer].has_left, true, memory_order_relaxed);
    atomic_fetch_add_explicit(&proxy->departures, 1, memory_order_release);
    wf_net_wake(proxy->request.net);
}
