/* nvshmem/teams.h: teams. Each is a record in the GPU's memory and a room in the heap.
 *
 * A PE chooses its handle alone, and the handle gives the room. So making a team needs nothing from
 * PEs outside its parent, and destroying one needs nothing from anybody. */
#pragma once
#include "nvshmem/job.h"

#define WF_NV_NO_TEAM (-1)

/* The predefined teams after WF_NV_SAME_RANK have this PE alone. */
enum { WF_NV_WORLD, WF_NV_SHARED, WF_NV_NODE, WF_NV_SAME_RANK, WF_NV_FIRST_OWN_TEAM = 7 };

struct wf_nv_team {
    int size, rank; /* 0 members: the handle names no team */
    int16_t pes[WF_MAX_GPU_RANKS];

    /* What the program configured. */
    int contexts;
    uint64_t id;
};

/* The first is for the first stage of the start, and the second for the second, once there is a
 * heap. The third also follows a start that failed, or none. The last two need the context current.
 */
enum wf_cause wf_nv_teams_start(struct wf_error *err);
enum wf_cause wf_nv_teams_furnish(struct wf_error *err);
void wf_nv_teams_stop(void);

/* NULL for WF_NV_NO_TEAM, which the second takes as a mistake too. */
struct wf_nv_team *wf_nv_team_find(const char *call, int handle);
struct wf_nv_team *wf_nv_team_require(const char *call, int handle);

/* -1 for a PE that is no member. */
int wf_nv_team_rank_of(const struct wf_nv_team *team, int pe);

/* The local halves of making a team, with the context current. The first gives a free handle whose
 * room is ready for the peers' first step, or WF_NV_NO_TEAM. The second takes those of all members,
 * by rank, and fails unless each has one. */
int wf_nv_team_prepare(const char *call);
enum wf_cause wf_nv_team_settle(const char *call, const struct wf_nv_team *team, const int *handles,
                                int *out, struct wf_error *err);

void wf_nv_team_destroy(const char *call, int handle);
