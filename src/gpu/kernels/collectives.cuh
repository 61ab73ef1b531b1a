/* gpu/kernels/collectives.cuh: one block's channel of a collective.
 *
 * The watcher checks the headers and allows a beat once the peers are far enough. The workers take
 * its tiles in turn, each warp at its own pace. When all have arrived at its end, the poster fences
 * and tells the peers. So fences and polls cost the workers nothing. Waits within the block need no
 * vigil of their own: they end when the watcher gives up. */
#pragma once
#include "gpu/kernels/headers.cuh"
#include "gpu/kernels/tables.cuh"
#include "gpu/kernels/workers.cuh"

template <class Collective> WF_INLINE wf_header header_of(const Collective &collective)
{
    wf_header header = collective.header;
    if (collective.scalar_at)
        wf_header_set_scalar(&header, load_word((const char *)collective.scalar_at,
                                                wf_type_bytes(wf_header_signature(&header).type)));
    return header;
}

WF_INLINE bool workers_finished(uint32_t beat)
{
    return wf_shared_load(&board().arrivals[beat % WF_BEAT_SLOTS]) >=
           (beat / WF_BEAT_SLOTS + 1) * WORKER_WARPS;
}

/* For the poster. False if the watcher gave up. */
WF_INLINE bool await_workers(uint32_t beat)
{
    while (!warp_all(workers_finished(beat))) {
        if (!warp_all(wf_shared_load(&board().allowed) != GAVE_UP))
            return false;
        wf_poll_pause();
    }
    return true;
}

WF_INLINE void allow(uint32_t beats)
{
    wf_warp_sync();
    if (warp_lane() == 0)
        wf_shared_store(&board().allowed, beats);
}

/* Every thread has its own copy. With GREAT_DEPTH, it runs only what wf_run_deep is given. */
template <int Depth> struct Channel {
    const wf_gpu_comm &comm;
    uint64_t call, first_beat;

    /* Before the barrier that starts the collective. */
    WF_DEVICE void prepare(const wf_collective &collective) const
    {
        const int warp = (int)warp_number();
        if (warp <= DIRECT_TABLE)
            fill_table(board().tables[warp], comm.mesh, collective, wf_block(),
                       warp == DIRECT_TABLE ? collective.direct : collective.staged,
                       warp % DIRECT_TABLE, Depth);
        if (warp == POSTER_WARP && warp_lane() < WF_BEAT_SLOTS)
            board().arrivals[warp_lane()] = 0;
        if (warp == POSTER_WARP && warp_lane() < 2)
            board().plans[warp_lane()] = warp_lane() ? collective.direct : collective.staged;
    }

    /* For the watcher, also before that barrier. A header that offers windows needs no fence: the
     * buffers are as earlier kernels left them, and those have ended. */
    WF_DEVICE void announce(const wf_collective &collective) const
    {
        const wf_header header = header_of(collective);
        post_headers(comm.mesh, call, header);
        if (warp_lane() == 0) {
            board().header = header;
            board().allowed = 0;
            board().direct = false;
        }
        wf_warp_sync();
    }

    /* For all threads. Only the watcher's `good` counts. */
    WF_DEVICE void begin(const wf_collective &collective, bool good) const
    {
        prepare(collective);
        if (warp_number() == WATCHER_WARP && warp_all(good))
            announce(collective);
    }

    WF_DEVICE int absentee() const
    {
        return find_absentee(comm.mesh, call, [&](int) { return &comm.mesh; });
    }

    /* Sets *same_windows as well. */
    WF_DEVICE bool check(bool *same_windows) const
    {
        const wf_header mine = board().header;
        bool same = true;
        bool good = check_headers(comm, call, mine, [&](int rank, const wf_header &seen) {
            same = same && wf_headers_share_windows(&mine, &seen);
            board().scalars[rank] = wf_header_scalar(&seen);
            board().in_offsets[rank] = wf_place_offset(seen.in);
            board().out_offsets[rank] = wf_place_offset(seen.out);
        });
        *same_windows = warp_all(same);
        if (!good)
            withdraw_windows(comm.mesh, call, mine);
        return good;
    }

    /* The first sends go before the check of the headers, unless those decide the plan. */
    WF_DEVICE bool watch() const
    {
        const wf_plan &staged = board().plans[0], &direct_plan = board().plans[1];
        const bool offered = direct_plan.phase_count > 0;
        const bool eager = staged.protocol == WF_EAGER;
        uint32_t beats = (uint32_t)wf_plan_beats(&staged), slack = staged.slack;
        bool direct = false;
        for (uint32_t beat = 0; beat < beats + direct; beat++) {
            if (beat == (offered || eager ? 0 : 1)) {
                if (!check(&direct))
                    return false;
                if ((direct = direct && offered)) {
                    add_window_offsets(board().tables[DIRECT_TABLE]);
                    if (warp_lane() == 0)
                        board().direct = true;
                    beats = (uint32_t)wf_plan_beats(&direct_plan);
                    slack = 1; /* So the turn after the last beat waits for all to finish. */
                }
            }
            if (eager)
                break;
            /* Headers already prove that the peers have finished all earlier calls. */
            if (!(offered && beat == 0) &&
                !await_beats(comm, call, board().header, wf_beat_needs(first_beat + beat, slack)))
                return false;
            while (beat >= slack && !workers_finished(beat - slack))
                wf_poll_pause();
            if (beat + 1 < beats + direct)
                allow(beat + 1);
        }
        /* The second pass of await_direct_end, which must follow this block's own reads too. */
        wf_warp_sync();
        if (direct && !await_beats(comm, call, board().header, first_beat + beats))
            return false;
        allow(beats);
        return true;
    }

    WF_DEVICE void post(const wf_plan &plan) const
    {
        const uint32_t beats = (uint32_t)wf_plan_beats(&plan);
        /* The last beats of a stream only read, and the workers have stored what they loaded. */
        const uint32_t sending_beats = beats - (plan.protocol == WF_STREAM ? plan.slack : 0);
        for (uint32_t beat = 0; beat < beats; beat++) {
            if (!await_workers(beat))
                return;
            if (beat < sending_beats)
                wf_publish_begin(); /* It covers the workers' stores too. */
            post_beats(comm.mesh, first_beat + beat + 1);
        }
    }

    /* For all threads, after the last collective. */
    WF_DEVICE void save() const
    {
        if (wf_thread() != 0)
            return;
        comm.state->calls[wf_block()] = call;
        comm.state->beats[wf_block()] = first_beat;
    }

    /* For all threads, after the barrier that starts the collective. False if the block gave up. */
    WF_DEVICE bool run()
    {
        const bool eager = Depth == DEPTH && board().plans[0].protocol == WF_EAGER;
        bool good = true;
        if (warp_number() == WATCHER_WARP) {
            if (!(good = watch()))
                allow(GAVE_UP);
        } else if (eager) {
            good = warp_number() == POSTER_WARP || work_eagerly(comm, board().plans[0], call);
        } else if (await_permission(0)) {
            if (warp_number() == POSTER_WARP)
                post(board().plans[board().direct]);
            else
                work<Depth>(board().direct ? DIRECT_TABLE : 0, board().plans[board().direct],
                            first_beat, comm.mesh, current_reduction((int)comm.mesh.layout.ranks));
        }
        if (!eager && good) /* Before the barrier, after which the board is the next call's. */
            first_beat += wf_plan_beats(&board().plans[board().direct]);
        if (wf_block_any(!good)) {
            if (warp_number() == POSTER_WARP && board().direct)
                withdraw_beats(comm.mesh);
            return false;
        }
        if (warp_number() == WATCHER_WARP) {
            wf_cells_retire(&comm.mesh, wf_block(), call, warp_lane(), WF_WARP);
            wf_warp_sync();
        }
        call++;
        return true;
    }
};
