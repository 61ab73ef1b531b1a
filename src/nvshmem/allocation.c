/* nvshmem/allocation.c: finding room in the heap on all PEs, and growing it. */
#include "nvshmem/allocation.h"

#include <inttypes.h>

#include "comm/open_heap.h"
#include "nvshmem/calls.h"
#include "nvshmem/life.h"
#include "nvshmem/memory.h"
#include "nvshmem/pieces.h"
#include "nvshmem/units.h"
#include "shmem/blocks.h"

/* Addresses at which the program's own allocations are mapped. They stay a block of the heap. */
struct berth {
    struct wf_extent extent;
    bool taken;
};

static struct wf_blocks blocks;
static WF_ARRAY(struct berth) berths;

enum wf_cause wf_nv_allocation_start(uint64_t own_bytes, struct wf_error *err)
{
    if (wf_blocks_take(&blocks, (struct wf_extent){ 0, own_bytes }))
        return WF_OK;
    return wf_fail_memory(err, "the books of the symmetric heap");
}

void wf_nv_allocation_stop(void)
{
    wf_blocks_destroy(&blocks);
    berths.count = 0;
}

static void barrier(const char *call)
{
    wf_nv_gather(call, "making the symmetric heap", NULL, NULL, NULL, 0);
}

/* Opens a collective call. The comparison is its barrier. */
static struct wf_cu_scope begin(const char *call, const char *doing, struct wf_nv_term first,
                                struct wf_nv_term second)
{
    struct wf_cu_scope scope = wf_nv_enter(call);
    wf_nv_quiet(call);
    wf_nv_compare(call, doing, first, second);
    return scope;
}

/* A barrier must follow before any PE uses the new bytes. */
static void publish_size(const char *call)
{
    struct wf_error err;
    wf_nv.state.heap_bytes = wf_nv_heap.bytes;
    wf_open_heap_resize(wf_pe.comm, wf_nv_heap.bytes);
    wf_nv_require(call, wf_nv_units_write(&err), &err);
}

static void take(const char *call, struct wf_extent block)
{
    if (!wf_blocks_take(&blocks, block))
        wf_end_job(call, "free some memory", "cannot allocate the books of the symmetric heap");
}

/* The verdict is the same on all PEs. */
static bool make_room(const char *call, uint64_t end, uint64_t bytes)
{
    struct wf_error err;
    bool grown;
    if (end <= wf_nv_heap.bytes)
        return true;
    wf_nv_require(call, wf_heap_grow(&wf_nv_heap, end, &grown, &err), &err);
    if (grown)
        publish_size(call);
    barrier(call); /* If the refusal came from a dead peer, the job ends here. */
    if (!grown)
        wf_heap_refuse(call, bytes, err.what);
    return grown;
}

static void *allocate(const char *call, uint64_t bytes, uint64_t alignment, bool zeroed)
{
    struct wf_error err;
    struct wf_extent block = { .bytes = wf_heap_block_bytes(&wf_nv_heap, bytes) };
    if (alignment > wf_nv_heap.kind->granule) {
        wf_heap_refuse(call, bytes, "the alignment is larger than the heap's, which is 2 MiB");
        return NULL;
    }
    block.offset = wf_blocks_find_room(&blocks, block.bytes, alignment);
    if (!make_room(call, block.offset + block.bytes, bytes))
        return NULL;
    take(call, block);
    if (zeroed) {
        wf_nv_require(call, wf_nv_clear(wf_nv.state.heap + block.offset, bytes, &err), &err);
        barrier(call);
    }
    return wf_nv.state.heap + block.offset;
}

void *wf_nv_allocate(const char *call, uint64_t bytes, uint64_t alignment, bool zeroed)
{
    wf_require_pe(call);
    if (bytes == 0)
        return NULL;
    if (alignment == 0 || (alignment & (alignment - 1)))
        wf_end_job(call, NULL, "the alignment is %" PRIu64 ", which is no power of two", alignment);
    struct wf_cu_scope scope = begin(call, zeroed ? "in nvshmem_calloc" : "in nvshmem_malloc",
                                     (struct wf_nv_term){ "the size", bytes },
                                     (struct wf_nv_term){ "the alignment", alignment });
    void *block = allocate(call, bytes, alignment, zeroed);
    wf_cu_leave(&scope);
    return block;
}

static uint64_t offset_of(const void *at)
{
    return (uintptr_t)at - (uintptr_t)wf_nv.state.heap;
}

static struct berth *berth_at(uint64_t offset)
{
    for (size_t i = 0; i < berths.count; i++)
        if (berths.items[i].extent.offset == offset)
            return &berths.items[i];
    return NULL;
}

void wf_nv_free(const char *call, void *block)
{
    if (!block || wf_ending_has_begun())
        return;
    wf_require_pe(call);
    uint64_t offset = offset_of(block);
    if (offset == 0 || wf_blocks_size(&blocks, offset) == 0 || berth_at(offset))
        wf_end_job(call, "pass an address that an allocation gave, and free it only once",
                   "%p is not a block of the symmetric heap", block);
    struct wf_cu_scope scope =
        begin(call, "in nvshmem_free", (struct wf_nv_term){ "the block's offset", offset },
              (struct wf_nv_term){ 0 });
    wf_blocks_free(&blocks, offset);
    wf_cu_leave(&scope);
}

/* A vacant one that is large enough, or else NULL. */
static struct berth *find_berth(uint64_t bytes, uint64_t wish)
{
    struct berth *best = NULL;
    for (size_t i = 0; i < berths.count; i++) {
        struct berth *berth = &berths.items[i];
        if (berth->taken || berth->extent.bytes < bytes)
            continue;
        if (berth->extent.offset == wish)
            return berth;
        best = best && best->extent.bytes <= berth->extent.bytes ? best : berth;
    }
    return best;
}

static enum wf_cause export_allocation(void *start, uint64_t bytes, struct wf_nv_piece *piece,
                                       struct wf_error *err)
{
    static const char advice[] =
        "pass a whole allocation from cuMemCreate, shareable as the heap is";
    wf_cu_memory memory;
    void *base;
    size_t capacity;
    if (!wf_nv_heap.kind->grows)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, NULL,
                       "only a heap that grows can take it; unset NVSHMEM_DISABLE_CUDA_VMM and "
                       "NVSHMEM_HEAP_KIND");
    if (WF_CU_CODE(cuMemGetAddressRange, &base, &capacity, start) != WF_CU_SUCCESS ||
        base != start || capacity != bytes ||
        WF_CU_CODE(cuMemRetainAllocationHandle, &memory, start) != WF_CU_SUCCESS)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "no allocation of %" PRIu64 " bytes is mapped at %p; %s", bytes, start,
                       advice);
    enum wf_cause cause = wf_nv_piece_export(memory, piece, err);
    WF_CU_CODE(cuMemRelease, memory);
    return cause == WF_OK ? WF_OK
                          : wf_fail(err, cause, WF_THIS_RANK, NULL, "%s; %s", err->what, advice);
}

static struct berth *add_berth(const char *call, uint64_t bytes)
{
    struct berth berth = { .extent = { wf_nv_heap.bytes, bytes } };
    if (!WF_ARRAY_RESERVE(berths, 1))
        wf_end_job(call, "free some memory", "cannot allocate the books of the symmetric heap");
    take(call, berth.extent);
    wf_nv_heap.bytes += bytes;
    publish_size(call);
    berths.items[berths.count] = berth;
    return &berths.items[berths.count++];
}

void *wf_nv_adopt(const char *call, void *start, uint64_t bytes, const void *wish)
{
    struct wf_nv_piece piece = { .fd = -1 };
    struct wf_error err;
    bool mapped;
    uint64_t wished = wish ? offset_of(wish) : 0;
    struct wf_cu_scope scope =
        begin(call, "registering symmetric memory", (struct wf_nv_term){ "the size", bytes },
              (struct wf_nv_term){ "the preferred offset", wished });
    uint64_t whole = wf_round_up(wf_min(bytes, wf_nv_heap.limit_bytes), wf_nv_heap.kind->granule);
    struct berth *berth = find_berth(whole, wished);
    enum wf_cause cause = export_allocation(start, whole, &piece, &err);
    if (cause == WF_OK && !berth && whole > wf_nv_heap.limit_bytes - wf_nv_heap.bytes)
        cause = wf_fail(&err, WF_SYSTEM, WF_THIS_RANK, NULL, "the heap has no addresses left");
    uint64_t offset = berth ? berth->extent.offset : wf_nv_heap.bytes;
    wf_nv_require(call, wf_nv_pieces_map(&wf_nv_heap, cause, &piece, offset, whole, &mapped, &err),
                  &err);
    if (mapped)
        (berth ? berth : add_berth(call, whole))->taken = true;
    barrier(call);
    if (!mapped)
        wf_heap_refuse(call, bytes, err.what);
    wf_cu_leave(&scope);
    return mapped ? wf_nv.state.heap + offset : NULL;
}

bool wf_nv_disown(const char *call, void *alias, uint64_t bytes)
{
    struct wf_error err;
    struct wf_cu_scope scope = wf_nv_enter(call);
    struct berth *berth = berth_at(offset_of(alias));
    wf_nv_require(call, WF_CU(&err, cuCtxSynchronize, ), &err);
    wf_nv_quiet(call);
    wf_nv_compare(call, "unregistering symmetric memory",
                  (struct wf_nv_term){ "the offset", berth ? berth->extent.offset : 0 },
                  (struct wf_nv_term){ "the size", bytes });
    bool found = berth && berth->taken;
    if (found) {
        wf_nv_pieces_unmap(berth->extent.offset);
        berth->taken = false;
    }
    wf_cu_leave(&scope);
    return found;
}
