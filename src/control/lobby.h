/* control/lobby.h: the tree in which ranks wait for the answer of a rendezvous. It does no I/O.
 *
 * The root has place 0, and ranks get the next places as they arrive, so the tree has no holes
 * whoever is missing. Place p follows place (p - 1) / fan. The root sends word of each guest down
 * the tree to the rank that it is to follow; answers go the same way, and so cannot overtake it. */
#pragma once
#include "base/portable.h"

#define WF_MAX_FAN 4 /* of a tree that has more than one level */

/* For the rank at place `at`, about the guest at `place`. */
struct wf_directions {
    int32_t fan, at, place;
};

struct wf_lobby;

/* Guests and answers are the driver's own. */
struct wf_lobby_driver {
    /* The guest becomes follower number `follower`. Once it knows, the root calls wf_lobby_seat. */
    void (*take)(struct wf_lobby *lobby, int follower, const void *guest);
    /* That follower is to call wf_lobby_guide. */
    void (*pass)(struct wf_lobby *lobby, int follower, struct wf_directions directions,
                 const void *guest);
    void (*tell)(struct wf_lobby *lobby, int follower, const void *answer);
};

/* A rank's starts with only the driver set. */
struct wf_lobby {
    const struct wf_lobby_driver *driver;
    int followers;
    int ranks, fan, arrivals, seated; /* at the root */
};

/* Up to `direct_ranks` ranks all follow the root. */
struct wf_lobby wf_lobby_make_root(const struct wf_lobby_driver *driver, int ranks,
                                   int direct_ranks);

/* At the root, once for each rank. */
void wf_lobby_admit(struct wf_lobby *lobby, const void *guest);
void wf_lobby_seat(struct wf_lobby *lobby);

/* At the root: makes a guest that has found no seat a follower, since its way may be blocked. */
void wf_lobby_rescue(struct wf_lobby *lobby, const void *guest);

/* At the root: the table can go out. */
bool wf_lobby_is_full(const struct wf_lobby *lobby);

/* At a rank. Directions that make no sense are ignored. */
void wf_lobby_guide(struct wf_lobby *lobby, struct wf_directions directions, const void *guest);

void wf_lobby_spread(struct wf_lobby *lobby, const void *answer);
