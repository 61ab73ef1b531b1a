/* device/gin.cu: puts, signals, counters and barriers, to mapped and remote ranks alike. */
#include <unistd.h>

#include "rank.h"

constexpr int BLOCKS = 2, THREADS = 64;
constexpr cuda::memory_order BOTH = cuda::memory_order_acq_rel;

/* Each set of threads has a stream of puts to each peer, with a signal and a place of its own. */
constexpr int PUTS = 3, PLACE_BYTES = 6 << 10, STREAM_BYTES = PUTS * PLACE_BYTES;

struct Put {
    uint32_t from, to, bytes;
};

/* Small ones fit in a parcel, and large ones take several, and ask for help. */
__device__ Put put_of(uint64_t key, int number, int threads)
{
    const uint64_t bits = mix(key, number);
    const uint32_t most[] = { 9, 17, 300,
                              threads > 1 || bits % 61 == 0 ? PLACE_BYTES - 32u : 700u };
    const uint32_t skew = bits >> 4 & 1 ? 15 : 0, place = number * PLACE_BYTES;
    return { place + (uint32_t)(bits >> 8 & skew), place + (uint32_t)(bits >> 12 & skew),
             (uint32_t)(bits >> 16) % most[bits % 4] };
}

__device__ char byte_of(uint64_t key, uint32_t at)
{
    return (char)(key + at * 167 + (at >> 8));
}

/* Only a stream's last put has a signal, and in odd rounds the signal comes by itself. */
template <class Coop>
__device__ void send_stream(Coop coop, ncclGin gin, int peer, ncclSymPtr<char> to,
                            ncclSymPtr<char> from, uint64_t key, ncclGinSignal_t signal, bool apart)
{
    const ncclTeam world = ncclTeamWorld(gin.comm);
    for (int number = 0; number < PUTS; number++) {
        const Put put = put_of(key, number, coop.size());
        for (uint32_t i = coop.thread_rank(); i < put.bytes; i += coop.size())
            from.localPtr()[put.from + i] = byte_of(key, put.to + i);
        if (number + 1 < PUTS || apart)
            gin.put(world, peer, to + put.to, from + put.from, put.bytes, ncclGin_None(),
                    ncclGin_None(), coop);
        else
            gin.put(world, peer, to + put.to, from + put.from, put.bytes,
                    ncclGin_SignalAdd{ signal, 3 }, ncclGin_None(), coop);
    }
    if (apart)
        gin.signal(world, peer, ncclGin_SignalAdd{ signal, 3 }, coop);
}

/* Clears what it has checked, so that a byte too many shows in a later round. */
template <class Coop>
__device__ void check_stream(Coop coop, char *place, uint64_t key, int *verdict)
{
    for (int number = 0; number < PUTS; number++) {
        const Put put = put_of(key, number, coop.size());
        for (uint32_t i = coop.thread_rank(); i < put.bytes; i += coop.size()) {
            CHECK(place[put.to + i] == byte_of(key, put.to + i));
            place[put.to + i] = 0;
        }
        CHECK(place[put.to + put.bytes] == 0 && (put.to == 0 || place[put.to - 1] == 0));
    }
}

template <class Coop>
__device__ void flood(Coop coop, const ncclDevComm &comm, ncclSymPtr<char> in, ncclSymPtr<char> out,
                      uint64_t seed, int rounds, int *verdict)
{
    const int set = (blockIdx.x * THREADS + threadIdx.x) / coop.size(), ranks = comm.nRanks;
    const ncclGin gin(comm, set);
    for (int round = 0; round < rounds; round++) {
        const uint64_t key = mix(seed, round, set);
        for (int peer = 0; peer < ranks; peer++)
            send_stream(coop, gin, peer, in + (set * ranks + comm.rank) * STREAM_BYTES,
                        out + set * STREAM_BYTES, mix(key, comm.rank, peer),
                        2 * (set * ranks + comm.rank), round % 2);
        for (int peer = 0; peer < ranks; peer++) {
            const ncclGinSignal_t data = 2 * (set * ranks + peer);
            if (coop.thread_rank() == 0)
                gin.increaseSignalShadow(data, 3);
            gin.waitSignalMeetShadow(coop, data);
            check_stream(coop, in.localPtr() + (set * ranks + peer) * STREAM_BYTES,
                         mix(key, peer, comm.rank), verdict);
            gin.signal(ncclTeamWorld(comm), peer,
                       ncclGin_SignalInc{ 2u * (set * ranks + comm.rank) + 1 }, coop);
        }
        for (int peer = 0; peer < ranks; peer++) {
            uint32_t before, delta;
            gin.waitSignalFollowShadow(coop, 2 * (set * ranks + peer) + 1, 1u, &before, &delta);
            CHECK(delta == 1);
        }
    }
    gin.flush(coop);
}

__global__ void flood_as(int kind, ncclDevComm comm, ncclWindow_t in, ncclWindow_t out,
                         uint64_t seed, int rounds, int *verdict)
{
    if (kind == 0)
        flood(ncclCoopThread(), comm, in, out, seed, rounds, verdict);
    else if (kind == 1)
        flood(ncclCoopTile<8>(), comm, in, out, seed, rounds, verdict);
    else
        flood(ncclCoopCta(), comm, in, out, seed, rounds, verdict);
}

/* The argument is SEED,ROUNDS,BLOCKS. */
CASE(ordering)
{
    int seed = 1, rounds = 2, blocks = 1;
    sscanf(self.argument, "%d,%d,%d", &seed, &rounds, &blocks);
    ncclDevCommRequirements wanted = {};
    wanted.ginSignalCount = 2 * blocks * THREADS * self.ranks;
    const ncclDevComm device = self.device(wanted);
    const Window in = self.window((size_t)blocks * THREADS * self.ranks * STREAM_BYTES);
    const Window out = self.window((size_t)blocks * THREADS * STREAM_BYTES);
    for (int kind = 0; kind < 3; kind++) {
        flood_as<<<blocks, THREADS, 0, self.stream>>>(kind, device, in.handle, out.handle,
                                                      mix(seed, kind), rounds, self.verdict);
        self.sync();
        self.meet();
    }
}

__global__ void count(ncclDevComm comm, ncclSymPtr<uint64_t> cells, int *verdict)
{
    const ncclTeam world = ncclTeamWorld(comm);
    const int next = (comm.rank + 1) % comm.nRanks,
              last = (comm.rank + comm.nRanks - 1) % comm.nRanks;
    const ncclGin gin(comm, 1), other(comm, 2);
    const ncclCoopWarp warp;
    ncclBarrierSession<ncclCoopWarp> barrier(warp, ncclTeamTagWorld(), gin, 0);

    gin.putValue(world, next, cells, mix(comm.rank), ncclGin_None(), warp);
    gin.putValue(world, next, cells.window, 9, (uint16_t)0x1234, ncclGin_SignalInc{ 1 }, warp);
    gin.waitSignal(warp, 1, 1);
    CHECK(cells.localPtr()[0] == mix(last) && cells.localPtr()[1] == 0x123400);
    CHECK(gin.readSignal(1) == 1 && other.readSignal(1) == 0);

    gin.put(world, next, cells + 2 + threadIdx.x, cells, 1, ncclGin_SignalInc{ 0 },
            ncclGin_CounterInc{ 1 });
    gin.waitCounter(warp, 1, 32);
    CHECK(gin.readCounter(1) == 32 && gin.readCounter(1, 4) == 0 && other.readCounter(1) == 0);
    while (gin.readSignal(0) < 32) {
    }
    CHECK(cells.localPtr()[2 + threadIdx.x] == mix((last + comm.nRanks - 1) % comm.nRanks));
    warp.sync();
    if (threadIdx.x == 0) {
        gin.increaseSignalShadow(0, 5);
        gin.resetSignal(0);
        gin.resetCounter(1);
    }
    warp.sync();
    CHECK(gin.readSignal(0) == 0 && gin.readCounter(1) == 0 && *gin.getSignalShadowPtr(0) == 0);
    barrier.sync(warp, BOTH, ncclGinFenceLevel::Relaxed);

    /* With 8 bits, 250 has not reached 4, and 260 has. */
    gin.signal(world, next, ncclGin_SignalAdd{ 0, 250 }, warp);
    gin.waitSignal(warp, 0, 250);
    barrier.sync(warp, BOTH, ncclGinFenceLevel::Relaxed);
    gin.signal(world, next, ncclGin_SignalAdd{ 0, 10 }, warp);
    gin.waitSignal(warp, 0, 4, 8);
    CHECK(gin.readSignal(0) == 260 && gin.readSignal(0, 8) == 4);
    gin.flush(warp);
}

CASE(signals_and_counters)
{
    ncclDevCommRequirements wanted = {};
    wanted.barrierCount = 1;
    wanted.ginSignalCount = wanted.ginCounterCount = 2;
    const ncclDevComm device = self.device(wanted);
    count<<<1, 32, 0, self.stream>>>(device, self.window(4096).handle, self.verdict);
    self.sync();
}

struct Side {
    ncclDevComm comm;
    ncclSymPtr<uint64_t> cells;
};

/* Odd lanes put three times as often, so that the counts of the two inboxes differ. */
__global__ void poll_both(Side even, Side odd, int *verdict)
{
    const Side &side = threadIdx.x % 2 ? odd : even;
    const int puts = threadIdx.x % 2 ? 3 : 1, rank = side.comm.rank;
    const ncclGin gin(side.comm, 0);
    for (int round = 1; round <= 8; round++) {
        const ncclSymPtr<uint64_t> cell = side.cells + 32 * round + threadIdx.x;
        for (int i = 0; i < puts; i++)
            gin.putValue(ncclTeamWorld(side.comm), !rank, cell, mix(rank, round, threadIdx.x),
                         ncclGin_SignalInc{ 0 });
        while (gin.readSignal(0) < 16u * puts * round) {
        }
        ncclCoopWarp().sync();
    }
    for (int round = 1; round <= 8; round++)
        CHECK(side.cells.localPtr()[32 * round + threadIdx.x] == mix(!rank, round, threadIdx.x));
    gin.flush(ncclCoopThread());
}

CASE(two_communicators_in_one_warp)
{
    ncclDevCommRequirements wanted = {};
    wanted.ginSignalCount = 1;
    Rank twin = self;
    NCCL(ncclCommSplit(self.comm, 0, self.rank, &twin.comm, nullptr));
    const Side even = { self.device(wanted), self.window(4096).handle };
    const Side odd = { twin.device(wanted), twin.window(4096).handle };
    poll_both<<<1, 32, 0, self.stream>>>(even, odd, self.verdict);
    twin.sync();
    twin.finish();
}

/* A barrier of the world alone also says that its members' puts have landed. */
__global__ void meet_often(ncclDevComm comm, ncclGinBarrierHandle handle, ncclSymPtr<int> cells,
                           int *verdict)
{
    const ncclTeam world = ncclTeamWorld(comm);
    const ncclGin gin(comm, 0);
    const ncclCoopCta block;
    ncclGinBarrierSession<ncclCoopCta> flat(block, gin, world, handle, blockIdx.x);
    ncclBarrierSession<ncclCoopCta> hybrid(block, ncclTeamTagWorld(), gin, blockIdx.x);
    cells += blockIdx.x * world.nRanks;
    for (int round = 0; round < 3; round++) {
        const int thread = threadIdx.x, expected = cells.localPtr()[comm.rank] + 1;
        hybrid.sync(block, BOTH, ncclGinFenceLevel::Relaxed);
        if (thread < world.nRanks)
            gin.putValue(world, thread, cells + comm.rank, expected);
        flat.sync(block, BOTH, ncclGinFenceLevel::Relaxed);
        CHECK(cells.localPtr()[thread % world.nRanks] == expected);
    }
}

/* Four blocks share an index, each with a context of its own. The rail's barriers serve the world
 * and the rail in turn, and nothing spills over into the signals. */
__global__ void meet_by_context(ncclDevComm comm, ncclSymPtr<int> cells, int *verdict)
{
    const ncclGin gin(comm, blockIdx.x % 4);
    const ncclTeam world = ncclTeamWorld(comm);
    cells += blockIdx.x * world.nRanks;
    for (int round = 1; round <= 3; round++) {
        ncclGinBarrierSession<ncclCoopThread> barrier({}, gin, world, comm.railGinBarrier,
                                                      blockIdx.x / 4);
        for (unsigned i = 0; i < 20 * (blockIdx.x + comm.rank) % 70; i++)
            __nanosleep(1000);
        for (int peer = 0; peer < world.nRanks; peer++)
            gin.putValue(world, peer, cells + comm.rank, round);
        barrier.sync({}, BOTH, ncclGinFenceLevel::Relaxed);
        for (int peer = 0; peer < world.nRanks; peer++)
            CHECK(cells.localPtr()[peer] == round);
        barrier.sync({}, BOTH, ncclGinFenceLevel::Relaxed);
        ncclGinBarrierSession<ncclCoopThread>({}, gin, ncclTeamTagRail(), blockIdx.x / 4)
            .sync({}, BOTH, ncclGinFenceLevel::Relaxed);
    }
    CHECK(gin.readSignal(0) == 0);
}

CASE(barriers_by_context)
{
    ncclDevCommRequirements wanted = {};
    wanted.railGinBarrierCount = 2;
    wanted.ginSignalCount = 1;
    const ncclDevComm device = self.device(wanted);
    meet_by_context<<<8, 1, 0, self.stream>>>(device, self.window(4096).handle, self.verdict);
    self.sync();
}

__global__ void meet_in_parts(ncclDevComm comm)
{
    ncclBarrierSession<ncclCoopCta>({}, ncclTeamTagLsa(), comm, blockIdx.x)
        .sync({}, BOTH, ncclGinFenceLevel::Relaxed);
    ncclBarrierSession<ncclCoopCta>({}, ncclTeamTagRail(), ncclGin(comm, 3), blockIdx.x)
        .ginBarrier()
        .sync({}, BOTH, ncclGinFenceLevel::Relaxed);
}

CASE(gin_barriers_in_a_graph)
{
    ncclDevCommRequirements wanted = {};
    ncclDevResourceRequirements node;
    ncclGinBarrierHandle handle;
    NCCL(ncclGinBarrierCreateRequirement(self.comm, ncclTeamWorld(self.comm), BLOCKS, &handle,
                                         &node));
    wanted.resourceRequirementsList = &node;
    wanted.barrierCount = BLOCKS;
    const ncclDevComm device = self.device(wanted);
    const Window window = self.window(4096);
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CUDA(cudaStreamBeginCapture(self.stream, cudaStreamCaptureModeGlobal));
    meet_often<<<BLOCKS, THREADS, 0, self.stream>>>(device, handle, window.handle, self.verdict);
    meet_in_parts<<<BLOCKS, THREADS, 0, self.stream>>>(device);
    CUDA(cudaStreamEndCapture(self.stream, &graph));
    CUDA(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 3; i++)
        CUDA(cudaGraphLaunch(replay, self.stream));
    self.sync();
    int rounds;
    CUDA(cudaMemcpy(&rounds, window.start, sizeof rounds, cudaMemcpyDeviceToHost));
    EXPECT(rounds == 9, "there were %d rounds", rounds);
    CUDA(cudaGraphExecDestroy(replay));
    CUDA(cudaGraphDestroy(graph));
}

__global__ void put_alone(ncclDevComm comm, int peer, ncclWindow_t to, size_t offset,
                          ncclWindow_t from, size_t bytes)
{
    ncclGin(comm, 0).put(ncclTeamWorld(comm), peer, to, offset, from, 0, bytes);
}

/* The last rank runs no kernel and makes no call. Its window is larger than the others', and starts
 * elsewhere in its allocation. The sender destroys all that it has without a flush. */
CASE(one_sided)
{
    const size_t bytes = (3 << 20) + 5, offset = 4096 + 3;
    const bool target = self.rank == self.ranks - 1;
    ncclDevCommRequirements wanted = {};
    wanted.ginForceEnable = true;
    const ncclDevComm device = self.device(wanted);
    const Window source = self.window(bytes), around = self.window(2 * bytes);
    std::vector<char> wanted_bytes(bytes), got(bytes);
    for (size_t i = 0; i < bytes; i++)
        wanted_bytes[i] = (char)mix(i);
    CUDA(cudaMemcpyAsync(source.start, wanted_bytes.data(), bytes, cudaMemcpyHostToDevice,
                         self.stream));
    char *start = around.start + (target ? 8192 : 0);
    ncclWindow_t askew;
    NCCL(ncclCommWindowRegister(self.comm, start, target ? offset + bytes : 64, &askew, 0));
    if (self.rank == 0)
        put_alone<<<1, 1, 0, self.stream>>>(device, self.ranks - 1, askew, offset, source.handle,
                                            bytes);
    self.sync();
    for (; target && got != wanted_bytes; usleep(5000))
        CUDA(cudaMemcpy(got.data(), start + offset, bytes, cudaMemcpyDeviceToHost));
}
