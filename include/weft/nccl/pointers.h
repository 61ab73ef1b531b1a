/* weft/nccl/pointers.h: addresses in windows. The getters check nothing, so they cost nothing. */
#pragma once
#include <weft/nccl/teams.h>

#ifdef WEFT_GPU
#include <weft/device/wait.h>

namespace weft
{

/* The stride is a multiple of 4 GiB, so a rank changes only the upper half of an address. The sum
 * is of integers: with a pointer in it, an unrolled loop takes up to thrice the registers. */
WEFT_GPU void *flat_address(char *base, uint32_t stride_4g, int lsa_rank, size_t offset)
{
    return (char *)((uintptr_t)base + ((uint64_t)(stride_4g * (uint32_t)lsa_rank) << 32)) + offset;
}

WEFT_GPU weft_state *state_of(const ncclDevComm &comm)
{
    return comm.resourceWindow_inlined.state;
}

} // namespace weft

WEFT_GPU void *ncclGetLsaPointer(ncclWindow_t window, size_t offset, int lsaPeer)
{
    return weft::flat_address(weft::constant(window->lsaFlatBase), weft::constant(window->stride4G),
                              lsaPeer, offset);
}

WEFT_GPU void *ncclGetLocalPointer(ncclWindow_t window, size_t offset)
{
    return weft::constant(window->local) + offset;
}

/* In these two the peer must be in the LSA team. */
WEFT_GPU void *ncclGetPeerPointer(ncclWindow_t window, size_t offset, int worldPeer)
{
    return ncclGetLsaPointer(window, offset,
                             weft::constant(window->lsaRank) + worldPeer -
                                 weft::constant(window->worldRank));
}

WEFT_GPU void *ncclGetPeerPointer(ncclWindow_t window, size_t offset, ncclTeam team, int peer)
{
    return ncclGetLsaPointer(window, offset,
                             weft::constant(window->lsaRank) + weft_team_distance(team, peer));
}

WEFT_GPU void *ncclGetMultimemPointer(ncclWindow_t window, size_t offset,
                                      ncclMultimemHandle multimem)
{
    return (char *)multimem.mcBasePtr + (size_t)weft::constant(window->mcOffset4K) * 4096 + offset;
}

WEFT_GPU void *ncclGetLsaMultimemPointer(ncclWindow_t window, size_t offset,
                                         const ncclDevComm &comm)
{
    return ncclGetMultimemPointer(window, offset, comm.lsaMultimem);
}

WEFT_GPU void *ncclGetResourceBufferLsaPointer(const ncclDevComm &comm,
                                               ncclDevResourceHandle handle, int lsaPeer)
{
    const ncclWindow_vidmem &window = comm.resourceWindow_inlined;
    return weft::flat_address(window.lsaFlatBase, window.stride4G, lsaPeer,
                              ncclGetResourceBufferOffset(handle));
}

WEFT_GPU void *ncclGetResourceBufferLocalPointer(const ncclDevComm &comm,
                                                 ncclDevResourceHandle handle)
{
    return ncclGetResourceBufferLsaPointer(comm, handle, comm.lsaRank);
}

WEFT_GPU void *ncclGetResourceBufferPeerPointer(const ncclDevComm &comm,
                                                ncclDevResourceHandle handle, ncclTeam team,
                                                int peer)
{
    return ncclGetResourceBufferLsaPointer(comm, handle, ncclTeamRankToLsa(comm, team, peer));
}

WEFT_GPU void *ncclGetResourceBufferMultimemPointer(const ncclDevComm &comm,
                                                    ncclDevResourceHandle handle,
                                                    ncclMultimemHandle multimem)
{
    return (char *)multimem.mcBasePtr + (size_t)comm.resourceWindow_inlined.mcOffset4K * 4096 +
           ncclGetResourceBufferOffset(handle);
}

WEFT_GPU void *ncclGetResourceBufferLsaMultimemPointer(const ncclDevComm &comm,
                                                       ncclDevResourceHandle handle)
{
    return ncclGetResourceBufferMultimemPointer(comm, handle, comm.lsaMultimem);
}

/* The window that holds an address of this rank. One that is in none fails the communicator. */
template <class Coop>
WEFT_GPU ncclWindow_t ncclFindWindow(Coop, const ncclDevComm &comm, const void *pointer)
{
    for (const ncclDevCommWindowTable *table = comm.windowTable; table; table = table->next)
        for (const auto &entry : table->entries)
            if ((uintptr_t)pointer - entry.base < entry.size)
                return entry.window;
    weft::report(weft::state_of(comm), WEFT_BAD_ADDRESS, (uintptr_t)pointer, 0);
    return nullptr;
}

#endif

/* A place in a window, which means the same on every rank. */
template <class T> struct ncclSymPtr {
    using ElementType = T;
    ncclWindow_t window;
    size_t offset;

    WEFT_ANYWHERE constexpr ncclSymPtr(ncclWindow_t in = nullptr, size_t at = 0)
        : window(in), offset(at)
    {
    }

    template <class U> WEFT_ANYWHERE operator ncclSymPtr<U>() const
    {
        return { window, offset };
    }

    template <class Int> WEFT_ANYWHERE ncclSymPtr &operator+=(Int count)
    {
        offset += (size_t)count * sizeof(T);
        return *this;
    }

    template <class Int> WEFT_ANYWHERE ncclSymPtr &operator-=(Int count)
    {
        offset -= (size_t)count * sizeof(T);
        return *this;
    }

#ifdef WEFT_GPU
    WEFT_GPU T *localPtr() const
    {
        return (T *)ncclGetLocalPointer(window, offset);
    }

    WEFT_GPU T *lsaPtr(int lsaPeer) const
    {
        return (T *)ncclGetLsaPointer(window, offset, lsaPeer);
    }

    WEFT_GPU T *peerPtr(int worldPeer) const
    {
        return (T *)ncclGetPeerPointer(window, offset, worldPeer);
    }

    WEFT_GPU T *peerPtr(ncclTeam team, int peer) const
    {
        return (T *)ncclGetPeerPointer(window, offset, team, peer);
    }

    WEFT_GPU T *multimemPtr(ncclMultimemHandle multimem) const
    {
        return (T *)ncclGetMultimemPointer(window, offset, multimem);
    }

    WEFT_GPU T *lsaMultimemPtr(const ncclDevComm &comm) const
    {
        return (T *)ncclGetLsaMultimemPointer(window, offset, comm);
    }
#endif
};

template <class T, class Int> WEFT_ANYWHERE ncclSymPtr<T> operator+(ncclSymPtr<T> at, Int count)
{
    return at += count;
}

template <class T, class Int> WEFT_ANYWHERE ncclSymPtr<T> operator-(ncclSymPtr<T> at, Int count)
{
    return at -= count;
}

template <class T> WEFT_ANYWHERE ptrdiff_t operator-(ncclSymPtr<T> a, ncclSymPtr<T> b)
{
    return (ptrdiff_t)(a.offset - b.offset) / (ptrdiff_t)sizeof(T);
}

template <class T> WEFT_ANYWHERE bool operator==(ncclSymPtr<T> a, ncclSymPtr<T> b)
{
    return a.window == b.window && a.offset == b.offset;
}

template <class T> WEFT_ANYWHERE bool operator!=(ncclSymPtr<T> a, ncclSymPtr<T> b)
{
    return !(a == b);
}

#ifdef WEFT_GPU
WEFT_GPU ncclSymPtr<char> ncclGetResourceBuffer(const ncclDevComm &comm,
                                                ncclDevResourceHandle handle)
{
    return { comm.resourceWindow, ncclGetResourceBufferOffset(handle) };
}
#endif
