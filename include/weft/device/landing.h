/* weft/device/landing.h: carrying out the deliveries of the inbox, one for each lane at a time.
 *
 * Nothing here waits for a peer, or for room. */
#pragma once
#include <weft/device/copy.h>

namespace weft
{

/* A lane has so much in flight, and each round trip over PCIe takes a microsecond or two. */
constexpr uint32_t TRIP_BYTES_A_LANE = 64, MOST_TRIPS_ALONE = 4;

constexpr int MOST_POLLS_A_TURN = 8;

/* The lanes of `left` up to the next that is one of `starts`. */
WEFT_GPU uint32_t first_run(uint32_t left, uint32_t starts)
{
    return bits_before(left, left & (left - 1) & starts);
}

/* Each lane of `some` brings a copy, and all lanes make them. If that would take long, the mover is
 * asked to help. */
WEFT_OUTLINED void copy_together(weft_state *state, Lanes lanes, uint32_t some, char *to,
                                 const char *from, uint32_t bytes)
{
    const uint32_t most = TRIP_BYTES_A_LANE * lanes.size() * (MOST_TRIPS_ALONE / count_bits(some));
    weft_copy *offer = lanes.where(lanes.among(some) && bytes > most) && lanes.among(some)
                           ? make_offer(state, to, from, bytes)
                           : nullptr;
#pragma unroll 1
    for (some &= lanes.where(!offer); some; some &= some - 1) {
        const int lane = lowest_bit(some);
        copy(lanes.of_lane(lane, to), lanes.of_lane(lane, from), lanes.of_lane(lane, bytes),
             lanes.rank(), lanes.size());
    }
    while ((some = lanes.where(offer && (int64_t)weft_load_relaxed(&offer->untaken) > 0))) {
        take_piece(lanes.of_lane(lowest_bit(some), offer), lanes, 0);
        pause();
    }
    if (offer)
        end_offer(offer);
}

WEFT_OUTLINED void land_strided(weft_state *state, Lanes lanes, uint32_t some,
                                const weft_delivery &mine)
{
#pragma unroll 1
    for (; some; some &= some - 1) {
        const int lane = lowest_bit(some);
        const bool scatters = lanes.of_lane(lane, mine.flags) & WEFT_SCATTERS;
        const uint32_t width = lanes.of_lane(lane, mine.width);
        const uint32_t count = lanes.of_lane(lane, mine.bytes) / width;
        const int64_t step = (int64_t)lanes.of_lane(lane, mine.operand);
        if (count > 64u * lanes.size() && lanes.leads()) /* The mover has a whole warp. */
            weft_store_relaxed(&state->watch->wants_help, 1);
        copy_strided(lanes.of_lane(lane, mine.to), scatters ? step : width,
                     lanes.of_lane(lane, mine.from), scatters ? width : step, count, width, lanes);
    }
}

/* Those of the lanes in `some`. */
WEFT_OUTLINED void land_copies(weft_state *state, Lanes lanes, uint32_t some,
                               const weft_delivery &mine)
{
    const uint32_t strided = some & lanes.where(mine.flags & (WEFT_SCATTERS | WEFT_GATHERS));
    const uint32_t trips = count_bits(some) < (int)MOST_TRIPS_ALONE ? 1 : MOST_TRIPS_ALONE;
    const uint32_t large = some & ~strided & lanes.where(mine.bytes > trips * TRIP_BYTES_A_LANE);
    if (lanes.among(some & ~strided & ~large))
        copy(mine.to, mine.from ? mine.from : (const char *)mine.data, mine.bytes, 0, 1);
    if (large)
        copy_together(state, lanes, large, mine.to, mine.from, mine.bytes);
    if (strided)
        land_strided(state, lanes, strided, mine);
}

/* The commonest copy needs no call. False if it is of another kind. */
WEFT_GPU bool land_value(const weft_delivery &mine)
{
    if (mine.from || !is_unit(mine.to, mine.bytes))
        return false;
    store_unit(mine.to, mine.bytes, mine.data[0]);
    return true;
}

WEFT_GPU void land_operation(const weft_delivery &mine)
{
    if (mine.to && !mine.bytes)
        store_unit(mine.to, mine.width,
                   weft_fetch_and_apply(mine.word, mine.width, mine.op, mine.operand,
                                        mine.data[WEFT_EXPECTED]));
    else
        weft_apply(mine.word, mine.width, mine.op, mine.operand);
}

/* Orders all that the lanes have landed before all that they will. */
WEFT_GPU void separate(Lanes lanes, bool seen_by_peers)
{
    lanes.sync();
    if (seen_by_peers)
        weft_publish_begin();
    else
        weft_publish_begin_on_gpu();
}

/* Whoever waits for a lone delivery counts the instructions. False if it has more than a value. */
WEFT_GPU bool land_alone(const weft_delivery &mine)
{
    if (mine.bytes && !land_value(mine))
        return false;
    if (mine.word && mine.bytes)
        separate(alone(), mine.flags & WEFT_SEEN_BY_PEERS);
    if (mine.word)
        land_operation(mine);
    return true;
}

/* It takes a copy, so that the caller's delivery can stay in registers. */
WEFT_OUTLINED void land_batch(weft_state *state, Lanes lanes, uint32_t batch,
                              const weft_delivery &mine, bool seen_by_peers)
{
#pragma unroll 1
    for (uint32_t group; batch; batch &= ~group) {
        group = first_run(batch, lanes.where(mine.flags & WEFT_AFTER_ALL));
        const bool copies = lanes.among(group) && mine.bytes > 0;
        if (const uint32_t rest = lanes.where(copies && !land_value(mine)))
            land_copies(state, lanes, rest, mine);
        bool follows = lanes.where(copies);
#pragma unroll 1
        for (uint32_t left = group & lanes.where(mine.word), run; left; left &= ~run) {
            run = first_run(left, lanes.where(mine.flags & WEFT_AFTER_OPERATIONS));
            if (follows)
                separate(lanes, seen_by_peers);
            if (lanes.among(run))
                land_operation(mine);
            follows = true;
        }
        if (batch != group)
            separate(lanes, seen_by_peers);
    }
}

/* `unless` is as for weft_inbox_take, and the rest as for land_watching(). */
WEFT_GPU bool land_unless(weft_state *state, Lanes lanes, bool many, uint64_t unless,
                          const uint64_t *watched = nullptr)
{
    const uint64_t before = watched ? weft_load_relaxed(watched) : 0;
    /* Loaded first, or these would wait for the count. */
    const weft_inbox ring = { state->inbox.deliveries, state->inbox.slots, 0 };
    const uint64_t first =
        lanes.of_leader(lanes.leads() ? weft_inbox_take(&state->inbox, unless) : 0);
    if (first == WEFT_BUSY)
        return false;
    lanes.sync();
    weft_delivery mine = {};
    const uint64_t number = first + lanes.rank();
    bool came;
#pragma unroll 1
    for (int polls = 1;; polls++, many = false) {
        const uint64_t now = watched ? weft_load_relaxed(watched) : 0;
        came = (many || lanes.leads()) && weft_inbox_peek(&ring, number, &mine);
        if (!watched || polls == MOST_POLLS_A_TURN || lanes.where(came || now != before))
            break;
    }
    const uint32_t batch = bits_before(lanes.mask, lanes.where(!came));
    if (batch) {
        const bool seen_by_peers = batch & lanes.where(mine.flags & WEFT_SEEN_BY_PEERS);
        lanes.sync();
        if (batch & (batch - 1) || !lanes.where(lanes.leads() && land_alone(mine)))
            land_batch(state, lanes, batch, weft_delivery(mine), seen_by_peers);
        separate(lanes, seen_by_peers);
        if (lanes.among(batch))
            weft_inbox_confirm(&ring, number);
    }
    if (lanes.leads())
        weft_inbox_leave(&state->inbox, count_bits(batch));
    return batch != 0;
}

/* Threads that wait each by itself may still be in step. */
WEFT_GPU Lanes with_company(weft_state *state, Lanes lanes)
{
    if (!lanes.is_one())
        return lanes;
    const Lanes met = { active_lanes() };
    const uint32_t alike = met.where(state == met.of_leader(state));
    return met.among(alike) ? Lanes{ alike } : lanes;
}

/* False if there was nothing to land, or others are at it. A poll crosses PCIe, so only the first
 * lane makes one unless the caller expects `many`. */
WEFT_OUTLINED bool land(weft_state *state, Lanes lanes, bool many)
{
    return land_unless(state, with_company(state, lanes), many, WEFT_ATTENDED);
}

/* The same for a caller that waits for nothing but a change of the word `watched`. Until then it
 * may poll several times, since taking the inbox costs almost as much as a poll. */
WEFT_OUTLINED bool land_watching(weft_state *state, Lanes lanes, bool many, const uint64_t *watched)
{
    lanes = with_company(state, lanes);
    if (lanes.is_one()) /* This copy is compiled without the warp's steps. */
        return land_unless(state, lanes, false, WEFT_ATTENDED, watched);
    return land_unless(state, lanes, many, WEFT_ATTENDED, watched);
}

} // namespace weft
