/* cpu/engine.c: creating a CPU engine. */
#include "cpu/engine.h"

#include <stdlib.h>
#include <unistd.h>

#include "cpu/lone.h"
#include "cpu/teams.h"

static bool is_crowded(long local_ranks)
{
    return local_ranks > sysconf(_SC_NPROCESSORS_ONLN);
}

enum wf_cause wf_cpu_engine_create(struct wf_cpu_engine *out, const struct wf_mesh *mesh,
                                   struct wf_status *status, const struct wf_settings *settings,
                                   struct wf_error *err)
{
    size_t ranks = mesh->layout.ranks;
    struct wf_cpu_engine engine = {
        .mesh = *mesh,
        .status = status,
        .reduce = wf_reduce_select((enum wf_simd_choice)settings->simd),
        .crowded = is_crowded((long)ranks),
        .call = (uint64_t)settings->first_call,
        .links = calloc(ranks, sizeof *engine.links),
        .headers = calloc(ranks, sizeof *engine.headers),
        .scalars = calloc(ranks, sizeof *engine.scalars),
        .sources = calloc(ranks, sizeof *engine.sources),
        .targets = calloc(ranks, sizeof *engine.targets),
        .lane_cursors = calloc(2 * ranks, sizeof *engine.lane_cursors),
        .owed = calloc(ranks, sizeof *engine.owed),
        .owed_list = calloc(ranks, sizeof *engine.owed_list),
        .lone = wf_cpu_lone_create(ranks),
    };
    if (!engine.links || !engine.headers || !engine.scalars || !engine.sources || !engine.targets ||
        !engine.lane_cursors || !engine.owed || !engine.owed_list || !engine.lone) {
        wf_cpu_engine_destroy(&engine);
        return wf_fail_memory(err, "the state of a communicator");
    }
    *out = engine;
    return WF_OK;
}

enum wf_cause wf_cpu_engine_relay(struct wf_cpu_engine *engine, wf_cpu_relay_fn relay,
                                  struct wf_error *err)
{
    const struct wf_layout *layout = &engine->mesh.layout;
    engine->relay = relay;
    engine->remote = calloc(layout->ranks, sizeof *engine->remote);
    engine->scratch =
        malloc(wf_max(layout->rings[WF_COLLECTIVE_TRAFFIC].slot_bytes, layout->eager_bytes));
    return engine->remote && engine->scratch ? WF_OK
                                             : wf_fail_memory(err, "the state of a communicator");
}

enum wf_cause wf_cpu_engine_connect(struct wf_cpu_engine *engine, struct wf_net *net,
                                    struct wf_error *err)
{
    WF_TRY(wf_cpu_engine_relay(engine, NULL, err));
    engine->net = net;
    long local_ranks = 0;
    for (int peer = 0; peer < (int)engine->mesh.layout.ranks; peer++) {
        engine->remote[peer] =
            wf_net_is_remote(net, engine->members ? engine->members[peer] : peer);
        local_ranks += !engine->remote[peer];
    }
    engine->crowded = is_crowded(local_ranks);
    return WF_OK;
}

void wf_cpu_engine_destroy(struct wf_cpu_engine *engine)
{
    wf_cpu_teams_destroy(engine->teams);
    free(engine->remote);
    free(engine->scratch);
    free(engine->links);
    free(engine->headers);
    free(engine->scalars);
    free(engine->sources);
    free(engine->targets);
    free(engine->lane_cursors);
    free(engine->owed);
    free(engine->owed_list);
    free(engine->lone);
    *engine = (struct wf_cpu_engine){ 0 };
}
