/* net/fabric_find.c: loading libfabric, and choosing a provider and a NIC. */
#include "net/fabric_state.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "net/nics.h"
#include "node/interface.h"

#define OLDEST_API FI_VERSION(1, 9)
#define WRITE_API FI_VERSION(1, 18) /* from which EFA's writes are the NIC's own */
#define QUEUE_LENGTH 256
#define WRITES (FI_RMA | FI_WRITE | FI_REMOTE_WRITE)
#define GPU_WRITES (WRITES | FI_HMEM | FI_READ | FI_REMOTE_READ)

/* Each release adds to the end of its structures, and only libfabric allocates them. */
static enum wf_cause load(const struct wf_libfabric **out, uint32_t *api, struct wf_error *err)
{
    static struct wf_libfabric library; /* guarded by wf_foreign_enter, until it is whole */
    void *handle =
        library.version ? NULL : dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (handle) {
        *(void **)&library.getinfo = dlsym(handle, "fi_getinfo");
        *(void **)&library.dupinfo = dlsym(handle, "fi_dupinfo");
        *(void **)&library.freeinfo = dlsym(handle, "fi_freeinfo");
        *(void **)&library.fabric = dlsym(handle, "fi_fabric");
        *(void **)&library.strerror = dlsym(handle, "fi_strerror");
        if (library.getinfo && library.dupinfo && library.freeinfo && library.fabric &&
            library.strerror)
            *(void **)&library.version = dlsym(handle, "fi_version");
    }
    if (!library.version)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                       "install it, or add its folder (/opt/amazon/efa/lib on AWS) to "
                       "LD_LIBRARY_PATH",
                       "cannot load libfabric: %s", handle ? "it lacks a function" : dlerror());
    uint32_t version = library.version();
    if (version < OLDEST_API)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "install 1.9 or later",
                       "libfabric is release %u.%u", FI_MAJOR(version), FI_MINOR(version));
    *out = &library;
    *api = (uint32_t)wf_min(version, WRITE_API);
    return WF_OK;
}

static int ask(const struct wf_libfabric *library, uint32_t api, const char *provider,
               uint64_t caps, struct fi_info **offers)
{
    struct fi_info *hints = library->dupinfo(NULL);
    if (!hints)
        return -FI_ENOMEM;
    hints->caps = FI_MSG | FI_REMOTE_COMM | FI_SEND | FI_RECV | caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = caps & FI_RMA ? FI_DELIVERY_COMPLETE : 0;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | FI_MR_HMEM;
    hints->fabric_attr->prov_name = (char *)provider;
    int code = library->getinfo(api, NULL, NULL, 0, hints, offers);
    hints->fabric_attr->prov_name = NULL;
    library->freeinfo(hints);
    return code;
}

static bool is_provider(const struct fi_info *info, const char *core)
{
    const char *name = info->fabric_attr->prov_name;
    return strcspn(name, ";") == strlen(core) && strncmp(name, core, strlen(core)) == 0;
}

static bool uses_sockets(const struct fi_info *info)
{
    return is_provider(info, "tcp") || is_provider(info, "net") || is_provider(info, "udp") ||
           is_provider(info, "sockets");
}

static bool is_at(const struct fi_info *info, const union wf_socket_address *wanted)
{
    union wf_socket_address it = { 0 };
    if (info->src_addr)
        memcpy(&it, info->src_addr, wf_min(info->src_addrlen, sizeof it));
    if (it.any.sa_family != wanted->any.sa_family)
        return false;
    return it.any.sa_family == AF_INET
               ? it.v4.sin_addr.s_addr == wanted->v4.sin_addr.s_addr
               : IN6_ARE_ADDR_EQUAL(&it.v6.sin6_addr, &wanted->v6.sin6_addr);
}

/* A provider on sockets takes the interface that the control connections prefer. */
static enum wf_cause choose_interface(struct fi_info *offers, const struct wf_settings *settings,
                                      struct fi_info **out, struct wf_error *err)
{
    struct wf_network_choice choice;
    struct wf_interface interfaces[WF_MAX_ADDRESSES];
    int count;
    WF_TRY(wf_network_choice_read(settings, &choice, err));
    WF_TRY(wf_interfaces_list(interfaces, &count, choice.names, choice.family, err));
    for (int i = 0; i < count; i++)
        for (*out = offers; *out; *out = (*out)->next)
            if (uses_sockets(*out) && is_at(*out, &interfaces[i].socket))
                return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   "make NCCL_SOCKET_IFNAME and FI_TCP_IFACE agree with `fi_info`",
                   "libfabric's provider %s does not offer the interface %s at %s",
                   offers->fabric_attr->prov_name, interfaces->name, interfaces->address);
}

static bool is_listed(struct fi_info *const *nics, int count, const struct fi_info *info)
{
    for (int i = 0; i < count; i++)
        if (!strcmp(nics[i]->domain_attr->name, info->domain_attr->name))
            return true;
    return false;
}

static void name_pci(const struct fi_info *info, char name[WF_PCI_NAME_BYTES])
{
    const struct fi_bus_attr *bus = info->nic ? info->nic->bus_attr : NULL;
    if (bus && bus->bus_type == FI_BUS_PCI)
        snprintf(name, WF_PCI_NAME_BYTES, "%04x:%02x:%02x.%x", bus->attr.pci.domain_id,
                 bus->attr.pci.bus_id, bus->attr.pci.device_id, bus->attr.pci.function_id);
}

/* Among those of the first provider. */
static struct fi_info *choose_nic(struct fi_info *offers, const struct wf_net_request *request)
{
    struct fi_info *first = offers, *infos[WF_MAX_NICS];
    struct wf_nics nics = { 0 };
    while (first && !strcmp(first->fabric_attr->name, "efa-direct")) /* It has no flow control. */
        first = first->next;
    infos[0] = first = first ? first : offers;
    for (struct fi_info *it = first; it && nics.count < WF_MAX_NICS; it = it->next) {
        if (strcmp(it->fabric_attr->prov_name, first->fabric_attr->prov_name) != 0 ||
            strcmp(it->fabric_attr->name, first->fabric_attr->name) != 0 ||
            it->addr_format != first->addr_format || is_listed(infos, nics.count, it))
            continue;
        name_pci(it, nics.pci_names[nics.count]);
        infos[nics.count++] = it;
    }
    return infos[wf_nics_choose(&nics, request)];
}

static enum wf_cause copy_offer(const struct wf_libfabric *library, const struct fi_info *offer,
                                struct fi_info **out, struct wf_error *err)
{
    struct fi_info *info = library->dupinfo(offer);
    if (!info)
        return wf_fail_memory(err, "the description of a NIC");
    /* The defaults cost some providers tens of megabytes. */
    info->tx_attr->size = wf_min(info->tx_attr->size, QUEUE_LENGTH);
    info->rx_attr->size = wf_min(info->rx_attr->size, QUEUE_LENGTH);
    *out = info;
    return WF_OK;
}

enum wf_cause wf_fabric_find(struct wf_fabric_net *net, const struct wf_net_request *request,
                             const char *provider, struct wf_error *err)
{
    uint32_t api = 0;
    WF_TRY(load(&net->library, &api, err));
    struct fi_info *offers, *chosen = NULL;
    int code = ask(net->library, api, provider, WRITES, &offers);
    if (code == -FI_ENODATA)
        code = ask(net->library, api, provider, 0, &offers);
    if (code != 0)
        return wf_fail(
            err, WF_SYSTEM, WF_THIS_RANK,
            "compare FI_PROVIDER with `fi_info -t FI_EP_RDM`; FI_LOG_LEVEL=info says more",
            "libfabric has no %s%sprovider of reliable messages between hosts: %s",
            provider ? provider : "", provider ? " " : "", net->library->strerror(-code));
    enum wf_cause cause = WF_OK;
    if (uses_sockets(offers))
        cause = choose_interface(offers, request->settings, &chosen, err);
    else
        chosen = choose_nic(offers, request);
    if (cause == WF_OK && (cause = copy_offer(net->library, chosen, &net->info, err)) == WF_OK) {
        name_pci(net->info, net->pci_name);
        net->porter.net.is_rdma = !uses_sockets(net->info);
    }
    net->library->freeinfo(offers);
    return cause;
}

static bool is_same_nic(const struct fi_info *a, const struct fi_info *b)
{
    return !strcmp(a->fabric_attr->prov_name, b->fabric_attr->prov_name) &&
           !strcmp(a->fabric_attr->name, b->fabric_attr->name) &&
           !strcmp(a->domain_attr->name, b->domain_attr->name) &&
           a->addr_format == b->addr_format && a->src_addrlen == b->src_addrlen &&
           (a->src_addrlen == 0 || !memcmp(a->src_addr, b->src_addr, a->src_addrlen));
}

enum wf_cause wf_fabric_find_for_gpus(const struct wf_fabric_net *net, struct fi_info **out,
                                      struct wf_error *err)
{
    const char *provider = net->info->fabric_attr->prov_name;
    uint32_t version = net->library->version();
    struct fi_info *offers = NULL, *it;
    if (version < WF_FI_GPU_API)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                       "install 1.18 or later; NCCL_NET_GDR_LEVEL=0 silences this",
                       "libfabric is release %u.%u", FI_MAJOR(version), FI_MINOR(version));
    uint32_t api = (uint32_t)wf_min(version, WF_FI_DMA_BUF_API);
    if (uses_sockets(net->info) || ask(net->library, api, provider, GPU_WRITES, &offers) != 0)
        offers = NULL;
    for (it = offers; it && !is_same_nic(it, net->info);)
        it = it->next;
    enum wf_cause cause =
        it ? copy_offer(net->library, it, out, err)
           : wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                     "`fi_info -c FI_HMEM` should list it, which takes a libfabric that was built "
                     "with CUDA; NCCL_NET_GDR_LEVEL=0 silences this",
                     "libfabric's %s on %s takes no GPU memory", provider,
                     net->info->domain_attr->name);
    if (offers)
        net->library->freeinfo(offers);
    return cause;
}
