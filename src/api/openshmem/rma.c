/* api/openshmem/rma.c: puts, gets and their order. */
#include "shmem/rma.h"

#include <string.h>

#include "api/openshmem/api.h"
#include "shmem/reach.h"

static_assert(SHMEM_SIGNAL_SET == WF_SIGNAL_SET && SHMEM_SIGNAL_ADD == WF_SIGNAL_ADD,
              "signal operators are passed on as they are");

/* clang-format off */
#define BLOCK(prefix, ctx, parameter, T, bytes, name, function) \
    API(void, prefix##name, parameter() T *dest, const T *source, size_t nelems, int pe) \
    { \
        function(CALL, ctx, dest, source, wf_array_bytes(nelems, bytes), pe); \
    }

#define SIGNALLED(prefix, ctx, parameter, T, bytes, name) \
    API(void, prefix##name, parameter() T *dest, const T *source, size_t nelems, \
        uint64_t *sig_addr, uint64_t signal, int sig_op, int pe) \
    { \
        wf_put_signal(CALL, ctx, dest, source, wf_array_bytes(nelems, bytes), sig_addr, signal, \
                      sig_op, pe); \
    }

#define STRIDED(prefix, ctx, parameter, T, bytes, name, function) \
    API(void, prefix##name, parameter() T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, \
        size_t nelems, int pe) \
    { \
        function(CALL, ctx, dest, source, dst, sst, nelems, bytes, pe); \
    }

#define SINGLE(prefix, ctx, parameter, T, put, get) \
    API(void, prefix##put, parameter() T *dest, T value, int pe) \
    { \
        uint64_t bits = 0; \
        if (sizeof value == 8 || sizeof value == 4) { \
            memcpy(&bits, &value, wf_min(sizeof value, sizeof bits)); \
            (sizeof value == 8 ? wf_put_8 : wf_put_4)(dest, bits, pe, ctx, CALL); \
        } else { \
            wf_put(CALL, ctx, dest, &value, sizeof value, pe); \
        } \
    } \
    API(T, prefix##get, parameter() const T *source, int pe) \
    { \
        T value; \
        wf_get(CALL, ctx, &value, source, sizeof value, pe); \
        return value; \
    }

#define BLOCKS(T, bytes, put, get) \
    WITH_AND_WITHOUT_CONTEXT(BLOCK, T, bytes, put, wf_put) \
    WITH_AND_WITHOUT_CONTEXT(BLOCK, T, bytes, put##_nbi, wf_put_nbi) \
    WITH_AND_WITHOUT_CONTEXT(BLOCK, T, bytes, get, wf_get) \
    WITH_AND_WITHOUT_CONTEXT(BLOCK, T, bytes, get##_nbi, wf_get_nbi) \
    WITH_AND_WITHOUT_CONTEXT(SIGNALLED, T, bytes, put##_signal) \
    WITH_AND_WITHOUT_CONTEXT(SIGNALLED, T, bytes, put##_signal_nbi)

#define TYPED(T, N, with) \
    BLOCKS(T, sizeof(T), N##_put, N##_get) \
    WITH_AND_WITHOUT_CONTEXT(STRIDED, T, sizeof(T), N##_iput, put_strided) \
    WITH_AND_WITHOUT_CONTEXT(STRIDED, T, sizeof(T), N##_iget, get_strided) \
    WITH_AND_WITHOUT_CONTEXT(SINGLE, T, N##_p, N##_g)

#define SIZED(bits, bytes) \
    BLOCKS(void, bytes, put##bits, get##bits) \
    WITH_AND_WITHOUT_CONTEXT(STRIDED, void, bytes, iput##bits, put_strided) \
    WITH_AND_WITHOUT_CONTEXT(STRIDED, void, bytes, iget##bits, get_strided)
/* clang-format on */

SHARED void put_strided(const char *call, shmem_ctx_t ctx, void *dest, const void *source,
                        ptrdiff_t dst, ptrdiff_t sst, size_t nelems, size_t bytes, int pe)
{
    wf_put_strided(call, ctx, dest, source, &(struct wf_strides){ dst, sst, nelems, bytes }, pe);
}

SHARED void get_strided(const char *call, shmem_ctx_t ctx, void *dest, const void *source,
                        ptrdiff_t dst, ptrdiff_t sst, size_t nelems, size_t bytes, int pe)
{
    wf_get_strided(call, ctx, dest, source, &(struct wf_strides){ dst, sst, nelems, bytes }, pe);
}

WEFT_SHMEM_RMA(TYPED, ~)
WEFT_SHMEM_SIZES(SIZED)
BLOCKS(void, 1, putmem, getmem)

API(void, fence, void)
{
    wf_order_writes(CALL, SHMEM_CTX_DEFAULT, false);
}

API(void, quiet, void)
{
    wf_order_writes(CALL, SHMEM_CTX_DEFAULT, true);
}

API(void, ctx_fence, shmem_ctx_t ctx)
{
    wf_order_writes(CALL, ctx, false);
}

API(void, ctx_quiet, shmem_ctx_t ctx)
{
    wf_order_writes(CALL, ctx, true);
}
