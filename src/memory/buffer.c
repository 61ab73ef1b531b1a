/* memory/buffer.c: allocating and mapping a rank's own memory. */
#include "memory/buffer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static enum wf_cause create_on_host(struct wf_buffer *buffer, struct wf_error *err)
{
    WF_TRY(wf_segment_create(NULL, buffer->bytes, &buffer->fd, err));
    buffer->base = mmap(NULL, buffer->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, buffer->fd, 0);
    if (buffer->base != MAP_FAILED)
        return WF_OK;
    wf_fail_errno(err, "cannot map %" PRIu64 " bytes", buffer->bytes);
    close(buffer->fd);
    return err->cause;
}

static enum wf_cause create_shareable(struct wf_buffer *buffer, const struct wf_device *gpu,
                                      struct wf_error *err)
{
    wf_cu_memory memory;
    void *base;
    WF_TRY(wf_segment_allocate(gpu, buffer->bytes, &memory, err));
    if (WF_CU(err, cuMemAddressReserve, &base, buffer->bytes, 0, NULL, 0) != WF_OK) {
        WF_CU_CODE(cuMemRelease, memory);
        return err->cause;
    }
    if (wf_segment_place(gpu, memory, base, buffer->bytes, err) != WF_OK) {
        WF_CU_CODE(cuMemAddressFree, base, buffer->bytes);
        return err->cause;
    }
    buffer->base = base;
    return WF_OK;
}

enum wf_cause wf_buffer_create(struct wf_buffer *out, const struct wf_device *device,
                               uint64_t bytes, struct wf_error *err)
{
    struct wf_buffer buffer = { .bytes = bytes, .kind = WF_BUFFER_PLAIN, .fd = -1 };
    if (device->gpu && !device->facts.shareable) {
        void *base;
        WF_TRY(WF_CU(err, cuMemAlloc, &base, bytes));
        buffer.base = base;
    } else {
        uint64_t granule;
        WF_TRY(wf_segment_granule(device->gpu ? device : NULL, &granule, err));
        buffer.bytes = wf_round_up(bytes, granule);
        buffer.kind = device->gpu ? WF_BUFFER_SHAREABLE : WF_BUFFER_HOST;
        WF_TRY(device->gpu ? create_shareable(&buffer, device, err) : create_on_host(&buffer, err));
    }
    *out = buffer;
    return WF_OK;
}

int wf_buffer_dma_buf(const struct wf_buffer *buffer)
{
    int fd;
    if (WF_CU_CODE(cuMemGetHandleForAddressRange, &fd, buffer->base, buffer->bytes,
                   WF_CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) != WF_CU_SUCCESS)
        return -1;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return fd;
}

enum wf_cause wf_buffer_hold(struct wf_buffer *out, struct wf_buffer *buffer, struct wf_error *err)
{
    if (!buffer->holders) {
        if (!(buffer->holders = malloc(sizeof *buffer->holders)))
            return wf_fail_memory(err, "the count of a buffer's owners");
        atomic_init(buffer->holders, 1);
    }
    atomic_fetch_add_explicit(buffer->holders, 1, memory_order_relaxed);
    *out = *buffer;
    return WF_OK;
}

static void release(const struct wf_buffer *buffer)
{
    free(buffer->holders);
    switch (buffer->kind) {
    case WF_BUFFER_HOST:
        munmap(buffer->base, buffer->bytes);
        close(buffer->fd);
        break;
    case WF_BUFFER_SHAREABLE:
        WF_CU_CODE(cuMemUnmap, buffer->base, buffer->bytes);
        WF_CU_CODE(cuMemAddressFree, buffer->base, buffer->bytes);
        break;
    case WF_BUFFER_PLAIN:
        WF_CU_CODE(cuMemFree, buffer->base);
        break;
    }
}

void wf_buffer_destroy(struct wf_buffer *buffer)
{
    /* Acquire and release: pairs with the other owners' calls; their uses come before the free. */
    if (buffer->base && (!buffer->holders ||
                         atomic_fetch_sub_explicit(buffer->holders, 1, memory_order_acq_rel) == 1))
        release(buffer);
    *buffer = (struct wf_buffer){ 0 };
}
