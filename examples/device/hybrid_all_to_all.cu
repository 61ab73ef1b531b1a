/* hybrid_all_to_all.cu: an all-to-all by stores within the LSA team, and by puts beyond it. */
#include "job.cuh"

constexpr size_t COUNT = 2503; /* from each rank to each */

/* Each block has a barrier, a signal and a part of every message to itself. */
__global__ void all_to_all(ncclDevComm comm, ncclSymPtr<float> to, ncclSymPtr<float> from,
                           size_t count)
{
    const ncclCoopCta block;
    const ncclGin gin(comm, 0);
    const ncclGinSignal_t arrived = blockIdx.x;
    const ncclTeam world = ncclTeamWorld(comm), lsa = ncclTeamLsa(comm);
    const size_t start = count * blockIdx.x / gridDim.x, end = count * (blockIdx.x + 1) / gridDim.x;
    const ncclSymPtr<float> mine = to + comm.rank * count;

    ncclBarrierSession<ncclCoopCta> barrier(block, ncclTeamTagWorld(), gin, blockIdx.x);
    barrier.sync(block, cuda::memory_order_acq_rel, ncclGinFenceLevel::Relaxed);

    /* The puts come first, a thread for each, so that they travel while the block copies. */
    const int far_ranks = world.nRanks - lsa.nRanks;
    for (int i = threadIdx.x; i < far_ranks; i += blockDim.x) {
        const int peer = ncclTeamRankInDifference(world, lsa, i);
        gin.put(world, peer, mine + start, from + peer * count + start, end - start,
                ncclGin_SignalInc{ arrived });
    }
    for (int peer = 0; peer < lsa.nRanks; peer++) {
        const float *message = from.localPtr() + ncclTeamRankToWorld(comm, lsa, peer) * count;
        for (size_t i = start + threadIdx.x; i < end; i += blockDim.x)
            mine.lsaPtr(peer)[i] = message[i];
    }

    /* The barrier's inner half brings the stores, and the signal brings the puts. */
    barrier.lsaBarrier().sync(block, cuda::memory_order_acq_rel);
    if (threadIdx.x == 0)
        gin.increaseSignalShadow(arrived, far_ranks);
    gin.waitSignalMeetShadow(block, arrived);
    gin.flush(block);
}

int main()
{
    Job job;
    ncclDevCommRequirements wanted = {};
    wanted.barrierCount = wanted.ginSignalCount = BLOCKS;
    job.create_device(wanted);
    const Buffer<float> from = job.buffer<float>(job.ranks * COUNT);
    const Buffer<float> to = job.buffer<float>(job.ranks * COUNT);

    const auto prepare = [&](int round) {
        job.fill(from, [&](size_t i) { return sample(round, job.rank, i); });
    };
    const auto launch = [&] {
        all_to_all<<<BLOCKS, THREADS, 0, job.stream>>>(job.device, to.place, from.place, COUNT);
    };
    const auto check = [&](int round) {
        job.expect(to, to.count, [&](size_t i) {
            return sample(round, (int)(i / COUNT), job.rank * COUNT + i % COUNT);
        });
    };
    job.run(prepare, launch, check);
    return 0;
}
