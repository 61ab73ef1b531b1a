/* bench/report.c: printing results. */
#include "bench/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/json.h"

/* Guarded by the lock of stdout. */
static struct {
    const struct wf_contest *contest; /* NULL until begun */
    struct wf_json json;
    bool ended;
    int rows, wrong_rows;
    double log_ratio_sum, least_ratio;
} report = { .least_ratio = INFINITY };

static bool compares(void)
{
    return report.contest && report.contest->contestant_count > 1;
}

static double algorithm_gb_per_s(const struct wf_point *point, const struct wf_result *result)
{
    return (double)wf_point_bytes(point) * point->group / result->seconds / 1e9;
}

static void print_contestant(const struct wf_contest *contest, const struct wf_contestant *one)
{
    printf("# %s %s (interface %d)\n", one == contest->contestants ? "library" : "against",
           one->library.path, one->library.version);
    printf("#   init %.1f ms, first use %.1f ms", one->init_s * 1e3, one->first_use_s * 1e3);
    if (contest->engine.device.gpu)
        printf(", %.1f MiB of GPU memory a rank", one->memory_bytes / WF_MIB);
    if (contest->engine.device.gpu && contest->options->communicators > 1)
        printf(" (%.1f MiB with %d communicators)", one->all_memory_bytes / WF_MIB,
               contest->options->communicators);
    putchar('\n');
}

static void print_limits(const struct wf_contest *contest)
{
    if (!isnan(contest->limits.launch_s))
        printf("# limit: an empty kernel takes %.2f us\n", contest->limits.launch_s * 1e6);
    for (int i = 0; i < contest->options->size_count; i++)
        printf("# limit: a copy of %" PRIu64 " bytes takes %.2f us\n", contest->options->sizes[i],
               contest->limits.copies[i].seconds * 1e6);
}

static void print_head(const struct wf_contest *contest)
{
    const struct wf_device *device = &contest->engine.device;
    char hosts[32] = "";
    if (contest->team.hosts > 1)
        snprintf(hosts, sizeof hosts, " of %d hosts", contest->team.hosts);
    printf("# %d rank%s%s on %s", contest->team.ranks, contest->team.ranks > 1 ? "s" : "", hosts,
           device->gpu ? device->facts.name : "the CPU");
    if (device->gpu)
        printf(", %d to a GPU, %s", contest->sharers,
               wf_contest_uses_graphs(contest) ? "in CUDA graphs" : "without graphs");
    if (contest->options->group > 1)
        printf(", in groups of %d", contest->options->group);
    putchar('\n');
    for (int c = 0; c < contest->contestant_count; c++)
        print_contestant(contest, &contest->contestants[c]);
    if (contest->options->limits)
        print_limits(contest);
    printf("%-13s %-8s %-4s %-7s %11s %10s %10s %10s", "collective", "type", "op", "buffers",
           "bytes", "time us", "algbw GB/s", "busbw GB/s");
    if (compares())
        printf(" %10s %6s", "against us", "ratio");
    puts("  check");
}

static void write_contestant(const struct wf_contest *contest, const struct wf_contestant *one)
{
    struct wf_json *json = &report.json;
    bool gpu = contest->engine.device.gpu;
    wf_json_object(json, one == contest->contestants ? "library" : "against");
    wf_json_string(json, "path", one->library.path);
    wf_json_integer(json, "version", one->library.version);
    wf_json_number(json, "init_ms", one->init_s * 1e3);
    wf_json_number(json, "first_use_ms", one->first_use_s * 1e3);
    wf_json_number(json, "gpu_memory_mib", gpu ? one->memory_bytes / WF_MIB : NAN);
    wf_json_number(json, "all_gpu_memory_mib", gpu ? one->all_memory_bytes / WF_MIB : NAN);
    wf_json_end(json);
}

static void write_limits(const struct wf_contest *contest)
{
    struct wf_json *json = &report.json;
    wf_json_object(json, "limits");
    wf_json_number(json, "launch_us", contest->limits.launch_s * 1e6);
    wf_json_array(json, "copies");
    for (int i = 0; i < contest->options->size_count; i++) {
        wf_json_object(json, NULL);
        wf_json_integer(json, "bytes", (int64_t)contest->options->sizes[i]);
        wf_json_number(json, "time_us", contest->limits.copies[i].seconds * 1e6);
        wf_json_end(json);
    }
    wf_json_end(json);
    wf_json_end(json);
}

static void open_document(void)
{
    report.json.file = stdout;
    wf_json_object(&report.json, NULL);
}

static void write_head(const struct wf_contest *contest)
{
    struct wf_json *json = &report.json;
    const struct wf_device *device = &contest->engine.device;
    open_document();
    wf_json_integer(json, "ranks", contest->team.ranks);
    wf_json_integer(json, "hosts", contest->team.hosts);
    wf_json_string(json, "device", device->gpu ? "gpu" : "cpu");
    wf_json_string(json, "gpu", device->gpu ? device->facts.name : NULL);
    wf_json_number(json, "ranks_per_gpu", device->gpu ? (double)contest->sharers : NAN);
    wf_json_bool(json, "graphs", wf_contest_uses_graphs(contest));
    wf_json_integer(json, "communicators", contest->options->communicators);
    wf_json_integer(json, "group", contest->options->group);
    if (contest->options->limits)
        write_limits(contest);
    for (int c = 0; c < contest->contestant_count; c++)
        write_contestant(contest, &contest->contestants[c]);
    wf_json_array(json, "results");
}

void wf_report_begin(const struct wf_contest *contest)
{
    flockfile(stdout);
    if (!report.ended) {
        report.contest = contest;
        (contest->options->json ? write_head : print_head)(contest);
        fflush(stdout);
    }
    funlockfile(stdout);
}

static void print_row(const struct wf_point *point, const struct wf_result *results)
{
    double bandwidth = algorithm_gb_per_s(point, results);
    printf("%-13s %-8s %-4s %-7s %11" PRIu64 " %10.2f %10.2f %10.2f",
           wf_collective_name(point->kind), wf_type_name(point->type),
           wf_kind_reduces(point->kind) ? wf_operator_name(point->op) : "-",
           wf_buffers_name(point->window), wf_point_bytes(point), results[0].seconds * 1e6,
           bandwidth, bandwidth * wf_point_bus_factor(point));
    if (compares())
        printf(" %10.2f %6.2f", results[1].seconds * 1e6, results[1].seconds / results[0].seconds);
    printf("  %s%s\n", results[0].right ? "ok" : "WRONG",
           compares() && !results[1].right ? ", against WRONG" : "");
}

static void write_result(const struct wf_point *point, const struct wf_result *result)
{
    struct wf_json *json = &report.json;
    double bandwidth = algorithm_gb_per_s(point, result);
    wf_json_number(json, "time_us", result->seconds * 1e6);
    wf_json_number(json, "algbw_gb_s", bandwidth);
    wf_json_number(json, "busbw_gb_s", bandwidth * wf_point_bus_factor(point));
    wf_json_number(json, "kernels", result->kernels);
    wf_json_bool(json, "correct", result->right);
}

static void write_row(const struct wf_point *point, const struct wf_result *results)
{
    struct wf_json *json = &report.json;
    wf_json_object(json, NULL);
    wf_json_string(json, "collective", wf_collective_name(point->kind));
    wf_json_string(json, "type", wf_type_name(point->type));
    wf_json_string(json, "operator",
                   wf_kind_reduces(point->kind) ? wf_operator_name(point->op) : NULL);
    wf_json_string(json, "buffers", wf_buffers_name(point->window));
    wf_json_integer(json, "bytes", (int64_t)wf_point_bytes(point));
    wf_json_integer(json, "count", (int64_t)point->count);
    write_result(point, &results[0]);
    if (!isnan(results[0].launch_s))
        wf_json_number(json, "launch_us", results[0].launch_s * 1e6);
    if (compares()) {
        wf_json_object(json, "against");
        write_result(point, &results[1]);
        wf_json_end(json);
        wf_json_number(json, "ratio", results[1].seconds / results[0].seconds);
    }
    wf_json_end(json);
}

static void tally(const struct wf_result *results)
{
    report.rows++;
    report.wrong_rows += !results[0].right || (compares() && !results[1].right);
    if (compares()) {
        double ratio = results[1].seconds / results[0].seconds;
        report.log_ratio_sum += log(ratio);
        report.least_ratio = fmin(report.least_ratio, ratio);
    }
}

void wf_report_row(const struct wf_point *point, const struct wf_result *results)
{
    flockfile(stdout);
    if (!report.ended) {
        tally(results);
        (report.contest->options->json ? write_row : print_row)(point, results);
        fflush(stdout);
    }
    funlockfile(stdout);
}

static void print_tail(const struct wf_error *err)
{
    if (compares() && report.rows)
        printf("# ratio: geometric mean %.2f, minimum %.2f\n",
               exp(report.log_ratio_sum / report.rows), report.least_ratio);
    if (report.wrong_rows)
        printf("# WRONG results in %d of %d rows\n", report.wrong_rows, report.rows);
    else if (!err)
        puts("# every result is correct");
}

static void write_tail(const struct wf_error *err)
{
    struct wf_json *json = &report.json;
    if (!report.contest) {
        open_document();
        wf_json_array(json, "results");
    }
    wf_json_end(json);
    if (compares() && report.rows) {
        wf_json_number(json, "geometric_mean_ratio", exp(report.log_ratio_sum / report.rows));
        wf_json_number(json, "minimum_ratio", report.least_ratio);
    }
    wf_json_string(json, "error", err ? err->what : NULL);
    wf_json_bool(json, "ok", !err && !report.wrong_rows);
    wf_json_end(json);
}

void wf_report_end(bool json, const struct wf_error *err)
{
    flockfile(stdout);
    if (!report.ended) {
        report.ended = true;
        (json ? write_tail : print_tail)(err);
        fflush(stdout);
    }
    funlockfile(stdout);
}
