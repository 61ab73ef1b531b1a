/* unit/ring.c: rings with credits. Slots are plain memory, so TSan checks the flags' ordering. */
#include "proto/ring.h"

#include <inttypes.h>

#include "cases.h"
#include "team.h"

#define MESSAGES 200
#define WORDS 16
#define TAG_PERIOD ((uint64_t)1 << (63 - WF_NOTE_BITS))

static void publish(struct wf_signal signal)
{
    wf_publish_begin();
    wf_publish(signal.at, signal.value);
}

/* The extremes come often, since the note shares a word with the tag. */
static uint64_t note_of(uint64_t number)
{
    return number % 3 == 0 ? 0 : number % 3 == 1 ? WF_MAX_BYTES : number & WF_MAX_BYTES;
}

static bool try_send(struct wf_link link, struct wf_link_counts *counts)
{
    if (!wf_link_can_send(link, counts->sent, &counts->freed))
        return false;
    uint64_t number = counts->sent++, *words = (uint64_t *)wf_link_send_slot(link, number);
    for (uint64_t i = 0; i < WORDS; i++)
        words[i] = team_word(link.mesh->rank, link.peer, number, i);
    publish(wf_link_sent(link, number, note_of(number)));
    return true;
}

static bool try_receive(struct wf_link link, struct wf_link_counts *counts)
{
    uint64_t note;
    if (!wf_link_can_receive(link, counts->received, &note))
        return false;
    uint64_t number = counts->received++;
    const uint64_t *words = (const uint64_t *)wf_link_receive_slot(link, number);
    EXPECT(note == note_of(number), "message %" PRIu64, number);
    for (uint64_t i = 0; i < WORDS; i++)
        EXPECT(words[i] == team_word(link.peer, link.mesh->rank, number, i), "message %" PRIu64,
               number);
    publish(wf_link_taken(link, number));
    return true;
}

/* All of this rank's rings at once, each as fast as its credits allow. */
static void exchange(const struct wf_mesh *mesh, uint64_t first)
{
    struct wf_link_counts counts[WF_TRAFFIC_COUNT * TEAM_RANKS];
    for (size_t i = 0; i < WF_LENGTH(counts); i++)
        counts[i] = (struct wf_link_counts){ first, first, first };
    for (int left = 2 * MESSAGES * WF_TRAFFIC_COUNT * (TEAM_RANKS - 1); left > 0;) {
        int before = left;
        for (size_t i = 0; i < WF_LENGTH(counts); i++) {
            struct wf_link link =
                wf_link_to(mesh, i / TEAM_RANKS, TEAM_CHANNEL, (int)(i % TEAM_RANKS));
            if (link.peer == mesh->rank)
                continue;
            left -= counts[i].sent - first < MESSAGES && try_send(link, &counts[i]);
            left -= try_receive(link, &counts[i]);
        }
        if (left == before)
            sched_yield();
    }
}

CASE(threads_get_every_message_whole_and_in_order_across_each_wrap)
{
    static const uint64_t wraps[] = { TAG_PERIOD, 2 * TAG_PERIOD, (uint64_t)1 << 32, 0 };
    team_run(exchange, 0);
    for (size_t i = 0; i < WF_LENGTH(wraps); i++)
        team_run(exchange, wraps[i] - MESSAGES / 2);
}

CASE(a_full_ring_takes_one_message_for_each_credit_and_an_empty_one_gives_none)
{
    struct team team = team_create();
    for (enum wf_traffic traffic = 0; traffic < WF_TRAFFIC_COUNT; traffic++) {
        struct wf_link out = wf_link_to(&team.meshes[2], traffic, TEAM_CHANNEL, 0);
        struct wf_link in = wf_link_to(&team.meshes[0], traffic, TEAM_CHANNEL, 2);
        struct wf_link_counts sender = { 0 }, receiver = { 0 };
        while (sender.sent < 2 * TAG_PERIOD + MESSAGES) {
            EXPECT(!try_receive(in, &receiver), "a stale stamp at %" PRIu64, receiver.received);
            for (uint32_t i = 0; i < out.rings->slots; i++)
                EXPECT(try_send(out, &sender), "no credit at %" PRIu64, sender.sent);
            EXPECT(!try_send(out, &sender) && try_receive(in, &receiver) &&
                       try_send(out, &sender) && !try_send(out, &sender),
                   "the credit at %" PRIu64, sender.sent);
            for (uint32_t i = 0; i < out.rings->slots; i++)
                EXPECT(try_receive(in, &receiver), "message %" PRIu64 " is lost",
                       receiver.received);
        }
    }
    team_destroy(&team);
}
