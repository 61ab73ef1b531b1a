/* nvshmem/checks.c: the bounds of the job and of the heap, and what the driver knows of a buffer.
 */
#include "nvshmem/checks.h"

#include <inttypes.h>

#include "nvshmem/memory.h"

void wf_nv_check_pe(const char *call, int pe)
{
    if (pe < 0 || pe >= wf_pe.count)
        wf_end_job(call, NULL, "pe is %d, and the job has PEs 0 to %d", pe, wf_pe.count - 1);
}

static void check_symmetric(const char *call, const void *at, uint64_t bytes)
{
    if (!wf_nv_heap_holds(at, bytes))
        wf_end_job(call, "pass an address from nvshmem_malloc",
                   "the %" PRIu64 " bytes at %p are not in the symmetric heap", bytes, at);
}

void wf_nv_check_word(const char *call, const void *at, uint64_t bytes)
{
    check_symmetric(call, at, bytes);
    if ((uintptr_t)at % bytes != 0)
        wf_end_job(call, NULL, "%p is not aligned to %" PRIu64 " bytes", at, bytes);
}

void wf_nv_check_array(const char *call, const char *at, uint64_t count, int64_t stride,
                       uint32_t element_bytes)
{
    int64_t last;
    if (__builtin_mul_overflow(count - 1, stride, &last) ||
        __builtin_mul_overflow(last, element_bytes, &last))
        wf_end_job(call, NULL, "%" PRIu64 " elements do not fit in the symmetric heap", count);
    check_symmetric(call, at, (uint64_t)last + element_bytes);
}

char *wf_nv_reach(const char *call, const char *at)
{
    char *on_gpu;
    int ordinal;
    if (wf_nv_heap_holds(at, 1))
        return (char *)at;
    if (!at)
        wf_end_job(call, NULL, "the local buffer is NULL");
    if (WF_CU_CODE(cuPointerGetAttribute, &on_gpu, WF_CU_POINTER_ATTRIBUTE_DEVICE_POINTER, at) ==
        WF_CU_SUCCESS)
        return on_gpu;
    if (WF_CU_CODE(cuPointerGetAttribute, &ordinal, WF_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, at) ==
        WF_CU_SUCCESS)
        wf_end_job(call, "allocate it on this PE's GPU",
                   "the local buffer %p belongs to device %d, and this PE cannot reach it",
                   (const void *)at, ordinal);
    return NULL;
}
