/* weft/nccl/coop.h: sets of threads, all of which make a call together. */
#pragma once
#include <string.h>
#include <weft/device/lanes.h>

/* An aligned part of a warp. */
template <int Threads> struct ncclCoopTile {
    static_assert(Threads > 0 && Threads <= 32 && !(Threads & (Threads - 1)), "1, 2, 4, ... 32");

    WEFT_GPU int thread_rank() const
    {
        return (int)(weft::lane_index() % Threads);
    }

    WEFT_GPU constexpr int size() const
    {
        return Threads;
    }

    WEFT_GPU constexpr int num_threads() const
    {
        return Threads;
    }

    WEFT_GPU uint32_t laneMask() const
    {
        return ~0u >> (32 - Threads) << (weft::lane_index() - thread_rank());
    }

    WEFT_GPU void sync() const
    {
        if (Threads > 1)
            weft::sync_lanes(laneMask());
    }
};

typedef ncclCoopTile<1> ncclCoopThread;
typedef ncclCoopTile<32> ncclCoopWarp;

/* Any lanes of a warp. */
struct ncclCoopLanes {
    uint32_t lmask;

    WEFT_GPU constexpr ncclCoopLanes(uint32_t mask = ~0u) : lmask(mask)
    {
    }

    WEFT_GPU int thread_rank() const
    {
        return weft::Lanes{ lmask }.rank();
    }

    WEFT_GPU int size() const
    {
        return weft::count_bits(lmask);
    }

    WEFT_GPU int num_threads() const
    {
        return size();
    }

    WEFT_GPU void sync() const
    {
        weft::sync_lanes(lmask);
    }
};

/* Consecutive warps. Spans that exist at one time have different ids, from 0 to 14. */
struct ncclCoopWarpSpan {
    uint32_t warp0 : 8, nWarps : 8, id : 8;

    WEFT_GPU constexpr ncclCoopWarpSpan(int first, int count, int name)
        : warp0(first), nWarps(count), id(name)
    {
    }

    WEFT_GPU int thread_rank() const
    {
        return (int)(weft::thread_index() - 32 * warp0);
    }

    WEFT_GPU int size() const
    {
        return 32 * nWarps;
    }

    WEFT_GPU int num_threads() const
    {
        return size();
    }

    WEFT_GPU void sync() const
    {
        weft::sync_warps(1 + id, size()); /* Barrier 0 is the block's. */
    }
};

struct ncclCoopCta {
    WEFT_GPU int thread_rank() const
    {
        return (int)weft::thread_index();
    }

    WEFT_GPU int size() const
    {
        return (int)weft::thread_count();
    }

    WEFT_GPU int num_threads() const
    {
        return size();
    }

    WEFT_GPU void sync() const
    {
        weft::sync_block();
    }
};

/* The set's lanes in the caller's warp. */
template <int Threads> WEFT_GPU uint32_t ncclCoopGetLaneMask(ncclCoopTile<Threads> coop)
{
    return coop.laneMask();
}

WEFT_GPU uint32_t ncclCoopGetLaneMask(ncclCoopLanes coop)
{
    return coop.lmask;
}

template <class Coop> WEFT_GPU uint32_t ncclCoopGetLaneMask(Coop coop)
{
    const int from_here = coop.size() - (coop.thread_rank() & -32);
    return from_here < 32 ? (1u << from_here) - 1 : ~0u;
}

/* These two say what the type alone shows. */
template <int Threads> WEFT_GPU constexpr bool ncclCoopIsThread(ncclCoopTile<Threads>)
{
    return Threads == 1;
}

template <class Coop> WEFT_GPU constexpr bool ncclCoopIsThread(Coop)
{
    return false;
}

template <int Threads> WEFT_GPU constexpr bool ncclCoopWithinWarp(ncclCoopTile<Threads>)
{
    return true;
}

WEFT_GPU constexpr bool ncclCoopWithinWarp(ncclCoopLanes)
{
    return true;
}

template <class Coop> WEFT_GPU constexpr bool ncclCoopWithinWarp(Coop)
{
    return false;
}

/* Threads of the caller's warp that are here together; with an argument, those of that set. */
WEFT_GPU ncclCoopLanes ncclCoopCoalesced()
{
    return weft::active_lanes();
}

template <int Threads> WEFT_GPU ncclCoopTile<Threads> ncclCoopCoalesced(ncclCoopTile<Threads> coop)
{
    return coop;
}

WEFT_GPU ncclCoopLanes ncclCoopCoalesced(ncclCoopLanes coop)
{
    return coop;
}

template <class Coop> WEFT_GPU ncclCoopWarp ncclCoopCoalesced(Coop)
{
    return {};
}

namespace weft
{

template <class Coop> WEFT_GPU Lanes lanes_of(Coop coop)
{
    return { ncclCoopGetLaneMask(coop) };
}

/* The first warp of a set does what needs no more threads. */
template <class Coop> WEFT_GPU bool is_in_first_warp(Coop coop)
{
    return coop.thread_rank() < 32;
}

/* A value as whole words. */
template <class T> struct Words {
    static constexpr int COUNT = (sizeof(T) + 7) / 8;
    uint64_t at[COUNT];

    static WEFT_GPU Words of(const T &value)
    {
        Words words = {};
        memcpy(words.at, (const void *)&value, sizeof(T));
        return words;
    }

    WEFT_GPU T value() const
    {
        T result;
        memcpy((void *)&result, at, sizeof(T));
        return result;
    }
};

template <class T> WEFT_GPU T broadcast_in_warp(Lanes lanes, T value, int root)
{
    const int lane = lowest_bit(lanes.where(lanes.rank() == root));
    Words<T> words = Words<T>::of(value);
    for (uint64_t &word : words.at)
        word = lanes.of_lane(lane, word);
    return words.value();
}

template <class Coop, class T>
WEFT_GPU T broadcast_through(Words<T> &shared, Coop coop, T value, int root, bool sync_first)
{
    if (sync_first)
        coop.sync();
    if (coop.thread_rank() == root)
        shared = Words<T>::of(value);
    coop.sync();
    return shared.value();
}

} // namespace weft

/* Gives all the value of thread `root`. `entrySync` may be false if the set has synchronised since
 * its last broadcast. */
template <int Threads, class T>
WEFT_GPU T ncclCoopBcast(ncclCoopTile<Threads> coop, T value, int root, bool = true)
{
    return Threads == 1 ? value : weft::broadcast_in_warp(weft::lanes_of(coop), value, root);
}

template <class T> WEFT_GPU T ncclCoopBcast(ncclCoopLanes coop, T value, int root, bool = true)
{
    return weft::broadcast_in_warp(weft::lanes_of(coop), value, root);
}

template <class T>
WEFT_GPU T ncclCoopBcast(ncclCoopWarpSpan coop, T value, int root, bool entrySync = true)
{
    return weft::broadcast_through(weft::scratch<weft::Words<T>[15]>()[coop.id], coop, value, root,
                                   entrySync);
}

template <class T>
WEFT_GPU T ncclCoopBcast(ncclCoopCta coop, T value, int root, bool entrySync = true)
{
    return weft::broadcast_through(weft::scratch<weft::Words<T>>(), coop, value, root, entrySync);
}
