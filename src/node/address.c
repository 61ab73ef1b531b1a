/* node/address.c: writing an address. */
#include "node/address.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>

struct wf_address_text wf_socket_address_text(const union wf_socket_address *address)
{
    struct wf_address_text text;
    char host[INET6_ADDRSTRLEN] = "?";
    bool v4 = address->any.sa_family == AF_INET;
    inet_ntop(address->any.sa_family,
              v4 ? (const void *)&address->v4.sin_addr : (const void *)&address->v6.sin6_addr, host,
              sizeof host);
    snprintf(text.text, sizeof text.text, "%s%s%s:%u", v4 ? "" : "[", host, v4 ? "" : "]",
             ntohs(v4 ? address->v4.sin_port : address->v6.sin6_port));
    return text;
}
