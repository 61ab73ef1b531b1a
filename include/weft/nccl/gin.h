/* weft/nccl/gin.h: puts and signals from a kernel, to any rank. docs/device-api.md has the rules.
 */
#pragma once
#include <weft/device/network.h>
#include <weft/nccl/lsa_barrier.h>

struct ncclGin_None {
};

struct ncclGin_SignalAdd {
    ncclGinSignal_t signal;
    uint64_t value;
};

struct ncclGin_SignalInc {
    ncclGinSignal_t signal;
};

struct ncclGin_CounterInc {
    ncclGinCounter_t counter;
};

/* Accepted, and not needed. */
struct alignas(16) ncclGinDescriptorSmem {
    char unused[64];
};

struct ncclGin_DescriptorSmem {
    ncclGinDescriptorSmem *descriptor;
};

namespace weft
{

/* What follows a put on its target, or on its own rank. */
struct Sum {
    bool wanted;
    uint32_t index;
    uint64_t addend;

    WEFT_GPU Sum(ncclGin_None) : wanted(false), index(0), addend(0)
    {
    }

    WEFT_GPU Sum(ncclGin_SignalInc sum) : wanted(true), index(sum.signal), addend(1)
    {
    }

    WEFT_GPU Sum(ncclGin_SignalAdd sum) : wanted(true), index(sum.signal), addend(sum.value)
    {
    }

    WEFT_GPU Sum(ncclGin_CounterInc sum) : wanted(true), index(sum.counter), addend(1)
    {
    }
};

WEFT_GPU const weft_extent *extents_of(ncclWindow_t window)
{
    return (const weft_extent *)((const char *)window + WEFT_EXTENTS_AT);
}

WEFT_GPU uint64_t low_bits(uint64_t value, int bits)
{
    return value & ~(uint64_t)0 >> (64 - bits);
}

/* Counts wrap, so one has been reached if the value is less than half the range ahead of it. */
WEFT_GPU bool has_reached(uint64_t value, uint64_t least, int bits)
{
    return low_bits(value - least, bits) >> (bits - 1) == 0;
}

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

} // namespace weft

/* The back end is a choice at run time, so the mask has no effect. */
template <unsigned BackendMask> struct ncclGin_BackendMask {
    const ncclDevComm &comm;
    uint32_t nContexts : 8, contextId : 8;

    WEFT_GPU ncclGin_BackendMask(const ncclDevComm &devComm, int contextIndex)
        : comm(devComm), nContexts(NCCL_GIN_MAX_CONTEXTS),
          contextId((unsigned)contextIndex % NCCL_GIN_MAX_CONTEXTS)
    {
    }

    /* The source may be used again on return. It needs no more release than a barrier of the
     * threads that wrote it gives, so the two scopes have no effect. */
    template <class RemoteAction = ncclGin_None, class LocalAction = ncclGin_None,
              class Coop = ncclCoopThread, class Descriptor = ncclGin_None>
    WEFT_GPU void put(ncclTeam team, int peer, ncclWindow_t dstWindow, size_t dstOffset,
                      ncclWindow_t srcWindow, size_t srcOffset, size_t bytes,
                      RemoteAction remote = ncclGin_None{}, LocalAction local = ncclGin_None{},
                      Coop coop = ncclCoopThread{}, Descriptor = ncclGin_None{},
                      cuda::thread_scope = cuda::thread_scope_thread,
                      cuda::thread_scope = cuda::thread_scope_device) const
    {
        const weft::Sum counter = local;
        if ((bytes && !holds(srcWindow, WEFT_BAD_SOURCE, comm.rank, srcOffset, bytes)) ||
            (counter.wanted && !has_counter(counter.index)))
            return;
        send(coop, team, peer, dstWindow, dstOffset,
             bytes ? (const char *)ncclGetLocalPointer(srcWindow, srcOffset) : nullptr, bytes,
             remote);
        if (counter.wanted && coop.thread_rank() == 0) {
            weft_publish_begin();
            weft_publish_sum(counter_at(counter.index), 1);
        }
    }

    template <class T, class RemoteAction = ncclGin_None, class LocalAction = ncclGin_None,
              class Coop = ncclCoopThread, class Descriptor = ncclGin_None>
    WEFT_GPU void put(ncclTeam team, int peer, ncclSymPtr<T> dst, ncclSymPtr<T> src, size_t count,
                      RemoteAction remote = ncclGin_None{}, LocalAction local = ncclGin_None{},
                      Coop coop = ncclCoopThread{}, Descriptor = ncclGin_None{},
                      cuda::thread_scope = cuda::thread_scope_thread,
                      cuda::thread_scope = cuda::thread_scope_device) const
    {
        const size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
        put(team, peer, dst.window, dst.offset, src.window, src.offset, bytes, remote, local, coop);
    }

    /* The value is that of the set's first thread. */
    template <class T, class RemoteAction = ncclGin_None, class Coop = ncclCoopThread,
              class Descriptor = ncclGin_None>
    WEFT_GPU void putValue(ncclTeam team, int peer, ncclWindow_t dstWindow, size_t dstOffset,
                           T value, RemoteAction remote = ncclGin_None{},
                           Coop coop = ncclCoopThread{}, Descriptor = ncclGin_None{},
                           cuda::thread_scope = cuda::thread_scope_thread,
                           cuda::thread_scope = cuda::thread_scope_device) const
    {
        static_assert(sizeof(T) <= 8, "a value has at most 8 bytes");
        const weft::Words<T> words = weft::Words<T>::of(value);
        coop.sync();
        if (coop.thread_rank() == 0)
            send(ncclCoopThread(), team, peer, dstWindow, dstOffset, (const char *)words.at,
                 sizeof(T), remote);
        coop.sync();
    }

    template <class T, class RemoteAction = ncclGin_None, class Coop = ncclCoopThread,
              class Descriptor = ncclGin_None>
    WEFT_GPU void putValue(ncclTeam team, int peer, ncclSymPtr<T> dst, T value,
                           RemoteAction remote = ncclGin_None{}, Coop coop = ncclCoopThread{},
                           Descriptor = ncclGin_None{},
                           cuda::thread_scope = cuda::thread_scope_thread,
                           cuda::thread_scope = cuda::thread_scope_device) const
    {
        putValue(team, peer, dst.window, dst.offset, value, remote, coop);
    }

    template <class RemoteAction, class Coop = ncclCoopThread, class Descriptor = ncclGin_None>
    WEFT_GPU void signal(ncclTeam team, int peer, RemoteAction remote, Coop coop = ncclCoopThread{},
                         Descriptor = ncclGin_None{},
                         cuda::thread_scope = cuda::thread_scope_thread,
                         cuda::thread_scope = cuda::thread_scope_device) const
    {
        send(coop, team, peer, nullptr, 0, nullptr, 0, remote);
    }

    /* Until the puts so far are delivered even if this process ends. */
    template <class Coop>
    WEFT_GPU void flush(Coop coop, cuda::memory_order = cuda::memory_order_acquire) const
    {
        coop.sync();
        if (!is_networked())
            return;
        if (weft::is_in_first_warp(coop))
            weft::afar(weft::settle)(state(), weft::lanes_of(coop), 0, comm.nRanks, 1);
        coop.sync();
    }

    WEFT_GPU uint64_t readCounter(ncclGinCounter_t counter, int bits = 56,
                                  cuda::memory_order order = cuda::memory_order_acquire) const
    {
        return has_counter(counter) ? weft::low_bits(weft::load(counter_at(counter), order), bits)
                                    : 0;
    }

    template <class Coop>
    WEFT_GPU void waitCounter(Coop coop, ncclGinCounter_t counter, uint64_t least, int bits = 56,
                              cuda::memory_order order = cuda::memory_order_acquire) const
    {
        if (has_counter(counter))
            await(coop, WEFT_WAIT_COUNTER, counter, comm.rank, [&] {
                return weft::has_reached(weft::load(counter_at(counter), order), least, bits);
            });
    }

    WEFT_GPU void resetCounter(ncclGinCounter_t counter) const
    {
        if (has_counter(counter))
            weft_store_relaxed(counter_at(counter), 0);
    }

    WEFT_GPU uint64_t readSignal(ncclGinSignal_t signal, int bits = 64,
                                 cuda::memory_order order = cuda::memory_order_acquire) const
    {
        if (!has_signal(signal))
            return 0;
        if (is_networked()) /* The caller may be polling. */
            weft::afar(weft::land)(state(), { weft::active_lanes() });
        weft::pause();
        return weft::low_bits(value_of(signal, order), bits);
    }

    template <class Coop>
    WEFT_GPU void waitSignal(Coop coop, ncclGinSignal_t signal, uint64_t least, int bits = 64,
                             cuda::memory_order order = cuda::memory_order_acquire) const
    {
        if (has_signal(signal))
            await(coop, WEFT_WAIT_SIGNAL, signal, WEFT_ANY_PEER,
                  [&] { return weft::has_reached(value_of(signal, order), least, bits); });
    }

    /* Its shadow too. */
    WEFT_GPU void resetSignal(ncclGinSignal_t signal) const
    {
        if (!has_signal(signal))
            return;
        uint64_t *word = word_at(signal_word(signal));
        weft_store_relaxed(word, 0 - sum_of_totals(word, cuda::memory_order_relaxed));
        *getSignalShadowPtr(signal) = 0;
    }

    /* A shadow is a word for the program, to keep what it expects of a signal. */
    WEFT_GPU uint64_t *getSignalShadowPtr(ncclGinSignal_t signal) const
    {
        return comm.ginSignalShadows + contextId * comm.ginSignalCount + signal;
    }

    WEFT_GPU void increaseSignalShadow(ncclGinSignal_t signal, uint64_t delta) const
    {
        if (has_signal(signal))
            weft_publish_sum(getSignalShadowPtr(signal), delta);
    }

    template <class Coop>
    WEFT_GPU void waitSignalMeetShadow(Coop coop, ncclGinSignal_t signal, int bits = 64,
                                       cuda::memory_order order = cuda::memory_order_acquire) const
    {
        if (has_signal(signal))
            await(coop, WEFT_WAIT_SIGNAL, signal, WEFT_ANY_PEER, [&] {
                return weft::has_reached(value_of(signal, order),
                                         weft_load_relaxed(getSignalShadowPtr(signal)), bits);
            });
    }

    /* Until the signal is `leastDelta` ahead of its shadow, which then catches up. All threads get
     * the shadow as it was, and how far it has moved. */
    template <class Coop, class Uint>
    WEFT_GPU void
    waitSignalFollowShadow(Coop coop, ncclGinSignal_t signal, Uint leastDelta, Uint *before,
                           Uint *delta, int bits = 64,
                           cuda::memory_order order = cuda::memory_order_acquire) const
    {
        weft::Pair seen = {};
        if (has_signal(signal))
            await(coop, WEFT_WAIT_SIGNAL, signal, WEFT_ANY_PEER, [&] {
                uint64_t *shadow = getSignalShadowPtr(signal);
                seen = { weft_load_relaxed(shadow), value_of(signal, order) };
                if (!weft::has_reached(seen.high, seen.low + leastDelta, bits))
                    return false;
                weft_store_relaxed(shadow, seen.high);
                return true;
            });
        seen = ncclCoopBcast(coop, seen, 0, false);
        *before = (Uint)weft::low_bits(seen.low, bits);
        *delta = (Uint)weft::low_bits(seen.high - seen.low, bits);
    }

  private:
    template <class> friend class ncclGinBarrierSession;

    /* Chosen without an index, which would copy the communicator out of the kernel's arguments. */
    template <class T> WEFT_GPU T of_context(const T (&all)[NCCL_GIN_MAX_CONTEXTS]) const
    {
        return contextId < 2 ? (contextId == 0 ? all[0] : all[1])
                             : (contextId == 2 ? all[2] : all[3]);
    }

    WEFT_GPU weft_state *state() const
    {
        return of_context(comm.ginHandles);
    }

    WEFT_GPU bool is_networked() const
    {
        return of_context(comm.ginTypes) != WEFT_GIN_MAPPED;
    }

    WEFT_GPU decltype(weft::land) *lander() const
    {
        return is_networked() ? weft::afar(weft::land) : nullptr;
    }

    WEFT_GPU bool has_signal(ncclGinSignal_t signal) const
    {
        return weft::check_index(state(), WEFT_BAD_SIGNAL, signal, comm.ginSignalCount);
    }

    WEFT_GPU bool has_counter(ncclGinCounter_t counter) const
    {
        return weft::check_index(state(), WEFT_BAD_COUNTER, counter, comm.ginCounterCount);
    }

    WEFT_GPU uint64_t *word_at(uint32_t word) const
    {
        return (uint64_t *)ncclGetResourceBufferLocalPointer(comm, 0) + word;
    }

    /* Of the resource window of a rank, or NULL if that is on another host. */
    WEFT_GPU uint64_t *words_of(int rank) const
    {
        return (uint64_t *)weft::constant(weft::extents_of(comm.resourceWindow)[rank].start);
    }

    WEFT_GPU uint32_t signal_word(ncclGinSignal_t signal) const
    {
        return comm.ginSignalBase +
               (contextId * comm.ginSignalCount + signal) * WEFT_SIGNAL_WORDS(comm.ginSenders);
    }

    WEFT_GPU uint64_t *counter_at(ncclGinCounter_t counter) const
    {
        return word_at(comm.ginCounterBase + contextId * comm.ginCounterCount + counter);
    }

    WEFT_GPU uint64_t sum_of_totals(const uint64_t *word, cuda::memory_order order) const
    {
        uint64_t sum = 0;
#pragma unroll 1
        for (uint32_t sender = 0; sender < comm.ginSenders; sender++)
            sum += weft::load(word + 1 + sender, order);
        return sum;
    }

    WEFT_GPU uint64_t value_of(ncclGinSignal_t signal, cuda::memory_order order) const
    {
        const uint64_t *word = word_at(signal_word(signal));
        return weft::load(word, order) + sum_of_totals(word, order);
    }

    WEFT_GPU bool holds(ncclWindow_t window, weft_mistake_kind side, int rank, size_t offset,
                        size_t bytes) const
    {
        if (!window || weft::constant(window->state) != weft::state_of(comm)) {
            weft::report(state(), WEFT_BAD_WINDOW, (uintptr_t)window, 0);
            return false;
        }
        const uint64_t size = weft::constant(weft::extents_of(window)[rank].bytes);
        if (offset <= size && bytes <= size - offset)
            return true;
        weft::report(state(), side, offset, size, bytes, window->start, rank);
        return false;
    }

    /* Only the set's first thread calls done(). */
    template <class Coop, class Done>
    WEFT_GPU void await(Coop coop, weft_wait_kind kind, uint32_t index, int peer, Done done) const
    {
        coop.sync();
        if (weft::is_in_first_warp(coop))
            weft::wait_landing(state(), weft::lanes_of(coop), lander(), kind, index, [&] {
                return coop.thread_rank() > 0 || done() ? weft::NOBODY : peer;
            });
        coop.sync();
    }

    /* After the stores that this thread has made or synchronised with. */
    WEFT_GPU void add_to_mapped(int rank, uint64_t *words, weft::Sum sum) const
    {
        const uint32_t word = signal_word(sum.index);
        if (!comm.ginSenders) {
            weft_publish_begin();
            weft_publish_sum(words + word, sum.addend);
            return;
        }
        const int64_t apart = ((char *)words - (char *)word_at(0)) >> 32;
        const int place = comm.ginPlace + (int)apart / (int)comm.resourceWindow_inlined.stride4G;
        weft::send_total(&state()->links[rank], word_at(word + 1 + comm.ginSenders + place),
                         words + word + 1 + comm.ginPlace, sum.addend);
    }

    template <class Coop>
    WEFT_GPU void send(Coop coop, ncclTeam team, int peer, ncclWindow_t window, size_t offset,
                       const char *from, size_t bytes, weft::Sum sum) const
    {
        const int rank = ncclTeamRankToWorld(comm, team, peer);
        if (!weft::check_index(state(), WEFT_BAD_PEER, peer, team.nRanks) ||
            !weft::check_index(state(), WEFT_BAD_PEER, rank, comm.nRanks) ||
            (sum.wanted && !has_signal(sum.index)))
            return;
        uint64_t *words = words_of(rank);
        if (bytes && !holds(window, WEFT_BAD_TARGET, rank, offset, bytes))
            return;
        char *to = bytes ? weft::constant(weft::extents_of(window)[rank].start) : nullptr;
        if (words && bytes && !to)
            return weft::report(state(), WEFT_UNMAPPED, offset, 0, bytes, window->start, rank);
        coop.sync();
        if (words && ncclCoopWithinWarp(coop) && weft::needs_help(weft::lanes_of(coop), bytes)) {
            weft::afar(weft::move)(state(), weft::lanes_of(coop), to + offset, from, bytes);
        } else if (words) {
            if (bytes)
                weft::copy(to + offset, from, bytes, coop.thread_rank(), coop.size());
        } else if (weft::is_in_first_warp(coop) && (bytes || sum.wanted)) {
            weft_parcel parcel = {};
            parcel.offset = offset;
            parcel.window = bytes ? weft::constant(window->id) : 0;
            parcel.signal_window = sum.wanted ? comm.resourceWindow_inlined.id : 0;
            parcel.signal_word = signal_word(sum.index);
            parcel.addend = sum.addend;
            weft::afar(weft::post)(state(), weft::lanes_of(coop), rank, &parcel, from, bytes);
        }
        coop.sync();
        if (words && sum.wanted) {
            if (coop.thread_rank() == 0)
                add_to_mapped(rank, words, sum);
            coop.sync();
        }
    }
};

#define NCCL_GIN_BACKEND_MASK_ALL (~0u)
using ncclGin = ncclGin_BackendMask<NCCL_GIN_BACKEND_MASK_ALL>;
