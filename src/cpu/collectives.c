/* cpu/collectives.c: walking a task's collectives through their plans, without ever waiting. */
#include <string.h>

#include "cpu/strands.h"
#include "cpu/task.h"
#include "proto/beat.h"

#define LEAST_DIVERTED_BYTES (8 * WF_KIB) /* Less comes in one read with its head. */

static const struct wf_collective *current(const struct wf_cpu_task *task)
{
    return &task->work.collectives[task->collectives_done];
}

WF_INLINE char *eager_message(const struct wf_cpu_task *task, int owner, int writer)
{
    return wf_cpu_eager_message(&task->engine->mesh, task->plan, owner, writer, task->engine->call);
}

/* The message from `writer` to `owner` that phases of `lag` send in the plan's beat `beat`. */
static char *stream_message(const struct wf_cpu_task *task, int owner, int writer, unsigned lag,
                            uint64_t beat)
{
    const struct wf_cpu_engine *engine = task->engine;
    uint64_t first = wf_plan_trades(task->plan) ? engine->trades * task->plan->slack : engine->beat;
    struct wf_message_place place =
        wf_plan_message_place(task->plan, owner, writer, lag, first + beat);
    return wf_beat_slots(&engine->mesh, place.owner, place.writer, 0) +
           wf_beat_slot_offset(&engine->mesh, place.beat) + place.offset;
}

WF_INLINE const void *source(const struct wf_cpu_task *task, bool eager,
                             const struct wf_phase *phase, int rank, uint64_t offset)
{
    const struct wf_cpu_engine *engine = task->engine;
    if (rank == engine->mesh.rank)
        return current(task)->in + offset;
    if (eager)
        return eager_message(task, engine->mesh.rank, rank);
    if (phase->flags & WF_IN_WINDOWS)
        return wf_window_at(current(task)->in_view, rank,
                            wf_place_offset(engine->headers[rank].in) + offset);
    return stream_message(task, engine->mesh.rank, rank, phase->lag - 1U,
                          task->beats_done - task->plan->slack);
}

WF_INLINE void *target(const struct wf_cpu_task *task, bool eager, const struct wf_phase *phase,
                       int rank, uint64_t offset)
{
    const struct wf_cpu_engine *engine = task->engine;
    if (rank == engine->mesh.rank)
        return current(task)->out + offset;
    if (eager)
        return eager_message(task, rank, engine->mesh.rank);
    if (phase->flags & WF_IN_WINDOWS)
        return wf_window_at(current(task)->out_view, rank,
                            wf_place_offset(engine->headers[rank].out) + offset);
    return stream_message(task, rank, engine->mesh.rank, phase->lag, task->beats_done);
}

WF_INLINE struct wf_reduction reduction_of(const struct wf_cpu_task *task, int sources, int targets,
                                           uint64_t bytes)
{
    const struct wf_cpu_engine *engine = task->engine;
    struct wf_signature call = wf_header_signature(&current(task)->header);
    return (struct wf_reduction){ .type = call.type,
                                  .op = task->arithmetic ? task->arithmetic->op : call.op,
                                  .divisor = task->arithmetic ? task->arithmetic->divisor : 0,
                                  .sources = engine->sources,
                                  .source_count = sources,
                                  .targets = engine->targets,
                                  .target_count = targets,
                                  .scalars = engine->scalars,
                                  .count = bytes >> __builtin_ctz(wf_type_bytes(call.type)) };
}

/* It writes to all mapped targets in one pass, and the others get a copy of the first. */
WF_INLINE void reduce(const struct wf_cpu_task *task, bool eager, const struct wf_phase *phase,
                      const struct wf_step *step, struct wf_strands *later)
{
    struct wf_cpu_engine *engine = task->engine;
    const struct wf_plan *plan = task->plan;
    int sources = wf_set_size(plan, phase->from), targets = wf_set_size(plan, phase->to),
        mapped = 0;
    for (int i = 0; i < sources; i++)
        engine->sources[i] = source(
            task, eager, phase, wf_set_member(plan, phase->from, i, step->peer), step->from_offset);
    for (int i = 0; i < targets; i++) {
        int rank = wf_set_member(plan, phase->to, i, step->peer);
        if (!wf_cpu_is_remote(engine, rank))
            engine->targets[mapped++] = target(task, eager, phase, rank, step->to_offset);
    }
    if (mapped == 0)
        engine->targets[0] = engine->scratch;
    struct wf_reduction reduction = reduction_of(task, sources, mapped + !mapped, step->bytes);
    if (later) {
        later->reduction = reduction;
        wf_strands_add(later, (struct wf_strand){ .bytes = step->bytes });
        return;
    }
    engine->reduce(&reduction);
    for (int i = 0; mapped < targets && i < targets; i++) {
        int rank = wf_set_member(plan, phase->to, i, step->peer);
        if (wf_cpu_is_remote(engine, rank))
            wf_cpu_put(engine, rank, target(task, eager, phase, rank, step->to_offset),
                       engine->targets[0], step->bytes);
    }
}

WF_INLINE void copy(const struct wf_cpu_task *task, bool eager, const struct wf_phase *phase,
                    const struct wf_step *step, struct wf_strands *later)
{
    struct wf_cpu_engine *engine = task->engine;
    const struct wf_plan *plan = task->plan;
    int sender = wf_set_member(plan, phase->from, 0, step->peer);
    const char *from = source(task, eager, phase, sender, step->from_offset);
    uint64_t bytes = step->bytes;
    if (task->diverting && wf_cpu_is_remote(engine, sender))
        bytes = wf_net_end_diversion(engine->net, wf_cpu_net_rank(engine, sender), from, bytes);
    for (int i = 0; i < wf_set_size(plan, phase->to); i++) {
        int rank = wf_set_member(plan, phase->to, i, step->peer);
        char *to = target(task, eager, phase, rank, step->to_offset);
        if (!later)
            wf_cpu_copy(engine, rank, to, from, bytes);
        else if (to != from)
            wf_strands_add(later, (struct wf_strand){ to, from, bytes });
    }
}

/* Does the step now, or with `later` only adds it to those. That takes mapped peers. */
WF_INLINE void move(const struct wf_cpu_task *task, bool eager, const struct wf_phase *phase,
                    const struct wf_step *step, struct wf_strands *later)
{
    if (phase->flags & WF_REDUCES)
        reduce(task, eager, phase, step, later);
    else
        copy(task, eager, phase, step, later);
}

/* While the task waits for the messages of its next beat, or of an eager plan: those that it would
 * only copy to its output may as well land there. That is as if those steps ran first. */
static void divert(struct wf_cpu_task *task)
{
    struct wf_cpu_engine *engine = task->engine;
    const struct wf_plan *plan = task->plan;
    bool eager = plan->protocol == WF_EAGER;
    if (task->diverting || task->failed || plan->piece_bytes < LEAST_DIVERTED_BYTES)
        return;
    task->diverting = true;
    for (const struct wf_phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++) {
        uint64_t round = eager ? 0 : wf_plan_round(plan, phase->lag, task->beats_done);
        if (phase->flags || phase->to != WF_SELF || round >= plan->rounds)
            continue;
        for (int i = 0; i < wf_set_size(plan, phase->each); i++) {
            struct wf_step step = wf_plan_step(plan, phase, round, 0, i);
            int sender = wf_set_member(plan, phase->from, 0, step.peer);
            if (step.bytes > 0 && engine->remote[sender])
                wf_net_divert(engine->net, wf_cpu_net_rank(engine, sender),
                              source(task, eager, phase, sender, step.from_offset),
                              current(task)->out + step.to_offset, step.bytes);
        }
    }
}

/* An eager plan has one round and no counters: lag 0 sends, and lag 1 takes what has come. */
static void run_eagerly(const struct wf_cpu_task *task, unsigned lag)
{
    const struct wf_plan *plan = task->plan;
    for (const struct wf_phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++) {
        for (int i = 0; phase->lag == lag && i < wf_set_size(plan, phase->each); i++) {
            struct wf_step step = wf_plan_course(plan, phase, 0, i);
            if (step.bytes > 0)
                move(task, true, phase, &step, NULL);
        }
    }
}

/* The first beats only fill slots, which one long copy does faster. */
static bool runs_in_strands(const struct wf_cpu_task *task)
{
    const struct wf_plan *plan = task->plan;
    return plan->returns && plan->ranks == WF_STRAND_RANKS && !task->engine->remote &&
           task->beats_done >= plan->slack;
}

static void run_beat(struct wf_cpu_task *task)
{
    struct wf_cpu_engine *engine = task->engine;
    const struct wf_plan *plan = task->plan;
    struct wf_strands strands, *later = runs_in_strands(task) ? &strands : NULL;
    strands.count = 0;
    for (int index = plan->phase_count - 1; index >= 0; index--) {
        const struct wf_phase *phase = &plan->phases[index];
        uint64_t round = wf_plan_round(plan, phase->lag, task->beats_done);
        for (int i = 0; round < plan->rounds && i < wf_set_size(plan, phase->each); i++) {
            struct wf_step step = wf_plan_step(plan, phase, round, 0, i);
            if (step.bytes > 0)
                move(task, false, phase, &step, later);
        }
    }
    if (later)
        wf_strands_run(later, engine->reduce);
    task->beats_done++;
    task->diverting = false;
    task->checked = 0;
    /* Only the next call's first beats need the last counts. Across a network each would be a
     * message, so there that call's header stands for them. */
    bool last = task->beats_done + plan->slack > wf_plan_beats(plan);
    for (int peer = 0; peer < plan->ranks; peer++)
        if (peer != plan->rank && !(last && wf_cpu_is_remote(engine, peer)))
            wf_cpu_signal(engine, peer,
                          (struct wf_signal){ wf_beats_finished(&engine->mesh, peer, plan->rank, 0),
                                              engine->beat + task->beats_done });
}

/* Whether `peer` is far enough for this rank's next beat, or after the last, for its leaving. */
static bool has_kept_up(const struct wf_cpu_task *task, int peer)
{
    const struct wf_plan *plan = task->plan;
    uint64_t beat = task->engine->beat + task->beats_done;
    bool leaving = task->beats_done == wf_plan_beats(plan);
    if (peer == plan->rank || (leaving && plan->protocol == WF_STREAM))
        return true;
    if (task->beats_done < plan->slack && wf_cpu_is_remote(task->engine, peer))
        return true; /* Its header has come; see run_beat. */
    return wf_load_acquire(wf_beats_finished(&task->engine->mesh, plan->rank, peer, 0)) >=
           (leaving ? beat : wf_beat_needs(beat, plan->slack));
}

static bool all_have_kept_up(struct wf_cpu_task *task)
{
    for (; task->checked < task->plan->ranks; task->checked++)
        if (!has_kept_up(task, task->checked))
            return false;
    return true;
}

/* A peer that was seen to finish may since have withdrawn, and changed buffers that a slower one
 * then read. That shows in a second pass, after the slowest has been seen. */
static bool may_leave(struct wf_cpu_task *task)
{
    if (task->plan == &current(task)->direct)
        task->checked = 0;
    return all_have_kept_up(task);
}

/* True once the plan is finished. */
static bool walk(struct wf_cpu_task *task, bool *moved)
{
    for (;; *moved = true) {
        wf_cpu_wake_owed(task->engine); /* A beat is long enough to be worth it. */
        if (!all_have_kept_up(task))
            return false;
        if (task->beats_done == wf_plan_beats(task->plan))
            return may_leave(task);
        run_beat(task);
    }
}

static void post_header(struct wf_cpu_engine *engine, int peer, const struct wf_header *header)
{
    const struct wf_mesh *mesh = &engine->mesh;
    uint64_t words[sizeof *header / sizeof(uint64_t)];
    if (wf_cpu_is_remote(engine, peer)) {
        wf_header_store(words, engine->call, header);
        wf_cpu_put(engine, peer, wf_mesh_mailbox(mesh, peer, mesh->rank, 0, engine->call), words,
                   sizeof words);
    } else {
        wf_header_post(mesh, peer, 0, engine->call, header);
        wf_cpu_owe(engine, peer);
    }
}

/* An eager payload goes first: the header behind it is its flag. */
static void post(struct wf_cpu_task *task)
{
    struct wf_cpu_engine *engine = task->engine;
    const struct wf_collective *collective = current(task);
    struct wf_header *header = &engine->headers[engine->mesh.rank];
    *header = collective->header;
    if (collective->scalar_at) {
        uint64_t bits = 0;
        memcpy(&bits, collective->scalar_at, wf_type_bytes(wf_header_signature(header).type));
        wf_header_set_scalar(header, bits);
    }
    task->plan = &collective->staged;
    task->beats_done = 0;
    task->diverting = false;
    if (task->plan->protocol == WF_EAGER)
        run_eagerly(task, 0);
    for (int peer = 0; peer < (int)engine->mesh.layout.ranks; peer++)
        if (peer != engine->mesh.rank)
            post_header(engine, peer, header);
    task->checked = 0;
}

void wf_cpu_withdraw(struct wf_cpu_task *task)
{
    struct wf_cpu_engine *engine = task->engine;
    const struct wf_mesh *mesh = &engine->mesh;
    struct wf_header header = engine->headers[mesh->rank];
    bool offering = task->state == WF_CPU_CHECKING && (header.in | header.out);
    bool direct = task->state == WF_CPU_WALKING && task->plan == &current(task)->direct;
    header.in = header.out = 0;
    for (int peer = 0; peer < (int)mesh->layout.ranks; peer++) {
        if (peer != mesh->rank && offering)
            wf_header_post(mesh, peer, 0, engine->call, &header);
        if (peer != mesh->rank && direct)
            wf_publish(wf_beats_finished(mesh, peer, mesh->rank, 0), 0);
    }
    wf_fence(); /* Pairs with the one that follows a peer's last beat, in wf_cpu_wake_owed. */
}

/* Whether `peer`'s header is there. Fails the task if it disagrees. */
static bool has_header(struct wf_cpu_task *task, int peer)
{
    struct wf_cpu_engine *engine = task->engine;
    const struct wf_header *mine = &current(task)->header;
    struct wf_header *theirs = &engine->headers[peer];
    if (peer != engine->mesh.rank && !wf_header_peek(&engine->mesh, peer, 0, engine->call, theirs))
        return false;
    if (!wf_headers_agree(mine, theirs))
        wf_cpu_give_up(task, WF_FAULT_MISMATCH, peer, wf_header_signature(mine),
                       wf_header_signature(theirs));
    engine->scalars[peer] = wf_header_scalar(theirs);
    return !task->failed;
}

static bool check(struct wf_cpu_task *task)
{
    const struct wf_collective *collective = current(task);
    int ranks = (int)task->engine->mesh.layout.ranks;
    for (; task->checked < ranks; task->checked++)
        if (!has_header(task, task->checked))
            return false;
    bool direct = collective->direct.phase_count > 0;
    for (int rank = 0; direct && rank < ranks; rank++)
        direct = wf_headers_share_windows(&collective->header, &task->engine->headers[rank]);
    if (direct)
        task->plan = &collective->direct;
    task->checked = 0;
    return true;
}

bool wf_cpu_advance_collectives(struct wf_cpu_task *task)
{
    bool moved = false;
    while (task->collectives_done < task->work.collective_count) {
        if (task->state == WF_CPU_POSTING) {
            post(task);
            task->state = WF_CPU_CHECKING;
            moved = true;
        }
        if (task->state == WF_CPU_CHECKING && !check(task))
            break;
        task->state = WF_CPU_WALKING;
        if (task->plan->protocol == WF_EAGER)
            run_eagerly(task, 1);
        else if (!walk(task, &moved))
            break;
        task->engine->beat += task->beats_done;
        if (task->plan->protocol == WF_STREAM && wf_plan_trades(task->plan))
            task->engine->trades += wf_div_up(task->plan->rounds, task->plan->slack);
        task->engine->call++;
        task->collectives_done++;
        task->state = WF_CPU_POSTING;
        moved = true;
    }
    if (task->engine->net && task->state != WF_CPU_POSTING)
        divert(task);
    return moved;
}

void wf_cpu_await_collectives(struct wf_cpu_task *task)
{
    int ranks = (int)task->engine->mesh.layout.ranks;
    for (int peer = task->checked; task->state != WF_CPU_POSTING && peer < ranks; peer++)
        if (!(task->state == WF_CPU_CHECKING ? has_header(task, peer) : has_kept_up(task, peer)))
            wf_cpu_await(task, peer, wf_header_signature(&current(task)->header));
}
