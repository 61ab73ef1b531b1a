/* node/interface.c: choosing a network interface. */
#include "node/interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "node/check.h"

#define CONTAINER_BRIDGES "docker,br-,virbr,lxcbr,lxdbr,podman,cni,flannel,cali,cilium,kube,veth"

static bool is_listed(const char *name, const char *list, bool whole)
{
    for (; *list; list += *list == ',') {
        size_t length = strcspn(list, ",");
        if (length > 0 && strncmp(name, list, length) == 0 && (!whole || !name[length]))
            return true;
        list += length;
    }
    return false;
}

static bool is_admitted(const char *name, const char *filter)
{
    bool excluding = *filter == '^';
    filter += excluding;
    bool whole = *filter == '=';
    return !*filter || is_listed(name, filter + whole, whole) != excluding;
}

/* False for what is no address that another host could use as it stands. */
static bool write_address(char text[WF_ADDRESS_BYTES], const struct sockaddr *address)
{
    if (address && address->sa_family == AF_INET)
        return inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, text,
                         WF_ADDRESS_BYTES);
    if (!address || address->sa_family != AF_INET6)
        return false;
    const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return !IN6_IS_ADDR_LINKLOCAL(six) && inet_ntop(AF_INET6, six, text, WF_ADDRESS_BYTES);
}

static enum wf_interface_kind kind_of(const struct ifaddrs *entry)
{
    if (entry->ifa_flags & IFF_LOOPBACK)
        return WF_LOOPBACK;
    if (is_listed(entry->ifa_name, CONTAINER_BRIDGES, false))
        return WF_CONTAINER_BRIDGE;
    return is_listed(entry->ifa_name, "ib", false) ? WF_INFINIBAND : WF_ORDINARY;
}

static int mtu_of(const char name[IF_NAMESIZE])
{
    struct ifreq request = { 0 };
    memcpy(request.ifr_name, name, IF_NAMESIZE);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    int mtu = ioctl(fd, SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : 0;
    close(fd);
    return mtu;
}

static bool may_accompany(const struct wf_interface *best, const struct wf_interface *other)
{
    return other->socket.any.sa_family == best->socket.any.sa_family &&
           (other->kind == best->kind || other->kind >= WF_ORDINARY);
}

/* Adds those of one kind and family. */
static void add_matches(struct wf_interface *out, int *count, const struct ifaddrs *all,
                        const char *filter, enum wf_interface_kind kind, int family)
{
    for (const struct ifaddrs *entry = all; entry && *count < WF_MAX_ADDRESSES;
         entry = entry->ifa_next) {
        struct wf_interface found = { .kind = kind, .socket.any.sa_family = (sa_family_t)family };
        if (!(entry->ifa_flags & IFF_RUNNING) || !is_admitted(entry->ifa_name, filter) ||
            kind_of(entry) != kind || !write_address(found.address, entry->ifa_addr) ||
            entry->ifa_addr->sa_family != family || (*count > 0 && !may_accompany(out, &found)))
            continue;
        snprintf(found.name, sizeof found.name, "%s", entry->ifa_name);
        memcpy(&found.socket, entry->ifa_addr, wf_socket_address_bytes(&found.socket));
        out[(*count)++] = found;
    }
}

enum wf_cause wf_interfaces_list(struct wf_interface out[WF_MAX_ADDRESSES], int *count,
                                 const char *filter, int family, struct wf_error *err)
{
    struct ifaddrs *all;
    *count = 0;
    if (getifaddrs(&all) != 0)
        return wf_fail_errno(err, "cannot list the network interfaces");
    for (int kind = WF_INFINIBAND; kind >= WF_LOOPBACK; kind--) {
        if (family != AF_INET6)
            add_matches(out, count, all, filter, (enum wf_interface_kind)kind, AF_INET);
        if (family != AF_INET)
            add_matches(out, count, all, filter, (enum wf_interface_kind)kind, AF_INET6);
    }
    freeifaddrs(all);
    if (*count == 0 && *filter)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                       "set WEFT_SOCKET_IFNAME (or NCCL_SOCKET_IFNAME) to one of `ip -br address`",
                       "no running interface with an address matches \"%s\"", filter);
    if (*count == 0)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, NULL, "no network interface is running");
    return WF_OK;
}

enum wf_cause wf_interface_choose(struct wf_interface *out, const char *filter,
                                  struct wf_error *err)
{
    struct wf_interface all[WF_MAX_ADDRESSES] = { 0 };
    int count;
    WF_TRY(wf_interfaces_list(all, &count, filter, AF_UNSPEC, err));
    *out = all[0];
    out->mtu = mtu_of(out->name);
    return WF_OK;
}

void wf_address_list_add(char list[WF_ADDRESS_LIST_BYTES], const struct sockaddr *address)
{
    char text[WF_ADDRESS_BYTES];
    if (write_address(text, address) && strlen(list) + strlen(text) + 2 < WF_ADDRESS_LIST_BYTES)
        wf_text_append(list, WF_ADDRESS_LIST_BYTES, "%s%s ", *list ? "" : " ", text);
}

void wf_interface_addresses(char list[WF_ADDRESS_LIST_BYTES])
{
    struct ifaddrs *all;
    list[0] = '\0';
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
        if (!(entry->ifa_flags & IFF_LOOPBACK))
            wf_address_list_add(list, entry->ifa_addr);
    freeifaddrs(all);
}
