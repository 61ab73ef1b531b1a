/* net/diversion.c: keeping one diversion for each peer. */
#include "net/diversion.h"

#include "net/backend.h"

void wf_net_divert(struct wf_net *net, int peer, const char *message, char *to, size_t bytes)
{
    struct wf_diversion *diversion = &net->peers[peer].diversion;
    if (!diversion->message)
        *diversion = (struct wf_diversion){ message, to, bytes, bytes };
}

size_t wf_net_end_diversion(struct wf_net *net, int peer, const char *message, size_t bytes)
{
    struct wf_diversion *diversion = &net->peers[peer].diversion;
    if (diversion->message != message)
        return bytes;
    size_t kept = diversion->kept;
    *diversion = (struct wf_diversion){ 0 };
    return kept;
}

void wf_net_cancel_diversions(struct wf_net *net)
{
    for (int peer = 0; peer < net->request.ranks; peer++)
        net->peers[peer].diversion = (struct wf_diversion){ 0 };
}
