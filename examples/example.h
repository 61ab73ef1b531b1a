/* example.h: the little that the examples need from CUDA, or from the CPU in its place.
 *
 * The driver is opened by name only so that they build without a CUDA toolkit. Each comment names
 * what a CUDA program would call instead. */
#pragma once
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft.h>

#define CHECK(call) require((call) == ncclSuccess, #call)

static inline void require(bool good, const char *what)
{
    if (good)
        return;
    fprintf(stderr, "%s has failed. %s\n", what, ncclGetLastError(NULL));
    exit(1);
}

static void *driver;
static int gpus; /* 0: the ranks work on host memory */

#define DRIVER(name, parameters) ((int(*) parameters)dlsym(driver, #name))
#define CUDA(name, parameters, ...) require(DRIVER(name, parameters)(__VA_ARGS__) == 0, #name)
#define CUDA_NOT_READY 600
#define CUDA_NON_BLOCKING 1

/* cudaGetDeviceCount. It comes first. */
static inline void find_gpus(void)
{
    const char *wanted = getenv("WEFT_DEVICE");
    if (!wanted || strcmp(wanted, "cpu") != 0)
        driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (driver && DRIVER(cuInit, (unsigned))(0) == 0)
        CUDA(cuDeviceGetCount, (int *), &gpus);
}

/* Where there are too few GPUs, ranks share them. */
static inline int device_of(int rank)
{
    return gpus ? rank % gpus : 0;
}

/* cudaSetDevice */
static inline void use_device(int device)
{
    void *context;
    if (!gpus)
        return;
    CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
    CUDA(cuCtxSetCurrent, (void *), context);
}

/* cudaStreamCreateWithFlags. The CPU has no streams. */
static inline cudaStream_t create_stream(void)
{
    cudaStream_t stream = NULL;
    if (gpus)
        CUDA(cuStreamCreate, (cudaStream_t *, unsigned), &stream, CUDA_NON_BLOCKING);
    return stream;
}

/* cudaMemcpyAsync, in either direction, and then cudaStreamSynchronize. */
static inline void copy(void *to, const void *from, size_t bytes, cudaStream_t stream)
{
    if (!gpus) {
        memcpy(to, from, bytes);
        return;
    }
    CUDA(cuMemcpyAsync, (void *, const void *, size_t, cudaStream_t), to, from, bytes, stream);
    CUDA(cuStreamSynchronize, (cudaStream_t), stream);
}

/* In place of cudaStreamSynchronize, which would not return if another rank had failed. */
static inline ncclResult_t wait_for(ncclComm_t comm, cudaStream_t stream)
{
    ncclResult_t result = ncclSuccess;
    while (gpus && result == ncclSuccess) {
        int state = DRIVER(cuStreamQuery, (cudaStream_t))(stream);
        require(state == 0 || state == CUDA_NOT_READY, "cuStreamQuery");
        CHECK(ncclCommGetAsyncError(comm, &result));
        if (state == 0)
            break;
    }
    return result;
}

/* Sets `count` floats on the device to `value`. */
static inline void fill(float *buffer, size_t count, float value, cudaStream_t stream)
{
    float *values = malloc(count * sizeof *values);
    require(values, "malloc");
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    copy(buffer, values, count * sizeof *values, stream);
    free(values);
}

static inline float read_one(const float *on_device, cudaStream_t stream)
{
    float value;
    copy(&value, on_device, sizeof value, stream);
    return value;
}
