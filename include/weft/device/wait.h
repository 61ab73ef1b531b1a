/* weft/device/wait.h: the one way in which a program's kernel waits, and how it reports a mistake.
 *
 * The kernel only says what it waits for; the library's control thread judges that. After an error
 * the wait goes on, which holds the stream, until the program aborts or revokes. */
#pragma once
#include <weft/device/hardware.h>
#include <weft/device/state.h>

namespace weft
{

/* Polls for some microseconds, more closely than a Wait can. False if a Wait has to follow. */
template <class Done> WEFT_GPU bool comes_soon(Done done)
{
#pragma unroll
    for (int polls = 0; polls < 16; polls++) {
        if (done())
            return true;
        pause();
    }
    return false;
}

/* One thread's wait. */
class Wait
{
  public:
    /* `peer` is a rank of the world, or WEFT_ANY_PEER, and `at` what is polled. After each poll in
     * vain; false once the wait has been released. */
    WEFT_GPU bool goes_on(weft_state *state, weft_wait_kind kind, uint32_t index, int peer,
                          const void *at = nullptr)
    {
        pause();
        if (++polls % POLLS_A_CHECK)
            return true;
        vigil = look(vigil, state, (index << WEFT_WAIT_INDEX_SHIFT | kind) & ERRAND_MASK, peer, at);
        return vigil.since_ns != 0;
    }

  private:
    /* A look crosses PCIe, which a short wait must not pay for. */
    static constexpr uint32_t POLLS_A_CHECK = 16, LOOK_NS = 200000;
    static constexpr uint32_t ERRAND_MASK = (1u << WEFT_WAIT_DEPARTURES_SHIFT) - 1;

    struct Vigil {
        uint64_t since_ns;
        uint32_t looked_ns, departures;
    };

    /* Gives zeros once the wait is released. */
    static WEFT_OUTLINED Vigil look(Vigil vigil, weft_state *state, uint32_t errand, int peer,
                                    const void *at)
    {
        const uint64_t now_ns = timer_ns();
        if (weft_load_relaxed(&state->released))
            return {};
        if (!vigil.since_ns)
            return { now_ns, (uint32_t)now_ns, 0 };
        if ((uint32_t)now_ns - vigil.looked_ns < LOOK_NS)
            return vigil;
        weft_watch *watch = state->watch;
        const uint64_t age_ms = (now_ns - vigil.since_ns) / 1000000;
        uint64_t *words = watch->waits;
        if (at)
            weft_store_relaxed(&watch->awaited, (uintptr_t)at);
        weft_store_relaxed(words + 1 + peer,
                           errand | (uint64_t)vigil.departures << WEFT_WAIT_DEPARTURES_SHIFT |
                               age_ms << WEFT_WAIT_AGE_SHIFT);
        /* Acquire: pairs with the control thread's release; brings all that those peers wrote. */
        const uint32_t departures = (uint32_t)weft_load_acquire(&watch->departures);
        if (!weft_load_relaxed(&watch->released))
            return { vigil.since_ns, (uint32_t)now_ns, departures };
        weft_store_relaxed(&state->released, 1);
        return {};
    }

    uint32_t polls = 0;
    Vigil vigil = {};
};

/* Fails the communicator, and holds the thread as a wait would. The caller then does nothing. */
WEFT_OUTLINED void report(weft_state *state, weft_mistake_kind kind, uint64_t value, uint64_t limit,
                          uint64_t bytes = 0, const void *window = nullptr, int peer = 0)
{
    weft_watch *watch = state->watch;
    if (weft_swap_if(&state->mistaken, 0, 1)) {
        weft_mistake *mistake = &watch->mistake;
        mistake->value = value;
        mistake->limit = limit;
        mistake->bytes = bytes;
        mistake->window = window;
        mistake->peer = peer;
        mistake->block = block_index();
        mistake->thread = thread_index();
        weft_store_release(&mistake->kind, kind); /* Pairs with the control thread's acquire. */
    }
    while (!weft_load_relaxed(&watch->released))
        nap(100000);
}

WEFT_GPU bool check_index(weft_state *state, weft_mistake_kind kind, int64_t index, int64_t count)
{
    if ((uint64_t)index < (uint64_t)count)
        return true;
    report(state, kind, (uint64_t)index, (uint64_t)count);
    return false;
}

} // namespace weft
