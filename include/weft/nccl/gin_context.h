/* weft/nccl/gin_context.h: where a GIN context keeps its words, and how it reaches a peer. */
#pragma once
#include <weft/device/network.h>
#include <weft/nccl/lsa_barrier.h>

namespace weft
{

/* What follows a put, on its target or on its own rank. */
struct Sum {
    bool wanted;
    uint32_t index;
    uint64_t addend;
};

WEFT_GPU uint64_t load(const uint64_t *at, cuda::memory_order order)
{
    return acquires(order) ? weft_load_acquire(at) : weft_load_relaxed(at);
}

/* A sum for a mapped peer that atomics cannot reach. The lock keeps the totals in their order. */
WEFT_OUTLINED void send_total(weft_link *link, uint64_t *total, uint64_t *to, uint64_t addend)
{
    while (!weft_swap_if(&link->lock, 0, 1)) /* Not a Wait: the holder needs nothing. */
        pause();
    *total += addend;
    weft_store_release(to, *total);
    weft_store_release(&link->lock, 0);
}

WEFT_GPU bool holds(const weft_extent &extent, size_t offset, size_t bytes)
{
    return (bytes == 0) | ((offset <= extent.bytes) & (bytes <= extent.bytes - offset));
}

WEFT_GPU weft_extent extent_of(ncclWindow_t window, int rank)
{
    const Pair pair = constant(((const Pair *)((const char *)window + WEFT_EXTENTS_AT))[rank]);
    return { (char *)pair.low, pair.high };
}

/* For a side of a put that its route does not hold. */
WEFT_OUTLINED void report_side(weft_state *state, weft_mistake_kind kind, ncclWindow_t window,
                               size_t offset, size_t bytes, int rank)
{
    if (!window || window->state != state)
        return report(state, WEFT_BAD_WINDOW, (uintptr_t)window, 0);
    const weft_extent extent = extent_of(window, rank);
    report(state, holds(extent, offset, bytes) ? WEFT_UNMAPPED : kind, offset, extent.bytes, bytes,
           window->start, rank);
}

struct Put {
    ncclTeam team;
    int peer;
    ncclWindow_t to;
    size_t to_offset;
    ncclWindow_t from;
    size_t from_offset, bytes;
    const char *value; /* if not NULL, the source instead of `from` */
    Sum signal, counter;
};

/* What a put has to load, kept for the next one. Each wait empties the cache, so these loads would
 * cost as much as the put itself. */
struct Route {
    int rank = -1;
    ncclWindow_t to = nullptr, from = nullptr;
    weft_extent target = {}, source = {}; /* of no bytes if they cannot be used */
    uint64_t *words = nullptr;            /* as words_of gives them */
    uint32_t id = 0;                      /* of `to` */

    WEFT_GPU bool holds_source(const Put &put) const
    {
        return (put.value != nullptr) | holds(source, put.from_offset, put.bytes);
    }

    /* Whether the put is of one aligned word from this route's source. */
    WEFT_GPU bool holds_word(const Put &put) const
    {
        return (put.bytes == 8) & (put.value == nullptr) & (from == put.from) &
               holds(source, put.from_offset, 8) &
               (((uintptr_t)source.start + put.from_offset) % 8 == 0);
    }

    WEFT_GPU bool holds_both(const Put &put) const
    {
        return holds_source(put) & holds(target, put.to_offset, put.bytes);
    }
};

struct Context {
    const ncclDevComm &comm;
    uint32_t id;

    /* Chosen without an index, which would copy the communicator out of the kernel's arguments. */
    template <class T> WEFT_GPU T mine(const T (&all)[NCCL_GIN_MAX_CONTEXTS]) const
    {
        return id < 2 ? (id == 0 ? all[0] : all[1]) : (id == 2 ? all[2] : all[3]);
    }

    WEFT_GPU weft_state *state() const
    {
        return mine(comm.ginHandles);
    }

    WEFT_GPU bool is_networked() const
    {
        return mine(comm.ginTypes) != WEFT_GIN_MAPPED;
    }

    WEFT_GPU bool has_signal(ncclGinSignal_t signal) const
    {
        return check_index(state(), WEFT_BAD_SIGNAL, signal, comm.ginSignalCount);
    }

    WEFT_GPU bool has_counter(ncclGinCounter_t counter) const
    {
        return check_index(state(), WEFT_BAD_COUNTER, counter, comm.ginCounterCount);
    }

    WEFT_GPU uint64_t *word_at(uint32_t word) const
    {
        return (uint64_t *)ncclGetResourceBufferLocalPointer(comm, 0) + word;
    }

    /* Of the resource window of a rank, or NULL if that is on another host. */
    WEFT_GPU uint64_t *words_of(int rank) const
    {
        return (uint64_t *)extent_of(comm.resourceWindow, rank).start;
    }

    WEFT_GPU uint32_t signal_word(ncclGinSignal_t signal) const
    {
        return comm.ginSignalBase +
               (id * comm.ginSignalCount + signal) * WEFT_SIGNAL_WORDS(comm.ginSenders);
    }

    WEFT_GPU uint64_t *counter_at(ncclGinCounter_t counter) const
    {
        return word_at(comm.ginCounterBase + id * comm.ginCounterCount + counter);
    }

    WEFT_GPU uint64_t sum_of_totals(const uint64_t *word, cuda::memory_order order) const
    {
        uint64_t sum = 0;
#pragma unroll 1
        for (uint32_t sender = 0; sender < comm.ginSenders; sender++)
            sum += load(word + 1 + sender, order);
        return sum;
    }

    WEFT_GPU uint64_t value_of(ncclGinSignal_t signal, cuda::memory_order order) const
    {
        const uint64_t *word = word_at(signal_word(signal));
        return load(word, order) + sum_of_totals(word, order);
    }

    /* The one word that changes with the signal, or NULL if it has several. */
    WEFT_GPU const uint64_t *only_word_of(ncclGinSignal_t signal) const
    {
        return comm.ginSenders ? nullptr : word_at(signal_word(signal));
    }

    /* Only the set's first thread calls done(). */
    template <class Coop, class Done>
    WEFT_GPU void await(Coop coop, weft_wait_kind kind, uint32_t index, Done done) const
    {
        coop.sync();
        if (!is_networked()) {
            Wait patience;
            while (coop.thread_rank() == 0 && !done() &&
                   patience.goes_on(state(), kind, index, WEFT_ANY_PEER)) {
            }
        } else if (is_in_first_warp(coop)) {
            wait_landing(
                state(), lanes_of(coop), true, kind, index,
                [&] { return coop.thread_rank() > 0 || done() ? NOBODY : WEFT_ANY_PEER; }, nullptr,
                kind == WEFT_WAIT_SIGNAL ? only_word_of(index) : nullptr);
        }
        coop.sync();
    }

    /* Until suffices(value). One word that only mapped peers change is first polled closely. */
    template <class Coop, class Suffices>
    WEFT_GPU void await_signal(Coop coop, ncclGinSignal_t signal, cuda::memory_order order,
                               Suffices suffices) const
    {
        const uint64_t *word = word_at(signal_word(signal));
        bool came = false;
        if (!is_networked() && !comm.ginSenders && coop.thread_rank() == 0)
            came = comes_soon([&] { return suffices(load(word, order)); });
        if (!came || coop.size() > 1)
            await(coop, WEFT_WAIT_SIGNAL, signal,
                  [&] { return came || suffices(value_of(signal, order)); });
    }

    /* All that needs no load, and with no branch. */
    WEFT_GPU bool has_indices(const Put &put, int rank) const
    {
        return ((uint32_t)put.peer < (uint32_t)put.team.nRanks) &
               ((uint32_t)rank < (uint32_t)comm.nRanks) &
               (!put.signal.wanted | (put.signal.index < (uint32_t)comm.ginSignalCount)) &
               (!put.counter.wanted | (put.counter.index < (uint32_t)comm.ginCounterCount));
    }

    WEFT_GPU void report_indices(const Put &put, int rank) const
    {
        if (check_index(state(), WEFT_BAD_PEER, put.peer, put.team.nRanks) &&
            check_index(state(), WEFT_BAD_PEER, rank, comm.nRanks) &&
            (!put.signal.wanted || has_signal(put.signal.index)))
            has_counter(put.counter.index);
    }

    /* A branch between the loads would make them wait for each other. */
    WEFT_GPU Route route_of(ncclWindow_t to, ncclWindow_t from, int rank) const
    {
        const ncclWindow_t there = to ? to : comm.resourceWindow;
        const ncclWindow_t here = from ? from : comm.resourceWindow;
        const weft_extent target = extent_of(there, rank), source = extent_of(here, comm.rank);
        const weft_state *theirs = constant(there->state), *ours = constant(here->state);
        Route route;
        route.rank = rank;
        route.to = to;
        route.from = from;
        route.words = words_of(rank);
        route.id = constant(there->id);
        const bool reaches = (to != nullptr) & (theirs == state_of(comm)) &
                             ((route.words == nullptr) | (target.start != nullptr));
        route.target = { target.start, reaches ? target.bytes : 0 };
        route.source = { source.start,
                         (from != nullptr) & (ours == state_of(comm)) ? source.bytes : 0 };
        return route;
    }

    /* Whether the put is right, and `route` already its own. */
    WEFT_GPU bool follows(const Route &route, const Put &put) const
    {
        const int rank = ncclTeamRankToWorld(comm, put.team, put.peer);
        return has_indices(put, rank) & (route.rank == rank) & (route.to == put.to) &
               (route.from == put.from) & route.holds_both(put);
    }

    /* Makes `route` that of the put. False after a mistake. */
    WEFT_GPU bool check(Route &route, const Put &put) const
    {
        const int rank = ncclTeamRankToWorld(comm, put.team, put.peer);
        if (follows(route, put))
            return true;
        if (!has_indices(put, rank)) {
            report_indices(put, rank);
            return false;
        }
        route = route_of(put.to, put.from, rank);
        if (route.holds_both(put))
            return true;
        if (route.holds_source(put))
            report_side(state(), WEFT_BAD_TARGET, put.to, put.to_offset, put.bytes, rank);
        else
            report_side(state(), WEFT_BAD_SOURCE, put.from, put.from_offset, put.bytes, comm.rank);
        return false;
    }

    /* After the stores that this thread has made or synchronised with. */
    WEFT_GPU void add_to_mapped(int rank, uint64_t *words, Sum sum) const
    {
        const uint32_t word = signal_word(sum.index);
        if (!comm.ginSenders)
            return weft_add_release(words + word, sum.addend);
        const int64_t apart = ((char *)words - (char *)word_at(0)) >> 32;
        const int stride = (int)comm.resourceWindow_inlined.stride4G;
        const int place = comm.ginPlace + (apart ? (int)apart / stride : 0);
        send_total(&state()->links[rank], word_at(word + 1 + comm.ginSenders + place),
                   words + word + 1 + comm.ginPlace, sum.addend);
    }

    /* `route` is that of an earlier put, or a new one. */
    template <class Coop> WEFT_GPU void send(Coop coop, Route &route, const Put &put) const
    {
        coop.sync();
        if (!send_word(coop, route, put) && !send_any(coop, route, put))
            return;
        coop.sync();
        if (put.counter.wanted && coop.thread_rank() == 0)
            weft_add_release(counter_at(put.counter.index), 1);
    }

    /* False unless the put is one word, for the mapped peer of the last one. Most checks run while
     * the word is being loaded. */
    template <class Coop>
    WEFT_GPU bool send_word(Coop coop, const Route &route, const Put &put) const
    {
        const bool is_word = route.holds_word(put), leads = coop.thread_rank() == 0;
        const uint64_t word =
            is_word & leads ? load_early(route.source.start + put.from_offset) : 0;
        const uintptr_t to = (uintptr_t)route.target.start + put.to_offset;
        const uint32_t signal = signal_word(put.signal.index);
        if (!(is_word & follows(route, put) & (route.words != nullptr) & (comm.ginSenders == 0) &
              (to % 8 == 0)))
            return false;
        if (leads)
            *(uint64_t *)to = word;
        if (leads & put.signal.wanted)
            weft_add_release(route.words + signal, put.signal.addend);
        return true;
    }

    /* False after a mistake. */
    template <class Coop> WEFT_GPU bool send_any(Coop coop, Route &route, const Put &put) const
    {
        if (!check(route, put))
            return false;
        const char *from = put.value ? put.value : route.source.start + put.from_offset;
        const Sum sum = put.signal;
        if (route.words) {
            store(coop, route.target.start + put.to_offset, from, put.bytes);
            coop.sync();
            if (sum.wanted && coop.thread_rank() == 0)
                add_to_mapped(route.rank, route.words, sum);
        } else if (is_in_first_warp(coop) && (put.bytes || sum.wanted)) {
            const uint32_t signals = sum.wanted ? comm.resourceWindow_inlined.id : 0;
            if (put.bytes > 8 || (put.bytes && !is_unit(from, (uint32_t)put.bytes))) {
                WEFT_AFAR(post_to_window)
                (state(), lanes_of(coop), route.rank, route.id, put.to_offset, from, put.bytes,
                 signals, signal_word(sum.index), sum.addend);
            } else if (coop.thread_rank() == 0) {
                WEFT_AFAR(post_unit_to_window)
                (state(), route.rank, route.id, put.to_offset, from, (uint32_t)put.bytes, signals,
                 signal_word(sum.index), sum.addend);
            }
        }
        return true;
    }

    /* A lone word needs no call. */
    template <class Coop>
    WEFT_GPU void store(Coop coop, char *to, const char *from, size_t bytes) const
    {
        if (bytes == 8 && ((uintptr_t)to | (uintptr_t)from) % 8 == 0) {
            if (coop.thread_rank() == 0)
                *(uint64_t *)to = *(const uint64_t *)from;
        } else if (ncclCoopWithinWarp(coop) && needs_help(lanes_of(coop), bytes)) {
            WEFT_AFAR(move)(state(), lanes_of(coop), to, from, bytes);
        } else if (bytes > 0) {
            copy(to, from, bytes, coop.thread_rank(), coop.size());
        }
    }
};

} // namespace weft
