/* unit/relay.c: a relay in each of two processes, with threads in place of kernels. */
#include "link/relay_state.h"

#include "pair.h"
#include "team.h"

#define POSTERS 6
#define LANDERS 2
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

static struct wf_targets targets;
static struct wf_relay_request request;
static struct wf_relay *relay;
static struct weft_link way;
static struct weft_inbox inbox;
static atomic_bool over;

static void meet(void)
{
    struct wf_error err;
    MUST(wf_session_agree(session, WF_OK, "meeting", &err));
}

static void start(uint64_t slots)
{
    static atomic_int users = 1;
    static _Atomic uint64_t backlog;
    struct wf_error err;
    pair_start();
    request = (struct wf_relay_request){ 2,
                                         rank,
                                         wf_relay_lay_out(2, slots),
                                         .targets = &targets,
                                         .users = &users,
                                         .backlog = &backlog };
    request.segment = request.segment_on_gpu = aligned_alloc(4096, request.layout.bytes);
    memset(request.segment, 0, request.layout.bytes);
    struct wf_net_request net = { session, &settings, rank, 2, .segment = request.segment };
    wf_relay_shape_net(&request.layout, &net);
    MUST(wf_net_create(&net, &request.net, &err));
    printf("via %s\n", wf_net_name(request.net));
    MUST(wf_targets_add(
        &targets, (struct wf_open_window){ SIGNALS, (char *)&signals, sizeof signals }, &err));
    MUST(
        wf_targets_add(&targets, (struct wf_open_window){ DATA, (char *)data, sizeof data }, &err));
    way = wf_relay_link(&request.layout, request.segment, peer);
    inbox = wf_relay_inbox(&request.layout, request.segment);
    MUST(wf_relay_create(&request, &relay, &err));
}

static void finish(void)
{
    meet();
    wf_relay_destroy(relay);
    wf_targets_destroy(&targets);
    free(request.segment);
    pair_finish();
}

static void post(struct weft_parcel parcel, const void *bytes)
{
    uint64_t slots = weft_parcel_slots(parcel.offset, parcel.bytes);
    uint64_t ticket = weft_link_claim(&way, slots);
    AWAIT(weft_link_has_room(&way, ticket + slots));
    memcpy(weft_link_payload(&way, ticket, &parcel), bytes, parcel.bytes);
    weft_link_post(&way, ticket, &parcel);
}

static bool land_one(void)
{
    uint64_t next = weft_load_relaxed(&inbox.next);
    struct weft_delivery *it = next == WEFT_INBOX_BUSY ? NULL : weft_inbox_peek(&inbox, next);
    if (!it || !weft_inbox_take(&inbox, next))
        return false;
    if (it->bytes)
        memcpy(it->to, it->bytes > WEFT_INLINE_BYTES ? it->from : (char *)it->data, it->bytes);
    if (it->signal)
        weft_publish_sum(it->signal, it->addend);
    weft_inbox_confirm(it);
    weft_inbox_leave(&inbox, next + 1);
    return true;
}

static void *land(void *unused)
{
    while (!atomic_load_explicit(&over, memory_order_relaxed))
        if (!land_one())
            sched_yield();
    return unused;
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
        .signal_word = (uint32_t)poster,
        .addend = 1,
    };
    for (uint32_t i = 0; i < parcel.bytes; i++)
        bytes[i] = (unsigned char)(key + 37 * (uint64_t)i);
    return parcel;
}

static void *exchange(void *argument)
{
    size_t poster = (size_t)((uint64_t *)argument - signals.sent);
    unsigned char bytes[MOST_BYTES];
    for (uint64_t round = 0; round < ROUNDS; round++) {
        AWAIT(weft_load_acquire(&signals.checked[poster]) + 2 > round);
        for (size_t number = 0; number < PUTS; number++)
            post(parcel_of(rank, poster, round, number, bytes), bytes);
        AWAIT(weft_load_acquire(&signals.sent[poster]) > round);
        for (size_t number = 0; number < PUTS; number++) {
            struct weft_parcel parcel = parcel_of(peer, poster, round, number, bytes);
            EXPECT(memcmp((char *)data + parcel.offset, bytes, parcel.bytes) == 0,
                   "put %zu of round %d is wrong", number, (int)round);
        }
        post((struct weft_parcel){ .signal_window = SIGNALS,
                                   .signal_word = (uint32_t)(POSTERS + poster),
                                   .addend = 1 },
             bytes);
    }
    AWAIT(weft_load_acquire(&signals.checked[poster]) == ROUNDS);
    return NULL;
}

static void stress(uint64_t slots)
{
    pthread_t threads[POSTERS + LANDERS];
    start(slots);
    for (size_t i = 0; i < WF_LENGTH(threads); i++)
        EXPECT(pthread_create(&threads[i], NULL, i < POSTERS ? exchange : land,
                              i < POSTERS ? &signals.sent[i] : NULL) == 0,
               "no thread");
    for (size_t i = 0; i < WF_LENGTH(threads); i++) {
        atomic_store_explicit(&over, i >= POSTERS, memory_order_relaxed);
        pthread_join(threads[i], NULL);
    }
    EXPECT(way.claimed > 8 * slots, "the ring has not wrapped often");
    AWAIT(weft_link_is_settled(&way, way.claimed));
    finish();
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
    struct weft_parcel parcel = { .signal_window = SIGNALS, .addend = 1 };
    for (int i = 0; i < WF_LEAST_RELAY_SLOTS; i++)
        post(parcel, "");
    AWAIT(weft_inbox_peek(&inbox, WF_LEAST_RELAY_SLOTS - 1));
    meet();
    EXPECT(!weft_link_has_room(&way, WF_LEAST_RELAY_SLOTS + 1), "there is room");
    meet();
    EXPECT(land_one() && signals.sent[0] == 1, "nothing has landed");
    AWAIT(weft_link_has_room(&way, WF_LEAST_RELAY_SLOTS + 1));
    finish();
}

/* Rank 0 sends a good parcel and then this. */
static void expect_refusal(struct weft_parcel parcel, const char *words)
{
    start(16);
    if (rank == 0) {
        post((struct weft_parcel){ .offset = sizeof data - 1, .window = DATA, .bytes = 1 }, "x");
        post(parcel, data);
    } else {
        AWAIT(wf_relay_fault(relay));
        const struct wf_error *fault = wf_relay_fault(relay);
        EXPECT(fault->rank == 0 && strstr(fault->what, words), "%s", fault->what);
        EXPECT(land_one() && !land_one(), "not just the first was delivered");
    }
    finish();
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
    meet();
    EXPECT(!land_one(), "it has been delivered");
    finish();
}
