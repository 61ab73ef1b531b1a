/* observe/subject.h: what plugins and traces are told about one rank of a communicator. */
#pragma once
#include "base/settings.h"

struct wf_subject {
    const struct wf_settings *settings;
    const char *name; /* "" if it has none; it outlives the observer */
    uint64_t id;      /* the same on all ranks, and as `weft status` shows it */
    int rank, ranks;
    int hosts, least_on_a_host, most_on_a_host;
};
