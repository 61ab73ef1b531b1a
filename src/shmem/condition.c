/* shmem/condition.c: comparing words of any width and sign. */
#include "shmem/condition.h"

#include "shmem/ending.h"
#include "shmem/reach.h"
#include "shmem/wait.h"

#define EAGER_POLLS 4 /* enough for an answer from a core that shares this one's cache */

/* Acquire: pairs with the writer's fence or atomic; brings what it wrote before. */
WF_INLINE uint64_t load(const void *words, size_t index, unsigned bytes)
{
    if (bytes == sizeof(uint64_t))
        return __atomic_load_n((const uint64_t *)words + index, __ATOMIC_ACQUIRE);
    if (bytes == sizeof(uint32_t))
        return __atomic_load_n((const uint32_t *)words + index, __ATOMIC_ACQUIRE);
    return __atomic_load_n((const uint16_t *)words + index, __ATOMIC_ACQUIRE);
}

WF_INLINE bool compare(uint64_t a, uint64_t b, unsigned bytes, bool is_signed, int comparison)
{
    enum { BELOW = 1, SAME = 2, ABOVE = 4 };
    static const uint8_t accepts[] = {
        [WF_EQ] = SAME,         [WF_NE] = BELOW | ABOVE, [WF_GT] = ABOVE,
        [WF_LE] = BELOW | SAME, [WF_LT] = BELOW,         [WF_GE] = SAME | ABOVE
    };
    /* Moved to the top and with its sign flipped, any integer sorts as an unsigned one. */
    a = a << (64 - 8 * bytes) ^ (uint64_t)is_signed << 63;
    b = b << (64 - 8 * bytes) ^ (uint64_t)is_signed << 63;
    return accepts[comparison] >> ((a >= b) + (a > b)) & 1;
}

/* Checks the arguments, and gives a wait on the words. */
WF_INLINE struct wf_pe_wait begin(const char *call, const void *words, size_t count, unsigned bytes,
                                  int comparison)
{
    if ((unsigned)comparison >= WF_COMPARISON_COUNT)
        wf_end_job(call, "use one of the SHMEM_CMP_ constants", "cmp is %d", comparison);
    uint64_t place = wf_place_require(call, words, wf_array_bytes(count, bytes), WF_WRITES);
    if ((uintptr_t)words & (bytes - 1))
        wf_require_aligned(call, words, bytes);
    return (struct wf_pe_wait){ .call = call, .from = place, .to = place + count * bytes };
}

__attribute__((noinline)) static uint64_t wait_long(const char *call, const void *word,
                                                    unsigned bytes, bool is_signed, int comparison,
                                                    uint64_t value)
{
    struct wf_pe_wait wait = begin(call, word, 1, bytes, comparison);
    uint64_t seen;
    while (!compare(seen = load(word, 0, bytes), value, bytes, is_signed, comparison))
        wf_pe_wait_idle(&wait, WF_ANY_PE);
    wf_cpu_wait_end(&wait.wait);
    return seen;
}

/* A mapped PE that is running answers within the first spins, so those come before any set-up. */
uint64_t wf_word_wait(const char *call, const void *word, unsigned bytes, bool is_signed,
                      int comparison, uint64_t value)
{
    bool spins = (unsigned)comparison < WF_COMPARISON_COUNT &&
                 wf_reach_word_quickly(WF_DEFAULT_CONTEXT, word, bytes, wf_pe.me);
    for (unsigned polls = 0; spins; spins = wf_pe_spin(&polls, EAGER_POLLS)) {
        uint64_t seen = load(word, 0, bytes);
        if (compare(seen, value, bytes, is_signed, comparison))
            return seen;
    }
    return wait_long(call, word, bytes, is_signed, comparison, value);
}

bool wf_word_test(const char *call, const void *word, unsigned bytes, bool is_signed,
                  int comparison, uint64_t value)
{
    begin(call, word, 1, bytes, comparison);
    if (compare(load(word, 0, bytes), value, bytes, is_signed, comparison))
        return true;
    wf_pe_give_way();
    return false;
}

static bool is_included(const struct wf_condition *condition, size_t index)
{
    return !condition->excluded || !condition->excluded[index];
}

static bool holds(const struct wf_condition *condition, size_t index)
{
    unsigned bytes = condition->word_bytes;
    return compare(load(condition->words, index, bytes),
                   load(condition->values, condition->one_value ? 0 : index, bytes), bytes,
                   condition->is_signed, condition->comparison);
}

/* Where to start looking. A plain rotation could fall in step with the program's own loop. */
static size_t pick_start(size_t count)
{
    static _Thread_local uint64_t state;
    size_t start = (size_t)(state >> 24) % count;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return start;
}

/* Each of these polls once. It updates *result, and returns whether the condition holds. */

/* *result is the number of leading words that have held. */
static bool poll_all(const struct wf_condition *condition, size_t *result)
{
    while (*result < condition->count &&
           (!is_included(condition, *result) || holds(condition, *result)))
        ++*result;
    return *result == condition->count;
}

static bool poll_any(const struct wf_condition *condition, size_t *result)
{
    size_t index = pick_start(condition->count);
    bool empty = true;
    for (size_t left = condition->count; left > 0; left--) {
        if (is_included(condition, index) && holds(condition, index)) {
            *result = index;
            return true;
        }
        empty &= !is_included(condition, index);
        index = index + 1 < condition->count ? index + 1 : 0;
    }
    *result = SIZE_MAX;
    return empty;
}

static bool poll_some(const struct wf_condition *condition, size_t *result)
{
    bool empty = true;
    for (size_t index = 0; index < condition->count; index++) {
        if (is_included(condition, index) && holds(condition, index))
            condition->indices[(*result)++] = index;
        empty &= !is_included(condition, index);
    }
    return *result > 0 || empty;
}

size_t wf_condition_check(const struct wf_condition *condition)
{
    static const struct {
        bool (*poll)(const struct wf_condition *condition, size_t *result);
        size_t of_nothing;
    } quantifiers[] = { [WF_FOR_ALL] = { poll_all, 1 },
                        [WF_FOR_ANY] = { poll_any, SIZE_MAX },
                        [WF_FOR_SOME] = { poll_some, 0 } };
    if (condition->count == 0) {
        wf_require_pe(condition->call);
        return quantifiers[condition->quantifier].of_nothing;
    }
    struct wf_pe_wait wait = begin(condition->call, condition->words, condition->count,
                                   condition->word_bytes, condition->comparison);
    if (!condition->values || (condition->quantifier == WF_FOR_SOME && !condition->indices))
        wf_end_job(condition->call, NULL, "%s is NULL",
                   condition->values ? "indices" : "cmp_values");
    size_t result = 0;
    bool met;
    while (!(met = quantifiers[condition->quantifier].poll(condition, &result)) && condition->waits)
        wf_pe_wait_idle(&wait, WF_ANY_PE);
    wf_cpu_wait_end(&wait.wait);
    if (!met)
        wf_pe_give_way();
    return condition->quantifier == WF_FOR_ALL ? met : result;
}
