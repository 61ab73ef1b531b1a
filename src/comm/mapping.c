/* comm/mapping.c: sharing segments in each medium in turn, until one passes its test. */
#include "comm/mapping.h"

#include <string.h>
#include <unistd.h>

#include "comm/cluster.h"
#include "comm/domains.h"

static const char step[] = "mapping the peers' memory";

struct survey {
    struct wf_comm *comm;
    const struct wf_offer *offers;
    bool all_read_well; /* in the medium that was tested last */
};

static uint64_t family_of(const struct wf_comm *comm)
{
    uint64_t family;
    memcpy(&family, wf_session_member(comm->session, 0)->address.inbox.bytes, sizeof family);
    return family;
}

static enum wf_cause start_engine(struct wf_comm *comm, const int *places, struct wf_error *err)
{
    enum wf_medium medium = comm->fabric.medium;
    uint64_t bytes = comm->fabric.layout.segment_bytes;
    char *mapped = medium == WF_PINNED_MEMORY ? comm->view.pinned_base : comm->view.base;
    comm->mesh = wf_mesh_around(mapped + (uint64_t)places[comm->rank] * bytes, comm->rank,
                                &comm->fabric.layout);
    if (wf_medium_is_for_cpus(medium))
        return wf_cpu_engine_create(&comm->cpu, &comm->mesh, comm->monitor.status, &comm->settings,
                                    err);
    return wf_gpu_engine_attach(&comm->gpu, &comm->mesh, mapped, places, family_of(comm), err);
}

/* The view has no gaps for the ranks of other hosts, since it may have to be pinned. */
static enum wf_cause map_segments(struct wf_comm *comm, const int *fds, struct wf_error *err)
{
    enum wf_medium medium = comm->fabric.medium;
    const struct wf_device *gpu = medium == WF_GPU_MEMORY ? &comm->device : NULL;
    uint64_t bytes = comm->fabric.layout.segment_bytes;
    int places[WF_MAX_RANKS], count = 0, ranks = comm->ranks;
    for (int rank = 0; rank < ranks; rank++)
        places[rank] = wf_session_is_remote(comm->session, rank) ? WF_NOT_MAPPED : count++;
    WF_TRY(wf_view_create(&comm->view, gpu, count, bytes, err));
    for (int rank = 0; rank < ranks; rank++)
        if (places[rank] != WF_NOT_MAPPED)
            WF_TRY(wf_view_map(&comm->view, gpu, places[rank], fds[rank], bytes, err));
    if (medium == WF_PINNED_MEMORY)
        WF_TRY(wf_view_pin(&comm->view, err));
    return start_engine(comm, places, err);
}

static enum wf_cause excuse(const struct wf_comm *comm, enum wf_cause verdict, const char *instead,
                            const struct wf_error *err)
{
    if (verdict != WF_CUDA || !instead)
        return verdict;
    wf_log(WF_LOG_ALWAYS, comm->rank, "using %s, which is slower, because %s; %s", instead,
           err->what, err->advice);
    return WF_OK;
}

enum wf_cause wf_mapping_vote(struct wf_comm *comm, enum wf_cause verdict, const char *instead,
                              bool *all_work, struct wf_error *err)
{
    return wf_session_vote(comm->session, excuse(comm, verdict, instead, err), step,
                           verdict == WF_OK, all_work, err);
}

/* SHMEM plans no collective of the communicator's. */
static bool might_fetch(const struct wf_comm *comm)
{
    return comm->fabric.fetches && !comm->config.for_shmem;
}

/* Loads over PCIe are far slower than stores. Only NVLink has atomics, so they tell which it is. */
static bool reads_well(const struct wf_comm *comm, const struct wf_offer *offers)
{
    if (comm->settings.p2p_read >= 0)
        return comm->settings.p2p_read;
    for (int rank = 0; rank < comm->ranks && comm->fabric.medium == WF_GPU_MEMORY; rank++)
        if (!wf_session_is_remote(comm->session, rank) &&
            !wf_device_has_atomics_with(&comm->device, &offers[rank].facts.uuid))
            return false;
    return true;
}

/* Collective. `cause` is how this rank's mapping has gone. */
static enum wf_cause test_paths(struct survey *survey, enum wf_cause cause, const char *instead,
                                bool *works, struct wf_error *err)
{
    struct wf_comm *comm = survey->comm;
    struct finding {
        bool works, reads_well;
    } mine, all[WF_MAX_RANKS];
    WF_TRY(wf_mapping_vote(comm, cause, instead, works, err));
    if (!*works || !comm->device.gpu)
        return WF_OK;
    cause = wf_gpu_engine_verify(&comm->gpu, err);
    mine =
        (struct finding){ cause == WF_OK, might_fetch(comm) && reads_well(comm, survey->offers) };
    struct wf_share share = { step, &mine, all, sizeof mine, -1, NULL };
    WF_TRY(wf_session_gather(comm->session, excuse(comm, cause, instead, err), &share, err));
    survey->all_read_well = true;
    for (int rank = 0; rank < comm->ranks; rank++) {
        *works = *works && all[rank].works;
        survey->all_read_well = survey->all_read_well && all[rank].reads_well;
    }
    return WF_OK;
}

/* Makes the fabric. `request` says which ranks will map each other. */
static enum wf_cause lay_out(struct wf_comm *comm, const struct wf_hierarchy_request *request,
                             struct wf_error *err)
{
    struct wf_hierarchy *hierarchy = &comm->hierarchy;
    int hosts = 1, neighbours = comm->ranks;
    wf_hierarchy_destroy(hierarchy);
    comm->fabric = wf_fabric_make(&request->world);
    if (request->world.proxied && !comm->config.for_shmem &&
        (!wf_hierarchy_is_flat(request) || comm->ranks > WF_MAX_GPU_RANKS)) {
        WF_TRY(wf_hierarchy_create(hierarchy, request, err));
        comm->fabric = hierarchy->fabrics[hierarchy->world_tier];
        hosts = hierarchy->hosts;
        neighbours = wf_hierarchy_width(hierarchy, 0);
    }
    if (!comm->device.gpu || (hosts <= WF_MAX_GPU_RANKS && neighbours <= WF_MAX_GPU_RANKS))
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                   "nranks is %d, with up to %d on each of %d hosts or NVLink domains, and on GPUs "
                   "neither may be above %d",
                   comm->ranks, neighbours, hosts, WF_MAX_GPU_RANKS);
}

/* Collective. Clears *works, on all ranks, if the medium turns out to be unfit. */
static enum wf_cause try_medium(struct survey *survey, struct wf_hierarchy_request request,
                                bool reachable, bool *works, struct wf_error *err)
{
    struct wf_comm *comm = survey->comm;
    const struct wf_device *gpu = request.world.medium == WF_GPU_MEMORY ? &comm->device : NULL;
    int fd, fds[WF_MAX_RANKS];
    bool reach[WF_MAX_RANKS];
    if (!gpu)
        WF_TRY(wf_segment_granule(NULL, &request.world.granule, err));
    WF_TRY(lay_out(comm, &request, err));
    WF_TRY(wf_segment_create(gpu, comm->fabric.layout.segment_bytes, &fd, err));
    struct wf_share share = { "sharing memory", &reachable, reach, sizeof reachable, fd, fds };
    enum wf_cause cause = wf_session_gather(comm->session, WF_OK, &share, err);
    close(fd);
    if (cause != WF_OK)
        return cause;
    *works = !memchr(reach, false, (size_t)comm->ranks);
    if (*works)
        cause = map_segments(comm, fds, err);
    wf_close_all(fds, comm->ranks);
    const char *instead = gpu ? wf_medium_name(WF_PINNED_MEMORY) : NULL;
    return *works ? test_paths(survey, cause, instead, works, err) : WF_OK;
}

/* Collective. Sets *works, on all ranks, if NVLink joins some of the hosts and passes its test. */
static enum wf_cause try_domains(struct survey *survey, struct wf_hierarchy_request *request,
                                 bool *works, struct wf_error *err)
{
    struct wf_comm *comm = survey->comm;
    const struct wf_offer *offers = survey->offers;
    struct wf_whereabouts all[WF_MAX_RANKS];
    int32_t firsts[WF_MAX_RANKS];
    struct wf_hierarchy_request joined = { request->world, firsts, request->radix };
    struct wf_error trouble;
    int places[WF_MAX_RANKS];
    for (int rank = 0; rank < comm->ranks; rank++)
        all[rank] = (struct wf_whereabouts){ offers[rank].domain, offers[rank].first_local };
    int domains = wf_domains_find(all, comm->ranks, firsts);
    if (domains == 0)
        return WF_OK;
    joined.world.proxied = domains > 1;
    WF_TRY(lay_out(comm, &joined, err));
    WF_TRY(wf_domains_map(comm, all, places, works, &trouble, err));
    enum wf_cause cause = trouble.cause;
    if (cause != WF_OK)
        *err = trouble;
    else if (*works)
        cause = start_engine(comm, places, err);
    WF_TRY(test_paths(survey, cause, "the network between all hosts", works, err));
    if (*works)
        request->world = joined.world;
    else
        wf_view_destroy(&comm->view);
    return WF_OK;
}

/* Collective. Maps the ranks of each host alone. */
static enum wf_cause map_hosts(struct survey *survey, struct wf_hierarchy_request request,
                               struct wf_error *err)
{
    struct wf_comm *comm = survey->comm;
    const struct wf_offer *offers = survey->offers;
    bool reachable = true, works;
    for (int rank = 0; rank < comm->ranks && request.world.medium == WF_GPU_MEMORY; rank++)
        if (!wf_session_is_remote(comm->session, rank))
            reachable = reachable && wf_device_may_reach(&comm->device, &offers[rank].facts.uuid);
    WF_TRY(try_medium(survey, request, reachable, &works, err));
    if (works)
        return WF_OK;
    wf_view_destroy(&comm->view);
    request.world.medium = WF_PINNED_MEMORY;
    return try_medium(survey, request, true, &works, err);
}

enum wf_cause wf_mapping_connect(struct wf_comm *comm, const struct wf_terms *terms, bool *proxied,
                                 struct wf_error *err)
{
    struct survey survey = { comm, terms->offers, false };
    struct wf_hierarchy_request request = terms->request;
    bool joined = false;
    if (request.world.proxied)
        WF_TRY(wf_cluster_check_hosts(comm, terms->firsts, err));
    if (request.world.proxied && request.world.medium == WF_GPU_MEMORY)
        WF_TRY(try_domains(&survey, &request, &joined, err));
    if (!joined)
        WF_TRY(map_hosts(&survey, request, err));
    if (might_fetch(comm))
        wf_log(WF_LOG_INFO, comm->rank, "what all GPUs need is %s",
               survey.all_read_well ? "staged once, and read by all" : "sent to each");
    comm->fabric.fetches = survey.all_read_well;
    *proxied = request.world.proxied;
    return WF_OK;
}
