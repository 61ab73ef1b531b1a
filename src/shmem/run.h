/* shmem/run.h: running one collective of a team on the core's planner and CPU engine.
 *
 * Every member sends every other its signature, so each run is also a barrier, and members that
 * disagree end the job before any takes the other's data. */
#pragma once
#include "shmem/reduction.h"
#include "shmem/team.h"

/* The calls that members must not mix up. */
#define WF_FAMILIES(X)              \
    X(SYNC, "barrier or sync")      \
    X(FINALIZE, "finalize or exit") \
    X(MALLOC, "malloc or align")    \
    X(CALLOC, "calloc")             \
    X(REALLOC, "realloc")           \
    X(FREE, "free")                 \
    X(SPLIT, "team_split_strided")  \
    X(SPLIT_2D, "team_split_2d")    \
    X(COLLECT, "collect")           \
    X(BROADCAST, "broadcast")       \
    X(FCOLLECT, "fcollect")         \
    X(ALLTOALL, "alltoall")         \
    X(ALLTOALLS, "alltoalls")       \
    X(REDUCE, "reduce")

#define WF_ENUMERATE_FAMILY(name, text) WF_FAMILY_##name,
enum wf_family { WF_FAMILIES(WF_ENUMERATE_FAMILY) WF_FAMILY_COUNT };

struct wf_team_call {
    const char *name;
    struct wf_team *team;

    /* The signature. `count` is the program's, below 2^56. */
    uint64_t count;
    uint16_t root;
    uint8_t family;
    uint8_t element; /* of a reduction, its enum wf_element; otherwise its bytes */
    uint8_t fold;

    uint8_t patience_s; /* for a late peer; 0 for no end */

    /* What the planner is asked for. With a count of 0 only the signatures are exchanged. */
    struct wf_signature work;
    wf_reduce_fn reduce; /* or NULL for the engine's own */
    const void *in;
    void *out;
    uint64_t in_place, out_place; /* of symmetric buffers, which peers then reach directly; or 0 */
};

void wf_team_run(const struct wf_team_call *call);

void wf_team_sync(const char *call, struct wf_team *team);

/* Gives every member's terms, which last until the team's next collective. `names` ends in NULL,
 * and names those of `same` that are in use. */
const struct wf_terms *wf_team_compare(const char *call, struct wf_team *team,
                                       enum wf_family family, const char *const *names,
                                       const struct wf_terms *mine);
