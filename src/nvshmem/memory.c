/* nvshmem/memory.c: choosing the heap's kind, making it, and describing it to kernels. */
#include "nvshmem/memory.h"

#include <string.h>

#include "comm/open_heap.h"
#include "nvshmem/allocation.h"
#include "nvshmem/pieces.h"
#include "nvshmem/watcher.h"

static const char step[] = "making the symmetric heap";

struct wf_heap wf_nv_heap;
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
    char *base = wf_nv_heap.view.pinned_base ? wf_nv_heap.view.pinned_base : wf_nv_heap.view.base;
    return wf_pe_is_mapped(pe) ? base + (uint64_t)wf_pe.slots[pe] * wf_nv_heap.view.stride : NULL;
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
    state->heap_bytes = wf_nv_heap.bytes;
    state->near_heaps = start_of(first);
    state->near_stride = wf_nv_heap.view.stride;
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
    WF_TRY(wf_heap_create(&wf_nv_heap, kind, own_bytes + limit_bytes, err));
    if (wf_nv_heap.bytes < own_bytes)
        WF_TRY(wf_heap_grow(&wf_nv_heap, own_bytes, &grown, err));
    if (!grown)
        return err->cause;
    WF_TRY(wf_nv_allocation_start(own_bytes, err));
    return describe(rooms_bytes, err);
}

enum wf_cause wf_nv_memory_open(struct wf_error *err)
{
    struct wf_heap_offer offer = { wf_nv.state.heap, wf_nv_heap.bytes, !wf_nv.state.peer_atomics,
                                   wf_nv_ask_exit };
    bool has_links;
    WF_TRY(wf_open_heap(wf_pe.comm, &offer, &has_links, err));
    is_open = true;
    wf_log(WF_LOG_INFO, wf_pe.me, "NVSHMEM maps %d of %d PEs, with a %s heap in %s memory%s",
           wf_pe.mapped, wf_pe.count, wf_nv_heap.kind->grows ? "growing" : "static",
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
        wf_view_abandon(&wf_nv_heap.view);
    else
        wf_buffer_destroy(&tables);
    tables = (struct wf_buffer){ 0 };
    wf_heap_destroy(&wf_nv_heap);
    wf_nv_allocation_stop();
}
