/* weft/nccl/all_to_all.h: the low-latency all-to-all, whose flags travel inside the data. */
#pragma once
#include <weft/nccl/coop.h>
#include <weft/nccl/pointers.h>

/* In each epoch, every rank must send to every peer and receive from it. That is the credit for the
 * two sets of slots that take turns.
 *
 * A block of the buffer is a cell with the count of epochs, and those two sets. A slot carries 8
 * bytes as two words, each with the epoch's flag in its upper half. */
template <class Coop> class ncclLLA2ASession
{
  public:
    WEFT_GPU ncclLLA2ASession(Coop set, const ncclDevComm &devComm, ncclTeam members,
                              ncclLLA2AHandle slots, uint32_t block, int maxElts,
                              bool multimem = false, ncclMultimemHandle mmHandle = {})
        : coop(set), comm(devComm), team(members), handle(slots), pitch(maxElts),
          first_cell(block * (1 + 2 * slots.nSlots)),
          multicast(WEFT_HAS_MULTIMEM && multimem ? mmHandle : ncclMultimemHandle{})
    {
        epoch = *saved_epoch() + FIRST_EPOCH;
    }

    ncclLLA2ASession(const ncclLLA2ASession &) = delete;

    WEFT_GPU ~ncclLLA2ASession()
    {
        if (coop.thread_rank() == 0)
            *saved_epoch() = epoch - FIRST_EPOCH;
        coop.sync();
    }

    template <class T> WEFT_GPU void send(int peer, int slot, T data)
    {
        if (weft::check_index(weft::state_of(comm), WEFT_BAD_PEER, peer, team.nRanks))
            store(cells_of(peer), slot, data, false);
    }

    template <class T> WEFT_GPU void bcast(int slot, T data)
    {
        if (multicast.mcBasePtr)
            return store((weft::Pair *)ncclGetResourceBufferMultimemPointer(comm, handle.bufHandle,
                                                                            multicast),
                         slot, data, true);
        for (int i = 0, peer = team.rank; i < team.nRanks; i++) {
            peer = peer + 1 < team.nRanks ? peer + 1 : 0;
            store(cells_of(peer), slot, data, false);
        }
    }

    template <class T> WEFT_GPU T recv(int slot)
    {
        T values[1];
        recvUnrolled<1, 1>(slot, 1, 0, values);
        return values[0];
    }

    /* Receives `eltCount` slots, which is between the two bounds, with all loads under way at once.
     */
    template <int MinEltCount, int MaxEltCount, class T>
    WEFT_GPU void recvUnrolled(int eltStart, int eltCount, int eltStride, T (&values)[MaxEltCount])
    {
        weft::Words<T> words[MaxEltCount] = {};
        const int count = eltCount < MinEltCount ? MinEltCount : eltCount;
        if (count > 0 && has_slot<T>(eltStart) && has_slot<T>(eltStart + (count - 1) * eltStride)) {
            weft::Wait patience;
            for (int slot; (slot = load<MinEltCount>(eltStart, count, eltStride, words)) >= 0 &&
                           patience.goes_on(weft::state_of(comm), WEFT_WAIT_SLOT, (uint32_t)slot,
                                            WEFT_ANY_PEER);) {
            }
        }
#pragma unroll
        for (int i = 0; i < MaxEltCount; i++)
            if (i < count)
                values[i] = words[i].value();
    }

    /* Folds `eltCount` slots, at least one, in their order. */
    template <int Unroll, class Elt, class EltToAcc, class Reduce>
    WEFT_GPU auto recvReduce(int eltStart, int eltCount, int eltStride, EltToAcc eltToAcc,
                             Reduce reduce) -> decltype(eltToAcc(*(Elt *)nullptr))
    {
        Elt values[Unroll];
        decltype(eltToAcc(values[0])) result = {};
        for (int done = 0; done < eltCount; done += Unroll) {
            const int count = eltCount - done < Unroll ? eltCount - done : Unroll;
            recvUnrolled<1, Unroll>(eltStart + done * eltStride, count, eltStride, values);
#pragma unroll
            for (int i = 0; i < Unroll; i++)
                if (i < count)
                    result =
                        done + i == 0 ? eltToAcc(values[i]) : reduce(result, eltToAcc(values[i]));
        }
        return result;
    }

    WEFT_GPU void endEpoch(Coop)
    {
        coop.sync();
        if (epoch >= 0 - FIRST_EPOCH)
            clear_slots();
        epoch = epoch + 1 ? epoch + 1 : FIRST_EPOCH;
    }

  private:
    static constexpr uint32_t FIRST_EPOCH = 2; /* No flag is 0, and the sets keep taking turns. */

    WEFT_GPU weft::Pair *cells_of(int peer) const
    {
        return (weft::Pair *)ncclGetResourceBufferPeerPointer(comm, handle.bufHandle, team, peer);
    }

    WEFT_GPU uint32_t *saved_epoch() const
    {
        return (uint32_t *)(cells_of(team.rank) + first_cell);
    }

    WEFT_GPU uint32_t cell_at(int slot, int word) const
    {
        return first_cell + 1 + epoch % 2 * handle.nSlots + slot + word * pitch;
    }

    template <class T> WEFT_GPU bool has_slot(int slot) const
    {
        const int64_t room = (int64_t)handle.nSlots - (weft::Words<T>::COUNT - 1) * (int64_t)pitch;
        return weft::check_index(weft::state_of(comm), WEFT_BAD_SLOT, slot, room > 0 ? room : 0);
    }

    template <class T> WEFT_GPU void store(weft::Pair *cells, int slot, T data, bool to_all)
    {
        const weft::Words<T> words = weft::Words<T>::of(data);
        const uint64_t flag = (uint64_t)epoch << 32;
        if (!has_slot<T>(slot))
            return;
#pragma unroll
        for (int k = 0; k < words.COUNT; k++) {
            const weft::Pair pair = { flag | (uint32_t)words.at[k], flag | words.at[k] >> 32 };
            if (to_all)
                weft::multimem_store_pair(cells + cell_at(slot, k), pair);
            else
                weft::store_pair(cells + cell_at(slot, k), pair);
        }
    }

    /* A slot that has not come, or -1. */
    template <int Least, int Most, class T>
    WEFT_GPU int load(int first, int count, int stride, weft::Words<T> (&words)[Most]) const
    {
        const weft::Pair *cells = cells_of(team.rank);
        weft::Pair pairs[Most][weft::Words<T>::COUNT];
        int missing = -1;
#pragma unroll
        for (int i = 0; i < Most; i++)
            for (int k = 0; k < weft::Words<T>::COUNT && (i < Least || i < count); k++)
                pairs[i][k] = weft::load_pair(cells + cell_at(first + i * stride, k));
#pragma unroll
        for (int i = 0; i < Most; i++) {
            for (int k = 0; k < weft::Words<T>::COUNT && (i < Least || i < count); k++) {
                const weft::Pair pair = pairs[i][k];
                words[i].at[k] = (uint32_t)pair.low | pair.high << 32;
                if (pair.low >> 32 != epoch || pair.high >> 32 != epoch)
                    missing = first + i * stride;
            }
        }
        return missing;
    }

    /* Before the flags wrap, so that none from the last lap can pass for new. */
    WEFT_GPU void clear_slots()
    {
        for (int slot = coop.thread_rank(); slot < (int)handle.nSlots; slot += coop.size())
            weft::store_pair(cells_of(team.rank) + cell_at(slot, 0), {});
        weft_publish_begin();
        coop.sync();
    }

    Coop coop;
    const ncclDevComm &comm;
    ncclTeam team;
    ncclLLA2AHandle handle;
    int pitch; /* from one word of an element to its next */
    uint32_t first_cell;
    ncclMultimemHandle multicast;
    uint32_t epoch;
};
