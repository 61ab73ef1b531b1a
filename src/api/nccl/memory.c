/* api/nccl/memory.c: allocating and registering memory. */
#include "api/nccl/api.h"
#include "comm/init.h"
#include "comm/registry.h"

static enum wf_cause allocate(void **pointer, size_t bytes, struct wf_error *err)
{
    struct wf_settings settings;
    struct wf_device device;
    WF_TRY(wf_nccl_require(pointer, "the pointer to the result", err));
    *pointer = NULL;
    if (bytes == 0)
        return WF_OK;
    if (bytes > WF_MAX_BYTES)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "size is %zu; allowed: 0 to %zu",
                       bytes, (size_t)WF_MAX_BYTES);
    WF_TRY(wf_settings_adopt(&settings, err));
    WF_TRY(wf_device_select(&settings, WF_CURRENT_DEVICE, &device, err));
    wf_comm_tidy();
    return wf_memory_allocate(&device, bytes, pointer, err);
}

WF_NCCL(ncclResult_t, ncclMemAlloc, (void **pointer, size_t bytes))
{
    struct wf_error err;
    return wf_nccl_report("ncclMemAlloc", allocate(pointer, bytes, &err), &err);
}

WF_NCCL(ncclResult_t, ncclMemFree, (void *pointer))
{
    struct wf_error err;
    if (!pointer)
        return ncclSuccess;
    wf_comm_tidy();
    return wf_nccl_report("ncclMemFree", wf_memory_free(pointer, &err), &err);
}

typedef enum wf_cause (*add_fn)(struct wf_comm *, const void *, uint64_t, void **,
                                struct wf_error *);
typedef enum wf_cause (*remove_fn)(struct wf_comm *, void *, struct wf_error *);

/* An empty range is accepted, and leaves *handle alone. */
static enum wf_cause add_range(add_fn add, ncclComm_t comm, const void *start, size_t bytes,
                               void **handle, struct wf_error *err)
{
    struct wf_comm *held;
    WF_TRY(wf_nccl_require(handle, "the pointer to the handle", err));
    WF_TRY(wf_comm_acquire(comm, &held, err));
    enum wf_cause cause = start && bytes > 0 ? add(held, start, bytes, handle, err) : WF_OK;
    wf_comm_release(held);
    return cause;
}

static enum wf_cause remove_range(remove_fn remove, ncclComm_t comm, void *handle,
                                  struct wf_error *err)
{
    struct wf_comm *held;
    WF_TRY(wf_comm_acquire(comm, &held, err));
    enum wf_cause cause = handle ? remove(held, handle, err) : WF_OK;
    wf_comm_release(held);
    return cause;
}

WF_NCCL(ncclResult_t, ncclCommRegister,
        (ncclComm_t comm, void *buffer, size_t bytes, void **handle))
{
    struct wf_error err;
    if (handle)
        *handle = NULL;
    return wf_nccl_report("ncclCommRegister",
                          add_range(wf_registry_add_buffer, comm, buffer, bytes, handle, &err),
                          &err);
}

WF_NCCL(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void *handle))
{
    struct wf_error err;
    return wf_nccl_report("ncclCommDeregister",
                          remove_range(wf_registry_remove_buffer, comm, handle, &err), &err);
}

/* No flag matters: each call's header says where its buffers are, so offsets may differ. */
WF_NCCL(ncclResult_t, ncclCommWindowRegister,
        (ncclComm_t comm, void *buffer, size_t bytes, ncclWindow_t *window, int flags))
{
    struct wf_error err;
    (void)flags;
    wf_group_start();
    return wf_nccl_end(
        "ncclCommWindowRegister",
        add_range(wf_registry_add_window, comm, buffer, bytes, (void **)window, &err), ncclSuccess,
        &err);
}

WF_NCCL(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t window))
{
    struct wf_error err;
    return wf_nccl_report("ncclCommWindowDeregister",
                          remove_range(wf_registry_remove_window, comm, window, &err), &err);
}
