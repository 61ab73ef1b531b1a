/* weft/nccl/gin_barrier.h: barriers across hosts, alone and behind an LSA barrier. */
#pragma once
#include <weft/nccl/gin.h>

enum class ncclGinFenceLevel { Relaxed };

/* Each set of threads that runs at one time needs an index of its own, or another context.
 *
 * A barrier has two words for each rank of the world: how often that one has arrived here, and how
 * often this one has there. So a wait knows whom it lacks, and any team may use any barrier. */
template <class Coop> class ncclGinBarrierSession
{
  public:
    WEFT_GPU ncclGinBarrierSession(Coop set, ncclGin gin, ncclTeam members,
                                   ncclGinBarrierHandle handle, uint32_t number)
        : coop(set), own(gin.context()), team(members), index(number),
          first_word(handle.bufHandle * (WEFT_RESOURCE_UNIT / 8) +
                     (number * NCCL_GIN_MAX_CONTEXTS + own.id) * 2 * own.comm.nRanks)
    {
        if (team.nRanks &&
            !weft::check_index(own.state(), WEFT_BAD_GIN_BARRIER, index, handle.nBarriers))
            team.nRanks = 0;
    }

    WEFT_GPU ncclGinBarrierSession(Coop set, ncclGin gin, ncclTeamTagRail, uint32_t number)
        : ncclGinBarrierSession(set, gin, ncclTeamRail(gin.comm), gin.comm.railGinBarrier, number)
    {
    }

    ncclGinBarrierSession(const ncclGinBarrierSession &) = delete;

    WEFT_GPU void sync(Coop, cuda::memory_order, ncclGinFenceLevel)
    {
        coop.sync();
        if (team.nRanks < 2)
            return;
        if (weft::is_in_first_warp(coop))
            meet(weft::lanes_of(coop));
        coop.sync();
    }

  private:
    WEFT_GPU uint64_t *told(int rank) const
    {
        return own.word_at(first_word + own.comm.nRanks + rank);
    }

    WEFT_GPU void tell(int rank) const
    {
        const uint64_t count = ++*told(rank);
        if (uint64_t *words = own.words_of(rank))
            return weft_store_release(words + first_word + own.comm.rank, count);
        WEFT_AFAR(weft::post_unit_to_window)
        (own.state(), rank, 0, 0, nullptr, 0, own.comm.resourceWindow_inlined.id,
         first_word + own.comm.rank, 1);
    }

    /* It ends with its own words settled, so that the process may end while peers still wait. */
    WEFT_GPU void meet(weft::Lanes lanes) const
    {
#pragma unroll 1
        for (int peer = lanes.rank(); peer < team.nRanks; peer += lanes.size())
            if (peer != team.rank)
                tell(ncclTeamRankToWorld(own.comm, team, peer));
        int peer = lanes.rank();
        const auto missing = [&] {
            for (; peer < team.nRanks; peer += lanes.size()) {
                const int rank = ncclTeamRankToWorld(own.comm, team, peer);
                if (weft_load_acquire(own.word_at(first_word + rank)) < *told(rank))
                    return rank;
            }
            return weft::NOBODY;
        };
        lanes.sync();
        if (weft::wait_landing(own.state(), lanes, own.is_networked(), WEFT_WAIT_GIN_BARRIER, index,
                               missing) &&
            own.is_networked())
            WEFT_AFAR(weft::settle)
        (own.state(), lanes, ncclTeamRankToWorld(own.comm, team, 0), team.nRanks, team.stride);
    }

    Coop coop;
    weft::Context own;
    ncclTeam team; /* of no ranks if it is not in use, or after a mistake */
    uint32_t index, first_word;
};

/* A barrier of the inner team by loads and stores, and then one of the outer team by GIN. */
template <class Coop> class ncclBarrierSession
{
  public:
    WEFT_GPU ncclBarrierSession(Coop set, ncclTeam innerTeam, ncclTeam outerTeam, ncclGin gin,
                                ncclLsaBarrierHandle innerHandle, ncclGinBarrierHandle outerHandle,
                                uint32_t index, bool multimem = false,
                                ncclMultimemHandle mmHandle = {})
        : inner(set, gin.comm, innerTeam, innerHandle, index, multimem, mmHandle),
          outer(set, gin, outerTeam, outerHandle, index)
    {
    }

    WEFT_GPU ncclBarrierSession(Coop set, ncclTeamTagWorld, ncclGin gin, uint32_t index,
                                bool multimem = false)
        : inner(set, gin.comm, ncclTeamTagLsa(), index, multimem),
          outer(set, gin, ncclTeamTagRail(), index)
    {
    }

    WEFT_GPU ncclBarrierSession(Coop set, ncclTeamTagLsa, const ncclDevComm &comm, uint32_t index,
                                bool multimem = false)
        : inner(set, comm, ncclTeamTagLsa(), index, multimem),
          outer(set, ncclGin(comm, 0), ncclTeam{}, {}, index)
    {
    }

    WEFT_GPU ncclBarrierSession(Coop set, ncclTeamTagRail, ncclGin gin, uint32_t index)
        : inner(set, gin.comm, ncclTeam{}, {}, index), outer(set, gin, ncclTeamTagRail(), index)
    {
    }

    WEFT_GPU ncclLsaBarrierSession<Coop> &lsaBarrier()
    {
        return inner;
    }

    WEFT_GPU ncclGinBarrierSession<Coop> &ginBarrier()
    {
        return outer;
    }

    WEFT_GPU void sync(Coop set, cuda::memory_order order, ncclGinFenceLevel level)
    {
        inner.sync(set, order);
        outer.sync(set, order, level);
    }

  private:
    ncclLsaBarrierSession<Coop> inner;
    ncclGinBarrierSession<Coop> outer;
};
