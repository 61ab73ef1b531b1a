/* proto/header.h: what each rank tells every peer about a collective call.
 *
 * The header goes to a fixed place whatever the algorithm, because ranks that disagree pick
 * different algorithms. Each word carries a tag of the call's number in its top byte, so no order
 * is needed between the words. All are rewritten at each call, so a stale tag is two calls old. */
#pragma once
#include "base/types.h"
#include "proto/atomic.h"
#include "proto/mesh.h"

#define WF_HEADER_VALUE_BITS 56
#define WF_HEADER_VALUE_MASK (((uint64_t)1 << WF_HEADER_VALUE_BITS) - 1)
#define WF_WINDOW_OFFSET_BITS 40
#define WF_MAX_WINDOW_ID 0xffff

/* What all ranks must agree on. A field that the call does not have is 0. */
struct wf_signature {
    uint64_t count;
    uint32_t root;
    uint8_t kind, type, op; /* the last two are below 16 */
    uint8_t tuning;         /* 0, or what overrides the planner's choice (plan/tuning.h) */
};

static_assert(WF_TYPE_COUNT <= 16 && WF_OPERATOR_COUNT <= 16, "they share a byte of the header");

struct wf_header {
    uint64_t count, call; /* the signature */
    uint64_t in, out;     /* where the buffers lie in windows (wf_place), or 0 */
    uint64_t scalar_low, scalar_high;
};

WF_INLINE struct wf_header wf_header_make(const struct wf_signature *signature)
{
    uint64_t call = signature->kind | (uint64_t)signature->type << 8 |
                    (uint64_t)signature->op << 12 | (uint64_t)signature->tuning << 16 |
                    (uint64_t)signature->root << 24;
    struct wf_header header = { signature->count, call, 0, 0, 0, 0 };
    return header;
}

WF_INLINE struct wf_signature wf_header_signature(const struct wf_header *header)
{
    struct wf_signature signature = { header->count,
                                      (uint32_t)(header->call >> 24),
                                      (uint8_t)header->call,
                                      (uint8_t)(header->call >> 8 & 15),
                                      (uint8_t)(header->call >> 12 & 15),
                                      (uint8_t)(header->call >> 16) };
    return signature;
}

WF_INLINE void wf_header_set_scalar(struct wf_header *header, uint64_t bits)
{
    header->scalar_low = (uint32_t)bits;
    header->scalar_high = bits >> 32;
}

WF_INLINE uint64_t wf_header_scalar(const struct wf_header *header)
{
    return header->scalar_low | header->scalar_high << 32;
}

WF_INLINE uint64_t wf_place(uint32_t window_id, uint64_t offset)
{
    return (uint64_t)window_id << WF_WINDOW_OFFSET_BITS | offset;
}

WF_INLINE uint64_t wf_place_offset(uint64_t place)
{
    return place & (((uint64_t)1 << WF_WINDOW_OFFSET_BITS) - 1);
}

WF_INLINE bool wf_headers_agree(const struct wf_header *a, const struct wf_header *b)
{
    return a->count == b->count && a->call == b->call;
}

/* The offsets may differ. */
WF_INLINE bool wf_headers_share_windows(const struct wf_header *a, const struct wf_header *b)
{
    return ((a->in ^ b->in) | (a->out ^ b->out)) >> WF_WINDOW_OFFSET_BITS == 0;
}

/* Never 0, which is what a new segment holds. */
WF_INLINE uint64_t wf_header_tag(uint64_t call)
{
    return (call | 0x80) << WF_HEADER_VALUE_BITS;
}

WF_INLINE void wf_header_store(uint64_t *words, uint64_t call, const struct wf_header *header)
{
    uint64_t tag = wf_header_tag(call);
    wf_store_pair(words, tag | header->count, tag | header->call);
    wf_store_pair(words + 2, tag | header->in, tag | header->out);
    wf_store_pair(words + 4, tag | header->scalar_low, tag | header->scalar_high);
}

WF_INLINE void wf_header_post(const struct wf_mesh *mesh, int peer, uint32_t channel, uint64_t call,
                              const struct wf_header *header)
{
    wf_header_store((uint64_t *)wf_mesh_mailbox(mesh, peer, mesh->rank, channel, call), call,
                    header);
}

/* True once the whole of `peer`'s header for `call` is there; only then does *out mean anything. */
WF_INLINE bool wf_header_peek(const struct wf_mesh *mesh, int peer, uint32_t channel, uint64_t call,
                              struct wf_header *out)
{
    const uint64_t *words = (uint64_t *)wf_mesh_mailbox(mesh, mesh->rank, peer, channel, call);
    uint64_t tag = wf_header_tag(call);
    struct wf_pair a = wf_load_pair(words), b = wf_load_pair(words + 2),
                   c = wf_load_pair(words + 4);
    struct wf_header header = { a.low ^ tag,  a.high ^ tag, b.low ^ tag,
                                b.high ^ tag, c.low ^ tag,  c.high ^ tag };
    *out = header;
    return (header.count | header.call | header.in | header.out | header.scalar_low |
            header.scalar_high) <= WF_HEADER_VALUE_MASK;
}
