/* unit/trees.c: the lobby, the sweep and the gossip, with messages and deaths in random orders. */
#include "cases.h"
#include "control/gossip.h"
#include "control/lobby.h"
#include "control/sweep.h"

#define MOST 64 /* ranks, so a set of them is a word */
#define BIT(rank) ((uint64_t)1 << (rank))

struct letter {
    int from, to, kind;
    uint64_t first, second;
};

static WF_ARRAY(struct letter) post;
static int ranks;
static uint64_t dead, known_dead[MOST];

static int below(int limit)
{
    return (int)(case_random() % (uint64_t)limit);
}

static void mail(struct letter letter)
{
    EXPECT(WF_ARRAY_RESERVE(post, 1), "no memory");
    post.items[post.count++] = letter;
}

/* The oldest letter between some two ranks. */
static struct letter take_letter(void)
{
    struct letter some = post.items[below((int)post.count)], *at = post.items;
    while (at->from != some.from || at->to != some.to)
        at++;
    some = *at;
    memmove(at, at + 1, (size_t)(post.items + --post.count - at) * sizeof *at);
    return some;
}

static void begin(int count)
{
    ranks = count;
    dead = 0;
    memset(known_dead, 0, sizeof known_dead);
}

static struct party {
    struct wf_sweep sweep;
    uint64_t heard, gone;
} parties[MOST];

static bool is_out(const struct wf_sweep *sweep, int rank)
{
    return known_dead[sweep->rank] & BIT(rank);
}

static void send_word(struct wf_sweep *sweep, int to, enum wf_sweep_word word)
{
    const struct party *party = &parties[sweep->rank];
    mail((struct letter){ sweep->rank, to, (int)word, party->heard, party->gone });
}

static void sum_up(struct wf_sweep *sweep)
{
    parties[sweep->rank].gone |= known_dead[sweep->rank];
}

static void deliver_word(struct letter letter)
{
    struct party *party = &parties[letter.to];
    if (dead & BIT(letter.to) || (dead & BIT(letter.from) && below(2)))
        return;
    if (wf_sweep_hear(&party->sweep, letter.from, (enum wf_sweep_word)letter.kind)) {
        party->heard = letter.first | (letter.kind == WF_SWEEP_PART ? party->heard : 0);
        party->gone = letter.second | (letter.kind == WF_SWEEP_PART ? party->gone : 0);
    }
    wf_sweep_advance(&party->sweep);
}

/* One live rank learns of one death. False if all know of all. */
static bool reveal_a_death(void)
{
    for (int i = 0, first = below(ranks); i < ranks; i++) {
        int rank = (first + i) % ranks, which = below(ranks);
        uint64_t unknown = dead & ~known_dead[rank];
        if (dead & BIT(rank) || !unknown)
            continue;
        while (!(unknown & BIT(which)))
            which = (which + 1) % ranks;
        known_dead[rank] |= BIT(which);
        wf_sweep_advance(&parties[rank].sweep);
        return true;
    }
    return false;
}

/* The worst victims are the low ranks, and those that have just got the result. */
static void kill_one(void)
{
    int victim = below(2) ? below(ranks) : below(ranks / 4 + 1);
    for (int rank = ranks - 1; rank >= 0; rank--)
        if (parties[rank].sweep.has_result && !(dead & BIT(rank)) && below(2))
            victim = rank;
    dead |= BIT(victim);
}

static void sweep_with_deaths(int deaths)
{
    static const struct wf_sweep_driver driver = { is_out, send_word, sum_up };
    for (int rank = 0; rank < ranks; rank++)
        parties[rank] = (struct party){ wf_sweep_make(&driver, rank, ranks), BIT(rank), 0 };
    for (int rank = 0; rank < ranks; rank++)
        wf_sweep_advance(&parties[rank].sweep);
    while (post.count > 0 || reveal_a_death()) {
        if (deaths > 0 && below(ranks / 2 + 1) == 0 && deaths--)
            kill_one();
        else if (post.count > 0 && (below(2) || !reveal_a_death()))
            deliver_word(take_letter());
    }
}

CASE(all_that_live_through_a_sweep_get_the_same_result)
{
    for (int trial = 0; trial < 4000; trial++) {
        begin(1 + below(trial % 8 ? 12 : MOST));
        sweep_with_deaths(below(6));
        const struct party *first = NULL;
        for (const struct party *party = parties; party < parties + ranks; party++) {
            if (dead & BIT(party->sweep.rank))
                continue;
            first = first ? first : party;
            EXPECT(party->sweep.has_result, "trial %d: rank %d hangs", trial, party->sweep.rank);
            EXPECT(party->heard == first->heard && party->gone == first->gone, "trial %d", trial);
            EXPECT((party->heard | party->gone) == UINT64_MAX >> (MOST - ranks), "trial %d", trial);
            EXPECT(!(party->gone & ~dead), "trial %d: a live rank is called gone", trial);
        }
        for (int rank = 0; rank < ranks; rank++)
            wf_sweep_clear(&parties[rank].sweep);
    }
}

CASE(the_tree_of_a_sweep_needs_no_lines_but_those_between_neighbours)
{
    static const struct wf_sweep_driver driver = { is_out, send_word, sum_up };
    for (begin(1); ranks <= MOST; ranks++)
        for (int rank = 1; rank < ranks; rank++) {
            struct wf_sweep sweep = wf_sweep_make(&driver, rank, ranks);
            EXPECT(wf_gossip_are_neighbours(rank, wf_sweep_parent(&sweep), ranks), "%d", rank);
        }
}

/* An item of news is a rank's death. */
static struct talker {
    struct wf_gossip gossip;
    int items[MOST];
} talkers[MOST];

static uint64_t frozen;

static bool is_gone(const struct wf_gossip *gossip, int rank)
{
    return known_dead[gossip->rank] & BIT(rank);
}

static void tell_news(struct wf_gossip *gossip, int to, size_t first, size_t end)
{
    uint64_t items = 0;
    for (size_t i = first; i < end; i++)
        items |= BIT(talkers[gossip->rank].items[i]);
    mail((struct letter){ gossip->rank, to, .first = items });
}

static void learn(int rank, uint64_t items)
{
    struct talker *talker = &talkers[rank];
    if ((dead | frozen) & BIT(rank))
        return;
    for (int item = 0; item < ranks; item++)
        if (items & ~known_dead[rank] & BIT(item))
            talker->items[talker->gossip.known++] = item;
    known_dead[rank] |= items;
    wf_gossip_flush(&talker->gossip);
}

/* A rank finds that another is dead only by writing to it. */
static void gossip_from(int origin, int victim)
{
    static const struct wf_gossip_driver driver = { is_gone, tell_news };
    for (int rank = 0; rank < ranks; rank++)
        talkers[rank].gossip = wf_gossip_make(&driver, rank, ranks);
    learn(origin, BIT(victim));
    while (post.count > 0) {
        struct letter letter = take_letter();
        if (dead & BIT(letter.to))
            learn(letter.from, BIT(letter.to));
        else
            learn(letter.to, letter.first);
    }
    for (int rank = 0; rank < ranks; rank++)
        EXPECT((dead | frozen) & BIT(rank) || known_dead[rank] & BIT(victim),
               "rank %d of %d has not heard from %d", rank, ranks, origin);
}

CASE(news_reaches_all_however_many_are_dead)
{
    for (int trial = 0; trial < 200; trial++) {
        begin(2 + below(30));
        int origin = below(ranks), victim = (origin + 1 + below(ranks - 1)) % ranks;
        for (int deaths = below(3 * ranks); deaths > 0; deaths--)
            dead |= BIT(below(ranks));
        dead = (dead | BIT(victim)) & ~BIT(origin);
        gossip_from(origin, victim);
    }
}

CASE(news_gets_past_a_quarter_of_the_ranks_that_are_frozen_side_by_side)
{
    for (int trial = 0; trial < 200; trial++) {
        begin(8 + below(MOST - 7));
        int first = below(ranks), count = ranks / 4;
        int origin = (first + count + 1 + below(ranks - count - 1)) % ranks;
        frozen = 0;
        for (int i = 0; i < count; i++)
            frozen |= BIT((first + i) % ranks);
        dead = BIT((first + count) % ranks);
        gossip_from(origin, (first + count) % ranks);
    }
}

/* The last is the root. */
static struct usher {
    struct wf_lobby lobby;
    int followers[MOST], answers;
} ushers[MOST + 1];

enum { GUEST, SEATED, ANSWER };

static int number_of(const struct wf_lobby *lobby)
{
    return (int)((const struct usher *)lobby - ushers);
}

static void take(struct wf_lobby *lobby, int follower, const void *guest)
{
    ((struct usher *)lobby)->followers[follower] = *(const int *)guest;
    mail((struct letter){ *(const int *)guest, MOST, .kind = SEATED });
}

static void pass(struct wf_lobby *lobby, int follower, struct wf_directions to, const void *guest)
{
    mail((struct letter){ number_of(lobby), ((struct usher *)lobby)->followers[follower], GUEST,
                          (uint64_t)(to.at * 256 + to.place), (uint64_t) * (const int *)guest });
}

static void tell(struct wf_lobby *lobby, int follower, const void *answer)
{
    (void)answer;
    mail((struct letter){ number_of(lobby), ((struct usher *)lobby)->followers[follower],
                          .kind = ANSWER });
}

static void deliver_in_lobby(struct letter letter)
{
    struct wf_lobby *lobby = &ushers[letter.to].lobby;
    struct wf_directions to = { ushers[MOST].lobby.fan, (int)letter.first / 256,
                                (int)letter.first % 256 };
    if (letter.kind == GUEST)
        wf_lobby_guide(lobby, to, &(int){ (int)letter.second });
    else if (letter.kind == SEATED)
        wf_lobby_seat(lobby);
    else
        ushers[letter.to].answers++;
    if (letter.kind == ANSWER || wf_lobby_is_full(lobby))
        wf_lobby_spread(lobby, NULL);
}

CASE(each_rank_in_a_lobby_gets_the_answer_once)
{
    static const struct wf_lobby_driver driver = { take, pass, tell };
    for (int trial = 0; trial < 400; trial++) {
        int direct_ranks = 1 + below(8);
        begin(1 + below(MOST));
        for (int rank = 0; rank < ranks; rank++)
            ushers[rank] = (struct usher){ .lobby.driver = &driver };
        ushers[MOST].lobby = wf_lobby_make_root(&driver, ranks, direct_ranks);
        for (int late = ranks; late > 0 || post.count > 0;) {
            if (late > 0 && (post.count == 0 || below(2)))
                wf_lobby_admit(&ushers[MOST].lobby, &(int){ --late });
            else
                deliver_in_lobby(take_letter());
        }
        EXPECT(ranks <= direct_ranks || ushers[MOST].lobby.followers <= WF_MAX_FAN, "%d", trial);
        for (int rank = 0; rank < ranks; rank++)
            EXPECT(ushers[rank].answers == 1, "trial %d, rank %d", trial, rank);
    }
}
