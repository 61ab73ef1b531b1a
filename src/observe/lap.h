/* observe/lap.h: one timed launch, and turning its stamps into events and slices. */
#pragma once
#include "gpu/arguments.h"
#include "observe/audience.h"

/* What is carried from one launch of a rank to the next. Starts as zeros, but for the audience. */
struct wf_lap_timer {
    const struct wf_audience *audience;
    bool calibrated;
    int64_t offset_ns;  /* from the GPU's clock to the host's */
    uint64_t now_ns;    /* of the current reading */
    uint64_t latest_ns; /* the last end in the trace */
};

struct wf_lap_call;

struct wf_lap {
    struct wf_lap *next; /* these two are for its owner */
    uint64_t ring_end;

    const struct wf_stamp *stamps;
    uint32_t blocks;
    uint64_t launched_ns, begin_ns; /* the second is 0 until a block has begun */
    uint64_t collective_end_ns;     /* of the latest that is over */
    size_t collective_count, call_count, collectives_done;
    struct wf_lap_call *calls; /* the collectives, and then the transfers */
};

/* Just before the launch. It copies the sightings, and is one allocation for free. NULL if out of
 * memory. */
struct wf_lap *wf_lap_create(const struct wf_stamp *stamps, uint32_t blocks,
                             const struct wf_sighting *collectives, size_t collective_count,
                             const struct wf_sighting *transfers, size_t transfer_count);

/* Reports what the stamps newly show. True once the kernel will write no more of them. The `last`
 * reading also ends the calls that are still under way, as failed. */
bool wf_lap_read(struct wf_lap *lap, struct wf_lap_timer *timer, bool last);
