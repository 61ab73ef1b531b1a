/* weft/nccl/gin.h: puts and signals from a kernel, to any rank. docs/device-api.md has the rules.
 */
#pragma once
#include <weft/nccl/gin_context.h>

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

WEFT_GPU Sum signal_of(ncclGin_None)
{
    return {};
}

WEFT_GPU Sum signal_of(ncclGin_SignalInc action)
{
    return { true, action.signal, 1 };
}

WEFT_GPU Sum signal_of(ncclGin_SignalAdd action)
{
    return { true, action.signal, action.value };
}

WEFT_GPU Sum counter_of(ncclGin_None)
{
    return {};
}

WEFT_GPU Sum counter_of(ncclGin_CounterInc action)
{
    return { true, action.counter, 1 };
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

    /* All threads of the set pass the same. The source may be used again on return. It needs no
     * more release than a barrier of the threads that wrote it gives, so the two scopes have no
     * effect. */
    template <class RemoteAction = ncclGin_None, class LocalAction = ncclGin_None,
              class Coop = ncclCoopThread, class Descriptor = ncclGin_None>
    WEFT_GPU void put(ncclTeam team, int peer, ncclWindow_t dstWindow, size_t dstOffset,
                      ncclWindow_t srcWindow, size_t srcOffset, size_t bytes,
                      RemoteAction remote = ncclGin_None{}, LocalAction local = ncclGin_None{},
                      Coop coop = ncclCoopThread{}, Descriptor = ncclGin_None{},
                      cuda::thread_scope = cuda::thread_scope_thread,
                      cuda::thread_scope = cuda::thread_scope_device) const
    {
        send(coop, { team, peer, dstWindow, dstOffset, srcWindow, srcOffset, bytes, nullptr,
                     weft::signal_of(remote), weft::counter_of(local) });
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
            send(ncclCoopThread(), { team,
                                     peer,
                                     dstWindow,
                                     dstOffset,
                                     nullptr,
                                     0,
                                     sizeof(T),
                                     (const char *)words.at,
                                     weft::signal_of(remote),
                                     {} });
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
        weft::Route route; /* The last put's stays. */
        context().send(
            coop, route,
            { team, peer, nullptr, 0, nullptr, 0, 0, nullptr, weft::signal_of(remote), {} });
    }

    /* Until the puts so far are delivered even if this process ends. */
    template <class Coop>
    WEFT_GPU void flush(Coop coop, cuda::memory_order = cuda::memory_order_acquire) const
    {
        coop.sync();
        if (!context().is_networked())
            return;
        if (weft::is_in_first_warp(coop))
            WEFT_AFAR(weft::settle)(context().state(), weft::lanes_of(coop), 0, comm.nRanks, 1);
        coop.sync();
    }

    WEFT_GPU uint64_t readCounter(ncclGinCounter_t counter, int bits = 56,
                                  cuda::memory_order order = cuda::memory_order_acquire) const
    {
        return context().has_counter(counter)
                   ? weft::low_bits(weft::load(context().counter_at(counter), order), bits)
                   : 0;
    }

    template <class Coop>
    WEFT_GPU void waitCounter(Coop coop, ncclGinCounter_t counter, uint64_t least, int bits = 56,
                              cuda::memory_order order = cuda::memory_order_acquire) const
    {
        if (context().has_counter(counter))
            context().await(coop, WEFT_WAIT_COUNTER, counter, [&] {
                return weft::has_reached(weft::load(context().counter_at(counter), order), least,
                                         bits);
            });
    }

    WEFT_GPU void resetCounter(ncclGinCounter_t counter) const
    {
        if (context().has_counter(counter))
            weft_store_relaxed(context().counter_at(counter), 0);
    }

    WEFT_GPU uint64_t readSignal(ncclGinSignal_t signal, int bits = 64,
                                 cuda::memory_order order = cuda::memory_order_acquire) const
    {
        if (!context().has_signal(signal))
            return 0;
        if (context().is_networked()) /* The caller may be polling. */
            WEFT_AFAR(weft::land)(context().state(), weft::alone(), true);
        weft::pause();
        return weft::low_bits(context().value_of(signal, order), bits);
    }

    template <class Coop>
    WEFT_GPU void waitSignal(Coop coop, ncclGinSignal_t signal, uint64_t least, int bits = 64,
                             cuda::memory_order order = cuda::memory_order_acquire) const
    {
        if (context().has_signal(signal))
            context().await_signal(coop, signal, order, [&](uint64_t value) {
                return weft::has_reached(value, least, bits);
            });
    }

    /* Its shadow too. */
    WEFT_GPU void resetSignal(ncclGinSignal_t signal) const
    {
        if (!context().has_signal(signal))
            return;
        uint64_t *word = context().word_at(context().signal_word(signal));
        weft_store_relaxed(word, 0 - context().sum_of_totals(word, cuda::memory_order_relaxed));
        *getSignalShadowPtr(signal) = 0;
    }

    /* A shadow is a word for the program, to keep what it expects of a signal. */
    WEFT_GPU uint64_t *getSignalShadowPtr(ncclGinSignal_t signal) const
    {
        return comm.ginSignalShadows + contextId * comm.ginSignalCount + signal;
    }

    WEFT_GPU void increaseSignalShadow(ncclGinSignal_t signal, uint64_t delta) const
    {
        if (context().has_signal(signal))
            weft_publish_sum(getSignalShadowPtr(signal), delta);
    }

    template <class Coop>
    WEFT_GPU void waitSignalMeetShadow(Coop coop, ncclGinSignal_t signal, int bits = 64,
                                       cuda::memory_order order = cuda::memory_order_acquire) const
    {
        if (context().has_signal(signal))
            context().await(coop, WEFT_WAIT_SIGNAL, signal, [&] {
                return weft::has_reached(context().value_of(signal, order),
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
        if (context().has_signal(signal))
            context().await(coop, WEFT_WAIT_SIGNAL, signal, [&] {
                uint64_t *shadow = getSignalShadowPtr(signal);
                seen = { weft_load_relaxed(shadow), context().value_of(signal, order) };
                if (!weft::has_reached(seen.high, seen.low + leastDelta, bits))
                    return false;
                weft_store_relaxed(shadow, seen.high);
                return true;
            });
        seen = ncclCoopBcast(coop, seen, 0, false);
        *before = (Uint)weft::low_bits(seen.low, bits);
        *delta = (Uint)weft::low_bits(seen.high - seen.low, bits);
    }

    WEFT_GPU weft::Context context() const
    {
        return { comm, contextId };
    }

  private:
    /* Threads may share this object, and then it remembers nothing. */
    template <class Coop> WEFT_GPU void send(Coop coop, const weft::Put &put) const
    {
        weft::Route route = weft::is_private(this) ? last : weft::Route();
        context().send(coop, route, put);
        if (weft::is_private(this))
            last = route;
    }

    mutable weft::Route last;
};

#define NCCL_GIN_BACKEND_MASK_ALL (~0u)
using ncclGin = ncclGin_BackendMask<NCCL_GIN_BACKEND_MASK_ALL>;
