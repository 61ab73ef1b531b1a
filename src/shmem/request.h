/* shmem/request.h: what a PE asks of one on another host, whose processor then does it. So atomics
 * on one word stay atomic when mapped and remote PEs mix. */
#pragma once
#include "shmem/atomics.h"

enum wf_request_kind {
    WF_REQUEST_PUT,
    WF_REQUEST_GET,
    WF_REQUEST_UPDATE,     /* an atomic */
    WF_REQUEST_FETCH,      /* an atomic that replies with what the word held */
    WF_REQUEST_STORE,      /* of a team's engine: `place` is a door, and `operand` an offset */
    WF_REQUEST_KNOCK,      /* its payload is a struct wf_knock */
    WF_REQUEST_FINALIZING, /* the sender will write nothing more to symmetric memory */
};

/* In the byte order of the hosts. A payload follows it. */
struct wf_request {
    uint8_t kind;
    uint8_t op;       /* of an atomic */
    uint16_t width;   /* of a strided transfer's elements, which travel packed; or 0 */
    uint32_t bytes;   /* of the payload, the reply, or the atomic's word */
    uint64_t place;   /* of the first element */
    uint64_t operand; /* an atomic's value, or a stride */
    uint64_t expected;
};

static inline uint64_t wf_request_payload_bytes(const struct wf_request *request)
{
    bool has_one = request->kind == WF_REQUEST_PUT || request->kind == WF_REQUEST_STORE ||
                   request->kind == WF_REQUEST_KNOCK;
    return has_one ? request->bytes : 0;
}

static inline uint64_t wf_request_reply_bytes(const struct wf_request *request)
{
    bool has_one = request->kind == WF_REQUEST_GET || request->kind == WF_REQUEST_FETCH;
    return has_one ? request->bytes : 0;
}

/* Does what PE `from` asks, and fills `reply`. Gives NULL, or why it has refused, as in "names
 * memory that is not symmetric". One thread at a time. */
const char *wf_request_serve(int from, const struct wf_request *request, const void *payload,
                             void *reply);
