/* star.h: a socket between rank 0 and each other rank of a launched command. */
#pragma once
#include "base/log.h"
#include "control/launcher.h"
#include "proto/mesh.h"

struct wf_star {
    struct wf_launch launch;
    struct wf_ray {
        int socket; /* it blocks; -1 if there is none */
        char host[WF_HOST_BYTES];
        uint16_t machine; /* wf_machine_hint */
    } rays[WF_MAX_RANKS]; /* rank 0 knows all; the others have only the socket of [0] */
};

/* Collective, with `launch` filled. Each of its two waits, for the launcher and for the ranks,
 * lasts at most `timeout_s`. After an error rank 0 keeps the sockets of those that came. The
 * launcher is not needed afterwards. */
enum wf_cause wf_star_join(struct wf_star *star, int timeout_s, struct wf_error *err);

/* The position of the first rank on the host of `rank`. For rank 0. */
int wf_star_first_on_host(const struct wf_star *star, int rank);
