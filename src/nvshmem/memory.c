/* nvshmem/memory.c: setting up the heap, and allocating from it. */
#include "nvshmem/memory.h"

#include <inttypes.h>
#include <string.h>

#include "comm/open_heap.h"
#include "nvshmem/launch.h"
#include "nvshmem/life.h"
#include "nvshmem/pieces.h"
#include "nvshmem/units.h"
#include "nvshmem/watcher.h"
#include "shmem/blocks.h"

static const char step[] = "making the symmetric heap";

/* Addresses at which the program's own allocations are mapped. They stay a block of the heap. */
struct berth {
    struct wf_extent extent;
    bool taken;
};

static struct wf_heap heap;
static struct wf_blocks blocks;
static WF_ARRAY(struct berth) berths;
static struct wf_buffer tables;
static bool is_open;

struct tables {
    char *heaps[WF_MAX_GPU_RANKS];
    uint64_t stage_locks[WEFT_NVSHMEM_STAGES];
};

static const struct wf_heap_kind *choose_kind(void)
{
    if (!wf_nv.terms.on_host && wf_pe.comm->fabric.medium != WF_GPU_MEMORY) {
        wf_nv.terms.on_host = true;
        wf_log(wf_pe.me == 0 ? WF_LOG_ALWAYS : WF_LOG_INFO, wf_pe.me,
               "the symmetric heap is in host memory, which is slower, because the GPUs do not map "
               "each other's; unset NVSHMEM_DISABLE_P2P and NCCL_P2P_DISABLE, and see "
               "`nvidia-smi topo -p2p w`");
    }
    return wf_nv.terms.on_host ? &wf_nv_host_heap
           : wf_nv.terms.fixed ? &wf_nv_static_heap
                               : &wf_nv_growing_heap;
}

/* The communicator has tested the paths between GPUs. */
static void find_mapped_pes(void)
{
    for (int pe = 0; pe < wf_pe.count; pe++) {
        bool mapped = wf_nv.terms.on_host ? wf_nv.hosts[pe] == wf_nv.hosts[wf_pe.me]
                                          : wf_pe.comm->gpu.routes.places[pe] != WF_NOT_MAPPED;
        wf_pe.slots[pe] = (int16_t)(mapped ? wf_pe.mapped : -1);
        if (mapped)
            wf_pe.mapped_pes[wf_pe.mapped++] = (int16_t)pe;
    }
    wf_nv.state.remote = (uint32_t)(wf_pe.count - wf_pe.mapped);
}

static bool has_atomics_with(const struct wf_gpu_facts *peer)
{
    const struct wf_device *device = &wf_pe.comm->device;
    if (wf_nv.terms.on_host) /* One GPU keeps its own in order, wherever the memory is. */
        return memcmp(&device->facts.uuid, &peer->uuid, sizeof peer->uuid) == 0;
    return wf_nv_shares_by_fabric() || wf_device_has_atomics_with(device, &peer->uuid);
}

/* Collective. Sets `peer_atomics`, and gives the memory of the smallest GPU. */
static enum wf_cause survey_gpus(uint64_t *least_bytes, struct wf_error *err)
{
    struct wf_gpu_facts facts[WF_MAX_GPU_RANKS];
    bool mine = true, all;
    struct wf_share gpus = { step, &wf_pe.comm->device.facts, facts, sizeof *facts, -1, NULL };
    WF_TRY(wf_session_gather(wf_pe.comm->session, WF_OK, &gpus, err));
    *least_bytes = UINT64_MAX;
    for (int pe = 0; pe < wf_pe.count; pe++) {
        *least_bytes = wf_min(*least_bytes, facts[pe].memory_bytes);
        mine = mine && (!wf_pe_is_mapped(pe) || has_atomics_with(&facts[pe]));
    }
    WF_TRY(wf_session_vote(wf_pe.comm->session, WF_OK, step, mine, &all, err));
    wf_nv.state.peer_atomics = all;
    return WF_OK;
}

static char *start_of(int pe)
{
    char *base = heap.view.pinned_base ? heap.view.pinned_base : heap.view.base;
    return wf_pe_is_mapped(pe) ? base + (uint64_t)wf_pe.slots[pe] * heap.view.stride : NULL;
}

char *wf_nv_heap_of(const void *at, int pe)
{
    return wf_pe_is_mapped(pe) ? start_of(pe) + ((const char *)at - wf_nv.state.heap) : NULL;
}

static enum wf_cause describe(uint64_t stages_at, struct wf_error *err)
{
    struct weft_nvshmem_state *state = &wf_nv.state;
    struct tables contents = { 0 };
    int first = wf_pe.me, end = wf_pe.me;
    while (first > 0 && wf_pe_is_mapped(first - 1))
        first--;
    while (end < wf_pe.count && wf_pe_is_mapped(end))
        end++;
    for (int pe = 0; pe < wf_pe.count; pe++)
        contents.heaps[pe] = start_of(pe);
    WF_TRY(wf_buffer_create(&tables, &wf_pe.comm->device, sizeof contents, err));
    struct tables *on_gpu = (struct tables *)tables.base;
    state->heap = start_of(wf_pe.me);
    state->heap_bytes = heap.bytes;
    state->near_heaps = start_of(first);
    state->near_stride = heap.view.stride;
    state->near_first = first;
    state->near_count = (uint32_t)(end - first);
    state->heaps = on_gpu->heaps;
    state->stages = state->remote ? state->heap + stages_at : NULL;
    state->stage_locks = on_gpu->stage_locks;
    return wf_nv_copy(on_gpu, &contents, sizeof contents, err);
}

enum wf_cause wf_nv_memory_start(struct wf_error *err)
{
    const struct wf_nv_terms *terms = &wf_nv.terms;
    const struct wf_heap_kind *kind = choose_kind();
    uint64_t gpu_bytes;
    bool grown = true;
    find_mapped_pes();
    WF_TRY(survey_gpus(&gpu_bytes, err));
    uint64_t rooms_bytes = (uint64_t)terms->teams * WEFT_NVSHMEM_ROOM_BYTES;
    uint64_t stages_bytes = (uint64_t)WEFT_NVSHMEM_STAGES * WEFT_NVSHMEM_STAGE_BYTES;
    uint64_t own_bytes =
        wf_round_up(rooms_bytes + (wf_nv.state.remote ? stages_bytes : 0), kind->block_alignment);
    uint64_t limit_bytes = !kind->grows                    ? (uint64_t)terms->static_bytes
                           : terms->most_bytes != WF_UNSET ? (uint64_t)terms->most_bytes
                                                           : gpu_bytes;
    WF_TRY(wf_heap_create(&heap, kind, own_bytes + limit_bytes, err));
    if (heap.bytes < own_bytes)
        WF_TRY(wf_heap_grow(&heap, own_bytes, &grown, err));
    if (!grown)
        return err->cause;
    if (!wf_blocks_take(&blocks, (struct wf_extent){ 0, own_bytes }))
        return wf_fail_memory(err, "the books of the symmetric heap");
    return describe(rooms_bytes, err);
}

enum wf_cause wf_nv_memory_open(struct wf_error *err)
{
    struct wf_heap_offer offer = { wf_nv.state.heap, heap.bytes, !wf_nv.state.peer_atomics,
                                   wf_nv_ask_exit };
    bool has_links;
    WF_TRY(wf_open_heap(wf_pe.comm, &offer, &has_links, err));
    is_open = true;
    wf_log(WF_LOG_INFO, wf_pe.me, "NVSHMEM maps %d of %d PEs, with a %s heap in %s memory%s",
           wf_pe.mapped, wf_pe.count, heap.kind->grows ? "growing" : "static",
           wf_nv.terms.on_host ? "host" : "GPU",
           has_links && !wf_nv.state.peer_atomics ? "; atomics go by the network" : "");
    wf_nv.state.device = wf_pe.comm->device_api.directory.state;
    return WF_OK;
}

void wf_nv_memory_close(void)
{
    if (is_open)
        wf_open_heap_close(wf_pe.comm);
    is_open = false;
}

void wf_nv_memory_stop(void)
{
    wf_nv_pieces_unmap_all();
    if (wf_nv.has_lost_context)
        wf_view_abandon(&heap.view);
    else
        wf_buffer_destroy(&tables);
    tables = (struct wf_buffer){ 0 };
    wf_heap_destroy(&heap);
    wf_blocks_destroy(&blocks);
    berths.count = 0;
}

static void barrier(const char *call)
{
    wf_nv_gather(call, step, NULL, NULL, NULL, 0);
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
    wf_nv.state.heap_bytes = heap.bytes;
    wf_open_heap_resize(wf_pe.comm, heap.bytes);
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
    if (end <= heap.bytes)
        return true;
    wf_nv_require(call, wf_heap_grow(&heap, end, &grown, &err), &err);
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
    struct wf_extent block = { .bytes = wf_heap_block_bytes(&heap, bytes) };
    if (alignment > heap.kind->granule) {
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
    if (!heap.kind->grows)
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
    struct berth berth = { .extent = { heap.bytes, bytes } };
    if (!WF_ARRAY_RESERVE(berths, 1))
        wf_end_job(call, "free some memory", "cannot allocate the books of the symmetric heap");
    take(call, berth.extent);
    heap.bytes += bytes;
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
    uint64_t whole = wf_round_up(wf_min(bytes, heap.limit_bytes), heap.kind->granule);
    struct berth *berth = find_berth(whole, wished);
    enum wf_cause cause = export_allocation(start, whole, &piece, &err);
    if (cause == WF_OK && !berth && whole > heap.limit_bytes - heap.bytes)
        cause = wf_fail(&err, WF_SYSTEM, WF_THIS_RANK, NULL, "the heap has no addresses left");
    uint64_t offset = berth ? berth->extent.offset : heap.bytes;
    wf_nv_require(call, wf_nv_pieces_map(&heap, cause, &piece, offset, whole, &mapped, &err), &err);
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
