/* bench/options.h: the command line of `weft bench`. */
#pragma once
#include "base/error.h"
#include "base/types.h"

#define WF_MAX_SIZES 256
#define WF_MAX_BATCHES 1000
#define WF_MAX_COMMUNICATORS 256

struct wf_bench_options {
    int ranks;                  /* 0 if not given */
    unsigned kinds, types, ops; /* a bit for each that is chosen */
    unsigned buffers;           /* bit 0: plain, bit 1: window */
    uint64_t sizes[WF_MAX_SIZES];
    int size_count;
    const char *library, *against; /* or NULL */
    int batches, batch_ms, timeout_s, communicators;
    bool eager, pin, tcp, json, no_mps, help;
};

extern const char wf_bench_help[];

const char *wf_buffers_name(unsigned window);

enum wf_cause wf_bench_options_read(struct wf_bench_options *out, int argc, char **argv,
                                    struct wf_error *err);
