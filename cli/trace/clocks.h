/* trace/clocks.h: bringing the clocks of several hosts into line. */
#pragma once
#include "trace/event.h"

struct wf_clock {
    char name[WF_CLOCK_NAME_BYTES];
    uint64_t offset_ns; /* added to its times, modulo 2^64; at first, that to its wall clock */
    uint64_t first_ns;  /* its earliest time */
    int64_t moved_ns;   /* by wf_clocks_align */

    bool placed; /* the rest is wf_clocks_align's own, and starts as zeros */
    bool bounded;
    int64_t least_ns, most_ns;
};

/* One rank's part in a collective. */
struct wf_meeting {
    uint64_t comm, number, begin_ns, end_ns;
    size_t clock;
};

/* No rank leaves a collective before all have entered it. A clock by which one did is moved to the
 * middle of what the meetings allow, and the others keep to their wall clocks. Sorts the meetings.
 */
void wf_clocks_align(struct wf_clock *clocks, size_t count, struct wf_meeting *meetings,
                     size_t meeting_count);
