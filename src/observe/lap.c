/* observe/lap.c: reading the stamps of a launch. */
#include "observe/lap.h"

#include <stdlib.h>

#include "base/clock.h"

struct wf_lap_call {
    struct wf_sighting sighting;
    const struct wf_stamp *row;
    void **events;             /* one for each channel */
    uint64_t begun, ended;     /* a bit for each */
    uint64_t begin_ns, end_ns; /* the first and the last, by the GPU's clock */
    struct wf_trace_ticket ticket;
    bool traced, over;
};

struct wf_lap *wf_lap_create(const struct wf_stamp *stamps, uint32_t blocks,
                             const struct wf_sighting *collectives, size_t collective_count,
                             const struct wf_sighting *transfers, size_t transfer_count)
{
    size_t count = collective_count + transfer_count, channels = 0;
    for (size_t i = 0; i < count; i++)
        channels +=
            (i < collective_count ? &collectives[i] : &transfers[i - collective_count])->channels;
    struct wf_lap *lap =
        calloc(1, sizeof *lap + count * sizeof *lap->calls + channels * sizeof(void *));
    if (!lap)
        return NULL;
    *lap = (struct wf_lap){ .stamps = stamps,
                            .blocks = blocks,
                            .launched_ns = wf_now_ns(),
                            .collective_count = collective_count,
                            .call_count = count,
                            .calls = (struct wf_lap_call *)(lap + 1) };
    void **events = (void **)(lap->calls + count);
    for (size_t i = 0; i < count; events += lap->calls[i++].sighting.channels)
        lap->calls[i] = (struct wf_lap_call){
            .sighting = i < collective_count ? collectives[i] : transfers[i - collective_count],
            .row = stamps + wf_min(i, collective_count) * blocks,
            .events = events,
            .begin_ns = UINT64_MAX,
        };
    return lap;
}

/* A stamp was made after its launch and before it is seen. The offset moves only as far as those
 * bounds force it, so it settles near the truth and follows the clocks' drift. False if no block
 * has begun. */
static bool calibrate(struct wf_lap *lap, struct wf_lap_timer *timer)
{
    size_t rows = lap->collective_count + (lap->call_count > lap->collective_count);
    uint64_t first = UINT64_MAX, last = 0;
    for (const struct wf_stamp *at = lap->stamps; at < lap->stamps + rows * lap->blocks; at++) {
        uint64_t begin = wf_load_relaxed(&at->begin_ns);
        first = begin ? wf_min(first, begin) : first;
        last = wf_max(last, wf_max(begin, wf_load_relaxed(&at->end_ns)));
    }
    if (first == UINT64_MAX)
        return false;
    int64_t least = (int64_t)(lap->launched_ns - first), most = (int64_t)(wf_now_ns() - last);
    if (!timer->calibrated || timer->offset_ns > most)
        timer->offset_ns = most;
    if (timer->offset_ns < least)
        timer->offset_ns = least;
    timer->calibrated = true;
    lap->begin_ns = lap->collective_end_ns =
        wf_max(first + (uint64_t)timer->offset_ns, timer->latest_ns);
    return true;
}

/* The offset may still be too large, but no stamp is from the future. */
static uint64_t on_host(const struct wf_lap_timer *timer, uint64_t gpu_ns)
{
    return wf_min(gpu_ns + (uint64_t)timer->offset_ns, timer->now_ns);
}

static void read_channels(const struct wf_lap *lap, struct wf_lap_call *call,
                          const struct wf_profiler *profiler)
{
    for (unsigned channel = 0; channel < call->sighting.channels; channel++) {
        const struct wf_stamp *stamp = &call->row[(call->sighting.lane + channel) % lap->blocks];
        uint64_t bit = (uint64_t)1 << channel, ns;
        if (!(call->begun & bit) && (ns = wf_load_relaxed(&stamp->begin_ns))) {
            call->begun |= bit;
            call->begin_ns = wf_min(call->begin_ns, ns);
            call->events[channel] =
                wf_profiler_start_channel(profiler, &call->sighting, channel, ns);
        }
        if ((call->begun & ~call->ended & bit) && (ns = wf_load_relaxed(&stamp->end_ns))) {
            call->ended |= bit;
            call->end_ns = wf_max(call->end_ns, ns);
            wf_profiler_stop_channel(profiler, call->events[channel], ns);
        }
    }
}

/* A track's slices cannot overlap. So that of a collective waits for the one before, although its
 * channels do not, and all transfers begin with their kernel. True once the call is over. */
static bool read_call(struct wf_lap *lap, struct wf_lap_call *call, struct wf_lap_timer *timer,
                      bool last)
{
    const struct wf_audience *audience = timer->audience;
    bool collective = call < lap->calls + lap->collective_count;
    if (call->over)
        return true;
    read_channels(lap, call, &audience->profiler);
    if (!call->begun)
        return false;
    uint64_t begin_ns = !collective
                            ? lap->begin_ns
                            : wf_max(on_host(timer, call->begin_ns), lap->collective_end_ns);
    if (!call->traced)
        call->ticket = wf_audience_begin(audience, &call->sighting, begin_ns);
    call->traced = true;
    call->over = __builtin_popcountll(call->ended) == call->sighting.channels;
    if (!call->over && !last)
        return false;
    for (unsigned channel = 0; channel < call->sighting.channels; channel++)
        if ((call->begun & ~call->ended) >> channel & 1)
            wf_profiler_stop_channel(&audience->profiler, call->events[channel], 0);
    uint64_t end_ns = wf_max(call->over ? on_host(timer, call->end_ns) : timer->now_ns, begin_ns);
    wf_trace_end(audience->trace, call->ticket, end_ns, !call->over);
    if (collective)
        lap->collective_end_ns = end_ns;
    timer->latest_ns = wf_max(timer->latest_ns, end_ns);
    return true;
}

bool wf_lap_read(struct wf_lap *lap, struct wf_lap_timer *timer, bool last)
{
    if (!lap->begin_ns && !calibrate(lap, timer))
        return false;
    timer->now_ns = wf_now_ns();
    while (lap->collectives_done < lap->collective_count &&
           read_call(lap, &lap->calls[lap->collectives_done], timer, last))
        lap->collectives_done++;
    bool over = lap->collectives_done == lap->collective_count;
    for (size_t i = lap->collective_count; i < lap->call_count; i++)
        over &= read_call(lap, &lap->calls[i], timer, last);
    return over;
}
