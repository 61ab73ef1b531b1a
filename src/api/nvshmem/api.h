/* api/nvshmem/api.h: what the files of the NVSHMEM interface share. */
#pragma once
#include <nvshmem_host.h>

#include "nvshmem/calls.h"
#include "nvshmem/transfers.h"

/* Logs a failure of `call`, and gives NVSHMEM's code. */
int wf_nv_report(const char *call, enum wf_cause cause, const struct wf_error *err);

static inline void wf_nv_require_pointer(const char *call, const void *pointer, const char *name)
{
    if (!pointer)
        wf_end_job(call, NULL, "%s is NULL", name);
}

/* A count that is too large stays so, without overflowing. */
static inline uint64_t wf_nv_bytes(size_t count, size_t element_bytes)
{
    uint64_t bytes;
    return __builtin_mul_overflow(count, element_bytes, &bytes) ? UINT64_MAX : bytes;
}

#define ON_HOST ((struct wf_nv_place){ __func__, .on_host = true, .waits = true })
#define ON_HOST_NBI ((struct wf_nv_place){ __func__, .on_host = true })
#define ON_STREAM ((struct wf_nv_place){ __func__, .stream = stream })

/* Unwraps a list of parameters or arguments. */
#define LIST(...) __VA_ARGS__
