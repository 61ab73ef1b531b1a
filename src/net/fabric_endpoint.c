/* net/fabric_endpoint.c: opening libfabric's objects, and registering memory in each of its modes.
 */
#include "net/fabric_state.h"

#include <stdio.h>

#define INBOX_BYTES (WF_FABRIC_INBOXES * WF_FABRIC_PARCEL_BYTES)

enum wf_cause wf_fabric_check(const struct wf_fabric_net *net, const char *call, ssize_t code,
                              struct wf_error *err)
{
    if (code == 0)
        return WF_OK;
    const char *advice = code == -FI_ENOMEM   ? "check `ulimit -l`, which should be unlimited"
                         : code == -FI_EMFILE ? "raise `ulimit -n`"
                                              : WF_FABRIC_ADVICE;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, advice, "%s of libfabric's %s on %s failed: %s",
                   call, net->info->fabric_attr->prov_name, net->info->domain_attr->name,
                   net->library->strerror((int)-code));
}

#define CALL(function, ...) WF_TRY(wf_fabric_check(net, #function, function(__VA_ARGS__), err))

static bool has_mode(const struct wf_fabric_net *net, int mode)
{
    return net->info->domain_attr->mr_mode & mode;
}

/* A key that this side chooses is random, since to know it is the right to write. */
enum wf_cause wf_fabric_choose_key(const struct wf_fabric_net *net, uint64_t *key,
                                   struct wf_error *err)
{
    size_t key_bytes = net->info->domain_attr->mr_key_size;
    *key = 0;
    if (!has_mode(net, FI_MR_PROV_KEY))
        WF_TRY(wf_random_fill(key, wf_clamp(key_bytes, 1, sizeof *key), err));
    *key >>= 1;
    return WF_OK;
}

enum wf_cause wf_fabric_enable_region(struct wf_fabric_net *net, struct fid_mr *region,
                                      struct wf_error *err)
{
    if (has_mode(net, FI_MR_ENDPOINT)) {
        CALL(fi_mr_bind, region, &net->endpoint->fid, 0);
        CALL(fi_mr_enable, region);
    }
    return WF_OK;
}

struct wf_fabric_window wf_fabric_window_of(const struct wf_fabric_net *net, struct fid_mr *region,
                                            const char *base, uint64_t offset)
{
    return (struct wf_fabric_window){ fi_mr_key(region),
                                      has_mode(net, FI_MR_VIRT_ADDR) ? (uintptr_t)base : -offset };
}

static enum wf_cause register_memory(struct wf_fabric_net *net, void *base, size_t bytes,
                                     uint64_t access, struct fid_mr **out, struct wf_error *err)
{
    uint64_t key;
    WF_TRY(wf_fabric_choose_key(net, &key, err));
    CALL(fi_mr_reg, net->domain, base, bytes, access, 0, key, 0, out, NULL);
    return wf_fabric_enable_region(net, *out, err);
}

/* A provider that takes GPU memory may ask the driver about each buffer that has no region. */
enum wf_cause wf_fabric_register_local(struct wf_fabric_net *net, void *base, size_t bytes,
                                       struct fid_mr **out, struct wf_error *err)
{
    if (*out || !(has_mode(net, FI_MR_LOCAL) || net->takes_gpus))
        return WF_OK;
    uint64_t access = FI_SEND | FI_RECV | (net->info->caps & FI_RMA ? FI_WRITE : 0) |
                      (net->takes_gpus ? FI_READ : 0);
    return register_memory(net, base, bytes, access, out, err);
}

/* Only the part that is open to puts, so the provider refuses a write to any other. */
static enum wf_cause expose_segment(struct wf_fabric_net *net, const struct wf_net_request *request,
                                    struct wf_error *err)
{
    char *base = request->segment + request->first_offset;
    WF_TRY(register_memory(net, base, request->segment_bytes - request->first_offset,
                           FI_WRITE | FI_REMOTE_WRITE, &net->segment_mr, err));
    net->card.segment =
        wf_fabric_window_of(net, net->segment_mr, request->segment, request->first_offset);
    net->card.takes_writes = net->card.segment.key != FI_KEY_NOTAVAIL;
    return WF_OK;
}

static enum wf_cause open_queue(struct wf_fabric_net *net, struct wf_error *err)
{
    struct fi_cq_attr attributes = { .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD };
    if (fi_cq_open(net->domain, &attributes, &net->cq, NULL) == 0) {
        if (fi_control(&net->cq->fid, FI_GETWAIT, &net->wait_fd) != 0)
            net->wait_fd = -1;
        return WF_OK;
    }
    net->cq = NULL;
    attributes.wait_obj = FI_WAIT_NONE;
    CALL(fi_cq_open, net->domain, &attributes, &net->cq, NULL);
    return WF_OK;
}

/* A copy by the driver could wait for the kernel that waits for it. */
static enum wf_cause forbid_driver_calls(struct wf_fabric_net *net, struct wf_error *err)
{
    int code = fi_setopt(&net->endpoint->fid, FI_OPT_ENDPOINT, WF_FI_OPT_CUDA_API_PERMITTED,
                         &(bool){ false }, sizeof(bool));
    if (code == 0)
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   "on Slingshot, install GDRCopy; FI_LOG_LEVEL=warn says more, and "
                   "NCCL_NET_GDR_LEVEL=0 silences this",
                   "libfabric's %s on %s cannot reach GPU memory without calling CUDA: %s",
                   net->info->fabric_attr->prov_name, net->info->domain_attr->name,
                   net->library->strerror(-code));
}

enum wf_cause wf_fabric_open_endpoint(struct wf_fabric_net *net,
                                      const struct wf_net_request *request, struct wf_error *err)
{
    struct fi_av_attr peers = { .type = net->info->domain_attr->av_type,
                                .count = (size_t)request->ranks };
    WF_TRY(wf_fabric_check(net, "fi_fabric",
                           net->library->fabric(net->info->fabric_attr, &net->fabric, NULL), err));
    CALL(fi_domain, net->fabric, net->info, &net->domain, NULL);
    CALL(fi_av_open, net->domain, &peers, &net->av, NULL);
    WF_TRY(open_queue(net, err));
    CALL(fi_endpoint, net->domain, net->info, &net->endpoint, NULL);
    CALL(fi_ep_bind, net->endpoint, &net->av->fid, 0);
    CALL(fi_ep_bind, net->endpoint, &net->cq->fid, FI_TRANSMIT | FI_RECV);
    if (net->takes_gpus)
        WF_TRY(forbid_driver_calls(net, err));
    CALL(fi_enable, net->endpoint);
    CALL(fi_getname, &net->endpoint->fid, net->card.address, &(size_t){ sizeof net->card.address });
    snprintf(net->card.provider, sizeof net->card.provider, "%s",
             net->info->fabric_attr->prov_name);
    if (!(net->inbox_pages = wf_pages_create(INBOX_BYTES)))
        return wf_fail_memory(err, "the buffers for messages");
    WF_TRY(wf_fabric_register_local(net, net->inbox_pages, INBOX_BYTES, &net->inbox_mr, err));
    return net->info->caps & FI_RMA ? expose_segment(net, request, err) : WF_OK;
}

#define CLOSE(object) ((void)((object) && fi_close(&(object)->fid)), (object) = NULL)

void wf_fabric_close_region(struct fid_mr **region)
{
    if (*region && fi_close(&(*region)->fid) == 0)
        *region = NULL;
}

static void close_regions(struct wf_fabric_net *net)
{
    wf_fabric_close_region(&net->segment_mr);
    wf_fabric_close_region(&net->inbox_mr);
    wf_fabric_close_region(&net->sources_mr);
    wf_fabric_close_region(&net->targets_mr);
    for (int slab = 0; slab < WF_MAX_SLABS; slab++)
        wf_fabric_close_region(&net->slab_mrs[slab]);
}

/* Regions outlast the operations that use them. But providers differ in whether a region that is
 * bound to the endpoint has to be closed before it or after. */
void wf_fabric_close_endpoint(struct wf_fabric_net *net)
{
    if (net->info && has_mode(net, FI_MR_ENDPOINT))
        close_regions(net);
    CLOSE(net->endpoint);
    close_regions(net);
    CLOSE(net->cq);
    CLOSE(net->av);
    CLOSE(net->domain);
    CLOSE(net->fabric);
    if (net->info)
        net->library->freeinfo(net->info);
    wf_pages_destroy(net->inbox_pages, INBOX_BYTES);
    net->info = NULL;
    net->inbox_pages = NULL;
    net->segment_mr = net->inbox_mr = NULL;
    net->wait_fd = -1;
}
