/* link/courier.c: turning descriptors into puts, landing the peers', and resting in between. */
#include "link/courier.h"

#include <sched.h>

#include "base/thread.h"
#include "control/control.h"
#include "link/rest.h"
#include "net/twin.h"

/* After so much the peers' puts get a turn, and the posters their slots back. */
#define BATCH_BYTES (512 * WF_KIB)
#define BATCH_DESCRIPTORS 128

static_assert(WF_SIGNAL_WORDS * sizeof(uint64_t) <= WF_NET_FLAG_BYTES, "a signal is a flag");

static void carry_out(struct wf_courier *courier, const struct wf_descriptor *descriptor)
{
    const struct wf_proxy_request *request = &courier->proxy->request;
    struct wf_queue_put put = descriptor->put;
    int peer = (int)descriptor->peer;
    assert(descriptor->peer < (uint32_t)request->ranks && wf_net_is_remote(courier->net, peer));
    bool between_twins = put.from > request->segment_bytes;
    if (between_twins) {
        put.from -= request->twin_shift;
        put.to -= request->twin_shift;
    }
    assert(put.from <= request->segment_bytes && put.bytes <= request->segment_bytes - put.from);
    assert(descriptor->signal_words <= WF_SIGNAL_WORDS);
    if (put.bytes > 0 && between_twins)
        wf_net_lend_twin(courier->net, peer, put.to, put.from, put.bytes);
    else if (put.bytes > 0)
        wf_net_lend(courier->net, peer, put.to, request->segment + put.from, put.bytes);
    if (descriptor->signal_words > 0)
        wf_net_put(courier->net, peer, descriptor->signal_at, descriptor->signal,
                   descriptor->signal_words * sizeof(uint64_t));
    courier->unsettled_peers += courier->peers[peer].unsettled == 0;
    courier->peers[peer].unsettled = ++courier->taken;
}

/* The network has hung up, so nothing more may be settled. The kernels give up by themselves. */
static bool has_failed(const struct wf_courier *courier)
{
    return wf_load_relaxed(&courier->proxy->request.status->failed);
}

static bool take_batch(struct wf_courier *courier)
{
    const struct wf_descriptor *descriptor;
    uint64_t first = courier->taken, bytes = 0;
    while (courier->taken - first < BATCH_DESCRIPTORS && bytes < BATCH_BYTES &&
           (descriptor = wf_queue_peek(&courier->queue, courier->taken)) && !has_failed(courier)) {
        bytes += descriptor->put.bytes;
        carry_out(courier, descriptor);
    }
    if (courier->taken > first)
        wf_queue_free(&courier->queue, courier->taken);
    return courier->taken > first;
}

static void settle(struct wf_courier *courier)
{
    int ranks = courier->proxy->request.ranks;
    for (int rank = 0; courier->unsettled_peers > 0 && rank < ranks; rank++) {
        struct wf_courier_peer *peer = &courier->peers[rank];
        if (!peer->unsettled || wf_net_is_sending(courier->net, rank) || has_failed(courier))
            continue;
        wf_queue_settle(&courier->queue, rank, peer->unsettled);
        peer->unsettled = 0;
        courier->unsettled_peers--;
    }
}

static bool owes_farewells(const struct wf_courier *courier)
{
    /* Acquire: pairs with wf_proxy_see_off; brings `has_left`. */
    return atomic_load_explicit(&courier->proxy->departures, memory_order_acquire) >
           courier->seen_off;
}

/* A kernel takes a departure to mean that all which the peer did is visible. That includes having
 * taken this rank's puts, whose acknowledgements may come later than the news. */
static void see_off(struct wf_courier *courier)
{
    struct wf_proxy *proxy = courier->proxy;
    for (int rank = 0; rank < proxy->request.ranks; rank++) {
        struct wf_courier_peer *peer = &courier->peers[rank];
        if (peer->seen_off || !atomic_load_explicit(&proxy->has_left[rank], memory_order_relaxed))
            continue;
        if (!peer->left_ns)
            peer->left_ns = wf_now_ns();
        if (wf_net_may_deliver(courier->net, rank) ||
            (peer->unsettled && wf_control_elapsed_ns(peer->left_ns) < WF_FAREWELL_NS))
            continue;
        wf_control_lock();
        if (++proxy->farewells[rank] == proxy->request.queues) {
            wf_status_depart(proxy->request.status, rank);
            wf_control_hurry(); /* A kernel cannot ring when it gives up. */
        }
        wf_control_unlock();
        peer->seen_off = true;
        courier->seen_off++;
    }
}

static bool take_notice(struct wf_courier *courier)
{
    uint64_t before = courier->notice_seen;
    /* Acquire: pairs with wf_proxy_expect; brings `launch` and the count of graphs. */
    courier->notice_seen = atomic_load_explicit(&courier->notice, memory_order_acquire);
    return courier->notice_seen != before;
}

/* True if anything has happened. */
static bool serve(struct wf_courier *courier)
{
    bool moved = take_batch(courier);
    moved |= wf_net_flush(courier->net);
    settle(courier);
    moved |= wf_net_receive(courier->net);
    if (owes_farewells(courier))
        see_off(courier);
    return take_notice(courier) || moved;
}

/* A communicator's kernels end in order, so the latest speaks for all. */
static bool kernels_could_post(const struct wf_courier *courier)
{
    const struct wf_proxy_request *request = &courier->proxy->request;
    uint64_t launch = atomic_load_explicit(&courier->launch, memory_order_relaxed);
    bool could = atomic_load_explicit(request->graphs, memory_order_relaxed) > 0;
    for (uint64_t block = 0; block < launch % (1 << WF_LAUNCH_BLOCK_BITS); block++)
        could |= wf_load_relaxed(&request->area->ended[block]) < launch;
    return could && !has_failed(courier);
}

/* Small calls keep only the first courier busy, but a large one may follow them at any time. */
static uint64_t length_of_rest(const struct wf_courier *courier, uint64_t now_ns)
{
    if (!kernels_could_post(courier) && !owes_farewells(courier))
        return WF_SLEEP_NS;
    uint64_t active_ns = atomic_load_explicit(&courier->proxy->active_ns, memory_order_relaxed);
    return wf_nap_ns(now_ns - wf_min(active_ns, now_ns));
}

static void rest(struct wf_courier *courier, uint64_t most_ns)
{
    /* Sequentially consistent: either this sees the notice, or wf_proxy_expect sees `sleeping`. */
    atomic_store_explicit(&courier->sleeping, true, memory_order_seq_cst);
    if (atomic_load_explicit(&courier->notice, memory_order_seq_cst) == courier->notice_seen)
        wf_net_sleep(courier->net, most_ns);
    atomic_store_explicit(&courier->sleeping, false, memory_order_relaxed);
}

void *wf_courier_run(void *argument)
{
    struct wf_courier *courier = argument;
    struct wf_proxy *proxy = courier->proxy;
    wf_thread_sharpen_naps();
    wf_net_claim_thread(courier->net);
    for (uint64_t since_ns = 0; !atomic_load_explicit(&proxy->stopping, memory_order_relaxed);) {
        if (serve(courier)) {
            since_ns = 0;
            continue;
        }
        uint64_t now_ns = wf_now_ns();
        if (!since_ns)
            atomic_store_explicit(&proxy->active_ns, since_ns = now_ns, memory_order_relaxed);
        else if (now_ns - since_ns >= WF_YIELD_NS)
            rest(courier, length_of_rest(courier, now_ns));
        else if (now_ns - since_ns >= WF_SPIN_NS)
            sched_yield();
    }
    return NULL;
}
