/* api/nvshmem/memory.c: the symmetric heap, and registered buffers. */
#include "nvshmem/memory.h"
#include "api/nvshmem/api.h"
#include "nvshmem/allocation.h"
#include "nvshmem/buffers.h"
#include "nvshmem/life.h"

void *nvshmem_malloc(size_t size)
{
    return wf_nv_allocate(__func__, size, 1, false);
}

void *nvshmem_calloc(size_t count, size_t size)
{
    return wf_nv_allocate(__func__, wf_nv_bytes(count, size), 1, true);
}

void *nvshmem_align(size_t alignment, size_t size)
{
    return wf_nv_allocate(__func__, size, alignment, false);
}

void nvshmem_free(void *ptr)
{
    wf_nv_free(__func__, ptr);
}

void *nvshmem_ptr(const void *ptr, int pe)
{
    wf_require_pe(__func__);
    return pe >= 0 && pe < wf_pe.count && wf_nv_heap_holds(ptr, 1) ? wf_nv_heap_of(ptr, pe) : NULL;
}

void *nvshmemx_mc_ptr(nvshmem_team_t team, const void *ptr)
{
    (void)team;
    (void)ptr;
    return NULL;
}

void *nvshmemx_buffer_register_symmetric(void *buf_ptr, size_t size, int flags)
{
    (void)flags;
    return wf_nv_adopt(__func__, buf_ptr, size, NULL);
}

void *nvshmemx_buffer_register_symmetric_at_preferred_address(void *buf_ptr, size_t size,
                                                              void *preferred_addr, int flags)
{
    (void)flags;
    return wf_nv_adopt(__func__, buf_ptr, size, preferred_addr);
}

int nvshmemx_buffer_unregister_symmetric(void *mmap_ptr, size_t size)
{
    struct wf_error err;
    if (wf_nv_disown(__func__, mmap_ptr, size))
        return NVSHMEMX_SUCCESS;
    wf_fail(&err, WF_ARGUMENT, WF_THIS_RANK, "pass the address that the registration gave",
            "no buffer is registered at %p", mmap_ptr);
    return wf_nv_report(__func__, err.cause, &err);
}

int nvshmemx_buffer_register(void *addr, size_t length)
{
    struct wf_error err;
    struct wf_cu_scope scope = wf_nv_enter(__func__);
    enum wf_cause cause = wf_nv_buffer_register(addr, length, &err);
    wf_cu_leave(&scope);
    return wf_nv_report(__func__, cause, &err);
}

int nvshmemx_buffer_unregister(void *addr)
{
    struct wf_error err;
    struct wf_cu_scope scope = wf_nv_enter(__func__);
    enum wf_cause cause = wf_nv_buffer_unregister(addr, &err);
    wf_cu_leave(&scope);
    return wf_nv_report(__func__, cause, &err);
}

void nvshmemx_buffer_unregister_all(void)
{
    if (!wf_nv.has_gpu)
        return;
    struct wf_cu_scope scope = wf_nv_enter(__func__);
    wf_nv_buffers_unregister_all();
    wf_cu_leave(&scope);
}
