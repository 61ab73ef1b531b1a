/* unit/team.c: ranks as threads. */
#include "team.h"

#include "base/thread.h"
#include "cases.h"
#include "plan/fabric.h"

struct team team_create(void)
{
    struct wf_fabric_request request = { .medium = WF_GPU_MEMORY,
                                         .ranks = TEAM_RANKS,
                                         .channels = 4,
                                         .granule = 4 * WF_KIB,
                                         .staging_bytes = 4096,
                                         .eager_limit = -1 };
    struct wf_layout layout = wf_fabric_make(&request).layout;
    char *base = calloc(TEAM_RANKS, layout.segment_bytes);
    EXPECT(base && layout.rings[WF_TRANSFER_TRAFFIC].channels > TEAM_CHANNEL, "no room for a team");
    struct team team;
    for (int rank = 0; rank < TEAM_RANKS; rank++)
        team.meshes[rank] = (struct wf_mesh){ base, rank, layout };
    return team;
}

void team_destroy(struct team *team)
{
    free(team->meshes[0].base);
}

struct member {
    pthread_t thread;
    void (*body)(const struct wf_mesh *mesh, uint64_t argument);
    const struct wf_mesh *mesh;
    uint64_t argument;
};

static void *run_member(void *argument)
{
    const struct member *member = argument;
    member->body(member->mesh, member->argument);
    return NULL;
}

void team_run(void (*body)(const struct wf_mesh *mesh, uint64_t argument), uint64_t argument)
{
    struct team team = team_create();
    struct member members[TEAM_RANKS];
    struct wf_error err;
    for (int rank = 0; rank < TEAM_RANKS; rank++) {
        struct member *member = &members[rank];
        *member = (struct member){ .body = body, .mesh = &team.meshes[rank], .argument = argument };
        EXPECT(wf_thread_start(&member->thread, "rank", run_member, member, &err) == WF_OK, "%s",
               err.what);
    }
    for (int rank = 0; rank < TEAM_RANKS; rank++)
        pthread_join(members[rank].thread, NULL);
    team_destroy(&team);
}

uint64_t team_word(int sender, int receiver, uint64_t number, uint64_t index)
{
    uint64_t pair = (uint64_t)sender * TEAM_RANKS + (uint64_t)receiver;
    return ((number * 4099 + index) * TEAM_RANKS * TEAM_RANKS + pair + 1) * 0x9e3779b97f4a7c15;
}
