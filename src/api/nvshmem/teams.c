/* api/nvshmem/teams.c: making, asking about and destroying teams. */
#include "api/nvshmem/api.h"
#include "nvshmem/splits.h"

static_assert((int)NVSHMEM_TEAM_SHARED == WF_NV_SHARED && (int)NVSHMEMX_TEAM_NODE == WF_NV_NODE &&
                  (int)NVSHMEMX_TEAM_SAME_MYPE_NODE == WF_NV_SAME_RANK &&
                  (int)NVSHMEM_TEAMS_MIN == WF_NV_FIRST_OWN_TEAM,
              "handles are passed down as they are");

int nvshmem_team_my_pe(nvshmem_team_t team)
{
    const struct wf_nv_team *found = wf_nv_team_find(__func__, team);
    return found ? found->rank : -1;
}

int nvshmem_team_n_pes(nvshmem_team_t team)
{
    const struct wf_nv_team *found = wf_nv_team_find(__func__, team);
    return found ? found->size : -1;
}

int nvshmem_team_translate_pe(nvshmem_team_t src_team, int src_pe, nvshmem_team_t dest_team)
{
    const struct wf_nv_team *from = wf_nv_team_find(__func__, src_team);
    const struct wf_nv_team *to = wf_nv_team_find(__func__, dest_team);
    if (!from || !to || src_pe < 0 || src_pe >= from->size)
        return -1;
    return wf_nv_team_rank_of(to, from->pes[src_pe]);
}

static void configure(const char *call, nvshmem_team_t handle, const nvshmem_team_config_t *config,
                      long mask)
{
    struct wf_nv_team *team = wf_nv_team_find(call, handle);
    if (team && config && (mask & NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS))
        team->contexts = config->num_contexts;
    if (team && config && (mask & NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID))
        team->id = config->uniqueid;
}

static int refuse_parent(const char *call)
{
    wf_log(WF_LOG_WARN, wf_pe.me, "%s: the parent is NVSHMEM_TEAM_INVALID", call);
    return NVSHMEMX_ERROR_INVALID_VALUE;
}

int nvshmem_team_split_strided(nvshmem_team_t parent_team, int PE_start, int PE_stride, int PE_size,
                               const nvshmem_team_config_t *config, long config_mask,
                               nvshmem_team_t *new_team)
{
    struct wf_error err;
    wf_nv_require_pointer(__func__, new_team, "new_team");
    *new_team = NVSHMEM_TEAM_INVALID;
    if (parent_team == NVSHMEM_TEAM_INVALID)
        return refuse_parent(__func__);
    enum wf_cause cause =
        wf_nv_team_split(__func__, parent_team, PE_start, PE_stride, PE_size, new_team, &err);
    configure(__func__, *new_team, config, config_mask);
    return wf_nv_report(__func__, cause, &err);
}

int nvshmem_team_split_2d(nvshmem_team_t parent_team, int xrange,
                          const nvshmem_team_config_t *xaxis_config, long xaxis_mask,
                          nvshmem_team_t *xaxis_team, const nvshmem_team_config_t *yaxis_config,
                          long yaxis_mask, nvshmem_team_t *yaxis_team)
{
    struct wf_error err;
    wf_nv_require_pointer(__func__, xaxis_team, "xaxis_team");
    wf_nv_require_pointer(__func__, yaxis_team, "yaxis_team");
    *xaxis_team = *yaxis_team = NVSHMEM_TEAM_INVALID;
    if (parent_team == NVSHMEM_TEAM_INVALID)
        return refuse_parent(__func__);
    enum wf_cause cause =
        wf_nv_team_split_2d(__func__, parent_team, xrange, xaxis_team, yaxis_team, &err);
    configure(__func__, *xaxis_team, xaxis_config, xaxis_mask);
    configure(__func__, *yaxis_team, yaxis_config, yaxis_mask);
    return wf_nv_report(__func__, cause, &err);
}

int nvshmemx_team_get_uniqueid(nvshmemx_team_uniqueid_t *uniqueid)
{
    static uint64_t made;
    wf_require_pe(__func__);
    wf_nv_require_pointer(__func__, uniqueid, "uniqueid");
    *uniqueid = (uint64_t)(wf_pe.me + 1) << 48 | ++made;
    return NVSHMEMX_SUCCESS;
}

static enum wf_cause form(const char *call, nvshmem_team_t *team,
                          const nvshmem_team_config_t *config, long mask, int size, int rank,
                          struct wf_error *err)
{
    if (!config || !(mask & NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID) || config->uniqueid == UINT64_MAX)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                       "give it one from nvshmemx_team_get_uniqueid, and set "
                       "NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID",
                       "the config has no unique id");
    if (size > wf_pe.count || rank < 0 || rank >= size)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "npes is %d and the index %d, in a job of %d PEs", size, rank, wf_pe.count);
    return wf_nv_team_form(call, config->uniqueid, size, rank, team, err);
}

int nvshmemx_team_init(nvshmem_team_t *team, nvshmem_team_config_t *config, long config_mask,
                       int npes, int pe_idx_in_team)
{
    struct wf_error err;
    wf_require_pe(__func__);
    wf_nv_require_pointer(__func__, team, "team");
    *team = NVSHMEM_TEAM_INVALID;
    enum wf_cause cause = form(__func__, team, config, config_mask, npes, pe_idx_in_team, &err);
    configure(__func__, *team, config, config_mask);
    return wf_nv_report(__func__, cause, &err);
}

void nvshmem_team_get_config(nvshmem_team_t team, nvshmem_team_config_t *config)
{
    const struct wf_nv_team *found = wf_nv_team_find(__func__, team);
    wf_nv_require_pointer(__func__, config, "config");
    if (!found)
        return;
    *config = (nvshmem_team_config_t)NVSHMEM_TEAM_CONFIG_INITIALIZER;
    config->num_contexts = found->contexts;
    config->uniqueid = found->id;
}

void nvshmem_team_destroy(nvshmem_team_t team)
{
    wf_nv_team_destroy(__func__, team);
}
