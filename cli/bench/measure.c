/* bench/measure.c: timing and checking one point.
 *
 * A pass is one call, or one launch of a graph of calls. A batch is enough passes to fill
 * --batch-ms, and counts with the time of its slowest rank. The contestants take turns batch by
 * batch, so that a change in the machine's state meets them alike. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "bench/check.h"
#include "bench/contest.h"
#include "bench/watchdog.h"

/* A graph holds enough calls to make its own launch negligible. */
#define GRAPH_BYTES (256 * WF_MIB)
#define FEWEST_GRAPH_CALLS 2
#define MOST_GRAPH_CALLS 200
#define MOST_GRAPH_GROUPS 20
#define MOST_PASSES 10000000

struct trial {
    struct wf_call call;
    wf_cu_graph_exec graph; /* or NULL */
    uint64_t calls_a_pass, passes;
    size_t kernels; /* in the graph */
    unsigned seed;
    bool right;
    double batches[WF_MAX_BATCHES]; /* seconds a call */
};

static enum wf_cause run_passes(const struct trial *trial, uint64_t passes, struct wf_error *err)
{
    return trial->graph ? wf_graph_launch(trial->graph, trial->call.stream, passes, err)
                        : wf_call_issue(&trial->call, passes, err);
}

static enum wf_cause time_batch(struct wf_contest *contest, const struct trial *trial,
                                double *seconds, struct wf_error *err)
{
    WF_TRY(wf_team_barrier(&contest->team, err));
    /* An untimed pass lines the ranks up more closely than the barrier, and fills the queue. */
    WF_TRY(run_passes(trial, 1, err));
    WF_TRY(wf_engine_start(&contest->engine, err));
    WF_TRY(run_passes(trial, trial->passes, err));
    WF_TRY(wf_engine_stop(&contest->engine, seconds, err));
    return wf_team_max(&contest->team, seconds, err);
}

/* Every rank sees the same times, and so settles on the same number. */
static enum wf_cause choose_passes(struct wf_contest *contest, struct trial *trial,
                                   struct wf_error *err)
{
    double goal = contest->options->batch_ms / 1e3;
    trial->passes = 1;
    /* It takes two long batches in a row to stop, since one may be a hiccup. */
    for (int long_enough = 0; goal > 0 && long_enough < 2 && trial->passes < MOST_PASSES;) {
        double seconds;
        WF_TRY(time_batch(contest, trial, &seconds, err));
        long_enough = seconds >= goal / 2 ? long_enough + 1 : 0;
        if (!long_enough)
            trial->passes *= seconds * 16 < goal ? 16 : (uint64_t)(goal / seconds);
    }
    return WF_OK;
}

/* New data each time, so that nothing left over from an earlier pass can look right. */
static enum wf_cause check_pass(struct wf_contest *contest, struct trial *trial,
                                struct wf_error *err)
{
    WF_TRY(wf_check_prepare(&contest->engine, &trial->call, ++trial->seed, err));
    WF_TRY(wf_team_barrier(&contest->team, err));
    WF_TRY(run_passes(trial, 1, err));
    return wf_check_output(&contest->engine, &trial->call, trial->seed, &trial->right, err);
}

static void announce(const struct trial *trial)
{
    const struct wf_point *point = &trial->call.point;
    wf_watchdog_step("%s on %" PRIu64 " bytes in %s buffers with %s",
                     wf_collective_name(point->kind), wf_point_bytes(point),
                     wf_buffers_name(point->window), trial->call.library->path);
}

static uint64_t graph_calls(const struct wf_point *point)
{
    uint64_t bytes = wf_max(wf_point_bytes(point) * (uint64_t)point->group, 1);
    uint64_t most = wf_max(MOST_GRAPH_CALLS / (uint64_t)point->group, MOST_GRAPH_GROUPS);
    return wf_clamp(GRAPH_BYTES / bytes, FEWEST_GRAPH_CALLS, most);
}

static enum wf_cause begin(struct wf_contest *contest, struct trial *trial, struct wf_error *err)
{
    announce(trial);
    WF_TRY(trial->call.recv ? check_pass(contest, trial, err) : run_passes(trial, 1, err));
    if (wf_contest_uses_graphs(contest)) {
        trial->calls_a_pass = graph_calls(&trial->call.point);
        WF_TRY(wf_graph_create(&trial->graph, &trial->call, trial->calls_a_pass, &trial->kernels,
                               err));
    }
    return choose_passes(contest, trial, err);
}

static int compare(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, compare);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static enum wf_cause finish(struct wf_contest *contest, struct trial *trial,
                            struct wf_result *result, struct wf_error *err)
{
    announce(trial);
    if (trial->call.recv) {
        WF_TRY(wf_check_output(&contest->engine, &trial->call, trial->seed, &trial->right, err));
        WF_TRY(check_pass(contest, trial, err));
    }
    double wrong = !trial->right;
    WF_TRY(wf_team_max(&contest->team, &wrong, err));
    if (trial->graph)
        wf_graph_destroy(trial->graph);
    result->seconds = median(trial->batches, contest->options->batches);
    result->kernels = trial->graph ? (double)trial->kernels / (double)trial->calls_a_pass : NAN;
    result->right = wrong == 0;
    result->launch_s = NAN;
    return WF_OK;
}

enum wf_cause wf_contest_time(struct wf_contest *contest, const struct wf_call *calls, int count,
                              struct wf_result *results, struct wf_error *err)
{
    struct trial trials[WF_MAX_CONTESTANTS];
    for (int c = 0; c < count; c++) {
        trials[c] = (struct trial){ .call = calls[c], .calls_a_pass = 1, .right = true };
        WF_TRY(begin(contest, &trials[c], err));
    }
    for (int batch = 0; batch < contest->options->batches; batch++) {
        for (struct trial *trial = trials; trial < trials + count; trial++) {
            announce(trial);
            WF_TRY(time_batch(contest, trial, &trial->batches[batch], err));
            trial->batches[batch] /= (double)(trial->passes * trial->calls_a_pass);
        }
    }
    for (int c = 0; c < count; c++)
        WF_TRY(finish(contest, &trials[c], &results[c], err));
    return WF_OK;
}

enum wf_cause wf_contest_measure(struct wf_contest *contest, const struct wf_point *point,
                                 struct wf_result results[WF_MAX_CONTESTANTS], struct wf_error *err)
{
    struct wf_call calls[WF_MAX_CONTESTANTS];
    const int count = contest->contestant_count;
    for (int c = 0; c < count; c++)
        calls[c] = wf_contest_call(contest, &contest->contestants[c], point);
    if (!contest->limits.empty.context || wf_contest_uses_graphs(contest))
        return wf_contest_time(contest, calls, count, results, err);
    /* The cost of a launch drifts by more than a call adds to it. */
    assert(count < WF_MAX_CONTESTANTS);
    calls[count] = contest->limits.empty;
    WF_TRY(wf_contest_time(contest, calls, count + 1, results, err));
    results[0].launch_s = results[count].seconds;
    return WF_OK;
}
