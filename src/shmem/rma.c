/* shmem/rma.c: copying to and from mapped PEs, and cutting the same into requests for the others.
 */
#include "shmem/rma.h"

#include <string.h>

#include "shmem/atomics.h"
#include "shmem/courier.h"
#include "shmem/ending.h"
#include "shmem/reach.h"

/* memmove may store a small size twice, and so undo what the target has done in between. */
WF_INLINE void copy(void *to, const void *from, uint64_t bytes)
{
#define COPY_WORD(size)            \
    if (bytes == (size)) {         \
        memmove(to, from, (size)); \
        return;                    \
    }
    COPY_WORD(8)
    COPY_WORD(4)
    COPY_WORD(2)
    COPY_WORD(1)
    memmove(to, from, bytes);
}

/* False if there is nothing to copy, and then the addresses may be anything. */
WF_INLINE bool has_data(const char *call, const void *context, const void *local, uint64_t bytes,
                        int pe)
{
    if (__builtin_expect(bytes > 0 && local, 1))
        return true;
    wf_reach_pe(call, context, pe);
    if (bytes > 0)
        wf_end_job(call, NULL, "the local address is NULL");
    return false;
}

/* A transfer with a PE on another host. */
struct transfer {
    const char *call;
    enum wf_request_kind kind;
    enum wf_haste haste; /* a get that is not for later waits for its data */
    int pe;
    uint64_t place, bytes; /* of the first element, and of all when they are packed */
    const void *local;
    size_t width; /* 0 unless it is strided */
    ptrdiff_t stride, local_stride;
};

static void request(const struct transfer *transfer)
{
    uint64_t ticket = 0;
    for (uint64_t done = 0, bytes; done < transfer->bytes; done += bytes) {
        bytes = wf_min(transfer->bytes - done, wf_conduits_chunk_bytes());
        struct wf_request chunk = { .kind = (uint8_t)transfer->kind,
                                    .width = (uint16_t)transfer->width,
                                    .bytes = (uint32_t)bytes,
                                    .place = transfer->place + done * (uint64_t)transfer->stride,
                                    .operand = (uint64_t)transfer->stride };
        struct wf_local local = { (char *)transfer->local +
                                      (ptrdiff_t)done * transfer->local_stride,
                                  transfer->local_stride };
        ticket = wf_courier_send(transfer->call, transfer->pe, &chunk, local,
                                 done + bytes < transfer->bytes ? WF_LATER : transfer->haste);
    }
    if (transfer->kind == WF_REQUEST_GET && transfer->haste != WF_LATER)
        wf_courier_await_reply(transfer->call, transfer->pe, ticket);
}

__attribute__((noinline)) static void request_block(const char *call, enum wf_request_kind kind,
                                                    enum wf_haste haste, int pe, uint64_t place,
                                                    uint64_t bytes, const void *local)
{
    request(&(struct transfer){ call, kind, haste, pe, place, bytes, local, 0, 1, 1 });
}

/* True if the PE is mapped, or there was nothing to put. */
WF_INLINE bool put(const char *call, const void *context, void *to, const void *from,
                   uint64_t bytes, int pe, enum wf_haste haste)
{
    if (!has_data(call, context, from, bytes, pe))
        return true;
    struct wf_target target = wf_reach(call, context, to, bytes, pe, WF_WRITES);
    if (!target.at) {
        request_block(call, WF_REQUEST_PUT, haste, target.pe, target.place, bytes, from);
        return false;
    }
    copy(target.at, from, bytes);
    wf_target_ring(target, bytes);
    return true;
}

WF_INLINE void get(const char *call, const void *context, void *to, const void *from,
                   uint64_t bytes, int pe, enum wf_haste haste)
{
    if (!has_data(call, context, to, bytes, pe))
        return;
    struct wf_target target = wf_reach(call, context, from, bytes, pe, WF_READS);
    if (!target.at) {
        request_block(call, WF_REQUEST_GET, haste, target.pe, target.place, bytes, to);
        return;
    }
    copy(to, target.at, bytes);
    __atomic_thread_fence(__ATOMIC_ACQUIRE); /* Gets take effect in the program's order. */
}

#define DEFINE(name, action, haste)                                                              \
    void name(const char *call, const void *context, void *to, const void *from, uint64_t bytes, \
              int pe)                                                                            \
    {                                                                                            \
        action(call, context, to, from, bytes, pe, haste);                                       \
    }
DEFINE(wf_put, put, WF_SOON)
DEFINE(wf_put_nbi, put, WF_LATER)
DEFINE(wf_get, get, WF_AT_ONCE)
DEFINE(wf_get_nbi, get, WF_LATER)

__attribute__((noinline)) static void reach_and_put(void *to, uint64_t bits, int pe,
                                                    const void *context, const char *call,
                                                    unsigned bytes)
{
    wf_put(call, context, to, &bits, bytes, pe);
}

WF_INLINE void put_word(void *to, uint64_t bits, int pe, const void *context, const char *call,
                        unsigned bytes)
{
    char *at = wf_reach_word_quickly(context, to, bytes, pe);
    if (!at) {
        reach_and_put(to, bits, pe, context, call, bytes);
        return;
    }
    memcpy(at, &bits, bytes);
    if (wf_may_sleep(wf_pe_doorbell(pe)))
        wf_word_ring(to, 0, pe, bytes);
}

void wf_put_4(void *to, uint64_t bits, int pe, const void *context, const char *call)
{
    put_word(to, bits, pe, context, call, 4);
}

void wf_put_8(void *to, uint64_t bits, int pe, const void *context, const char *call)
{
    put_word(to, bits, pe, context, call, 8);
}

uint64_t wf_strided_bytes(ptrdiff_t stride, size_t count, size_t element_bytes)
{
    uint64_t gaps = wf_array_bytes(count - 1, stride < 0 ? -(uint64_t)stride : (uint64_t)stride);
    return count == 0 ? 0 : wf_array_bytes(gaps + (gaps < UINT64_MAX), element_bytes);
}

WF_INLINE void copy_elements(char *to, const char *from, struct wf_strides strides, size_t bytes)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)strides.count; i++)
        memmove(to + i * strides.to * (ptrdiff_t)bytes, from + i * strides.from * (ptrdiff_t)bytes,
                bytes);
}

void wf_copy_strided(void *to, const void *from, const struct wf_strides *strides)
{
#define COPY_ELEMENTS(size)                      \
    case size:                                   \
        copy_elements(to, from, *strides, size); \
        break;
    switch (strides->element_bytes) {
        COPY_ELEMENTS(1)
        COPY_ELEMENTS(2)
        COPY_ELEMENTS(4)
        COPY_ELEMENTS(8)
    default:
        copy_elements(to, from, *strides, strides->element_bytes);
    }
}

/* Reaches all of a strided array. Its first element lies *lead bytes into the target. */
static struct wf_target reach_strided(const char *call, const void *context, const void *first,
                                      ptrdiff_t stride, const struct wf_strides *strides, int pe,
                                      enum wf_access access, uint64_t *lead)
{
    uint64_t bytes = wf_strided_bytes(stride, strides->count, strides->element_bytes);
    *lead = stride < 0 && bytes < UINT64_MAX ? bytes - strides->element_bytes : 0;
    return wf_reach(call, context, (const void *)((uintptr_t)first - *lead), bytes, pe, access);
}

void wf_put_strided(const char *call, const void *context, void *to, const void *from,
                    const struct wf_strides *strides, int pe)
{
    uint64_t lead;
    if (!has_data(call, context, from, strides->count, pe))
        return;
    struct wf_target target =
        reach_strided(call, context, to, strides->to, strides, pe, WF_WRITES, &lead);
    if (!target.at) {
        request(&(struct transfer){ call, WF_REQUEST_PUT, WF_SOON, target.pe, target.place + lead,
                                    wf_array_bytes(strides->count, strides->element_bytes), from,
                                    strides->element_bytes, strides->to, strides->from });
        return;
    }
    wf_copy_strided(target.at + lead, from, strides);
    wf_target_ring(target, wf_strided_bytes(strides->to, strides->count, strides->element_bytes));
}

void wf_get_strided(const char *call, const void *context, void *to, const void *from,
                    const struct wf_strides *strides, int pe)
{
    uint64_t lead;
    if (!has_data(call, context, to, strides->count, pe))
        return;
    struct wf_target target =
        reach_strided(call, context, from, strides->from, strides, pe, WF_READS, &lead);
    if (!target.at) {
        request(&(struct transfer){ call, WF_REQUEST_GET, WF_AT_ONCE, target.pe,
                                    target.place + lead,
                                    wf_array_bytes(strides->count, strides->element_bytes), to,
                                    strides->element_bytes, strides->from, strides->to });
        return;
    }
    wf_copy_strided(to, target.at + lead, strides);
    __atomic_thread_fence(__ATOMIC_ACQUIRE); /* As in get. */
}

void wf_put_signal(const char *call, const void *context, void *to, const void *from,
                   uint64_t bytes, uint64_t *signal, uint64_t value, int op, int pe)
{
    if (op != WF_SIGNAL_SET && op != WF_SIGNAL_ADD)
        wf_end_job(call, "use SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD", "sig_op is %d", op);
    struct wf_atomic update = { op == WF_SIGNAL_SET ? WF_ATOMIC_swap : WF_ATOMIC_fetch_add,
                                sizeof *signal, value, 0 };
    if (!put(call, context, to, from, bytes, pe, WF_LATER))
        wf_atomic_start(call, context, signal, update, NULL, pe);
    else if (op == WF_SIGNAL_SET)
        wf_atomic_set(call, context, signal, sizeof *signal, value, pe);
    else
        wf_atomic_fetch_add(call, context, signal, sizeof *signal, value, pe);
}

void wf_order_writes(const char *call, const void *context, bool complete)
{
    if (context != WF_NO_CONTEXT)
        wf_reach_pe(call, context, 0);
    if (complete) {
        wf_courier_quiet(call);
        wf_fence();
    } else {
        __atomic_thread_fence(__ATOMIC_RELEASE); /* Pairs with the acquire of any wait. */
    }
}
