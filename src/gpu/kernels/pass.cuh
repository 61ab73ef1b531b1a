/* gpu/kernels/pass.cuh: the tuned path for sends and receives, with a block for each lane.
 *
 * While the workers move a message, the leading thread posts the flag of the one before, and waits
 * until the next can go. A flag is so held back during a wait. That needs rings of at least three
 * slots: the peer then never needs that flag to end the wait. */
#pragma once
#include "gpu/kernels/lone.cuh"
#include "gpu/kernels/move.cuh"

WF_INLINE void copy_message(char *to, const char *from, uint32_t bytes, unsigned direction)
{
    const uint32_t row = lone_workers() * sizeof(Vector), whole = bytes & -(uint32_t)sizeof(Vector);
#pragma unroll 1
    for (uint32_t at = wf_thread() * sizeof(Vector); at < whole; at += DEPTH * row) {
        Vector vectors[DEPTH] = {};
        for_rows<DEPTH>(direction == WF_RECEIVING, row, whole - at, [&](bool staged, int i) {
            vectors[i] = wf_load_vector(from + (at + i * row), staged);
        });
        for_rows<DEPTH>(direction == WF_SENDING, row, whole - at, [&](bool staged, int i) {
            wf_store_vector(to + (at + i * row), vectors[i], staged);
        });
    }
    if (whole + wf_thread() < bytes)
        to[whole + wf_thread()] = from[whole + wf_thread()];
}

/* Waits until message `number`, of a transfer of `bytes`, can be moved. False if it gave up. */
WF_INLINE bool await_message(const wf_gpu_comm &comm, wf_link link, unsigned direction,
                             uint64_t number, uint64_t bytes, uint64_t &freed)
{
    const wf_signature mine = wf_transfer_signature(direction, bytes);
    uint64_t sent_bytes = bytes;
    if (!wait_for(comm, 0, wf_header_make(&mine), [&] {
            const bool ready =
                direction == WF_RECEIVING
                    ? wf_link_can_receive(link, number, &sent_bytes)
                    : direction == WF_COPYING || wf_link_can_send(link, number, &freed);
            return ready ? -1 : link.peer;
        }))
        return false;
    if (sent_bytes != bytes)
        give_up(comm, WF_FAULT_MISMATCH, link.peer, 0, mine,
                wf_transfer_signature(WF_SENDING, sent_bytes));
    return sent_bytes == bytes;
}

/* False if the block gave up. */
WF_INLINE bool pass_lane(const wf_pass_arguments &arguments)
{
    const wf_gpu_comm &comm = arguments.comm;
    const wf_lane lane = arguments.lanes[wf_block()];
    const wf_link link = wf_link_to(&comm.mesh, WF_TRANSFER_TRAFFIC, lane.channel, lane.peer);
    const bool sends = lane.direction == WF_SENDING, receives = lane.direction == WF_RECEIVING;
    const bool leads = wf_thread() == lone_workers();
    wf_link_counts &counts = *wf_gpu_link_counts(&comm, &lane);
    uint64_t number = sends ? counts.sent : counts.received, freed = sends ? counts.freed : 0;
    bool good = !leads || !wf_load_relaxed(&comm.state->dead);
    wf_lane_cursor cursor = {};
    wf_signal owed = {};
#pragma unroll 1
    for (wf_lane_step step;; number++, cursor.piece++) {
        const bool more = wf_lane_next(link.rings, &lane, arguments.transfers, &cursor, &step);
        if (!more)
            wf_admit_next_kernel(); /* This block needs no peer any more. */
        else if (leads && good)
            good = await_message(comm, link, lane.direction, number, step.transfer->bytes, freed);
        if (wf_block_any(!good))
            return false;
        if (leads && owed.at) {
            if (sends) /* A credit needs no fence: the workers have stored what they loaded. */
                wf_publish_begin();
            wf_publish(owed.at, owed.value);
        }
        if (!more)
            break;
        if (wf_thread() < lone_workers())
            copy_message(sends ? wf_link_send_slot(link, number) : step.transfer->to + step.offset,
                         receives ? wf_link_receive_slot(link, number)
                                  : step.transfer->from + step.offset,
                         (uint32_t)step.bytes, lane.direction);
        else if (sends || receives)
            owed = sends ? wf_link_sent(link, number, step.transfer->bytes)
                         : wf_link_taken(link, number);
    }
    /* The other direction of the link is another block's. */
    if (leads && receives)
        counts.received = number;
    if (leads && sends) {
        counts.sent = number;
        counts.freed = freed;
    }
    return true;
}
