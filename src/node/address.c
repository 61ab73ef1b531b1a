/* node/address.c: reading and writing an address. */
#include "node/address.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

bool wf_host_port_split(const char *text, struct wf_host_port *out)
{
    const char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")] ||
        strlen(colon + 1) >= sizeof out->port || strtol(colon + 1, NULL, 10) > UINT16_MAX)
        return false;
    size_t length = (size_t)(colon - text);
    if (text[0] == '[' && colon[-1] == ']') {
        text++;
        length -= 2;
    } else if (memchr(text, ':', length)) {
        return false;
    }
    if (length == 0 || length >= sizeof out->host)
        return false;
    snprintf(out->host, sizeof out->host, "%.*s", (int)length, text);
    snprintf(out->port, sizeof out->port, "%s", colon + 1);
    return true;
}
