/* diag/ras_report.c: a job in the terms of NCCL's RAS reports. */
#include <inttypes.h>

#include "base/types.h"
#include "diag/ras.h"
#include "diag/status_text.h"

/* This layer cannot see nccl.h, so tests compare these with it. */
#define NCCL_VERSION_TEXT "2.28.9"
#define NCCL_IN_PROGRESS 7
static const int nccl_results[] = {
    [WF_OK] = 0,       [WF_CUDA] = 1,  [WF_SYSTEM] = 2, [WF_INTERNAL] = 3,
    [WF_ARGUMENT] = 4, [WF_USAGE] = 5, [WF_REMOTE] = 6,
};

static const enum wf_kind counted[] = { WF_BROADCAST, WF_REDUCE, WF_ALL_GATHER, WF_REDUCE_SCATTER,
                                        WF_ALL_REDUCE };

struct totals {
    int driver_version, silent;
};

/* Each silent process is in some communicator, but may be in many: the count is the largest. */
static struct totals totals_of(const struct wf_diagnosis *job)
{
    struct totals totals = { 0 };
    for (size_t i = 0; job && i < job->roster_count; i++) {
        int silent = 0;
        WF_EACH_SEAT (seat, job->rosters[i]) {
            silent += seat->presence == WF_SEAT_SILENT;
            if (seat->report && !totals.driver_version)
                totals.driver_version = seat->report->driver_version;
        }
        totals.silent = silent > totals.silent ? silent : totals.silent;
    }
    return totals;
}

static void write_state(struct wf_json *json, const struct wf_report *report)
{
    wf_json_object(json, "status");
    wf_json_integer(json, "init_state", report->state < WF_RANK_READY ? NCCL_IN_PROGRESS : 0);
    wf_json_integer(json, "async_error", nccl_results[report->error.cause]);
    wf_json_bool(json, "finalize_called", report->state == WF_RANK_FINALIZED);
    wf_json_bool(json, "destroy_flag", report->state == WF_RANK_CLOSED);
    wf_json_bool(json, "abort_flag", report->state == WF_RANK_CLOSED);
    wf_json_end(json);
    wf_json_object(json, "collective_counts");
    for (size_t i = 0; i < WF_LENGTH(counted); i++)
        wf_json_integer(json, wf_kind_name(counted[i]), (int64_t)report->counts[counted[i]]);
    wf_json_end(json);
}

static void write_seat(struct wf_json *json, const struct wf_seat *seat)
{
    wf_json_object(json, NULL);
    wf_json_integer(json, "rank", seat->rank);
    wf_json_string(json, "host", seat->host ? seat->host : "unknown");
    wf_json_integer(json, "pid", seat->host ? seat->pid : -1);
    wf_json_integer(json, "cuda_dev", seat->report ? seat->report->device : -1);
    wf_json_integer(json, "nvml_dev", -1);
    if (seat->report) {
        write_state(json, seat->report);
    } else {
        wf_json_object(json, "status");
        wf_json_bool(json, "unresponsive",
                     seat->presence == WF_SEAT_SILENT || seat->presence == WF_SEAT_GONE);
        wf_json_bool(json, "considered_dead", seat->presence == WF_SEAT_GONE);
        wf_json_end(json);
    }
    wf_json_end(json);
}

static void write_roster(struct wf_json *json, const struct wf_roster *roster)
{
    char hash[24];
    snprintf(hash, sizeof hash, "0x%" PRIx64, roster->id);
    wf_json_object(json, NULL);
    wf_json_string(json, "hash", hash);
    wf_json_string(json, "secondary_hash", "0x0:0x0"); /* The first is unique by itself. */
    wf_json_integer(json, "size", roster->ranks);
    wf_json_integer(json, "ranks_count", roster->answered);
    wf_json_integer(json, "missing_ranks_count", roster->ranks - roster->answered);
    for (int missing = 0; missing < 2; missing++) {
        wf_json_array(json, missing ? "missing_ranks" : "ranks");
        WF_EACH_SEAT (seat, roster)
            if (missing ? !seat->report : seat->report != NULL)
                write_seat(json, seat);
        wf_json_end(json);
    }
    wf_json_end(json);
}

static void print_json(FILE *file, const struct wf_diagnosis *job, uint64_t took_ns)
{
    struct wf_json json = { .file = file };
    struct totals totals = totals_of(job);
    size_t rosters = job ? job->roster_count : 0;
    char timestamp[32];
    struct tm now = { 0 };
    localtime_r(&(time_t){ time(NULL) }, &now);
    strftime(timestamp, sizeof timestamp, "%Y-%m-%d %H:%M:%S", &now);
    wf_json_object(&json, NULL);
    wf_json_string(&json, "nccl_version", NCCL_VERSION_TEXT);
    wf_json_integer(&json, "cuda_runtime_version", 0);
    wf_json_integer(&json, "cuda_driver_version", totals.driver_version);
    wf_json_string(&json, "timestamp", timestamp);
    wf_json_integer(&json, "communicators_count", (int64_t)rosters);
    wf_json_array(&json, "communicators");
    for (size_t i = 0; i < rosters; i++)
        write_roster(&json, job->rosters[i]);
    wf_json_end(&json);
    wf_json_object(&json, "ras");
    wf_json_number(&json, "collection_time_sec", (double)took_ns / WF_SECOND);
    wf_json_integer(&json, "timeouts_count", totals.silent);
    wf_json_end(&json);
    wf_json_end(&json);
}

/* Scripts look for NCCL's words, so each appears only when it applies. */
static void print_summary(FILE *file, const struct wf_roster *roster)
{
    bool starting = false, failed = false, finalized = true;
    enum wf_verdict_kind kind = roster->verdict.kind;
    bool uneven =
        kind == WF_VERDICT_MISMATCH || kind == WF_VERDICT_LATE || kind == WF_VERDICT_DEADLOCK;
    bool incomplete = roster->answered < roster->ranks;
    WF_EACH_SEAT (seat, roster) {
        starting |= seat->report && seat->report->state < WF_RANK_READY;
        finalized &= !seat->report || seat->report->state == WF_RANK_FINALIZED;
        failed |= wf_seat_has_failed(seat);
    }
    fprintf(file, "%016" PRIx64 "  %5d  %8d  %-8s %s%s%s%s\n", roster->id, roster->ranks,
            roster->answered,
            starting    ? "INIT"
            : finalized ? "FINALIZE"
                        : "RUNNING",
            incomplete ? " INCOMPLETE" : "", failed ? " ERROR" : "", uneven ? " MISMATCH" : "",
            incomplete || failed || uneven ? "" : " OK");
}

static void print_text(FILE *file, const struct wf_diagnosis *job, bool verbose)
{
    fprintf(file, "NCCL version " NCCL_VERSION_TEXT " (Weft), CUDA driver version %d\n\n",
            totals_of(job).driver_version);
    if (!job) {
        fputs("this process has no communicator\n", file);
        return;
    }
    wf_print_job(file, job, verbose);
    fputs("\nCommunicator      Ranks  Answered  Status    Errors\n", file);
    for (size_t i = 0; i < job->roster_count; i++)
        print_summary(file, job->rosters[i]);
}

void wf_ras_print(FILE *file, const struct wf_ras_request *request, const struct wf_diagnosis *job,
                  uint64_t took_ns)
{
    if (request->json)
        print_json(file, job, took_ns);
    else
        print_text(file, job, request->verbose);
}
