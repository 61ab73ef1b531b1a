/* control/endpoints.c: choosing ports, and packing addresses. */
#include "control/endpoints.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define PORT_BYTES sizeof(in_port_t)

static size_t host_bytes(const struct wf_endpoints *endpoints)
{
    return endpoints->v6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
}

static int capacity_of(const struct wf_endpoints *endpoints)
{
    return (int)(sizeof endpoints->packed / (host_bytes(endpoints) + PORT_BYTES));
}

int wf_endpoints_count(const struct wf_endpoints *endpoints)
{
    return (int)wf_min(endpoints->count, (uint64_t)capacity_of(endpoints));
}

void wf_endpoints_rotate(struct wf_endpoints *endpoints, int first)
{
    const struct wf_endpoints before = *endpoints;
    size_t bytes = host_bytes(endpoints) + PORT_BYTES;
    for (int i = 0, count = wf_endpoints_count(endpoints); i < count; i++)
        memcpy(endpoints->packed + (size_t)i * bytes,
               before.packed + (size_t)((i + first) % count) * bytes, bytes);
}

static in_port_t *port_of(union wf_socket_address *address)
{
    return address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port;
}

static void *host_of(union wf_socket_address *address)
{
    return address->any.sa_family == AF_INET ? (void *)&address->v4.sin_addr
                                             : (void *)&address->v6.sin6_addr;
}

union wf_socket_address wf_endpoints_get(const struct wf_endpoints *endpoints, int index)
{
    union wf_socket_address address = { .v6 = { .sin6_family =
                                                    endpoints->v6 ? AF_INET6 : AF_INET } };
    const uint8_t *at = endpoints->packed + (size_t)index * (host_bytes(endpoints) + PORT_BYTES);
    memcpy(host_of(&address), at, host_bytes(endpoints));
    memcpy(port_of(&address), at + host_bytes(endpoints), PORT_BYTES);
    return address;
}

static void add(struct wf_endpoints *endpoints, union wf_socket_address *address)
{
    uint8_t *at = endpoints->packed + endpoints->count++ * (host_bytes(endpoints) + PORT_BYTES);
    memcpy(mempcpy(at, host_of(address), host_bytes(endpoints)), port_of(address), PORT_BYTES);
}

static uint16_t hash(const char *text, uint32_t seed)
{
    for (; *text; text++)
        seed = (seed ^ (unsigned char)*text) * 16777619U;
    return (uint16_t)(seed % UINT16_MAX + 1);
}

uint16_t wf_machine_hint(void)
{
    char host[WF_HOST_BYTES];
    struct stat space = { 0 };
    wf_host_name(host);
    stat("/proc/self/ns/net", &space);
    /* Spread, or a small difference of the numbers would cancel one of the first letters. */
    return hash(host, (uint32_t)space.st_ino * 2654435761U);
}

static enum wf_cause read_port_range(const char *text, struct wf_network_choice *out,
                                     struct wf_error *err)
{
    char *end;
    if (!*text)
        return WF_OK;
    long first = strtol(text, &end, 10), last = first;
    end += strspn(end, " ");
    if (*end == '-' || *end == ':')
        last = strtol(end + 1, &end, 10);
    if (end[strspn(end, " \r\n")] || first < 1 || last < first || last > UINT16_MAX)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "use FIRST-LAST, with ports from 1 to 65535",
                       "WEFT_PORT_RANGE=\"%s\" is not valid", text);
    out->first_port = (int)first;
    out->last_port = (int)last;
    return WF_OK;
}

enum wf_cause wf_network_choice_read(const struct wf_settings *settings,
                                     struct wf_network_choice *out, struct wf_error *err)
{
    /* Shorter than the limit on silence, so that the error can say that packets are dropped. */
    *out = (struct wf_network_choice){
        .family = (int[]){ AF_UNSPEC, AF_INET, AF_INET6 }[settings->socket_family],
        .direct_ranks = (int)settings->direct_ranks,
        .dial_ns = (uint64_t)settings->peer_timeout_ms * WF_MS * 2 / 3,
    };
    memcpy(out->names, settings->socket_ifname, sizeof out->names);
    out->host_id = settings->host_id[0] ? hash(settings->host_id, 1) : 0;
    return read_port_range(settings->port_range, out, err);
}

int wf_tcp_listen(union wf_socket_address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    if (bind(fd, &address->any, wf_socket_address_bytes(address)) == 0 &&
        listen(fd, INT32_MAX) == 0 &&
        getsockname(fd, &address->any, &(socklen_t){ sizeof *address }) == 0)
        return fd;
    int code = errno;
    close(fd);
    errno = code;
    return -1;
}

/* Even a port that the system chose may be lost, to a process that listens on it first. */
static int listen_in_range(const struct wf_network_choice *choice, union wf_socket_address *address)
{
    int ports = choice->last_port - choice->first_port + 1, fd = -1;
    for (int i = 0; i < ports + 2; i++) {
        *port_of(address) = htons((uint16_t)(choice->first_port + (getpid() + i) % ports));
        if ((fd = wf_tcp_listen(address)) >= 0 || errno != EADDRINUSE)
            break;
    }
    return fd;
}

enum wf_cause wf_endpoints_listen(const struct wf_network_choice *choice, struct wf_endpoints *out,
                                  int fds[WF_MAX_ADDRESSES], struct wf_error *err)
{
    struct wf_interface interfaces[WF_MAX_ADDRESSES];
    struct wf_error why;
    int count;
    errno = 0;
    enum wf_cause cause =
        wf_interfaces_list(interfaces, &count, choice->names, choice->family, &why);
    bool shortage = cause != WF_OK && wf_is_shortage(errno);
    *out = (struct wf_endpoints){ .v6 = count > 0 && interfaces->socket.any.sa_family == AF_INET6 };
    for (int i = 0; i < count && out->count < capacity_of(out) && !shortage; i++) {
        if ((fds[out->count] = listen_in_range(choice, &interfaces[i].socket)) >= 0) {
            add(out, &interfaces[i].socket);
            continue;
        }
        shortage = wf_is_shortage(errno);
        cause = wf_fail_errno(&why, "cannot listen on %s", interfaces[i].name);
    }
    if (shortage) {
        for (; out->count > 0; fds[out->count] = -1)
            close(fds[--out->count]);
        *err = why;
        return cause;
    }
    if (cause != WF_OK && out->count == 0)
        wf_log(WF_LOG_WARN, WF_THIS_RANK, "other hosts cannot reach this process: %s", why.what);
    return WF_OK;
}
