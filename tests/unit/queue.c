/* unit/queue.c: the ring of descriptors. Descriptors and payloads are plain memory, so TSan checks
 * the ordering of stamps and credits. */
#include "proto/queue.h"

#include <inttypes.h>
#include <pthread.h>

#include "cases.h"
#include "team.h"

#define POSTERS 8
#define POSTS 300 /* of each */

static struct wf_queue_page page;
static struct wf_queue_counts counts;
static struct wf_queue queue = { &page, &counts, WF_QUEUE_SLOTS };
static uint64_t payloads[POSTERS][POSTS];

static void post(uint64_t ticket, int poster, uint64_t number)
{
    uint64_t signal[WF_SIGNAL_WORDS];
    uint32_t words = number % (WF_SIGNAL_WORDS + 1);
    for (uint32_t i = 0; i < words; i++)
        signal[i] = team_word(poster, 0, number, i);
    payloads[poster][number] = team_word(poster, 1, number, 0);
    wf_queue_fill(&queue, ticket, poster, (struct wf_queue_put){ number, ~number, 8 }, 2 * number,
                  signal, words);
    wf_publish_begin();
    wf_queue_stamp(&queue, ticket);
}

static void *run_poster(void *argument)
{
    for (uint64_t number = 0; number < POSTS; number++) {
        uint64_t ticket = wf_queue_claim(&queue);
        AWAIT(wf_queue_has_room(&queue, ticket));
        post(ticket, *(const int *)argument, number);
    }
    return NULL;
}

static void check(const struct wf_descriptor *it, uint64_t number)
{
    int poster = (int)it->peer;
    EXPECT(it->put.from == number && it->put.to == ~number && it->put.bytes == 8 &&
               it->signal_at == 2 * number && it->signal_words == number % (WF_SIGNAL_WORDS + 1) &&
               payloads[poster][number] == team_word(poster, 1, number, 0),
           "post %" PRIu64 " of %d", number, poster);
    for (uint32_t i = 0; i < it->signal_words; i++)
        EXPECT(it->signal[i] == team_word(poster, 0, number, i), "word %u", i);
}

static void serve_posters(uint32_t slots)
{
    pthread_t threads[POSTERS];
    int names[POSTERS];
    uint64_t numbers[POSTERS] = { 0 };
    queue.slots = slots;
    for (int i = 0; i < POSTERS; i++) {
        names[i] = i;
        EXPECT(pthread_create(&threads[i], NULL, run_poster, &names[i]) == 0, "thread %d", i);
    }
    for (uint64_t ticket = 0; ticket < (uint64_t)POSTERS * POSTS; ticket++) {
        const struct wf_descriptor *descriptor;
        AWAIT((descriptor = wf_queue_peek(&queue, ticket)));
        EXPECT(descriptor->peer < POSTERS, "ticket %" PRIu64, ticket);
        check(descriptor, numbers[descriptor->peer]++);
        wf_queue_free(&queue, ticket + 1);
    }
    for (int i = 0; i < POSTERS; i++)
        pthread_join(threads[i], NULL);
    EXPECT(!wf_queue_peek(&queue, (uint64_t)POSTERS * POSTS), "nothing more");
}

CASE(many_posters_are_each_served_in_order)
{
    serve_posters(WF_QUEUE_SLOTS);
}

CASE(more_posters_than_slots_lose_nothing)
{
    serve_posters(POSTERS / 2);
}

CASE(a_full_queue_has_room_again_only_for_what_was_freed)
{
    for (uint64_t ticket = 0; ticket < WF_QUEUE_SLOTS + 2; ticket++)
        EXPECT(wf_queue_claim(&queue) == ticket &&
                   wf_queue_has_room(&queue, ticket) == (ticket < WF_QUEUE_SLOTS),
               "ticket %" PRIu64, ticket);
    wf_queue_free(&queue, 1);
    EXPECT(wf_queue_has_room(&queue, WF_QUEUE_SLOTS) &&
               !wf_queue_has_room(&queue, WF_QUEUE_SLOTS + 1),
           "one slot");
}

CASE(neither_a_claim_nor_an_earlier_lap_passes_for_a_descriptor)
{
    post(1, 0, 0);
    EXPECT(!wf_queue_peek(&queue, 0) && wf_queue_peek(&queue, 1) &&
               !wf_queue_peek(&queue, 1 + WF_QUEUE_SLOTS),
           "only ticket 1");
}

CASE(a_descriptor_is_settled_for_its_own_peer_alone)
{
    EXPECT(!wf_queue_is_settled(&queue, 2, 0), "at first");
    wf_queue_settle(&queue, 2, 5);
    EXPECT(wf_queue_is_settled(&queue, 2, 4) && !wf_queue_is_settled(&queue, 2, 5) &&
               !wf_queue_is_settled(&queue, 1, 4),
           "tickets below 5, of peer 2");
}
