/* weft/nvshmem/waits.h: a program's waits for words of this PE's memory, and its tests of them. */
#pragma once
#include <weft/nvshmem/await.h>

namespace weft
{
namespace nvshmem
{

/* Gives the word that ended the wait. */
WEFT_GPU uint64_t wait_until(const State &state, const void *at, Condition condition,
                             uint64_t value, weft_wait_kind kind)
{
    uint64_t word = 0;
    const auto holds = [&] {
        return condition.holds(word = load_acquire(at, condition.width), value);
    };
    if (!condition.check(state) || (!has_links(state) && comes_soon(holds)) ||
        spin(at, condition, value, has_links(state), &word))
        return word;
    return WEFT_AFAR(await_long)(&state, remote::alone(),
                                 { at, value, condition, kind, 0, WEFT_ANY_PEER });
}

/* Before a poll that the program may repeat until something has come. */
WEFT_GPU void make_progress(const State &state)
{
    pause();
    if (has_links(state))
        remote::progress(state.device);
}

WEFT_GPU uint64_t poll(const State &state, const void *at, uint32_t width)
{
    make_progress(state);
    return load_acquire(at, width);
}

WEFT_GPU bool test(const State &state, const void *at, Condition condition, uint64_t value)
{
    return condition.check(state) && condition.holds(poll(state, at, condition.width), value);
}

struct Words {
    const void *at;
    uint64_t count;
    const int *status;  /* a word counts if this is NULL, or has 0 for it */
    const void *values; /* one for each word, or NULL if `value` serves all */
    uint64_t value;
    Condition condition;

    WEFT_GPU bool counts(uint64_t i) const
    {
        return !status || !status[i];
    }

    WEFT_GPU const void *word(uint64_t i) const
    {
        return (const char *)at + i * condition.width;
    }

    WEFT_GPU uint64_t value_for(uint64_t i) const
    {
        return !values                ? value
               : condition.width == 8 ? ((const uint64_t *)values)[i]
               : condition.width == 4 ? ((const uint32_t *)values)[i]
                                      : ((const uint16_t *)values)[i];
    }

    WEFT_GPU bool holds(uint64_t i) const
    {
        return condition.holds(load_acquire(word(i), condition.width), value_for(i));
    }
};

enum Quantity { ALL, ANY, SOME };

constexpr uint64_t NO_INDEX = UINT64_MAX;

/* For ALL, whether all hold. For ANY, the first that does, or NO_INDEX. For SOME, how many do. */
WEFT_OUTLINED uint64_t scan(const Words &words, Quantity quantity, size_t *indices)
{
    uint64_t found = 0;
#pragma unroll 1
    for (uint64_t i = 0; i < words.count; i++) {
        if (!words.counts(i) || words.holds(i) == (quantity == ALL))
            continue;
        if (quantity != SOME)
            return quantity == ANY ? i : 0;
        indices[found++] = i;
    }
    return quantity == ALL ? 1 : quantity == ANY ? NO_INDEX : found;
}

WEFT_OUTLINED uint64_t test_each(const State *state, const Words &words, Quantity quantity,
                                 size_t *indices)
{
    if (!words.condition.check(*state))
        return quantity == ANY ? NO_INDEX : 0;
    make_progress(*state);
    return scan(words, quantity, indices);
}

/* For ANY and SOME. Does not wait if no word counts. */
WEFT_OUTLINED uint64_t wait_for_some(const State *state, const Words &words, Quantity quantity,
                                     size_t *indices)
{
    const uint64_t nothing = quantity == ANY ? NO_INDEX : 0;
    uint64_t result = nothing, first = 0;
    while (first < words.count && !words.counts(first))
        first++;
    if (words.condition.check(*state) && first < words.count)
        remote::wait(state->device, remote::alone(), has_links(*state), WEFT_WAIT_UNTIL, 0,
                     words.word(first), [&] {
                         result = scan(words, quantity, indices);
                         return result == nothing ? WEFT_ANY_PEER : NOBODY;
                     });
    return result;
}

/* A word that has met the condition need not go on doing so. */
WEFT_OUTLINED void wait_for_all(const State *state, Lanes lanes, const Words &words)
{
    if (!words.condition.check(*state))
        return;
#pragma unroll 1
    for (uint64_t first = 0; first < words.count; first += lanes.size()) {
        const uint64_t i = first + lanes.rank();
        const bool counts = i < words.count && words.counts(i);
        await_long(state, lanes,
                   { counts ? words.word(i) : nullptr, counts ? words.value_for(i) : 0,
                     words.condition, WEFT_WAIT_UNTIL, 0, WEFT_ANY_PEER });
    }
}

WEFT_GPU uint64_t test_words(const State &state, Words words, Quantity quantity, size_t *indices)
{
    return WEFT_AFAR(test_each)(&state, words, quantity, indices);
}

WEFT_GPU uint64_t wait_for_words(const State &state, Words words, Quantity quantity,
                                 size_t *indices)
{
    if (quantity == ALL) {
        WEFT_AFAR(wait_for_all)(&state, remote::alone(), words);
        return 1;
    }
    return WEFT_AFAR(wait_for_some)(&state, words, quantity, indices);
}

} // namespace nvshmem
} // namespace weft
