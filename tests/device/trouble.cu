/* device/trouble.cu: kernels that make mistakes, and waits that cannot end. The tests read what
 * Weft says about each. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "rank.h"

constexpr size_t BYTES = 8192;

struct Stage {
    ncclDevComm comm;
    ncclWindow_t window, plain; /* the second cannot be mapped */
    ncclLLA2AHandle slots;
    int peer;
};

static Stage set_stage(Rank &self)
{
    Stage stage = {};
    ncclDevCommRequirements wanted = {};
    ncclDevResourceRequirements node;
    NCCL(ncclLLA2ACreateRequirement(1, 8, &stage.slots, &node));
    wanted.resourceRequirementsList = &node;
    wanted.barrierCount = 4;
    wanted.ginSignalCount = 6;
    wanted.ginCounterCount = 2;
    stage.comm = self.device(wanted);
    stage.window = self.window(BYTES).handle;
    stage.peer = (self.rank + 1) % self.ranks;
    return stage;
}

static int number_of(const char *name, std::vector<const char *> names)
{
    for (size_t i = 0; i < names.size(); i++)
        if (strcmp(name, names[i]) == 0)
            return (int)i;
    EXPECT(false, "there is no %s", name);
}

/* What follows a failure must not take the kernel's output for a result. */
static void expect_held(Rank &self)
{
    usleep(50000);
    EXPECT(cudaStreamQuery(self.stream) == cudaErrorNotReady, "the stream has gone on");
}

/* As PyTorch does it. */
static void abort_and_sync(Rank &self)
{
    for (const Window &window : self.windows)
        NCCL(ncclCommWindowDeregister(self.comm, window.handle));
    NCCL(ncclCommAbort(self.comm));
    self.comm = nullptr;
    CUDA(cudaStreamSynchronize(self.stream));
}

__global__ void err(Stage stage, int which, const void *elsewhere)
{
    const ncclTeam world = ncclTeamWorld(stage.comm);
    const ncclGin gin(stage.comm, 0);
    const ncclWindow_t window = stage.window;
    if (threadIdx.x != 3)
        return;
    gin.putValue(world, stage.comm.rank, window, 0, ~0ull);
    switch (which) {
    case 0:
        return gin.put(world, stage.peer, window, BYTES - 4, window, 0, 8, ncclGin_SignalInc{ 0 });
    case 1:
        return gin.put(world, stage.peer, window, 0, window, 8, SIZE_MAX - 3);
    case 2:
        return gin.putValue(world, stage.peer, window, SIZE_MAX, 1);
    case 3:
        return gin.put(world, world.nRanks, window, 0, window, 0, 8);
    case 4:
        return gin.put(world, stage.peer, window, 0, window, 0, 8, ncclGin_SignalInc{ 6 });
    case 5:
        return gin.put(world, stage.peer, window, 0, window, 0, 8, ncclGin_None(),
                       ncclGin_CounterInc{ 2 });
    case 6:
        return gin.put(world, stage.peer, nullptr, 0, window, 0, 8);
    case 7:
        return gin.put(world, stage.peer, stage.plain, 0, window, 0, 4);
    case 8:
        return (void)ncclFindWindow(ncclCoopThread(), stage.comm, elsewhere);
    case 9:
        return ncclLsaBarrierSession<ncclCoopThread>({}, stage.comm, ncclTeamTagLsa(), 4)
            .sync({}, cuda::memory_order_relaxed);
    case 10:
        return ncclGinBarrierSession<ncclCoopThread>({}, gin, ncclTeamTagRail(), 4)
            .sync({}, cuda::memory_order_relaxed, ncclGinFenceLevel::Relaxed);
    default:
        return ncclLLA2ASession<ncclCoopThread>({}, stage.comm, ncclTeamLsa(stage.comm),
                                                stage.slots, 0, 8)
            .bcast(8, 1);
    }
}

static void expect_zeros(const Window &window)
{
    std::vector<char> got(window.bytes);
    CUDA(cudaMemcpy(got.data(), window.start, window.bytes, cudaMemcpyDeviceToHost));
    EXPECT(got == std::vector<char>(window.bytes), "something has been written");
}

CASE(mistake)
{
    Stage stage = set_stage(self);
    const int which = number_of(self.argument, { "target", "source", "value", "peer", "signal",
                                                 "counter", "window", "unmapped", "address",
                                                 "lsa_barrier", "gin_barrier", "slot" });
    if (strcmp(self.argument, "unmapped") == 0)
        NCCL(ncclCommWindowRegister(self.comm, self.verdict, sizeof(int), &stage.plain, 0));
    if (self.rank == 0) {
        err<<<1, 32, 0, self.stream>>>(stage, which, self.verdict);
        EXPECT(self.await_error() != ncclRemoteError, "it is its own fault");
        expect_held(self);
        abort_and_sync(self);
    }
    self.meet();
    if (self.rank > 0)
        expect_zeros(self.windows[0]);
}

__global__ void put_one(Stage stage)
{
    ncclGin(stage.comm, 0).putValue(ncclTeamWorld(stage.comm), stage.peer, stage.window, 16, 7);
}

CASE(late_put)
{
    const Stage stage = set_stage(self);
    if (self.rank == 1)
        NCCL(ncclCommWindowDeregister(self.comm, stage.window));
    self.meet();
    if (self.rank == 0)
        put_one<<<1, 1, 0, self.stream>>>(stage);
    if (self.rank == 1) {
        EXPECT(self.await_error() == ncclInvalidUsage, "%s", ncclGetLastError(NULL));
        expect_zeros(self.windows[0]);
    }
    self.meet();
    NCCL(ncclCommAbort(self.comm));
    self.comm = nullptr;
}

__global__ void poll_once(Stage stage)
{
    ncclGin(stage.comm, 0).readSignal(0);
}

/* Rank 1 runs no kernel until the test ends its input. */
CASE(unattended)
{
    const Stage stage = set_stage(self);
    if (self.rank == 0)
        put_one<<<1, 1, 0, self.stream>>>(stage);
    while (getchar() != EOF) {
    }
    if (self.rank == 1)
        poll_once<<<1, 1, 0, self.stream>>>(stage);
    self.sync();
    int value;
    CUDA(cudaMemcpy(&value, self.windows[0].start + 16, sizeof value, cudaMemcpyDeviceToHost));
    EXPECT(value == 7 * self.rank, "it is %d", value);
}

/* After its release it uses the window, which must still be there. */
__global__ void wait_in(Stage stage, int which)
{
    const ncclGin gin(stage.comm, 0);
    const ncclCoopCta block;
    if (which == 0)
        ncclLsaBarrierSession<ncclCoopCta>(block, stage.comm, ncclTeamTagLsa(), 3)
            .sync(block, cuda::memory_order_acq_rel);
    else if (which == 1)
        ncclGinBarrierSession<ncclCoopCta>(block, gin, ncclTeamTagRail(), 2)
            .sync(block, cuda::memory_order_acq_rel, ncclGinFenceLevel::Relaxed);
    else if (which == 2)
        gin.waitSignal(block, 5, 1);
    else if (which == 3)
        ncclLLA2ASession<ncclCoopCta>(block, stage.comm, ncclTeamLsa(stage.comm), stage.slots, 0, 8)
            .recv<int>(7);
    else if (which == 5)
        gin.waitCounter(block, 1, 1);
    for (int i = 0; which == 4 && i < 1000; i++)
        gin.put(ncclTeamWorld(stage.comm), VICTIM, stage.window, 0, stage.window, 0, BYTES,
                ncclGin_None(), ncclGin_None(), block);
    for (int i = 0; i < 200; i++)
        __nanosleep(100000);
    gin.putValue(ncclTeamWorld(stage.comm), stage.comm.rank, stage.window, 0, 1, ncclGin_None(),
                 block);
}

static void start_waiting(Rank &self, const Stage &stage)
{
    const int which = number_of(
        self.argument, { "lsa_barrier", "gin_barrier", "signal", "slot", "room", "counter" });
    wait_in<<<1, 64, 0, self.stream>>>(stage, which);
    CUDA(cudaGetLastError());
}

static void outlive_the_victim(Rank &self, int signal)
{
    const Stage stage = set_stage(self);
    self.meet();
    if (self.rank == VICTIM && signal)
        raise(signal);
    if (self.rank == VICTIM)
        return;
    start_waiting(self, stage);
    EXPECT(self.await_error() == ncclRemoteError, "%s", ncclGetLastError(NULL));
    expect_held(self);
    abort_and_sync(self);
}

/* No case can follow this one. */
CASE(killed)
{
    outlive_the_victim(self, SIGKILL);
}

CASE(destroyed)
{
    outlive_the_victim(self, 0);
}

__global__ void signal_rank_0(Stage stage)
{
    ncclGin(stage.comm, 0).signal(ncclTeamWorld(stage.comm), 0, ncclGin_SignalInc{ 5 });
}

/* The signal comes from rank 2, well after the time that it would get if rank 1 had died. */
CASE(leaving_early)
{
    const Stage stage = set_stage(self);
    if (self.rank == 0)
        wait_in<<<1, 64, 0, self.stream>>>(stage, 2);
    if (self.rank == 2) {
        sleep(2);
        signal_rank_0<<<1, 1, 0, self.stream>>>(stage);
    }
    self.sync();
}

/* All but the victim wait, until the test ends their input. Then they revoke. */
CASE(stuck)
{
    const Stage stage = set_stage(self);
    if (self.rank != VICTIM)
        start_waiting(self, stage);
    self.meet();
    if (self.rank == 0)
        printf("pid %d is waiting\n", (int)getpid());
    while (getchar() != EOF) {
    }
    if (self.rank != VICTIM)
        expect_held(self);
    self.meet();
    NCCL(ncclCommRevoke(self.comm, 0));
    CUDA(cudaStreamSynchronize(self.stream));
}
