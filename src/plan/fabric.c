/* plan/fabric.c: sizing a communicator's segments, and the costs of each medium. */
#include "plan/fabric.h"

#include "proto/beat.h"
#include "proto/flagged.h"
#include "proto/header.h"

#define PAGE_BYTES 4096

/* About what a block moves with one access a thread. */
#define EAGER_CHANNEL_BYTES (2 * WF_KIB)
#define STREAM_CHANNEL_BYTES (8 * WF_KIB)

/* Every channel costs the proxy headers and flags of its own. A few are enough to fill PCIe. */
#define PROXIED_CHANNELS 4
#define PROXIED_CHANNEL_BYTES (32 * WF_KIB)

/* A budget is shared out among the peers and channels, so a segment hardly grows with the ranks. */
struct budget {
    uint64_t total, least, most; /* `least` and `most` bound one slot or payload */
};

static const struct medium {
    const char *name;
    struct budget staging, eager, transfers;
    uint32_t transfer_slots;
    struct wf_costs costs;
} media[] = {
    [WF_SHARED_MEMORY_LINK] = {
        .name = "shared memory",
        .staging = { 2 * WF_MIB, 1 * WF_KIB, 64 * WF_KIB },
        .eager = { 256 * WF_KIB, 64, 8 * WF_KIB },
        /* A whole ring is at least 64 KiB, so that a lone send of that size needs no receive. */
        .transfers = { 2 * WF_MIB, 8 * WF_KIB, 32 * WF_KIB },
        .transfer_slots = 8,
        .costs = { 100, { 150, 300, 300 }, 1, 5, 60 },
    },
    [WF_GPU_MEMORY_LINK] = {
        .name = "GPU memory",
        .staging = { 16 * WF_MIB, WF_SLOT_UNIT, 256 * WF_KIB },
        /* Blocks that add up to 1 MiB fit with up to 6 ranks. With more, a stream is faster. */
        .eager = { 3456 * WF_KIB, 256, 9 * WF_KIB },
        .transfers = { 8 * WF_MIB, 4 * WF_KIB, 256 * WF_KIB },
        .transfer_slots = 4,
        .costs = { 1000, { 1200, 4000, 3000 }, 2, 250, 1000 },
    },
    [WF_PINNED_MEMORY_LINK] = {
        .name = "pinned host memory",
        .staging = { 4 * WF_MIB, WF_SLOT_UNIT, 128 * WF_KIB },
        .eager = { 1 * WF_MIB, 256, 4 * WF_KIB },
        .transfers = { 2 * WF_MIB, 4 * WF_KIB, 128 * WF_KIB },
        .transfer_slots = 4,
        .costs = { 1000, { 4000, 7000, 7000 }, 2, 20, 1000 },
    },
    [WF_CPU_NETWORK_LINK] = {
        .name = "TCP",
        .staging = { 16 * WF_MIB, 4 * WF_KIB, 512 * WF_KIB },
        /* What fits a slot goes eagerly, which saves a round trip. */
        .eager = { 2 * WF_MIB, 256, 512 * WF_KIB },
        .transfers = { 8 * WF_MIB, 8 * WF_KIB, 256 * WF_KIB },
        .transfer_slots = 8,
        .costs = { 100, { 10000, 20000, 20000 }, 1, 2, 60 },
    },
    [WF_GPU_NETWORK_LINK] = {
        .staging = { 12 * WF_MIB, WF_SLOT_UNIT, 512 * WF_KIB },
        .eager = { 4 * WF_MIB, 256, 64 * WF_KIB },
        .transfers = { 8 * WF_MIB, 4 * WF_KIB, 256 * WF_KIB },
        .transfer_slots = 4,
        .costs = { 1000, { 15000, 25000, 25000 }, 1, 2, 100 },
    },
};

static const enum wf_link_kind links[] = {
    [WF_HOST_MEMORY] = WF_SHARED_MEMORY_LINK,
    [WF_GPU_MEMORY] = WF_GPU_MEMORY_LINK,
    [WF_PINNED_MEMORY] = WF_PINNED_MEMORY_LINK,
    [WF_NETWORK] = WF_CPU_NETWORK_LINK,
};

static enum wf_link_kind link_of(const struct wf_fabric_request *request)
{
    return request->proxied ? WF_GPU_NETWORK_LINK : links[request->medium];
}

static const struct medium *medium_of(const struct wf_fabric_request *request)
{
    return &media[link_of(request)];
}

const struct wf_costs *wf_link_costs(enum wf_link_kind link)
{
    return &media[link].costs;
}

const char *wf_medium_name(enum wf_medium medium)
{
    return media[links[medium]].name;
}

static uint32_t share(struct budget budget, uint64_t among, uint64_t unit)
{
    return (uint32_t)wf_clamp(budget.total / wf_max(among, 1) / unit * unit, budget.least,
                              budget.most);
}

static void size_rings(struct wf_fabric *fabric, const struct wf_fabric_request *request)
{
    struct wf_layout *layout = &fabric->layout;
    const struct medium *medium = medium_of(request);
    uint64_t peers = request->ranks - 1;
    struct budget staging = medium->staging;
    fabric->cached_bytes = UINT64_MAX;
    if (request->staging_bytes >= 0) {
        staging.total = (uint64_t)request->staging_bytes;
    } else if (fabric->link == WF_GPU_MEMORY_LINK) {
        /* Staging that stays in the cache costs no DRAM. A plan that fetches leaves about half of
         * the slots untouched. */
        fabric->cached_bytes = wf_clamp(request->cache_bytes / 2, 2 * WF_MIB, staging.total);
        staging.total = wf_min(fabric->cached_bytes << fabric->fetches, staging.total);
    }

    struct wf_rings *rings = &layout->rings[WF_COLLECTIVE_TRAFFIC];
    uint32_t channels =
        (uint32_t)wf_min(request->channels, !request->proxied     ? WF_MAX_CHANNELS
                                            : request->for_routes ? WF_ROUTE_CHANNELS
                                                                  : PROXIED_CHANNELS);
    rings->channels = channels;
    rings->slots = WF_BEAT_SLOTS;
    rings->slot_bytes = share(staging, peers * rings->channels * rings->slots, WF_SLOT_UNIT);

    if (request->no_transfers)
        return;
    /* A send and a receive together fill the blocks; with many peers, each gets fewer. */
    rings = &layout->rings[WF_TRANSFER_TRAFFIC];
    rings->channels = (uint32_t)wf_clamp(channels / 2, 1, wf_max(56 / wf_max(peers, 1), 1));
    rings->slots = medium->transfer_slots;
    rings->slot_bytes =
        share(medium->transfers, peers * rings->channels * rings->slots, WF_SLOT_UNIT);
}

static void size_mailboxes(struct wf_layout *layout, const struct wf_fabric_request *request)
{
    bool on_gpus = !wf_medium_is_for_cpus(request->medium), flagged = on_gpus && !request->proxied;
    uint64_t expansion = flagged ? WF_CELL_BYTES / WF_CELL_DATA_BYTES : 1;
    uint64_t mailboxes =
        2 * (uint64_t)(request->ranks - 1) * layout->rings[WF_COLLECTIVE_TRAFFIC].channels;
    struct budget eager = medium_of(request)->eager;
    if (request->mailbox_budget_bytes > 0)
        eager.total = request->mailbox_budget_bytes;
    layout->eager_bytes = share(eager, mailboxes * expansion, 64);
    /* On the CPU the first bytes share the header's cache line. The rounding leaves room for a
     * payload that starts on the next. */
    layout->payload_at = on_gpus ? WF_LINE_BYTES : sizeof(struct wf_header);
    layout->mailbox_bytes =
        (uint32_t)wf_round_up(layout->payload_at + layout->eager_bytes * expansion, WF_LINE_BYTES);
}

static void place(struct wf_layout *layout, uint64_t granule)
{
    static_assert(sizeof(struct wf_front) <= WF_FRONT_BYTES, "the front fits");
    uint64_t peers = layout->ranks - 1, at = WF_FRONT_BYTES;
    for (int traffic = 0; traffic < WF_TRAFFIC_COUNT; traffic++) {
        layout->rings[traffic].flags_at = (uint32_t)at;
        at += peers * layout->rings[traffic].channels * sizeof(struct wf_ring_flags);
    }
    layout->mailboxes_at = at;
    at += 2 * peers * layout->rings[WF_COLLECTIVE_TRAFFIC].channels * layout->mailbox_bytes;
    at = wf_round_up(at, PAGE_BYTES);
    for (int traffic = 0; traffic < WF_TRAFFIC_COUNT; traffic++) {
        struct wf_rings *rings = &layout->rings[traffic];
        rings->slots_at = at;
        at += peers * rings->channels * rings->slots * rings->slot_bytes;
    }
    layout->segment_bytes = wf_round_up(at, granule);
}

struct wf_fabric wf_fabric_make(const struct wf_fabric_request *request)
{
    struct wf_fabric fabric = { .medium = request->medium,
                                .link = link_of(request),
                                .layout.ranks = request->ranks,
                                .costs = medium_of(request)->costs,
                                .eager_limit = request->eager_limit };
    fabric.fetches =
        !wf_medium_is_for_cpus(request->medium) && !request->proxied && request->ranks > 2;
    if (request->one_gpu && fabric.link == WF_GPU_MEMORY_LINK)
        fabric.costs.link_bytes_per_ns = fabric.costs.local_bytes_per_ns;
    if (request->calibration)
        fabric.costs = wf_costs_with(fabric.costs, &request->calibration->links[fabric.link]);
    fabric.eager_channel_bytes = request->proxied ? PROXIED_CHANNEL_BYTES : EAGER_CHANNEL_BYTES;
    fabric.stream_channel_bytes = request->proxied ? PROXIED_CHANNEL_BYTES : STREAM_CHANNEL_BYTES;
    size_rings(&fabric, request);
    size_mailboxes(&fabric.layout, request);
    place(&fabric.layout, request->granule);
    return fabric;
}

uint64_t wf_layout_peer_bytes(const struct wf_layout *layout)
{
    return wf_div_up(layout->segment_bytes, wf_max(layout->ranks - 1, 1));
}
