/* trace/clocks.c: placing clocks one wave after the other, from the first. */
#include "trace/clocks.h"

#include <stdlib.h>

static int compare_meetings(const void *left, const void *right)
{
    const struct wf_meeting *a = left, *b = right;
    uint64_t x = a->comm == b->comm ? a->number : a->comm;
    uint64_t y = a->comm == b->comm ? b->number : b->comm;
    return (x > y) - (x < y);
}

/* The ranks of one collective that have a place say how far each of the others may be moved. */
static void bound(struct wf_clock *clocks, const struct wf_meeting *first,
                  const struct wf_meeting *end)
{
    uint64_t last_begin = 0, first_end = UINT64_MAX;
    for (const struct wf_meeting *at = first; at < end; at++) {
        if (!clocks[at->clock].placed)
            continue;
        last_begin = wf_max(last_begin, at->begin_ns + clocks[at->clock].offset_ns);
        first_end = wf_min(first_end, at->end_ns + clocks[at->clock].offset_ns);
    }
    for (const struct wf_meeting *at = first; at < end && first_end != UINT64_MAX; at++) {
        struct wf_clock *clock = &clocks[at->clock];
        int64_t least = (int64_t)(last_begin - at->end_ns - clock->offset_ns);
        int64_t most = (int64_t)(first_end - at->begin_ns - clock->offset_ns);
        if (!clock->bounded || least > clock->least_ns)
            clock->least_ns = least;
        if (!clock->bounded || most < clock->most_ns)
            clock->most_ns = most;
        clock->bounded = true;
    }
}

/* Bounds cross where the clocks drift, or a GPU's times are a little off. False if it placed none.
 */
static bool place_bounded(struct wf_clock *clocks, size_t count)
{
    bool any = false;
    for (struct wf_clock *clock = clocks; clock < clocks + count; clock++) {
        if (clock->placed || !clock->bounded)
            continue;
        if ((clock->least_ns > 0 && clock->most_ns > 0) ||
            (clock->least_ns < 0 && clock->most_ns < 0))
            clock->moved_ns = clock->least_ns / 2 + clock->most_ns / 2;
        clock->offset_ns += (uint64_t)clock->moved_ns;
        clock->placed = any = true;
    }
    return any;
}

void wf_clocks_align(struct wf_clock *clocks, size_t count, struct wf_meeting *meetings,
                     size_t meeting_count)
{
    if (meeting_count == 0)
        return;
    qsort(meetings, meeting_count, sizeof *meetings, compare_meetings);
    for (size_t start = 0; start < count; start++) {
        if (clocks[start].placed)
            continue;
        clocks[start].placed = true;
        do {
            for (size_t first = 0, end = 0; first < meeting_count; first = end) {
                while (end < meeting_count && !compare_meetings(&meetings[first], &meetings[end]))
                    end++;
                bound(clocks, meetings + first, meetings + end);
            }
        } while (place_bounded(clocks, count));
    }
}
