/* shmem/request.c: checking the requests of remote PEs, and carrying them out. */
#include "shmem/request.h"

#include <string.h>

#include "shmem/doors.h"
#include "shmem/reach.h"
#include "shmem/rma.h"

static const char malformed[] = "is malformed",
                  not_symmetric[] = "names memory that is not symmetric here";

/* These accesses are another process's, and may be ordered by way of a third. ThreadSanitizer sees
 * neither that nor the accesses of mapped PEs. */
#ifdef __SANITIZE_THREAD__
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);
#define ON_BEHALF_OF_A_PEER(action)                         \
    (AnnotateIgnoreWritesBegin(__FILE__, __LINE__), action, \
     AnnotateIgnoreWritesEnd(__FILE__, __LINE__))
#else
#define ON_BEHALF_OF_A_PEER(action) action
#endif

/* The range that starts `lead` bytes before `place`, as mapped PEs see it. Its address is NULL
 * unless it lies within one region. */
static struct wf_target find(uint64_t place, uint64_t lead, uint64_t bytes)
{
    uint64_t index = (place >> WF_WINDOW_OFFSET_BITS) - 1, offset = wf_place_offset(place);
    struct wf_target target = { NULL, place - lead, wf_pe.me };
    if (index >= WF_MAX_REGIONS || offset < lead)
        return target;
    const struct wf_region *region = &wf_pe.regions[index];
    uint64_t size = wf_load_relaxed(&region->bytes);
    if (offset - lead < size && bytes <= size - (offset - lead))
        target.at = wf_window_at(region->view, wf_pe.slots[wf_pe.me], offset - lead);
    return target;
}

static const char *transfer(const struct wf_request *request, const void *payload, void *reply)
{
    bool puts = request->kind == WF_REQUEST_PUT;
    ptrdiff_t stride = request->width ? (ptrdiff_t)request->operand : 1;
    size_t width = request->width ? request->width : request->bytes;
    if (request->bytes == 0 || request->bytes % width)
        return malformed;
    struct wf_strides strides = { puts ? stride : 1, puts ? 1 : stride, request->bytes / width,
                                  width };
    uint64_t bytes = wf_strided_bytes(stride, strides.count, width);
    uint64_t lead = stride < 0 ? bytes - width : 0;
    struct wf_target target = find(request->place, lead, bytes);
    if (!target.at)
        return not_symmetric;
    ON_BEHALF_OF_A_PEER(wf_copy_strided(puts ? target.at + lead : reply,
                                        puts ? payload : target.at + lead, &strides));
    __atomic_thread_fence(__ATOMIC_ACQ_REL); /* Requests take effect in order, as a fence needs. */
    if (puts)
        wf_target_ring(target, bytes);
    return NULL;
}

static const char *apply(const struct wf_request *request, void *reply)
{
    struct wf_atomic atomic = { request->op, request->bytes, request->operand, request->expected };
    if (request->op >= WF_ATOMIC_OP_COUNT ||
        (atomic.bytes != 2 && atomic.bytes != 4 && atomic.bytes != 8) ||
        request->place % atomic.bytes)
        return malformed;
    struct wf_target target = find(request->place, 0, atomic.bytes);
    uint64_t old;
    if (!target.at)
        return not_symmetric;
    ON_BEHALF_OF_A_PEER(old = wf_atomic_apply(target.at, atomic));
    if (request->kind == WF_REQUEST_FETCH)
        wf_word_write(reply, old, atomic.bytes);
    if (atomic.op != WF_ATOMIC_fetch)
        wf_target_ring(target, atomic.bytes);
    return NULL;
}

static const char *note_finalizer(int from)
{
    uint64_t count = wf_load_relaxed(&wf_pe.remote_finalizers) + 1;
    if (wf_load_relaxed(&wf_pe.remote_finalizing[from]))
        return malformed;
    wf_store_relaxed(&wf_pe.remote_finalizing[from], count);
    wf_publish(&wf_pe.remote_finalizers, count); /* Pairs with the acquire in wait.c. */
    return NULL;
}

const char *wf_request_serve(int from, const struct wf_request *request, const void *payload,
                             void *reply)
{
    switch (request->kind) {
    case WF_REQUEST_PUT:
    case WF_REQUEST_GET:
        return transfer(request, payload, reply);
    case WF_REQUEST_UPDATE:
    case WF_REQUEST_FETCH:
        return apply(request, reply);
    case WF_REQUEST_STORE:
        return wf_door_store(request->place, request->operand, payload, request->bytes);
    case WF_REQUEST_KNOCK:
        return request->bytes == sizeof(struct wf_knock) ? wf_door_hear_knock(from, payload)
                                                         : malformed;
    case WF_REQUEST_FINALIZING:
        return note_finalizer(from);
    default:
        return malformed;
    }
}
