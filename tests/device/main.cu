/* device/main.cu: device_cases HOSTS CASE[=ARGUMENT]...
 *
 * HOSTS has a letter for each rank, such as aabb. Each case gets a communicator of its own. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rank.h"

static Case *cases;

static struct Shared {
    ncclUniqueId id;
    int arrivals;
} * shared;

Case::Case(const char *title, void (*body)(Rank &)) : name(title), run(body), next(cases)
{
    cases = this;
}

void Rank::meet()
{
    static int goal;
    goal += ranks;
    __atomic_fetch_add(&shared->arrivals, 1, __ATOMIC_ACQ_REL);
    while (__atomic_load_n(&shared->arrivals, __ATOMIC_ACQUIRE) < goal)
        usleep(500);
}

Window Rank::window(size_t bytes)
{
    Window made = { nullptr, bytes, nullptr };
    NCCL(ncclMemAlloc((void **)&made.start, bytes));
    CUDA(cudaMemsetAsync(made.start, 0, bytes, stream));
    CUDA(cudaStreamSynchronize(stream));
    NCCL(ncclCommWindowRegister(comm, made.start, bytes, &made.handle, NCCL_WIN_COLL_SYMMETRIC));
    windows.push_back(made);
    return made;
}

ncclDevComm Rank::device(const ncclDevCommRequirements &requirements)
{
    devices.emplace_back();
    NCCL(ncclDevCommCreate(comm, &requirements, &devices.back()));
    return devices.back();
}

void Rank::sync()
{
    ncclResult_t state = ncclSuccess;
    int line;
    CUDA(cudaGetLastError());
    while (state == ncclSuccess && cudaStreamQuery(stream) == cudaErrorNotReady) {
        NCCL(ncclCommGetAsyncError(comm, &state));
        usleep(200);
    }
    NCCL(state);
    CUDA(cudaMemcpyAsync(&line, verdict, sizeof line, cudaMemcpyDeviceToHost, stream));
    CUDA(cudaStreamSynchronize(stream));
    EXPECT(line == 0, "the check in line %d of a kernel has failed on rank %d", line, rank);
}

ncclResult_t Rank::await_error()
{
    ncclResult_t state = ncclSuccess;
    for (; state == ncclSuccess; usleep(1000))
        NCCL(ncclCommGetAsyncError(comm, &state));
    return state;
}

void Rank::finish()
{
    for (const ncclDevComm &made : devices)
        if (comm)
            NCCL(ncclDevCommDestroy(comm, &made));
    for (const Window &made : windows) {
        if (comm)
            NCCL(ncclCommWindowDeregister(comm, made.handle));
        NCCL(ncclMemFree(made.start));
    }
    NCCL(ncclCommDestroy(comm));
    comm = nullptr;
    devices.clear();
    windows.clear();
}

static void run_case(Rank &self, char *word)
{
    char *equals = strchr(word, '=');
    self.argument = equals ? equals + 1 : "";
    const Case *chosen = cases;
    while (chosen && strncmp(chosen->name, word, strcspn(word, "=")) != 0)
        chosen = chosen->next;
    EXPECT(chosen, "there is no case %s", word);
    if (self.rank == 0)
        NCCL(ncclGetUniqueId(&shared->id));
    self.meet();
    NCCL(ncclCommInitRank(&self.comm, self.ranks, shared->id, self.rank));
    chosen->run(self);
    self.finish();
    if (self.rank == 0)
        printf("%s: ok\n", word);
}

static void be_rank(int rank, const char *hosts, char **words)
{
    Rank self = {};
    const char host[] = { hosts[rank], 0 };
    int gpus;
    self.rank = rank;
    self.ranks = (int)strlen(hosts);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("NCCL_HOSTID", host, 1);
    CUDA(cudaGetDeviceCount(&gpus));
    CUDA(cudaSetDevice(rank % gpus));
    CUDA(cudaStreamCreateWithFlags(&self.stream, cudaStreamNonBlocking));
    CUDA(cudaMalloc(&self.verdict, sizeof(int)));
    CUDA(cudaMemsetAsync(self.verdict, 0, sizeof(int), self.stream));
    for (; *words; words++)
        run_case(self, *words);
    CUDA(cudaFree(self.verdict));
    CUDA(cudaStreamDestroy(self.stream));
}

int main(int count, char **words)
{
    EXPECT(count > 2, "usage: device_cases HOSTS CASE[=ARGUMENT]...");
    setvbuf(stdout, NULL, _IOLBF, 0);
    shared = (Shared *)mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(shared != MAP_FAILED, "no memory");
    pid_t victim = 0;
    for (int rank = 0; words[1][rank]; rank++) {
        pid_t pid = fork();
        if (pid == 0)
            return be_rank(rank, words[1], words + 2), 0;
        victim = rank == VICTIM ? pid : victim;
    }
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;)
        EXPECT(status == 0 || (pid == victim && status == SIGKILL), "a rank has status %#x",
               status);
    return 0;
}
