/* unit/team.h: ranks as threads, over segments in ordinary memory. */
#pragma once
#include <sched.h>

#include "proto/mesh.h"

#define TEAM_RANKS 3
#define TEAM_CHANNEL 1 /* the one that the cases use */

/* Yields, since the ranks may outnumber the cores. The test's deadline ends a hang. */
#define AWAIT(condition) \
    while (!(condition)) \
    sched_yield()

struct team {
    struct wf_mesh meshes[TEAM_RANKS];
};

/* Zeroed segments, laid out as for GPUs: there is room for flagged payload. */
struct team team_create(void);
void team_destroy(struct team *team);

/* Runs `body` on a thread for each rank of a new team, and waits for them. */
void team_run(void (*body)(const struct wf_mesh *mesh, uint64_t argument), uint64_t argument);

/* A word that tells each sender, receiver, message and position from its neighbours. */
uint64_t team_word(int sender, int receiver, uint64_t number, uint64_t index);
