/* gpu/engine.c: a rank's device memory, and the test of its paths to the peers. */
#include "gpu/engine.h"

#include <string.h>

#include "gpu/tours.h"

#define SPARE_BYTES WF_MIB /* for small things, and for uploads */

static enum wf_cause add_buffer(struct wf_gpu_engine *engine, size_t bytes, struct wf_error *err)
{
    if (!WF_ARRAY_RESERVE(engine->buffers, 1))
        return wf_fail_memory(err, "a list of buffers");
    struct wf_buffer *buffer = &engine->buffers.items[engine->buffers.count];
    WF_TRY(wf_buffer_create(buffer, engine->device, bytes, err));
    engine->buffers.count++;
    engine->upload_area = buffer->base;
    engine->upload_bytes = buffer->bytes;
    return WF_OK;
}

enum wf_cause wf_gpu_engine_take(struct wf_gpu_engine *engine, size_t bytes, void **out,
                                 struct wf_error *err)
{
    if (bytes + WF_LINE_BYTES > engine->upload_bytes)
        WF_TRY(add_buffer(engine, bytes + SPARE_BYTES, err));
    *out = engine->upload_area;
    engine->upload_area += wf_round_up(bytes, WF_LINE_BYTES);
    engine->upload_bytes -= wf_round_up(bytes, WF_LINE_BYTES);
    return WF_OK;
}

static enum wf_cause start_counters(struct wf_gpu_engine *engine, struct wf_error *err)
{
    char *state = (char *)engine->comm.state;
    uint64_t calls[WF_MAX_CHANNELS];
    for (size_t i = 0; i < WF_LENGTH(calls); i++)
        calls[i] = engine->first_call;
    WF_TRY(
        WF_CU(err, cuMemsetD8Async, state, 0, sizeof(struct wf_gpu_state), engine->module->stream));
    return wf_gpu_put(engine->module, state + offsetof(struct wf_gpu_state, calls), calls,
                      sizeof calls, engine->module->stream, err);
}

enum wf_cause wf_gpu_engine_read(struct wf_gpu_engine *engine, void *to, const void *from,
                                 size_t bytes, struct wf_error *err)
{
    char *pinned = (char *)engine->page->memory + engine->page->bytes - WF_GPU_READ_BYTES;
    assert(bytes <= WF_GPU_READ_BYTES);
    WF_TRY(wf_gpu_finish(engine->module,
                         WF_CU(err, cuMemcpyAsync, pinned, from, bytes, engine->module->stream),
                         err));
    memcpy(to, pinned, bytes);
    return WF_OK;
}

enum wf_cause wf_gpu_engine_create(struct wf_gpu_engine *engine, const struct wf_device *device,
                                   int ranks, const struct wf_settings *settings,
                                   struct wf_error *err)
{
    engine->device = device;
    WF_TRY(wf_gpu_module_get(device->context, &engine->module, err));
    engine->first_call = (uint64_t)settings->first_call;
    /* The end of the status page takes what the host reads back. */
    WF_TRY(wf_page_take(&engine->module->pages,
                        wf_status_bytes((uint32_t)ranks) + WF_GPU_READ_BYTES, &engine->page, err));
    WF_TRY(wf_order_create(&engine->order, settings->graph_mixing, err));
    engine->comm.status = engine->page->on_gpu;
    WF_TRY(
        wf_gpu_engine_take(engine, sizeof(struct wf_gpu_state), (void **)&engine->comm.state, err));
    return wf_gpu_finish(engine->module, start_counters(engine, err), err);
}

void wf_gpu_engine_abandon(struct wf_gpu_engine *engine)
{
    wf_view_abandon(&engine->outside);
    wf_view_abandon(&engine->stamps);
    wf_view_abandon(&engine->gates);
    engine->buffers.count = 0;
    engine->twin = (struct wf_buffer){ 0 };
    engine->order.latest = engine->order.link = NULL;
    engine->order.side = NULL;
}

void wf_gpu_engine_destroy(struct wf_gpu_engine *engine)
{
    for (size_t i = 0; i < engine->buffers.count; i++)
        wf_buffer_destroy(&engine->buffers.items[i]);
    free(engine->buffers.items);
    wf_gpu_tours_destroy(engine->tours);
    wf_buffer_destroy(&engine->twin);
    wf_view_destroy(&engine->outside);
    wf_view_destroy(&engine->stamps);
    wf_view_destroy(&engine->gates);
    wf_order_destroy(&engine->order);
    if (engine->page)
        wf_page_return(&engine->module->pages, engine->page);
}

/* Differs between communicators, so that what an earlier one left in the memory cannot pass. */
static uint64_t probe_word(const struct wf_gpu_engine *engine, int writer)
{
    return (engine->family << 16 | (uint64_t)writer) + 1;
}

static enum wf_cause clear_and_probe(struct wf_gpu_engine *engine, struct wf_error *err)
{
    const struct wf_mesh *mesh = &engine->comm.mesh;
    wf_cu_stream stream = engine->module->stream;
    uint64_t word = probe_word(engine, mesh->rank);
    /* Not the front, where the peers may be writing already; and slots need no clearing. */
    WF_TRY(WF_CU(err, cuMemsetD8Async, wf_mesh_segment(mesh, mesh->rank) + WF_FRONT_BYTES, 0,
                 mesh->layout.rings[0].slots_at - WF_FRONT_BYTES, stream));
    for (int peer = 0; peer < (int)mesh->layout.ranks; peer++) {
        if (wf_gpu_is_remote(&engine->routes, peer))
            continue;
        struct wf_front *front =
            (struct wf_front *)wf_gpu_mapped_segment(&engine->routes, mesh, peer);
        WF_TRY(wf_gpu_put(engine->module, &front->probes[engine->routes.places[mesh->rank]], &word,
                          sizeof word, stream, err));
    }
    return WF_OK;
}

enum wf_cause wf_gpu_engine_attach(struct wf_gpu_engine *engine, const struct wf_mesh *mesh,
                                   char *mapped, const int *places, uint64_t family,
                                   struct wf_error *err)
{
    engine->comm.mesh = *mesh;
    engine->routes.mapped = mapped;
    for (uint32_t rank = 0; rank < mesh->layout.ranks; rank++)
        engine->routes.places[rank] = (int8_t)places[rank];
    engine->family = family;
    engine->most_blocks = mesh->layout.rings[WF_COLLECTIVE_TRAFFIC].channels;
    return wf_gpu_finish(engine->module, clear_and_probe(engine, err), err);
}

enum wf_cause wf_gpu_engine_verify(struct wf_gpu_engine *engine, struct wf_error *err)
{
    const struct wf_mesh *mesh = &engine->comm.mesh;
    uint64_t words[WF_MAX_GPU_RANKS];
    WF_TRY(wf_gpu_engine_read(engine, words, wf_mesh_front(mesh, mesh->rank)->probes, sizeof words,
                              err));
    for (int peer = 0; peer < (int)mesh->layout.ranks; peer++)
        if (!wf_gpu_is_remote(&engine->routes, peer) &&
            words[engine->routes.places[peer]] != probe_word(engine, peer))
            return wf_fail(err, WF_CUDA, WF_THIS_RANK,
                           "check ACS and the IOMMU on the PCIe path, and `nvidia-smi nvlink -s`",
                           "a test write from rank %d never arrived at rank %d (GPU %d)", peer,
                           mesh->rank, engine->device->ordinal);
    return WF_OK;
}

enum wf_cause wf_gpu_engine_open_stamps(struct wf_gpu_engine *engine, size_t count,
                                        struct wf_error *err)
{
    return wf_view_create_pinned(&engine->stamps, count * sizeof(struct wf_stamp), err);
}

/* The landing area comes last, so that the network can keep the peers out of all the rest. */
enum wf_cause wf_gpu_engine_open_routes(struct wf_gpu_engine *engine, struct wf_error *err)
{
    const struct wf_mesh *mesh = &engine->comm.mesh;
    struct wf_gpu_routes *routes = &engine->routes;
    uint64_t granule;
    WF_TRY(wf_segment_granule(NULL, &granule, err));
    uint64_t area_bytes = wf_round_up(mesh->layout.segment_bytes, granule);
    routes->staging_at = wf_round_up(sizeof(struct wf_queue_area), granule);
    routes->landing_at = routes->staging_at + area_bytes;
    WF_TRY(wf_view_create_pinned(&engine->outside, routes->landing_at + area_bytes, err));
    routes->staging = engine->outside.pinned_base + routes->staging_at;
    routes->landing = wf_gpu_engine_landing(engine, mesh->rank, &mesh->layout);
    return WF_OK;
}

void wf_gpu_engine_use_twin(struct wf_gpu_engine *engine)
{
    const struct wf_mesh *mesh = &engine->comm.mesh;
    engine->twin_shift = (uintptr_t)engine->twin.base - (uintptr_t)engine->outside.pinned_base;
    engine->routes.landing = wf_gpu_engine_landing(engine, mesh->rank, &mesh->layout);
}

struct wf_mesh wf_gpu_engine_landing(const struct wf_gpu_engine *engine, int member,
                                     const struct wf_layout *layout)
{
    struct wf_mesh mesh =
        wf_mesh_around(engine->outside.pinned_base + engine->routes.landing_at, member, layout);
    for (int traffic = 0; traffic < WF_TRAFFIC_COUNT; traffic++)
        mesh.layout.rings[traffic].slots_at += engine->twin_shift;
    return mesh;
}

void wf_gpu_engine_use_queues(struct wf_gpu_engine *engine, int queues, uint32_t slots)
{
    struct wf_queue_area *area = (struct wf_queue_area *)engine->outside.pinned_base;
    engine->routes.ended = area->ended;
    for (int i = 0; i < WF_MAX_QUEUES; i++)
        engine->routes.queues[i] =
            (struct wf_queue){ &area->pages[i % queues], &engine->comm.state->queues[i % queues],
                               slots };
}

enum wf_cause wf_gpu_engine_read_call(struct wf_gpu_engine *engine, uint64_t *call,
                                      struct wf_error *err)
{
    uint64_t counts[2];
    static_assert(offsetof(struct wf_gpu_state, calls) ==
                      offsetof(struct wf_gpu_state, bypassed) + sizeof *counts,
                  "one copy takes channel 0's calls and the others");
    const char *first = (char *)engine->comm.state + offsetof(struct wf_gpu_state, bypassed);
    WF_TRY(wf_gpu_engine_read(engine, counts, first, sizeof counts, err));
    *call = counts[0] + counts[1];
    return WF_OK;
}

enum wf_cause wf_gpu_engine_reserve(struct wf_gpu_engine *engine, size_t bytes,
                                    struct wf_error *err)
{
    return bytes <= engine->upload_bytes ? WF_OK : add_buffer(engine, 2 * bytes, err);
}
