/* weft/nccl/lsa_barrier.h: barriers among ranks that reach each other's memory. */
#pragma once
#include <cuda/atomic>
#include <weft/nccl/coop.h>
#include <weft/nccl/pointers.h>

namespace weft
{

WEFT_GPU bool releases(cuda::memory_order order)
{
    return order == cuda::memory_order_release || order == cuda::memory_order_acq_rel ||
           order == cuda::memory_order_seq_cst;
}

WEFT_GPU bool acquires(cuda::memory_order order)
{
    return order != cuda::memory_order_relaxed && order != cuda::memory_order_release;
}

} // namespace weft

/* Each set of threads that runs at one time needs an index of its own.
 *
 * The buffer has four arrays of 32-bit words, each with an entry for every barrier: the epochs with
 * and without multimem, the count of arrivals with it, and every rank's epoch without. */
template <class Coop> class ncclLsaBarrierSession
{
  public:
    WEFT_GPU ncclLsaBarrierSession(Coop set, const ncclDevComm &devComm, ncclTeam members,
                                   ncclLsaBarrierHandle barriers, uint32_t number,
                                   bool multimem = false, ncclMultimemHandle mmHandle = {})
        : coop(set), comm(devComm), team(members), handle(barriers), index(number),
          multicast(WEFT_HAS_MULTIMEM && multimem ? mmHandle : ncclMultimemHandle{})
    {
        if (team.nRanks &&
            !weft::check_index(weft::state_of(comm), WEFT_BAD_LSA_BARRIER, index, handle.nBarriers))
            team.nRanks = 0;
        epoch = team.nRanks ? *saved_epoch() : 0;
        if (!multicast.mcBasePtr && coop.thread_rank() < team.nRanks - 1) {
            outbox = words_of(other(coop.thread_rank())) + epoch_at(team.rank);
            inbox = words_of(team.rank) + epoch_at(other(coop.thread_rank()));
        }
    }

    WEFT_GPU ncclLsaBarrierSession(Coop set, const ncclDevComm &devComm, ncclTeamTagLsa,
                                   uint32_t number, bool multimem = false)
        : ncclLsaBarrierSession(set, devComm, ncclTeamLsa(devComm), devComm.lsaBarrier, number,
                                multimem, devComm.lsaMultimem)
    {
    }

    ncclLsaBarrierSession(const ncclLsaBarrierSession &) = delete;

    WEFT_GPU ~ncclLsaBarrierSession()
    {
        if (coop.thread_rank() == 0 && team.nRanks)
            *saved_epoch() = epoch;
        coop.sync();
    }

    WEFT_GPU void arrive(Coop, cuda::memory_order order)
    {
        if (multicast.mcBasePtr && weft::releases(order))
            weft::fence_aliases();
        coop.sync();
        if (outbox) {
            weft::store_word(outbox, epoch + 1, weft::releases(order));
#pragma unroll 1
            for (int i = coop.thread_rank() + coop.size(); i < team.nRanks - 1; i += coop.size())
                weft::store_word(words_of(other(i)) + epoch_at(team.rank), epoch + 1,
                                 weft::releases(order));
        } else if (multicast.mcBasePtr && coop.thread_rank() == 0 && team.nRanks) {
            if (weft::releases(order))
                weft_publish_begin();
            weft::multimem_increment((uint32_t *)ncclGetResourceBufferMultimemPointer(
                                         comm, handle.bufHandle, multicast) +
                                     arrivals_at());
        }
    }

    WEFT_GPU void wait(Coop, cuda::memory_order order)
    {
        epoch += multicast.mcBasePtr ? team.nRanks : 1;
        const bool has_more = coop.thread_rank() + coop.size() < team.nRanks - 1;
        if (outbox && (has_more || !weft::comes_soon([&] { return has_come(inbox, order); }))) {
            const uint32_t *word = inbox;
#pragma unroll 1
            for (int i = coop.thread_rank();; word = words_of(team.rank) + epoch_at(other(i))) {
                await(word, ncclTeamRankToWorld(comm, team, other(i)), order);
                if ((i += coop.size()) >= team.nRanks - 1)
                    break;
            }
        } else if (multicast.mcBasePtr && coop.thread_rank() == 0 && team.nRanks) {
            await(words_of(team.rank) + arrivals_at(), WEFT_ANY_PEER, order);
        }
        coop.sync();
        if (multicast.mcBasePtr && weft::acquires(order))
            weft::fence_aliases();
    }

    WEFT_GPU void sync(Coop set, cuda::memory_order order)
    {
        arrive(set, order);
        wait(set, order);
    }

  private:
    /* Numbers the members without this one. */
    WEFT_GPU int other(int i) const
    {
        return i + (i >= team.rank);
    }

    WEFT_GPU uint32_t *words_of(int peer) const
    {
        return (uint32_t *)ncclGetResourceBufferPeerPointer(comm, handle.bufHandle, team, peer);
    }

    WEFT_GPU uint32_t *saved_epoch() const
    {
        return words_of(team.rank) + (multicast.mcBasePtr ? 0 : handle.nBarriers) + index;
    }

    WEFT_GPU uint32_t arrivals_at() const
    {
        return 2 * handle.nBarriers + index;
    }

    WEFT_GPU uint32_t epoch_at(int peer) const
    {
        return 3 * handle.nBarriers + index * team.nRanks + peer;
    }

    WEFT_GPU bool has_come(const uint32_t *word, cuda::memory_order order) const
    {
        return (int32_t)(weft::load_word(word, weft::acquires(order)) - epoch) >= 0;
    }

    WEFT_GPU void await(const uint32_t *word, int world_peer, cuda::memory_order order) const
    {
        weft::Wait patience;
        while (!has_come(word, order) &&
               patience.goes_on(weft::state_of(comm), WEFT_WAIT_LSA_BARRIER, index, world_peer)) {
        }
    }

    Coop coop;
    const ncclDevComm &comm;
    ncclTeam team; /* of no ranks if it is not in use, or after a mistake */
    ncclLsaBarrierHandle handle;
    uint32_t index;
    ncclMultimemHandle multicast;
    uint32_t epoch;
    uint32_t *outbox = nullptr, *inbox = nullptr; /* of this thread's first peer, if it has one */
};
