/* memory.c: plain device memory, pinned host memory, and questions about pointers.
 *
 * Every call that gives memory back first waits for the context's work, as the driver may. */
#include "stub.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ALL_GPUS ((1u << STUB_GPUS) - 1)
#define ALIGNMENT_BYTES 256
#define SPOILED_BYTES ((size_t)4 << 20)
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

static size_t used_bytes[STUB_GPUS]; /* by this process */

CUresult memory_charge(int gpu, size_t bytes)
{
    if (bytes > settings.memory_bytes - used_bytes[gpu])
        return CUDA_ERROR_OUT_OF_MEMORY;
    used_bytes[gpu] += bytes;
    return CUDA_SUCCESS;
}

void memory_refund(int gpu, size_t bytes)
{
    used_bytes[gpu] -= bytes;
}

/* Page faults would be most of what a short test costs. The advice needs a page in each granule. */
static void ask_for_huge_pages(char *base, size_t bytes)
{
    char *first = base + -(uintptr_t)base % STUB_GRANULARITY_BYTES, *end = first;
    for (; end + STUB_GRANULARITY_BYTES <= base + bytes; end += STUB_GRANULARITY_BYTES)
        *end = 0;
    if (end > first)
        madvise(first, (size_t)(end - first), MADV_COLLAPSE);
}

/* New memory is not zeroed. Only its start is spoiled, so that large allocations stay cheap. */
void memory_spoil(void *base, size_t bytes)
{
    bytes = bytes < SPOILED_BYTES ? bytes : SPOILED_BYTES;
    ask_for_huge_pages(base, bytes);
    memset(base, 0xa5, bytes);
}

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* The memory ends at a guard page, as nearly as its alignment allows. */
static CUresult allocate_guarded(enum kind kind, size_t bytes, unsigned reachable_by, void **out)
{
    size_t page = (size_t)getpagesize(), span = round_up(bytes, page);
    char *pages = mmap(NULL, span + page, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    mprotect(pages + span, page, PROT_NONE);
    *out = pages + span - round_up(bytes, ALIGNMENT_BYTES);
    memory_spoil(*out, bytes);
    region_add(&(struct region){ kind, *out, bytes, context_current(), reachable_by, NULL });
    return CUDA_SUCCESS;
}

static CUresult give_back(void *base, enum kind kind)
{
    struct region *region = region_find(base, kind);
    if (region)
        queue_drain(region->context);
    region = region_find(base, kind); /* The wait dropped the lock. */
    if (!region || region->base != base)
        return MISUSE(kind == REGISTRATION ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED
                                           : CUDA_ERROR_INVALID_VALUE,
                      "no %s starts at %p", kind_name(kind), base);
    size_t page = (size_t)getpagesize();
    char *pages = region->base - (uintptr_t)base % page;
    if (kind == DEVICE_MEMORY)
        memory_refund(region->context->gpu, region->bytes);
    if (kind != REGISTRATION)
        munmap(pages, round_up(region->bytes, page) + page);
    else if (msync(pages, region->bytes, MS_ASYNC) != 0)
        report_misuse("the memory was unmapped while it was registered");
    region_remove(region);
    return CUDA_SUCCESS;
}

void stub_reset_context(CUcontext context)
{
    static const enum kind kinds[] = { DEVICE_MEMORY, HOST_MEMORY, REGISTRATION };
    pthread_mutex_lock(&big_lock);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        for (struct region *region; (region = region_of_context(context, kinds[i]));)
            give_back(region->base, kinds[i]);
    context->object.id += 1ULL << 32;
    pthread_mutex_unlock(&big_lock);
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes)
{
    CALL(IN_CONTEXT | UNSAFE);
    int gpu = context_current()->gpu;
    void *base = NULL;
    if (!bytes)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the size is 0");
    TRY(memory_charge(gpu, bytes));
    CUresult code = allocate_guarded(DEVICE_MEMORY, bytes, 1u << gpu, &base);
    if (code)
        memory_refund(gpu, bytes);
    *pointer = (CUdeviceptr)base;
    return code;
}

CUresult cuMemFree_v2(CUdeviceptr pointer)
{
    CALL(IN_CONTEXT | UNSAFE | UNDOES);
    return pointer ? give_back((void *)pointer, DEVICE_MEMORY) : CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    CALL(IN_CONTEXT);
    *total_bytes = settings.memory_bytes;
    *free_bytes = settings.memory_bytes - used_bytes[context_current()->gpu];
    return CUDA_SUCCESS;
}

/* With unified addressing, every GPU reaches it whatever the flags. */
CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    CALL(IN_CONTEXT | UNSAFE);
    (void)flags;
    return allocate_guarded(HOST_MEMORY, bytes, ALL_GPUS, pointer);
}

CUresult cuMemAllocHost_v2(void **pointer, size_t bytes)
{
    CALL(IN_CONTEXT | UNSAFE);
    return allocate_guarded(HOST_MEMORY, bytes, ALL_GPUS, pointer);
}

CUresult cuMemFreeHost(void *pointer)
{
    CALL(IN_CONTEXT | UNSAFE | UNDOES);
    return pointer ? give_back(pointer, HOST_MEMORY) : CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *base, size_t bytes, unsigned flags)
{
    CALL(IN_CONTEXT | UNSAFE);
    size_t skew = (uintptr_t)base % (size_t)getpagesize();
    if (!bytes || msync((char *)base - skew, bytes + skew, MS_ASYNC) != 0)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the range is empty, or not all mapped");
    if (region_overlapping(base, bytes, 0))
        return MISUSE(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the range overlaps another");
    unsigned reachable_by =
        flags & CU_MEMHOSTREGISTER_PORTABLE ? ALL_GPUS : 1u << context_current()->gpu;
    region_add(
        &(struct region){ REGISTRATION, base, bytes, context_current(), reachable_by, NULL });
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *base)
{
    CALL(IN_CONTEXT | UNSAFE | UNDOES);
    return give_back(base, REGISTRATION);
}

static bool on_host(const struct region *region)
{
    return region->kind == HOST_MEMORY || region->kind == REGISTRATION;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *pointer, void *host, unsigned flags)
{
    CALL(IN_CONTEXT);
    const struct region *region = region_find(host, 0);
    if (flags || !region || !on_host(region) || !region_reachable(host, 1, context_current()->gpu))
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "%p is not pinned for this context", host);
    *pointer = (CUdeviceptr)host;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr pointer)
{
    CALL(IN_CONTEXT);
    const struct region *region = region_find((void *)pointer, 0);
    if (!region)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = (CUdeviceptr)region->base;
    if (bytes)
        *bytes = region->bytes;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer)
{
    CALL(attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER ? IN_CONTEXT : 0);
    const struct region *region = region_find((void *)pointer, 0);
    if (!region)
        return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        if (!region_reachable((void *)pointer, 1, context_current()->gpu))
            return CUDA_ERROR_INVALID_VALUE;
        *(CUdeviceptr *)value = pointer;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = on_host(region) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value =
            region->physical ? physical_device(region->physical) : region->context->device;
        return CUDA_SUCCESS;
    default:
        return MISUSE(CUDA_ERROR_NOT_SUPPORTED, "the stub lacks attribute %d", attribute);
    }
}
