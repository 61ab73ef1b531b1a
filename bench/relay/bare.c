/* bare.c: puts straight on the network layer, by the thread that wants them. */
#include <sched.h>
#include <stdlib.h>
#include <weft/device/atomic.h>

#include "link/rest.h"
#include "ways.h"

#define BATCH 1024 /* puts between two flushes, as the relay has at most */
#define WINDOW (4 * (uint64_t)BATCH)
#define BYTES_A_PUT 64 /* more than any network adds */

static struct segment {
    char reserved[4096]; /* A network may give a meaning to the lowest offsets. */
    uint64_t credit;     /* how many streamed puts the peer has seen */
    uint64_t places[MOST_PUTS];
} * segment;

static struct wf_net *net;
static int rank;

static const char *open_net(struct pair *pair)
{
    struct wf_error err;
    rank = pair->rank;
    segment = (struct segment *)allocate_segment(sizeof *segment);
    const struct wf_net_request request = { .session = pair->session,
                                            .settings = &pair->settings,
                                            .rank = rank,
                                            .ranks = 2,
                                            .segment = (char *)segment,
                                            .first_offset = offsetof(struct segment, credit),
                                            .segment_bytes = sizeof *segment,
                                            .backlog_bytes = WINDOW * BYTES_A_PUT };
    must(wf_net_create(&request, &net, &err), &err);
    return wf_net_name(net);
}

static void close_net(void)
{
    wf_net_destroy(net);
    free(segment);
}

static void put(const uint64_t *place, uint64_t word)
{
    wf_net_put(net, !rank, (uint64_t)((const char *)place - (char *)segment), &word, sizeof word);
}

/* It has its core to itself, so it spins first. */
static void progress(uint64_t since_ns)
{
    bool moved = wf_net_flush(net);
    if (!wf_net_receive(net) && !moved && wf_now_ns() - since_ns > WF_SPIN_NS)
        sched_yield();
}

static void await_word(const uint64_t *place, uint64_t word)
{
    for (uint64_t since_ns = wf_now_ns(); weft_load_acquire(place) != word;)
        progress(since_ns);
}

static void settle(void)
{
    for (uint64_t since_ns = wf_now_ns(); wf_net_is_sending(net, !rank);)
        progress(since_ns);
}

/* A word is its own flag, which is the least that a network can be asked to do. */
static void bounce(uint64_t key, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        if (rank == 1)
            await_word(&segment->places[i], word_of(key, i));
        put(&segment->places[i], word_of(key, i));
        wf_net_flush(net);
        if (rank == 0)
            await_word(&segment->places[i], word_of(key, i));
    }
    settle();
}

static void await_credit(uint64_t least)
{
    for (uint64_t since_ns = wf_now_ns(); weft_load_acquire(&segment->credit) < least;)
        progress(since_ns);
}

static void stream(uint64_t key, uint64_t count)
{
    static uint64_t before; /* the puts of earlier trials */
    for (uint64_t start = 0, end; start < count; start = end) {
        end = wf_min(start + BATCH, count);
        if (rank == 0) {
            await_credit(before + end - wf_min(end, WINDOW));
            for (uint64_t i = start; i < end; i++)
                put(&segment->places[i], word_of(key, i));
        } else {
            await_word(&segment->places[end - 1], word_of(key, end - 1));
            put(&segment->credit, before + end);
        }
        wf_net_flush(net);
    }
    before += count;
    if (rank == 0)
        await_credit(before);
    settle();
}

static const uint64_t *places(void)
{
    return segment->places;
}

const struct way bare_way = { "bare", open_net, close_net, NULL, bounce, stream, places };
