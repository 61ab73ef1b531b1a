/* net/plugin.c: the back end for NCCL's network plugins. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/lock.h"
#include "net/foreign.h"
#include "net/plugin_state.h"

#define PARTING_NS (250 * WF_MS) /* the most that a peer which has died can hold up a close */

WF_DEFINE_LOCK(lives_lock)
static int open_count;
static struct wf_plugin_net *closed; /* but for links with requests, which nobody drives */

static bool post(struct wf_porter *porter, struct wf_load *load)
{
    struct wf_plugin_net *net = (struct wf_plugin_net *)porter;
    if (load->peer == porter->net.request.rank)
        return wf_plugin_chute_post(net, net->loop, load);
    struct wf_plugin_link *link = wf_plugin_link(net, load->peer);
    if (!link || load->kind == WF_PARCEL)
        return link && wf_plugin_link_post(net, link, load);
    return !link->parting && wf_plugin_chute(net, &link->chute, load->peer) &&
           wf_plugin_chute_post(net, link->chute, load);
}

static void hear(struct wf_net *common, struct wf_message *message)
{
    struct wf_plugin_net *net = (struct wf_plugin_net *)common;
    struct wf_plugin_link *link = wf_plugin_link(net, message->frame.rank);
    struct wf_plugin_invitation invitation;
    if (!link || message->frame.bytes != sizeof invitation)
        return;
    memcpy(&invitation, message->body, sizeof invitation);
    if (!invitation.is_chute)
        wf_plugin_pair_hear(&link->pair, &invitation);
    else if (net->porter.twin.base && wf_plugin_chute(net, &link->chute, link->pair.peer))
        wf_plugin_pair_hear(&link->chute->pair, &invitation);
}

static bool receive(struct wf_net *common)
{
    struct wf_plugin_net *net = (struct wf_plugin_net *)common;
    bool moved = net->loop && wf_plugin_chute_advance(net, net->loop);
    for (size_t i = 0; i < net->used.count; i++)
        moved |= wf_plugin_link_advance(net, net->used.items[i]);
    if (moved)
        net->porter.moved_ns = wf_now_ns();
    return moved;
}

/* A plugin has nothing to sleep on. */
static uint64_t prepare_sleep(struct wf_net *common)
{
    const struct wf_plugin_net *net = (struct wf_plugin_net *)common;
    return net->used.count > 0 ? wf_porter_nap_ns(&net->porter) : UINT64_MAX;
}

static void part(struct wf_plugin_net *net)
{
    uint64_t end_ns = wf_now_ns() + PARTING_NS;
    for (size_t i = 0; i < net->used.count; i++)
        net->used.items[i]->parting = true;
    for (size_t parted = 0; parted < net->used.count && wf_now_ns() < end_ns;) {
        struct timespec nap = wf_timespec(100 * WF_US);
        if (wf_plugin_link_has_parted(net->used.items[parted]))
            parted++;
        else if (!receive(&net->porter.net))
            nanosleep(&nap, NULL);
    }
}

static void destroy(struct wf_plugin_net *net)
{
    wf_plugin_end_twin(net, true);
    for (size_t i = 0; i < net->used.count; i++)
        wf_plugin_link_destroy(net, net->used.items[i]);
    wf_plugin_stop(&net->plugin);
    wf_slabs_free(&net->kept_slabs);
    free(net->used.items);
    free(net->links);
    free(net);
}

static void close_plugin(struct wf_net *common)
{
    struct wf_plugin_net *net = (struct wf_plugin_net *)common;
    part(net);
    bool keeps_twin = !wf_plugin_end_twin(net, false);
    size_t kept = 0;
    for (size_t i = 0; i < net->used.count; i++) {
        if (wf_plugin_link_has_requests(net->used.items[i]))
            net->used.items[kept++] = net->used.items[i];
        else
            wf_plugin_link_destroy(net, net->used.items[i]);
    }
    net->used.count = kept;
    net->kept_slabs = net->porter.slabs;
    net->porter.slabs.count = 0;
    wf_porter_close(&net->porter);
    pthread_mutex_lock(&lives_lock);
    if (kept > 0 || keeps_twin) {
        net->next_closed = closed;
        closed = net;
    } else {
        destroy(net);
    }
    for (open_count--; open_count == 0 && (net = closed); destroy(net))
        closed = net->next_closed;
    pthread_mutex_unlock(&lives_lock);
}

static enum wf_cause open_plugin(const struct wf_net_request *request, bool wanted,
                                 struct wf_net **out, struct wf_error *err)
{
    static const struct wf_carrier carrier = { post,
                                               "look at firewalls and MTUs; " WF_PLUGIN_ADVICE };
    struct wf_plugin_net *net = calloc(1, sizeof *net);
    if (!net || !(net->links = calloc((size_t)request->ranks, sizeof(struct wf_plugin_link *)))) {
        free(net);
        return wf_fail_memory(err, "the table of connections");
    }
    net->dma_buf = -1;
    pthread_mutex_lock(&lives_lock);
    open_count++;
    pthread_mutex_unlock(&lives_lock);
    struct wf_signal_state signals;
    wf_foreign_enter(&signals);
    enum wf_cause cause = wf_plugin_find(&net->plugin, request, err);
    wf_foreign_leave(&signals);
    if (net->plugin.version) {
        net->porter.carrier = &carrier;
        snprintf(net->porter.net.name, sizeof net->porter.net.name, "plugin %.24s (v%d on %.20s)",
                 wf_plugin_name(&net->plugin), net->plugin.version % 100, net->plugin.nic_name);
        net->porter.net.label = wf_plugin_name(&net->plugin);
        *out = &net->porter.net;
        return WF_OK;
    }
    close_plugin(&net->porter.net);
    const char *name = request->settings->net;
    if (cause == WF_OK && wanted && strcasecmp(name, "plugin") != 0)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "see `weft info` for the choices",
                       "WEFT_NET or NCCL_NET is \"%s\", which names no network", name);
    return cause;
}

struct card {
    char network[32];
    uint64_t max_message_bytes;
};

/* Collective. A handle means something only to the same plugin. */
static enum wf_cause compare(struct wf_plugin_net *net, struct card *cards, struct wf_error *err)
{
    const struct wf_net_request *request = &net->porter.net.request;
    struct card mine = { .max_message_bytes = net->plugin.max_message_bytes };
    snprintf(mine.network, sizeof mine.network, "%s", wf_plugin_name(&net->plugin));
    struct wf_share share = { "comparing the plugins", &mine, cards, sizeof mine, -1, NULL };
    WF_TRY(wf_session_gather(request->session,
                             cards ? WF_OK : wf_fail_memory(err, "the table of plugins"), &share,
                             err));
    uint64_t bytes = WF_GIB;
    for (int rank = 0; cards && rank < request->ranks; rank++) {
        bytes = wf_min(bytes, wf_max(cards[rank].max_message_bytes, WF_KIB));
        if (memcmp(cards[rank].network, cards->network, sizeof mine.network) != 0)
            return wf_fail(err, WF_USAGE, WF_THIS_RANK, "give every rank the same NCCL_NET_PLUGIN",
                           "the plugin is %.31s on %s, but %.31s on %s", cards->network,
                           wf_net_rank_name(&net->porter.net, 0).text, cards[rank].network,
                           wf_net_rank_name(&net->porter.net, rank).text);
    }
    uint64_t parcel_bytes = wf_clamp(request->backlog_bytes / 32, 8 * WF_KIB, 256 * WF_KIB);
    net->porter.parcels.room_bytes = wf_min(bytes, parcel_bytes) / WF_KIB * WF_KIB;
    net->porter.twin_load_bytes = bytes / WF_KIB * WF_KIB;
    return WF_OK;
}

static enum wf_cause start(struct wf_net *common, struct wf_error *err)
{
    struct wf_plugin_net *net = (struct wf_plugin_net *)common;
    struct card *cards = calloc((size_t)common->request.ranks, sizeof *cards);
    enum wf_cause cause = compare(net, cards, err);
    free(cards);
    return cause == WF_OK ? wf_porter_start(&net->porter, err) : cause;
}

const struct wf_backend wf_plugin_backend = {
    .name = "a network plugin",
    .tended = true,
    .offloads = true,
    .calls_cuda = true,
    .open = open_plugin,
    .start = start,
    .close = close_plugin,
    .put = wf_porter_put,
    .lend = wf_porter_put,
    .flush = wf_porter_flush,
    .receive = receive,
    .is_sending = wf_porter_is_sending,
    .prepare_sleep = prepare_sleep,
    .hear = hear,
    .inspect = wf_porter_inspect,
    .twin = { .offer = wf_plugin_offer_twin,
              .distance = wf_plugin_distance,
              .attach = wf_plugin_attach_twin,
              .detach = wf_plugin_detach_twin,
              .lend = wf_porter_lend_twin },
};
