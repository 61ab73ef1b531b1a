/* device/rank.h: one process of a job that tests the device API. */
#pragma once
#include <nccl_device.h>
#include <stdio.h>
#include <stdlib.h>

#include <vector>

#define EXPECT(condition, ...)                                              \
    do {                                                                    \
        if (!(condition)) {                                                 \
            fprintf(stderr, "%s:%d: %s: ", __FILE__, __LINE__, #condition); \
            fprintf(stderr, __VA_ARGS__);                                   \
            fputc('\n', stderr);                                            \
            _Exit(1);                                                       \
        }                                                                   \
    } while (0)

#define NCCL(call) EXPECT((call) == ncclSuccess, "%s", ncclGetLastError(NULL))
#define CUDA(call) EXPECT((call) == cudaSuccess, "%s", cudaGetErrorString(cudaGetLastError()))

/* In a kernel that has `verdict`: keeps the line of a check that has failed. */
#define CHECK(condition) ((condition) ? (void)0 : (void)(*verdict = __LINE__))

struct Window {
    char *start;
    size_t bytes;
    ncclWindow_t handle;
};

/* The parent checks the exit status of all but this one, if a case ends it by a signal. */
constexpr int VICTIM = 1;

struct Rank {
    int rank, ranks;
    const char *argument; /* of the case, or "" */
    ncclComm_t comm;
    cudaStream_t stream;
    int *verdict; /* on the GPU */
    std::vector<Window> windows;
    std::vector<ncclDevComm> devices;

    /* Both are collective, and last until finish(). The window is zeroed on all ranks. */
    Window window(size_t bytes);
    ncclDevComm device(const ncclDevCommRequirements &requirements);

    /* Waits for the stream, and fails if a kernel's check or the communicator has. */
    void sync();

    /* Through shared memory, so that it works whatever the communicator does. */
    void meet();

    /* Waits until the communicator has failed, and gives the code. */
    ncclResult_t await_error();

    void finish();
};

struct Case {
    const char *name;
    void (*run)(Rank &self);
    Case *next;
    Case(const char *name, void (*run)(Rank &self));
};

#define CASE(name)                        \
    static void name(Rank &self);         \
    static Case name##_case(#name, name); \
    static void name(Rank &self)

__host__ __device__ inline uint64_t mix(uint64_t a, uint64_t b = 0, uint64_t c = 0)
{
    uint64_t x = ((a * 1000003 + b) * 1000003 + c + 1) * 0x9e3779b97f4a7c15u;
    return (x ^ x >> 29) * 0xbf58476d1ce4e5b9u >> 8;
}
