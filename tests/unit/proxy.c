/* unit/proxy.c: a proxy in each of two processes, with threads in place of a kernel's blocks. */
#include "link/proxy.h"

#include <pthread.h>

#include "control/control.h"
#include "pair.h"
#include "team.h"

#define QUEUES 2
#define BLOCKS 4
#define SLOTS 1 /* fewer than the blocks that share a queue */
#define ROUNDS 40
#define WORDS 8192
#define SILENCE_NS                                                                 \
    (2 * WF_SECOND) /* after which a network expects no more from a peer that left \
                     */

/* Two take turns, as mailboxes do. */
struct box {
    uint64_t round, words[WORDS];
};

static struct segment {
    struct box staging[BLOCKS][2], landing[BLOCKS][2];
} segment;

static struct wf_queue_area area;
static struct wf_queue_counts counts[QUEUES];
static struct wf_proxy_request request;
static struct wf_proxy *proxy;

static void start(void)
{
    static atomic_int graphs;
    struct wf_error err;
    pair_start();
    struct wf_net_request net = { .session = session,
                                  .settings = &settings,
                                  .rank = rank,
                                  .ranks = 2,
                                  .segment = (char *)&segment,
                                  .first_offset = offsetof(struct segment, landing),
                                  .segment_bytes = sizeof segment,
                                  .backlog_bytes = sizeof segment.staging };
    request = (struct wf_proxy_request){ .ranks = 2,
                                         .queues = QUEUES,
                                         .segment = net.segment,
                                         .segment_bytes = sizeof segment,
                                         .area = &area,
                                         .slots = SLOTS,
                                         .status = calloc(1, wf_status_bytes(2)),
                                         .graphs = &graphs };
    for (int i = 0; i < QUEUES; i++)
        MUST(wf_net_create(&net, &request.nets[i], &err));
    MUST(wf_proxy_create(&request, &proxy, &err));
    wf_proxy_expect(proxy, BLOCKS, false);
}

static void meet(void)
{
    struct wf_error err;
    MUST(wf_session_agree(session, WF_OK, "meeting", &err));
}

static void finish(void)
{
    meet();
    wf_proxy_destroy(proxy);
    wf_net_destroy(request.nets[0]);
    free(request.status);
    pair_finish();
}

static struct wf_queue queue_of(int block)
{
    return (struct wf_queue){ &area.pages[block % QUEUES], &counts[block % QUEUES], SLOTS };
}

static uint64_t words_in(uint64_t round)
{
    return WORDS >> round % 14;
}

static uint64_t offset_of(const void *at)
{
    return (uint64_t)((const char *)at - (const char *)&segment);
}

static void send_round(int block, uint64_t round)
{
    struct wf_queue queue = queue_of(block);
    struct box *from = &segment.staging[block][round % 2], *to = &segment.landing[block][round % 2];
    for (uint64_t i = 0; i < words_in(round); i++)
        from->words[i] = team_word(rank, block, round, i);
    struct wf_queue_put put = { offset_of(from->words), offset_of(to->words),
                                words_in(round) * sizeof(uint64_t) };
    uint64_t ticket = wf_queue_claim(&queue);
    AWAIT(wf_queue_has_room(&queue, ticket));
    wf_queue_fill(&queue, ticket, peer, put, offset_of(&to->round), &round, 1);
    wf_publish_begin();
    wf_queue_stamp(&queue, ticket);
    AWAIT(wf_queue_is_settled(&queue, peer, ticket));
}

static bool has_round(int block, uint64_t round)
{
    const struct box *box = &segment.landing[block][round % 2];
    if (wf_load_acquire(&box->round) != round)
        return false;
    for (uint64_t i = 0; i < words_in(round); i++)
        EXPECT(box->words[i] == team_word(peer, block, round, i), "round %d", (int)round);
    return true;
}

static void *exchange(void *argument)
{
    int block = *(const int *)argument;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        send_round(block, round);
        AWAIT(has_round(block, round));
    }
    return NULL;
}

CASE(each_signal_arrives_after_its_put_whichever_thread_carries_it)
{
    pthread_t threads[BLOCKS];
    int blocks[BLOCKS];
    start();
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = i;
        EXPECT(pthread_create(&threads[i], NULL, exchange, &blocks[i]) == 0, "thread %d", i);
    }
    for (int i = 0; i < BLOCKS; i++)
        pthread_join(threads[i], NULL);
    finish();
}

/* The news comes early here, and the last put is on the second thread's network. */
CASE(a_departure_shows_only_after_the_last_put_has_landed)
{
    start();
    for (int block = 0; block < QUEUES && rank == 1; block++)
        send_round(block, 1);
    meet();
    uint64_t told_ns = wf_now_ns();
    wf_control_lock();
    if (rank == 0)
        wf_proxy_see_off(proxy, peer);
    else
        wf_net_hang_up(request.nets[0]);
    wf_control_unlock();
    meet();
    if (rank == 1) {
        send_round(1, 2);
        wf_control_lock();
        wf_proxy_hang_up(proxy);
        wf_control_unlock();
    } else {
        AWAIT(wf_load_acquire(&request.status->departures));
        EXPECT(has_round(0, 1) && (has_round(1, 2) || wf_now_ns() - told_ns > SILENCE_NS),
               "the last puts");
    }
    finish();
}
