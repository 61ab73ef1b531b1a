/* node/address.h: an IP address with its port. */
#pragma once
#include <netinet/in.h>
#include <stdbool.h>

union wf_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static inline socklen_t wf_socket_address_bytes(const union wf_socket_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

struct wf_address_text {
    char text[INET6_ADDRSTRLEN + 8];
};

/* "10.0.0.2:40113" or "[fd00::2]:40113" */
struct wf_address_text wf_socket_address_text(const union wf_socket_address *address);

struct wf_host_port {
    char host[256], port[6];
};

/* Splits HOST:PORT or [HOST]:PORT. False if it is neither. */
bool wf_host_port_split(const char *text, struct wf_host_port *out);
