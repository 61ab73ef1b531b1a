/* node/rdma_rails.c: listing RDMA ports, and finding their addresses and distances from a GPU. */
#include "node/rdma_rails.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node/rdma.h"
#include "node/tree.h"

#define PCI "/sys/bus/pci/devices"
#define CHANNEL_ADAPTER 1 /* EFA has another type, and goes through libfabric */
#define IWARP_ADAPTER 4
#define GID_INDEXES 256 /* that a queue pair can name */

/* What the choice of ports needs beside the rails. */
struct listing {
    const struct wf_settings *settings;
    struct wf_rails *out;
    int64_t rates[WF_MAX_RAILS];
    char active[256]; /* all such ports, admitted or not, each after a space */
    char iwarp[128];  /* the active and admitted ones of that kind */
};

static bool matches(const char *item, bool whole, const char *device, int port)
{
    size_t length = strcspn(item, ":,");
    if (length == 0 || strncmp(device, item, length) != 0 || (whole && device[length]))
        return false;
    const char *number = item + length + (item[length] == ':');
    return strcspn(number, ":,") == 0 || strtol(number, NULL, 10) == port;
}

bool wf_rail_is_admitted(const char *filter, const char *device, int port)
{
    bool excluding = *filter == '^';
    filter += excluding;
    bool whole = *filter == '=';
    filter += whole;
    if (!*filter)
        return true;
    for (; *filter; filter += strcspn(filter, ","), filter += *filter == ',')
        if (matches(filter, whole, device, port))
            return !excluding;
    return excluding;
}

static void list_port(struct listing *listing, const char *device, const char *name, bool iwarp)
{
    const char *root = listing->settings->system_root;
    struct wf_rails *out = listing->out;
    int port = (int)strtol(name, NULL, 10);
    char layer[16];
    bool active = wf_tree_number(root, WF_RDMA_PORT "/state", device, name) == WF_RDMA_ACTIVE;
    bool admitted = wf_rail_is_admitted(listing->settings->ib_hca, device, port);
    if (active && !iwarp)
        wf_text_append(listing->active, sizeof listing->active, " %s:%d", device, port);
    else if (active && admitted)
        wf_text_append(listing->iwarp, sizeof listing->iwarp, " %s:%d", device, port);
    if (iwarp || !admitted || out->count == WF_MAX_RAILS)
        return;
    struct wf_rail *rail = &out->rails[out->count];
    snprintf(rail->device, sizeof rail->device, "%.63s", device);
    rail->port = port;
    wf_tree_text(root, layer, sizeof layer, WF_RDMA_PORT "/link_layer", device, name);
    rail->infiniband = strcmp(layer, "InfiniBand") == 0;
    listing->rates[out->count] = wf_tree_number(root, WF_RDMA_PORT "/rate", device, name);
    out->usable |= (uint32_t)active << out->count++;
}

static void list_ports(struct listing *listing)
{
    const char *root = listing->settings->system_root;
    struct wf_folder devices = wf_folder_list(root, WF_RDMA_DEVICES);
    for (int i = 0; i < devices.count; i++) {
        const char *device = devices.entries[i]->d_name;
        int64_t type = wf_tree_number(root, WF_RDMA_DEVICES "/%s/node_type", device);
        if ((type != CHANNEL_ADAPTER && type != IWARP_ADAPTER) ||
            wf_survey_is_switch_port(&(struct wf_survey){ .root = root }, device))
            continue;
        struct wf_folder ports = wf_folder_list(root, WF_RDMA_DEVICES "/%s/ports", device);
        for (int j = 0; j < ports.count; j++)
            list_port(listing, device, ports.entries[j]->d_name, type == IWARP_ADAPTER);
        wf_folder_free(&ports);
    }
    wf_folder_free(&devices);
}

bool wf_rails_may_exist(const struct wf_settings *settings)
{
    return wf_tree_has(settings->system_root, WF_RDMA_DEVICES);
}

/* False for an empty entry. */
static bool read_gid(const char *root, const struct wf_rail *rail, int index, struct wf_gid *gid)
{
    static const uint8_t zeros[8];
    char text[64];
    return wf_tree_text(root, text, sizeof text, WF_RDMA_DEVICES "/%s/ports/%d/gids/%d",
                        rail->device, rail->port, index) &&
           inet_pton(AF_INET6, text, gid->bytes) == 1 && memcmp(gid->bytes + 8, zeros, 8) != 0;
}

static bool holds_ipv4(const struct wf_gid *gid)
{
    static const uint8_t prefix[12] = { [10] = 0xff, [11] = 0xff };
    return memcmp(gid->bytes, prefix, sizeof prefix) == 0;
}

/* Only RoCE v2 with an address that is more than link-local passes routers. */
enum merit { ROCE_V1 = 1, LINK_LOCAL, IPV6, IPV4 };

static enum merit merit_of(const char *root, const struct wf_rail *rail, int index,
                           const struct wf_gid *gid)
{
    char type[16];
    wf_tree_text(root, type, sizeof type, WF_RDMA_DEVICES "/%s/ports/%d/gid_attrs/types/%d",
                 rail->device, rail->port, index);
    if (strcmp(type, "RoCE v2") != 0)
        return ROCE_V1;
    if (holds_ipv4(gid))
        return gid->bytes[12] == 169 && gid->bytes[13] == 254 ? LINK_LOCAL : IPV4;
    return gid->bytes[0] == 0xfe && (gid->bytes[1] & 0xc0) == 0x80 ? LINK_LOCAL : IPV6;
}

/* In a container the entries of other namespaces look empty, so a gap ends nothing. */
static int choose_gid(const struct wf_settings *settings, struct wf_rail *rail)
{
    const char *root = settings->system_root;
    if (rail->infiniband || settings->ib_gid_index >= 0) {
        rail->gid_index = rail->infiniband ? 0 : (int)settings->ib_gid_index;
        return read_gid(root, rail, rail->gid_index, &rail->gid) ? IPV4 : 0;
    }
    int best = 0;
    for (int index = 0; index < GID_INDEXES && best < IPV4; index++) {
        struct wf_gid gid;
        int merit = read_gid(root, rail, index, &gid) ? (int)merit_of(root, rail, index, &gid) : 0;
        if (merit > best) {
            best = merit;
            rail->gid_index = index;
            rail->gid = gid;
        }
    }
    return best;
}

/* The rails of `among` that have the highest score. */
static uint32_t best_of(uint32_t among, const int64_t scores[WF_MAX_RAILS])
{
    uint32_t best = 0;
    for (int i = 0; i < WF_MAX_RAILS; i++) {
        if (!(among >> i & 1))
            continue;
        if (best && scores[i] > scores[__builtin_ctz(best)])
            best = 0;
        if (!best || scores[i] == scores[__builtin_ctz(best)])
            best |= 1U << i;
    }
    return best;
}

int64_t wf_pci_nearness(const char *root, const char *gpu, const char *adapter)
{
    char first[PATH_MAX], second[PATH_MAX];
    wf_tree_link(root, first, PCI "/%s", gpu);
    wf_tree_link(root, second, PCI "/%s", adapter);
    const char *a = strstr(first, "/pci"), *b = strstr(second, "/pci");
    int64_t shared = 0;
    for (size_t at = 1; a && b && a[at] && a[at] == b[at]; at++)
        shared += a[at] == '/';
    if (shared > 0)
        return shared;
    int64_t node = wf_tree_number(root, PCI "/%s/numa_node", gpu);
    return node >= 0 && node == wf_tree_number(root, PCI "/%s/numa_node", adapter) ? 0 : -1;
}

void wf_rail_pci_name(const char *root, const char *device, char name[WF_PCI_NAME_BYTES])
{
    char link[PATH_MAX];
    name[0] = '\0';
    if (wf_tree_link(root, link, WF_RDMA_DEVICES "/%s/device", device))
        snprintf(name, WF_PCI_NAME_BYTES, "%.*s", WF_PCI_NAME_BYTES - 1,
                 strrchr(link, '/') ? strrchr(link, '/') + 1 : link);
}

static int64_t nearness(const char *root, const char *gpu, const char *device)
{
    char adapter[WF_PCI_NAME_BYTES];
    wf_rail_pci_name(root, device, adapter);
    return *adapter ? wf_pci_nearness(root, gpu, adapter) : -1;
}

/* Hosts often have ports for storage or management as well. A slow one would set the pace, and one
 * of another kind or without an address leads elsewhere. */
static void narrow_down(struct listing *listing, const int64_t merits[WF_MAX_RAILS])
{
    struct wf_rails *out = listing->out;
    int64_t layers[WF_MAX_RAILS] = { 0 };
    for (int i = 0; i < out->count; i++)
        layers[i] = out->rails[i].infiniband;
    const char *filter = listing->settings->ib_hca;
    if (!*filter || *filter == '^')
        out->usable = best_of(best_of(out->usable, merits), listing->rates);
    out->usable = best_of(out->usable, layers);
}

enum wf_cause wf_rails_find(struct wf_rails *out, const struct wf_settings *settings,
                            const char *gpu, struct wf_error *err)
{
    struct listing listing = { .settings = settings, .out = out };
    int64_t scores[WF_MAX_RAILS] = { 0 };
    memset(out, 0, sizeof *out);
    list_ports(&listing);
    if (!listing.active[0] && listing.iwarp[0])
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                       "switch the adapter to RoCE if it can, or set NCCL_IB_DISABLE=1",
                       "the active RDMA ports speak iWARP, which is not supported:%s",
                       listing.iwarp);
    if (!listing.active[0])
        return WF_OK;
    if (!out->usable)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "correct or unset it",
                       "WEFT_IB_HCA or NCCL_IB_HCA is \"%.200s\", which leaves none of the active "
                       "RDMA ports:%s",
                       settings->ib_hca, listing.active);
    const struct wf_rail *first = &out->rails[__builtin_ctz(out->usable)];
    for (int i = 0; i < out->count; i++)
        if (out->usable >> i & 1 && !(scores[i] = choose_gid(settings, &out->rails[i])))
            out->usable &= ~(1U << i);
    if (!out->usable && settings->ib_gid_index >= 0)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                       "unset NCCL_IB_GID_INDEX, or take an index that `ibv_devinfo -v` shows",
                       "%s:%d has no GID at index %d", first->device, first->port,
                       first->gid_index);
    if (!out->usable)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                       "give its network interface an address; a container needs that interface",
                       "%s:%d is active, but has no GID", first->device, first->port);
    narrow_down(&listing, scores);
    for (int i = 0; i < out->count; i++)
        scores[i] = *gpu ? nearness(settings->system_root, gpu, out->rails[i].device) : 0;
    out->near = best_of(out->usable, scores);
    return WF_OK;
}

struct wf_gid_text wf_gid_text(const struct wf_gid *gid)
{
    struct wf_gid_text out;
    bool ipv4 = holds_ipv4(gid);
    inet_ntop(ipv4 ? AF_INET : AF_INET6, gid->bytes + (ipv4 ? 12 : 0), out.text, sizeof out.text);
    return out;
}
