/* link/relay.c: a relay's layout, its thread, and the news that it gets and gives. */
#include <sched.h>

#include "base/thread.h"
#include "control/control.h"
#include "link/relay_state.h"
#include "link/rest.h"

#define BUDGET_BYTES (24 * WF_MIB) /* for the rings of each direction */
#define PAGE_BYTES (64 * WF_KIB)   /* the largest that a host may have */

#define SETTLE_NS (5 * WF_SECOND)
#define POLLS_A_YIELD 8 /* A yield takes as long as a poll, but the program may need the core. */

/* A slot may cost a put for its parcel, one for its payload, a flag, and another for its credit. */
#define OVERHEAD_BYTES_A_SLOT 256

static uint64_t ring_bytes_of(uint64_t slots)
{
    return slots * sizeof(struct weft_parcel) + (slots + slots / 4) * WEFT_SLOT_BYTES;
}

struct wf_relay_layout wf_relay_lay_out(int ranks, uint64_t most_slots)
{
    struct wf_relay_layout layout = { .slots = WF_LEAST_RELAY_SLOTS };
    uint64_t peers = (uint64_t)ranks;
    while (2 * layout.slots <= most_slots &&
           peers * ring_bytes_of(2 * layout.slots) <= BUDGET_BYTES)
        layout.slots *= 2;
    layout.ring_bytes = ring_bytes_of(layout.slots);
    layout.deliveries_at = peers * WF_LINE_BYTES;
    layout.parcels_at = layout.deliveries_at + 2 * layout.slots * sizeof(struct weft_delivery);
    layout.counts_at = wf_round_up(wf_relay_parcels_at(&layout, ranks), PAGE_BYTES);
    layout.payloads_at = wf_relay_counts_at(&layout, ranks);
    layout.incoming_at = wf_relay_payloads_at(&layout, ranks);
    layout.bytes = wf_round_up(layout.incoming_at + peers * layout.ring_bytes, PAGE_BYTES);
    return layout;
}

void wf_relay_shape_net(const struct wf_relay_layout *layout, struct wf_net_request *request)
{
    request->first_offset = layout->counts_at;
    request->segment_bytes = layout->bytes;
    /* A ring of requests, and one of replies. */
    request->backlog_bytes = 2 * (layout->ring_bytes + layout->slots * OVERHEAD_BYTES_A_SLOT);
}

struct weft_link wf_relay_link(const struct wf_relay_layout *layout, char *base, int peer)
{
    return (struct weft_link){ .parcels =
                                   (struct weft_parcel *)(base + wf_relay_parcels_at(layout, peer)),
                               .payloads = base + wf_relay_payloads_at(layout, peer),
                               .news = wf_relay_news(base, peer),
                               .slots = layout->slots };
}

struct weft_inbox wf_relay_inbox(const struct wf_relay_layout *layout, char *base)
{
    return (struct weft_inbox){ (struct weft_delivery *)(base + layout->deliveries_at),
                                layout->slots, 0 };
}

static void hurry_control(void)
{
    wf_control_lock();
    wf_control_hurry();
    wf_control_unlock();
}

void wf_relay_give_up(struct wf_relay *relay)
{
    atomic_store_explicit(&relay->faulty, true, memory_order_release); /* Publishes `fault`. */
    hurry_control();
}

const struct wf_error *wf_relay_fault(const struct wf_relay *relay)
{
    return atomic_load_explicit(&relay->faulty, memory_order_acquire) ? &relay->fault : NULL;
}

static bool is_halted(const struct wf_relay *relay)
{
    return atomic_load_explicit(&relay->halted, memory_order_relaxed) || wf_relay_fault(relay);
}

/* True if nothing that has been sent depends on this rank. A credit says so too. */
static bool settle(struct wf_relay *relay, int rank)
{
    struct wf_relay_peer *peer = &relay->peers[rank];
    if (peer->settled == peer->mine.sent)
        return true;
    struct weft_link_news *news = wf_relay_news(relay->request.segment, rank);
    uint64_t settled = wf_net_is_sending(relay->request.net, rank) ? news->served : peer->mine.sent;
    if (settled > peer->settled && !is_halted(relay))
        weft_store_relaxed(&news->settled, peer->settled = settled);
    return peer->settled == peer->mine.sent;
}

/* True while that is still to do. */
static bool see_off(struct wf_relay *relay, int rank)
{
    struct wf_relay_peer *peer = &relay->peers[rank];
    if (!atomic_load_explicit(&peer->has_left, memory_order_relaxed) ||
        atomic_load_explicit(&peer->seen_off, memory_order_relaxed))
        return false;
    if (!peer->left_ns)
        peer->left_ns = wf_now_ns();
    if (wf_net_may_deliver(relay->request.net, rank) ||
        (!(wf_relay_is_clear_of(relay, rank) && settle(relay, rank)) &&
         wf_control_elapsed_ns(peer->left_ns) < WF_FAREWELL_NS))
        return true;
    atomic_store_explicit(&peer->seen_off, true, memory_order_release);
    hurry_control();
    return false;
}

/* True if anything has happened. Sets *owes if there is work that no event will announce. */
static bool serve(struct wf_relay *relay, bool *owes)
{
    const struct wf_relay_request *request = &relay->request;
    /* Acquire: pairs with wf_relay_settle; brings what was posted before it. */
    uint64_t asked = atomic_load_explicit(&relay->asked, memory_order_acquire);
    bool moved = wf_relay_collect(relay), sent = false, settled = true;
    for (int rank = 0; rank < request->ranks && !is_halted(relay); rank++)
        sent |= relay->peers[rank].remote && wf_relay_send(relay, rank);
    moved |= wf_net_flush(request->net);
    *owes = false;
    for (int rank = 0; rank < request->ranks; rank++) {
        settled &= settle(relay, rank);
        *owes |= see_off(relay, rank);
    }
    if (settled && !sent)
        atomic_store_explicit(&relay->answered, asked, memory_order_relaxed);
    moved |= wf_net_receive(request->net);
    moved |= !is_halted(relay) && wf_relay_deliver(relay);
    *owes |= !settled || relay->landed < relay->delivered;
    return moved || sent;
}

static void *run(void *argument)
{
    struct wf_relay *relay = argument;
    wf_thread_sharpen_naps();
    unsigned polls = 0;
    for (uint64_t since_ns = 0; !atomic_load_explicit(&relay->stopping, memory_order_relaxed);) {
        bool owes;
        if (serve(relay, &owes)) {
            since_ns = 0;
            continue;
        }
        uint64_t now_ns = wf_now_ns();
        bool needed = owes || atomic_load_explicit(relay->request.users, memory_order_relaxed) > 0;
        if (!since_ns)
            since_ns = now_ns;
        else if (now_ns - since_ns >= WF_YIELD_NS)
            wf_net_sleep(relay->request.net,
                         needed && !is_halted(relay) ? wf_nap_ns(now_ns - since_ns) : WF_SLEEP_NS);
        else if (++polls % POLLS_A_YIELD == 0)
            sched_yield();
    }
    return NULL;
}

enum wf_cause wf_relay_create(const struct wf_relay_request *request, struct wf_relay **out,
                              struct wf_error *err)
{
    assert(request->ranks <= WF_MAX_GPU_RANKS);
    struct wf_relay *relay =
        calloc(1, sizeof *relay + request->layout.slots * sizeof *relay->origins);
    if (!relay) {
        wf_fail_memory(err, "the state of the relay");
        goto fail;
    }
    relay->request = *request;
    for (int rank = 0; rank < request->ranks; rank++)
        relay->peers[rank].remote = wf_net_is_remote(request->net, rank);
    if (wf_thread_start(&relay->thread, "weft-relay", run, relay, err) != WF_OK)
        goto fail;
    *out = relay;
    return WF_OK;

fail:
    free(relay);
    wf_net_destroy(request->net);
    return err->cause;
}

void wf_relay_destroy(struct wf_relay *relay)
{
    if (!relay)
        return;
    atomic_store_explicit(&relay->stopping, true, memory_order_relaxed);
    wf_relay_wake(relay);
    pthread_join(relay->thread, NULL);
    wf_net_destroy(relay->request.net);
    free(relay);
}

void wf_relay_wake(struct wf_relay *relay)
{
    wf_net_wake(relay->request.net);
}

bool wf_relay_settle(struct wf_relay *relay)
{
    uint64_t round = atomic_fetch_add_explicit(&relay->asked, 1, memory_order_release) + 1;
    uint64_t since_ns = wf_now_ns(), waited_ns = 0;
    wf_relay_wake(relay);
    while (atomic_load_explicit(&relay->answered, memory_order_relaxed) < round &&
           !is_halted(relay) && (waited_ns = wf_now_ns() - since_ns) < SETTLE_NS) {
        struct timespec pause = wf_timespec(wf_nap_ns(waited_ns));
        nanosleep(&pause, NULL);
    }
    return waited_ns < SETTLE_NS;
}

bool wf_relay_has_seen_off(struct wf_relay *relay, int rank)
{
    struct wf_relay_peer *peer = &relay->peers[rank];
    if (!peer->remote)
        return true;
    if (!atomic_exchange_explicit(&peer->has_left, true, memory_order_relaxed))
        wf_relay_wake(relay);
    return atomic_load_explicit(&peer->seen_off, memory_order_acquire);
}

void wf_relay_hang_up(struct wf_relay *relay)
{
    atomic_store_explicit(&relay->halted, true, memory_order_relaxed);
    wf_net_hang_up(relay->request.net);
}

struct wf_path wf_relay_inspect(struct wf_relay *relay, int peer)
{
    return wf_net_inspect(relay->request.net, peer);
}
