/* device/lsa.cu: teams, thread sets, pointers, and what works by loads and stores. */
#include <string.h>

#include "rank.h"

constexpr int BLOCKS = 2, THREADS = 96, ROUNDS = 5;

template <class Coop> __device__ void check_set(Coop coop, int size, int rank, int *verdict)
{
    struct Odd {
        uint64_t wide;
        char narrow[5];
    } mine = { mix(threadIdx.x), { (char)rank } };
    CHECK(coop.size() == size && coop.num_threads() == size && coop.thread_rank() == rank);
    for (int root = 0; root < size; root += 7) {
        const Odd got = ncclCoopBcast(coop, mine, root);
        CHECK(got.narrow[0] == root && ncclCoopBcast(coop, got.wide, 0) == got.wide);
    }
    coop.sync();
}

__global__ void check_sets(int *verdict)
{
    const int thread = threadIdx.x, lane = thread % 32;
    check_set(ncclCoopThread(), 1, 0, verdict);
    check_set(ncclCoopTile<8>(), 8, lane % 8, verdict);
    check_set(ncclCoopWarp(), 32, lane, verdict);
    check_set(ncclCoopLanes(0x55555555u << lane % 2), 16, lane / 2, verdict);
    if (thread >= 32)
        check_set(ncclCoopWarpSpan(1, 2, 3), 64, thread - 32, verdict);
    check_set(ncclCoopCta(), THREADS, thread, verdict);
    CHECK(ncclCoopGetLaneMask(ncclCoopCoalesced()) >> lane & 1);
}

CASE(thread_sets)
{
    check_sets<<<BLOCKS, THREADS, 0, self.stream>>>(self.verdict);
    self.sync();
}

__global__ void check_pointers(ncclDevComm comm, ncclSymPtr<int> cells, ncclTeam lsa, ncclTeam rail,
                               int *verdict)
{
    const ncclTeam world = ncclTeamWorld(comm);
    CHECK(ncclTeamLsa(comm).nRanks == lsa.nRanks && ncclTeamLsa(comm).rank == lsa.rank);
    CHECK(ncclTeamRail(comm).stride == rail.stride && ncclTeamRail(comm).rank == rail.rank);
    ncclLsaBarrierSession<ncclCoopThread> barrier({}, comm, ncclTeamTagLsa(), 0);
    for (int peer = 0; peer < lsa.nRanks; peer++) {
        const int in_world = ncclTeamRankToWorld(comm, lsa, peer);
        int *at = (cells + lsa.rank).lsaPtr(peer);
        CHECK(at == cells.peerPtr(in_world) + lsa.rank &&
              at == cells.peerPtr(lsa, peer) + lsa.rank);
        CHECK(cells.peerPtr(world, in_world) == cells.lsaPtr(peer));
        *at = 100 + comm.rank;
    }
    barrier.sync({}, cuda::memory_order_acq_rel);
    for (int peer = 0; peer < lsa.nRanks; peer++)
        CHECK(cells.localPtr()[peer] == 100 + ncclTeamRankToWorld(comm, lsa, peer));
    CHECK(cells.localPtr() == cells.lsaPtr(lsa.rank));
    CHECK((cells + 7u) - (cells - 2l) == 9 && cells + 1 != cells && cells + 1 - 1 == cells);
    barrier.sync({}, cuda::memory_order_acq_rel);
}

CASE(pointers)
{
    ncclDevCommRequirements wanted = {};
    wanted.lsaBarrierCount = 1;
    const ncclDevComm device = self.device(wanted);
    const Window window = self.window(4096);
    const ncclTeam lsa = ncclTeamLsa(self.comm);
    EXPECT(lsa.nRanks == atoi(self.argument), "the LSA team has %d ranks", lsa.nRanks);
    check_pointers<<<1, 1, 0, self.stream>>>(device, ncclSymPtr<int>(window.handle, 64), lsa,
                                             ncclTeamRail(self.comm), self.verdict);
    self.sync();
    for (int peer = 0, value; peer < lsa.nRanks; peer++) {
        void *by_lsa, *by_world;
        NCCL(ncclGetLsaDevicePointer(window.handle, 64, peer, &by_lsa));
        NCCL(ncclGetPeerDevicePointer(window.handle, 64, ncclTeamRankToWorld(self.comm, lsa, peer),
                                      &by_world));
        CUDA(cudaMemcpy(&value, by_lsa, sizeof value, cudaMemcpyDeviceToHost));
        EXPECT(by_lsa == by_world && value == 100 + self.rank - lsa.rank, "it holds %d", value);
    }
    self.meet();
}

__global__ void find(ncclDevComm comm, const char *inside, ncclWindow_t wanted, int *verdict)
{
    CHECK(ncclFindWindow(ncclCoopCta(), comm, inside) == wanted);
}

/* More windows than one block of the table holds, and then another over the place of the first. */
CASE(finding_windows)
{
    constexpr int COUNT = 34, EACH = 4096;
    const ncclDevComm device = self.device({});
    ncclWindow_t handles[COUNT];
    char *memory;
    NCCL(ncclMemAlloc((void **)&memory, COUNT * EACH));
    for (int i = 0; i < COUNT; i++)
        NCCL(ncclCommWindowRegister(self.comm, memory + i * EACH, EACH, &handles[i], 0));
    for (int i : { 1, 0 })
        NCCL(ncclCommWindowDeregister(self.comm, handles[i]));
    NCCL(ncclCommWindowRegister(self.comm, memory + EACH, EACH, &handles[1], 0));
    for (int i : { 1, 2, 30, 31, COUNT - 1 })
        for (int at : { 0, EACH - 1 })
            find<<<1, 32, 0, self.stream>>>(device, memory + i * EACH + at, handles[i],
                                            self.verdict);
    self.sync();
    for (int i = 1; i < COUNT; i++)
        NCCL(ncclCommWindowDeregister(self.comm, handles[i]));
    NCCL(ncclMemFree(memory));
}

/* Each round overwrites the last, so a barrier that lets a rank pass early shows either way. */
template <class Coop>
__device__ void exchange(Coop coop, const ncclDevComm &comm, ncclSymPtr<uint64_t> cells, int index,
                         int launch, bool multimem, int *verdict)
{
    ncclLsaBarrierSession<Coop> barrier(coop, comm, ncclTeamTagLsa(), index, multimem);
    cells += (index * coop.size() + coop.thread_rank()) * comm.lsaSize;
    for (int round = 0; round < ROUNDS; round++) {
        for (int peer = 0; peer < comm.lsaSize; peer++)
            cells.lsaPtr(peer)[comm.lsaRank] = mix(launch, round, comm.lsaRank);
        barrier.arrive(coop, cuda::memory_order_release);
        barrier.wait(coop, cuda::memory_order_acquire);
        for (int peer = 0; peer < comm.lsaSize; peer++)
            CHECK(cells.localPtr()[peer] == mix(launch, round, peer));
        barrier.sync(coop, cuda::memory_order_acq_rel);
    }
}

__global__ void exchange_all(ncclDevComm comm, ncclWindow_t window, int launch, bool multimem,
                             int *verdict)
{
    if (launch % 3 == 0)
        exchange(ncclCoopCta(), comm, window, blockIdx.x, launch, multimem, verdict);
    else if (launch % 3 == 1)
        exchange(ncclCoopWarp(), comm, window, blockIdx.x * 3 + threadIdx.x / 32, launch, multimem,
                 verdict);
    else if (threadIdx.x == 5)
        exchange(ncclCoopThread(), comm, window, blockIdx.x, launch, multimem, verdict);
}

/* Puts a word that counts epochs just before its wrap. */
__global__ void age_words(ncclDevComm comm, ncclDevResourceHandle handle, int count, uint32_t value)
{
    for (int i = 0; i < count; i++)
        ((uint32_t *)ncclGetResourceBufferLocalPointer(comm, handle))[i] = value;
}

CASE(lsa_barriers)
{
    ncclDevCommRequirements wanted = {};
    wanted.lsaBarrierCount = 3 * BLOCKS;
    wanted.lsaMultimem = strcmp(self.argument, "multimem") == 0;
    const ncclDevComm device = self.device(wanted);
    const Window window = self.window(BLOCKS * THREADS * self.ranks * sizeof(uint64_t));
    age_words<<<1, 1, 0, self.stream>>>(device, device.lsaBarrier.bufHandle,
                                        3 * BLOCKS * (3 + device.lsaSize), -13u);
    for (int launch = 0; launch < 4; launch++) {
        self.sync();
        self.meet(); /* The kinds of set share out the cells differently. */
        exchange_all<<<BLOCKS, THREADS, 0, self.stream>>>(device, window.handle, launch,
                                                          wanted.lsaMultimem, self.verdict);
    }
    self.sync();
}

struct Wide {
    uint32_t words[5];
};

__global__ void swap_quickly(ncclDevComm comm, ncclLLA2AHandle handle, bool multimem, int launch,
                             int *verdict)
{
    const ncclTeam team = ncclTeamLsa(comm);
    const int thread = threadIdx.x;
    ncclLLA2ASession<ncclCoopCta> session({}, comm, team, handle, blockIdx.x, team.nRanks * THREADS,
                                          multimem, comm.lsaMultimem);
    for (int round = launch * ROUNDS; round < (launch + 1) * ROUNDS; round++) {
        for (int peer = 0; peer < team.nRanks; peer++)
            session.send(peer, team.rank * THREADS + thread,
                         Wide{ { (uint32_t)peer, 0, (uint32_t)team.rank, (uint32_t)thread,
                                 (uint32_t)round } });
        for (int peer = 0; peer < team.nRanks; peer++) {
            const Wide got = session.recv<Wide>(peer * THREADS + thread);
            CHECK((int)got.words[0] == team.rank && (int)got.words[2] == peer &&
                  (int)got.words[3] == thread && (int)got.words[4] == round);
        }
        session.endEpoch({});

        session.bcast(team.rank * THREADS + thread, (uint16_t)mix(round, thread, team.rank));
        uint64_t wanted = 0;
        for (int peer = 0; peer < team.nRanks; peer++)
            wanted = wanted * 3 + (uint16_t)mix(round, thread, peer);
        CHECK((session.recvReduce<3, uint16_t>(
                   thread, team.nRanks, THREADS, [](uint16_t value) { return (uint64_t)value; },
                   [](uint64_t a, uint64_t b) { return a * 3 + b; }) == wanted));
        session.endEpoch({});
    }
}

/* Block 0 passes the wrap of its flags. */
CASE(low_latency)
{
    ncclDevCommRequirements wanted = {};
    ncclDevResourceRequirements node;
    ncclLLA2AHandle handle;
    const int slots = ncclLLA2ACalcSlots(self.ranks * THREADS, sizeof(Wide));
    NCCL(ncclLLA2ACreateRequirement(BLOCKS, slots, &handle, &node));
    wanted.resourceRequirementsList = &node;
    wanted.lsaBarrierCount = 1;
    wanted.lsaMultimem = strcmp(self.argument, "multimem") == 0;
    const ncclDevComm device = self.device(wanted);
    for (int launch = 0; launch < 3; launch++) {
        if (launch == 1)
            age_words<<<1, 1, 0, self.stream>>>(device, handle.bufHandle, 1, -8u);
        swap_quickly<<<BLOCKS, THREADS, 0, self.stream>>>(device, handle, wanted.lsaMultimem,
                                                          launch, self.verdict);
    }
    self.sync();
}
