/* mistakes.c: makes the named mistake and prints the driver's answer, to show that the stub's
 * silence in other tests means something. Device 0 is current at the start of each. */
#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "control.h"

#define GRANULE ((size_t)2 << 20)
#define SHAREABLE CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static CUcontext contexts[2];
static CUstream stream;

static CUresult leak(void)
{
    CUdeviceptr memory;
    return cuMemAlloc(&memory, 64);
}

static CUresult no_context(void)
{
    cuCtxSetCurrent(NULL);
    return leak();
}

static CUresult allocation_in_capture(void)
{
    CUgraph graph;
    cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    leak();
    return cuStreamEndCapture(stream, &graph);
}

static CUresult outside_event_in_capture(void)
{
    CUevent event;
    cuEventCreate(&event, 0);
    cuEventRecord(event, stream);
    cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    return cuStreamWaitEvent(stream, event, 0);
}

static CUresult foreign_event(void)
{
    CUevent event;
    cuCtxSetCurrent(contexts[1]);
    cuEventCreate(&event, 0);
    return cuEventRecord(event, stream);
}

static CUresult destroyed_stream(void)
{
    cuStreamDestroy(stream);
    return cuStreamSynchronize(stream);
}

/* Has a kernel of device 0 store a word at `to`. */
static CUresult put(CUdeviceptr to)
{
    static const unsigned long long image = 0xba55ed50;
    unsigned long long arguments[512] = { to, 1 };
    CUmodule module;
    CUfunction function;
    cuModuleLoadData(&module, &image);
    cuModuleGetFunction(&function, module, "wf_put");
    CUresult code =
        cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, (void *[]){ arguments }, NULL);
    return code ? code : cuStreamSynchronize(stream);
}

static CUresult foreign_kernel(void)
{
    cuCtxSetCurrent(contexts[1]);
    return put(0);
}

static CUresult foreign_memory(void)
{
    CUdeviceptr memory;
    cuCtxPushCurrent(contexts[1]);
    cuMemAlloc(&memory, 64);
    cuCtxPopCurrent(NULL);
    return put(memory);
}

static CUmemGenericAllocationHandle team;

/* A multicast object for two devices, of which the first `added` are added. */
static CUresult make_team(int added)
{
    CUresult code =
        cuMulticastCreate(&team, &(CUmulticastObjectProp){ 2, 2 * GRANULE, SHAREABLE, 0 });
    for (int device = 0; !code && device < added; device++)
        code = cuMulticastAddDevice(team, device);
    return code;
}

static CUresult bind_new(CUdevice device, CUmemAllocationHandleType types, size_t offset)
{
    CUmemGenericAllocationHandle memory;
    CUmemAllocationProp properties = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .requestedHandleTypes = types,
                                       .location = { CU_MEM_LOCATION_TYPE_DEVICE, device } };
    cuMemCreate(&memory, GRANULE, &properties, 0);
    return cuMulticastBindMem(team, offset, memory, 0, GRANULE, 0);
}

static CUresult device_added_twice(void)
{
    CUresult code = make_team(1);
    return code ? code : cuMulticastAddDevice(team, 0);
}

static CUresult team_overfilled(void)
{
    return make_team(3);
}

static CUresult outsider_bound(void)
{
    make_team(2);
    return bind_new(2, SHAREABLE, 0);
}

static CUresult private_memory_bound(void)
{
    make_team(2);
    return bind_new(0, CU_MEM_HANDLE_TYPE_NONE, 0);
}

static CUresult bound_past_the_end(void)
{
    make_team(2);
    return bind_new(0, SHAREABLE, 2 * GRANULE);
}

static CUresult bound_twice(void)
{
    make_team(2);
    bind_new(0, SHAREABLE, 0);
    return bind_new(0, SHAREABLE, 0);
}

static CUresult other_range_unbound(void)
{
    make_team(2);
    bind_new(0, SHAREABLE, 0);
    return cuMulticastUnbind(team, 0, 0, 2 * GRANULE);
}

static CUresult used_before_all_have_bound(void)
{
    CUdeviceptr at;
    void *members[8];
    CUmemAccessDesc access = { { CU_MEM_LOCATION_TYPE_DEVICE, 0 },
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    make_team(2);
    bind_new(0, SHAREABLE, 0);
    cuMemAddressReserve(&at, 2 * GRANULE, 0, 0, 0);
    cuMemMap(at, 2 * GRANULE, 0, team, 0);
    CUresult code = cuMemSetAccess(at, 2 * GRANULE, &access, 1);
    stub_multicast_members((void *)at, members);
    return code;
}

static atomic_bool adding;

static void *add_late(void *unused)
{
    usleep(100000);
    atomic_store_explicit(&adding, true, memory_order_relaxed);
    cuMulticastAddDevice(team, 1);
    return unused;
}

/* No mistake, unless the call comes back before the team is whole. */
static CUresult bound_early(void)
{
    pthread_t thread;
    make_team(1);
    pthread_create(&thread, NULL, add_late, NULL);
    CUresult code = bind_new(0, SHAREABLE, 0);
    if (!atomic_load_explicit(&adding, memory_order_relaxed))
        code = CUDA_ERROR_NOT_READY;
    pthread_join(thread, NULL);
    return code;
}

int main(int argc, char **argv)
{
#define ROW(function)       \
    {                       \
#function, function \
    }
    static const struct {
        const char *name;
        CUresult (*make)(void);
    } mistakes[] = {
        ROW(leak),
        ROW(no_context),
        ROW(allocation_in_capture),
        ROW(foreign_event),
        ROW(destroyed_stream),
        ROW(outside_event_in_capture),
        ROW(foreign_kernel),
        ROW(foreign_memory),
        ROW(device_added_twice),
        ROW(team_overfilled),
        ROW(outsider_bound),
        ROW(private_memory_bound),
        ROW(bound_past_the_end),
        ROW(bound_twice),
        ROW(other_range_unbound),
        ROW(used_before_all_have_bound),
        ROW(bound_early),
    };
    cuInit(0);
    cuDevicePrimaryCtxRetain(&contexts[0], 0);
    cuDevicePrimaryCtxRetain(&contexts[1], 1);
    cuCtxSetCurrent(contexts[0]);
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    for (size_t i = 0; argc == 2 && i < sizeof mistakes / sizeof *mistakes; i++) {
        const char *answer;
        if (strcmp(argv[1], mistakes[i].name) != 0)
            continue;
        cuGetErrorName(mistakes[i].make(), &answer);
        puts(answer);
        return 0;
    }
    return 2;
}
