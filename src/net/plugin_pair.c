/* net/plugin_pair.c: making, using and closing a plugin's two connections with one peer. */
#include <string.h>

#include "base/clock.h"
#include "net/plugin_state.h"

bool wf_plugin_pair_fail(struct wf_plugin_net *net, struct wf_plugin_pair *pair,
                         const struct wf_error *why)
{
    pair->failed = true;
    wf_porter_fail(&net->porter, pair->peer, why);
    return false;
}

bool wf_plugin_pair_check(struct wf_plugin_net *net, struct wf_plugin_pair *pair, const char *call,
                          int result)
{
    struct wf_error why;
    return wf_plugin_check(&net->plugin, call, result, &why) == WF_OK ||
           wf_plugin_pair_fail(net, pair, &why);
}

void wf_plugin_pair_open(struct wf_plugin_net *net, struct wf_plugin_pair *pair, int peer,
                         bool is_chute)
{
    struct wf_plugin_invitation invitation = { .is_chute = is_chute };
    struct wf_error why;
    void *listener = NULL;
    pair->peer = peer;
    net->porter.moved_ns = wf_now_ns();
    if (!wf_plugin_pair_check(net, pair, "listen",
                              wf_plugin_listen(&net->plugin, invitation.handle, &listener)))
        return;
    pair->listener = listener;
    if (peer == net->porter.net.request.rank)
        wf_plugin_pair_hear(pair, &invitation);
    else if (wf_net_tell(&net->porter.net, peer, &invitation, sizeof invitation, &why) != WF_OK)
        wf_plugin_pair_fail(net, pair, &why);
}

void wf_plugin_pair_hear(struct wf_plugin_pair *pair, const struct wf_plugin_invitation *invitation)
{
    if (!pair->has_handle)
        memcpy(pair->handle, invitation->handle, sizeof pair->handle);
    pair->has_handle = true;
}

bool wf_plugin_pair_connect(struct wf_plugin_net *net, struct wf_plugin_pair *pair)
{
    void *sender = NULL, *receiver = NULL, *unused = NULL;
    if (!pair->sender && pair->has_handle &&
        wf_plugin_pair_check(net, pair, "connect",
                             wf_plugin_connect(&net->plugin, pair->handle, &sender)))
        pair->sender = sender;
    if (!pair->receiver && !pair->failed &&
        wf_plugin_pair_check(net, pair, "accept",
                             net->plugin.middle->accept(pair->listener, &receiver, &unused)))
        pair->receiver = receiver;
    return sender || receiver;
}

bool wf_plugin_pair_is_done(struct wf_plugin_net *net, struct wf_plugin_pair *pair, void *request,
                            int *bytes)
{
    int done = 0;
    return !pair->failed &&
           wf_plugin_pair_check(net, pair, "test", net->plugin.end->test(request, &done, bytes)) &&
           done;
}

bool wf_plugin_pair_send(struct wf_plugin_net *net, struct wf_plugin_pair *pair,
                         struct wf_plugin_ring *sends, void *data, size_t bytes, void *region,
                         struct wf_load *load)
{
    void *request;
    if (sends->posted - sends->done == WF_LINK_DEPTH ||
        !wf_plugin_pair_check(
            net, pair, "isend",
            wf_plugin_send(&net->plugin, pair->sender, data, bytes, region, &request)) ||
        !request)
        return false;
    sends->requests[sends->posted++ % WF_LINK_DEPTH] = (struct wf_plugin_request){ request, load };
    return true;
}

bool wf_plugin_pair_end_sends(struct wf_plugin_net *net, struct wf_plugin_pair *pair,
                              struct wf_plugin_ring *sends)
{
    bool moved = false;
    for (int bytes; sends->done < sends->posted; sends->done++, moved = true) {
        const struct wf_plugin_request *send = &sends->requests[sends->done % WF_LINK_DEPTH];
        if (!wf_plugin_pair_is_done(net, pair, send->handle, &bytes))
            break;
        if (send->load)
            wf_porter_carried(&net->porter, send->load);
    }
    return moved;
}

void wf_plugin_deregister(const struct wf_plugin_net *net, void *connection,
                          struct wf_plugin_region *region)
{
    if (region->exists)
        net->plugin.middle->deregister_memory(connection, region->handle);
    region->exists = false;
}

void wf_plugin_pair_close(const struct wf_plugin_net *net, const struct wf_plugin_pair *pair)
{
    if (pair->sender)
        net->plugin.end->close_sender(pair->sender);
    if (pair->receiver)
        net->plugin.end->close_receiver(pair->receiver);
    if (pair->listener)
        net->plugin.end->close_listener(pair->listener);
    wf_plugin_check(&net->plugin, "close", 0, NULL); /* Its warnings explain no later failure. */
}
