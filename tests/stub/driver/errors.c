/* errors.c: the names of error codes. */
#include "stub.h"

/* clang-format off */
#define ERRORS(X) \
    X(INVALID_VALUE) X(OUT_OF_MEMORY) X(NOT_INITIALIZED) X(STUB_LIBRARY) X(NO_DEVICE) \
    X(INVALID_DEVICE) X(INVALID_IMAGE) X(INVALID_CONTEXT) X(NO_BINARY_FOR_GPU) \
    X(UNSUPPORTED_PTX_VERSION) X(OPERATING_SYSTEM) X(INVALID_HANDLE) X(ILLEGAL_STATE) X(NOT_FOUND) \
    X(NOT_READY) X(ILLEGAL_ADDRESS) X(CONTEXT_IS_DESTROYED) X(HOST_MEMORY_ALREADY_REGISTERED) \
    X(HOST_MEMORY_NOT_REGISTERED) X(NOT_PERMITTED) X(NOT_SUPPORTED) X(SYSTEM_NOT_READY) \
    X(SYSTEM_DRIVER_MISMATCH) X(STREAM_CAPTURE_UNSUPPORTED) X(STREAM_CAPTURE_INVALIDATED) \
    X(STREAM_CAPTURE_MERGE) X(STREAM_CAPTURE_UNMATCHED) X(STREAM_CAPTURE_UNJOINED) \
    X(STREAM_CAPTURE_ISOLATION) X(STREAM_CAPTURE_IMPLICIT) X(CAPTURED_EVENT) \
    X(STREAM_CAPTURE_WRONG_THREAD) X(UNKNOWN)
/* clang-format on */

CUresult cuGetErrorName(CUresult code, const char **name)
{
#define ROW(suffix) { CUDA_ERROR_##suffix, "CUDA_ERROR_" #suffix },
    static const struct {
        CUresult code;
        const char *name;
    } rows[] = { { CUDA_SUCCESS, "CUDA_SUCCESS" }, ERRORS(ROW) };
    *name = NULL;
    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++)
        if (rows[i].code == code)
            *name = rows[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text)
{
    return cuGetErrorName(code, text);
}
