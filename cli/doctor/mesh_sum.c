/* doctor/mesh_sum.c: having the hosts whose paths work run a job together. */
#include <limits.h>
#include <string.h>

#include "doctor/mesh.h"
#include "doctor/trial.h"

#define CHECK "all-reduce"

struct job {
    struct wf_mesh *mesh;
    const size_t *ring;
    size_t ranks;
    char id[2 * sizeof(ncclUniqueId) + 1];
    bool joins[WF_MAX_HOSTS];
    struct wf_paths paths; /* two for each rank */
};

static size_t rank_of(const struct job *job, size_t host)
{
    size_t rank = 0;
    while (rank < job->ranks && job->ring[rank] != host)
        rank++;
    return rank;
}

static bool order_library(void *context, size_t host, struct wf_json *json)
{
    wf_json_string(json, "do", "library");
    return ((const struct job *)context)->joins[host];
}

static bool take_library(void *context, size_t host, const struct wf_json_value *object)
{
    struct job *job = context;
    job->joins[host] = wf_message_number(object, "found", 1);
    if (!job->joins[host])
        wf_check_set(wf_report_check(&job->mesh->reports[host], CHECK), WF_UNSEEN, NULL,
                     "needs Weft's libnccl.so.2 beside the command");
    return true;
}

static bool order_sum(void *context, size_t host, struct wf_json *json)
{
    const struct job *job = context;
    size_t rank = rank_of(job, host);
    wf_json_string(json, "do", job->id[0] ? "sum" : "id");
    wf_json_string(json, "id", job->id);
    wf_json_integer(json, "rank", (int64_t)rank);
    wf_json_integer(json, "ranks", (int64_t)job->ranks);
    wf_json_integer(json, "first", job->mesh->first_port);
    wf_json_integer(json, "last", job->mesh->last_port);
    return job->id[0] ? rank < job->ranks : rank == 0;
}

static bool take_sum(void *context, size_t host, const struct wf_json_value *object)
{
    struct job *job = context;
    const char *id = wf_json_text(object, "id");
    if (!job->id[0] && strlen(id) == sizeof job->id - 1) {
        memcpy(job->id, id, sizeof job->id);
        return true;
    }
    struct wf_check *check = wf_report_check(&job->mesh->reports[host], CHECK);
    if (wf_message_number(object, "outcome", WF_TRIAL_FAILED) != WF_TRIAL_GOOD) {
        wf_check_set(check, WF_FAIL, "run `weft bench` on these hosts with WEFT_DEBUG=info", "%s",
                     wf_json_text(object, "error"));
        return true;
    }
    wf_check_set(check, WF_PASS, NULL, "every sum is right (%zu KiB on %zu hosts)",
                 (size_t)(WF_TRIAL_BYTES / WF_KIB), job->ranks);
    size_t rank = rank_of(job, host);
    for (size_t way = 0; way < (job->ranks > 2 ? 2 : 1); way++)
        job->paths.items[job->paths.count++] = (struct wf_path){
            .from = host,
            .to = job->ring[(rank + (way ? job->ranks - 1 : 1)) % job->ranks],
            .outcome = WF_PATH_GOOD,
            .megabits = wf_message_number(object, way ? "backward" : "forward", INT_MAX),
        };
    return true;
}

static void run(struct job *job, const char *title, struct wf_round round)
{
    round.title = title;
    round.context = job;
    round.limit_ms = WF_TRIAL_LIMIT_MS(job->mesh->timeout_s) + 5000;
    wf_fleet_run(job->mesh->fleet, &round);
}

void wf_mesh_test_sum(struct wf_mesh *mesh, size_t *ring, size_t count, struct wf_path *room)
{
    struct job job = { .mesh = mesh, .ring = ring, .paths = { room, 0 } };
    for (size_t i = 0; i < wf_min(count, WF_TRIAL_RANKS); i++)
        job.joins[ring[i]] = true;
    run(&job, "finding the library",
        (struct wf_round){ .order = order_library, .answer = take_library });
    for (size_t i = 0; i < count; i++)
        if (job.joins[ring[i]] && wf_fleet_answers(mesh->fleet, ring[i]))
            ring[job.ranks++] = ring[i];
    struct wf_round sum = { .order = order_sum, .answer = take_sum };
    if (job.ranks >= 2)
        run(&job, "making an id", sum);
    if (job.id[0])
        run(&job, "running an all-reduce", sum);
    for (size_t i = 0; i < mesh->count; i++) {
        mesh->stations[i].listening &= wf_fleet_answers(mesh->fleet, i);
        if (mesh->stations[i].listening && !wf_report_find(&mesh->reports[i], CHECK))
            wf_check_set(wf_report_check(&mesh->reports[i], CHECK), WF_UNSEEN, NULL,
                         "needs paths that work, and a place among the first %d such hosts",
                         WF_TRIAL_RANKS);
    }
    wf_mesh_judge_links(mesh, &job.paths, CHECK);
}
