/* node/interface.h: choosing the network interface on which other hosts reach this one. */
#pragma once
#include <net/if.h>
#include <netinet/in.h>

#include "base/error.h"
#include "base/portable.h"
#include "node/address.h"

#define WF_ADDRESS_BYTES INET6_ADDRSTRLEN

/* From the worst choice to the best. */
enum wf_interface_kind { WF_LOOPBACK, WF_CONTAINER_BRIDGE, WF_ORDINARY, WF_INFINIBAND };

struct wf_interface {
    char name[IF_NAMESIZE], address[WF_ADDRESS_BYTES];
    enum wf_interface_kind kind;
    int mtu;
    union wf_socket_address socket;
};

#define WF_MAX_ADDRESSES 4

/* Lists the running interfaces that `filter`, the setting WEFT_SOCKET_IFNAME, admits: the best
 * first, and all with that one's family, which is IPv4 where it may be. Bridges of containers, and
 * then loopback, count only if there is nothing else. It never asks the resolver, since a host's
 * name often leads to loopback. `family` may be AF_UNSPEC. The MTUs are left 0. */
enum wf_cause wf_interfaces_list(struct wf_interface out[WF_MAX_ADDRESSES], int *count,
                                 const char *filter, int family, struct wf_error *err);

/* The first of those. */
enum wf_cause wf_interface_choose(struct wf_interface *out, const char *filter,
                                  struct wf_error *err);

/* Addresses as text, each with a space on both sides, as many as fit. */
#define WF_ADDRESS_LIST_BYTES 1024

void wf_address_list_add(char list[WF_ADDRESS_LIST_BYTES], const struct sockaddr *address);

/* All of this host's, but for loopback and link-local ones. */
void wf_interface_addresses(char list[WF_ADDRESS_LIST_BYTES]);
