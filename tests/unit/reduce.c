/* unit/reduce.c: the CPU's reductions against the reference. The argument is a WEFT_SIMD choice. */
#include <inttypes.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"
#include "reference.h"

#define MAX_SOURCES 1024
#define MAX_TARGETS 3
#define CODES 65536 /* of a 16-bit type, or pairs of an 8-bit one */
#define FENCE_BYTES 64
#define FENCE 0xa5

static wf_reduce_fn chosen_level(void)
{
    static wf_reduce_fn level;
    if (level)
        return level;
    struct wf_settings settings;
    struct wf_error err;
    setenv("WEFT_SIMD", case_argument(), 1);
    EXPECT(wf_settings_read(&settings, &err) == WF_OK, "%s", err.what);
    if (settings.simd > wf_reduce_simd(WF_SIMD_AUTO))
        case_skip("this processor lacks these instructions");
    return level = wf_reduce_select((enum wf_simd_choice)settings.simd);
}

static void check(const struct wf_reduction *job)
{
    uint64_t *expected = calloc(job->count + 1, sizeof *expected);
    for (size_t i = 0; i < job->count; i++)
        expected[i] = reference_reduce(job, i);
    chosen_level()(job);
    for (int target = 0; target < job->target_count; target++) {
        for (size_t i = 0; i < job->count; i++) {
            uint64_t got = reference_load(job->type, job->targets[target], i);
            EXPECT(reference_same(job->type, got, expected[i]),
                   "%s %s of %d sources, element %zu of %zu: %#" PRIx64 " for %#" PRIx64,
                   wf_type_name(job->type), wf_operator_name(job->op), job->source_count, i,
                   job->count, got, expected[i]);
        }
    }
    free(expected);
}

/* Zeros, subnormals, the ends of the range, infinities and NaN; for an integer, its limits. */
static uint64_t edge_element(enum wf_type type)
{
    uint64_t top = (uint64_t)1 << (8 * wf_type_bytes(type) - 1), base = 0;
    if (reference_is_float(type) && case_random() % 2)
        base = reference_encode(type, INFINITY);
    return (base + case_random() % 5 - 2) ^ (case_random() % 2 ? top : 0);
}

/* Floats of like size, whose sums have to be rounded. */
static uint64_t ordinary_element(enum wf_type type)
{
    if (!reference_is_float(type))
        return case_random();
    return reference_encode(type, (double)(int64_t)case_random() / 0x1p62);
}

static uint64_t any_element(enum wf_type type)
{
    unsigned kind = case_random() % 8;
    return kind == 0 ? case_random() : kind == 1 ? edge_element(type) : ordinary_element(type);
}

struct trial {
    enum wf_type type;
    enum wf_operator op;
    int sources, targets;
    size_t count;
    uint64_t (*element)(enum wf_type type);
    bool in_place;
};

/* An array at any element alignment, with fences on both sides. */
static char *fenced(char **arena, const struct trial *trial)
{
    size_t element_bytes = wf_type_bytes(trial->type);
    char *array =
        *arena + FENCE_BYTES + case_random() % FENCE_BYTES / element_bytes * element_bytes;
    *arena = array + trial->count * element_bytes;
    return array;
}

static void run_trial(struct trial trial)
{
    size_t bytes = trial.count * wf_type_bytes(trial.type);
    size_t arena_bytes = (size_t)(trial.sources + trial.targets + 1) * (bytes + 2 * FENCE_BYTES);
    char *arena = memset(malloc(arena_bytes), FENCE, arena_bytes), *next = arena;
    void *sources[MAX_SOURCES], *targets[MAX_TARGETS];
    uint64_t scalars[MAX_SOURCES];
    for (int i = 0; i < trial.sources; i++) {
        sources[i] = fenced(&next, &trial);
        for (size_t j = 0; j < trial.count; j++)
            reference_store(trial.type, sources[i], j, trial.element(trial.type));
        scalars[i] = case_random(); /* The high bytes must not matter. */
        reference_store(trial.type, &scalars[i], 0, trial.element(trial.type));
    }
    uint64_t first = case_random() % MAX_SOURCES;
    for (int i = 0; i < trial.targets; i++)
        targets[i] = trial.in_place ? sources[(first + i) % trial.sources] : fenced(&next, &trial);

    char *before = memcpy(malloc(arena_bytes), arena, arena_bytes);
    check(&(struct wf_reduction){ trial.type, trial.op, (const void *const *)sources, trial.sources,
                                  targets, trial.targets, trial.op == WF_PREMUL ? scalars : NULL,
                                  trial.count, 0 });
    for (int i = 0; i < trial.targets; i++)
        memcpy(before + ((char *)targets[i] - arena), targets[i], bytes);
    EXPECT(memcmp(before, arena, arena_bytes) == 0, "%s %s of %zu wrote outside its targets",
           wf_type_name(trial.type), wf_operator_name(trial.op), trial.count);
    free(before);
    free(arena);
}

CASE(every_tail_at_any_alignment_is_right_and_touches_only_the_targets)
{
    for (enum wf_type type = 0; type < WF_TYPE_COUNT; type++)
        for (enum wf_operator op = 0; op < WF_OPERATOR_COUNT; op++)
            for (size_t count = 0; count <= 400 / wf_type_bytes(type); count += 1 + count / 140 * 6)
                run_trial((struct trial){ type, op, 1 + (int)(case_random() % 4),
                                          1 + (int)(case_random() % MAX_TARGETS), count,
                                          any_element, false });
}

CASE(targets_may_be_sources)
{
    for (enum wf_type type = 0; type < WF_TYPE_COUNT; type++)
        for (enum wf_operator op = 0; op < WF_OPERATOR_COUNT; op++)
            for (int sources = 1; sources <= 4; sources++)
                run_trial(
                    (struct trial){ type, op, sources, 1 + sources / 2, 335, any_element, true });
}

CASE(many_sources_are_combined_in_order_and_rounded_once)
{
    static const int counts[] = { 3, 7, 8, 9, 127, 128, 256, MAX_SOURCES };
    for (enum wf_type type = 0; type < WF_TYPE_COUNT; type++)
        for (enum wf_operator op = 0; op < WF_OPERATOR_COUNT; op++)
            for (size_t i = 0; i < WF_LENGTH(counts); i++)
                run_trial((struct trial){ type, op, counts[i], 1, counts[i] < 100 ? 335 : 11,
                                          ordinary_element, false });
}

CASE(nan_infinities_subnormals_and_integer_limits_meet_each_other)
{
    for (enum wf_type type = 0; type < WF_TYPE_COUNT; type++)
        for (enum wf_operator op = 0; op < WF_OPERATOR_COUNT; op++)
            for (int sources = 1; sources <= 3; sources++)
                run_trial((struct trial){ type, op, sources, 1, 4001, edge_element, false });
}

static uint16_t left[CODES], right[CODES], result[CODES];

static void check_all_codes(enum wf_type type, enum wf_operator op, int sources, uint64_t scalar)
{
    check(&(struct wf_reduction){ type, op, (const void *[]){ left, right }, sources,
                                  (void *[]){ result }, 1,
                                  (uint64_t[]){ scalar, ordinary_element(type) }, CODES, 0 });
}

CASE(every_pair_of_8_bit_values_is_right)
{
    for (enum wf_type type = 0; type < WF_TYPE_COUNT; type++) {
        if (wf_type_bytes(type) != 1)
            continue;
        for (size_t i = 0; i < CODES; i++) {
            reference_store(type, left, i, i % 256);
            reference_store(type, right, i, i / 256);
        }
        for (enum wf_operator op = 0; op < WF_OPERATOR_COUNT; op++)
            check_all_codes(type, op, 2, ordinary_element(type));
    }
}

/* The mean of two neighbours is a tie, and a product falls anywhere between two codes. */
CASE(every_16_bit_float_converts_and_every_tie_rounds_to_even)
{
    for (size_t i = 0; i < CODES; i++) {
        left[i] = (uint16_t)i;
        right[i] = (uint16_t)(i + 1);
    }
    for (enum wf_type type = 0; type < WF_TYPE_COUNT; type++) {
        if (wf_type_bytes(type) != 2)
            continue;
        check_all_codes(type, WF_SUM, 1, 0);
        for (enum wf_operator op = 0; op < WF_OPERATOR_COUNT; op++)
            check_all_codes(type, op, 2, ordinary_element(type));
        for (int i = 0; i < 8; i++)
            check_all_codes(type, WF_PREMUL, 1 + i % 2, ordinary_element(type));
    }
}

CASE(arrays_may_end_at_the_end_of_their_mapping)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0, "%m");
    for (enum wf_type type = 0; type < WF_TYPE_COUNT; type++)
        for (size_t count = 0; count < 70; count++) {
            void *array = pages + page - count * wf_type_bytes(type);
            check(&(struct wf_reduction){ type, WF_SUM, (const void *[]){ array, array }, 2, &array,
                                          1, NULL, count, 0 });
        }
}

/* These tie the reference, too, to the published formats and to the header's words. */
CASE(worked_examples_give_the_documented_bits)
{
    static const struct {
        enum wf_type type;
        enum wf_operator op;
        uint64_t inputs[3], expected;
    } examples[] = {
        { WF_I8, WF_SUM, { 127, 1, 0 }, 0x80 },
        { WF_I8, WF_AVG, { 100, 100, 0 }, (uint8_t)-18 }, /* -56 / 3 */
        { WF_U8, WF_AVG, { 100, 100, 0 }, 66 },
        { WF_F16, WF_SUM, { 0x6800, 0x3c00, 0x3c00 }, 0x6801 },                 /* 2048 + 1 + 1 */
        { WF_F16, WF_SUM, { 0x7bff, 0x4c00, 0 }, 0x7c00 },                      /* 65504 + 16 */
        { WF_BF16, WF_SUM, { 0x4380, 0x3f80, 0x3f80 }, 0x4381 },                /* 256 + 1 + 1 */
        { WF_E4M3, WF_PROD, { 0x38, 0x40, 0x44 }, 0x4c },                       /* 1 x 2 x 3 */
        { WF_E4M3, WF_SUM, { 0xfe, 0xfe, 0 }, 0xfe },                           /* -448 - 448 */
        { WF_E5M2, WF_SUM, { 0x7c, 0, 0 }, 0x7b },                              /* infinity */
        { WF_F32, WF_MAX, { 0x7fc00000, 0xbf800000, 0x7f800001 }, 0xbf800000 }, /* NaN, -1, NaN */
        { WF_F32, WF_MIN, { 0, 0x80000000, 0 }, 0x80000000 },
    };
    for (size_t i = 0; i < WF_LENGTH(examples); i++) {
        const uint64_t *in = examples[i].inputs;
        uint64_t out = 0;
        check(&(struct wf_reduction){ examples[i].type, examples[i].op,
                                      (const void *[]){ in, in + 1, in + 2 }, 3, (void *[]){ &out },
                                      1, NULL, 1, 0 });
        EXPECT(out == examples[i].expected, "example %zu gave %#" PRIx64, i, out);
    }
}

CASE(each_limit_up_to_the_widest_selects_its_own_code)
{
    enum wf_simd_choice widest = wf_reduce_simd(WF_SIMD_AUTO);
    EXPECT(widest != WF_SIMD_AUTO && wf_reduce_select(WF_SIMD_AUTO) == wf_reduce_select(widest),
           "%d", widest);
    for (enum wf_simd_choice limit = WF_SIMD_NONE; limit <= WF_SIMD_AVX512; limit++) {
        EXPECT(wf_reduce_simd(limit) == wf_min(limit, widest), "limit %d", limit);
        if (limit > WF_SIMD_NONE)
            EXPECT((wf_reduce_select(limit) == wf_reduce_select(limit - 1)) == (limit > widest),
                   "limit %d", limit);
    }
}
