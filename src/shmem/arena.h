/* shmem/arena.h: one sparse segment that the PEs of a host map. It holds the board, and a room
 * for each team with members there.
 *
 * A team's leader, its first member on the host, takes a room by itself, so making a team needs no
 * agreement between PEs outside it, no descriptor and no mapping. */
#pragma once
#include "shmem/members.h"
#include "shmem/pe.h"

/* A room is named by its offset in the arena, which is never 0. Its first page starts with this. */
struct wf_room {
    uint64_t users; /* one more than the mapped members that have not left it; 0 once it is empty */

    /* For an active set. Constant once the leader has published the room. */
    struct wf_members members;
    uint64_t key, previous;
};

/* Collective, and not thread-safe. Sets wf_pe.board. All PEs give the same `most_bytes`. */
enum wf_cause wf_arena_create(uint64_t most_bytes, struct wf_error *err);

/* Also for an arena that was not, or not fully, created. */
void wf_arena_destroy(void);

uint64_t wf_arena_page_bytes(void);
struct wf_room *wf_room_at(uint64_t room);

/* Takes a room with one zeroed segment of `layout` for each member. Those of mapped members are
 * allocated, but for the slots for staging. */
enum wf_cause wf_room_take(const struct wf_layout *layout, struct wf_members members,
                           uint64_t *room, struct wf_error *err);

/* The first segment. */
char *wf_room_segments(uint64_t room);

/* Allocates the slots of one member. */
enum wf_cause wf_room_furnish(uint64_t room, const struct wf_layout *layout, int member,
                              struct wf_error *err);

/* Never waits. The memory goes back to the system when all mapped members have left. `members` is
 * how many this call stands for. The leader can then use the addresses again. */
void wf_room_leave(uint64_t room, const struct wf_layout *layout, int members, bool leader);
