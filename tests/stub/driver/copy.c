/* copy.c: copies and fills. Those without a stream use the legacy one. */
#include "stub.h"

static CUresult check_range(const void *base, size_t bytes, CUstream stream)
{
    int gpu = stream->object.context->gpu;
    if (!region_reachable(base, bytes, gpu))
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "GPU %d cannot reach all %zu bytes at %p", gpu,
                      bytes, base);
    return CUDA_SUCCESS;
}

static bool pageable(const void *address)
{
    return !region_find(address, 0) && !region_find(address, RESERVATION);
}

/* The driver copies plain allocations between any two GPUs, but a mapping only where it may. */
static CUresult check_side(const void *base, size_t bytes, CUstream stream)
{
    const struct region *plain = region_find(base, DEVICE_MEMORY);
    if (pageable(base) || (plain && region_reachable(base, bytes, plain->context->gpu)))
        return CUDA_SUCCESS;
    return check_range(base, bytes, stream);
}

/* A pageable source is read at once, and a pageable target is written before the call returns. */
static CUresult copy(void *to, const void *from, size_t bytes, CUstream stream, bool wait)
{
    TRY(stream_open(&stream));
    if (!bytes)
        return CUDA_SUCCESS;
    TRY(check_side(to, bytes, stream));
    TRY(check_side(from, bytes, stream));
    struct action action = { .type = COPY, .to = to, .from = from, .bytes = bytes };
    if (!stream->capture && !wait && pageable(from)) {
        action.owned = (void *)from;
        action.owned_bytes = bytes;
    }
    stream_enqueue(stream, &action);
    if (!stream->capture && (wait || pageable(to)))
        operation_wait(stream->last);
    return CUDA_SUCCESS;
}

/* symbol, its asynchronous twin, type of the target, type of the source */
/* clang-format off */
#define COPIES(X) \
    X(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr) \
    X(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *) \
    X(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void *, CUdeviceptr) \
    X(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr)
/* clang-format on */

#define DEFINE_COPIES(symbol, asynchronous, target, source)                      \
    CUresult symbol(target to, source from, size_t bytes)                        \
    {                                                                            \
        CALL(IN_CONTEXT | UNSAFE);                                               \
        return copy((void *)to, (const void *)from, bytes, NULL, true);          \
    }                                                                            \
    CUresult asynchronous(target to, source from, size_t bytes, CUstream stream) \
    {                                                                            \
        CALL(IN_CONTEXT);                                                        \
        return copy((void *)to, (const void *)from, bytes, stream, false);       \
    }
COPIES(DEFINE_COPIES)

/* Even a fill without a stream returns before it is done. */
static CUresult fill(CUdeviceptr to, uint32_t pattern, uint32_t width, size_t count,
                     CUstream stream)
{
    TRY(stream_open(&stream));
    TRY(check_range((void *)to, count * width, stream));
    stream_enqueue(stream, &(struct action){ .type = FILL,
                                             .to = (void *)to,
                                             .bytes = count * width,
                                             .pattern = pattern,
                                             .width = width });
    return CUDA_SUCCESS;
}

#define DEFINE_FILLS(bits, type)                                                                 \
    CUresult cuMemsetD##bits##_v2(CUdeviceptr to, type pattern, size_t count)                    \
    {                                                                                            \
        CALL(IN_CONTEXT | UNSAFE);                                                               \
        return fill(to, pattern, sizeof pattern, count, NULL);                                   \
    }                                                                                            \
    CUresult cuMemsetD##bits##Async(CUdeviceptr to, type pattern, size_t count, CUstream stream) \
    {                                                                                            \
        CALL(IN_CONTEXT);                                                                        \
        return fill(to, pattern, sizeof pattern, count, stream);                                 \
    }
DEFINE_FILLS(8, unsigned char)
DEFINE_FILLS(32, unsigned)
