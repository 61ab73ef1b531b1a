/* net/plugin_chute.c: the pieces of twins that a plugin carries to and from one peer. */
#include "net/plugin_state.h"

struct wf_plugin_chute *wf_plugin_chute(struct wf_plugin_net *net, struct wf_plugin_chute **chute,
                                        int peer)
{
    struct wf_error why;
    if (*chute)
        return *chute;
    if ((*chute = calloc(1, sizeof **chute))) {
        wf_plugin_pair_open(net, &(*chute)->pair, peer, true);
    } else {
        wf_fail_memory(&why, "the state of a connection");
        wf_porter_fail(&net->porter, peer, &why);
    }
    return *chute;
}

enum wf_cause wf_plugin_register_twin(const struct wf_plugin_net *net, void *connection,
                                      int dma_buf, struct wf_plugin_region *out,
                                      struct wf_error *err)
{
    const struct wf_plugin_middle *calls = net->plugin.middle;
    char *base = net->porter.twin.base;
    size_t bytes = net->porter.net.request.segment_bytes;
    if (dma_buf < 0 && !(net->plugin.pointer_kinds & WF_PLUGIN_GPU_MEMORY))
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, NULL, "the plugin does not offer that");
    int result =
        dma_buf < 0
            ? calls->register_memory(connection, base, bytes, WF_PLUGIN_GPU_MEMORY, &out->handle)
            : calls->register_dma_buf(connection, base, bytes, WF_PLUGIN_GPU_MEMORY, 0, dma_buf,
                                      &out->handle);
    out->exists = result == 0;
    return wf_plugin_check(&net->plugin, dma_buf < 0 ? "regMr" : "regMrDmaBuf", result, err);
}

static bool is_ready(struct wf_plugin_net *net, struct wf_plugin_chute *chute, void *connection,
                     struct wf_plugin_region *region)
{
    struct wf_error why;
    return connection && !chute->pair.failed &&
           (region->exists ||
            wf_plugin_register_twin(net, connection, net->dma_buf, region, &why) == WF_OK ||
            wf_plugin_pair_fail(net, &chute->pair, &why));
}

static bool start_intake(struct wf_plugin_net *net, struct wf_plugin_chute *chute,
                         struct wf_load *load)
{
    struct wf_plugin_ring *ring = &chute->intakes;
    void *request;
    if (ring->posted - ring->done == WF_LINK_DEPTH)
        return false;
    int result =
        wf_plugin_receive(&net->plugin, chute->pair.receiver, net->porter.twin.base + load->begin,
                          load->bytes, chute->receiver_region.handle, &request);
    if (!wf_plugin_pair_check(net, &chute->pair, "irecv", result) || !request)
        return false;
    ring->requests[ring->posted++ % WF_LINK_DEPTH] = (struct wf_plugin_request){ request, load };
    return true;
}

bool wf_plugin_chute_post(struct wf_plugin_net *net, struct wf_plugin_chute *chute,
                          struct wf_load *load)
{
    struct wf_plugin_pair *pair = &chute->pair;
    if (load->kind == WF_INTAKE)
        return is_ready(net, chute, pair->receiver, &chute->receiver_region) &&
               start_intake(net, chute, load);
    return is_ready(net, chute, pair->sender, &chute->sender_region) &&
           wf_plugin_pair_send(net, pair, &chute->sends, load->data, load->bytes,
                               chute->sender_region.handle, load);
}

/* After a receive of `bytes`. A plugin may flush at once, and give no request. */
static void start_flush(struct wf_plugin_net *net, struct wf_plugin_chute *chute,
                        struct wf_plugin_request *intake, int bytes)
{
    void *data = net->porter.twin.base + intake->load->begin, *request = NULL;
    struct wf_error why;
    intake->handle = NULL;
    if ((size_t)bytes != intake->load->bytes) {
        wf_fail(&why, WF_REMOTE, chute->pair.peer, WF_PLUGIN_ADVICE,
                "%s delivered %d bytes of %zu to the GPU", net->porter.net.name, bytes,
                intake->load->bytes);
        wf_plugin_pair_fail(net, &chute->pair, &why);
    } else if (net->porter.twin.needs_flush &&
               wf_plugin_pair_check(net, &chute->pair, "iflush",
                                    net->plugin.end->flush(chute->pair.receiver, 1, &data, &bytes,
                                                           &chute->receiver_region.handle,
                                                           &request))) {
        intake->handle = request;
    }
}

static bool advance_intakes(struct wf_plugin_net *net, struct wf_plugin_chute *chute)
{
    struct wf_plugin_ring *ring = &chute->intakes;
    bool moved = false;
    int bytes = 0;
    for (; chute->received < ring->posted; chute->received++, moved = true) {
        struct wf_plugin_request *intake = &ring->requests[chute->received % WF_LINK_DEPTH];
        if (!wf_plugin_pair_is_done(net, &chute->pair, intake->handle, &bytes))
            break;
        start_flush(net, chute, intake, bytes);
    }
    for (; ring->done < chute->received; ring->done++, moved = true) {
        const struct wf_plugin_request *intake = &ring->requests[ring->done % WF_LINK_DEPTH];
        if (intake->handle && !wf_plugin_pair_is_done(net, &chute->pair, intake->handle, &bytes))
            break;
        wf_porter_carried(&net->porter, intake->load);
    }
    return moved;
}

bool wf_plugin_chute_advance(struct wf_plugin_net *net, struct wf_plugin_chute *chute)
{
    if (chute->pair.failed)
        return false;
    bool moved = wf_plugin_pair_connect(net, &chute->pair);
    moved |= advance_intakes(net, chute);
    return wf_plugin_pair_end_sends(net, &chute->pair, &chute->sends) || moved;
}

bool wf_plugin_chute_end(struct wf_plugin_net *net, struct wf_plugin_chute **chute, bool forced)
{
    struct wf_plugin_chute *it = *chute;
    if (!it)
        return true;
    if (!forced && (it->sends.done < it->sends.posted || it->intakes.done < it->intakes.posted))
        return false;
    wf_plugin_deregister(net, it->pair.sender, &it->sender_region);
    wf_plugin_deregister(net, it->pair.receiver, &it->receiver_region);
    wf_plugin_pair_close(net, &it->pair);
    free(it);
    *chute = NULL;
    return true;
}
