/* control/member.h: who a rank is, and how messages name it. */
#pragma once
#include "base/log.h"
#include "control/wire.h"

struct wf_member {
    struct wf_address address;
    int32_t pid;
    char host[WF_HOST_BYTES];
    int32_t direct_ranks; /* its WEFT_DIRECT_RANKS */
};

/* A peer only ever moves down this list. */
enum wf_peer_state {
    WF_PEER_PRESENT,
    WF_PEER_STOPPED, /* it has failed or revoked: it moves no more data, but can still shrink */
    WF_PEER_GONE,    /* it has exited, aborted or destroyed, or was silent for too long */
};

struct wf_rank_name {
    char text[WF_HOST_BYTES + 40];
};

/* "rank 2 (host, pid 7)" */
struct wf_rank_name wf_member_name(const struct wf_member *member, int rank);

/* The error for a rank whose line has broken. `why` is the line's; without one, the rank has `done`
 * something, as in "has exited". */
struct wf_error wf_member_lost(const struct wf_member *member, int rank, const char *why,
                               const char *done);

#define WF_PATH_ADVICE                                                                    \
    "if it is running, open the port both ways (see WEFT_PORT_RANGE), or choose another " \
    "interface with NCCL_SOCKET_IFNAME"

/* Describes this process. */
struct wf_member wf_member_self(const struct wf_address *address);

/* Turns a rank's own error into what the others should hear: "rank 2 (host, pid 7) failed: ...". An
 * error that already blames a rank stays as it is, so the first failure keeps its name. */
struct wf_error wf_member_blame(const struct wf_member *member, int rank,
                                const struct wf_error *err);

/* Writes the ranks for which is_listed(context, rank) holds, as in "0-3, 7". */
void wf_ranks_text(char *text, size_t bytes, int ranks, bool (*is_listed)(const void *, int),
                   const void *context);
