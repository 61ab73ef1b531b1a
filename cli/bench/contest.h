/* bench/contest.h: the state of one rank of a benchmark.
 *
 * The functions here are collective. After one fails the rank exits and tears nothing down, since a
 * library that has failed may never return from that. */
#pragma once
#include "bench/engine.h"
#include "bench/options.h"
#include "bench/team.h"

#define WF_MAX_CONTESTANTS 3 /* two libraries, or in tuning one for each method */

/* A library that is being timed. */
struct wf_contestant {
    struct wf_library library;
    ncclComm_t comm;
    void *buffers[2]; /* to send from, and to receive into */
    ncclWindow_t windows[2];
    double init_s, first_use_s;            /* on the slowest rank */
    double memory_bytes, all_memory_bytes; /* a rank's, for one communicator and for them all */
};

/* What one contestant did at one point. */
struct wf_result {
    double seconds;  /* a call, or a whole group */
    double kernels;  /* that it launches on this rank; NaN without graphs */
    bool right;      /* on every rank */
    double launch_s; /* of an empty kernel that took turns with it, or NaN */
};

/* What the machine does with no library, all ranks at once. */
struct wf_limits {
    double launch_s;      /* of an empty kernel; NaN if there is none */
    struct wf_call empty; /* launches that kernel; it has no context if there is none */
    struct wf_result copies[WF_MAX_SIZES]; /* within a rank's memory, for each size */
};

struct wf_contest {
    const struct wf_bench_options *options;
    struct wf_team team;
    struct wf_engine engine;
    struct wf_contestant contestants[WF_MAX_CONTESTANTS];
    int contestant_count;
    int sharers;             /* ranks on this rank's GPU */
    struct wf_limits limits; /* with --limits */
};

/* Gives each contestant its communicator, and measures what that costs. */
enum wf_cause wf_contest_connect(struct wf_contest *contest, struct wf_error *err);
enum wf_cause wf_contest_disconnect(struct wf_contest *contest, struct wf_error *err);

/* One more communicator of all ranks, which the caller owns. */
enum wf_cause wf_contest_create_comm(struct wf_contest *contest, const struct wf_library *library,
                                     ncclComm_t *comm, struct wf_error *err);

/* Gives each contestant buffers for the largest point. */
enum wf_cause wf_contest_allocate(struct wf_contest *contest, bool window, struct wf_error *err);
enum wf_cause wf_contest_release(struct wf_contest *contest, bool window, struct wf_error *err);

/* Times and checks every contestant. */
enum wf_cause wf_contest_measure(struct wf_contest *contest, const struct wf_point *point,
                                 struct wf_result results[WF_MAX_CONTESTANTS],
                                 struct wf_error *err);

/* Times and checks `count` calls, at most WF_MAX_CONTESTANTS, which take turns. No two may share
 * buffers, and one without any is not checked. */
enum wf_cause wf_contest_time(struct wf_contest *contest, const struct wf_call *calls, int count,
                              struct wf_result *results, struct wf_error *err);

/* Fills contest->limits. It takes plain buffers for itself. */
enum wf_cause wf_contest_find_limits(struct wf_contest *contest, struct wf_error *err);

static inline struct wf_call wf_contest_call(const struct wf_contest *contest,
                                             const struct wf_contestant *contestant,
                                             const struct wf_point *point)
{
    return (struct wf_call){ .library = &contestant->library,
                             .comm = contestant->comm,
                             .stream = contest->engine.stream,
                             .rank = contest->team.rank,
                             .point = *point,
                             .send = contestant->buffers[0],
                             .recv = contestant->buffers[1] };
}

static inline bool wf_contest_uses_graphs(const struct wf_contest *contest)
{
    return contest->engine.device.gpu && !contest->options->eager;
}
