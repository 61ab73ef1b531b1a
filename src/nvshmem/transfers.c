/* nvshmem/transfers.c: checking a put or a get, and finding a way to its local side. */
#include "nvshmem/transfers.h"

#include <inttypes.h>
#include <string.h>

#include "nvshmem/checks.h"
#include "nvshmem/life.h"
#include "nvshmem/memory.h"

static void launch_transfer(struct wf_nv_place place, struct wf_nvshmem_transfer_arguments *whole)
{
    uint64_t bytes = whole->count * whole->element_bytes;
    uint32_t blocks = wf_nv_blocks_for(bytes);
    if (whole->signal && blocks > 1) {
        struct wf_nvshmem_transfer_arguments data = *whole;
        data.signal = NULL;
        wf_nv_launch(place, WF_NV_TRANSFER, blocks, WF_NVSHMEM_THREADS, &data.state);
        whole->count = bytes = 0;
        blocks = 1;
    }
    wf_nv_launch(place, WF_NV_TRANSFER, blocks, wf_nv_threads_for(bytes), &whole->state);
}

static void copy_elements(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                          uint64_t count, int64_t bytes)
{
    if (to_stride == 1 && from_stride == 1) {
        memcpy(to, from, count * (size_t)bytes);
        return;
    }
    for (int64_t i = 0; i < (int64_t)count; i++)
        memcpy(to + i * to_stride * bytes, from + i * from_stride * bytes, (size_t)bytes);
}

static void refuse_capture(struct wf_nv_place place, const char *advice, const char *reason)
{
    struct wf_error err;
    int status;
    wf_nv_require(place.call,
                  WF_CU(&err, cuStreamGetCaptureInfo, wf_nv_stream_of(place), &status, NULL, NULL,
                        NULL, NULL),
                  &err);
    if (status != WF_CU_STREAM_CAPTURE_STATUS_NONE)
        wf_end_job(place.call, advice, "it cannot be captured in a graph, since %s", reason);
}

static void bounce_data(struct wf_nv_place place, const struct wf_nvshmem_transfer_arguments *whole)
{
    int64_t width = whole->element_bytes;
    uint64_t most = WF_NV_BOUNCE_BYTES / whole->element_bytes;
    refuse_capture(place, "pin that memory with nvshmemx_buffer_register",
                   "the GPU cannot reach the local buffer");
    wf_nv_await(place);
    for (uint64_t done = 0; done < whole->count; done += most) {
        struct wf_nvshmem_transfer_arguments part = *whole;
        char *to = whole->to + (int64_t)done * whole->to_stride * width;
        const char *from = whole->from + (int64_t)done * whole->from_stride * width;
        part.count = wf_min(whole->count - done, most);
        part.signal = NULL;
        part.to = part.gets ? wf_nv_bounce.pinned_base : to;
        part.from = part.gets ? from : wf_nv_bounce.pinned_base;
        *(part.gets ? &part.to_stride : &part.from_stride) = 1;
        if (!part.gets)
            copy_elements(wf_nv_bounce.base, 1, from, whole->from_stride, part.count, width);
        launch_transfer(place, &part);
        wf_nv_await(place);
        if (part.gets)
            copy_elements(to, whole->to_stride, wf_nv_bounce.base, 1, part.count, width);
    }
}

/* The driver can do that without holding up the host for all that is in the stream. */
static void move_plain_memory(struct wf_nv_place place,
                              const struct wf_nvshmem_transfer_arguments *a)
{
    struct wf_error err;
    char *mapped = wf_nv_heap_of(a->gets ? a->from : a->to, a->pe);
    if (!mapped || a->to_stride != 1 || a->from_stride != 1 || wf_nv.terms.on_host) {
        bounce_data(place, a);
        return;
    }
    wf_nv_require(place.call,
                  WF_CU(&err, cuMemcpyAsync, a->gets ? a->to : mapped, a->gets ? mapped : a->from,
                        a->count * a->element_bytes, wf_nv_stream_of(place)),
                  &err);
}

void wf_nv_queue_transfer(struct wf_nv_place place, struct wf_nvshmem_transfer_arguments *a)
{
    wf_nv_check_pe(place.call, a->pe);
    if (a->count > 0 && (a->to_stride < 1 || a->from_stride < 1))
        wf_end_job(place.call, NULL,
                   "the strides are %" PRId64 " and %" PRId64 ", and both must be at least 1",
                   a->to_stride, a->from_stride);
    if (a->signal)
        wf_nv_check_word(place.call, a->signal, sizeof *a->signal);
    if (a->count > 0)
        wf_nv_check_array(place.call, a->gets ? a->from : a->to, a->count,
                          a->gets ? a->from_stride : a->to_stride, a->element_bytes);
    if (a->count > 0 && (a->gets || a->from)) {
        char *local = wf_nv_reach(place.call, a->gets ? a->to : a->from);
        if (!local) {
            move_plain_memory(place, a);
            a->count = 0;
        } else if (a->gets) {
            a->to = local;
        } else {
            a->from = local;
        }
    }
    if (a->count > 0 || a->signal)
        launch_transfer(place, a);
}

void wf_nv_transfer(struct wf_nv_place place, struct wf_nvshmem_transfer_arguments *arguments)
{
    struct wf_cu_scope scope = wf_nv_enter(place.call);
    wf_nv_queue_transfer(place, arguments);
    wf_nv_finish(place, &scope);
}

void wf_nv_get_element(struct wf_nv_place place, void *to, const void *from, uint32_t bytes, int pe)
{
    struct wf_cu_scope scope = wf_nv_enter(place.call);
    refuse_capture(place, "use a get of one element", "it returns its result");
    wf_nv_check_pe(place.call, pe);
    wf_nv_check_word(place.call, from, bytes);
    launch_transfer(place, &(struct wf_nvshmem_transfer_arguments){ .to = wf_nv_bounce.pinned_base,
                                                                    .from = from,
                                                                    .count = 1,
                                                                    .to_stride = 1,
                                                                    .from_stride = 1,
                                                                    .element_bytes = bytes,
                                                                    .pe = pe,
                                                                    .gets = true });
    wf_nv_await(place);
    memcpy(to, wf_nv_bounce.base, bytes);
    wf_cu_leave(&scope);
}
