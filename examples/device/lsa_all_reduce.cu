/* lsa_all_reduce.cu: an all-reduce in place, by loads and stores between two barriers.
 *
 * Only the ranks of an LSA team reach each other so. With several hosts, each team gets its own
 * sums. */
#include "job.cuh"

constexpr size_t COUNT = 10007;

__global__ void all_reduce(ncclDevComm comm, ncclSymPtr<float> values, size_t count)
{
    /* A block meets the blocks of the same number on the other ranks. Once those run, whatever came
     * before on their streams is done. */
    ncclLsaBarrierSession<ncclCoopCta> barrier(ncclCoopCta(), comm, ncclTeamTagLsa(), blockIdx.x);
    barrier.sync(ncclCoopCta(), cuda::memory_order_acq_rel);

    /* Each element belongs to one thread of the team, which sums it for all. */
    const size_t threads = gridDim.x * blockDim.x;
    const size_t first = comm.lsaRank * threads + blockIdx.x * blockDim.x + threadIdx.x;
    for (size_t i = first; i < count; i += comm.lsaSize * threads) {
        float sum = 0;
        for (int peer = 0; peer < comm.lsaSize; peer++)
            sum += values.lsaPtr(peer)[i];
        for (int peer = 0; peer < comm.lsaSize; peer++)
            values.lsaPtr(peer)[i] = sum;
    }

    /* The kernel must not end before the others' sums are here. */
    barrier.sync(ncclCoopCta(), cuda::memory_order_acq_rel);
}

int main()
{
    Job job;
    ncclDevCommRequirements wanted = {};
    wanted.lsaBarrierCount = BLOCKS;
    job.create_device(wanted);
    const Buffer<float> values = job.buffer<float>(COUNT);
    const ncclTeam team = ncclTeamLsa(job.device);

    const auto prepare = [&](int round) {
        job.fill(values, [&](size_t i) { return sample(round, job.rank, i); });
    };
    const auto launch = [&] {
        all_reduce<<<BLOCKS, THREADS, 0, job.stream>>>(job.device, values.place, COUNT);
    };
    const auto check = [&](int round) {
        job.expect(values, COUNT, [&](size_t i) {
            float sum = 0;
            for (int peer = 0; peer < team.nRanks; peer++)
                sum += sample(round, ncclTeamRankToWorld(job.device, team, peer), i);
            return sum;
        });
    };
    job.run(prepare, launch, check);
    return 0;
}
