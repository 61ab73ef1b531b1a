/* weft/nvshmem/words.h: what one thread does to one word of a PE, and how it orders that.
 *
 * Atomics have system scope. A parcel's atomic is applied by its target's GPU with the same
 * instructions, so mapped and remote PEs may aim at one word. */
#pragma once
#include <weft/nvshmem/reach.h>

namespace weft
{
namespace nvshmem
{

WEFT_GPU bool is_near_word(const State &state, const void *at, uint32_t width, int pe)
{
    return is_near(state, at, width, pe) & is_aligned(at, width);
}

WEFT_OUTLINED void put_far_word(const State *state, void *at, uint32_t width, uint64_t bits, int pe)
{
    if (!check_word(*state, at, width, pe))
        return;
    if (char *there = mapped(*state, at, pe))
        store_relaxed(there, width, bits);
    else
        remote::put_value(state->device, pe, offset_of(*state, at), bits, width);
}

WEFT_GPU void put_word(const State &state, void *at, uint32_t width, uint64_t bits, int pe)
{
    if (is_near_word(state, at, width, pe))
        store_relaxed(near(state, at, pe), width, bits);
    else
        WEFT_AFAR(put_far_word)(&state, at, width, bits, pe);
}

WEFT_OUTLINED uint64_t get_far_word(const State *state, const void *at, uint32_t width, int pe)
{
    if (!check_word(*state, at, width, pe))
        return 0;
    const char *there = mapped(*state, at, pe);
    return there ? load_relaxed(there, width)
                 : remote::get_value(state->device, pe, offset_of(*state, at), width);
}

WEFT_GPU uint64_t get_word(const State &state, const void *at, uint32_t width, int pe)
{
    return is_near_word(state, at, width, pe) ? load_relaxed(near(state, at, pe), width)
                                              : WEFT_AFAR(get_far_word)(&state, at, width, pe);
}

/* NULL unless this GPU's atomics work there. */
WEFT_GPU char *mapped_for_atomics(const State &state, const void *at, int pe)
{
    return state.peer_atomics || pe == state.pe ? mapped(state, at, pe) : nullptr;
}

WEFT_OUTLINED void apply_far(const State *state, void *at, uint32_t width, weft_operator op,
                             uint64_t value, int pe)
{
    if (!check_word(*state, at, width, pe))
        return;
    if (char *there = mapped_for_atomics(*state, at, pe))
        weft_apply(there, width, op, value);
    else
        remote::apply(state->device, pe, offset_of(*state, at), width, op, value);
}

WEFT_GPU void apply(const State &state, void *at, uint32_t width, weft_operator op, uint64_t value,
                    int pe)
{
    if (is_near_word(state, at, width, pe) & (state.peer_atomics != 0))
        weft_apply(near(state, at, pe), width, op, value);
    else
        WEFT_AFAR(apply_far)(&state, at, width, op, value, pe);
}

WEFT_OUTLINED uint64_t fetch_and_apply_far(const State *state, const void *at, uint32_t width,
                                           weft_operator op, uint64_t value, uint64_t expected,
                                           int pe)
{
    if (!check_word(*state, at, width, pe))
        return 0;
    char *there = mapped_for_atomics(*state, at, pe);
    return there ? weft_fetch_and_apply(there, width, op, value, expected)
                 : remote::fetch_and_apply(state->device, pe, offset_of(*state, at), width, op,
                                           value, expected);
}

WEFT_GPU uint64_t fetch_and_apply(const State &state, const void *at, uint32_t width,
                                  weft_operator op, uint64_t value, uint64_t expected, int pe)
{
    return is_near_word(state, at, width, pe) & (state.peer_atomics != 0)
               ? weft_fetch_and_apply(near(state, at, pe), width, op, value, expected)
               : WEFT_AFAR(fetch_and_apply_far)(&state, at, width, op, value, expected, pe);
}

constexpr int SIGNAL_SET = 9;

/* Any other value adds: programs that took the constants from PyTorch's manual rely on that. */
WEFT_GPU weft_operator signal_operator(int op)
{
    return op == SIGNAL_SET ? WEFT_SET : WEFT_ADD;
}

/* With `releases`, it follows the stores of all threads that have synchronised with the caller. A
 * parcel follows them in any case. */
WEFT_OUTLINED void signal_far(const State *state, uint64_t *at, weft_operator op, uint64_t value,
                              int pe, bool releases)
{
    if (!check_word(*state, at, sizeof *at, pe))
        return;
    char *there = mapped_for_atomics(*state, at, pe);
    if (releases && mapped(*state, at, pe))
        weft_publish_begin();
    if (there)
        weft_apply(there, sizeof *at, op, value);
    else
        remote::signal(state->device, pe, offset_of(*state, at), op, value);
}

/* Whether signal_near can serve. */
WEFT_GPU bool takes_signals(const State &state, const uint64_t *at, int pe)
{
    return is_near_word(state, at, sizeof *at, pe) & (state.peer_atomics != 0);
}

WEFT_GPU void signal_near(const State &state, uint64_t *at, weft_operator op, uint64_t value,
                          int pe, bool releases)
{
    uint64_t *there = (uint64_t *)near(state, at, pe);
    /* Release: pairs with the acquire of a wait; publishes the put before it. */
    if (!releases)
        weft_apply(there, sizeof *at, op, value);
    else if (op == WEFT_SET)
        weft_store_release(there, value);
    else
        weft_add_release(there, value);
}

WEFT_GPU void signal(const State &state, uint64_t *at, weft_operator op, uint64_t value, int pe,
                     bool releases)
{
    if (takes_signals(state, at, pe))
        signal_near(state, at, op, value, pe, releases);
    else
        WEFT_AFAR(signal_far)(&state, at, op, value, pe, releases);
}

WEFT_OUTLINED void quiet_links(weft_state *device, Lanes lanes)
{
    remote::quiet(device, lanes);
}

WEFT_GPU void quiet(const State &state)
{
    if (has_links(state))
        WEFT_AFAR(quiet_links)(state.device, remote::alone());
    weft_publish_begin();
}

WEFT_GPU void fence(const State &state)
{
    if (has_links(state))
        remote::fence(state.device);
    weft_publish_begin();
}

} // namespace nvshmem
} // namespace weft
