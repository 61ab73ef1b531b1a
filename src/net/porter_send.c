/* net/porter_send.c: packing puts into loads, and posting those when their order allows. */
#include <string.h>

#include "base/clock.h"
#include "net/porter.h"

#define REVIEW_NS WF_MS /* between looks at who has left, which need the control lock */
#define SHORTEST_NAP_NS (20 * WF_US)
#define LONGEST_NAP_NS (4 * WF_MS)

void wf_porter_note_work(struct wf_porter *porter, struct wf_porter_route *route)
{
    if (!route->busy) {
        route->next_busy = porter->busy;
        porter->busy = route;
    }
    route->busy = true;
}

static void starve(struct wf_porter *porter, int peer)
{
    struct wf_error why;
    wf_fail_memory(&why, "the buffers of a connection");
    if (porter->peers[peer].route)
        porter->peers[peer].route->state = WF_PORTER_FAILED;
    porter->starved = peer;
    wf_net_cut(&porter->net, peer, &why);
}

static struct wf_load *take(struct wf_porter *porter, struct wf_load_pool *pool, int peer)
{
    struct wf_load *load = wf_load_take(pool, &porter->slabs, peer);
    if (load)
        load->bytes = sizeof(struct wf_parcel_head);
    else
        starve(porter, peer);
    return load;
}

static void restart_clock(struct wf_porter *porter, const struct wf_porter_route *route)
{
    atomic_store_explicit(&porter->peers[route->peer].unanswered_since_ns,
                          route->first ? wf_now_ns() : 0, memory_order_relaxed);
}

static struct wf_load *enqueue(struct wf_porter *porter, struct wf_porter_route *route,
                               struct wf_load_pool *pool)
{
    struct wf_load *load = take(porter, pool, route->peer);
    if (!load)
        return NULL;
    load->queued = true;
    *(route->last ? &route->last->next : &route->first) = load;
    route->last = load;
    if (route->first == load)
        restart_clock(porter, route);
    wf_porter_note_work(porter, route);
    return load;
}

/* Takes the loads for which is_done holds out of the queue. */
static void retire(struct wf_porter *porter, struct wf_porter_route *route,
                   bool (*is_done)(const struct wf_load *, uint32_t), uint32_t argument)
{
    bool any = false;
    route->last = NULL;
    for (struct wf_load **at = &route->first, *load; (load = *at);) {
        if (is_done(load, argument)) {
            *at = load->next;
            load->queued = false;
            wf_load_release(load);
            any = true;
        } else {
            route->last = load;
            at = &load->next;
        }
    }
    if (any)
        restart_clock(porter, route);
}

static bool is_confirmed(const struct wf_load *load, uint32_t parcels)
{
    return load->posted && load->kind == WF_PARCEL && (int32_t)(parcels - load->number) > 0;
}

static bool is_delivered(const struct wf_load *load, uint32_t unused)
{
    (void)unused;
    return load->posted && load->kind != WF_PARCEL && !load->carried;
}

static bool is_any(const struct wf_load *load, uint32_t unused)
{
    (void)load, (void)unused;
    return true;
}

void wf_porter_confirm(struct wf_porter *porter, struct wf_porter_route *route, uint32_t parcels)
{
    retire(porter, route, is_confirmed, parcels);
}

/* A write that has failed stays in the queue, and so keeps its flag back. */
void wf_porter_carried(struct wf_porter *porter, struct wf_load *load)
{
    struct wf_porter_route *route = porter->peers[load->peer].route;
    porter->moved_ns = wf_now_ns();
    load->carried = false;
    if (load->peer == porter->net.request.rank)
        return;
    if (!load->queued)
        wf_load_release(load);
    else if (load->kind == WF_INTAKE)
        wf_porter_land_kept(porter, route);
    else if (load->kind != WF_PARCEL && route->state == WF_PORTER_OPEN)
        retire(porter, route, is_delivered, 0);
}

struct wf_porter_route *wf_porter_route(struct wf_porter *porter, int peer)
{
    struct wf_porter_route **route = &porter->peers[peer].route;
    if (*route)
        return *route;
    if ((*route = calloc(1, sizeof **route)))
        (*route)->peer = peer;
    else
        starve(porter, peer);
    return *route;
}

void wf_porter_fail(struct wf_porter *porter, int peer, const struct wf_error *why)
{
    if (peer == porter->net.request.rank) {
        if (porter->loop_failure.cause == WF_OK)
            porter->loop_failure = *why;
        return;
    }
    struct wf_porter_route *route = wf_porter_route(porter, peer);
    if (route && route->state == WF_PORTER_OPEN) {
        route->state = WF_PORTER_FAILED;
        wf_net_cut(&porter->net, peer, why);
    }
}

/* This, queue_write and queue_twin return how many of the bytes they took, which is 0 if memory is
 * short. */

static size_t pack(struct wf_porter *porter, struct wf_porter_route *route, uint64_t offset,
                   const char *data, size_t bytes)
{
    struct wf_load *load = route->last;
    size_t room = porter->parcels.room_bytes - sizeof(struct wf_parcel_put);
    if (!load || load->kind != WF_PARCEL || load->posted || load->bytes + WF_NET_FLAG_BYTES > room)
        load = enqueue(porter, route, &porter->parcels);
    if (!load)
        return 0;
    struct wf_parcel_put put = { offset, wf_min(bytes, room - load->bytes) };
    memcpy(mempcpy(load->data + load->bytes, &put, sizeof put), data, put.bytes);
    load->bytes += sizeof put + wf_round_up(put.bytes, sizeof(uint64_t));
    load->begin = wf_min(load->begin, offset);
    load->end = wf_max(load->end, offset + put.bytes);
    return put.bytes;
}

/* Some NICs refuse the writes of a rank that their own has not heard of. So the first write waits
 * for the answer to a parcel, which is made to look as if it overlapped everything. */
static bool introduce(struct wf_porter *porter, struct wf_porter_route *route)
{
    if (route->posted == 0 && !route->first && !enqueue(porter, route, &porter->parcels))
        return false;
    if (route->posted <= 1 && route->first && route->first->kind == WF_PARCEL) {
        route->first->begin = 0;
        route->first->end = UINT64_MAX;
    }
    return true;
}

static size_t queue_write(struct wf_porter *porter, struct wf_porter_route *route, uint64_t offset,
                          const char *data, size_t bytes, bool lent)
{
    if (!introduce(porter, route))
        return 0;
    struct wf_load *load = enqueue(porter, route, lent ? &porter->parcels : &porter->writes);
    if (!load)
        return 0;
    load->kind = WF_WRITE;
    load->bytes = wf_min(bytes, porter->writes.room_bytes);
    load->begin = offset;
    load->end = offset + load->bytes;
    if (lent) {
        load->data = (char *)data;
        load->slab = WF_IN_SEGMENT;
    } else {
        memcpy(load->data, data, load->bytes);
    }
    return load->bytes;
}

static size_t queue_twin(struct wf_porter *porter, struct wf_porter_route *route, uint64_t offset,
                         uint64_t from, size_t bytes)
{
    if (porter->writes.room_bytes > 0 && !introduce(porter, route))
        return 0;
    struct wf_load *load = enqueue(porter, route, &porter->twin_loads);
    if (!load)
        return 0;
    wf_porter_aim_twin(porter, load, offset, from, bytes);
    struct wf_load *parcel = enqueue(porter, route, &porter->parcels);
    if (!parcel)
        return 0;
    struct wf_parcel_put put = { offset, load->bytes };
    memcpy(parcel->data + parcel->bytes, &put, sizeof put);
    parcel->bytes += sizeof put;
    parcel->follows_twin = true;
    return put.bytes;
}

/* NULL if puts are dropped. No flag may follow a put that was lost. */
static struct wf_porter_route *route_for_puts(struct wf_porter *porter, int peer)
{
    struct wf_porter_route *route = porter->starved < 0 ? wf_porter_route(porter, peer) : NULL;
    return route && route->state != WF_PORTER_CLOSED ? route : NULL;
}

static void queue_put(struct wf_porter *porter, int peer, uint64_t offset, const char *data,
                      size_t bytes, bool lent)
{
    struct wf_porter_route *route = route_for_puts(porter, peer);
    if (!route)
        return;
    bool writes = porter->writes.room_bytes > 0 && bytes > porter->parcels.room_bytes;
    for (size_t at = 0, taken = 1; at < bytes && taken > 0; at += taken)
        taken = writes ? queue_write(porter, route, offset + at, data + at, bytes - at, lent)
                       : pack(porter, route, offset + at, data + at, bytes - at);
}

void wf_porter_put(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes)
{
    queue_put((struct wf_porter *)net, peer, offset, data, bytes, false);
}

void wf_porter_lend(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes)
{
    bool registered = wf_net_admits(net, (uintptr_t)data - (uintptr_t)net->request.segment, bytes);
    queue_put((struct wf_porter *)net, peer, offset, data, bytes, registered);
}

void wf_porter_lend_twin(struct wf_net *net, int peer, uint64_t offset, uint64_t from, size_t bytes)
{
    struct wf_porter *porter = (struct wf_porter *)net;
    struct wf_porter_route *route = route_for_puts(porter, peer);
    for (size_t at = 0, taken = 1; route && at < bytes && taken > 0; at += taken)
        taken = queue_twin(porter, route, offset + at, from + at, bytes - at);
}

static bool post(struct wf_porter *porter, struct wf_porter_route *route, struct wf_load *load)
{
    if (load->kind == WF_PARCEL) {
        enum wf_parcel_kind kind = load->follows_twin ? WF_PUTS_AFTER_TWIN : WF_PUTS;
        struct wf_parcel_head head = { .pass = porter->peers[route->peer].pass,
                                       .rank = (uint32_t)porter->net.request.rank,
                                       .number = load->number = route->posted,
                                       .confirmed = route->landed,
                                       .kind = load->queued ? kind : WF_RECEIPT };
        memcpy(load->data, &head, sizeof head);
    }
    if (!porter->carrier->post(porter, load))
        return false;
    load->posted = load->carried = true;
    route->posted += load->queued && load->kind == WF_PARCEL;
    route->owes_receipt &= load->kind != WF_PARCEL;
    return true;
}

static bool overlaps_earlier(const struct wf_porter_route *route, const struct wf_load *load)
{
    for (const struct wf_load *it = route->first; it != load; it = it->next)
        if (it->begin < load->end && load->begin < it->end)
            return true;
    return false;
}

/* Pieces keep their order. Parcels pass them, since a piece may not start before its parcel has
 * come. */
static bool post_queue(struct wf_porter *porter, struct wf_porter_route *route)
{
    bool moved = false, after_write = false, pieces_wait = false;
    struct wf_load *load = route->first;
    for (int place = 0; load && place < WF_PORTER_WINDOW; place++, load = load->next) {
        bool waits = load->posted || (load->kind == WF_WRITE   ? overlaps_earlier(route, load)
                                      : load->kind == WF_PIECE ? pieces_wait
                                                               : after_write);
        after_write |= load->kind == WF_WRITE;
        if (waits)
            continue;
        if (post(porter, route, load))
            moved = true;
        else if (load->kind == WF_PIECE)
            pieces_wait = true;
        else
            break;
    }
    return moved;
}

static bool post_receipt(struct wf_porter *porter, struct wf_porter_route *route)
{
    struct wf_load *load = take(porter, &porter->parcels, route->peer);
    if (!load)
        return false;
    bool posted = post(porter, route, load);
    wf_load_release(load);
    return posted;
}

/* A peer that has left needs no more puts or receipts, and would confirm none. */
static bool close_if_left(struct wf_porter *porter, struct wf_porter_route *route)
{
    bool left = wf_net_has_left(&porter->net, route->peer);
    if (left) {
        route->state = WF_PORTER_CLOSED;
        retire(porter, route, is_any, 0);
    }
    return left;
}

bool wf_porter_flush(struct wf_net *net)
{
    struct wf_porter *porter = (struct wf_porter *)net;
    if (!porter->busy)
        return false;
    uint64_t now_ns = wf_now_ns();
    bool moved = false, reviews = now_ns - porter->reviewed_ns > REVIEW_NS;
    for (struct wf_porter_route **at = &porter->busy, *route; (route = *at);) {
        if (route->state == WF_PORTER_OPEN && route->early)
            moved |= wf_porter_post_intakes(porter, route);
        if (route->state == WF_PORTER_OPEN)
            moved |= post_queue(porter, route);
        if (route->state == WF_PORTER_OPEN && route->owes_receipt)
            moved |= post_receipt(porter, route);
        route->owes_receipt &= route->state == WF_PORTER_OPEN;
        if (reviews && (route->first || route->owes_receipt))
            moved |= close_if_left(porter, route);
        if ((route->busy = route->first || route->owes_receipt ||
                           (route->early && route->state == WF_PORTER_OPEN)))
            at = &route->next_busy;
        else
            *at = route->next_busy;
    }
    if (reviews)
        porter->reviewed_ns = now_ns;
    if (moved)
        porter->moved_ns = now_ns;
    return moved;
}

/* A caller that names the peer is about to blame it if it has left, so that answer must be fresh.
 */
bool wf_porter_is_sending(struct wf_net *net, int peer)
{
    struct wf_porter *porter = (struct wf_porter *)net;
    if (porter->starved >= 0 && (peer == WF_ANY_PEER || peer == porter->starved))
        return true;
    struct wf_porter_route *route = peer == WF_ANY_PEER ? porter->busy : porter->peers[peer].route;
    if (peer != WF_ANY_PEER)
        return route && route->first && !close_if_left(porter, route);
    while (route && !route->first)
        route = route->next_busy;
    return route != NULL;
}

uint64_t wf_porter_nap_ns(const struct wf_porter *porter)
{
    return wf_clamp((wf_now_ns() - porter->moved_ns) / 8, SHORTEST_NAP_NS, LONGEST_NAP_NS);
}
