/* cpu/engine.h: running a group's work on host memory, on the calling thread. */
#pragma once
#include "cpu/reduce.h"
#include "net/net.h"
#include "plan/work.h"
#include "proto/ring.h"
#include "proto/status.h"

struct wf_cpu_engine;
struct wf_cpu_lone;
struct wf_cpu_teams;

/* Does what wf_net_put does. Another thread lands such puts, and then calls wf_cpu_wake. */
typedef void (*wf_cpu_relay_fn)(struct wf_cpu_engine *engine, int peer, uint64_t offset,
                                const void *data, size_t bytes);

/* One rank's standing state. One thread at a time uses it. */
struct wf_cpu_engine {
    struct wf_mesh mesh;
    struct wf_status *status;
    wf_reduce_fn reduce;
    bool crowded;        /* more ranks than cores: spinning would only keep a peer from running */
    uint64_t call, beat; /* the numbers of the current collective, and of its first beat */
    uint64_t trades;     /* how often the slots have changed hands before it; see wf_plan_trades */

    /* One of each for every rank. */
    struct wf_link_counts *links;
    struct wf_header *headers;
    uint64_t *scalars;
    const void **sources;
    void **targets;
    struct wf_lane_cursor *lane_cursors; /* two for every rank */
    bool *owed;                          /* the peer was given news, and may be asleep */
    int *owed_list, owed_count;

    struct wf_cpu_lone *lone; /* what the short path keeps from call to call */

    /* NULL unless some peers are on other hosts. Their segments have addresses but no memory. */
    bool *remote;  /* one for every rank */
    char *scratch; /* for a result that goes only to such peers */

    /* One of these carries the stores to them. The engine drives a network itself. */
    struct wf_net *net;
    wf_cpu_relay_fn relay;

    struct wf_cpu_teams *teams; /* if not NULL, these run the collectives */
    const int32_t *members;     /* in the engine of such a team: each one's rank on the network */
};

/* `mesh` and `status` must outlive it. */
enum wf_cause wf_cpu_engine_create(struct wf_cpu_engine *out, const struct wf_mesh *mesh,
                                   struct wf_status *status, const struct wf_settings *settings,
                                   struct wf_error *err);

/* `net` must outlive the engine's last run. */
enum wf_cause wf_cpu_engine_connect(struct wf_cpu_engine *engine, struct wf_net *net,
                                    struct wf_error *err);

/* Instead of that. The caller then sets engine->remote[] for the peers that need the relay. */
enum wf_cause wf_cpu_engine_relay(struct wf_cpu_engine *engine, wf_cpu_relay_fn relay,
                                  struct wf_error *err);

/* Takes an engine of all zeros too. */
void wf_cpu_engine_destroy(struct wf_cpu_engine *engine);

struct wf_cpu_task;
struct wf_cpu_wait;

/* Writes to the status page in a task's stead, for engines that share a page with others. */
struct wf_cpu_agent {
    void (*await)(struct wf_cpu_task *task, int peer);
    void (*raise)(struct wf_cpu_task *task, const struct wf_fault *fault);
    void (*idle)(const struct wf_cpu_wait *wait); /* NULL, or drives a relay between polls */
};

/* For a task that does only a part of its signature's reduction. */
struct wf_cpu_arithmetic {
    enum wf_operator op;
    int divisor;
};

/* One rank's part of a group. The caller sets the first four members and zeroes the rest. */
struct wf_cpu_task {
    struct wf_cpu_engine *engine;
    struct wf_work work;
    const struct wf_cpu_agent *agent;           /* or NULL */
    const struct wf_cpu_arithmetic *arithmetic; /* or NULL */

    uint32_t collectives_done, lanes_done;
    enum { WF_CPU_POSTING, WF_CPU_CHECKING, WF_CPU_WALKING } state;
    int checked; /* ranks whose header, or whose count of beats, has been seen */
    const struct wf_plan *plan;
    uint64_t beats_done;
    bool failed, routed;          /* the second: the teams have started the current collective */
    bool diverting;               /* it has offered to receive the next messages in place */
    bool sending, awaits_network; /* puts have yet to leave; it waits for a rank of another host */
    struct wf_vigil vigil;
};

/* Advances all tasks together until each is done or has failed. A failed task has raised a fault on
 * its status page. True if none failed. */
bool wf_cpu_run(struct wf_cpu_task *tasks, size_t count);

/* The same, but after each turn of a task it calls pace(context, the task's index). That may give
 * the task more of its collectives, by raising their count. */
bool wf_cpu_run_paced(struct wf_cpu_task *tasks, size_t count, void (*pace)(void *, size_t),
                      void *context);

/* Ends a sleep of rank `rank`, so that it polls again. Any thread may call it. */
void wf_cpu_wake(const struct wf_mesh *mesh, int rank);
