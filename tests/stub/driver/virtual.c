/* virtual.c: virtual memory management. Physical memory is a memfd, whose name tells its GPU
 * and the process that made it. */
#include "stub.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_PREFIX "stub-gpu-"
#define RESERVED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static struct list physicals;

CUdevice physical_device(const struct physical *physical)
{
    for (CUdevice device = 0; device < settings.device_count; device++)
        if (settings.gpus[device] == physical->gpu)
            return device;
    return -1;
}

/* Memory counts once against the process that made it, for as long as that has any handle of it. */
static bool bears_the_charge(const struct physical *physical)
{
    EACH (struct physical, other, physicals)
        if (other != physical && other->inode == physical->inode)
            return false;
    return physical->inode != 0;
}

CUresult physical_create(CUmemGenericAllocationHandle *handle, int fd, int gpu, bool ours)
{
    struct stat facts;
    if (fd < 0 || fstat(fd, &facts) != 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    struct physical draft = { .fd = fd,
                              .gpu = gpu,
                              .bytes = (size_t)facts.st_size,
                              .handles = 1,
                              .inode = ours && gpu != TEAM_OF_GPUS ? facts.st_ino : 0 };
    if ((bears_the_charge(&draft) && memory_charge(gpu, draft.bytes) != CUDA_SUCCESS) ||
        (gpu == TEAM_OF_GPUS && !team_open(&draft))) {
        close(fd);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    struct physical *physical = object_create(MEMORY_HANDLE, sizeof *physical, NULL);
    draft.object = physical->object;
    *physical = draft;
    list_add(&physicals, physical);
    *handle = (uintptr_t)physical;
    return CUDA_SUCCESS;
}

void physical_collect(struct physical *physical)
{
    if (physical->handles || physical->mappings)
        return;
    if (bears_the_charge(physical))
        memory_refund(physical->gpu, physical->bytes);
    if (physical->team)
        team_close(physical);
    list_remove(&physicals, physical);
    close(physical->fd);
    object_destroy(physical);
}

CUresult physical_check(const struct physical *physical)
{
    TRY(object_check(physical, MEMORY_HANDLE));
    return physical->handles ? CUDA_SUCCESS
                             : MISUSE(CUDA_ERROR_INVALID_VALUE, "the handle has been released");
}

CUresult check_granular(uintptr_t address, size_t bytes)
{
    if (!bytes || (address | bytes) % STUB_GRANULARITY_BYTES)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "%#zx bytes at %#zx are not whole granules", bytes,
                      (size_t)address);
    return CUDA_SUCCESS;
}

static CUresult check_properties(const CUmemAllocationProp *properties)
{
    if (!settings.vmm)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        properties->requestedHandleTypes & ~(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR |
                                             (settings.fabric ? CU_MEM_HANDLE_TYPE_FABRIC : 0)) ||
        properties->win32HandleMetaData)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the properties are not those of device memory");
    return device_check(properties->location.id);
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    CALL(0);
    (void)option;
    TRY(check_properties(properties));
    *bytes = STUB_GRANULARITY_BYTES;
    return CUDA_SUCCESS;
}

int memory_file_create(int gpu, size_t bytes)
{
    char name[32];
    snprintf(name, sizeof name, NAME_PREFIX "%d-%d", gpu, getpid());
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)bytes) == 0)
        return fd;
    close(fd);
    return -1;
}

/* NULL on failure. */
static char *reserve(size_t bytes, size_t alignment)
{
    char *span = mmap(NULL, bytes + alignment, PROT_NONE, RESERVED, -1, 0);
    if (span == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)span % alignment;
    munmap(span, before);
    munmap(span + before + bytes, alignment - before);
    return span + before;
}

/* -1 on failure. */
static int open_memory(int gpu, size_t bytes)
{
    int fd = memory_file_create(gpu, bytes);
    if (fd < 0)
        return -1;
    char *view = reserve(bytes, STUB_GRANULARITY_BYTES);
    if (!view ||
        mmap(view, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        if (view)
            munmap(view, bytes);
        close(fd);
        return -1;
    }
    memory_spoil(view, bytes);
    munmap(view, bytes);
    return fd;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    CALL(UNSAFE);
    (void)flags;
    TRY(check_properties(properties));
    TRY(check_granular(0, bytes));
    int gpu = settings.gpus[properties->location.id];
    if (properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC && !settings.imex)
        return CUDA_ERROR_NOT_PERMITTED;
    if (bytes > settings.memory_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(physical_create(handle, open_memory(gpu, bytes), gpu, true));
    ((struct physical *)*handle)->handle_types = properties->requestedHandleTypes;
    ((struct physical *)*handle)->rdma_capable = properties->allocFlags.gpuDirectRDMACapable;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    CALL(UNDOES);
    struct physical *physical = (struct physical *)handle;
    TRY(physical_check(physical));
    physical->handles--;
    physical_collect(physical);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    CALL(0);
    struct region *mapping = region_find(address, MAPPING);
    if (!mapping)
        return CUDA_ERROR_INVALID_VALUE; /* Programs ask this way what kind of memory it is. */
    mapping->physical->handles++;
    *handle = (uintptr_t)mapping->physical;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    CALL(0);
    struct physical *physical = (struct physical *)handle;
    TRY(physical_check(physical));
    if (flags || !(physical->handle_types & type))
        return CUDA_ERROR_INVALID_VALUE;
    if (type == CU_MEM_HANDLE_TYPE_FABRIC) { /* As a real one, it keeps nothing alive. */
        snprintf(shareable, sizeof(CUmemFabricHandle), "/proc/%d/fd/%d", getpid(), physical->fd);
        return CUDA_SUCCESS;
    }
    int copy = fcntl(physical->fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *(int *)shareable = copy;
    return CUDA_SUCCESS;
}

/* False if the descriptor is not one that the stub exported. */
static bool read_name(int fd, int *gpu, pid_t *maker)
{
    static const char prefix[] = "/memfd:" NAME_PREFIX;
    char path[32], target[64] = "", *rest;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (readlink(path, target, sizeof target - 1) < 0 ||
        strncmp(target, prefix, strlen(prefix)) != 0)
        return false;
    *gpu = (int)strtol(target + strlen(prefix), &rest, 10);
    *maker = (pid_t)strtol(rest + 1, NULL, 10);
    return true;
}

static CUresult import_from_fabric(CUmemGenericAllocationHandle *handle, const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC), gpu;
    pid_t maker;
    if (fd >= 0 && read_name(fd, &gpu, &maker))
        return physical_create(handle, fd, gpu, maker == getpid());
    if (fd >= 0)
        close(fd);
    return MISUSE(CUDA_ERROR_INVALID_HANDLE, "the memory of that fabric handle is gone");
}

/* The descriptor stays the caller's. */
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shareable,
                                        CUmemAllocationHandleType type)
{
    CALL(UNSAFE);
    int fd = (int)(intptr_t)shareable, gpu;
    pid_t maker;
    if (!settings.vmm)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (type == CU_MEM_HANDLE_TYPE_FABRIC && settings.fabric)
        return import_from_fabric(handle, shareable);
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || !read_name(fd, &gpu, &maker))
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "descriptor %d is no exported memory", fd);
    if (gpu == TEAM_OF_GPUS && !settings.multicast)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (gpu != TEAM_OF_GPUS && !settings.imports_hidden &&
        physical_device(&(struct physical){ .gpu = gpu }) < 0)
        return CUDA_ERROR_INVALID_DEVICE;
    TRY(physical_create(handle, fcntl(fd, F_DUPFD_CLOEXEC, 0), gpu, maker == getpid()));
    ((struct physical *)*handle)->imported = true;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *pointer, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    CALL(0);
    if (!settings.vmm)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(check_granular(hint, bytes));
    if (flags || alignment & (alignment - 1))
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "bad flags or alignment");
    if (alignment < STUB_GRANULARITY_BYTES)
        alignment = STUB_GRANULARITY_BYTES;
    char *base = reserve(bytes, alignment);
    if (!base)
        return CUDA_ERROR_OUT_OF_MEMORY;
    region_add(&(struct region){ .kind = RESERVATION, .base = base, .bytes = bytes });
    *pointer = (CUdeviceptr)base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr pointer, size_t bytes)
{
    CALL(UNDOES);
    char *base = (char *)pointer;
    struct region *reservation = region_find(base, RESERVATION);
    if (!reservation || reservation->base != base || reservation->bytes != bytes)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the range is not exactly one reservation");
    if (region_overlapping(base, bytes, MAPPING))
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "part of the range is still mapped");
    munmap(base, bytes);
    region_remove(reservation);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    CALL(UNSAFE);
    char *base = (char *)pointer;
    struct physical *physical = (struct physical *)handle;
    TRY(physical_check(physical));
    TRY(check_granular(pointer, bytes));
    if (flags || offset || bytes != physical->bytes)
        return MISUSE(CUDA_ERROR_NOT_SUPPORTED, "an allocation can only be mapped whole");
    if (physical->team)
        team_await(physical->team);
    const struct region *reservation = region_find(base, RESERVATION);
    if (!reservation || base + bytes > reservation->base + reservation->bytes ||
        region_overlapping(base, bytes, MAPPING))
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the range is not reserved, or is mapped already");
    region_add(
        &(struct region){ .kind = MAPPING, .base = base, .bytes = bytes, .physical = physical });
    physical->mappings++;
    return CUDA_SUCCESS;
}

static CUresult check_whole_mappings(char *base, size_t bytes)
{
    TRY(check_granular((uintptr_t)base, bytes));
    for (char *at = base; at < base + bytes;) {
        const struct region *mapping = region_find(at, MAPPING);
        if (!mapping || mapping->base != at || at + mapping->bytes > base + bytes)
            return MISUSE(CUDA_ERROR_INVALID_VALUE, "the range is not made of whole mappings");
        at += mapping->bytes;
    }
    return CUDA_SUCCESS;
}

/* Waits for nothing, so a kernel that still uses the range is caught. */
CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes)
{
    CALL(UNSAFE | UNDOES);
    char *base = (char *)pointer;
    TRY(check_whole_mappings(base, bytes));
    for (struct region *mapping; (mapping = region_overlapping(base, bytes, MAPPING));) {
        if (mapping->physical->adapter_views > 0)
            report_misuse("the memory is still registered with an adapter");
        mapping->physical->mappings--;
        physical_collect(mapping->physical);
        region_remove(mapping);
    }
    void *reserved = mmap(base, bytes, PROT_NONE, RESERVED | MAP_FIXED, -1, 0);
    return reserved == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

/* A private mapping stands for a path that loses writes: only the writer ever sees them. A range
 * that the owner uses too has to stay sound. */
static CUresult set_access(struct region *mapping, const CUmemAccessDesc *access)
{
    if (access->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the location is no device");
    TRY(device_check(access->location.id));
    int gpu = settings.gpus[access->location.id], owner = mapping->physical->gpu;
    unsigned others = mapping->reachable_by & ~(1u << gpu);
    unsigned reachable_by = others | (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) << gpu;
    if (mapping->physical->team) { /* It gets no pages, so an ordinary access is a crash. */
        if (!team_has(mapping->physical->team, gpu))
            return MISUSE(CUDA_ERROR_INVALID_DEVICE, "the device is not in the multicast team");
        region_grant(mapping, reachable_by);
        return CUDA_SUCCESS;
    }
    if (settings.no_peer[gpu][owner])
        return CUDA_ERROR_INVALID_DEVICE;
    bool discards = settings.discards[gpu][owner] && !(reachable_by >> owner & 1);
    if (mmap(mapping->base, mapping->bytes, PROT_READ | PROT_WRITE,
             MAP_FIXED | (discards ? MAP_PRIVATE : MAP_SHARED), mapping->physical->fd,
             0) == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    region_grant(mapping, reachable_by);
    report("access %d %d", gpu, owner);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *accesses,
                        size_t count)
{
    CALL(UNSAFE);
    char *base = (char *)pointer;
    TRY(check_whole_mappings(base, bytes));
    for (char *at = base; at < base + bytes; at += region_find(at, MAPPING)->bytes)
        for (size_t i = 0; i < count; i++)
            TRY(set_access(region_find(at, MAPPING), &accesses[i]));
    return CUDA_SUCCESS;
}
