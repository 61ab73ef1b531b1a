/* gpu/kernels/transfers.cuh: a block's sends and receives.
 *
 * Each thread of the watcher polls some lanes, and whatever is ready goes into the next table.
 * Nothing waits for one lane in particular, so any number of them progress on any number of blocks.
 * While the workers move one table, the watcher posts the flags of the one before and fills the one
 * after. */
#pragma once
#include "gpu/kernels/headers.cuh"
#include "gpu/kernels/move.cuh"

enum { NO_TABLE = -1, STOP = -2 };

/* For all warps but the watcher, until it hands over STOP. */
WF_OUTLINED void move_transfers()
{
    for (uint32_t turn = 0;; turn++) {
        wf_block_sync();
        const int next = board().turns[turn % 2];
        if (next == STOP)
            return;
        if (next == NO_TABLE)
            continue;
        const Table &table = board().tables[TRANSFER_TABLES + next];
        const Shape shape = table.shape;
        for (uint32_t tile = warp_number(); tile < shape.tiles; tile += WATCHER_WARP)
            copy_any(table, shape, {}, span_of(table, shape, {}, UINT32_MAX, tile));
    }
}

/* How the lanes reach peers that are all mapped. routed_links.cuh has the other kind. */
struct MappedLinks {
    const wf_gpu_comm &comm;

    /* The mesh in whose own segment the peer's flags and messages are. */
    WF_DEVICE const wf_mesh &inbound(int) const
    {
        return comm.mesh;
    }

    WF_DEVICE LaneState *lanes() const
    {
        return board().lanes;
    }

    WF_DEVICE void open(int) const
    {
    }

    /* Each of these two is for this thread's move in one of the two tables. */
    WF_DEVICE void note_receive(int, wf_link) const
    {
    }

    WF_DEVICE char *start_send(int, wf_link link, uint64_t number, uint64_t, int) const
    {
        return wf_link_send_slot(link, number);
    }

    /* For the whole warp, once a table has been moved. */
    WF_DEVICE void post(int, wf_signal taken, wf_signal sent) const
    {
        if (taken.at) /* A credit needs no fence: the workers have stored what they loaded. */
            wf_store_relaxed(taken.at, taken.value);
        if (!warp_all(!sent.at))
            wf_publish_begin(); /* With the barrier, it covers the workers' stores too. */
        if (sent.at)
            wf_publish(sent.at, sent.value);
    }

    /* For the whole warp, once all lanes are done. False if it gave up. */
    WF_DEVICE bool settle(int, const wf_transfer *) const
    {
        return true;
    }
};

/* The watcher's side of the hand-over. All its threads make the same calls. */
template <class Links> struct Dispatcher {
    Links links;
    uint32_t turn = 0;
    int running = NO_TABLE, spare = 0;

    /* Waits for the running table, gives the workers `next`, and posts the finished one's flags. */
    WF_DEVICE void hand_over(int next)
    {
        if (warp_lane() == 0)
            board().turns[turn % 2] = next;
        wf_block_sync();
        turn++;
        const int finished = running;
        running = next;
        if (finished == NO_TABLE)
            return;
        links.post(finished, board().signals[finished].taken[warp_lane()],
                   board().signals[finished].sent[warp_lane()]);
    }

    WF_DEVICE void submit()
    {
        spare ^= 1;
        hand_over(spare ^ 1);
    }

    /* Must come before any wait, since the peer may be waiting for our flags. */
    WF_DEVICE void drain()
    {
        if (running != NO_TABLE)
            hand_over(NO_TABLE);
    }
};

template <class Links> struct Transfers {
    const wf_gpu_comm &comm;
    Links links;
    const wf_transfer *transfers;
    int count = 0; /* of this block's lanes; 0 once all are done */

    WF_DEVICE wf_link link_of(const wf_lane &lane) const
    {
        return wf_link_to(&links.inbound(lane.peer), WF_TRANSFER_TRAFFIC, lane.channel, lane.peer);
    }

    WF_DEVICE wf_link_counts &counts_of(const wf_lane &lane) const
    {
        return *wf_gpu_link_counts(&comm, &lane);
    }

    WF_DEVICE bool next_step(LaneState &state, wf_lane_step &step) const
    {
        return wf_lane_next(&comm.mesh.layout.rings[WF_TRANSFER_TRAFFIC], &state.lane, transfers,
                            &state.cursor, &step);
    }

    WF_DEVICE void open(const wf_lane *lanes, uint32_t lane_count)
    {
        count = (int)((lane_count + wf_blocks() - 1 - wf_block()) / wf_blocks());
        for (int i = warp_lane(); i < count; i += WF_WARP) {
            wf_lane lane = lanes[i * wf_blocks() + wf_block()];
            const wf_link_counts &counts = counts_of(lane);
            bool sending = lane.direction == WF_SENDING;
            links.lanes()[i] = {
                lane, {}, sending ? counts.sent : counts.received, sending ? counts.freed : 0
            };
            links.open(i);
        }
    }

    /* The two directions of a link may be on different blocks, so each saves only its own words. */
    WF_DEVICE void close()
    {
        for (int i = warp_lane(); i < count; i += WF_WARP) {
            const LaneState &state = links.lanes()[i];
            wf_link_counts &counts = counts_of(state.lane);
            if (state.lane.direction == WF_RECEIVING)
                counts.received = state.number;
            if (state.lane.direction == WF_SENDING) {
                counts.sent = state.number;
                counts.freed = state.freed;
            }
        }
        count = 0;
    }

    /* Whether the lane can move `step` now. Clears `good` if the sender has another size. */
    WF_DEVICE bool ready(LaneState &state, const wf_lane_step &step, bool &good) const
    {
        uint64_t sent_bytes, bytes = step.transfer->bytes;
        if (state.lane.direction != WF_RECEIVING)
            return state.lane.direction == WF_COPYING ||
                   wf_link_can_send(link_of(state.lane), state.number, &state.freed);
        if (!wf_link_can_receive(link_of(state.lane), state.number, &sent_bytes))
            return false;
        if (sent_bytes != bytes) {
            give_up(comm, WF_FAULT_MISMATCH, state.lane.peer, 0,
                    wf_transfer_signature(WF_RECEIVING, bytes),
                    wf_transfer_signature(WF_SENDING, sent_bytes));
            good = false;
        }
        return true;
    }

    /* Gives the bits of the move's addresses. The signals go where this thread will look for them.
     */
    WF_DEVICE uintptr_t add_move(int spare, int move, LaneState &state,
                                 const wf_lane_step &step) const
    {
        Table &table = board().tables[TRANSFER_TABLES + spare];
        Signals &signals = board().signals[spare];
        const wf_link link = link_of(state.lane);
        const wf_transfer transfer = *step.transfer;
        const uint64_t number = state.number++;
        Port from = { (char *)transfer.from + step.offset, -1, -1 },
             to = { transfer.to + step.offset, -1, -1 };
        if (state.lane.direction == WF_RECEIVING) {
            from = { (char *)wf_link_receive_slot(link, number), link.peer, -1 };
            signals.taken[warp_lane()] = wf_link_taken(link, number);
            links.note_receive(spare, link);
        } else if (state.lane.direction == WF_SENDING) {
            const int lane = (int)(&state - links.lanes());
            to = { links.start_send(spare, link, number, step.bytes, lane), link.peer, -1 };
            signals.sent[warp_lane()] = wf_link_sent(link, number, transfer.bytes);
        }
        table.from[move] = from;
        table.to[move] = to;
        table.bytes[move] = step.bytes;
        state.cursor.piece++;
        return (uintptr_t)from.at | (uintptr_t)to.at;
    }

    enum Outcome { MOVED, STUCK, FINISHED, MISMATCHED };

    /* Submits one table, with at most one move from each thread. */
    WF_DEVICE Outcome advance(Dispatcher<Links> &dispatcher)
    {
        LaneState *found = nullptr;
        wf_lane_step step = {};
        bool good = true, unfinished = false;
        for (int i = warp_lane(); i < count && !found; i += WF_WARP) {
            if (!next_step(links.lanes()[i], step))
                continue;
            unfinished = true;
            if (ready(links.lanes()[i], step, good))
                found = &links.lanes()[i];
        }
        uint32_t finders = wf_warp_ballot(found);
        if (!finders)
            return warp_all(!unfinished) ? FINISHED : STUCK;
        if (!warp_all(good))
            return MISMATCHED;

        Table &table = board().tables[TRANSFER_TABLES + dispatcher.spare];
        Signals &signals = board().signals[dispatcher.spare];
        const int move = (int)wf_count_bits(finders & ((1U << warp_lane()) - 1));
        signals.taken[warp_lane()] = signals.sent[warp_lane()] = {};
        const uintptr_t bits = found ? add_move(dispatcher.spare, move, *found, step) : 0;
        const Shape shape =
            make_shape((int)wf_count_bits(finders), 1, 1,
                       comm.mesh.layout.rings[WF_TRANSFER_TRAFFIC].slot_bytes, bits);
        if (warp_lane() == 0)
            table.shape = shape;
        dispatcher.submit();
        return MOVED;
    }

    WF_DEVICE bool await_lanes(Wait &wait) const
    {
        wf_lane_step step;
        for (int i = warp_lane(); i < count; i += WF_WARP) {
            const wf_lane &lane = links.lanes()[i].lane;
            if (next_step(links.lanes()[i], step) &&
                !wait.await(lane.peer, 0,
                            wf_transfer_signature(lane.direction, step.transfer->bytes)))
                return false;
        }
        return true;
    }

    /* Moves transfers until all are done, or, given a collective's header, until every peer has
     * entered that collective: from then on it cannot depend on a transfer. Until then absentee()
     * gives some thread the rank of one that has not. False if it gave up. */
    template <class Absentee>
    WF_DEVICE bool serve(Dispatcher<Links> &dispatcher, const wf_header *header, uint64_t call,
                         Absentee absentee)
    {
        Wait wait = { comm };
        while (count > 0) {
            const int absent = header ? absentee() : -1;
            if (header && warp_all(absent < 0))
                break;
            Outcome outcome = advance(dispatcher);
            if (outcome == MISMATCHED)
                return false;
            if (outcome != MOVED)
                dispatcher.drain();
            if (outcome == FINISHED && !links.settle(count, transfers))
                return false;
            if (outcome == FINISHED)
                close();
            else if (outcome == MOVED)
                wait.polls = 0, wait.vigil = {};
            else if (wait.due() &&
                     !warp_all(
                         wait.look() && await_lanes(wait) &&
                         (absent < 0 || wait.await(absent, call, wf_header_signature(header)))))
                return false;
        }
        return true;
    }

    /* The same for the whole block. Only the watcher's result counts. */
    template <class Absentee>
    WF_DEVICE bool run(const wf_header *header, uint64_t call, Absentee absentee)
    {
        if (warp_number() != WATCHER_WARP) {
            move_transfers();
            return true;
        }
        Dispatcher<Links> dispatcher = { links };
        const bool good = serve(dispatcher, header, call, absentee);
        if (!good && header)
            withdraw_windows(comm.mesh, call, *header);
        dispatcher.hand_over(STOP);
        return good;
    }
};
