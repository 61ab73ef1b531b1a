/* job.cuh: what the examples of the device API share on the host: set-up, windows and rounds. */
#pragma once
#include <nccl_device.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

#include <vector>

#define NCCL(call) require((call) == ncclSuccess, #call)
#define CUDA(call) require((call) == cudaSuccess, #call)

/* The blocks of all ranks wait for each other, so where ranks share a GPU they must fit on it
 * together. */
constexpr int BLOCKS = 4, THREADS = 128;
constexpr int LAUNCHES = 3, REPLAYS = 3;

inline void require(bool good, const char *what)
{
    if (good)
        return;
    fprintf(stderr, "%s has failed. NCCL: %s. CUDA: %s\n", what, ncclGetLastError(NULL),
            cudaGetErrorString(cudaGetLastError()));
    _Exit(1); /* A kernel may still be waiting. */
}

/* Test data: a whole number below 1000, so that sums of them are exact. */
inline float sample(int round, int rank, size_t index)
{
    const uint64_t key = (index * 1009 + rank) * 1013 + round + 1;
    return (float)((key * 0x9e3779b97f4a7c15u >> 32) % 1000);
}

/* Kernels take `place`, which means the same on every rank. */
template <class T> struct Buffer {
    T *start;
    size_t count;
    ncclSymPtr<T> place;
};

class Job
{
  public:
    int rank, ranks;
    cudaStream_t stream;
    ncclDevComm device;

    Job()
    {
        NCCL(weft_comm_init_from_env(&comm)); /* It also picks the GPU. */
        NCCL(ncclCommUserRank(comm, &rank));
        NCCL(ncclCommCount(comm, &ranks));
        CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }

    ~Job()
    {
        NCCL(ncclDevCommDestroy(comm, &device));
        for (const Buffer<char> &made : buffers) {
            NCCL(ncclCommWindowDeregister(comm, made.place.window));
            NCCL(ncclMemFree(made.start));
        }
        NCCL(ncclCommDestroy(comm));
        CUDA(cudaStreamDestroy(stream));
    }

    /* These two are collective. */
    void create_device(const ncclDevCommRequirements &wanted)
    {
        NCCL(ncclDevCommCreate(comm, &wanted, &device));
    }

    template <class T> Buffer<T> buffer(size_t count)
    {
        const size_t bytes = count * sizeof(T);
        void *start;
        ncclWindow_t window;
        NCCL(ncclMemAlloc(&start, bytes));
        NCCL(ncclCommWindowRegister(comm, start, bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
        buffers.push_back({ (char *)start, bytes, window });
        return { (T *)start, count, window };
    }

    /* Sets each element to value_at(its index). */
    template <class T, class Values> void fill(Buffer<T> buffer, Values value_at)
    {
        std::vector<T> values(buffer.count);
        for (size_t i = 0; i < buffer.count; i++)
            values[i] = value_at(i);
        copy(buffer.start, values.data(), buffer.count * sizeof(T));
    }

    /* Ends the program unless each of the first `count` elements is value_at(its index). */
    template <class Values> void expect(Buffer<float> buffer, size_t count, Values value_at)
    {
        std::vector<float> values(buffer.count);
        copy(values.data(), buffer.start, buffer.count * sizeof(float));
        for (size_t i = 0; i < count; i++) {
            if (values[i] != value_at(i)) {
                fprintf(stderr, "rank %d: element %zu is %g, not %g\n", rank, i, values[i],
                        value_at(i));
                _Exit(1);
            }
            checked++;
            total += values[i];
        }
    }

    /* Each round has data of its own. The later ones replay what one launch() has enqueued, so a
     * kernel's arguments cannot tell it which round it is in. */
    template <class Prepare, class Enqueue, class Check>
    void run(Prepare prepare, Enqueue launch, Check check)
    {
        cudaGraphExec_t graph = nullptr;
        for (int round = 0; round < LAUNCHES + REPLAYS; round++) {
            if (round == LAUNCHES)
                graph = capture(launch);
            prepare(round);
            if (graph)
                CUDA(cudaGraphLaunch(graph, stream));
            else
                launch();
            wait();
            check(round);
        }
        CUDA(cudaGraphExecDestroy(graph));
        printf("rank %d, in a team of %d: %zu values are right, and add up to %.0f\n", rank,
               device.lsaSize, checked, total);
    }

  private:
    void copy(void *to, const void *from, size_t bytes)
    {
        CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
        CUDA(cudaStreamSynchronize(stream));
    }

    template <class Enqueue> cudaGraphExec_t capture(Enqueue launch)
    {
        cudaGraph_t graph;
        cudaGraphExec_t ready;
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        launch();
        CUDA(cudaStreamEndCapture(stream, &graph));
        CUDA(cudaGraphInstantiate(&ready, graph, 0));
        CUDA(cudaGraphDestroy(graph));
        return ready;
    }

    /* cudaStreamSynchronize alone would not return if another rank had failed. */
    void wait()
    {
        require(cudaPeekAtLastError() == cudaSuccess, "a launch");
        while (cudaStreamQuery(stream) == cudaErrorNotReady) {
            ncclResult_t state;
            NCCL(ncclCommGetAsyncError(comm, &state));
            require(state == ncclSuccess, "a kernel");
            sched_yield();
        }
        CUDA(cudaStreamSynchronize(stream));
    }

    ncclComm_t comm;
    std::vector<Buffer<char>> buffers;
    size_t checked = 0;
    double total = 0;
};
