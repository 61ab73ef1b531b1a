/* mistakes.c: makes the named mistake and prints the driver's answer, to show that the stub's
 * silence in other tests means something. Device 0 is current at the start of each. */
#include <cuda.h>
#include <stdio.h>
#include <string.h>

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
        ROW(leak),           ROW(no_context),       ROW(allocation_in_capture),
        ROW(foreign_event),  ROW(destroyed_stream), ROW(outside_event_in_capture),
        ROW(foreign_kernel), ROW(foreign_memory),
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
