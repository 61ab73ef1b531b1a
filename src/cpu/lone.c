/* cpu/lone.c: an eager plan, boiled down to one copy each way for each peer. */
#include "cpu/lone.h"

#include <stdlib.h>

#include "cpu/task.h"
#include "cpu/wait.h"

/* A range of the program's input or output. */
struct range {
    uint64_t at, bytes;
};

struct leg {
    int peer;
    struct range given, taken;
    struct boxes {
        uint64_t *header_out;
        char *payload_out;
        const char *payload_in;
    } turns[2]; /* for even and odd calls */
};

struct wf_cpu_lone {
    struct wf_header header; /* of the call that the rest is for; a count of 0 is that of none */
    struct wf_step kept, reduced; /* a copy within this rank; a reduction over all ranks */
    struct leg *end;
    struct leg legs[]; /* one for each peer */
};

struct wf_cpu_lone *wf_cpu_lone_create(size_t ranks)
{
    return calloc(1, sizeof(struct wf_cpu_lone) + ranks * sizeof(struct leg));
}

static void note_step(struct wf_cpu_lone *lone, const struct wf_plan *plan,
                      const struct wf_phase *phase, struct wf_step step)
{
    if (phase->flags & WF_REDUCES) {
        assert(phase->from == WF_ALL && phase->to == WF_SELF);
        lone->reduced = step;
        return;
    }
    int rank = plan->rank, from = wf_set_member(plan, phase->from, 0, step.peer);
    for (int i = 0; i < wf_set_size(plan, phase->to); i++) {
        int to = wf_set_member(plan, phase->to, i, step.peer);
        if (from != rank)
            lone->legs[from - (from > rank)].taken = (struct range){ step.to_offset, step.bytes };
        else if (to != rank)
            lone->legs[to - (to > rank)].given = (struct range){ step.from_offset, step.bytes };
        else
            lone->kept = step;
    }
}

__attribute__((noinline)) static void
prepare(struct wf_cpu_engine *engine, const struct wf_header *header, const struct wf_plan *plan)
{
    struct wf_cpu_lone *lone = engine->lone;
    const struct wf_mesh *mesh = &engine->mesh;
    lone->header = *header;
    lone->kept.bytes = lone->reduced.bytes = 0;
    lone->end = lone->legs + plan->ranks - 1;
    for (int i = 0, rank = plan->rank; i < plan->ranks - 1; i++) {
        struct leg *leg = &lone->legs[i];
        int peer = leg->peer = i + (i >= rank);
        leg->given.bytes = leg->taken.bytes = 0;
        for (uint64_t turn = 0; turn < 2; turn++)
            leg->turns[turn] =
                (struct boxes){ (uint64_t *)wf_mesh_mailbox(mesh, peer, rank, 0, turn),
                                wf_cpu_eager_message(mesh, plan, peer, rank, turn),
                                wf_cpu_eager_message(mesh, plan, rank, peer, turn) };
    }
    for (const struct wf_phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++)
        for (int i = 0; i < wf_set_size(plan, phase->each); i++)
            note_step(lone, plan, phase, wf_plan_course(plan, phase, 0, i));
}

/* A hint that starts to take a cache line from other cores, so that a later store need not wait. */
static inline void claim_line(const uint64_t *at)
{
#ifdef __x86_64__ /* Without -mprfchw, the built-in would fetch it only for reading. */
    __asm__ volatile("prefetchw %0" : : "m"(*at));
#else
    __builtin_prefetch(at, 1);
#endif
}

/* False unless every peer's header comes within some microseconds, and agrees. Until then no rank
 * can finish, so a peer that sleeps loses nothing by not being woken. */
static bool all_agree_soon(const struct wf_cpu_engine *engine)
{
    const struct wf_cpu_lone *lone = engine->lone;
    unsigned spins = engine->crowded ? 0 : WF_SPINS;
    for (const struct leg *leg = lone->legs; leg < lone->end; leg++) {
        struct wf_header theirs;
        while (!wf_header_peek(&engine->mesh, leg->peer, 0, engine->call, &theirs)) {
            if (spins-- == 0)
                return false;
            wf_cpu_relax();
        }
        if (!wf_headers_agree(&lone->header, &theirs))
            return false;
        claim_line(leg->turns[(engine->call + 1) % 2].header_out); /* The peer is done with it. */
    }
    return true;
}

__attribute__((noinline)) static bool
hand_over(struct wf_cpu_engine *engine, const struct wf_plan *plan, const char *in, char *out)
{
    const struct wf_cpu_lone *lone = engine->lone;
    struct wf_collective collective = { .header = lone->header, .in = in, .out = out };
    struct wf_cpu_task task = { .engine = engine,
                                .work = { .collectives = &collective, .collective_count = 1 },
                                .state = WF_CPU_CHECKING,
                                .plan = plan };
    engine->headers[plan->rank] = lone->header;
    for (const struct leg *leg = lone->legs; leg < lone->end; leg++)
        wf_cpu_owe(engine, leg->peer);
    return wf_cpu_run(&task, 1);
}

static void reduce(struct wf_cpu_engine *engine, const char *in, char *out)
{
    const struct wf_cpu_lone *lone = engine->lone;
    struct wf_signature call = wf_header_signature(&lone->header);
    void *target = out + lone->reduced.to_offset;
    for (const struct leg *leg = lone->legs; leg < lone->end; leg++)
        engine->sources[leg->peer] = leg->turns[engine->call % 2].payload_in;
    engine->sources[engine->mesh.rank] = in + lone->reduced.from_offset;
    engine->reduce(&(struct wf_reduction){ .type = call.type,
                                           .op = call.op,
                                           .sources = engine->sources,
                                           .source_count = (int)engine->mesh.layout.ranks,
                                           .targets = &target,
                                           .target_count = 1,
                                           .count = call.count });
}

bool wf_cpu_run_lone(struct wf_cpu_engine *engine, const struct wf_header *header,
                     const struct wf_plan *plan, const char *in, char *out)
{
    const struct wf_cpu_lone *lone = engine->lone;
    const struct wf_step *kept = &lone->kept;
    uint64_t call = engine->call;
    if (!wf_headers_agree(header, &lone->header))
        prepare(engine, header, plan);
    for (const struct leg *leg = lone->legs; leg < lone->end; leg++) {
        if (leg->given.bytes > 0)
            memcpy(leg->turns[call % 2].payload_out, in + leg->given.at, leg->given.bytes);
        wf_header_store(leg->turns[call % 2].header_out, call, header);
    }
    if (kept->bytes > 0 && out + kept->to_offset != in + kept->from_offset)
        memmove(out + kept->to_offset, in + kept->from_offset, kept->bytes);
    if (!all_agree_soon(engine))
        return hand_over(engine, plan, in, out);
    if (lone->reduced.bytes > 0)
        reduce(engine, in, out);
    for (const struct leg *leg = lone->legs; leg < lone->end; leg++)
        if (leg->taken.bytes > 0)
            memcpy(out + leg->taken.at, leg->turns[call % 2].payload_in, leg->taken.bytes);
    engine->call++;
    wf_fence();
    for (const struct leg *leg = lone->legs; leg < lone->end; leg++)
        wf_doorbell_ring(&wf_mesh_front(&engine->mesh, leg->peer)->doorbell);
    return true;
}
