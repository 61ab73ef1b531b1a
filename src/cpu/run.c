/* cpu/run.c: the loop that advances a group. */
#include <string.h>

#include "cpu/task.h"
#include "cpu/teams.h"
#include "cpu/wait.h"

#define SPINS_BEFORE_WAKING 16 /* a peer that is awake needs no fence of ours */

static uint32_t *doorbell_of(const struct wf_mesh *mesh, int rank)
{
    return &wf_mesh_front(mesh, rank)->doorbell;
}

void wf_cpu_wake(const struct wf_mesh *mesh, int rank)
{
    wf_fence();
    wf_doorbell_ring(doorbell_of(mesh, rank));
}

void wf_cpu_wake_owed(struct wf_cpu_engine *engine)
{
    if (engine->net)
        wf_net_flush(engine->net);
    if (engine->owed_count > 0)
        wf_fence();
    while (engine->owed_count > 0) {
        int peer = engine->owed_list[--engine->owed_count];
        engine->owed[peer] = false;
        wf_doorbell_ring(doorbell_of(&engine->mesh, peer));
    }
}

/* The current collective; or the last one, if only its puts have yet to leave. */
static uint64_t call_of(const struct wf_cpu_task *task)
{
    return task->engine->call -
           (task->collectives_done > 0 && task->collectives_done == task->work.collective_count);
}

void wf_cpu_give_up(struct wf_cpu_task *task, enum wf_fault_kind kind, int peer,
                    struct wf_signature mine, struct wf_signature theirs)
{
    struct wf_status *status = task->engine->status;
    struct wf_fault fault = { kind, peer, call_of(task), mine, theirs };
    if (task->agent)
        task->agent->raise(task, &fault);
    else if (!wf_load_relaxed(&status->raised))
        wf_status_raise(status, &fault);
    wf_cpu_withdraw(task);
    if (task->engine->net)
        wf_net_cancel_diversions(task->engine->net);
    task->failed = true;
}

void wf_cpu_await(struct wf_cpu_task *task, int peer, struct wf_signature signature)
{
    struct wf_cpu_engine *engine = task->engine;
    task->awaits_network |= engine->net && engine->remote[peer];
    if (task->agent)
        task->agent->await(task, peer);
    else if (!wf_vigil_await(&task->vigil, engine->status, peer,
                             wf_errand(signature.kind, call_of(task))) &&
             !(engine->net && wf_net_may_deliver(engine->net, peer)))
        wf_cpu_give_up(task, WF_FAULT_PEER_GONE, peer, signature, (struct wf_signature){ 0 });
}

/* True if sleeping would be wrong: a task has failed, or must poll again after news of a departure.
 */
static bool look(struct wf_cpu_task *tasks, size_t count, uint64_t now_ns)
{
    bool news = false;
    for (struct wf_cpu_task *task = tasks; task < tasks + count; task++) {
        if (wf_cpu_is_over(task))
            continue;
        const struct wf_signature none = { 0 };
        if (!wf_vigil_look(&task->vigil, task->engine->status, now_ns))
            wf_cpu_give_up(task, WF_FAULT_STOPPED, -1, none, none);
        task->awaits_network = false;
        (task->engine->teams ? wf_cpu_await_routes : wf_cpu_await_collectives)(task);
        wf_cpu_await_transfers(task);
        wf_cpu_await_network(task);
        news |= task->failed || task->vigil.departures != task->vigil.latest_departures;
    }
    return news;
}

/* Runs after each poll in vain. `first` is the first of `open` tasks that are not over. */
static void idle(struct wf_cpu_wait *wait, struct wf_cpu_task *first, size_t count, size_t open)
{
    const struct wf_cpu_engine *engine = first->engine;
    if (wait->polls == (engine->crowded ? 0 : SPINS_BEFORE_WAKING))
        for (size_t i = 0; i < count; i++)
            wf_cpu_wake_owed(first[i].engine);
    bool looks =
        wf_cpu_wait_idle(wait, doorbell_of(&engine->mesh, engine->mesh.rank), engine->crowded);
    if (first->agent && first->agent->idle)
        first->agent->idle(wait);
    if (!looks || look(first, count, wait->now_ns))
        return;
    /* Only one task's doorbell, or its network, can end the sleep. */
    if (first->awaits_network)
        wf_cpu_wait_on_network(wait, engine->net, open == 1);
    else if (open == 1 && engine->net)
        wf_cpu_wait_beside_network(wait);
    else
        wf_cpu_wait_sleep(wait, open == 1);
}

WF_INLINE bool advance(struct wf_cpu_task *task)
{
    bool moved =
        task->engine->teams ? wf_cpu_advance_routes(task) : wf_cpu_advance_collectives(task);
    if (task->work.lane_count > 0)
        moved |= wf_cpu_advance_transfers(task);
    if (task->engine->net)
        moved |= wf_cpu_advance_network(task);
    if (moved)
        task->vigil = (struct wf_vigil){ 0 };
    if (wf_cpu_is_over(task))
        wf_cpu_wake_owed(task->engine);
    return moved || wf_cpu_is_over(task);
}

/* Inlined, so that the plain loop has nothing of the paced one. */
WF_INLINE bool run(struct wf_cpu_task *tasks, size_t count, void (*pace)(void *, size_t),
                   void *context)
{
    for (size_t i = 0; i < count; i++)
        memset(tasks[i].engine->lane_cursors, 0,
               tasks[i].work.lane_count * sizeof(struct wf_lane_cursor));
    for (struct wf_cpu_wait wait = { 0 };;) {
        bool moved = false, failed = false;
        size_t open = 0, first = 0;
        for (size_t i = 0; i < count; i++) {
            moved |= !wf_cpu_is_over(&tasks[i]) && advance(&tasks[i]);
            if (pace)
                pace(context, i);
            failed |= tasks[i].failed;
            if (!wf_cpu_is_over(&tasks[i]) && open++ == 0)
                first = i;
        }
        if (moved || open == 0)
            wf_cpu_wait_end(&wait);
        if (open == 0)
            return !failed;
        if (!moved)
            idle(&wait, &tasks[first], count - first, open);
    }
}

bool wf_cpu_run(struct wf_cpu_task *tasks, size_t count)
{
    return run(tasks, count, NULL, NULL);
}

bool wf_cpu_run_paced(struct wf_cpu_task *tasks, size_t count, void (*pace)(void *, size_t),
                      void *context)
{
    return run(tasks, count, pace, context);
}
