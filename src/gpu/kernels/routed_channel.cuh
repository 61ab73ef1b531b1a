/* gpu/kernels/routed_channel.cuh: one block's channel of a stage between hosts. A peer is a member
 * of the stage's team, unless it is called a rank.
 *
 * The warps have the roles that they have in collectives.cuh, and a stream has the same beats. The
 * poster hands each beat's messages to the proxy while the workers go on with the next.
 *
 * An eager payload has no flags inside it, since a network may tear any word of a large put. It
 * goes ahead of the header, which vouches for it. So a small call is one descriptor for each peer.
 */
#pragma once
#include "gpu/kernels/collectives.cuh"
#include "gpu/kernels/routes.cuh"

/* For all warps: the copies of lag 0 in the first tables. */
WF_OUTLINED void copy_tables(int tables, uint32_t piece_bytes)
{
    for (const Table *table = board().tables; table < board().tables + tables; table++) {
        const Shape shape = table->shape;
        for (uint32_t tile = warp_number(); shape.lag == 0 && tile < shape.tiles;
             tile += WF_MAX_THREADS / WF_WARP)
            copy_any(*table, shape, {}, span_of(*table, shape, {}, piece_bytes, tile));
    }
}

/* Every thread has its own copy. */
struct RoutedChannel {
    const wf_gpu_comm &comm;
    const wf_gpu_routes &routes;
    const wf_gpu_step &step;
    uint64_t number;                   /* of the collective, for messages */
    bool last;                         /* nothing follows this stage in the block */
    uint64_t call = 0, first_beat = 0; /* the team's */

    static WF_DEVICE const wf_mesh &mesh()
    {
        return annex().team.mesh;
    }

    static WF_DEVICE int rank_of(int peer)
    {
        return annex().team.ranks[peer];
    }

    /* The mesh in whose own segment the peer's flags and messages are. */
    WF_DEVICE const wf_mesh &inbound(int peer) const
    {
        return router().is_remote(rank_of(peer)) ? annex().team.landing : mesh();
    }

    /* For all threads. */
    WF_DEVICE void join_team()
    {
        static_assert(sizeof(wf_gpu_team) <= WF_MAX_THREADS * sizeof(uint64_t), "a word a thread");
        if (wf_thread() < sizeof(wf_gpu_team) / sizeof(uint64_t))
            ((uint64_t *)&annex().team)[wf_thread()] =
                wf_load_relaxed((const uint64_t *)&routes.teams[step.tier] + wf_thread());
        wf_block_sync();
        call = annex().team.counts[wf_block()].calls;
        first_beat = annex().team.counts[wf_block()].beats;
    }

    WF_DEVICE Router router() const
    {
        return { comm, routes, wf_block() };
    }

    /* For a whole warp. False on all threads if act(peer) was false for one of the other ranks. */
    template <class Act> WF_DEVICE bool for_peers(Act act) const
    {
        bool good = true;
#pragma unroll 1
        for (int peer = warp_lane(); good && peer < (int)mesh().layout.ranks; peer += WF_WARP)
            good = peer == mesh().rank || act(peer);
        return warp_all(good);
    }

    /* As first_message, but in this call's mailbox. */
    WF_DEVICE Router::Message message_for(int peer, const wf_plan &plan, unsigned lag) const
    {
        const wf_mesh &mesh = inbound(peer);
        const uint64_t turn = plan.protocol == WF_EAGER ? call % 2 * mesh.layout.mailbox_bytes : 0;
        const int self = mesh.rank;
        return { turn + Router::offset_in(mesh, peer, first_message(mesh, plan, peer, self, lag)),
                 turn + Router::offset_in(mesh, self, first_message(mesh, plan, self, peer, lag)) };
    }

    /* For the warp that has filled the table. Messages are aligned wherever they are. */
    WF_DEVICE void route_table(const wf_plan &plan, int index) const
    {
        Table &table = board().tables[index];
        uint64_t *owed = annex().owed[index];
        for (int peer = warp_lane(); peer < plan.ranks; peer += WF_WARP)
            owed[peer] = 0;
        wf_warp_sync();
        const Shape shape = table.shape;
        wf_warp_sync();
        if (warp_lane() == 0)
            table.shape.divisor = step.divisor;
#pragma unroll 1
        for (int i = warp_lane(); i < shape.moves * shape.sources; i += WF_WARP) {
            const int peer = table.from[i].peer;
            if (peer >= 0)
                table.from[i].at = wf_mesh_segment(&inbound(peer), plan.rank) +
                                   message_for(peer, plan, shape.lag - 1).here;
        }
#pragma unroll 1
        for (int i = warp_lane(); i < shape.moves * shape.targets; i += WF_WARP) {
            const int peer = table.to[i].peer;
            if (peer < 0)
                continue;
            table.to[i].at = router().outbound(rank_of(peer), message_for(peer, plan, shape.lag));
            owed[peer] = table.bytes[i];
        }
    }

    /* The second plan is what remains of an eager one once its payload has been sent. */
    static WF_DEVICE void store_plans(const wf_plan &plan)
    {
        board().plans[0] = board().plans[1] = plan;
        board().plans[1].phase_count =
            plan.phase_count > 0 && plan.phases[plan.phase_count - 1].lag > 0;
        board().plans[1].slack = 0;
    }

    /* The one put that holds all which the tables store for `peer` in the call's beat `beat`. */
    WF_DEVICE wf_queue_put put_in(const wf_plan &plan, int peer, uint32_t beat) const
    {
        uint64_t begin = UINT64_MAX, end = 0;
#pragma unroll 1
        for (int index = 0; index < plan.phase_count; index++) {
            const unsigned lag = plan.phases[index].lag;
            const uint64_t round = wf_plan_round(&plan, lag, beat);
            if (round >= plan.rounds)
                continue;
            const uint64_t at = wf_plan_message_offset(&plan, lag);
            const uint64_t bytes = wf_course_piece(
                annex().owed[index][peer], round * wf_plan_round_bytes(&plan), plan.piece_bytes);
            if (bytes > 0)
                begin = wf_min(begin, at), end = wf_max(end, at + bytes);
        }
        if (end == 0)
            return {};
        const Router::Message first = message_for(peer, plan, 0);
        const uint64_t shift =
            begin +
            (plan.protocol == WF_EAGER ? 0 : wf_beat_slot_offset(&mesh(), first_beat + beat));
        return router().put_of({ first.there + shift, first.here + shift }, end - begin);
    }

    /* For the watcher. */
    WF_DEVICE void announce(const wf_gpu_tour &tour) const
    {
        const wf_plan &plan = board().plans[0];
        const wf_header header = header_of(tour);
        const uint64_t tag = wf_header_tag(call);
        const uint64_t words[] = { tag | header.count,      tag | header.call,       tag, tag,
                                   tag | header.scalar_low, tag | header.scalar_high };
        static_assert(sizeof words == sizeof header, "as wf_header_store has them, less windows");
        for_peers([&](int peer) {
            const char *mailbox = wf_mesh_mailbox(&mesh(), peer, plan.rank, wf_block(), call);
            const wf_queue_put put =
                plan.protocol == WF_EAGER ? put_in(plan, peer, 0) : wf_queue_put{};
            annex().header_tickets[peer] = router().signal(
                rank_of(peer), put, Router::offset_in(mesh(), peer, mailbox), words);
            return true;
        });
        if (warp_lane() == 0) {
            board().header = header;
            board().allowed = 0;
        }
        wf_warp_sync();
    }

    /* For all threads, before the barrier that starts the stage. An eager payload needs no
     * credit but the headers of the call before. */
    WF_DEVICE void begin(const wf_gpu_tour &tour, const char *in, char *out, bool good)
    {
        const wf_plan &plan = step.plan;
        const int warp = (int)warp_number();
        join_team();
        if (warp < plan.phase_count) {
            fill_table(board().tables[warp], mesh(), Buffers{ in, out, {}, {} },
                       plan.channels > 1 ? wf_block() : 0, plan, warp);
            route_table(plan, warp);
        }
        if (warp == POSTER_WARP && warp_lane() < WF_BEAT_SLOTS)
            board().arrivals[warp_lane()] = 0;
        if (warp == POSTER_WARP && warp_lane() == 0)
            store_plans(plan);
        if (wf_block_any(!good))
            return;
        if (plan.protocol == WF_EAGER) {
            copy_tables(plan.phase_count, (uint32_t)plan.piece_bytes);
            wf_block_sync(); /* So the watcher's fence covers all those stores. */
        }
        if (warp == WATCHER_WARP)
            announce(tour);
    }

    WF_DEVICE int absentee() const
    {
        const int peer = find_absentee(mesh(), call, [&](int each) { return &inbound(each); });
        return peer < 0 ? peer : rank_of(peer);
    }

    WF_DEVICE bool settle(const uint64_t *tickets) const
    {
        return for_peers([&](int peer) {
            return router().settle(rank_of(peer), tickets[peer], number, board().header);
        });
    }

    /* A rank that fails hangs up, so its headers must have left for the others to see the
     * disagreement themselves. */
    WF_DEVICE bool check() const
    {
        const wf_header mine = board().header;
        wf_header theirs = mine;
        int odd = -1;
        if (warp_lane() == 0)
            board().scalars[mesh().rank] = wf_header_scalar(&mine);
#pragma unroll 1
        for (int peer = warp_lane(); odd == -1 && peer < (int)mesh().layout.ranks;
             peer += WF_WARP) {
            if (peer == mesh().rank)
                continue;
            if (!wait_for(comm, number, mine, [&] {
                    return has_routed_header(inbound(peer), peer, call, &theirs) ? -1
                                                                                 : rank_of(peer);
                }))
                odd = mesh().rank;
            else if (wf_headers_agree(&mine, &theirs))
                board().scalars[peer] = wf_header_scalar(&theirs);
            else
                report_mismatch(odd = peer, theirs);
        }
        if (!warp_all(odd < 0))
            return false;
        if (last)
            wf_admit_next_kernel();
        return true;
    }

    /* For one thread, whatever the rest of its warp is waiting for. */
    WF_DEVICE void report_mismatch(int odd, const wf_header &theirs) const
    {
        const wf_header &mine = board().header;
#pragma unroll 1
        for (int peer = 0; peer < (int)mesh().layout.ranks; peer++)
            if (peer != mesh().rank &&
                !router().settle(rank_of(peer), annex().header_tickets[peer], number, mine))
                return;
        give_up(comm, WF_FAULT_MISMATCH, rank_of(odd), number, wf_header_signature(&mine),
                wf_header_signature(&theirs));
    }

    WF_DEVICE bool await_beats(uint64_t finished) const
    {
        return for_peers([&](int peer) {
            const uint64_t *count =
                wf_beats_finished(&inbound(peer), mesh().rank, peer, wf_block());
            return wait_for(comm, number, board().header, [&] {
                return wf_load_acquire(count) >= finished ? -1 : rank_of(peer);
            });
        });
    }

    /* The first sends of a stream go before the check of the headers. */
    WF_DEVICE bool watch(const wf_plan &plan) const
    {
        const bool eager = plan.protocol == WF_EAGER;
        const uint32_t beats = eager ? 1 : (uint32_t)wf_plan_beats(&plan), slack = plan.slack;
        for (uint32_t beat = 0; beat < beats; beat++) {
            if (beat == (eager ? 0 : 1) && !check())
                return false;
            if (!eager && !await_beats(wf_beat_needs(first_beat + beat, slack)))
                return false;
            while (beat >= slack && !workers_finished(beat - slack))
                wf_poll_pause();
            allow(beat + 1);
        }
        return true;
    }

    /* The counts of the last beats, which only read, are credits for later calls. No peer needs
     * them to finish this one. */
    WF_DEVICE bool post(const wf_plan &plan) const
    {
        const uint32_t beats = (uint32_t)wf_plan_beats(&plan);
        for (uint32_t beat = 0; beat < beats; beat++) {
            if (!await_workers(beat))
                return false;
            for_peers([&](int peer) {
                const uint64_t *count = wf_beats_finished(&mesh(), peer, plan.rank, wf_block());
                const uint64_t ticket = router().signal(rank_of(peer), put_in(plan, peer, beat),
                                                        Router::offset_in(mesh(), peer, count),
                                                        { first_beat + beat + 1 });
                if (beat < beats - plan.slack)
                    annex().beat_tickets[peer] = ticket;
                return true;
            });
        }
        return true;
    }

    /* For all threads, after the barrier that starts the stage. False if the block gave up. */
    WF_DEVICE bool run()
    {
        const wf_plan &plan = board().plans[0];
        const bool eager = plan.protocol == WF_EAGER;
        bool good = true;
        if (warp_number() == WATCHER_WARP) {
            if (!(good = watch(plan)))
                allow(GAVE_UP);
        } else if (warp_number() == POSTER_WARP) {
            good = (eager || post(plan)) &&
                   settle(eager ? annex().header_tickets : annex().beat_tickets);
        } else if (board().plans[eager].phase_count > 0) {
            const Reduction reduction = { wf_header_signature(&board().header).type, step.op,
                                          common_scale<WF_F32>(step.op, step.divisor) };
            work(eager ? plan.phase_count - 1 : 0, board().plans[eager], eager ? 0 : first_beat,
                 mesh(), reduction);
        }
        if (wf_thread() == 0) { /* Before the barrier, after which the next stage reads them. */
            auto &counts = routes.teams[step.tier].counts[wf_block()];
            wf_store_relaxed(&counts.calls, call + 1);
            wf_store_relaxed(&counts.beats, first_beat + (eager ? 0 : wf_plan_beats(&plan)));
        }
        return !wf_block_any(!good);
    }
};
