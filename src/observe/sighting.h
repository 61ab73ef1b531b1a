/* observe/sighting.h: what is known about one call that a profiler or a trace follows. */
#pragma once
#include "observe/tuner.h"

struct wf_sighting {
    struct wf_signature signature; /* a transfer's peer is its root */
    const void *in;
    void *out;
    void *stream;
    bool captured;

    struct wf_advice advice; /* a collective's */
    uint64_t number;         /* among the collectives, or among the transfers; from 1 */
    uint64_t sequence;       /* among those of its kind; from 0 */
    uint8_t channels, warps;
    uint32_t lane; /* a transfer's first, of as many as it has channels */

    void *api_event, *event; /* the profiler's handles */
    bool has_channel_events;
};
