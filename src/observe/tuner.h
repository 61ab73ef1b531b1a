/* observe/tuner.h: choosing a collective's method by the settings, and by a tuner plugin. */
#pragma once
#include "observe/subject.h"
#include "observe/tuner_abi.h"
#include "plan/menu.h"

/* Starts as zeros, but for the first three. One thread at a time uses it. */
struct wf_tuner {
    const struct wf_fabric *fabric;
    const struct wf_hierarchy *hierarchy;
    struct wf_bans bans;

    int version; /* 0 without a plugin */
    union wf_tuner_table table;
    void *context;
    int rank;
    bool has_failed;
    struct wf_tuner_domains domains; /* a plugin may keep pointers to these two */
    struct wf_tuner_constants constants;

    struct wf_menu menu; /* of the latest call */
};

struct wf_advice {
    uint8_t tuning; /* for the call's signature */
    enum wf_method method;
    struct wf_cell cell;
};

/* Starts the plugin, if there is one. As in NCCL, only a failure of its init is an error. The
 * fabric need not be known yet. */
enum wf_cause wf_tuner_open(struct wf_tuner *tuner, const struct wf_subject *subject,
                            struct wf_error *err);
void wf_tuner_close(struct wf_tuner *tuner);

/* For a collective with a count above 0. */
struct wf_advice wf_tuner_choose(struct wf_tuner *tuner, const struct wf_signature *call);
