/* shmem/team.h: teams. Each has a CPU engine of its own, whose segments lie in a room of the arena,
 * so different threads may run collectives on different teams. */
#pragma once
#include "shmem/members.h"
#include "shmem/pe.h"
#include "shmem/pool.h"

/* A handle is one of these, or a team's address. */
#define WF_NO_TEAM ((void *)0)
#define WF_WORLD_TEAM ((void *)1)
#define WF_SHARED_TEAM ((void *)2)

#define WF_SAME_TERMS 3

/* What each member brings to wf_team_compare. */
struct wf_terms {
    uint64_t same[WF_SAME_TERMS]; /* must be the same on all */
    uint64_t own[3];
};

/* Another member's mailboxes for and from this one, by the parity of the call. */
struct wf_neighbour {
    char *outboxes[2], *inboxes[2];
    uint32_t *doorbell;
};

struct wf_team {
    struct wf_pooled pooled;
    void *handle;
    struct wf_members members;
    int me;
    int contexts; /* that the program said it would make */
    uint64_t room;
    struct wf_fabric fabric;
    struct wf_members slots; /* of size 0 unless all are mapped, at even steps as windows need */
    uint64_t *doors;         /* NULL unless some are on other hosts; one for each member */
    struct wf_neighbour *neighbours; /* NULL if some are, or if spinning is of no use */

    /* For an active set. */
    uint64_t key;
    struct wf_team *previous_set;

    /* The rest belongs to the thread that has set `busy`. */
    atomic_bool busy;
    const char *call;
    bool furnished;
    struct wf_cpu_engine engine;
    struct wf_cpu_task fresh_task; /* to copy, which is faster than clearing so many bytes */
    struct wf_signature planned;   /* the call that `choice` is for */
    struct wf_choice choice;
    struct wf_terms *terms; /* one for each member */
};

/* Collective, and not thread-safe. Makes the predefined teams. */
enum wf_cause wf_teams_start(struct wf_error *err);

/* Local, and not thread-safe. Forgets all teams. */
void wf_teams_stop(void);

/* NULL for WF_NO_TEAM. */
struct wf_team *wf_team_find(const char *call, const void *handle);

/* Both are collective over `parent`, and return false on all its members if the arguments name no
 * team, or a team cannot be made. They give NULL to a PE that is left out. */
bool wf_team_split(const char *call, struct wf_team *parent, int start, int stride, int size,
                   struct wf_team **out);
bool wf_team_split_2d(const char *call, struct wf_team *parent, int width, struct wf_team **row,
                      struct wf_team **column);

/* Never waits. */
void wf_team_destroy(struct wf_team *team);

/* The team behind an active set. All members make the first call together. `key` tells apart the
 * uses of one set that may run at the same time, and is the same on all members. */
struct wf_team *wf_team_of_set(const char *call, struct wf_members members, uint64_t key);
