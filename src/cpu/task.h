/* cpu/task.h: the parts of a task, as the loop in run.c drives them. None of them waits. */
#pragma once
#include <string.h>

#include "cpu/engine.h"
#include "net/diversion.h"

/* Each does what can be done now, and returns whether that was anything. */
bool wf_cpu_advance_collectives(struct wf_cpu_task *task);
bool wf_cpu_advance_transfers(struct wf_cpu_task *task);
bool wf_cpu_advance_network(struct wf_cpu_task *task); /* only if there is one */

/* After a look at the status page: each calls wf_cpu_await for the peers that it lacks. */
void wf_cpu_await_collectives(struct wf_cpu_task *task);
void wf_cpu_await_transfers(struct wf_cpu_task *task);
void wf_cpu_await_network(struct wf_cpu_task *task);

static inline bool wf_cpu_is_over(const struct wf_cpu_task *task)
{
    return task->failed || (task->collectives_done == task->work.collective_count &&
                            task->lanes_done == task->work.lane_count && !task->sending);
}

/* For a task that gives up, whose caller may then change its buffers. A peer that has yet to start
 * the call leaves them alone, and one that is reading them cannot finish. */
void wf_cpu_withdraw(struct wf_cpu_task *task);

/* Fails the task if `peer` will never do its part. */
void wf_cpu_await(struct wf_cpu_task *task, int peer, struct wf_signature signature);

void wf_cpu_give_up(struct wf_cpu_task *task, enum wf_fault_kind kind, int peer,
                    struct wf_signature mine, struct wf_signature theirs);

#define WF_HEADER_LINE_BYTES 64
#define WF_LEAST_TRADED_BYTES 512 /* A smaller payload gains more from following its header. */

/* Ranks trade the payloads of their even mailboxes, past the line that holds a header. So a rank
 * writes where it read in the call before, and the peer has posted its header for that call. */
WF_INLINE char *wf_cpu_eager_message(const struct wf_mesh *mesh, const struct wf_plan *plan,
                                     int owner, int writer, uint64_t call)
{
    if (!wf_plan_trades(plan) || plan->part_bytes < WF_LEAST_TRADED_BYTES)
        return wf_mesh_payload(mesh, owner, writer, 0, call);
    bool back = call % 2;
    return wf_mesh_mailbox(mesh, back ? writer : owner, back ? owner : writer, 0, 0) +
           WF_HEADER_LINE_BYTES;
}

/* Notes that `peer` has news. Waking it needs a fence, so that is put off to wf_cpu_wake_owed. */
static inline void wf_cpu_owe(struct wf_cpu_engine *engine, int peer)
{
    if (!engine->owed[peer])
        engine->owed_list[engine->owed_count++] = peer;
    engine->owed[peer] = true;
}

void wf_cpu_wake_owed(struct wf_cpu_engine *engine);

static inline bool wf_cpu_is_remote(const struct wf_cpu_engine *engine, int peer)
{
    return __builtin_expect(engine->remote != NULL, 0) && engine->remote[peer];
}

static inline int wf_cpu_net_rank(const struct wf_cpu_engine *engine, int peer)
{
    return engine->members ? engine->members[peer] : peer;
}

/* `to` lies in the segment of `peer`, which is remote. */
static inline void wf_cpu_put(struct wf_cpu_engine *engine, int peer, const void *to,
                              const void *from, size_t bytes)
{
    uint64_t offset = (uint64_t)((const char *)to - wf_mesh_segment(&engine->mesh, peer));
    if (engine->net)
        wf_net_put(engine->net, wf_cpu_net_rank(engine, peer), offset, from, bytes);
    else
        engine->relay(engine, peer, offset, from, bytes);
}

/* `to` is a message for `peer`, or one of the program's buffers on a peer that is not remote. */
static inline void wf_cpu_copy(struct wf_cpu_engine *engine, int peer, void *to, const void *from,
                               size_t bytes)
{
    if (wf_cpu_is_remote(engine, peer))
        wf_cpu_put(engine, peer, to, from, bytes);
    else if (to != from)
        memmove(to, from, bytes);
}

static inline void wf_cpu_signal(struct wf_cpu_engine *engine, int peer, struct wf_signal signal)
{
    if (wf_cpu_is_remote(engine, peer)) {
        wf_cpu_put(engine, peer, signal.at, &signal.value, sizeof signal.value);
        return;
    }
    wf_publish(signal.at, signal.value);
    wf_cpu_owe(engine, peer);
}
