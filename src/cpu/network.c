/* cpu/network.c: a task's traffic with other hosts. Nobody else moves it, so a task is over only
 * once the operating system has all its puts. */
#include "cpu/task.h"

bool wf_cpu_advance_network(struct wf_cpu_task *task)
{
    struct wf_net *net = task->engine->net;
    bool moved = wf_net_flush(net);
    task->sending = wf_net_is_sending(net, WF_ANY_PEER);
    return (!wf_cpu_is_over(task) && wf_net_receive(net)) || moved;
}

/* The call that the puts belong to is no longer known, but the work's last one is waiting too. */
static struct wf_signature last_call(const struct wf_work *work)
{
    if (work->collective_count > 0)
        return wf_header_signature(&work->collectives[work->collective_count - 1].header);
    return wf_transfer_signature(WF_SENDING, work->transfers[work->transfer_count - 1].bytes);
}

void wf_cpu_await_network(struct wf_cpu_task *task)
{
    const struct wf_cpu_engine *engine = task->engine;
    bool all_else_done = task->collectives_done == task->work.collective_count &&
                         task->lanes_done == task->work.lane_count;
    task->awaits_network |= task->sending;
    for (int peer = 0; task->sending && all_else_done && peer < (int)engine->mesh.layout.ranks;
         peer++)
        if (wf_net_is_sending(engine->net, peer))
            wf_cpu_await(task, peer, last_call(&task->work));
}
