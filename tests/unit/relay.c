/* unit/relay.c: GIN's puts and signals, between two relays. */
#include "relay_rig.h"

#define POSTERS 6
#define ROUNDS 60
#define PUTS 5 /* in a round, of which the last has the signal */
#define MOST_BYTES 1000
#define DATA 7 /* the windows' ids */
#define SIGNALS 9

/* Two sets of places take turns, so a poster may be a round ahead of the peer's checks. */
static unsigned char data[POSTERS][2][PUTS][MOST_BYTES + 32];
static struct signals {
    uint64_t sent[POSTERS], checked[POSTERS];
} signals;

static void start(uint64_t slots)
{
    struct wf_open_window windows[] = { { SIGNALS, (char *)&signals, sizeof signals },
                                        { DATA, (char *)data, sizeof data } };
    rig_start(slots, windows, WF_LENGTH(windows));
}

/* Fills `bytes`, which the peer does alike to check them. */
static struct weft_parcel parcel_of(int sender, size_t poster, uint64_t round, size_t number,
                                    unsigned char *bytes)
{
    static const uint32_t limits[] = { WEFT_INLINE_BYTES + 2, 80, WEFT_SLOT_BYTES + 2, MOST_BYTES };
    uint64_t key = team_word(sender, (int)poster, round, number) * 0x9e3779b97f4a7c15U >> 20;
    struct weft_parcel parcel = {
        .offset = (uint64_t)(&data[poster][round % 2][number][key % 32] - &data[0][0][0][0]),
        .window = DATA,
        .bytes = (uint32_t)wf_min((key >> 8) % limits[(key >> 5) % 4],
                                  weft_most_parcel_bytes(way.slots)),
        .signal_window = number == PUTS - 1 ? SIGNALS : 0,
        .signal_word = poster,
        .operand = 1,
    };
    for (uint32_t i = 0; i < parcel.bytes; i++)
        bytes[i] = (unsigned char)(key + 37 * (uint64_t)i);
    return parcel;
}

static void exchange(size_t poster)
{
    unsigned char bytes[MOST_BYTES];
    for (uint64_t round = 0; round < ROUNDS; round++) {
        AWAIT(weft_load_acquire(&signals.checked[poster]) + 2 > round);
        for (size_t number = 0; number < PUTS; number++)
            rig_post(parcel_of(rank, poster, round, number, bytes), bytes);
        AWAIT(weft_load_acquire(&signals.sent[poster]) > round);
        for (size_t number = 0; number < PUTS; number++) {
            struct weft_parcel parcel = parcel_of(peer, poster, round, number, bytes);
            EXPECT(memcmp((char *)data + parcel.offset, bytes, parcel.bytes) == 0,
                   "put %zu of round %d is wrong", number, (int)round);
        }
        rig_post((struct weft_parcel){ .signal_window = SIGNALS,
                                       .signal_word = POSTERS + poster,
                                       .operand = 1 },
                 bytes);
    }
    AWAIT(weft_load_acquire(&signals.checked[poster]) == ROUNDS);
}

static void stress(uint64_t slots)
{
    start(slots);
    rig_run(POSTERS, exchange);
    EXPECT(way.claimed > 8 * slots, "the ring has not wrapped often");
    AWAIT(weft_link_is_settled(&way, way.claimed));
    rig_finish();
}

CASE(a_signal_follows_its_puts_in_a_ring_that_is_always_full)
{
    stress(16);
}

CASE(a_signal_follows_its_puts_when_they_leave_in_batches)
{
    stress(256);
}

CASE(a_ring_that_is_not_emptied_holds_its_posters_back)
{
    start(WF_LEAST_RELAY_SLOTS);
    struct weft_parcel parcel = { .signal_window = SIGNALS, .operand = 1 };
    for (int i = 0; i < WF_LEAST_RELAY_SLOTS; i++)
        rig_post(parcel, "");
    AWAIT(weft_inbox_peek(&inbox, WF_LEAST_RELAY_SLOTS - 1, &(struct weft_delivery){ 0 }));
    rig_meet();
    EXPECT(!weft_link_has_room(&way, WF_LEAST_RELAY_SLOTS + 1), "there is room");
    rig_meet();
    EXPECT(rig_land(1) && signals.sent[0] == 1, "nothing has landed");
    AWAIT(weft_link_has_room(&way, WF_LEAST_RELAY_SLOTS + 1));
    rig_finish();
}

static void expect_refusal(struct weft_parcel parcel, const char *words)
{
    start(16);
    rig_expect_refusal(
        (struct weft_parcel){ .offset = sizeof data - 1, .window = DATA, .bytes = 1 }, parcel,
        words);
}

CASE(a_put_past_the_end_of_a_window_is_refused)
{
    expect_refusal((struct weft_parcel){ .offset = sizeof data - 1, .window = DATA, .bytes = 2 },
                   "has put 2 bytes at offset");
}

CASE(a_put_whose_end_wraps_around_is_refused)
{
    expect_refusal((struct weft_parcel){ .offset = UINT64_MAX, .window = DATA, .bytes = 100 },
                   "has put 100 bytes at offset");
}

CASE(a_put_to_an_unknown_window_is_refused)
{
    expect_refusal((struct weft_parcel){ .window = DATA + 1, .bytes = 8 }, "deregistered");
}

CASE(a_signal_past_the_resources_is_refused)
{
    expect_refusal((struct weft_parcel){ .signal_window = SIGNALS, .signal_word = 2 * POSTERS },
                   "a signal that does not exist");
}

CASE(a_ring_that_a_kernel_has_overwritten_is_not_sent)
{
    start(16);
    weft_store_release(&way.parcels[0].end, 12345);
    AWAIT(wf_relay_fault(relay));
    EXPECT(strstr(wf_relay_fault(relay)->what, "overwritten"), "%s", wf_relay_fault(relay)->what);
    rig_meet();
    EXPECT(!rig_land(1), "it has been delivered");
    rig_finish();
}

/* As if each word in turn were the last to cross PCIe. */
CASE(a_parcel_or_a_delivery_that_lacks_a_word_is_not_there_yet)
{
    struct weft_parcel parcels[WF_LEAST_RELAY_SLOTS] = { 0 };
    struct weft_delivery deliveries[2 * WF_LEAST_RELAY_SLOTS] = { 0 }, got;
    const struct weft_link link = { .parcels = parcels, .slots = WF_LEAST_RELAY_SLOTS };
    const struct weft_inbox box = { deliveries, WF_LEAST_RELAY_SLOTS, 0 };
    start(WF_LEAST_RELAY_SLOTS);
    for (uint64_t lap = 0; lap < 8; lap++) {
        const uint64_t number = lap * WF_LEAST_RELAY_SLOTS;
        const struct weft_parcel parcel = {
            .offset = lap, .bytes = 16, .operand = lap % 2, .data = { lap << 61, ~lap }
        };
        const struct weft_delivery delivery = { .to = (char *)parcels,
                                                .operand = lap << 61,
                                                .data = { lap << 62, lap << 63 } };
        uint64_t before[WEFT_RECORD_WORDS], after[WEFT_RECORD_WORDS], torn[WEFT_RECORD_WORDS];
        memcpy(before, deliveries, sizeof before);
        weft_link_post(&link, number, &parcel);
        weft_inbox_enter(&box, number, &delivery);
        memcpy(after, deliveries, sizeof after);
        for (int i = 0; i < WEFT_RECORD_WORDS; i++) {
            const struct weft_parcel whole = parcels[0];
            memcpy(torn, parcels, sizeof torn);
            const bool matters = torn[i] != 0;
            memset((char *)parcels + i * sizeof *torn, 0, sizeof *torn);
            EXPECT(weft_link_peek(&link, number) == (matters ? 0 : number + 1), "word %d", i);
            parcels[0] = whole;
            uint64_t *read =
                i & 2 ? weft_inbox_echo(&box, number) + i - 2 : (uint64_t *)deliveries + i;
            EXPECT(*read == after[i], "word %d is not where kernels without echoes look for it", i);
            *read = before[i];
            EXPECT(!weft_inbox_peek(&box, number, &got), "word %d of a delivery is stale", i);
            *read = after[i];
        }
        EXPECT(weft_inbox_peek(&box, number, &got) && got.to == delivery.to && !got.word &&
                   got.operand == delivery.operand && got.data[0] == delivery.data[0] &&
                   got.data[1] == delivery.data[1],
               "the delivery has changed");
        weft_inbox_confirm(&box, number);
        parcels[0] = (struct weft_parcel){ 0 };
    }
    rig_finish();
}
