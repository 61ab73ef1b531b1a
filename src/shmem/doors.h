/* shmem/doors.h: how the engines of a team reach its members on other hosts.
 *
 * A member's segment has a door: a number that is never used again. Members tell each other their
 * doors before their first collective, so a store for a door that is not there has come too late
 * for a team that is destroyed, and is dropped. */
#pragma once
#include "shmem/team.h"

/* Names a team that is being made alike on all members, and gives the sender's door to it. */
struct wf_knock {
    uint64_t key, door;
    int32_t first, step, size, unused;
};

/* Local. Lets other hosts store to this member's segment, and has its engine store to theirs. Until
 * wf_doors_exchange it assumes that their doors are the same as its own, as a PE's first ones are.
 */
enum wf_cause wf_door_open(struct wf_team *team, struct wf_error *err);

/* Collective over the team. `key` tells apart those with the same members that are being made. */
void wf_doors_exchange(const char *call, struct wf_team *team, uint64_t key);

/* Takes a team without a door too. No store lands after it. */
void wf_door_close(struct wf_team *team);

/* Not thread-safe. Once all are closed: the next is a first one again. */
void wf_doors_forget(void);

/* For wf_request_serve, and with its results. */
const char *wf_door_store(uint64_t door, uint64_t offset, const void *data, uint64_t bytes);
const char *wf_door_hear_knock(int from, const void *knock);
