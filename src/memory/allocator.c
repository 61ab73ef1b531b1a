/* memory/allocator.c: the list of allocations, and exporting memory. */
#include "memory/allocator.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/lock.h"

struct wf_allocation {
    struct wf_allocation *next;
    struct wf_buffer buffer;
    wf_cu_context context; /* NULL on the host */
    atomic_int references;
    atomic_bool freed;
};

WF_DEFINE_LOCK(list_lock)
static struct wf_allocation *allocations;

/* As with cudaMalloc and peer access, the program's other GPUs may use it. It opens no context. */
static void allow_peers(const struct wf_device *device, const struct wf_buffer *buffer)
{
    int gpus = 0;
    WF_CU_CODE(cuDeviceGetCount, &gpus);
    for (int other = 0, able; other < gpus; other++)
        if (other != device->ordinal &&
            WF_CU_CODE(cuDeviceCanAccessPeer, &able, other, device->ordinal) == WF_CU_SUCCESS &&
            able)
            wf_segment_allow(other, buffer->base, buffer->bytes);
}

static enum wf_cause create_buffer(struct wf_buffer *buffer, const struct wf_device *device,
                                   uint64_t bytes, struct wf_error *err)
{
    struct wf_cu_scope scope;
    WF_TRY(wf_cu_enter(&scope, device->context, err));
    enum wf_cause cause = wf_buffer_create(buffer, device, bytes, err);
    if (cause == WF_OK && buffer->kind == WF_BUFFER_SHAREABLE)
        allow_peers(device, buffer);
    wf_cu_leave(&scope);
    return cause;
}

enum wf_cause wf_memory_allocate(const struct wf_device *device, uint64_t bytes, void **out,
                                 struct wf_error *err)
{
    struct wf_allocation *allocation = calloc(1, sizeof *allocation);
    if (!allocation)
        return wf_fail_memory(err, "the record of an allocation");
    if (create_buffer(&allocation->buffer, device, bytes, err) != WF_OK) {
        free(allocation);
        return err->cause;
    }
    allocation->context = device->context;
    atomic_init(&allocation->references, 1);
    *out = allocation->buffer.base;
    pthread_mutex_lock(&list_lock);
    allocation->next = allocations;
    allocations = allocation;
    pthread_mutex_unlock(&list_lock);
    return WF_OK;
}

enum wf_cause wf_memory_free(void *pointer, struct wf_error *err)
{
    pthread_mutex_lock(&list_lock);
    struct wf_allocation **at = &allocations, *allocation;
    while ((allocation = *at) && allocation->buffer.base != pointer)
        at = &allocation->next;
    if (allocation)
        *at = allocation->next;
    pthread_mutex_unlock(&list_lock);
    if (!allocation)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "free each result of ncclMemAlloc once",
                       "%p is not the start of a live allocation of ncclMemAlloc", pointer);

    atomic_store_explicit(&allocation->freed, true, memory_order_relaxed);
    /* While the process exits the driver may be gone already, and the memory with it. */
    struct wf_cu_scope scope;
    if (wf_cu_enter(&scope, allocation->context, err) == WF_OK) {
        wf_buffer_destroy(&allocation->buffer);
        wf_cu_leave(&scope);
    }
    wf_allocation_release(allocation);
    return WF_OK;
}

bool wf_allocation_is_freed(const struct wf_allocation *allocation)
{
    return allocation && atomic_load_explicit(&allocation->freed, memory_order_relaxed);
}

void wf_allocation_release(struct wf_allocation *allocation)
{
    /* Acquire and release: the last one to let go sees all other uses as over. */
    if (allocation &&
        atomic_fetch_sub_explicit(&allocation->references, 1, memory_order_acq_rel) == 1)
        free(allocation);
}

static struct wf_allocation *find(const void *pointer, uint64_t bytes)
{
    pthread_mutex_lock(&list_lock);
    struct wf_allocation *allocation = allocations;
    while (allocation &&
           !wf_range_holds(allocation->buffer.base, allocation->buffer.bytes, pointer, bytes))
        allocation = allocation->next;
    if (allocation)
        atomic_fetch_add_explicit(&allocation->references, 1, memory_order_relaxed);
    pthread_mutex_unlock(&list_lock);
    return allocation;
}

static enum wf_cause export_from_gpu(const void *pointer, uint64_t bytes, struct wf_export *out,
                                     struct wf_error *err)
{
    void *base;
    size_t capacity;
    wf_cu_memory memory;
    if (WF_CU_CODE(cuMemGetAddressRange, &base, &capacity, pointer) != WF_CU_SUCCESS ||
        !wf_range_holds(base, capacity, pointer, bytes) ||
        WF_CU_CODE(cuMemRetainAllocationHandle, &memory, base) != WF_CU_SUCCESS)
        return WF_OK;
    out->base = base;
    out->bytes = capacity;
    enum wf_cause cause = wf_segment_export(memory, &out->fd, err);
    WF_CU_CODE(cuMemRelease, memory);
    return out->allocation ? cause : WF_OK; /* Others' memory need not be exportable. */
}

static enum wf_cause export_from_host(struct wf_export *out, struct wf_error *err)
{
    if (!out->allocation || out->allocation->buffer.kind != WF_BUFFER_HOST)
        return WF_OK;
    out->base = out->allocation->buffer.base;
    out->bytes = out->allocation->buffer.bytes;
    out->fd = fcntl(out->allocation->buffer.fd, F_DUPFD_CLOEXEC, 0);
    return out->fd >= 0 ? WF_OK : wf_fail_errno(err, "cannot share a window");
}

enum wf_cause wf_memory_export(const struct wf_device *device, const void *pointer, uint64_t bytes,
                               struct wf_export *out, struct wf_error *err)
{
    *out = (struct wf_export){ .fd = -1, .allocation = find(pointer, bytes) };
    enum wf_cause cause =
        device->gpu ? export_from_gpu(pointer, bytes, out, err) : export_from_host(out, err);
    if (cause != WF_OK) {
        wf_allocation_release(out->allocation);
        out->allocation = NULL;
    }
    return cause;
}
