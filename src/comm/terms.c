/* comm/terms.c: making a rank's offer, and reconciling those of all. */
#include "comm/terms.h"

#include <inttypes.h>
#include <string.h>

#include "comm/tuning_file.h"

#define OWN_GPU_BLOCKS 32

static enum wf_cause make_offer(const struct wf_comm *comm,
                                const struct wf_calibration *calibration, struct wf_offer *offer,
                                struct wf_error *err)
{
    const struct wf_device *device = &comm->device;
    struct wf_locals locals = wf_session_locals(comm->session);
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
    offer->first_local = locals.first;
    offer->has_hosts = locals.count < comm->ranks;
    offer->radix = (int32_t)comm->settings.tree_radix;
    if (!comm->config.for_shmem)
        WF_TRY(
            wf_bans_parse(&offer->bans, comm->settings.algorithms, comm->settings.protocols, err));
    if (!device->gpu)
        return WF_OK;
    offer->allows_gates = comm->settings.gates && !offer->has_hosts;
    offer->time_sliced = wf_device_is_time_sliced(device->ordinal);
    if (offer->has_hosts && comm->settings.mnnvl)
        offer->domain = wf_domain_find(device);
    return device->facts.shareable ? wf_segment_granule(device, &offer->granule, err) : WF_OK;
}

static enum wf_cause check_offers(const struct wf_comm *comm, const struct wf_offer *offers,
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
static int count_sharers(const struct wf_offer *offers, int ranks)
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
static uint32_t blocks_for(const struct wf_offer *offer, int sharers)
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

static struct wf_fabric_request agree_on_request(const struct wf_offer *offers, int ranks,
                                                 int sharers)
{
    struct wf_fabric_request request = { .medium = offers[0].gpu ? WF_GPU_MEMORY : WF_HOST_MEMORY,
                                         .one_gpu = offers[0].gpu,
                                         .ranks = (uint32_t)ranks,
                                         .channels = WF_MAX_CHANNELS,
                                         .cache_bytes = UINT64_MAX,
                                         .staging_bytes = WF_UNSET,
                                         .eager_limit = WF_UNSET };
    for (const struct wf_offer *offer = offers; offer < offers + ranks; offer++) {
        if (offer->gpu && (offer->p2p_disabled || !offer->facts.shareable))
            request.medium = WF_PINNED_MEMORY;
        if (!offer->gpu && offer->has_hosts)
            request.medium = WF_NETWORK;
        request.proxied |= offer->gpu && offer->has_hosts;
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

/* The greatest divisor of every run of ranks that share a host. */
static int lsa_size_of(const struct wf_offer *offers, int ranks)
{
    int size = ranks;
    for (int rank = 1; rank < ranks; rank++) {
        int other = offers[rank].first_local != offers[rank - 1].first_local ? rank : 0;
        for (int rest; other > 0; size = other, other = rest)
            rest = size % other;
    }
    return size;
}

enum wf_cause wf_terms_create(const struct wf_comm *comm, struct wf_terms **out,
                              struct wf_error *err)
{
    *out = calloc(1, sizeof **out + (size_t)comm->ranks * sizeof(struct wf_offer));
    if (!*out)
        return wf_fail_memory(err, "the table of devices");
    /* SHMEM plans no collective of the communicator's. */
    return wf_tuning_file_read(&(*out)->calibration,
                               comm->config.for_shmem ? "" : comm->settings.tuning_file, err);
}

enum wf_cause wf_terms_agree(const struct wf_comm *comm, struct wf_terms *terms,
                             struct wf_error *err)
{
    struct wf_offer mine, *offers = terms->offers;
    struct wf_share share = { "preparing the devices", &mine, offers, sizeof mine, -1, NULL };
    int64_t radix = WF_UNSET;
    WF_TRY(make_offer(comm, &terms->calibration, &mine, err));
    WF_TRY(wf_session_gather(comm->session, WF_OK, &share, err));
    WF_TRY(check_offers(comm, offers, err));
    for (int rank = 0; rank < comm->ranks; rank++) {
        terms->firsts[rank] = offers[rank].first_local;
        wf_bans_join(&terms->bans, &offers[rank].bans);
        radix = smaller_setting(radix, offers[rank].radix);
    }
    terms->sharers = count_sharers(offers, comm->ranks);
    terms->lsa_size = lsa_size_of(offers, comm->ranks);
    terms->request =
        (struct wf_hierarchy_request){ agree_on_request(offers, comm->ranks, terms->sharers),
                                       terms->firsts, (int)radix };
    terms->request.world.calibration = &terms->calibration;
    return WF_OK;
}
