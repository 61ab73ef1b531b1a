/* cpu/one_sided.c: copying into a peer's window, and waiting for its signals. */
#include "cpu/one_sided.h"

#include "cpu/task.h"
#include "cpu/wait.h"
#include "proto/signal.h"

static bool await_signals(struct wf_cpu_engine *engine, const struct wf_one_sided *call)
{
    const struct wf_mesh *mesh = &engine->mesh;
    const struct wf_signature signature = wf_signal_wait_signature();
    struct wf_cpu_task task = { .engine = engine };
    struct wf_cpu_wait wait = { 0 };
    while (!task.failed && !wf_signals_take(mesh, call->peer, call->awaited)) {
        if (!wf_cpu_wait_idle(&wait, &wf_mesh_front(mesh, mesh->rank)->doorbell, engine->crowded))
            continue;
        if (wf_vigil_look(&task.vigil, engine->status, wait.now_ns))
            wf_cpu_await(&task, call->peer, signature);
        else
            wf_cpu_give_up(&task, WF_FAULT_STOPPED, -1, signature, signature);
        /* After news of a departure, one more poll tells whether the wait is hopeless. */
        if (!task.failed && task.vigil.departures == task.vigil.latest_departures)
            wf_cpu_wait_sleep(&wait, true);
    }
    wf_cpu_wait_end(&wait);
    return !task.failed;
}

bool wf_cpu_run_one_sided(struct wf_cpu_engine *engine, const struct wf_one_sided *call)
{
    if (call->awaited)
        return await_signals(engine, call);
    if (call->bytes > 0)
        memmove(call->to, call->from, call->bytes);
    if (call->peer == engine->mesh.rank)
        return true;
    wf_publish_begin();
    wf_cpu_signal(engine, call->peer, wf_signals_given(&engine->mesh, call->peer, 1));
    wf_cpu_wake_owed(engine);
    return true;
}
