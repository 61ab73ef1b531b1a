/* net/fabric_twin.c: registering a GPU's memory with libfabric. */
#include "net/fabric_state.h"
#include "node/device.h"

enum wf_cause wf_fabric_offer_twin(const struct wf_net *common, struct wf_error *err)
{
    const struct wf_fabric_net *net = (const struct wf_fabric_net *)common;
    assert(common->request.wants_twin);
    if (!net->takes_gpus) {
        *err = net->gpu_refusal;
        return err->cause;
    }
    if (net->porter.writes.room_bytes == 0)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "NCCL_NET_GDR_LEVEL=0 silences this",
                       "libfabric has no remote writes on some other rank");
    return WF_OK;
}

enum wf_distance wf_fabric_distance(const struct wf_net *common, const char *gpu)
{
    const struct wf_fabric_net *net = (const struct wf_fabric_net *)common;
    return wf_distance_between(common->request.settings->system_root, gpu, net->pci_name);
}

static enum wf_cause enroll(struct wf_fabric_net *net, int dma_buf, uint64_t begin, uint64_t end,
                            uint64_t access, struct fid_mr **out, struct wf_error *err)
{
    char *base = net->porter.twin.base;
    struct iovec addresses = { base + begin, end - begin };
    struct wf_fi_dma_buf file = { dma_buf, begin, end - begin, base };
    struct wf_fi_mr_attr attributes = {
        .known = { .mr_iov = dma_buf < 0 ? &addresses : (const void *)&file,
                   .iov_count = 1,
                   .access = access,
                   .iface = FI_HMEM_CUDA },
    };
    struct fid_mr *region;
    attributes.known.device.cuda = net->porter.net.request.gpu->ordinal;
    WF_TRY(wf_fabric_choose_key(net, &attributes.known.requested_key, err));
    int code =
        fi_mr_regattr(net->domain, &attributes.known, dma_buf < 0 ? 0 : WF_FI_MR_DMABUF, &region);
    WF_TRY(wf_fabric_check(net, "fi_mr_regattr", code, err));
    *out = region;
    return wf_fabric_enable_region(net, region, err);
}

static void withdraw_all(struct wf_fabric_net *net)
{
    wf_fabric_close_region(&net->sources_mr);
    wf_fabric_close_region(&net->targets_mr);
}

/* Peers can write only to the targets. */
static enum wf_cause enroll_all(void *context, int dma_buf, struct wf_error *err)
{
    struct wf_fabric_net *net = context;
    const struct wf_twin *twin = &net->porter.twin;
    enum wf_cause cause =
        enroll(net, dma_buf, twin->sources_at, twin->targets_at, FI_WRITE, &net->sources_mr, err);
    if (cause == WF_OK)
        cause = enroll(net, dma_buf, twin->targets_at, net->porter.net.request.segment_bytes,
                       FI_REMOTE_WRITE | FI_REMOTE_READ, &net->targets_mr, err);
    if (cause != WF_OK)
        withdraw_all(net);
    return cause;
}

enum wf_cause wf_fabric_attach_twin(struct wf_net *common, const struct wf_twin *twin,
                                    struct wf_error *err)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)common;
    int dma_buf = net->library->version() >= WF_FI_DMA_BUF_API ? twin->dma_buf : -1;
    if (!(net->twins = calloc((size_t)common->request.ranks, sizeof *net->twins)))
        return wf_fail_memory(err, "the keys of the peers' GPUs");
    WF_TRY(wf_porter_take_twin(&net->porter, twin, err));
    WF_TRY(wf_twin_register(common, common->name, &dma_buf, enroll_all, net, err));
    net->twin = wf_fabric_window_of(net, net->targets_mr, twin->base, twin->targets_at);
    return wf_porter_test_twin(&net->porter, err);
}

/* A test that has not ended keeps the memory until the endpoint is closed. */
void wf_fabric_detach_twin(struct wf_net *common)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)common;
    if (!net->porter.loop_is_busy)
        withdraw_all(net);
    if (!net->sources_mr && !net->targets_mr)
        wf_porter_drop_twin(&net->porter);
}

enum wf_cause wf_fabric_share_twin(struct wf_net *common, struct wf_error *err)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)common;
    struct wf_share share = {
        "sharing the keys of GPU memory", &net->twin, net->twins, sizeof net->twin, -1, NULL
    };
    return wf_session_gather(common->request.session, WF_OK, &share, err);
}
