/* checker/plans.c: which plans are proved. The argument names a medium.
 *
 * Sizes follow from the fabric's layout, so that retuning does not move the edges out of reach. */
#include <inttypes.h>
#include <math.h>

#include "fabrics.h"
#include "proof.h"

/* Up to here every root, every placement and wider fabrics are tried. A proof costs ranks squared.
 */
#define FEW_RANKS 8

static const char *const protocol_names[] = { "eager", "stream", "direct" };

/* What the plans of one algorithm and protocol have shown. */
struct coverage {
    rank_set rank_counts;
    bool empty_part, short_tail, one_round, many_rounds, several_channels;
    bool whole_slot, returns;
};

static uint64_t proved;

static void prove(const struct claim *claim, const char *name)
{
    const struct wf_plan *plan = &claim->plans[0];
    const char *complaint = claim_refute(claim);
    EXPECT(!complaint,
           "%s\n  %s %s, %s in %s: %d ranks, root %d, %" PRIu64 " of %s, in place %#" PRIx64
           ", %d channels, %" PRIu64 " rounds from beat %" PRIu64,
           complaint, wf_kind_name(claim->call.kind), name, protocol_names[plan->protocol],
           wf_medium_name(claim->fabric.medium), plan->ranks, plan->root, claim->call.count,
           wf_type_name(claim->call.type), claim->in_place, plan->channels, plan->rounds,
           claim->first_beat);
    proved++;
}

/* A new communicator, or any slot soon after, or a count about to pass 32 bits. */
static uint64_t any_first_beat(void)
{
    uint64_t few = case_random() % (2 * (uint64_t)WF_BEAT_SLOTS);
    return case_random() % 2 ? few : UINT32_MAX - few;
}

static void prove_placements(struct claim *claim, const char *name)
{
    int ranks = (int)claim->fabric.layout.ranks;
    rank_set placements[] = { 0, all_ranks(ranks), case_random() & all_ranks(ranks) };
    for (int i = 0; i < (ranks > 1 && ranks <= FEW_RANKS ? 3 : 2); i++) {
        claim->in_place = placements[i];
        claim->first_beat = any_first_beat();
        prove(claim, name);
    }
}

/* All roots of few ranks. Of many: the first, the last or any, by turns. */
static int next_root(enum wf_kind kind, int ranks, int root)
{
    static unsigned turn;
    if (!wf_kind_has_root(kind) || ranks <= FEW_RANKS)
        return root + 1 < (wf_kind_has_root(kind) ? ranks : 1) ? root + 1 : -1;
    if (root >= 0)
        return -1;
    turn++;
    return turn % 3 == 0 ? 0 : turn % 3 == 1 ? ranks - 1 : (int)(case_random() % (uint64_t)ranks);
}

/* A call of any type, as near to `bytes` as whole elements allow. */
static struct wf_signature call_of(enum wf_kind kind, uint64_t bytes, int root)
{
    uint8_t type = (uint8_t)(case_random() % WF_TYPE_COUNT);
    return (struct wf_signature){ .count = wf_div_up(bytes, wf_type_bytes(type)),
                                  .root = (uint32_t)root,
                                  .kind = (uint8_t)kind,
                                  .type = type };
}

static void note_coverage(struct coverage *coverage, const struct claim *claim, uint64_t parts)
{
    const struct wf_plan *plan = &claim->plans[0];
    coverage->rank_counts |= rank_bit(plan->ranks - 1);
    coverage->empty_part |= parts > 1 && plan->total_bytes <= (parts - 1) * plan->part_bytes;
    coverage->short_tail |=
        plan->part_bytes % plan->piece_bytes || plan->total_bytes % plan->part_bytes;
    coverage->one_round |= plan->rounds == 1;
    coverage->many_rounds |= plan->rounds > WF_BEAT_SLOTS;
    coverage->several_channels |= plan->channels > 1;
    coverage->whole_slot |=
        plan->piece_bytes == claim->fabric.layout.rings[WF_COLLECTIVE_TRAFFIC].slot_bytes;
    coverage->returns |= plan->returns;
}

static uint64_t parts_of_count(const struct wf_algorithm *algorithm, int ranks)
{
    if (algorithm->cut == WF_CUT_SLICES)
        return (uint64_t)ranks;
    return algorithm->cut == WF_CUT_OFF_ROOT ? wf_max((uint64_t)ranks - 1, 1) : 1;
}

static unsigned hops_of(const struct wf_algorithm *algorithm)
{
    return algorithm->rows[algorithm->row_count - 1].phase.lag;
}

/* The most that one round of a stream carries, in bytes of the call's count. */
static uint64_t stream_round_bytes(const struct wf_fabric *fabric,
                                   const struct wf_algorithm *algorithm)
{
    const struct wf_rings *rings = &fabric->layout.rings[WF_COLLECTIVE_TRAFFIC];
    uint64_t shares = fabric->medium == WF_HOST_MEMORY ? 1 : wf_max(hops_of(algorithm), 1);
    return parts_of_count(algorithm, (int)fabric->layout.ranks) * rings->channels *
           (rings->slot_bytes / shares);
}

static void prove_sizes(struct claim *claim, const struct wf_algorithm *algorithm,
                        enum wf_protocol protocol, struct coverage *coverage)
{
    const struct wf_layout *layout = &claim->fabric.layout;
    const struct wf_rings *rings = &layout->rings[WF_COLLECTIVE_TRAFFIC];
    int ranks = (int)layout->ranks;
    uint64_t parts = parts_of_count(algorithm, ranks);
    uint64_t round = protocol == WF_EAGER ? parts * rings->channels * layout->eager_bytes
                                          : stream_round_bytes(&claim->fabric, algorithm);
    uint64_t sizes[] = {
        1,
        1 + case_random() % (parts * WF_LINE_BYTES),
        round,
        (rings->slots + 1) * round - case_random() % round,
        /* The rest are for few ranks. */
        round - 1,
        round + 1,
        parts * WF_LINE_BYTES + 1,
        1 + case_random() % round,
        3 * round * rings->slots + 1,
    };
    for (size_t i = 0; i < (ranks <= FEW_RANKS ? WF_LENGTH(sizes) : 4); i++) {
        for (int root = -1; (root = next_root(algorithm->kind, ranks, root)) >= 0;) {
            claim->call = call_of(algorithm->kind, sizes[i], root);
            if (!claim_plan(claim, algorithm, protocol))
                continue;
            prove_placements(claim, algorithm->name);
            note_coverage(coverage, claim, parts);
        }
    }
}

/* The usual fabric, and for few ranks also one with the least staging and more channels. */
static bool next_fabric(struct claim *claim, enum wf_medium medium, int ranks, int variant)
{
    struct wf_fabric_request request = usual_request(medium, ranks,
                                                     variant == 0 ? 2
                                                     : ranks <= 3 ? WF_MAX_CHANNELS
                                                                  : 5);
    if (variant > 0) {
        request.staging_bytes = 4096;
        request.eager_limit = ranks % 2 ? 1000 : (int64_t)WF_GIB;
    }
    claim->fabric = wf_fabric_make(&request);
    return variant < (ranks <= FEW_RANKS ? 2 : 1);
}

/* With fewer there is nobody to share the root's work out to, or to fetch from. */
static bool needs_three_ranks(const struct wf_algorithm *algorithm)
{
    return algorithm->cut == WF_CUT_OFF_ROOT || wf_algorithm_fetches(algorithm);
}

static bool suits(const struct wf_algorithm *algorithm, enum wf_medium medium)
{
    return !wf_algorithm_fetches(algorithm) || (!wf_medium_is_for_cpus(medium) && !is_proxied());
}

static void expect_coverage(const struct wf_algorithm *algorithm, enum wf_protocol protocol,
                            enum wf_medium medium, struct coverage seen)
{
    rank_set excused = needs_three_ranks(algorithm) ? all_ranks(2) : 0;
    bool returns = medium == WF_HOST_MEMORY && protocol == WF_STREAM &&
                   (hops_of(algorithm) == 2 || !wf_kind_has_root(algorithm->kind));
    EXPECT((seen.rank_counts | excused) == all_ranks(MAX_RANKS) && seen.short_tail &&
               seen.one_round && (seen.empty_part || parts_of_count(algorithm, MAX_RANKS) == 1) &&
               (seen.many_rounds || protocol != WF_STREAM) &&
               (!returns || (seen.returns && seen.whole_slot)) &&
               (seen.several_channels || wf_medium_is_for_cpus(medium)),
           "the sizes miss an edge of %s %s, %s", wf_kind_name(algorithm->kind), algorithm->name,
           protocol_names[protocol]);
}

static void prove_algorithm(const struct wf_algorithm *algorithm, enum wf_protocol protocol,
                            enum wf_medium medium)
{
    struct claim claim = { 0 };
    struct coverage coverage = { 0 };
    for (int ranks = 1; ranks <= MAX_RANKS; ranks++)
        for (int variant = 0; next_fabric(&claim, medium, ranks, variant); variant++)
            prove_sizes(&claim, algorithm, protocol, &coverage);
    expect_coverage(algorithm, protocol, medium, coverage);
}

CASE(every_algorithm_is_right_over_every_protocol_for_1_to_64_ranks)
{
    for (size_t i = 0; i < wf_algorithm_count; i++)
        for (enum wf_protocol protocol = 0; protocol < WF_PROTOCOL_COUNT; protocol++)
            if (wf_algorithms[i].protocols >> protocol & 1 &&
                suits(&wf_algorithms[i], chosen_medium()))
                prove_algorithm(&wf_algorithms[i], protocol, chosen_medium());
    printf("%" PRIu64 " plans proved\n", proved);
}

static void prove_choice(struct claim *staged)
{
    struct claim direct = { .fabric = staged->fabric, .call = staged->call };
    for (int rank = 0; rank < (int)staged->fabric.layout.ranks; rank++) {
        struct wf_choice choice;
        wf_plan_choose(&staged->fabric, &staged->call, rank, &choice);
        staged->plans[rank] = choice.staged;
        direct.plans[rank] = choice.direct;
        if (rank == 0) {
            direct.inputs_in_windows = choice.direct_reads_inputs;
            direct.outputs_in_windows = choice.direct_writes_outputs;
        }
        EXPECT(!choice.direct.phase_count == !direct.plans[0].phase_count &&
                   choice.direct_reads_inputs == direct.inputs_in_windows &&
                   choice.direct_writes_outputs == direct.outputs_in_windows,
               "rank %d disagrees about windows in %s", rank, wf_kind_name(staged->call.kind));
        EXPECT(!choice.direct.phase_count || choice.direct.channels == choice.staged.channels,
               "%s of %" PRIu64, wf_kind_name(staged->call.kind), staged->call.count);
    }
    staged->inputs_in_windows = staged->outputs_in_windows = false;
    prove_placements(staged, "as chosen");
    if (direct.plans[0].phase_count)
        prove_placements(&direct, "as chosen");
}

/* The same call with any method and bound on the channels, as a tuner may ask. */
static void prove_tuned_choice(struct claim *claim)
{
    struct wf_choice choice;
    claim->call.tuning = wf_tuning_make(WF_EAGERLY + case_random() % 3, 1 + case_random() % 4);
    wf_plan_choose(&claim->fabric, &claim->call, 0, &choice);
    if (isfinite(choice.cost_ns))
        prove_choice(claim);
}

/* Sizes from one byte to past the slices' first round, in steps that are longer for many ranks. */
static void prove_choices(struct claim *claim, enum wf_kind kind)
{
    const struct wf_rings *rings = &claim->fabric.layout.rings[WF_COLLECTIVE_TRAFFIC];
    int ranks = (int)claim->fabric.layout.ranks;
    uint64_t growth = ranks <= FEW_RANKS ? 4 : 128;
    uint64_t most = (uint64_t)rings->slot_bytes * rings->channels * (ranks <= FEW_RANKS ? 16 : 2);
    for (uint64_t bytes = most; bytes > 0; bytes /= growth) {
        for (int root = -1; (root = next_root(kind, ranks, root)) >= 0;) {
            claim->call = call_of(kind, bytes - case_random() % bytes / 2, root);
            prove_choice(claim);
            if (ranks <= 4)
                prove_tuned_choice(claim);
        }
    }
}

CASE(what_the_planner_chooses_is_right_for_1_to_64_ranks)
{
    struct claim claim = { 0 };
    for (int ranks = 1; ranks <= MAX_RANKS; ranks++)
        for (int variant = 0; next_fabric(&claim, chosen_medium(), ranks, variant); variant++)
            for (enum wf_kind kind = 0; wf_kind_is_collective(kind); kind++)
                prove_choices(&claim, kind);
    printf("%" PRIu64 " plans proved\n", proved);
}

/* All that decides how a call uses the slots, but for its root. Eager calls use none, and count no
 * beats. */
struct pattern {
    const struct wf_algorithm *algorithm;
    enum wf_protocol protocol;
    enum wf_medium planned_for; /* two hops return only if planned for host memory */
    uint64_t rounds;            /* 1 gives a slack of 1 */
};

#define MAX_PATTERNS 64

static size_t list_patterns(enum wf_medium medium, int ranks, struct pattern *patterns)
{
    size_t count = 0;
    for (size_t i = 0; i < wf_algorithm_count; i++) {
        const struct wf_algorithm *algorithm = &wf_algorithms[i];
        assert(count + 4 <= MAX_PATTERNS);
        if (algorithm->protocols >> WF_DIRECT & 1)
            patterns[count++] = (struct pattern){ algorithm, WF_DIRECT, medium, 1 };
        if (!(algorithm->protocols >> WF_STREAM & 1) || !suits(algorithm, medium) ||
            (needs_three_ranks(algorithm) && ranks < 3))
            continue;
        for (uint64_t rounds = 1; rounds <= WF_BEAT_SLOTS + 1; rounds += (uint64_t)WF_BEAT_SLOTS) {
            patterns[count++] = (struct pattern){ algorithm, WF_STREAM, medium, rounds };
            if (medium == WF_HOST_MEMORY && hops_of(algorithm) == 2)
                patterns[count++] = (struct pattern){ algorithm, WF_STREAM, WF_GPU_MEMORY, rounds };
        }
    }
    return count;
}

/* Proves one more call, from any root, on the slots as the calls so far have left them. */
static void prove_next(struct claim *claim, struct pattern pattern)
{
    const struct wf_algorithm *algorithm = pattern.algorithm;
    enum wf_medium medium = claim->fabric.medium;
    uint32_t ranks = claim->fabric.layout.ranks;
    claim->fabric.medium = pattern.planned_for;
    uint64_t round = stream_round_bytes(&claim->fabric, algorithm);
    claim->call = call_of(algorithm->kind, pattern.rounds * round - case_random() % round,
                          wf_kind_has_root(algorithm->kind) ? (int)(case_random() % ranks) : 0);
    EXPECT(claim_plan(claim, algorithm, pattern.protocol) &&
               claim->plans[0].rounds == pattern.rounds,
           "%s %s has no plan of %" PRIu64 " rounds", wf_kind_name(algorithm->kind),
           algorithm->name, pattern.rounds);
    claim->fabric.medium = medium;
    claim->in_place = case_random() & all_ranks((int)ranks);
    prove(claim, algorithm->name);
    claim->first_beat += wf_plan_beats(&claim->plans[0]);
    claim->continues = true;
}

/* Induction covers every sequence (proof.h); this does without it. Few ranks run every pair of
 * patterns. Many run each pattern, and then any. */
CASE(calls_of_any_mix_are_right_one_after_another_for_1_to_64_ranks)
{
    for (int ranks = 1; ranks <= MAX_RANKS; ranks++) {
        struct pattern patterns[MAX_PATTERNS];
        size_t count = list_patterns(chosen_medium(), ranks, patterns);
        struct claim claim = { .fabric = usual_fabric(chosen_medium(), ranks, 1),
                               .first_beat = any_first_beat() };
        for (size_t first = 0; first < count; first++) {
            for (size_t i = 0; i < (ranks <= FEW_RANKS ? count : 1); i++) {
                prove_next(&claim, patterns[first]);
                prove_next(&claim, patterns[ranks <= FEW_RANKS ? i : case_random() % count]);
            }
        }
    }
    printf("%" PRIu64 " plans proved\n", proved);
}

/* The count of any type passes 2^32, and so does a single part. Slots are widened, to keep the
 * rounds few. */
CASE(sizes_past_32_bits_are_right)
{
    for (int ranks = 1; ranks <= 5; ranks++) {
        struct claim claim = { .fabric = usual_fabric(chosen_medium(), ranks, 3) };
        claim.fabric.layout.rings[WF_COLLECTIVE_TRAFFIC].slot_bytes = 256 * WF_MIB;
        claim.fabric.cached_bytes = UINT64_MAX;
        for (enum wf_kind kind = 0; wf_kind_is_collective(kind); kind++) {
            claim.call = call_of(kind, (uint64_t)ranks * 36 * WF_GIB + 1,
                                 wf_kind_has_root(kind) ? ranks / 2 : 0);
            prove_choice(&claim);
        }
    }
    printf("%" PRIu64 " plans proved\n", proved);
}

/* The least that the busiest rank must send, or receive, in units of the call's count. */
static double optimum(enum wf_kind kind, int ranks)
{
    if (kind == WF_ALL_REDUCE)
        return 2.0 * (ranks - 1) / ranks;
    return kind == WF_REDUCE || kind == WF_BROADCAST ? ranks > 1 : ranks - 1;
}

static void expect_optimal(const struct wf_plan *plan, const struct wf_signature *call)
{
    /* The margin is for the rounding of parts. */
    double most = 1.001 * optimum(call->kind, plan->ranks) *
                  (double)(call->count * wf_type_bytes(call->type));
    struct wf_load load = wf_plan_load(plan);
    EXPECT(load.sent <= most && load.received <= most,
           "%s, rank %d of %d sends %g and receives %g bytes, not %g", wf_kind_name(call->kind),
           plan->rank, plan->ranks, load.sent, load.received, most);
}

CASE(large_collectives_move_no_more_bytes_than_they_must)
{
    for (int ranks = 1; ranks <= most_ranks(chosen_medium()); ranks++) {
        struct wf_fabric fabric = usual_fabric(chosen_medium(), ranks, 32);
        for (enum wf_kind kind = 0; wf_kind_is_collective(kind); kind++) {
            struct wf_signature call = call_of(kind, WF_GIB, 0);
            for (int rank = 0; rank < ranks; rank += 1 + ranks / 4) {
                struct wf_choice choice;
                wf_plan_choose(&fabric, &call, rank, &choice);
                expect_optimal(&choice.staged, &call);
                if (choice.direct.phase_count)
                    expect_optimal(&choice.direct, &call);
            }
        }
    }
}
