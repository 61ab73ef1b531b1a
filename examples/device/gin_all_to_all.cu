/* gin_all_to_all.cu: an all-to-all by puts with signals. The same code serves every peer, on this
 * host or on another. */
#include "job.cuh"

constexpr size_t COUNT = 2503; /* from each rank to each */

/* Each block has a barrier, a signal and a part of every message to itself. */
__global__ void all_to_all(ncclDevComm comm, ncclSymPtr<float> to, ncclSymPtr<float> from,
                           size_t count)
{
    const ncclCoopCta block;
    const ncclGin gin(comm, 0);
    const ncclGinSignal_t arrived = blockIdx.x;
    const size_t start = count * blockIdx.x / gridDim.x, end = count * (blockIdx.x + 1) / gridDim.x;

    /* A put asks nobody, so first make sure that all are done with their last results. */
    ncclBarrierSession<ncclCoopCta> barrier(block, ncclTeamTagWorld(), gin, blockIdx.x);
    barrier.sync(block, cuda::memory_order_acq_rel, ncclGinFenceLevel::Relaxed);

    for (int peer = 0; peer < comm.nRanks; peer++)
        gin.put(ncclTeamWorld(comm), peer, to + comm.rank * count + start,
                from + peer * count + start, end - start, ncclGin_SignalInc{ arrived },
                ncclGin_None(), block);

    /* The signal only grows. Its shadow carries what to expect from one launch to the next. */
    if (threadIdx.x == 0)
        gin.increaseSignalShadow(arrived, comm.nRanks);
    gin.waitSignalMeetShadow(block, arrived);

    gin.flush(block); /* After this, `from` may change. */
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
