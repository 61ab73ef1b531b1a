/* check.c: checks that end the process with what went wrong. */
#include "client.h"

#include <dirent.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct thread_state {
    CUcontext context;
    int depth;
    CUstreamCaptureMode mode;
};

static _Thread_local struct thread_state noted;

void fail(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "FAILED: %s\n", text);
    _exit(1);
}

void check_cuda(CUresult code, const char *call)
{
    if (code != CUDA_SUCCESS)
        fail("%s gave %d", call, code);
}

void check_nccl(ncclResult_t result, const char *call)
{
    if (result != ncclSuccess)
        fail("%s gave %d: %s", call, result, ncclGetLastError(NULL));
}

/* The stub cannot see exported descriptors, nor the host memory behind the pinned path. */
void check_no_shared_memory_is_left(void)
{
    char text[512];
    stub_await_frees();
    FILE *maps = fopen("/proc/self/maps", "r");
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(maps && descriptors);
    while (fgets(text, sizeof text, maps))
        if (strstr(text, "/memfd:"))
            fail("a mapping is left: %s", text);
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        memset(text, 0, sizeof text);
        if (readlinkat(dirfd(descriptors), entry->d_name, text, sizeof text - 1) > 0 &&
            strstr(text, "/memfd:"))
            fail("a descriptor is left: %s", text);
    }
    fclose(maps);
    closedir(descriptors);
}

static struct thread_state thread_state(void)
{
    struct thread_state state = { .mode = CU_STREAM_CAPTURE_MODE_GLOBAL };
    state.depth = stub_context_depth(&state.context);
    cuThreadExchangeStreamCaptureMode(&state.mode);
    cuThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){ state.mode });
    return state;
}

void thread_state_note(void)
{
    noted = thread_state();
}

ncclResult_t thread_state_check(ncclResult_t result, const char *call)
{
    struct thread_state now = thread_state();
    if (now.context != noted.context || now.depth != noted.depth)
        fail("%s changed the thread's context stack", call);
    if (now.mode != noted.mode)
        fail("%s changed the thread's capture mode", call);
    return result;
}
