/* memory/segment.c: segments on memfd and on CUDA's virtual memory management. */
#include "memory/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif
#define HUGE_PAGE_BYTES (2 * WF_MIB)
#define LEAST_HUGE_BYTES (4 * HUGE_PAGE_BYTES) /* The advice has a fixed cost on every core. */

static struct wf_cu_allocation properties_of(const struct wf_device *gpu)
{
    return (struct wf_cu_allocation){ .type = WF_CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .handle_types = WF_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = { WF_CU_MEM_LOCATION_TYPE_DEVICE, gpu->ordinal },
                                      .rdma_capable = gpu->facts.rdma };
}

enum wf_cause wf_segment_granule(const struct wf_device *gpu, uint64_t *bytes, struct wf_error *err)
{
    size_t granule = (size_t)sysconf(_SC_PAGESIZE);
    if (gpu) {
        struct wf_cu_allocation properties = properties_of(gpu);
        WF_TRY(WF_CU(err, cuMemGetAllocationGranularity, &granule, &properties,
                     WF_CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
    }
    *bytes = granule;
    return WF_OK;
}

enum wf_cause wf_segment_allocate(const struct wf_device *gpu, uint64_t bytes, wf_cu_memory *out,
                                  struct wf_error *err)
{
    struct wf_cu_allocation properties = properties_of(gpu);
    if (WF_CU(err, cuMemCreate, out, bytes, &properties, 0) == WF_OK)
        return WF_OK;
    return wf_fail(err, err->cause, err->rank, err->advice,
                   "cannot allocate %" PRIu64 " bytes on GPU %d: %s", bytes, gpu->ordinal,
                   err->what);
}

enum wf_cause wf_segment_export(wf_cu_memory memory, int *fd, struct wf_error *err)
{
    int exported;
    WF_TRY(WF_CU(err, cuMemExportToShareableHandle, &exported, memory,
                 WF_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    fcntl(exported, F_SETFD, FD_CLOEXEC);
    *fd = exported;
    return WF_OK;
}

enum wf_cause wf_segment_import(int fd, wf_cu_memory *out, struct wf_error *err)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the descriptor as a pointer. */
    return WF_CU(err, cuMemImportFromShareableHandle, out, (void *)(intptr_t)fd,
                 WF_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}

enum wf_cause wf_segment_create_in_fabric(const struct wf_device *gpu, uint64_t bytes,
                                          wf_cu_memory *out, struct wf_cu_fabric_handle *handle,
                                          struct wf_error *err)
{
    struct wf_cu_allocation properties = properties_of(gpu);
    properties.handle_types = WF_CU_MEM_HANDLE_TYPE_FABRIC;
    WF_TRY(WF_CU(err, cuMemCreate, out, bytes, &properties, 0));
    enum wf_cause cause =
        WF_CU(err, cuMemExportToShareableHandle, handle, *out, WF_CU_MEM_HANDLE_TYPE_FABRIC, 0);
    if (cause != WF_OK)
        WF_CU_CODE(cuMemRelease, *out);
    return cause;
}

int wf_segment_allow(int ordinal, void *at, uint64_t bytes)
{
    struct wf_cu_access access = { { WF_CU_MEM_LOCATION_TYPE_DEVICE, ordinal },
                                   WF_CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    return WF_CU_CODE(cuMemSetAccess, at, bytes, &access, 1);
}

enum wf_cause wf_segment_place(const struct wf_device *gpu, wf_cu_memory memory, void *at,
                               uint64_t bytes, struct wf_error *err)
{
    enum wf_cause cause = WF_CU(err, cuMemMap, at, bytes, 0, memory, 0);
    WF_CU_CODE(cuMemRelease, memory);
    if (cause != WF_OK)
        return cause;
    cause = wf_cu_check(wf_segment_allow(gpu->ordinal, at, bytes), "cuMemSetAccess", err);
    if (cause != WF_OK)
        WF_CU_CODE(cuMemUnmap, at, bytes);
    return cause;
}

/* Returns an errno. Left to fallocate, these two would end in SIGXFSZ and in the OOM killer. */
static int refuse_range(uint64_t offset, uint64_t bytes)
{
    struct rlimit limit;
    struct sysinfo machine;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes > limit.rlim_cur)
        return EFBIG;
    if (sysinfo(&machine) == 0 && bytes / machine.mem_unit > machine.totalram + machine.totalswap)
        return ENOMEM;
    return 0;
}

enum wf_cause wf_segment_commit(int fd, uint64_t offset, uint64_t bytes, struct wf_error *err)
{
    errno = refuse_range(offset, bytes);
    /* Now, or a later touch is a SIGBUS. In steps, since a signal undoes the call that it hits. */
    for (uint64_t done = 0; errno == 0 && done < bytes;) {
        uint64_t step = wf_min(bytes - done, WF_MIB);
        if (fallocate(fd, 0, (off_t)(offset + done), (off_t)step) == 0)
            done += step;
        else if (errno == EINTR)
            errno = 0;
    }
    if (errno == 0)
        return WF_OK;
    return wf_fail_errno(err, "cannot allocate %" PRIu64 " bytes of shared memory", bytes);
}

enum wf_cause wf_segment_vacate(void *at, uint64_t bytes, struct wf_error *err)
{
    if (madvise(at, bytes, MADV_REMOVE) == 0)
        return WF_OK;
    return wf_fail_errno(err, "cannot release %" PRIu64 " bytes of shared memory", bytes);
}

/* Before Linux 5.14 the advice is unknown, and the pages come as they are touched. */
enum wf_cause wf_segment_refill(void *at, uint64_t bytes, struct wf_error *err)
{
    if (madvise(at, bytes, MADV_POPULATE_WRITE) == 0 || errno == EINVAL)
        return WF_OK;
    return wf_fail_errno(err, "cannot allocate %" PRIu64 " bytes of shared memory", bytes);
}

static bool huge_pages_are_allowed(void)
{
    char choice[64] = "";
    int fd = open("/sys/kernel/mm/transparent_hugepage/enabled", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool allowed = read(fd, choice, sizeof choice - 1) > 0 && !strstr(choice, "[never]");
    close(fd);
    return allowed;
}

/* A huge page costs less to allocate, map and free than its small ones. Linux has this advice from
 * 6.1, and takes it where a range has a page already. Any failure leaves small pages. */
static void ask_for_huge_pages(int fd, uint64_t bytes)
{
    bytes -= bytes % HUGE_PAGE_BYTES;
    if (bytes < LEAST_HUGE_BYTES || refuse_range(0, bytes) != 0 || !huge_pages_are_allowed() ||
        ftruncate(fd, (off_t)bytes) != 0)
        return;
    char *wide = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (wide == MAP_FAILED)
        return;
    char *at = wide + -(uintptr_t)wide % HUGE_PAGE_BYTES;
    if (mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED) {
        for (uint64_t offset = 0; offset < bytes; offset += HUGE_PAGE_BYTES)
            fallocate(fd, 0, (off_t)offset, 1);
        madvise(at, bytes, MADV_COLLAPSE);
    }
    munmap(wide, bytes + HUGE_PAGE_BYTES);
}

static enum wf_cause create_on_host(uint64_t bytes, int *out, struct wf_error *err)
{
    int fd = memfd_create("weft", MFD_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "cannot create shared memory");
    ask_for_huge_pages(fd, bytes);
    if (wf_segment_commit(fd, 0, bytes, err) != WF_OK) {
        close(fd);
        return err->cause;
    }
    *out = fd;
    return WF_OK;
}

enum wf_cause wf_segment_create(const struct wf_device *gpu, uint64_t bytes, int *fd,
                                struct wf_error *err)
{
    if (!gpu)
        return create_on_host(bytes, fd, err);
    wf_cu_memory memory;
    WF_TRY(wf_segment_allocate(gpu, bytes, &memory, err));
    enum wf_cause cause = wf_segment_export(memory, fd, err);
    WF_CU_CODE(cuMemRelease, memory);
    return cause;
}
