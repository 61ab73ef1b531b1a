/* comm/connect.c: agreeing on the fabric, and mapping every rank's segment.
 *
 * Mapped peers are connected here and not at first use: it costs one mapping a peer, and then no
 * call ever waits on the host for a peer, or allocates during a capture. */
#include "comm/connect.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "comm/announce.h"
#include "comm/cluster.h"
#include "comm/domains.h"
#include "comm/multicast.h"
#include "comm/observed.h"
#include "comm/proxied.h"
#include "comm/tuning_file.h"
#include "gpu/gates.h"

#define OWN_GPU_BLOCKS 32

/* What each rank brings to the agreement. */
struct offer {
    bool gpu, p2p_disabled, allows_gates, time_sliced;
    int32_t first_remote; /* a rank on another host, or -1 */
    int32_t first_local, radix;
    int32_t max_blocks, known_sharers;
    int64_t staging_bytes, eager_bytes, first_call;
    uint64_t granule, tuning_digest;
    struct wf_gpu_facts facts;
    struct wf_bans bans;
    struct wf_domain domain; /* only if there are other hosts */
};

static enum wf_cause prepare(struct wf_comm *comm, const struct wf_calibration *calibration,
                             struct offer *offer, struct wf_error *err)
{
    const struct wf_device *device = &comm->device;
    memset(offer, 0, sizeof *offer);
    offer->gpu = device->gpu;
    offer->p2p_disabled = comm->settings.p2p_disable;
    offer->max_blocks = comm->config.max_blocks;
    offer->known_sharers = wf_comm_known_sharers(device->context);
    offer->staging_bytes = comm->settings.staging_bytes;
    offer->eager_bytes = comm->settings.eager_bytes;
    offer->first_call = comm->settings.first_call;
    offer->tuning_digest = wf_calibration_digest(calibration);
    offer->facts = device->facts;
    offer->first_remote = -1;
    for (int rank = comm->ranks - 1; rank >= 0; rank--)
        *(wf_session_is_remote(comm->session, rank) ? &offer->first_remote : &offer->first_local) =
            rank;
    offer->radix = (int32_t)comm->settings.tree_radix;
    if (!comm->config.for_shmem)
        WF_TRY(
            wf_bans_parse(&offer->bans, comm->settings.algorithms, comm->settings.protocols, err));
    if (!device->gpu) {
        comm->monitor.status = calloc(1, wf_status_bytes((uint32_t)comm->ranks));
        return comm->monitor.status ? WF_OK : wf_fail_memory(err, "a status page");
    }
    WF_TRY(wf_gpu_engine_create(&comm->gpu, device, comm->ranks, &comm->settings, err));
    comm->monitor.status = comm->gpu.page->memory;
    offer->allows_gates = comm->settings.gates && offer->first_remote < 0;
    offer->time_sliced = wf_device_is_time_sliced(device->ordinal);
    if (offer->first_remote >= 0 && comm->settings.mnnvl)
        offer->domain = wf_domain_find(device);
    return device->facts.shareable ? wf_segment_granule(device, &offer->granule, err) : WF_OK;
}

static enum wf_cause check_offers(const struct wf_comm *comm, const struct offer *offers,
                                  struct wf_error *err)
{
    for (int rank = 1; rank < comm->ranks; rank++) {
        if (offers[rank].gpu != offers[0].gpu)
            return wf_fail(err, WF_USAGE, rank,
                           "give every rank the same WEFT_DEVICE, and check CUDA_VISIBLE_DEVICES",
                           "rank %d works on a GPU, but rank %d on the CPU",
                           offers[0].gpu ? 0 : rank, offers[0].gpu ? rank : 0);
        if (offers[rank].first_call != offers[0].first_call)
            return wf_fail(err, WF_USAGE, rank, "give every rank the same value",
                           "WEFT_FIRST_CALL is %" PRId64 " on rank 0, but %" PRId64 " on rank %d",
                           offers[0].first_call, offers[rank].first_call, rank);
        WF_TRY(
            wf_tuning_file_compare(offers[0].tuning_digest, offers[rank].tuning_digest, rank, err));
    }
    return WF_OK;
}

/* A part of a job's ranks may be alone on a GPU in this communicator, yet share it with the rest.
 */
static int count_sharers(const struct offer *offers, int ranks)
{
    int most = 1;
    for (int rank = 0; rank < ranks && offers[rank].gpu; rank++) {
        int same = 0;
        for (int other = 0; other < ranks; other++)
            same += !memcmp(&offers[rank].facts.uuid, &offers[other].facts.uuid,
                            sizeof(struct wf_cu_uuid));
        most = (int)wf_max((uint64_t)most,
                           wf_max((uint64_t)same, (uint64_t)offers[rank].known_sharers));
    }
    return most;
}

/* The blocks of all ranks on a GPU must be resident together, with some room left for others. */
static uint32_t blocks_for(const struct offer *offer, int sharers)
{
    uint64_t processors = (uint64_t)offer->facts.multiprocessors;
    uint64_t blocks = (processors - processors / 32) / (uint64_t)sharers;
    if (offer->max_blocks > 0)
        blocks = wf_min(blocks, (uint64_t)offer->max_blocks);
    else if (sharers == 1)
        blocks = wf_min(processors / 2, OWN_GPU_BLOCKS);
    return (uint32_t)wf_clamp(blocks, 1, WF_MAX_CHANNELS);
}

static int64_t smaller_setting(int64_t a, int64_t b)
{
    return a == WF_UNSET || (b != WF_UNSET && b < a) ? b : a;
}

static struct wf_fabric_request agree_on_request(const struct offer *offers, int ranks, int sharers)
{
    struct wf_fabric_request request = { .medium = offers[0].gpu ? WF_GPU_MEMORY : WF_HOST_MEMORY,
                                         .one_gpu = offers[0].gpu,
                                         .ranks = (uint32_t)ranks,
                                         .channels = WF_MAX_CHANNELS,
                                         .cache_bytes = UINT64_MAX,
                                         .staging_bytes = WF_UNSET,
                                         .eager_limit = WF_UNSET };
    for (const struct offer *offer = offers; offer < offers + ranks; offer++) {
        if (offer->gpu && (offer->p2p_disabled || !offer->facts.shareable))
            request.medium = WF_PINNED_MEMORY;
        if (!offer->gpu && offer->first_remote >= 0)
            request.medium = WF_NETWORK;
        request.proxied |= offer->gpu && offer->first_remote >= 0;
        request.one_gpu &=
            !memcmp(&offer->facts.uuid, &offers[0].facts.uuid, sizeof offer->facts.uuid);
        request.channels = (uint32_t)wf_min(request.channels, blocks_for(offer, sharers));
        request.granule = wf_max(request.granule, offer->granule);
        request.cache_bytes =
            wf_min(request.cache_bytes, offer->facts.cache_bytes / (uint64_t)sharers);
        request.staging_bytes = smaller_setting(request.staging_bytes, offer->staging_bytes);
        request.eager_limit = smaller_setting(request.eager_limit, offer->eager_bytes);
    }
    return request;
}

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

/* Collective. Sets *all_work unless some rank has a verdict that there is a way around: by using
 * something `instead`, unless that is NULL. */
static enum wf_cause vote(struct wf_comm *comm, enum wf_cause verdict, const char *instead,
                          bool *all_work, struct wf_error *err)
{
    bool works = verdict == WF_OK, votes[WF_MAX_RANKS];
    if (verdict == WF_CUDA && instead) {
        wf_log(WF_LOG_ALWAYS, comm->rank, "using %s, which is slower, because %s; %s", instead,
               err->what, err->advice);
        verdict = WF_OK;
    }
    struct wf_share share = { "mapping the peers' memory", &works, votes, sizeof works, -1, NULL };
    WF_TRY(wf_session_gather(comm->session, verdict, &share, err));
    *all_work = !memchr(votes, false, (size_t)comm->ranks);
    return WF_OK;
}

/* Collective. `cause` is how this rank's mapping has gone. */
static enum wf_cause test_paths(struct wf_comm *comm, enum wf_cause cause, const char *instead,
                                bool *works, struct wf_error *err)
{
    WF_TRY(vote(comm, cause, instead, works, err));
    if (*works && comm->device.gpu)
        WF_TRY(vote(comm, wf_gpu_engine_verify(&comm->gpu, err), instead, works, err));
    return WF_OK;
}

static int agree_on_radix(const struct offer *offers, int ranks)
{
    int64_t radix = WF_UNSET;
    for (int rank = 0; rank < ranks; rank++)
        radix = smaller_setting(radix, offers[rank].radix);
    return (int)radix;
}

/* Makes the fabric. `request` says which ranks will map each other. */
static enum wf_cause lay_out(struct wf_comm *comm, const struct wf_hierarchy_request *request,
                             struct wf_error *err)
{
    struct wf_hierarchy *hierarchy = &comm->hierarchy;
    int hosts = 1, neighbours = comm->ranks;
    wf_hierarchy_destroy(hierarchy);
    comm->fabric = wf_fabric_make(&request->world);
    if (comm->device.gpu && comm->config.for_shmem && comm->ranks > WF_MAX_GPU_RANKS)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "the job has %d PEs, and on GPUs it may have at most %d", comm->ranks,
                       WF_MAX_GPU_RANKS);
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
static enum wf_cause try_medium(struct wf_comm *comm, struct wf_hierarchy_request request,
                                bool reachable, bool *works, struct wf_error *err)
{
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
    return *works ? test_paths(comm, cause, instead, works, err) : WF_OK;
}

/* Collective. Sets *works, on all ranks, if NVLink joins some of the hosts and passes its test. */
static enum wf_cause try_domains(struct wf_comm *comm, const struct offer *offers,
                                 struct wf_hierarchy_request *request, bool *works,
                                 struct wf_error *err)
{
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
    WF_TRY(test_paths(comm, cause, "the network between all hosts", works, err));
    if (*works)
        request->world = joined.world;
    else
        wf_view_destroy(&comm->view);
    return WF_OK;
}

/* Collective. Maps the ranks of each host alone. */
static enum wf_cause map_hosts(struct wf_comm *comm, const struct offer *offers,
                               struct wf_hierarchy_request request, struct wf_error *err)
{
    bool reachable = true, works;
    for (int rank = 0; rank < comm->ranks && request.world.medium == WF_GPU_MEMORY; rank++)
        if (!wf_session_is_remote(comm->session, rank))
            reachable = reachable && wf_device_may_reach(&comm->device, &offers[rank].facts.uuid);
    WF_TRY(try_medium(comm, request, reachable, &works, err));
    if (works)
        return WF_OK;
    wf_view_destroy(&comm->view);
    request.world.medium = WF_PINNED_MEMORY;
    return try_medium(comm, request, true, &works, err);
}

/* The greatest divisor of every run of ranks that share a host. */
static int lsa_size_of(const struct offer *offers, int ranks)
{
    int size = ranks;
    for (int rank = 1; rank < ranks; rank++) {
        int other = offers[rank].first_local != offers[rank - 1].first_local ? rank : 0;
        for (int rest; other > 0; size = other, other = rest)
            rest = size % other;
    }
    return size;
}

/* Loads over PCIe are far slower than stores. Only NVLink has atomics, so they tell which it is. */
static bool reads_well(const struct wf_comm *comm, const struct offer *offers)
{
    if (comm->settings.p2p_read >= 0)
        return comm->settings.p2p_read;
    for (int rank = 0; rank < comm->ranks && comm->fabric.medium == WF_GPU_MEMORY; rank++)
        if (!wf_session_is_remote(comm->session, rank) &&
            !wf_device_has_atomics_with(&comm->device, &offers[rank].facts.uuid))
            return false;
    return true;
}

/* Collective. */
static enum wf_cause agree_on_fetching(struct wf_comm *comm, const struct offer *offers,
                                       struct wf_error *err)
{
    bool mine = reads_well(comm, offers), all[WF_MAX_RANKS];
    struct wf_share share = { "mapping the peers' memory", &mine, all, sizeof mine, -1, NULL };
    WF_TRY(wf_session_gather(comm->session, WF_OK, &share, err));
    comm->fabric.fetches = !memchr(all, false, (size_t)comm->ranks);
    wf_log(WF_LOG_INFO, comm->rank, "what all GPUs need is %s",
           comm->fabric.fetches ? "staged once, and read by all" : "sent to each");
    return WF_OK;
}

static enum wf_cause build_mesh(struct wf_comm *comm, const struct offer *offers,
                                const struct wf_calibration *calibration, struct wf_error *err)
{
    WF_TRY(check_offers(comm, offers, err));
    comm->lsa_size = lsa_size_of(offers, comm->ranks);
    int sharers = count_sharers(offers, comm->ranks);
    atomic_store_explicit(&comm->gpu_sharers, sharers, memory_order_release);
    int32_t firsts[WF_MAX_RANKS];
    for (int rank = 0; rank < comm->ranks; rank++)
        firsts[rank] = offers[rank].first_local;
    struct wf_hierarchy_request request = { agree_on_request(offers, comm->ranks, sharers), firsts,
                                            agree_on_radix(offers, comm->ranks) };
    request.world.calibration = calibration;
    if (request.world.medium == WF_NETWORK)
        return wf_cluster_connect(comm, &request, err);
    if (request.world.proxied)
        WF_TRY(wf_cluster_check_hosts(comm, firsts, err));
    bool joined = false;
    if (request.world.proxied && request.world.medium == WF_GPU_MEMORY)
        WF_TRY(try_domains(comm, offers, &request, &joined, err));
    if (!joined)
        WF_TRY(map_hosts(comm, offers, request, err));
    if (comm->fabric.fetches)
        WF_TRY(agree_on_fetching(comm, offers, err));
    /* SHMEM runs no collective of the communicator's, so it needs no proxy. */
    return request.world.proxied && !comm->config.for_shmem ? wf_proxied_connect(comm, err) : WF_OK;
}

static bool take_turns(const struct wf_comm *comm, const struct offer *offers, int a, int b)
{
    const struct wf_address *first = &wf_session_member(comm->session, a)->address,
                            *second = &wf_session_member(comm->session, b)->address;
    return (offers[a].time_sliced || offers[b].time_sliced) &&
           !memcmp(&offers[a].facts.uuid, &offers[b].facts.uuid, sizeof(struct wf_cu_uuid)) &&
           memcmp(&first->process.name, &second->process.name, sizeof first->process.name) != 0;
}

static bool needs_gates(const struct wf_comm *comm, const struct offer *offers)
{
    bool needed = false;
    if (comm->config.for_shmem || comm->ranks > WF_MAX_SUM_RANKS)
        return false;
    for (int rank = 0; rank < comm->ranks; rank++) {
        if (!offers[rank].allows_gates)
            return false;
        for (int other = 0; other < rank; other++)
            needed = needed || take_turns(comm, offers, rank, other);
    }
    return needed;
}

/* Collective. All ranks use the segment of rank 0. */
static enum wf_cause open_gates(struct wf_comm *comm, struct wf_error *err)
{
    uint64_t bytes, sizes[WF_MAX_SUM_RANKS];
    int fd, fds[WF_MAX_SUM_RANKS];
    WF_TRY(wf_segment_granule(NULL, &bytes, err));
    WF_TRY(wf_segment_create(NULL, bytes, &fd, err));
    struct wf_share share = { "sharing memory", &bytes, sizes, sizeof bytes, fd, fds };
    enum wf_cause cause = wf_session_gather(comm->session, WF_OK, &share, err);
    close(fd);
    WF_TRY(cause);
    cause = wf_gpu_gates_map(&comm->gpu, fds[0], sizes[0], err);
    wf_close_all(fds, comm->ranks);
    WF_TRY(vote(comm, cause, "whole time slices to wait", &comm->gpu.gated, err));
    if (!comm->gpu.gated)
        return WF_OK;
    comm->monitor.gate_watch.gate = wf_gpu_gate(&comm->gpu);
    wf_log(WF_LOG_INFO, comm->rank,
           "processes share a GPU without MPS, so small collectives wait at gates");
    return WF_OK;
}

static enum wf_cause start_observer(struct wf_comm *comm, const struct offer *offers,
                                    struct wf_error *err)
{
    int32_t firsts[WF_MAX_RANKS];
    struct wf_bans bans = { 0 };
    for (int rank = 0; rank < comm->ranks; rank++) {
        firsts[rank] = offers[rank].first_local;
        wf_bans_join(&bans, &offers[rank].bans);
    }
    return wf_comm_observe(comm, firsts, &bans, err);
}

static enum wf_cause negotiate(struct wf_comm *comm, struct offer *offers, struct wf_error *err)
{
    struct offer mine;
    struct wf_calibration calibration;
    /* SHMEM plans no collective of the communicator's. */
    WF_TRY(wf_tuning_file_read(&calibration,
                               comm->config.for_shmem ? "" : comm->settings.tuning_file, err));
    WF_TRY(prepare(comm, &calibration, &mine, err));
    struct wf_share share = { "preparing the devices", &mine, offers, sizeof mine, -1, NULL };
    WF_TRY(wf_session_gather(comm->session, WF_OK, &share, err));
    WF_TRY(start_observer(comm, offers, err));
    WF_TRY(build_mesh(comm, offers, &calibration, err));
    if (needs_gates(comm, offers))
        WF_TRY(open_gates(comm, err));
    return comm->config.for_nvshmem ? WF_OK : wf_comm_open_multicast(comm, err);
}

enum wf_cause wf_comm_connect(struct wf_comm *comm, struct wf_error *err)
{
    struct wf_cu_scope scope;
    struct offer *offers = calloc((size_t)comm->ranks, sizeof *offers);
    if (!offers)
        return wf_fail_memory(err, "the table of devices");
    struct wf_witness *before = wf_witness_set(&comm->monitor.witness);
    wf_monitor_set_step(&comm->monitor, "setting up its memory");
    enum wf_cause cause = wf_cu_enter(&scope, comm->device.context, err);
    if (cause == WF_OK)
        cause = negotiate(comm, offers, err);
    wf_cu_leave(&scope);
    wf_witness_set(before);
    free(offers);
    WF_TRY(cause);
    comm->monitor.sleeper = comm->device.gpu ? NULL : &comm->mesh;
    WF_TRY(wf_monitor_start(&comm->monitor, err));
    atomic_store_explicit(&comm->ready, true, memory_order_release);
    wf_announce_paths(comm);
    const char *medium = wf_medium_name(comm->fabric.medium);
    if (comm->config.for_shmem && comm->fabric.medium == WF_NETWORK)
        medium = "a network that is yet to be chosen";
    bool mixed = comm->gpu.proxy && comm->view.count > 1;
    wf_log(WF_LOG_INFO, comm->rank,
           "Init COMPLETE: %d ranks via %s%s%s, %u channels, %" PRIu64 " KiB a rank", comm->ranks,
           comm->monitor.net ? wf_net_name(comm->monitor.net) : medium, mixed ? " and " : "",
           mixed ? medium : "", comm->fabric.layout.rings[WF_COLLECTIVE_TRAFFIC].channels,
           comm->fabric.layout.segment_bytes / WF_KIB);
    return WF_OK;
}
