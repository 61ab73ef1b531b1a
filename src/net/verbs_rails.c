/* net/verbs_rails.c: opening and closing the adapters, with the memory that they share. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "net/verbs_state.h"
#include "node/check.h"

#define CHUNKS_BYTES (16 * WF_MIB) /* at most */
#define LARGEST_CHUNK_BYTES (64 * WF_KIB)
#define CHUNKS_PER_BACKLOG 16

/* For notes in flight, in each direction. A sender that finds no receive tries again. */
static uint32_t note_count(const struct wf_net_request *request)
{
    return (uint32_t)wf_clamp(4 * (uint64_t)request->ranks, 256, 4096);
}

/* Relaxed ordering speeds up writes across PCIe. Nothing is read before a completion says so. */
static void *enroll(void *domain, void *base, size_t bytes, bool exposed)
{
    unsigned access = IBV_ACCESS_LOCAL_WRITE | (exposed ? IBV_ACCESS_REMOTE_WRITE : 0);
    return wf_ibv_register(domain, base, bytes, access | IBV_ACCESS_RELAXED_ORDERING);
}

static void withdraw(void *region)
{
    wf_ibv.dereg_mr(region);
}

bool wf_verbs_query_port(const struct wf_verbs_rail *rail, struct ibv_port_attr *attributes)
{
    memset(attributes, 0, sizeof *attributes);
    errno = wf_ibv.query_port(rail->context, (uint8_t)rail->place.port, (void *)attributes);
    return errno == 0;
}

bool wf_verbs_post_buffer(struct wf_verbs_rail *rail, uint32_t index)
{
    struct ibv_sge part = { (uintptr_t)rail->buffers + (size_t)index * WF_NOTE_BYTES, WF_NOTE_BYTES,
                            rail->buffer_key };
    struct ibv_recv_wr *refused,
        request = { .wr_id = wf_verbs_buffer_id(index), .sg_list = &part, .num_sge = 1 };
    errno = abs(ibv_post_srq_recv(rail->receives, &request, &refused));
    return errno == 0;
}

static enum wf_cause open_device(struct wf_verbs_rail *rail, struct wf_error *err)
{
    struct ibv_device **devices = wf_ibv.get_device_list(NULL), **device = devices;
    while (device && *device && strcmp((*device)->name, rail->place.device) != 0)
        device++;
    bool listed = device && *device;
    rail->context = listed ? wf_ibv.open_device(*device) : NULL;
    if (!rail->context && listed && errno == EMFILE)
        wf_fail_adapter(err, rail->name, "be opened");
    else if (!rail->context)
        wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                "check `ibv_devinfo`; it takes the adapter's provider (ibverbs-providers) and "
                "access to /dev/infiniband, which a container must be given",
                listed ? "%s is active, but cannot be opened: %m"
                       : "%s is active, but libibverbs does not list it",
                rail->name);
    if (devices)
        wf_ibv.free_device_list(devices);
    return rail->context ? WF_OK : err->cause;
}

static enum wf_cause create_queues(struct wf_verbs_rail *rail, uint32_t notes, struct wf_error *err)
{
    struct ibv_device_attr limits;
    if ((errno = wf_ibv.query_device(rail->context, &limits)) ||
        !wf_verbs_query_port(rail, &rail->port))
        return wf_fail_adapter(err, rail->name, "describe itself");
    if (!(rail->domain = wf_ibv.alloc_pd(rail->context)))
        return wf_fail_adapter(err, rail->name, "create a protection domain");
    if (!(rail->channel = wf_ibv.create_comp_channel(rail->context)) ||
        fcntl(rail->channel->fd, F_SETFL, O_NONBLOCK) != 0)
        return wf_fail_adapter(err, rail->name, "create a completion channel");
    rail->buffer_count = (uint32_t)wf_min(notes, (uint64_t)limits.max_srq_wr);
    int entries = WF_RAIL_DEPTH + WF_LOOP_DEPTH + (int)rail->buffer_count;
    rail->completions = wf_ibv.create_cq(rail->context, entries, NULL, rail->channel, 0);
    if (!rail->completions)
        return wf_fail_adapter(err, rail->name, "create a completion queue");
    struct ibv_srq_init_attr wish = { .attr = { .max_wr = rail->buffer_count, .max_sge = 1 } };
    if (!(rail->receives = wf_ibv.create_srq(rail->domain, &wish)))
        return wf_fail_adapter(err, rail->name, "create a shared receive queue");
    return WF_OK;
}

/* Peers can write to nothing but the part of the segment that their puts are meant for. */
static enum wf_cause register_memory(const struct wf_verbs *verbs, struct wf_verbs_rail *rail,
                                     const struct wf_net_request *request, struct wf_error *err)
{
    struct wf_registrations *table = &rail->registrations;
    size_t bytes = (size_t)rail->buffer_count * WF_NOTE_BYTES;
    *table = (struct wf_registrations){
        .adapter = rail->name, .context = rail->domain, .enroll = enroll, .withdraw = withdraw
    };
    if (!(rail->buffers = wf_pages_create(bytes)))
        return wf_fail_memory(err, "the receive buffers of an adapter");
    WF_TRY(wf_registrations_add(table, verbs->pool, verbs->pool_bytes, false, err));
    WF_TRY(wf_registrations_add(table, request->segment + request->first_offset,
                                request->segment_bytes - request->first_offset, true, err));
    WF_TRY(wf_registrations_add(table, rail->buffers, bytes, false, err));
    rail->buffer_key = ((struct ibv_mr *)wf_registrations_find(table, rail->buffers, bytes))->lkey;
    for (uint32_t index = 0; index < rail->buffer_count; index++)
        if (!wf_verbs_post_buffer(rail, index))
            return wf_fail_adapter(err, rail->name, "take receive buffers");
    return WF_OK;
}

static enum wf_cause open_rail(struct wf_verbs *verbs, const struct wf_rail *place,
                               const struct wf_net_request *request, struct wf_error *err)
{
    struct wf_verbs_rail *rail = calloc(1, sizeof *rail);
    if (!rail)
        return wf_fail_memory(err, "the state of an adapter");
    rail->index = verbs->rail_count++;
    verbs->rails[rail->index] = rail;
    rail->place = *place;
    snprintf(rail->name, sizeof rail->name, "%s:%d", place->device, place->port);
    WF_TRY(open_device(rail, err));
    WF_TRY(create_queues(rail, note_count(request), err));
    WF_TRY(register_memory(verbs, rail, request, err));
    wf_log(WF_LOG_INFO, request->rank, "using %s (%s, GID %d is %s, MTU %d)", rail->name,
           place->infiniband ? "InfiniBand" : "RoCE", place->gid_index,
           wf_gid_text(&place->gid).text, 128 << rail->port.active_mtu);
    return WF_OK;
}

static void close_rail(struct wf_verbs_rail *rail)
{
    if (rail->receives)
        wf_ibv.destroy_srq(rail->receives);
    if (rail->completions)
        wf_ibv.destroy_cq(rail->completions);
    if (rail->channel)
        wf_ibv.destroy_comp_channel(rail->channel);
    wf_registrations_clear(&rail->registrations);
    if (rail->domain)
        wf_ibv.dealloc_pd(rail->domain);
    if (rail->context)
        wf_ibv.close_device(rail->context);
    wf_pages_destroy(rail->buffers, (size_t)rail->buffer_count * WF_NOTE_BYTES);
    free(rail);
}

static bool fill_shelf(struct wf_verbs_shelf *shelf, char *base, size_t count, size_t piece_bytes)
{
    shelf->piece_bytes = (uint32_t)piece_bytes;
    if (!WF_ARRAY_RESERVE(shelf->free, count))
        return false;
    while (count > 0)
        shelf->free.items[shelf->free.count++] = base + --count * piece_bytes;
    return true;
}

/* With many peers the puts are small, and so are the chunks. */
static bool create_pool(struct wf_verbs *verbs, const struct wf_net_request *request)
{
    size_t chunk_bytes = LARGEST_CHUNK_BYTES, notes = note_count(request);
    while (chunk_bytes > WF_TRIAL_BYTES &&
           chunk_bytes * CHUNKS_PER_BACKLOG > request->backlog_bytes)
        chunk_bytes /= 2;
    size_t chunks = wf_div_up(wf_min(request->segment_bytes, CHUNKS_BYTES), chunk_bytes);
    verbs->pool_bytes = chunks * chunk_bytes + notes * WF_NOTE_BYTES + WF_VERBS_SINK_BYTES;
    if (!(verbs->pool = wf_pages_create(verbs->pool_bytes)))
        return false;
    verbs->sink = verbs->pool + verbs->pool_bytes - WF_VERBS_SINK_BYTES;
    return fill_shelf(&verbs->chunks, verbs->pool, chunks, chunk_bytes) &&
           fill_shelf(&verbs->notes, verbs->pool + chunks * chunk_bytes, notes, WF_NOTE_BYTES);
}

static enum wf_cause set_up(struct wf_verbs *verbs, const struct wf_net_request *request,
                            const struct wf_rails *rails, struct wf_error *err)
{
    const struct wf_settings *settings = request->settings;
    verbs->card = (struct wf_verbs_card){
        .open = settings->cross_nic == 0 ? rails->usable : rails->near,
        .near = rails->near,
        .queue_pairs = (uint8_t)settings->ib_queue_pairs,
        .infiniband = rails->rails[__builtin_ctz(rails->near)].infiniband,
        .keeps_to_rail = settings->cross_nic == 0,
    };
    verbs->cards = calloc((size_t)request->ranks, sizeof *verbs->cards);
    verbs->links = calloc((size_t)request->ranks, sizeof *verbs->links);
    if (!verbs->cards || !verbs->links || !create_pool(verbs, request))
        return wf_fail_memory(err, "the buffers of the RDMA network");
    for (int peer = 0; peer < request->ranks; peer++)
        verbs->links[peer].peer = peer;
    for (int i = 0; i < rails->count; i++)
        if (verbs->card.open >> i & 1)
            WF_TRY(open_rail(verbs, &rails->rails[i], request, err));
    verbs->net.is_rdma = true;
    snprintf(verbs->net.name, sizeof verbs->net.name, "verbs on %.32s", verbs->rails[0]->name);
    if (verbs->rail_count > 1)
        wf_text_append(verbs->net.name, sizeof verbs->net.name, " and %d more",
                       verbs->rail_count - 1);
    return WF_OK;
}

enum wf_cause wf_verbs_create(const struct wf_net_request *request, const struct wf_rails *rails,
                              struct wf_net **out, struct wf_error *err)
{
    WF_TRY(wf_ibv_open(err));
    struct wf_verbs *verbs = calloc(1, sizeof *verbs);
    if (!verbs)
        return wf_fail_memory(err, "the state of the RDMA network");
    if (set_up(verbs, request, rails, err) != WF_OK) {
        wf_verbs_close(&verbs->net);
        return err->cause;
    }
    *out = &verbs->net;
    return WF_OK;
}

static void close_link(struct wf_verbs *verbs, struct wf_verbs_link *link)
{
    wf_verbs_drop_queue(verbs, link);
    for (int lane = 0; lane < link->lane_count; lane++)
        if (link->lanes[lane].pair)
            wf_ibv.destroy_qp(link->lanes[lane].pair);
    if (link->reader)
        free(link->reader->held.items);
    free(link->reader);
    free(link->lanes);
}

/* Until the network is adopted its `ranks` is 0, and no link is used. */
void wf_verbs_close(struct wf_net *net)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    for (int peer = 0; peer < net->request.ranks; peer++)
        close_link(verbs, &verbs->links[peer]);
    wf_verbs_detach_twin(net);
    for (int i = 0; i < verbs->rail_count; i++)
        close_rail(verbs->rails[i]);
    for (struct wf_verbs_op *op = verbs->made_ops, *next; op; op = next) {
        next = op->next_made;
        free(op);
    }
    wf_pages_destroy(verbs->pool, verbs->pool_bytes);
    free(verbs->notes.free.items);
    free(verbs->chunks.free.items);
    free(verbs->links);
    free(verbs->cards);
    free(verbs);
}
