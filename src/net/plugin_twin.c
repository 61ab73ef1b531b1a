/* net/plugin_twin.c: giving a plugin a GPU's memory, and taking it back. */
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/plugin_state.h"

enum wf_cause wf_plugin_offer_twin(const struct wf_net *common, struct wf_error *err)
{
    const struct wf_plugin *plugin = &((const struct wf_plugin_net *)common)->plugin;
    if (plugin->pointer_kinds & (WF_PLUGIN_GPU_MEMORY | WF_PLUGIN_DMA_BUF) && plugin->end->flush)
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   "NCCL_DEBUG=INFO shows what the plugin says; on InfiniBand or RoCE, NCCL_NET=IB "
                   "does without it; NCCL_NET_GDR_LEVEL=0 silences this",
                   "%s takes no GPU memory", common->name);
}

enum wf_distance wf_plugin_distance(const struct wf_net *common, const char *gpu)
{
    const struct wf_plugin *plugin = &((const struct wf_plugin_net *)common)->plugin;
    return wf_distance_between(common->request.settings->system_root, gpu, plugin->nic_pci_name);
}

static enum wf_cause enroll(void *context, int dma_buf, struct wf_error *err)
{
    struct wf_plugin_net *net = context;
    struct wf_plugin_chute *loop = net->loop;
    WF_TRY(wf_plugin_register_twin(net, loop->pair.sender, dma_buf, &loop->sender_region, err));
    enum wf_cause cause =
        wf_plugin_register_twin(net, loop->pair.receiver, dma_buf, &loop->receiver_region, err);
    if (cause != WF_OK)
        wf_plugin_deregister(net, loop->pair.sender, &loop->sender_region);
    return cause;
}

/* Each connection registers the twin for itself, so the descriptor is needed for as long. */
enum wf_cause wf_plugin_attach_twin(struct wf_net *common, const struct wf_twin *twin,
                                    struct wf_error *err)
{
    struct wf_plugin_net *net = (struct wf_plugin_net *)common;
    int dma_buf = net->plugin.pointer_kinds & WF_PLUGIN_DMA_BUF ? twin->dma_buf : -1;
    uint64_t since_ns = wf_now_ns();
    WF_TRY(wf_porter_take_twin(&net->porter, twin, err));
    net->porter.twin.needs_flush |= net->plugin.needs_flush;
    const struct wf_plugin_chute *loop = wf_plugin_chute(net, &net->loop, common->request.rank);
    while (!loop || !loop->pair.sender || !loop->pair.receiver)
        WF_TRY(wf_porter_await_loop(&net->porter, since_ns, err));
    WF_TRY(wf_twin_register(common, common->name, &dma_buf, enroll, net, err));
    if (dma_buf >= 0 && (net->dma_buf = fcntl(dma_buf, F_DUPFD_CLOEXEC, 0)) < 0)
        return wf_fail_errno(err, "cannot keep the DMA-BUF of the GPU's memory");
    return wf_porter_test_twin(&net->porter, err);
}

bool wf_plugin_end_twin(struct wf_plugin_net *net, bool forced)
{
    bool ended = wf_plugin_chute_end(net, &net->loop, forced);
    for (size_t i = 0; i < net->used.count; i++)
        ended &= wf_plugin_chute_end(net, &net->used.items[i]->chute, forced);
    if (net->dma_buf >= 0)
        close(net->dma_buf);
    net->dma_buf = -1;
    if (ended)
        wf_porter_drop_twin(&net->porter);
    return ended;
}

void wf_plugin_detach_twin(struct wf_net *common)
{
    wf_plugin_end_twin((struct wf_plugin_net *)common, false);
}
