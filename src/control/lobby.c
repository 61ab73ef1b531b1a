/* control/lobby.c: handing out places, and finding the way to them. */
#include "control/lobby.h"

struct wf_lobby wf_lobby_make_root(const struct wf_lobby_driver *driver, int ranks,
                                   int direct_ranks)
{
    int fan = direct_ranks < WF_MAX_FAN ? 2 : WF_MAX_FAN;
    return (struct wf_lobby){ driver, .ranks = ranks, .fan = ranks <= direct_ranks ? ranks : fan };
}

static void route(struct wf_lobby *lobby, struct wf_directions to, const void *guest)
{
    int next = to.place;
    while ((next - 1) / to.fan > to.at)
        next = (next - 1) / to.fan;
    if ((next - 1) / to.fan != to.at)
        return;
    int follower = (next - 1) % to.fan;
    if (next == to.place && follower == lobby->followers)
        lobby->driver->take(lobby, lobby->followers++, guest);
    else if (next != to.place && follower < lobby->followers)
        lobby->driver->pass(lobby, follower, (struct wf_directions){ to.fan, next, to.place },
                            guest);
}

void wf_lobby_admit(struct wf_lobby *lobby, const void *guest)
{
    route(lobby, (struct wf_directions){ lobby->fan, 0, ++lobby->arrivals }, guest);
}

void wf_lobby_seat(struct wf_lobby *lobby)
{
    lobby->seated++;
}

void wf_lobby_rescue(struct wf_lobby *lobby, const void *guest)
{
    lobby->driver->take(lobby, lobby->followers++, guest);
}

bool wf_lobby_is_full(const struct wf_lobby *lobby)
{
    return lobby->ranks > 0 && lobby->seated == lobby->ranks;
}

void wf_lobby_guide(struct wf_lobby *lobby, struct wf_directions directions, const void *guest)
{
    if (directions.fan >= 2 && directions.fan <= WF_MAX_FAN && directions.at > 0 &&
        directions.place > directions.at)
        route(lobby, directions, guest);
}

void wf_lobby_spread(struct wf_lobby *lobby, const void *answer)
{
    for (int follower = 0; follower < lobby->followers; follower++)
        lobby->driver->tell(lobby, follower, answer);
}
