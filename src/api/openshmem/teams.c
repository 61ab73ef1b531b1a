/* api/openshmem/teams.c: teams and contexts. shmem.h gives the predefined ones shmem/'s numbers. */
#include "api/openshmem/api.h"
#include "shmem/context.h"
#include "shmem/courier.h"
#include "shmem/ending.h"
#include "shmem/reach.h"

API(int, team_my_pe, shmem_team_t team)
{
    const struct wf_team *found = wf_team_find(CALL, team);
    return found ? found->me : -1;
}

API(int, team_n_pes, shmem_team_t team)
{
    const struct wf_team *found = wf_team_find(CALL, team);
    return found ? found->members.size : -1;
}

API(int, team_get_config, shmem_team_t team, long config_mask, shmem_team_config_t *config)
{
    const struct wf_team *found = wf_team_find(CALL, team);
    if (found && config_mask & SHMEM_TEAM_NUM_CONTEXTS) {
        wf_shmem_require_pointer(CALL, config, "config");
        config->num_contexts = found->contexts;
    }
    return found ? 0 : -1;
}

/* -1 if there is no such PE. */
static int world_pe(const struct wf_team *team, int pe)
{
    return team && pe >= 0 && pe < team->members.size ? wf_members_pe(team->members, pe) : -1;
}

API(int, team_translate_pe, shmem_team_t src_team, int src_pe, shmem_team_t dest_team)
{
    int pe = world_pe(wf_team_find(CALL, src_team), src_pe);
    const struct wf_team *to = wf_team_find(CALL, dest_team);
    return to && pe >= 0 ? wf_members_index(to->members, pe) : -1;
}

API(void *, team_ptr, shmem_team_t team, const void *dest, int pe)
{
    return wf_reach_pointer(CALL, dest, world_pe(wf_team_find(CALL, team), pe));
}

static void hand_over(const char *call, struct wf_team *team, const shmem_team_config_t *config,
                      long mask, shmem_team_t *handle)
{
    wf_shmem_require_pointer(call, handle, "the place for the new team");
    *handle = team ? team->handle : SHMEM_TEAM_INVALID;
    if (team && mask & SHMEM_TEAM_NUM_CONTEXTS) {
        wf_shmem_require_pointer(call, config, "config");
        team->contexts = config->num_contexts;
    }
}

API(int, team_split_strided, shmem_team_t parent_team, int start, int stride, int size,
    const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)
{
    struct wf_team *parent = wf_team_find(CALL, parent_team), *team = NULL;
    bool made = parent && wf_team_split(CALL, parent, start, stride, size, &team);
    hand_over(CALL, team, config, config_mask, new_team);
    return made ? 0 : -1;
}

API(int, team_split_2d, shmem_team_t parent_team, int xrange,
    const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team,
    const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)
{
    struct wf_team *parent = wf_team_find(CALL, parent_team), *row = NULL, *column = NULL;
    bool made = parent && wf_team_split_2d(CALL, parent, xrange, &row, &column);
    hand_over(CALL, row, xaxis_config, xaxis_mask, xaxis_team);
    hand_over(CALL, column, yaxis_config, yaxis_mask, yaxis_team);
    return made ? 0 : -1;
}

API(void, team_destroy, shmem_team_t team)
{
    struct wf_team *found = wf_team_find(CALL, team);
    if (!found)
        return;
    if (found->handle != found)
        wf_end_job(CALL, NULL, "a predefined team cannot be destroyed");
    wf_courier_quiet(CALL);
    wf_contexts_destroy(found);
    wf_team_destroy(found);
}

static int create_context(const char *call, shmem_team_t team, long options, shmem_ctx_t *ctx)
{
    const long known = SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE;
    struct wf_team *found = wf_team_find(call, team);
    wf_shmem_require_pointer(call, ctx, "ctx");
    *ctx = found && !(options & ~known) ? wf_context_create(found) : SHMEM_CTX_INVALID;
    return *ctx == SHMEM_CTX_INVALID ? -1 : 0;
}

API(int, ctx_create, long options, shmem_ctx_t *ctx)
{
    return create_context(CALL, SHMEM_TEAM_WORLD, options, ctx);
}

API(int, team_create_ctx, shmem_team_t team, long options, shmem_ctx_t *ctx)
{
    return create_context(CALL, team, options, ctx);
}

API(int, ctx_get_team, shmem_ctx_t ctx, shmem_team_t *team)
{
    wf_shmem_require_pointer(CALL, team, "team");
    *team = ctx == SHMEM_CTX_INVALID ? SHMEM_TEAM_INVALID : wf_context_team(CALL, ctx)->handle;
    return ctx == SHMEM_CTX_INVALID ? -1 : 0;
}

API(void, ctx_destroy, shmem_ctx_t ctx)
{
    if (ctx != SHMEM_CTX_INVALID)
        wf_context_destroy(CALL, ctx);
}
