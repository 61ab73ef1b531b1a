/* net/fabric.c: the libfabric back end's start and end. */
#include <stdio.h>
#include <string.h>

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

static void close_fabric(struct wf_net *common)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)common;
    wf_fabric_close_endpoint(net);
    wf_porter_drop_twin(&net->porter);
    wf_porter_close(&net->porter);
    free(net->twins);
    free(net->cards);
    free(net->addresses);
    free(net);
}

/* If that fails, all is as it was but for `gpu_refusal`. */
static bool open_for_gpus(struct wf_fabric_net *net, const struct wf_net_request *request)
{
    struct fi_info *plain = net->info;
    if (wf_fabric_find_for_gpus(net, &net->info, &net->gpu_refusal) != WF_OK)
        return false;
    net->takes_gpus = true;
    if (wf_fabric_open_endpoint(net, request, &net->gpu_refusal) == WF_OK) {
        net->library->freeinfo(plain);
        return true;
    }
    wf_fabric_close_endpoint(net);
    net->takes_gpus = false;
    net->info = plain;
    return false;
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
    if (!request->wants_twin || !open_for_gpus(net, request))
        WF_TRY(wf_fabric_open_endpoint(net, request, err));
    snprintf(net->porter.net.name, sizeof net->porter.net.name, "libfabric (%.24s on %.23s)",
             net->card.provider, net->info->domain_attr->name);
    return wf_fabric_check(net, "fi_recv", wf_fabric_post_inboxes(net), err);
}

static enum wf_cause open_fabric(const struct wf_net_request *request, bool wanted,
                                 struct wf_net **out, struct wf_error *err)
{
    static const struct wf_carrier carrier = { wf_fabric_post, WF_FABRIC_ADVICE };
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
                           net->cards->provider, wf_net_rank_name(common, 0).text,
                           net->cards[rank].provider, wf_net_rank_name(common, rank).text);
    }
    uint64_t room_bytes = wf_clamp(request->backlog_bytes / 16, 16 * WF_KIB, 512 * WF_KIB);
    if (writes)
        net->porter.writes.room_bytes =
            wf_min(wf_round_up(room_bytes, 4 * WF_KIB), net->info->ep_attr->max_msg_size);
    net->porter.twin_load_bytes = net->info->ep_attr->max_msg_size;
    return wf_porter_start(&net->porter, err);
}

const struct wf_backend wf_fabric_backend = {
    .name = "libfabric",
    .tended = true,
    .offloads = true,
    .calls_cuda = true,
    .open = open_fabric,
    .start = start,
    .close = close_fabric,
    .put = wf_porter_put,
    .lend = wf_porter_lend,
    .flush = wf_porter_flush,
    .receive = wf_fabric_receive,
    .is_sending = wf_porter_is_sending,
    .prepare_sleep = wf_fabric_prepare_sleep,
    .inspect = wf_porter_inspect,
    .twin = { .offer = wf_fabric_offer_twin,
              .distance = wf_fabric_distance,
              .attach = wf_fabric_attach_twin,
              .detach = wf_fabric_detach_twin,
              .share = wf_fabric_share_twin,
              .lend = wf_porter_lend_twin },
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
