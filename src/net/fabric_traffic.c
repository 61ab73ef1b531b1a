/* net/fabric_traffic.c: posting loads to libfabric, and reading its completions. */
#include "base/clock.h"
#include "net/fabric_state.h"

#define COMPLETIONS 32                 /* read at once */
#define LONGEST_SLEEP_NS (100 * WF_MS) /* in case a provider's descriptor misses some event */

static const struct {
    const char *call, *noun;
} names[] = {
    [WF_PARCEL] = { "fi_sendmsg", "message" },
    [WF_WRITE] = { "fi_writemsg", "write" },
    [WF_INTAKE] = { "fi_readmsg", "flush of the GPU's memory" },
};

static void *descriptor_of(struct fid_mr *mr)
{
    return mr ? fi_mr_desc(mr) : NULL;
}

/* The rank whose endpoint it goes to. */
static int target_of(const struct wf_fabric_net *net, const struct wf_load *load)
{
    return load->kind == WF_INTAKE ? net->porter.net.request.rank : load->peer;
}

static enum wf_cause prepare(struct wf_fabric_net *net, const struct wf_load *load,
                             struct wf_error *err)
{
    int target = target_of(net, load);
    fi_addr_t *address = &net->addresses[target];
    if (*address == FI_ADDR_NOTAVAIL) {
        int count = fi_av_insert(net->av, net->cards[target].address, 1, address, 0, NULL);
        if (count != 1)
            return wf_fabric_check(net, "fi_av_insert", count < 0 ? count : -FI_EADDRNOTAVAIL, err);
    }
    if (load->slab == WF_IN_SEGMENT || load->slab == WF_IN_TWIN)
        return WF_OK;
    const struct wf_slab *slab = &net->porter.slabs.items[load->slab];
    return wf_fabric_register_local(net, slab->base, slab->bytes, &net->slab_mrs[load->slab], err);
}

static struct fid_mr *region_of(const struct wf_fabric_net *net, const struct wf_load *load)
{
    return load->slab == WF_IN_SEGMENT ? net->segment_mr
           : load->slab == WF_IN_TWIN  ? net->sources_mr
                                       : net->slab_mrs[load->slab];
}

static struct wf_fabric_window window_for(const struct wf_fabric_net *net,
                                          const struct wf_load *load)
{
    if (target_of(net, load) == net->porter.net.request.rank)
        return net->twin;
    return load->slab == WF_IN_TWIN ? net->twins[load->peer] : net->cards[load->peer].segment;
}

/* An intake reads the last word that was written. On PCIe that cannot pass the NIC's writes. */
static ssize_t launch(struct wf_fabric_net *net, struct wf_load *load)
{
    static_assert(sizeof load->carriers_own >= sizeof(struct fi_context2), "a load is a context");
    bool reads = load->kind == WF_INTAKE;
    fi_addr_t address = net->addresses[target_of(net, load)];
    struct iovec here = { load->data, reads ? sizeof(uint64_t) : load->bytes };
    void *descriptor = descriptor_of(region_of(net, load));
    if (load->kind == WF_PARCEL)
        return fi_sendmsg(net->endpoint,
                          &(struct fi_msg){ &here, &descriptor, 1, address, load, 0 },
                          FI_COMPLETION);
    struct wf_fabric_window window = window_for(net, load);
    uint64_t offset = reads ? (load->end - 1) / sizeof(uint64_t) * sizeof(uint64_t) : load->begin;
    struct fi_rma_iov there = { window.shift + offset, here.iov_len, window.key };
    struct fi_msg_rma message = { &here, &descriptor, 1, address, &there, 1, load, 0 };
    return reads ? fi_readmsg(net->endpoint, &message, FI_COMPLETION)
                 : fi_writemsg(net->endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

bool wf_fabric_post(struct wf_porter *porter, struct wf_load *load)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)porter;
    struct wf_error why;
    if (prepare(net, load, &why) == WF_OK) {
        ssize_t code = launch(net, load);
        net->refused |= code == -FI_EAGAIN;
        if (code == 0 || code == -FI_EAGAIN)
            return code == 0;
        wf_fabric_check(net, names[load->kind].call, code, &why);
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

ssize_t wf_fabric_post_inboxes(struct wf_fabric_net *net)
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
                names[load->kind].noun, net->porter.net.name,
                net->library->strerror(abs(entry->err)), detail ? detail : room);
        wf_porter_fail(&net->porter, load->peer, &why);
    }
    complete(net, entry->op_context, 0);
    return true;
}

bool wf_fabric_receive(struct wf_net *common)
{
    struct wf_fabric_net *net = (struct wf_fabric_net *)common;
    struct fi_cq_msg_entry entries[COMPLETIONS];
    ssize_t count = fi_cq_read(net->cq, entries, COMPLETIONS);
    for (ssize_t i = 0; i < count; i++)
        complete(net, entries[i].op_context, entries[i].len);
    bool moved = count > 0 || (count == -FI_EAVAIL && read_failure(net));
    if (count < 0 && count != -FI_EAVAIL && count != -FI_EAGAIN && count != -FI_EINTR)
        fail_all(net, "fi_cq_read", count);
    ssize_t code = wf_fabric_post_inboxes(net);
    if (code != 0)
        fail_all(net, "fi_recv", code);
    return moved;
}

uint64_t wf_fabric_prepare_sleep(struct wf_net *common)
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
