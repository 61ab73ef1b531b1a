/* observe/episode.c: a group's events on the issuing thread. */
#include "observe/episode.h"

#include "base/clock.h"

#define EACH_CALL(call, array)                                                                   \
    for (struct wf_sighting *call = (array).items; call && call < (array).items + (array).count; \
         call++)

static const struct wf_profiler *profiler_of(const struct wf_episode *episode)
{
    return &episode->observer->audience.profiler;
}

/* A stream that the driver refuses is for the launch to report. */
static bool is_capturing(wf_cu_context context, wf_cu_stream stream)
{
    struct wf_turn turn = { .streams = &stream, .stream_count = 1 };
    struct wf_cu_scope scope;
    struct wf_error ignored;
    if (!context || wf_cu_enter(&scope, context, &ignored) != WF_OK)
        return false;
    wf_order_check(&turn, &ignored);
    wf_cu_leave(&scope);
    return turn.graph != NULL;
}

static void start_apis(struct wf_episode *episode, struct wf_sighting *call, bool first)
{
    const struct wf_profiler *profiler = profiler_of(episode);
    bool collective = wf_kind_is_collective(call->signature.kind);
    if (first && episode->wishes & WF_EVENT_GROUP_API) {
        episode->group_api_event =
            wf_profiler_start_group_api(profiler, episode->depth, call->captured);
        if (episode->depth > 1)
            wf_profiler_note(profiler, episode->group_api_event, WF_STATE_GROUP_HAS_STARTED);
    }
    if (episode->wishes & (collective ? WF_EVENT_COLLECTIVE_API : WF_EVENT_TRANSFER_API))
        call->api_event = wf_profiler_start_call_api(profiler, call, episode->group_api_event);
}

enum wf_cause wf_episode_enter_call(struct wf_episode *episode, struct wf_observer *observer,
                                    struct wf_sighting *call, wf_cu_context context, int depth,
                                    struct wf_error *err)
{
    bool first = !episode->observer, collective = wf_kind_is_collective(call->signature.kind);
    if (first) {
        episode->observer = observer;
        episode->depth = depth;
        episode->wishes = wf_profiler_wishes(profiler_of(episode));
        episode->recorded = episode->wishes || observer->audience.trace;
    }
    /* There is a procession for the collectives, and at most one for each transfer. */
    if (!WF_ARRAY_RESERVE(episode->collectives, 1) || !WF_ARRAY_RESERVE(episode->transfers, 1) ||
        !WF_ARRAY_RESERVE(episode->processions, episode->transfers.count + 2))
        return wf_fail_memory(err, "the calls of a group");
    if (episode->recorded)
        call->captured = is_capturing(context, call->stream);
    start_apis(episode, call, first);
    if (collective) {
        call->advice = wf_tuner_choose(&observer->tuner, &call->signature);
        call->signature.tuning = call->advice.tuning;
    }
    return WF_OK;
}

void wf_episode_leave_call(struct wf_episode *episode, const struct wf_sighting *call, bool added)
{
    wf_profiler_stop(profiler_of(episode), call->api_event);
    if (added && wf_kind_is_collective(call->signature.kind))
        episode->collectives.items[episode->collectives.count++] = *call;
    else if (added)
        episode->transfers.items[episode->transfers.count++] = *call;
}

/* Calls are counted only now, since those of a group that is dropped never happen. */
void wf_episode_seal(struct wf_episode *episode)
{
    struct wf_observer *observer = episode->observer;
    if (episode->depth > 1)
        wf_profiler_note(profiler_of(episode), episode->group_api_event, WF_STATE_GROUP_IS_ENDING);
    EACH_CALL (call, episode->collectives) {
        call->number = ++observer->collectives;
        call->sequence = observer->of_kind[call->signature.kind]++;
    }
    EACH_CALL (call, episode->transfers)
        call->number = ++observer->transfers;
}

static uint64_t track_key(const struct wf_sighting *call)
{
    return 2 * (uint64_t)call->signature.root + (call->signature.kind == WF_RECV);
}

static int compare_transfers(const void *left, const void *right)
{
    const struct wf_sighting *a = left, *b = right;
    uint64_t x = track_key(a), y = track_key(b);
    if (x == y)
        x = a->number, y = b->number;
    return (x > y) - (x < y);
}

static bool carries(const struct wf_lane *lane, const struct wf_sighting *call)
{
    return lane->peer == call->signature.root &&
           lane->direction != (call->signature.kind == WF_SEND ? WF_RECEIVING : WF_SENDING);
}

/* Puts the transfers into the order of their lanes. A transfer counts as having all the channels of
 * its peer and direction, since a lane is timed as a whole. */
static void find_channels(struct wf_episode *episode, const struct wf_work *work)
{
    uint32_t lane = 0;
    for (uint32_t i = 0; i < work->collective_count; i++)
        episode->collectives.items[i].channels = (uint8_t)work->collectives[i].staged.channels;
    qsort(episode->transfers.items, episode->transfers.count, sizeof *episode->transfers.items,
          compare_transfers);
    EACH_CALL (call, episode->transfers) {
        while (!carries(&work->lanes[lane], call))
            lane++;
        call->lane = lane;
        while (lane + call->channels < work->lane_count &&
               carries(&work->lanes[lane + call->channels], call))
            call->channels++;
    }
}

static void start_call(const struct wf_episode *episode, struct wf_sighting *call, uint32_t warps)
{
    bool collective = wf_kind_is_collective(call->signature.kind);
    call->warps = (uint8_t)warps;
    if (episode->wishes & (collective ? WF_EVENT_COLLECTIVE : WF_EVENT_TRANSFER))
        call->event = wf_profiler_start_call(profiler_of(episode), call, episode->group_event);
    call->has_channel_events = episode->wishes & WF_EVENT_CHANNEL;
}

static void start_calls(struct wf_episode *episode, uint32_t warps)
{
    if (episode->wishes & WF_EVENT_GROUP)
        episode->group_event = wf_profiler_start_group(profiler_of(episode));
    EACH_CALL (call, episode->collectives)
        start_call(episode, call, warps);
    EACH_CALL (call, episode->transfers)
        start_call(episode, call, warps);
}

static void stop_event(const struct wf_episode *episode, void **event)
{
    wf_profiler_stop(profiler_of(episode), *event);
    *event = NULL;
}

static void stop_calls(struct wf_episode *episode)
{
    EACH_CALL (call, episode->collectives)
        stop_event(episode, &call->event);
    EACH_CALL (call, episode->transfers)
        stop_event(episode, &call->event);
    stop_event(episode, &episode->group_event);
}

void wf_episode_before_launch(struct wf_episode *episode, struct wf_gpu_task *task)
{
    const struct wf_observer *observer = episode->observer;
    if (!episode->recorded)
        return;
    struct wf_gpu_shape shape = wf_gpu_shape_of(task);
    bool captured =
        (episode->collectives.count ? episode->collectives.items : episode->transfers.items)
            ->captured;
    find_channels(episode, &task->work);
    if (shape.blocks == 0)
        episode->collectives.items->channels = 0;
    start_calls(episode, shape.warps);
    if (shape.blocks > 0 && episode->wishes & WF_EVENT_LAUNCH)
        episode->launch_event = wf_profiler_start_launch(
            profiler_of(episode), task->turn.streams[0], episode->group_api_event);
    episode->launch_ticket = wf_trace_begin(
        observer->audience.trace,
        &(struct wf_slice){ .begin_ns = wf_now_ns(),
                            .number = episode->collectives.count + episode->transfers.count,
                            .track = WF_LAUNCH_TRACK,
                            .captured = captured });
    if (shape.blocks > 0 && !captured &&
        (observer->audience.trace || episode->wishes & WF_EVENT_CHANNEL))
        wf_stopwatch_arm(observer->stopwatch, task, shape.blocks, episode->collectives.items,
                         episode->transfers.items, episode->transfers.count);
}

void wf_episode_after_launch(struct wf_episode *episode, const struct wf_gpu_task *task,
                             bool failed)
{
    if (!episode->recorded)
        return;
    wf_trace_end(episode->observer->audience.trace, episode->launch_ticket, wf_now_ns(), failed);
    stop_event(episode, &episode->launch_event);
    stop_calls(episode);
    if (task->stamping)
        wf_stopwatch_follow(episode->observer->stopwatch);
}

static void begin_next(const struct wf_episode *episode, struct wf_procession *procession,
                       uint64_t ns)
{
    if (procession->done == procession->count)
        return;
    const struct wf_sighting *call = &procession->first[procession->done];
    procession->ticket = wf_audience_begin(&episode->observer->audience, call, ns);
    procession->channel_event = wf_profiler_start_channel(profiler_of(episode), call, 0, ns);
}

static void end_current(const struct wf_episode *episode, struct wf_procession *procession,
                        uint64_t ns, bool failed)
{
    wf_trace_end(episode->observer->audience.trace, procession->ticket, ns, failed);
    wf_profiler_stop_channel(profiler_of(episode), procession->channel_event, failed ? 0 : ns);
    stop_event(episode, &procession->first[procession->done++].event);
}

void wf_episode_before_run(struct wf_episode *episode, struct wf_cpu_task *task)
{
    if (!episode->recorded)
        return;
    find_channels(episode, &task->work);
    start_calls(episode, 0);
    struct wf_procession *first = episode->processions.items, *last = first;
    *first = (struct wf_procession){ .first = episode->collectives.items,
                                     .count = episode->collectives.count };
    EACH_CALL (call, episode->transfers) {
        if (last == first || track_key(call) != track_key(last->first))
            *++last = (struct wf_procession){ .first = call };
        last->count++;
    }
    episode->processions.count = (size_t)(last - first) + 1;
    uint64_t ns = wf_now_ns();
    for (struct wf_procession *procession = first; procession <= last; procession++)
        begin_next(episode, procession, ns);
    task->work.collective_count = first->count > 0;
}

void wf_episode_pace(struct wf_episode *episode, struct wf_cpu_task *task)
{
    uint64_t ns = 0;
    if (!episode->recorded)
        return;
    for (size_t i = 0; i < episode->processions.count; i++) {
        struct wf_procession *procession = &episode->processions.items[i];
        size_t done = i == 0 ? task->collectives_done
                             : task->engine->lane_cursors[procession->first->lane].done;
        while (procession->done < done) {
            ns = ns ? ns : wf_now_ns();
            end_current(episode, procession, ns, false);
            begin_next(episode, procession, ns);
        }
    }
    task->work.collective_count =
        (uint32_t)wf_min(task->collectives_done + 1, episode->collectives.count);
}

void wf_episode_clear(struct wf_episode *episode)
{
    for (size_t i = 0; i < episode->processions.count; i++)
        if (episode->processions.items[i].done < episode->processions.items[i].count)
            end_current(episode, &episode->processions.items[i], wf_now_ns(), true);
    stop_calls(episode);
    stop_event(episode, &episode->group_api_event);
    episode->collectives.count = episode->transfers.count = episode->processions.count = 0;
    episode->observer = NULL;
    episode->recorded = false;
}

void wf_episode_destroy(struct wf_episode *episode)
{
    free(episode->collectives.items);
    free(episode->transfers.items);
    free(episode->processions.items);
}
