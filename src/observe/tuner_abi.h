/* observe/tuner_abi.h: versions 2 to 5 of NCCL's interface for tuners. Results are NCCL's codes. */
#pragma once
#include "base/plugin.h"
#include "plan/bans.h"

struct wf_tuner_domains {
    int count, least_ranks, most_ranks;
};

/* The constants of NCCL's cost model, which a plugin may edit. */
struct wf_tuner_constants {
    double latencies[1 + 3][WF_NCCL_ALGORITHMS][WF_NCCL_PROTOCOLS];
    double bandwidths[5][4][3];
};

typedef int (*wf_old_tuner_init)(size_t ranks, size_t hosts, wf_plugin_logger log, void **context);

/* `costs` is declared as in the interface, but points at the rows themselves. */
typedef int (*wf_tuner_advise)(void *context, int function, size_t bytes, int calls, float **costs,
                               int algorithms, int protocols, int registered, int *channels);

struct wf_tuner_v2 {
    const char *name;
    wf_old_tuner_init init;
    int (*advise)(void *context, int function, size_t bytes, int has_collnet, int has_nvls,
                  int calls, int *algorithm, int *protocol, int *channels);
    int (*finalize)(void *context);
};

struct wf_tuner_v3 {
    const char *name;
    wf_old_tuner_init init;
    int (*advise)(void *context, int function, size_t bytes, int calls, float **costs,
                  int algorithms, int protocols, int *channels);
    int (*finalize)(void *context);
};

struct wf_tuner_v4 {
    const char *name;
    wf_old_tuner_init init;
    wf_tuner_advise advise;
    int (*finalize)(void *context);
};

struct wf_tuner_v5 {
    const char *name;
    int (*init)(void **context, uint64_t id, size_t ranks, size_t hosts, wf_plugin_logger log,
                struct wf_tuner_domains *domains, struct wf_tuner_constants *constants);
    wf_tuner_advise advise;
    int (*finalize)(void *context);
};

union wf_tuner_table {
    struct wf_tuner_v2 v2;
    struct wf_tuner_v3 v3;
    struct wf_tuner_v4 v4;
    struct wf_tuner_v5 v5;
};
