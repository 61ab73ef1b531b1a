/* checker/layouts.c: the segments of wf_fabric_make, and the lanes that transfers take through
 * their rings. The argument names a medium. */
#include <inttypes.h>

#include "fabrics.h"
#include "plan/work.h"
#include "proto/beat.h"
#include "proto/flagged.h"
#include "proto/ring.h"

struct range {
    uint64_t start, bytes;
};

static struct range ranges[1 << 18];
static size_t range_count;

static void add_range(uint64_t start, uint64_t bytes)
{
    assert(range_count < WF_LENGTH(ranges));
    ranges[range_count++] = (struct range){ start, bytes };
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Empties the list. Returns the bytes it covered, or UINT64_MAX if ranges overlap or pass `limit`.
 */
static uint64_t take_ranges(uint64_t limit)
{
    size_t count = range_count;
    uint64_t end = 0, covered = 0;
    range_count = 0;
    qsort(ranges, count, sizeof *ranges, by_start);
    for (size_t i = 0; i < count; i++) {
        if (ranges[i].start < end || ranges[i].start > limit ||
            ranges[i].bytes > limit - ranges[i].start)
            return UINT64_MAX;
        end = ranges[i].start + ranges[i].bytes;
        covered += ranges[i].bytes;
    }
    return covered;
}

/* Each object has lines of its own, so that no two writers share one. */
static void add_object(const struct wf_mesh *mesh, const void *object, uint64_t bytes)
{
    uint64_t start = (uintptr_t)object - (uintptr_t)wf_mesh_segment(mesh, mesh->rank);
    EXPECT(start % WF_LINE_BYTES == 0, "an object at %" PRIu64 " with %u ranks", start,
           mesh->layout.ranks);
    add_range(start, bytes);
}

static void add_rings(const struct wf_mesh *mesh, enum wf_traffic traffic, int peer)
{
    const struct wf_rings *rings = &mesh->layout.rings[traffic];
    EXPECT(rings->channels >= 1 && rings->channels <= WF_MAX_CHANNELS && rings->slot_bytes > 0 &&
               __builtin_popcount(rings->slots) == 1 && rings->slots <= WF_MAX_SLOTS,
           "%u channels of %u slots of %u bytes", rings->channels, rings->slots, rings->slot_bytes);
    for (uint32_t channel = 0; channel < rings->channels; channel++) {
        struct wf_link link = wf_link_to(mesh, traffic, channel, peer);
        add_object(mesh, wf_link_flags(link, mesh->rank, peer), sizeof(struct wf_ring_flags));
        for (uint32_t number = 0; number < rings->slots; number++)
            add_object(mesh,
                       traffic == WF_COLLECTIVE_TRAFFIC
                           ? wf_beat_slots(mesh, mesh->rank, peer, channel) +
                                 wf_beat_slot_offset(mesh, number)
                           : wf_link_receive_slot(link, number),
                       rings->slot_bytes);
    }
}

static void add_mailboxes(const struct wf_mesh *mesh, enum wf_medium medium, int peer)
{
    const struct wf_layout *layout = &mesh->layout;
    uint64_t payload_bytes = layout->eager_bytes;
    if (!wf_medium_is_for_cpus(medium) && !is_proxied())
        payload_bytes = payload_bytes / WF_CELL_DATA_BYTES * WF_CELL_BYTES;
    EXPECT(layout->payload_at >= sizeof(struct wf_header) &&
               layout->payload_at % WF_CELL_BYTES == 0 && layout->eager_bytes > 0 &&
               layout->eager_bytes % WF_CELL_DATA_BYTES == 0,
           "%u bytes at %u", layout->eager_bytes, layout->payload_at);
    for (uint32_t channel = 0; channel < layout->rings[WF_COLLECTIVE_TRAFFIC].channels; channel++)
        for (uint64_t call = 0; call < 2; call++)
            add_object(mesh, wf_mesh_mailbox(mesh, mesh->rank, peer, channel, call),
                       layout->payload_at + payload_bytes);
}

static void check_layout(struct wf_fabric_request request)
{
    static char base; /* Only addresses are computed. */
    struct wf_mesh mesh = { &base, (int32_t)(case_random() % request.ranks),
                            wf_fabric_make(&request).layout };
    add_object(&mesh, wf_mesh_front(&mesh, mesh.rank), sizeof(struct wf_front));
    for (int peer = 0; peer < (int)request.ranks; peer++) {
        if (peer == mesh.rank)
            continue;
        add_mailboxes(&mesh, request.medium, peer);
        for (enum wf_traffic traffic = 0; traffic < WF_TRAFFIC_COUNT; traffic++)
            add_rings(&mesh, traffic, peer);
    }
    EXPECT(take_ranges(mesh.layout.segment_bytes) != UINT64_MAX &&
               mesh.layout.segment_bytes % request.granule == 0,
           "rank %d of %u, %u channels, staging %" PRId64, mesh.rank, request.ranks,
           request.channels, request.staging_bytes);
}

CASE(all_in_a_segment_is_aligned_inside_it_and_apart)
{
    enum wf_medium medium = chosen_medium();
    for (int ranks = most_ranks(medium); ranks > 0; ranks -= 1 + ranks / 100 * 9) {
        check_layout(usual_request(medium, ranks, WF_MAX_CHANNELS));
        for (int i = 0; i < 3; i++) {
            struct wf_fabric_request request =
                usual_request(medium, ranks, 1 + (uint32_t)(case_random() % 33));
            request.cache_bytes = case_random() % (64 * WF_MIB);
            request.staging_bytes = i == 0   ? -1
                                    : i == 1 ? (int64_t)WF_GIB
                                             : 4096 + (int64_t)(case_random() % WF_MIB);
            check_layout(request);
        }
    }
}

/* Walks one channel's lane, adding each message as a range of the transfers laid end to end. */
static void walk_lane(const struct wf_rings *rings, const struct wf_lane *lane,
                      const struct wf_transfer *transfers, const uint64_t *starts,
                      uint64_t *messages)
{
    struct wf_lane_cursor cursor = { 0 };
    struct wf_lane_step step;
    for (uint64_t end = 0; wf_lane_next(rings, lane, transfers, &cursor, &step); cursor.piece++) {
        size_t index = (size_t)(step.transfer - transfers);
        uint64_t bytes = step.transfer->bytes, start = starts[index] + step.offset;
        EXPECT(step.bytes <= rings->slot_bytes && step.offset + step.bytes <= bytes &&
                   start >= end && (step.bytes > 0 || (bytes == 0 && lane->channel == 0)),
               "%" PRIu64 " bytes at %" PRIu64 " of %" PRIu64, step.bytes, step.offset, bytes);
        end = start + step.bytes;
        if (step.bytes)
            add_range(start, step.bytes);
        messages[index]++;
    }
}

/* Returns the number of messages that carry `bytes`. An empty and a short transfer follow it, and
 * one that is not the lane's comes before. */
static uint64_t check_transfer(const struct wf_rings *rings, uint64_t bytes)
{
    const struct wf_transfer transfers[] = {
        { .bytes = 1 }, { .bytes = bytes }, { .bytes = 0 }, { .bytes = 3 }
    };
    uint64_t starts[] = { 0, 0, bytes, bytes }, messages[WF_LENGTH(transfers)] = { 0 };
    for (uint32_t channel = 0; channel < rings->channels; channel++)
        walk_lane(rings, &(struct wf_lane){ .first = 1, .count = 3, .channel = (uint8_t)channel },
                  transfers, starts, messages);
    EXPECT(take_ranges(bytes + 3) == bytes + 3 && messages[0] == 0 && messages[1] > 0 &&
               messages[2] == 1,
           "%" PRIu64 " bytes over %u channels with slots of %u", bytes, rings->channels,
           rings->slot_bytes);
    return messages[1];
}

CASE(the_lanes_cover_a_transfer_exactly_once)
{
    for (int ranks = 2; ranks <= WF_MAX_GPU_RANKS; ranks += 1 + ranks / 4) {
        for (uint32_t channels = 1; channels <= WF_MAX_CHANNELS; channels += 1 + channels / 2) {
            struct wf_rings rings =
                usual_fabric(chosen_medium(), ranks, channels).layout.rings[WF_TRANSFER_TRAFFIC];
            for (uint64_t i = 1; i <= 2 * rings.channels + 1; i++) {
                for (uint64_t near = 0; near < 3; near++) {
                    check_transfer(&rings, i * rings.slot_bytes + near - 1);
                    check_transfer(&rings, i * WF_TRANSFER_CHANNEL_BYTES + near - 1);
                    check_transfer(&rings, case_random() % (i * rings.slot_bytes));
                }
            }
            EXPECT(check_transfer(&rings, 0) == 1, "%u channels", channels);
            rings.slot_bytes = 16 * WF_MIB;
            check_transfer(&rings, 4 * WF_GIB + 5);
        }
    }
}

CASE(segments_keep_their_promises_of_size)
{
    enum wf_medium medium = chosen_medium();
    for (int ranks = 1; !wf_medium_is_for_cpus(medium) && ranks <= 8; ranks++) {
        for (uint32_t channels = 1; channels <= WF_MAX_CHANNELS; channels++) {
            uint64_t bytes = usual_fabric(medium, ranks, channels).layout.segment_bytes;
            EXPECT(bytes <= 28 * WF_MIB, "%" PRIu64 " bytes for %d ranks and %u channels", bytes,
                   ranks, channels);
        }
    }
    /* A lone send of 64 KiB returns without its receive. */
    for (int ranks = 2; wf_medium_is_for_cpus(medium) && ranks <= WF_MAX_RANKS; ranks++) {
        struct wf_rings rings = usual_fabric(medium, ranks, 1).layout.rings[WF_TRANSFER_TRAFFIC];
        EXPECT(check_transfer(&rings, 64 * WF_KIB) <= rings.slots, "%d ranks", ranks);
    }
}
