/* doctor/traffic.h: verified TCP transfers between hosts.
 *
 * The caller sends the run's secret, and the listener answers with its host's number. The caller
 * then sends a pattern and closes its half, and the listener says how many bytes were right. */
#pragma once
#include "node/interface.h"

#define WF_SECRET_BYTES 32 /* hexadecimal digits */
#define WF_MAX_PEERS 64

/* Numbered for the protocol. Those before WF_PATH_STALLED come about before any large packet. */
enum wf_path_outcome {
    WF_PATH_UNTRIED,
    WF_PATH_GOOD,
    WF_PATH_SILENT,
    WF_PATH_REFUSED,
    WF_PATH_NO_ROUTE,
    WF_PATH_STRANGER,
    WF_PATH_STALLED,
    WF_PATH_CUT,
    WF_PATH_CORRUPT,
    WF_PATH_SLOW, /* a judgement, made from all rates */
};

struct wf_listener {
    int fd, port;
    uint32_t host;
    char secret[WF_SECRET_BYTES];
    unsigned lifetime_s;
};

/* Sets `fd` and `port`: the first free one from `first` to `last`, or an ephemeral one for 0. */
enum wf_cause wf_listener_open(struct wf_listener *listener, const char *address, int first,
                               int last, struct wf_error *err);

/* For wf_probe_start. It serves until its lifetime is over, and tells strangers nothing. */
void wf_listener_serve(void *listener);

struct wf_call {
    const char *address;
    int port;
    uint32_t host;
    enum wf_path_outcome outcome;
    int megabits; /* a second, rounded up */
};

/* Calls up to WF_MAX_PEERS hosts at once. Each gets a few large packets, or as much as it takes in
 * `stream_ms` if that is not 0. Returns within `limit_ms`, and sooner where packets are lost. */
void wf_calls_make(struct wf_call *calls, size_t count, const char secret[WF_SECRET_BYTES],
                   uint64_t stream_ms, uint64_t limit_ms);
