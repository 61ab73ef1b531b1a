/* simulate.c: the library's lobby, sweep and gossip, driven over a simulated network. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "control/gossip.h"
#include "control/root.h"
#include "control/sweep.h"
#include "network.h"

static const char usage[] =
    "usage: simulate_scale [RANKS]...\n"
    "Simulates the control plane for 2 to 1000000 ranks (1000 10000 100000), each on a host of "
    "its\n"
    "own: the rendezvous, the gathers of init, the news of a death, and the consent after it.\n";

static const struct costs costs = { .latency_ns = 25 * WF_US,
                                    .message_ns = 5 * WF_US,
                                    .connection_ns = 30 * WF_US,
                                    .bytes_a_ns = 1.25 };
#define MEMBER_NS (3 * WF_US) /* to copy a member, and to try its local socket */
#define DIRECT_RANKS 32
#define NOTICE_BYTES 160

/* What a rank shares in each gather of an init over TCP; the first is rounded up. */
static const size_t init_shares[] = { 128, 0, 4, 0 };

enum { JOIN, GUEST, WELCOME, SEATED, TABLE, NEWS, SWEEP };

struct rank {
    struct wf_lobby lobby;
    struct wf_sweep sweep;
    struct wf_gossip gossip;
    WF_ARRAY(int) followers;
    bool has_table;
    uint64_t sum; /* stands for the shares: of rank + 1, over the parts that it has */
};

/* The root is one more host, after the ranks. */
static struct network network;
static struct rank *ranks;
static int count, victim;
static size_t share_bytes, verdict_bytes;

#define RANK_OF(pointer, field) \
    ((int)((const struct rank *)((const char *)(pointer)-offsetof(struct rank, field)) - ranks))

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "simulate_scale: %s\n", what);
    exit(1);
}

static void post(struct packet packet)
{
    packet.bytes += sizeof(struct wf_frame);
    network_send(&network, packet);
}

static void take(struct wf_lobby *lobby, int follower, const void *guest)
{
    int self = RANK_OF(lobby, lobby), rank = *(const int *)guest;
    require(WF_ARRAY_RESERVE(ranks[self].followers, 1), "out of memory");
    ranks[self].followers.items[follower] = rank;
    ranks[self].followers.count++;
    network_connect(&network, self, rank);
    if (self == count)
        wf_lobby_seat(lobby);
    else
        post((struct packet){ self, rank, WELCOME, .bytes = sizeof(struct wf_introduction) });
}

static void pass(struct wf_lobby *lobby, int follower, struct wf_directions to, const void *guest)
{
    int self = RANK_OF(lobby, lobby);
    post((struct packet){ self, ranks[self].followers.items[follower], GUEST,
                          .words = { to.fan, to.at, to.place, *(const int *)guest },
                          .bytes = sizeof(struct wf_introduction) });
}

static void tell_table(struct wf_lobby *lobby, int follower, const void *answer)
{
    int self = RANK_OF(lobby, lobby);
    (void)answer;
    post((struct packet){ self, ranks[self].followers.items[follower], TABLE,
                          .bytes = (size_t)count * sizeof(struct wf_member) });
}

static void adopt(int rank)
{
    ranks[rank].has_table = true;
    network.hosts[rank].now_ns += (uint64_t)count * MEMBER_NS;
    for (int distance = 1; distance < count; distance *= 2) {
        network_connect(&network, rank, (rank + distance) % count);
        network_connect(&network, rank, (rank + count - distance) % count);
    }
}

static void hear_in_lobby(const struct packet *packet)
{
    struct wf_lobby *lobby = &ranks[packet->to].lobby;
    const int32_t *words = packet->words;
    if (packet->kind == JOIN) {
        wf_lobby_admit(lobby, &packet->from);
    } else if (packet->kind == GUEST) {
        wf_lobby_guide(lobby, (struct wf_directions){ words[0], words[1], words[2] }, &words[3]);
    } else if (packet->kind == WELCOME) {
        network_connect(&network, packet->to, packet->from);
        post((struct packet){ packet->to, count, .kind = SEATED });
    } else if (packet->kind == SEATED) {
        wf_lobby_seat(lobby);
    }
    if (packet->kind == TABLE || wf_lobby_is_full(lobby))
        wf_lobby_spread(lobby, NULL);
    if (packet->kind == TABLE)
        adopt(packet->to);
}

static void meet(void)
{
    static const struct wf_lobby_driver driver = { take, pass, tell_table };
    ranks[count].lobby = wf_lobby_make_root(&driver, count, DIRECT_RANKS);
    for (int rank = 0; rank < count; rank++) {
        ranks[rank].lobby.driver = &driver;
        post((struct packet){ rank, count, JOIN, .bytes = sizeof(struct wf_join) });
    }
    for (struct packet packet; network_receive(&network, &packet);)
        hear_in_lobby(&packet);
    for (int rank = 0; rank < count; rank++)
        require(ranks[rank].has_table, "a rank has no table");
}

static bool is_out(const struct wf_sweep *sweep, int rank)
{
    (void)sweep;
    return rank == victim;
}

static void send_word(struct wf_sweep *sweep, int to, enum wf_sweep_word word)
{
    size_t span = (size_t)wf_sweep_span(word == WF_SWEEP_PART ? sweep->rank : 0, count);
    struct packet packet = { sweep->rank, to, SWEEP + (int)word,
                             .bytes =
                                 word == WF_SWEEP_ASK ? 0 : span * share_bytes + verdict_bytes };
    memcpy(packet.words, &ranks[sweep->rank].sum, sizeof(uint64_t));
    post(packet);
}

static void sum_up(struct wf_sweep *sweep)
{
    (void)sweep;
}

static void sweep_once(size_t share, size_t verdict)
{
    static const struct wf_sweep_driver driver = { is_out, send_word, sum_up };
    share_bytes = share;
    verdict_bytes = verdict;
    for (int rank = 0; rank < count; rank++) {
        ranks[rank].sweep = wf_sweep_make(&driver, rank, count);
        ranks[rank].sum = (uint64_t)rank + 1;
        if (rank != victim)
            wf_sweep_advance(&ranks[rank].sweep);
    }
    for (struct packet packet; network_receive(&network, &packet);) {
        struct rank *rank = &ranks[packet.to];
        enum wf_sweep_word word = packet.kind - SWEEP;
        uint64_t sum;
        memcpy(&sum, packet.words, sizeof sum);
        if (wf_sweep_hear(&rank->sweep, packet.from, word))
            rank->sum = word == WF_SWEEP_PART ? rank->sum + sum : sum;
        wf_sweep_advance(&rank->sweep);
    }
    uint64_t whole = (uint64_t)count * ((uint64_t)count + 1) / 2 - (uint64_t)(victim + 1);
    for (int rank = 0; rank < count; rank++) {
        require(rank == victim || (ranks[rank].sweep.has_result && ranks[rank].sum == whole),
                "a rank lacks some shares");
        wf_sweep_clear(&ranks[rank].sweep);
    }
}

static void gather(void)
{
    for (size_t i = 0; i < WF_LENGTH(init_shares); i++)
        sweep_once(init_shares[i], 0);
}

static bool is_gone(const struct wf_gossip *gossip, int rank)
{
    return rank == victim && gossip->known > 0;
}

static void tell_news(struct wf_gossip *gossip, int to, size_t first, size_t end)
{
    post((struct packet){ gossip->rank, to, NEWS, .bytes = (end - first) * NOTICE_BYTES });
}

static void learn(int rank)
{
    ranks[rank].gossip.known = 1;
    wf_gossip_pace(&ranks[rank].gossip, network.hosts[rank].now_ns);
}

/* Rank 0 dies, which is the worst case for the consent. Its neighbours see their lines break. */
static void spread_death(void)
{
    static const struct wf_gossip_driver driver = { is_gone, tell_news };
    victim = 0;
    for (int rank = 0; rank < count; rank++)
        ranks[rank].gossip = wf_gossip_make(&driver, rank, count);
    for (int rank = 0; rank < count; rank++)
        if (wf_gossip_are_neighbours(rank, victim, count))
            learn(rank);
    for (struct packet packet; network_receive(&network, &packet);)
        learn(packet.to);
    for (int rank = 0; rank < count; rank++)
        require(rank == victim || ranks[rank].gossip.known, "a rank has not heard of the death");
}

static void consent(void)
{
    sweep_once(0, sizeof(struct wf_error) + (size_t)count / 8);
    sweep_once(0, 0);
}

static void simulate(int size)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = { { "rendezvous", meet },
                  { "gathers", gather },
                  { "news", spread_death },
                  { "consent", consent } };
    count = size;
    victim = -1;
    network = network_create(count + 1, costs);
    ranks = allocate((size_t)count + 1, sizeof *ranks);
    for (size_t i = 0; i < WF_LENGTH(steps); i++) {
        steps[i].run();
        struct totals it = network_take_totals(&network);
        printf("%8d  %-10s %6d %14.1f %12.1f %12.1f %5zu %10.2f\n", count, steps[i].name, it.rounds,
               (double)it.messages / count, (double)it.bytes / count / WF_KIB,
               (double)it.most_bytes / WF_KIB, it.most_links, (double)it.ns / WF_MS);
    }
    for (int rank = 0; rank <= count; rank++)
        free(ranks[rank].followers.items);
    free(ranks);
    network_destroy(&network);
}

static int read_size(const char *text)
{
    char *end;
    long size = strtol(text, &end, 10);
    if (*end || size < 2 || size > 1000000) {
        fputs(usage, stderr);
        exit(2);
    }
    return (int)size;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        read_size(argv[i]);
    printf("Simulated, not measured. Messages and KiB are what a rank sends.\n");
    printf("%8s  %-10s %6s %14s %12s %12s %5s %10s\n", "ranks", "step", "rounds", "mean messages",
           "mean KiB", "most KiB", "dials", "ms");
    for (int size = 1000; argc == 1 && size <= 100000; size *= 10)
        simulate(size);
    for (int i = 1; i < argc; i++)
        simulate(read_size(argv[i]));
    return 0;
}
