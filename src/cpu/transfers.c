/* cpu/transfers.c: moving a task's sends and receives, without ever waiting. */
#include <string.h>

#include "cpu/task.h"

static bool next_step(const struct wf_cpu_task *task, uint32_t index, struct wf_lane_step *step)
{
    return wf_lane_next(&task->engine->mesh.layout.rings[WF_TRANSFER_TRAFFIC],
                        &task->work.lanes[index], task->work.transfers,
                        &task->engine->lane_cursors[index], step);
}

static bool try_step(struct wf_cpu_task *task, const struct wf_lane *lane,
                     const struct wf_lane_step *step)
{
    struct wf_cpu_engine *engine = task->engine;
    const struct wf_transfer *transfer = step->transfer;
    struct wf_link link = wf_link_to(&engine->mesh, WF_TRANSFER_TRAFFIC, 0, lane->peer);
    struct wf_link_counts *counts = &engine->links[lane->peer];
    uint64_t sent_bytes;
    switch (lane->direction) {
    case WF_SENDING:
        if (!wf_link_can_send(link, counts->sent, &counts->freed))
            return false;
        if (step->bytes > 0)
            wf_cpu_copy(engine, lane->peer, wf_link_send_slot(link, counts->sent),
                        transfer->from + step->offset, step->bytes);
        wf_cpu_signal(engine, lane->peer, wf_link_sent(link, counts->sent++, transfer->bytes));
        return true;
    case WF_RECEIVING:
        if (!wf_link_can_receive(link, counts->received, &sent_bytes))
            return false;
        if (sent_bytes != transfer->bytes) {
            wf_cpu_give_up(task, WF_FAULT_MISMATCH, lane->peer,
                           wf_transfer_signature(WF_RECEIVING, transfer->bytes),
                           wf_transfer_signature(WF_SENDING, sent_bytes));
            return false;
        }
        if (step->bytes > 0)
            memcpy(transfer->to + step->offset, wf_link_receive_slot(link, counts->received),
                   step->bytes);
        wf_cpu_signal(engine, lane->peer, wf_link_taken(link, counts->received++));
        return true;
    default:
        if (step->bytes > 0 && transfer->to != transfer->from)
            memmove(transfer->to + step->offset, transfer->from + step->offset, step->bytes);
        return true;
    }
}

/* One message a lane, so that both directions of an exchange keep moving. */
bool wf_cpu_advance_transfers(struct wf_cpu_task *task)
{
    bool moved = false;
    task->lanes_done = 0;
    for (uint32_t i = 0; i < task->work.lane_count && !task->failed; i++) {
        struct wf_lane_step step;
        if (!next_step(task, i, &step)) {
            task->lanes_done++;
        } else if (try_step(task, &task->work.lanes[i], &step)) {
            task->engine->lane_cursors[i].piece++;
            moved = true;
        }
    }
    if (moved)
        wf_cpu_wake_owed(task->engine);
    return moved;
}

void wf_cpu_await_transfers(struct wf_cpu_task *task)
{
    for (uint32_t i = 0; i < task->work.lane_count; i++) {
        const struct wf_lane *lane = &task->work.lanes[i];
        struct wf_lane_step step;
        if (next_step(task, i, &step))
            wf_cpu_await(task, lane->peer,
                         wf_transfer_signature(lane->direction, step.transfer->bytes));
    }
}
