/* net/fabric.c: the libfabric back end: posting loads, and reading completions. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "net/fabric_state.h"
#include "net/foreign.h"
#include "node/tree.h"

/* The provider that this host's devices call for, or NULL. Loading libfabric to ask it would cost
 * every other job a quarter of a second. */
static const char *native_provider(const struct wf_settings *settings)
{
    struct wf_folder efa = wf_folder_list(settings->system_root, "/sys/bus/pci/drivers/efa");
    struct wf_folder cxi = wf_folder_list(settings->system_root, "/sys/class/cxi");
    const char *provider = cxi.count > 0 ? "cxi" : NULL;
    for (int i = 0; i < efa.count; i++)
        if (strchr(efa.entries[i]->d_name, ':'))
            provider = "efa";
    wf_folder_free(&efa);
    wf_folder_free(&cxi);
    return provider;
}

#ifdef WF_HAVE_LIBFABRIC

#define COMPLETIONS 32                 /* read at once */
#define LONGEST_SLEEP_NS (100 * WF_MS) /* in case a provider's descriptor misses some event */

static void *descriptor_of(struct fid_mr *mr)
{
    return mr ? fi_mr_desc(mr) : NULL;
}

static enum wf_cause prepare(struct wf_fabric_net *net, const struct wf_load *load,
                             struct wf_error *err)
{
    fi_addr_t *address = &net->addresses[load->peer];
    if (*address == FI_ADDR_NOTAVAIL) {
        int count = fi_av_insert(net->av, net->cards[load->peer].address, 1, address, 0, NULL);
        if (count != 1)
            return wf_fabric_check(net, "fi_av_insert", count < 0 ? count : -FI_EADDRNOTAVAIL, err);
    }
    if (load->slab == WF_IN_SEGMENT)
        return WF_OK;
    const struct wf_slab *slab = &net->porter.slabs.items[load->slab];
    return wf_fabric_register_local(net, slab->base, slab->bytes, &net->slab_mrs[load->slab], err);
}

static ssize_t launch(struct wf_fabric_net *net, struct wf_load *load)
{
    static_assert(sizeof load->carriers_own >= sizeof(struct fi_context2), "a load is a context");
    const struct wf_fabric_card *card = &net->cards[load->peer];
    struct iovec from = { load->data, load->bytes };
    void *descriptor =
        descriptor_of(load->slab == WF_IN_SEGMENT ? net->segment_mr : net->slab_mrs[load->slab]);
    if (!load->is_write)
        return fi_sendmsg(
            net->endpoint,
            &(struct fi_msg){ &from, &descriptor, 1, net->addresses[load->peer], load, 0 },
            FI_COMPLETION);
    struct fi_rma_iov to = { card->base + load->begin - net->porter.net.request.first_offset,
                             load->bytes, card->key };
    struct fi_msg_rma write = {
        &from, &descriptor, 1, net->addresses[load->peer], &to, 1, load, 0
    };
    return fi_writemsg(net->endpoint, &write, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static bool post(struct wf_porter *porter, struct wf_load *load)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)porter;
    struct wf_error why;
    if (prepare(net, load, &why) == WF_OK) {
        ssize_t code = launch(net, load);
        net->refused |= code == -FI_EAGAIN;
        if (code == 0 || code == -FI_EAGAIN)
            return code == 0;
        wf_fabric_check(net, load->is_write ? "fi_writemsg" : "fi_sendmsg", code, &why);
    }
    wf_porter_fail(porter, load->peer, &why);
    return false;
}

/* For trouble that libfabric does not tie to a peer. */
static void fail_all(struct wf_fabric_net *net, const char *call, ssize_t code)
{
    struct wf_error why;
    wf_fabric_check(net, call, code, &why);
    for (int peer = 0; peer < net->porter.net.request.ranks; peer++)
        if (net->porter.net.peers[peer].remote)
            wf_porter_fail(&net->porter, peer, &why);
}

static char *inbox_data(const struct wf_fabric_net *net, const struct wf_fabric_inbox *inbox)
{
    return net->inbox_pages + (size_t)(inbox - net->inboxes) * WF_FABRIC_PARCEL_BYTES;
}

/* Returns libfabric's code for a failure that will last. */
static ssize_t post_inboxes(struct wf_fabric_net *net)
{
    for (struct wf_fabric_inbox *inbox = net->inboxes; net->unposted > 0; inbox++) {
        if (inbox->posted)
            continue;
        ssize_t code = fi_recv(net->endpoint, inbox_data(net, inbox), WF_FABRIC_PARCEL_BYTES,
                               descriptor_of(net->inbox_mr), FI_ADDR_UNSPEC, inbox);
        if (code != 0)
            return code == -FI_EAGAIN ? 0 : code;
        inbox->posted = true;
        net->unposted--;
    }
    return 0;
}

/* NULL for the context of a load. */
static struct wf_fabric_inbox *inbox_of(struct wf_fabric_net *net, void *context)
{
    return (uintptr_t)context - (uintptr_t)net->inboxes < sizeof net->inboxes ? context : NULL;
}

static void complete(struct wf_fabric_net *net, void *context, size_t bytes)
{
    struct wf_fabric_inbox *inbox = inbox_of(net, context);
    if (inbox) {
        wf_porter_deliver(&net->porter, inbox_data(net, inbox),
                          wf_min(bytes, WF_FABRIC_PARCEL_BYTES));
        net->unposted += inbox->posted;
        inbox->posted = false;
    } else if (context) {
        wf_porter_carried(&net->porter, context);
    }
}

/* A receive that fails names no peer. If it was a peer's message, that peer gets no receipt. */
static bool read_failure(struct wf_fabric_net *net)
{
    struct fi_cq_err_entry entry[2] = { 0 }; /* A later release's is longer. */
    if (fi_cq_readerr(net->cq, entry, 0) != 1)
        return false;
    const struct wf_load *load = inbox_of(net, entry->op_context) ? NULL : entry->op_context;
    if (load) {
        struct wf_error why;
        char room[256] = "";
        const char *detail =
            fi_cq_strerror(net->cq, entry->prov_errno, entry->err_data, room, sizeof room);
        wf_fail(&why, WF_REMOTE, load->peer, WF_FABRIC_ADVICE, "a %s over %s ended with: %s (%s)",
                load->is_write ? "write" : "message", net->porter.net.name,
                net->library->strerror(abs(entry->err)), detail ? detail : room);
        wf_porter_fail(&net->porter, load->peer, &why);
    }
    complete(net, entry->op_context, 0);
    return true;
}

static bool receive(struct wf_net *common)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)common;
    struct fi_cq_msg_entry entries[COMPLETIONS];
    ssize_t count = fi_cq_read(net->cq, entries, COMPLETIONS);
    for (ssize_t i = 0; i < count; i++)
        complete(net, entries[i].op_context, entries[i].len);
    bool moved = count > 0 || (count == -FI_EAVAIL && read_failure(net));
    if (count < 0 && count != -FI_EAVAIL && count != -FI_EAGAIN && count != -FI_EINTR)
        fail_all(net, "fi_cq_read", count);
    ssize_t code = post_inboxes(net);
    if (code != 0)
        fail_all(net, "fi_recv", code);
    return moved;
}

static uint64_t prepare_sleep(struct wf_net *common)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)common;
    bool retries = net->refused || net->unposted > 0;
    net->refused = false;
    int code = net->wait_fd < 0 ? -FI_ENOSYS
                                : fi_trywait(net->fabric, &(struct fid *){ &net->cq->fid }, 1);
    if (code == -FI_EAGAIN)
        return 0;
    if (code == 0)
        wf_net_watch(common, net->wait_fd, POLLIN);
    return code != 0 || retries ? wf_porter_nap_ns(&net->porter) : LONGEST_SLEEP_NS;
}

static void close_fabric(struct wf_net *common)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)common;
    wf_fabric_close_endpoint(net);
    wf_porter_close(&net->porter);
    free(net->cards);
    free(net->addresses);
    free(net);
}

static enum wf_cause set_up(struct wf_fabric_net *net, const struct wf_net_request *request,
                            const char *provider, struct wf_error *err)
{
    net->cards = calloc((size_t)request->ranks, sizeof *net->cards);
    net->addresses = calloc((size_t)request->ranks, sizeof *net->addresses);
    if (!net->cards || !net->addresses)
        return wf_fail_memory(err, "the table of addresses");
    for (int rank = 0; rank < request->ranks; rank++)
        net->addresses[rank] = FI_ADDR_NOTAVAIL;
    WF_TRY(wf_foreign_check_room("libfabric", err));
    WF_TRY(wf_fabric_find(net, request, provider, err));
    WF_TRY(wf_fabric_open_endpoint(net, request, err));
    snprintf(net->porter.net.name, sizeof net->porter.net.name, "libfabric (%.24s on %.23s)",
             net->card.provider, net->info->domain_attr->name);
    return wf_fabric_check(net, "fi_recv", post_inboxes(net), err);
}

static enum wf_cause open_fabric(const struct wf_net_request *request, bool wanted,
                                 struct wf_net **out, struct wf_error *err)
{
    static const struct wf_carrier carrier = { post, WF_FABRIC_ADVICE };
    const char *provider = wanted ? NULL : native_provider(request->settings);
    if (!wanted && !provider)
        return WF_OK;
    struct wf_fabric_net *net = calloc(1, sizeof *net);
    if (!net)
        return wf_fail_memory(err, "the state of the network");
    net->porter.carrier = &carrier;
    net->porter.parcels.room_bytes = WF_FABRIC_PARCEL_BYTES;
    net->wait_fd = -1;
    net->unposted = WF_FABRIC_INBOXES;
    struct wf_signal_state signals;
    wf_foreign_enter(&signals);
    enum wf_cause cause = set_up(net, request, provider, err);
    wf_foreign_leave(&signals);
    if (cause == WF_OK)
        *out = &net->porter.net;
    else
        close_fabric(&net->porter.net);
    return cause;
}

static enum wf_cause start(struct wf_net *common, struct wf_error *err)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)common;
    const struct wf_net_request *request = &common->request;
    struct wf_share share = {
        "sharing libfabric's addresses", &net->card, net->cards, sizeof net->card, -1, NULL
    };
    WF_TRY(wf_session_gather(request->session, WF_OK, &share, err));
    bool writes = true;
    for (int rank = 0; rank < request->ranks; rank++) {
        writes &= net->cards[rank].takes_writes != 0;
        if (memcmp(net->cards[rank].provider, net->cards->provider, sizeof net->card.provider) != 0)
            return wf_fail(err, WF_USAGE, WF_THIS_RANK, "give every rank the same FI_PROVIDER",
                           "libfabric's provider is %.31s on %s, but %.31s on %s",
                           net->cards->provider,
                           wf_member_name(wf_session_member(request->session, 0), 0).text,
                           net->cards[rank].provider,
                           wf_member_name(wf_session_member(request->session, rank), rank).text);
    }
    uint64_t room_bytes = wf_clamp(request->backlog_bytes / 16, 16 * WF_KIB, 512 * WF_KIB);
    if (writes)
        net->porter.writes.room_bytes =
            wf_min(wf_round_up(room_bytes, 4 * WF_KIB), net->info->ep_attr->max_msg_size);
    return wf_porter_start(&net->porter, err);
}

const struct wf_backend wf_fabric_backend = {
    .name = "libfabric",
    .tended = true,
    .open = open_fabric,
    .start = start,
    .close = close_fabric,
    .put = wf_porter_put,
    .lend = wf_porter_lend,
    .flush = wf_porter_flush,
    .receive = receive,
    .is_sending = wf_porter_is_sending,
    .prepare_sleep = prepare_sleep,
    .inspect = wf_porter_inspect,
};

#else

static enum wf_cause open_fabric(const struct wf_net_request *request, bool wanted,
                                 struct wf_net **out, struct wf_error *err)
{
    (void)out;
    if (!wanted && !native_provider(request->settings))
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "install libfabric's headers and build it again",
                   "this Weft was built without libfabric");
}

const struct wf_backend wf_fabric_backend = { .name = "libfabric", .open = open_fabric };

#endif
