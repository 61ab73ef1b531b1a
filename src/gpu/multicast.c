/* gpu/multicast.c: testing a multicast object, and turning direct plans into slices of it. */
#include "gpu/multicast.h"

#include <string.h>

#define VECTOR_TERMS (WF_GPU_VECTOR_BYTES / (int)sizeof(float))

/* An all-reduce of S bytes puts S (1 + 1/n) on each link, and without multicast S (2 - 2/n). The
 * other collectives save nothing on their busier direction. */
#define FEWEST_RANKS_THAT_GAIN 4

static_assert(WF_MAX_MULTICAST_RANKS * WF_GPU_VECTOR_BYTES <= WF_GPU_READ_BYTES,
              "one read takes all");

static int place_of(const struct wf_gpu_engine *engine, const struct wf_multicast *multicast)
{
    return engine->comm.mesh.rank % multicast->ranks;
}

/* Sums of these are exact in any order, and change if any term is lost. */
static float term(int place, int index)
{
    return (float)((place + 1) * (index + 1));
}

enum wf_cause wf_gpu_multicast_fill(struct wf_gpu_engine *engine,
                                    const struct wf_multicast *multicast, char *own,
                                    struct wf_error *err)
{
    float terms[WF_MAX_MULTICAST_RANKS * VECTOR_TERMS];
    for (int i = 0; i < (int)WF_LENGTH(terms); i++)
        terms[i] = term(place_of(engine, multicast), i);
    return wf_gpu_finish(
        engine->module,
        wf_gpu_put(engine->module, own, terms, sizeof terms, engine->module->stream, err), err);
}

enum wf_cause wf_gpu_multicast_sum(struct wf_gpu_engine *engine,
                                   const struct wf_multicast *multicast, struct wf_error *err)
{
    char *at = multicast->base + (size_t)place_of(engine, multicast) * WF_GPU_VECTOR_BYTES;
    struct wf_multicast_slice slice = {
        .header = wf_header_make(&(struct wf_signature){ .kind = WF_ALL_REDUCE, .type = WF_F32 }),
        .from = at,
        .to = at,
        .bytes = WF_GPU_VECTOR_BYTES,
        .piece_bytes = WF_GPU_VECTOR_BYTES,
    };
    return wf_gpu_finish(engine->module,
                         WF_CU(err, cuLaunchKernel, engine->module->test_multicast, 1, 1, 1,
                               WF_WARP, 1, 1, 0, engine->module->stream, (void *[]){ &slice },
                               NULL),
                         err);
}

enum wf_cause wf_gpu_multicast_verify(struct wf_gpu_engine *engine,
                                      const struct wf_multicast *multicast, const char *own,
                                      struct wf_error *err)
{
    float sums[WF_MAX_MULTICAST_RANKS * VECTOR_TERMS];
    WF_TRY(wf_gpu_engine_read(engine, sums, own, sizeof sums, err));
    for (int i = 0; i < multicast->ranks * VECTOR_TERMS; i++) {
        float expected = 0;
        for (int place = 0; place < multicast->ranks; place++)
            expected += term(place, i);
        if (sums[i] != expected)
            return wf_fail(err, WF_CUDA, WF_THIS_RANK, NULL,
                           "a test sum from rank %d arrived as %g, not %g",
                           engine->comm.mesh.rank - place_of(engine, multicast) + i / VECTOR_TERMS,
                           (double)sums[i], (double)expected);
    }
    return WF_OK;
}

void wf_gpu_multicast_adopt(struct wf_gpu_engine *engine, const struct wf_multicast *multicast,
                            bool insisted)
{
    if (multicast->ranks != (int)engine->comm.mesh.layout.ranks)
        return;
    engine->multicast = multicast;
    if (insisted || multicast->ranks >= FEWEST_RANKS_THAT_GAIN)
        engine->multicast_kinds = 1U << WF_ALL_REDUCE;
    if (insisted)
        engine->multicast_kinds |= 1U << WF_ALL_GATHER | 1U << WF_REDUCE_SCATTER;
}

/* Not an avg: the switch rounds its sum before it could be scaled, so that might overflow. */
static bool is_possible(struct wf_signature call)
{
    return !wf_kind_reduces(call.kind) ||
           (call.op == WF_SUM &&
            (call.type == WF_F32 || call.type == WF_BF16 || call.type == WF_F16));
}

/* The multicast address of a buffer that the header names, or else its `own`. NULL if it has none.
 */
static char *reach(const struct wf_gpu_engine *engine, uint64_t place, struct wf_window_view view,
                   const char *own)
{
    return place ? wf_multicast_find(engine->multicast, view.base, wf_place_offset(place))
                 : (char *)own;
}

bool wf_gpu_multicast_plan(const struct wf_gpu_engine *engine, const struct wf_work *work,
                           struct wf_multicast_slice *out)
{
    if (!engine->multicast_kinds || work->collective_count != 1 || work->lane_count > 0)
        return false;
    const struct wf_collective *call = work->collectives;
    const struct wf_plan *plan = &call->direct;
    struct wf_signature signature = wf_header_signature(&call->header);
    if (plan->phase_count == 0 || plan->rounds > 1 ||
        !(engine->multicast_kinds >> signature.kind & 1) || !is_possible(signature))
        return false;
    char *in = reach(engine, call->header.in, call->in_view, call->in);
    char *to = reach(engine, call->header.out, call->out_view, call->out);
    uint64_t bits = (uintptr_t)in | (uintptr_t)to | plan->total_bytes | plan->part_bytes;
    if (!in || !to || bits % WF_GPU_VECTOR_BYTES != 0)
        return false;
    struct wf_step slice = wf_plan_course(plan, plan->phases, 0, 0);
    *out = (struct wf_multicast_slice){ call->header, in + slice.from_offset, to + slice.to_offset,
                                        slice.bytes, (uint32_t)plan->piece_bytes };
    return true;
}
