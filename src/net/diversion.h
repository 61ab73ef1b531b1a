/* net/diversion.h: receiving a put where its bytes would be copied next, instead of in the segment.
 *
 * It is an offer, which only a back end that copies anyway takes up. These calls are for the thread
 * that receives, and such a back end writes only within wf_net_receive and wf_net_may_deliver. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct wf_net;

/* All zeros if there is none. */
struct wf_diversion {
    const char *message; /* in this rank's segment */
    char *to;
    size_t bytes;
    size_t kept; /* how many of the first have not been diverted */
};

/* `peer` fills `message` with one put, which may have begun to land. Lets any last part of it land
 * at that part of `to`. Does nothing if the peer has a diversion already. */
void wf_net_divert(struct wf_net *net, int peer, const char *message, char *to, size_t bytes);

/* Once the put has landed. Returns how many of its first bytes are in the segment. */
size_t wf_net_end_diversion(struct wf_net *net, int peer, const char *message, size_t bytes);

/* Ends all, and so spoils the puts that they were for. */
void wf_net_cancel_diversions(struct wf_net *net);
