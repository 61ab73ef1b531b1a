/* net/twin.c: what the back ends have in common for GPUDirect RDMA. */
#include <stdio.h>

#include "net/life.h"

bool wf_net_takes_twin(const struct wf_net *net)
{
    return net->backend->twin.attach != NULL;
}

enum wf_cause wf_net_offer_twin(const struct wf_net *net, struct wf_error *err)
{
    if (!wf_net_takes_twin(net))
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, NULL, "%s cannot reach a GPU's memory",
                       net->name);
    return net->backend->twin.offer ? net->backend->twin.offer(net, err) : WF_OK;
}

bool wf_net_is_rdma(const struct wf_net *net)
{
    return net->is_rdma;
}

enum wf_distance wf_net_distance(const struct wf_net *net, const char *gpu)
{
    return net->backend->twin.distance(net, gpu);
}

enum wf_cause wf_net_attach_twin(struct wf_net *net, const struct wf_twin *twin,
                                 struct wf_error *err)
{
    wf_net_enter(net);
    enum wf_cause cause = net->backend->twin.attach(net, twin, err);
    wf_net_leave(net, true);
    return cause;
}

void wf_net_detach_twin(struct wf_net *net)
{
    wf_net_enter(net);
    if (wf_net_takes_twin(net))
        net->backend->twin.detach(net);
    wf_net_leave(net, true);
}

enum wf_cause wf_net_share_twin(struct wf_net *net, struct wf_error *err)
{
    return net->backend->twin.share ? net->backend->twin.share(net, err) : WF_OK;
}

void wf_net_lend_twin(struct wf_net *net, int peer, uint64_t offset, uint64_t from, size_t bytes)
{
    wf_net_enter(net);
    net->backend->twin.lend(net, peer, offset, from, bytes);
    wf_net_leave(net, true);
}

/* A plain registration of a GPU's addresses works where nvidia_peermem is loaded. */
enum wf_cause wf_twin_register(const struct wf_net *net, const char *adapter, int *dma_buf,
                               wf_twin_enroller *enroll, void *context, struct wf_error *err)
{
    struct wf_error why;
    char refusal[256] = "";
    if (*dma_buf >= 0 && enroll(context, *dma_buf, &why) != WF_OK) {
        snprintf(refusal, sizeof refusal, ", nor as a DMA-BUF (%.200s)", why.what);
        *dma_buf = -1;
    }
    if (*dma_buf < 0 && enroll(context, -1, &why) != WF_OK)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                       "load nvidia_peermem, or use the open driver with Linux 5.12 and rdma-core "
                       "34 or later; `nvidia-smi -q -d MEMORY` shows whether BAR1 is full",
                       "%s cannot register GPU memory through nvidia_peermem (%.200s)%s", adapter,
                       why.what, refusal);
    wf_log(WF_LOG_INFO, net->request.rank, "%s has registered GPU memory through %s", adapter,
           *dma_buf < 0 ? "nvidia_peermem" : "DMA-BUF");
    return WF_OK;
}
