/* gpu/tours.c: a rank's teams in the GPU's memory, and the steps that its blocks take with them. */
#include "gpu/tours.h"

#include <string.h>

/* The orders of slots that a shuffle may use. Those of a route depend on its path and rails. */
enum table { TREE_SLOTS, RAIL_SLOTS, ONE_RAIL_SLOTS, HOST_SLOTS, TABLES };

#define MOST_STEPS_A_CHUNK (4 * WF_MAX_LEVELS)
#define MOST_STEPS (WF_MAX_LEVELS + 2 * MOST_STEPS_A_CHUNK)
static_assert(MOST_STEPS <= UINT8_MAX, "a tour counts them in bytes");

struct wf_gpu_tours {
    const struct wf_hierarchy *hierarchy;
    int rank, ranks;
    const uint32_t *tables; /* on the GPU */
    struct wf_route route;  /* of the latest call */
    struct wf_gpu_itinerary itinerary;
};

static struct wf_gpu_team team_of(const struct wf_gpu_engine *engine, int member,
                                  const struct wf_layout *layout)
{
    int rank = engine->comm.mesh.rank;
    return (struct wf_gpu_team){
        .mesh = wf_mesh_around(wf_mesh_segment(&engine->comm.mesh, rank), member, layout),
        .landing = wf_gpu_engine_landing(engine, member, layout),
    };
}

static enum wf_cause put_team(const struct wf_gpu_engine *engine, int tier, struct wf_error *err)
{
    const struct wf_hierarchy *hierarchy = engine->tours->hierarchy;
    const struct wf_mesh *mesh = &engine->comm.mesh;
    struct wf_gpu_team team = team_of(engine, mesh->rank, &mesh->layout);
    bool world = tier == hierarchy->world_tier;
    if (world ? mesh->layout.ranks > WF_MAX_GPU_RANKS
              : !wf_hierarchy_position(hierarchy, tier, mesh->rank).present)
        return WF_OK;
    if (!world) {
        struct wf_fabric fabric = wf_hierarchy_fabric(hierarchy, tier, mesh->rank);
        team = team_of(engine, wf_hierarchy_position(hierarchy, tier, mesh->rank).member,
                       &fabric.layout);
    }
    for (int member = 0; member < (int)team.mesh.layout.ranks; member++)
        team.ranks[member] =
            (int16_t)(world ? member : wf_hierarchy_member(hierarchy, tier, mesh->rank, member));
    for (size_t i = 0; i < WF_LENGTH(team.counts); i++)
        team.counts[i].calls = engine->first_call;
    return wf_gpu_put(engine->module, &engine->routes.teams[tier], &team, sizeof team,
                      engine->module->stream, err);
}

static size_t table_entries(const struct wf_gpu_tours *tours)
{
    return wf_round_up((uint64_t)tours->ranks, 2); /* Whole words. */
}

static enum wf_cause put_table(const struct wf_gpu_engine *engine, enum table table,
                               struct wf_error *err)
{
    const struct wf_gpu_tours *tours = engine->tours;
    uint32_t slots[WF_MAX_RANKS] = { 0 };
    struct wf_route route =
        wf_route_outline(tours->hierarchy, table == TREE_SLOTS ? WF_BY_TREE : WF_BY_RAILS);
    if (table == ONE_RAIL_SLOTS)
        route.rails = 1;
    for (int rank = 0; rank < tours->ranks; rank++)
        slots[rank] = wf_route_piece(tours->hierarchy, &route,
                                     table == HOST_SLOTS ? WF_HOST_ORDER : WF_ROUTE_ORDER, rank);
    return wf_gpu_put(engine->module, (uint32_t *)tours->tables + table * table_entries(tours),
                      slots, table_entries(tours) * sizeof *slots, engine->module->stream, err);
}

static enum wf_cause furnish(const struct wf_gpu_engine *engine, struct wf_error *err)
{
    const struct wf_hierarchy *hierarchy = engine->tours->hierarchy;
    for (int tier = 0; tier <= hierarchy->world_tier; tier++)
        WF_TRY(put_team(engine, tier, err));
    if (!hierarchy->ranks)
        return WF_OK;
    for (enum table table = 0; table < TABLES; table++)
        WF_TRY(put_table(engine, table, err));
    const struct wf_rings *rings = &hierarchy->fabrics[0].layout.rings[WF_COLLECTIVE_TRAFFIC];
    char *segment = wf_mesh_segment(&engine->comm.mesh, engine->comm.mesh.rank);
    return WF_CU(err, cuMemsetD8Async, segment + rings->flags_at, 0,
                 rings->slots_at - rings->flags_at, engine->module->stream);
}

enum wf_cause wf_gpu_tours_open(struct wf_gpu_engine *engine, const struct wf_hierarchy *hierarchy,
                                struct wf_error *err)
{
    struct wf_gpu_routes *routes = &engine->routes;
    struct wf_gpu_tours *tours = engine->tours = calloc(1, sizeof *tours);
    if (!tours)
        return wf_fail_memory(err, "the state of a communicator");
    tours->hierarchy = hierarchy;
    tours->rank = engine->comm.mesh.rank;
    tours->ranks = (int)engine->comm.mesh.layout.ranks;
    if (hierarchy->ranks) {
        engine->most_blocks = hierarchy->channels;
        routes->scratch_bytes = wf_route_scratch_bytes(hierarchy);
        WF_TRY(wf_gpu_engine_take(engine, routes->scratch_bytes * hierarchy->channels,
                                  (void **)&routes->scratch, err));
        WF_TRY(wf_gpu_engine_take(engine, TABLES * table_entries(tours) * sizeof *tours->tables,
                                  (void **)&tours->tables, err));
    }
    WF_TRY(wf_gpu_engine_take(engine, ((size_t)hierarchy->world_tier + 1) * sizeof *routes->teams,
                              (void **)&routes->teams, err));
    return wf_gpu_finish(engine->module, furnish(engine, err), err);
}

void wf_gpu_tours_destroy(struct wf_gpu_tours *tours)
{
    if (!tours)
        return;
    free(tours->itinerary.tours.items);
    free(tours->itinerary.steps.items);
    free(tours);
}

/* NULL if the call is one flat stage with no visits. */
static const struct wf_route *route_for(struct wf_gpu_tours *tours, const struct wf_signature *call)
{
    struct wf_header wanted = wf_header_make(call), planned = wf_header_make(&tours->route.call);
    if (!tours->hierarchy->ranks)
        return NULL;
    if (!wf_headers_agree(&wanted, &planned))
        tours->route = wf_route_choose(tours->hierarchy, call);
    return &tours->route;
}

enum wf_cause wf_gpu_tours_measure(struct wf_gpu_tours *tours, const struct wf_signature *call,
                                   uint16_t *blocks, struct wf_error *err)
{
    const struct wf_route *route = route_for(tours, call);
    if (route && route->length == 0)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "use ncclSend and ncclRecv in a group",
                       "%s among more than %d GPU ranks needs as many ranks on each host",
                       wf_kind_name(call->kind), WF_MAX_GPU_RANKS);
    if (route && route->length > 1)
        *blocks = (uint16_t)wf_min(route->chunks, tours->hierarchy->channels);
    return WF_OK;
}

static void add_step(struct wf_gpu_tours *tours, struct wf_gpu_step step)
{
    tours->itinerary.steps.items[tours->itinerary.steps.count++] = step;
}

static void add_stage(struct wf_gpu_tours *tours, const struct wf_stage *stage)
{
    struct wf_fabric fabric = wf_hierarchy_fabric(tours->hierarchy, stage->tier, tours->rank);
    int member = wf_hierarchy_position(tours->hierarchy, stage->tier, tours->rank).member;
    fabric.layout.rings[WF_COLLECTIVE_TRAFFIC].channels = 1;
    struct wf_plan plan = wf_stage_plan(stage, &fabric, member);
    add_step(tours, (struct wf_gpu_step){ .tier = (uint8_t)stage->tier,
                                          .op = stage->work.op,
                                          .divisor = (uint16_t)stage->divisor,
                                          .in = stage->in,
                                          .out = stage->out,
                                          .plan = plan });
}

static const uint32_t *table_for(const struct wf_gpu_tours *tours, enum wf_piece_order order)
{
    enum table table = order == WF_HOST_ORDER                 ? HOST_SLOTS
                       : tours->route.method == WF_TREE_ROUTE ? TREE_SLOTS
                       : tours->route.rails > 1               ? RAIL_SLOTS
                                                              : ONE_RAIL_SLOTS;
    return order == WF_RANK_ORDER ? NULL : tours->tables + table * table_entries(tours);
}

static void add_shuffle(struct wf_gpu_tours *tours, const struct wf_route_shuffle *shuffle)
{
    add_step(tours,
             (struct wf_gpu_step){ .shuffles = true,
                                   .in = shuffle->from.first,
                                   .out = shuffle->to.first,
                                   .shuffle = { table_for(tours, shuffle->from.order),
                                                table_for(tours, shuffle->to.order),
                                                shuffle->from.stride, shuffle->to.stride,
                                                shuffle->bytes, (uint32_t)shuffle->count } });
}

static void add_chunk(struct wf_gpu_tours *tours, uint64_t chunk)
{
    const struct wf_route *route = &tours->route;
    for (int step = 0; step < 2 * route->length; step++) {
        struct wf_stage stage;
        struct wf_route_shuffle shuffle =
            wf_route_shuffle(tours->hierarchy, route, tours->rank, step, chunk);
        if (shuffle.count > 0)
            add_shuffle(tours, &shuffle);
        if (step < 2 * route->length - 1 &&
            wf_route_stage(tours->hierarchy, route, tours->rank, step, chunk, &stage))
            add_stage(tours, &stage);
    }
}

/* A block takes one step at a time. The visits come first and from the lowest level up, as the
 * stages of the tree do, so that ranks on different routes cannot pass each other by. */
static void add_tour(struct wf_gpu_tours *tours, const struct wf_collective *collective)
{
    struct wf_gpu_itinerary *itinerary = &tours->itinerary;
    struct wf_signature call = wf_header_signature(&collective->header);
    const struct wf_route *route = route_for(tours, &call);
    struct wf_gpu_tour tour = { .header = collective->header,
                                .in = collective->in,
                                .out = collective->out,
                                .scalar_at = collective->scalar_at,
                                .chunks = collective->staged.channels,
                                .blocks = collective->staged.channels,
                                .first_step = (uint32_t)itinerary->steps.count };
    tour.header.in = tour.header.out = 0;
    for (int tier = 0; route && tier < tours->hierarchy->levels; tier++)
        if (wf_route_visits(tours->hierarchy, route, tours->rank, tier))
            add_stage(tours, &(struct wf_stage){ .tier = tier });
    tour.usual = tour.last = (uint8_t)(itinerary->steps.count - tour.first_step);
    if (route && route->length > 1) {
        tour.chunks = route->chunks;
        tour.chunk_bytes = route->chunk_bytes;
        if (route->chunks > 1)
            add_chunk(tours, 0);
        tour.usual_end = tour.last = (uint8_t)(itinerary->steps.count - tour.first_step);
        add_chunk(tours, route->chunks - 1);
    } else {
        add_step(tours, (struct wf_gpu_step){ .tier = (uint8_t)tours->hierarchy->world_tier,
                                              .op = call.op,
                                              .divisor = (uint16_t)tours->ranks,
                                              .in.area = WF_IN_INPUT,
                                              .out.area = WF_IN_OUTPUT,
                                              .plan = collective->staged });
        tour.usual_end = (uint8_t)(tour.usual + 1);
    }
    tour.end = (uint8_t)(itinerary->steps.count - tour.first_step);
    itinerary->tours.items[itinerary->tours.count++] = tour;
}

enum wf_cause wf_gpu_tours_plan(struct wf_gpu_tours *tours, const struct wf_work *work,
                                const struct wf_gpu_itinerary **out, struct wf_error *err)
{
    struct wf_gpu_itinerary *itinerary = &tours->itinerary;
    itinerary->tours.count = itinerary->steps.count = 0;
    for (uint32_t i = 0; i < work->collective_count; i++) {
        if (!WF_ARRAY_RESERVE(itinerary->tours, 1) ||
            !WF_ARRAY_RESERVE(itinerary->steps, MOST_STEPS))
            return wf_fail_memory(err, "the work of a group");
        add_tour(tours, &work->collectives[i]);
    }
    const struct wf_gpu_step *first = itinerary->steps.items;
    itinerary->is_flat = itinerary->steps.count == 1 && !first->shuffles &&
                         first->tier == tours->hierarchy->world_tier &&
                         first->in.area == WF_IN_INPUT && first->out.area == WF_IN_OUTPUT;
    *out = itinerary;
    return WF_OK;
}
