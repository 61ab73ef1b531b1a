/* net/porter_receive.c: checking parcels, and landing them in order. */
#include <string.h>

#include "base/clock.h"
#include "net/porter.h"

struct wf_early_parcel {
    struct wf_early_parcel *next;
    uint32_t number;
    size_t bytes;
    char puts[];
};

static void refuse(struct wf_porter *porter, int peer, const char *what)
{
    struct wf_error why;
    wf_fail(&why, WF_REMOTE, peer, WF_RELEASE_ADVICE, "%s, and was refused", what);
    wf_porter_fail(porter, peer, &why);
}

static bool land(struct wf_porter *porter, struct wf_porter_route *route, const char *puts,
                 size_t bytes)
{
    for (size_t at = 0; at < bytes;) {
        struct wf_parcel_put put = { .bytes = UINT64_MAX };
        if (bytes - at >= sizeof put)
            memcpy(&put, puts + at, sizeof put);
        at += sizeof put;
        if (!wf_net_admits(&porter->net, put.offset, put.bytes) || put.bytes > bytes - at) {
            refuse(porter, route->peer, "a write from there lay outside this rank's memory");
            return false;
        }
        wf_net_land(&porter->net, put.offset, puts + at, put.bytes);
        at += wf_round_up(put.bytes, sizeof(uint64_t));
    }
    route->landed++;
    route->owes_receipt = true;
    wf_porter_note_work(porter, route);
    return true;
}

static void keep(struct wf_porter *porter, struct wf_porter_route *route, uint32_t number,
                 const char *puts, size_t bytes)
{
    struct wf_early_parcel **at = &route->early;
    while (*at && (int32_t)((*at)->number - number) < 0)
        at = &(*at)->next;
    if (number - route->landed >= WF_PORTER_WINDOW || (*at && (*at)->number == number)) {
        refuse(porter, route->peer, "a message from there came twice, or far out of turn");
        return;
    }
    struct wf_early_parcel *early = malloc(sizeof *early + bytes);
    if (!early) {
        struct wf_error why;
        wf_fail_memory(&why, "a message that came early");
        wf_porter_fail(porter, route->peer, &why);
        return;
    }
    *early = (struct wf_early_parcel){ *at, number, bytes };
    memcpy(early->puts, puts, bytes);
    *at = early;
}

/* What lacks the secret comes from no rank of this communicator, so it can fail none. */
void wf_porter_deliver(struct wf_porter *porter, const char *parcel, size_t bytes)
{
    const struct wf_net_request *request = &porter->net.request;
    struct wf_parcel_head head;
    if (bytes < sizeof head || !porter->peers)
        return;
    memcpy(&head, parcel, sizeof head);
    if (head.pass != porter->peers[request->rank].pass || head.rank >= (uint32_t)request->ranks ||
        !porter->net.peers[head.rank].remote)
        return;
    struct wf_porter_route *route = wf_porter_route(porter, (int)head.rank);
    if (!route || route->state == WF_PORTER_FAILED)
        return;
    porter->moved_ns = wf_now_ns();
    wf_porter_confirm(porter, route, head.confirmed);
    if (head.is_receipt)
        return;
    if (head.number != route->landed) {
        keep(porter, route, head.number, parcel + sizeof head, bytes - sizeof head);
        return;
    }
    bool good = land(porter, route, parcel + sizeof head, bytes - sizeof head);
    while (good && route->early && route->early->number == route->landed) {
        struct wf_early_parcel *early = route->early;
        route->early = early->next;
        good = land(porter, route, early->puts, early->bytes);
        free(early);
    }
}

void wf_porter_route_destroy(struct wf_porter_route *route)
{
    for (struct wf_early_parcel *early = route ? route->early : NULL, *next; early; early = next) {
        next = early->next;
        free(early);
    }
    free(route);
}
