/* weft/nccl/gin_barrier.h: barriers across hosts, alone and behind an LSA barrier. */
#pragma once
#include <weft/nccl/gin.h>

enum class ncclGinFenceLevel { Relaxed };

/* Each set of threads that runs at one time needs an index of its own.
 *
 * A barrier has a word for each rank of the team, with the count of its arrivals. So a wait knows
 * whom it lacks, and this rank's own word is the epoch. */
template <class Coop> class ncclGinBarrierSession
{
  public:
    WEFT_GPU ncclGinBarrierSession(Coop set, ncclGin context, ncclTeam members,
                                   ncclGinBarrierHandle handle, uint32_t number)
        : coop(set), gin(context), team(members), index(number),
          first_word(handle.bufHandle * (WEFT_RESOURCE_UNIT / 8) + number * members.nRanks)
    {
        if (team.nRanks &&
            !weft::check_index(gin.state(), WEFT_BAD_GIN_BARRIER, index, handle.nBarriers))
            team.nRanks = 0;
        epoch = team.nRanks ? *gin.word_at(first_word + team.rank) : 0;
    }

    WEFT_GPU ncclGinBarrierSession(Coop set, ncclGin context, ncclTeamTagRail, uint32_t number)
        : ncclGinBarrierSession(set, context, ncclTeamRail(context.comm),
                                context.comm.railGinBarrier, number)
    {
    }

    ncclGinBarrierSession(const ncclGinBarrierSession &) = delete;

    WEFT_GPU ~ncclGinBarrierSession()
    {
        if (coop.thread_rank() == 0 && team.nRanks)
            *gin.word_at(first_word + team.rank) = epoch;
        coop.sync();
    }

    WEFT_GPU void sync(Coop, cuda::memory_order, ncclGinFenceLevel)
    {
        epoch++;
        coop.sync();
        if (team.nRanks < 2)
            return;
        if (weft::is_in_first_warp(coop))
            meet(weft::lanes_of(coop));
        coop.sync();
    }

  private:
    WEFT_GPU void tell(int rank) const
    {
        if (uint64_t *words = gin.words_of(rank))
            return weft_store_release(words + first_word + team.rank, epoch);
        weft_parcel parcel = {};
        parcel.signal_window = gin.comm.resourceWindow_inlined.id;
        parcel.signal_word = first_word + team.rank;
        parcel.addend = 1;
        weft::afar(weft::post)(gin.state(), weft::lanes_of(ncclCoopThread()), rank, &parcel,
                               nullptr, 0);
    }

    /* It ends with its own words settled, so that the process may end while peers still wait. */
    WEFT_GPU void meet(weft::Lanes lanes) const
    {
#pragma unroll 1
        for (int peer = lanes.rank(); peer < team.nRanks; peer += lanes.size())
            if (peer != team.rank)
                tell(ncclTeamRankToWorld(gin.comm, team, peer));
        int peer = lanes.rank();
        const auto missing = [&] {
            for (; peer < team.nRanks; peer += lanes.size())
                if (peer != team.rank && weft_load_acquire(gin.word_at(first_word + peer)) < epoch)
                    return ncclTeamRankToWorld(gin.comm, team, peer);
            return weft::NOBODY;
        };
        lanes.sync();
        if (weft::wait_landing(gin.state(), lanes, gin.lander(), WEFT_WAIT_GIN_BARRIER, index,
                               missing) &&
            gin.is_networked())
            weft::afar(weft::settle)(gin.state(), lanes, ncclTeamRankToWorld(gin.comm, team, 0),
                                     team.nRanks, team.stride);
    }

    Coop coop;
    ncclGin gin;
    ncclTeam team; /* of no ranks if it is not in use, or after a mistake */
    uint32_t index, first_word;
    uint64_t epoch;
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
