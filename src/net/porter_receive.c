/* net/porter_receive.c: checking parcels, and landing them in order. */
#include <string.h>

#include "base/clock.h"
#include "net/porter.h"

#define OUT_OF_BOUNDS "a write from there lay outside this rank's memory"

/* It has come before its turn, or before what it announces is in the twin. */
struct wf_early_parcel {
    struct wf_early_parcel *next;
    struct wf_load *intake; /* that must end first, or NULL */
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
            refuse(porter, route->peer, OUT_OF_BOUNDS);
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
                 struct wf_load *intake, const char *puts, size_t bytes)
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
    *early = (struct wf_early_parcel){ *at, intake, number, bytes };
    memcpy(early->puts, puts, bytes);
    *at = early;
    wf_porter_note_work(porter, route);
}

/* The carrier ends an intake that has failed too, but only after it has failed the route. */
static bool is_ready(const struct wf_porter_route *route, const struct wf_early_parcel *early)
{
    const struct wf_load *intake = early->intake;
    return early->number == route->landed &&
           (!intake || (intake->posted && !intake->carried && route->state == WF_PORTER_OPEN));
}

void wf_porter_land_kept(struct wf_porter *porter, struct wf_porter_route *route)
{
    for (bool good = true; good && route->early && is_ready(route, route->early);) {
        struct wf_early_parcel *early = route->early;
        route->early = early->next;
        good = land(porter, route, early->puts, early->bytes);
        if (early->intake) {
            early->intake->queued = false;
            wf_load_release(early->intake);
        }
        free(early);
    }
}

/* In the order of their pieces, so none passes a parcel that has yet to come. */
bool wf_porter_post_intakes(struct wf_porter *porter, struct wf_porter_route *route)
{
    bool moved = false;
    uint32_t number = route->landed;
    for (struct wf_early_parcel *it = route->early; it && it->number == number++; it = it->next) {
        if (!it->intake || it->intake->posted)
            continue;
        if (!porter->carrier->post(porter, it->intake))
            break;
        moved = it->intake->posted = it->intake->carried = true;
    }
    return moved;
}

/* Reads the put between twins that starts a parcel. False after failing the peer. */
static bool expect(struct wf_porter *porter, int peer, const char *puts, size_t bytes,
                   struct wf_load **intake)
{
    struct wf_parcel_put put;
    struct wf_error why;
    if (bytes >= sizeof put)
        memcpy(&put, puts, sizeof put);
    if (bytes < sizeof put || !porter->twin.base || put.offset < porter->twin.targets_at ||
        put.bytes == 0 || !wf_net_admits(&porter->net, put.offset, put.bytes)) {
        refuse(porter, peer, OUT_OF_BOUNDS);
        return false;
    }
    if (wf_porter_make_intake(porter, peer, put, intake, &why) == WF_OK)
        return true;
    wf_porter_fail(porter, peer, &why);
    return false;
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
    if (head.kind == WF_RECEIPT)
        return;
    struct wf_load *intake = NULL;
    size_t at = sizeof head;
    if (head.kind == WF_PUTS_AFTER_TWIN) {
        if (!expect(porter, route->peer, parcel + at, bytes - at, &intake))
            return;
        at += sizeof(struct wf_parcel_put);
    }
    if (intake || head.number != route->landed ||
        (route->early && route->early->number == head.number))
        keep(porter, route, head.number, intake, parcel + at, bytes - at);
    else if (land(porter, route, parcel + at, bytes - at))
        wf_porter_land_kept(porter, route);
}

void wf_porter_route_destroy(struct wf_porter_route *route)
{
    for (struct wf_early_parcel *early = route ? route->early : NULL, *next; early; early = next) {
        next = early->next;
        free(early);
    }
    free(route);
}
