/* dma.c: GPUDirect RDMA, as the kernel module's side of it looks to the stand-in verbs.
 *
 * An adapter gets a view of its own. From then on a protection key keeps every thread but the GPUs'
 * away from the memory's usual addresses, on CPUs that have such keys. */
#include "stub.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int key = -1;

void dma_start(void)
{
    key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
}

void dma_admit_thread(void)
{
    if (key >= 0)
        pkey_set(key, 0);
}

/* NULL unless one allocation that was made for RDMA holds the range. */
static struct region *find_capable(const void *base, size_t bytes)
{
    struct region *mapping = region_find(base, MAPPING);
    return mapping && mapping->physical->rdma_capable &&
                   (const char *)base + bytes <= mapping->base + mapping->bytes
               ? mapping
               : NULL;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr pointer, size_t bytes,
                                       CUmemRangeHandleType type, unsigned long long flags)
{
    CALL(IN_CONTEXT);
    const struct region *mapping = find_capable((void *)pointer, bytes);
    if (!settings.dma_buf)
        return MISUSE(CUDA_ERROR_NOT_SUPPORTED, "the device does not offer DMA-BUF");
    if (!mapping || mapping->bytes != bytes || flags || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the stub exports only whole mappings for RDMA");
    *(int *)handle = fcntl(mapping->physical->fd, F_DUPFD_CLOEXEC, 0);
    return *(int *)handle < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

bool stub_is_gpu_memory(const void *address)
{
    pthread_mutex_lock(&big_lock);
    bool found = region_find(address, MAPPING) || region_find(address, DEVICE_MEMORY);
    pthread_mutex_unlock(&big_lock);
    return found;
}

static void *map_view(const char *base, size_t bytes, int dma_buf, uint64_t offset)
{
    struct region *mapping = find_capable(base, bytes);
    struct stat facts;
    current_call = "an adapter";
    if (!mapping || ((uintptr_t)base | bytes) % (size_t)getpagesize())
        return MISUSE(NULL, "the range is not whole pages of memory that was made for RDMA");
    if (dma_buf >= 0 && (fstat(dma_buf, &facts) != 0 || facts.st_ino != mapping->physical->inode ||
                         mapping->base + offset != base))
        return MISUSE(NULL, "the DMA-BUF and its offset are not those of the address");
    void *view = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, mapping->physical->fd,
                      base - mapping->base);
    if (view == MAP_FAILED)
        return NULL;
    if (key >= 0)
        pkey_mprotect(mapping->base, mapping->bytes, PROT_READ | PROT_WRITE, key);
    mapping->physical->adapter_views++;
    leaks_count(ADAPTER_VIEW, 1);
    return view;
}

void *stub_map_for_adapter(const void *base, size_t bytes, int dma_buf, uint64_t offset)
{
    pthread_mutex_lock(&big_lock);
    void *view = map_view(base, bytes, dma_buf, offset);
    pthread_mutex_unlock(&big_lock);
    return view;
}

void stub_unmap_for_adapter(const void *base, size_t bytes, void *view)
{
    pthread_mutex_lock(&big_lock);
    const struct region *mapping = region_find(base, MAPPING);
    if (mapping)
        mapping->physical->adapter_views--;
    leaks_count(ADAPTER_VIEW, -1);
    munmap(view, bytes);
    pthread_mutex_unlock(&big_lock);
}
