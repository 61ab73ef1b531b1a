/* control/endpoints.h: a process's TCP ports, in few enough bytes to fit a unique id. */
#pragma once
#include "base/settings.h"
#include "node/interface.h"

/* Up to four of IPv4, or one of IPv6. Starts as zeros. */
struct wf_endpoints {
    uint8_t v6, count;
    uint8_t packed[26];
};

/* Safe for any bytes. */
int wf_endpoints_count(const struct wf_endpoints *endpoints);
union wf_socket_address wf_endpoints_get(const struct wf_endpoints *endpoints, int index);

/* Puts number `first`, modulo their count, at the front. */
void wf_endpoints_rotate(struct wf_endpoints *endpoints, int first);

/* What the settings say about the network. Holds no pointer. */
struct wf_network_choice {
    char names[sizeof((struct wf_settings *)0)->socket_ifname];
    int family;
    int first_port, last_port; /* 0: any */
    uint16_t host_id;          /* a hash; 0 if none is set */
    int direct_ranks;
    uint64_t dial_ns; /* how long a connection may get no answer at all */
};

enum wf_cause wf_network_choice_read(const struct wf_settings *settings,
                                     struct wf_network_choice *out, struct wf_error *err);

/* A hash of the host's name and of this network namespace. It proves nothing, and only chooses the
 * words for a process that is not found. */
uint16_t wf_machine_hint(void);

/* A socket that never blocks, or -1 with errno set. A port of 0 is replaced with the real one. */
int wf_tcp_listen(union wf_socket_address *address);

/* Opens a listener for each endpoint that it gives. A host with no network, or with no free port,
 * gets none, and can still run a job by itself. A shortage fails instead, with nothing left open,
 * or the process would stay out of reach after that has passed. */
enum wf_cause wf_endpoints_listen(const struct wf_network_choice *choice, struct wf_endpoints *out,
                                  int fds[WF_MAX_ADDRESSES], struct wf_error *err);
