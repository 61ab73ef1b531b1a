/* nvshmem/teams.c: the table of teams, and their records on the GPU. */
#include "nvshmem/teams.h"

#include <string.h>

#include "nvshmem/life.h"
#include "nvshmem/memory.h"

static struct wf_nv_team *teams;
static int latest; /* handles are used in turn, so that a stale one is seldom taken for a new one */

/* The records, then each team's members, then each team's PEs. */
static struct wf_buffer table;

static int count(void)
{
    return (int)wf_nv.terms.teams;
}

static int rank_on_host(int pe)
{
    int rank = 0;
    for (int other = 0; other < pe; other++)
        rank += wf_nv.hosts[other] == wf_nv.hosts[pe];
    return rank;
}

static bool is_in_predefined(int handle, int pe)
{
    if (handle > WF_NV_SAME_RANK)
        return pe == wf_pe.me;
    if (handle == WF_NV_SAME_RANK)
        return rank_on_host(pe) == rank_on_host(wf_pe.me);
    if (handle == WF_NV_SHARED && wf_pe.mapped > 0)
        return wf_pe_is_mapped(pe);
    return handle == WF_NV_WORLD || wf_nv.hosts[pe] == wf_nv.hosts[wf_pe.me];
}

static void predefine(int handle)
{
    struct wf_nv_team *team = &teams[handle];
    *team = (struct wf_nv_team){ .id = UINT64_MAX };
    for (int pe = 0; pe < wf_pe.count; pe++)
        if (is_in_predefined(handle, pe))
            team->pes[team->size++] = (int16_t)pe;
    team->rank = wf_nv_team_rank_of(team, wf_pe.me);
}

enum wf_cause wf_nv_teams_start(struct wf_error *err)
{
    latest = WF_NV_FIRST_OWN_TEAM - 1;
    if (!(teams = calloc((size_t)count(), sizeof *teams)))
        return wf_fail_memory(err, "the table of teams");
    for (int handle = WF_NV_WORLD; handle < WF_NV_FIRST_OWN_TEAM; handle++)
        predefine(handle);
    return WF_OK;
}

static uint64_t room_offset(int handle)
{
    return (uint64_t)handle * WEFT_NVSHMEM_ROOM_BYTES;
}

static enum wf_cause clear_room(int handle, struct wf_error *err)
{
    return wf_nv_clear(wf_nv.state.heap + room_offset(handle), WEFT_NVSHMEM_ROOM_BYTES, err);
}

static uint32_t stride_of(const struct wf_nv_team *team)
{
    int stride = team->size > 1 ? team->pes[1] - team->pes[0] : 1;
    for (int rank = 1; rank < team->size; rank++)
        if (team->pes[rank] - team->pes[rank - 1] != stride)
            return 0;
    return stride > 0 ? (uint32_t)stride : 0;
}

/* `handles` has each member's, by rank. */
static enum wf_cause write_record(int handle, const int *handles, struct wf_error *err)
{
    const struct wf_nv_team *team = &teams[handle];
    size_t places = (size_t)count() * (size_t)wf_pe.count, size = (size_t)team->size;
    size_t place = (size_t)handle * (size_t)wf_pe.count;
    struct weft_nvshmem_member *all_members = (void *)(wf_nv.state.teams + count());
    int32_t *all_pes = (void *)(all_members + places), pes[WF_MAX_GPU_RANKS];
    struct weft_nvshmem_member members[WF_MAX_GPU_RANKS] = { 0 };
    struct weft_nvshmem_team record = { .size = team->size,
                                        .rank = team->rank,
                                        .radix = weft_nvshmem_radix(team->size),
                                        .room = wf_nv.state.heap + room_offset(handle),
                                        .pes = all_pes + place,
                                        .members = all_members + place,
                                        .stride = stride_of(team) };
    for (int rank = 0; rank < team->size; rank++) {
        pes[rank] = team->pes[rank];
        members[rank].heap = wf_nv_heap_of(wf_nv.state.heap, pes[rank]);
        members[rank].room_offset = room_offset(handles[rank]);
        record.remote += !members[rank].heap;
    }
    memcpy(record.first, members, sizeof record.first);
    WF_TRY(wf_nv_copy(all_pes + place, pes, size * sizeof *pes, err));
    WF_TRY(wf_nv_copy(all_members + place, members, size * sizeof *members, err));
    return wf_nv_copy(&wf_nv.state.teams[handle], &record, sizeof record, err);
}

enum wf_cause wf_nv_teams_furnish(struct wf_error *err)
{
    size_t records_bytes = (size_t)count() * sizeof(struct weft_nvshmem_team);
    size_t a_pe_bytes = (size_t)count() * (sizeof(struct weft_nvshmem_member) + sizeof(int32_t));
    WF_TRY(wf_buffer_create(&table, &wf_pe.comm->device,
                            records_bytes + a_pe_bytes * (size_t)wf_pe.count, err));
    WF_TRY(wf_nv_clear(table.base, records_bytes, err));
    wf_nv.state.teams = (struct weft_nvshmem_team *)table.base;
    wf_nv.state.team_count = (uint32_t)count();
    predefine(WF_NV_SHARED);
    for (int handle = WF_NV_WORLD; handle < WF_NV_FIRST_OWN_TEAM; handle++) {
        int handles[WF_MAX_GPU_RANKS];
        for (int rank = 0; rank < WF_MAX_GPU_RANKS; rank++)
            handles[rank] = handle;
        WF_TRY(clear_room(handle, err));
        WF_TRY(write_record(handle, handles, err));
    }
    return WF_OK;
}

void wf_nv_teams_stop(void)
{
    if (!wf_nv.has_lost_context)
        wf_buffer_destroy(&table);
    table = (struct wf_buffer){ 0 };
    free(teams);
    teams = NULL;
}

struct wf_nv_team *wf_nv_team_find(const char *call, int handle)
{
    wf_require_pe(call);
    if (handle == WF_NV_NO_TEAM)
        return NULL;
    if (handle < 0 || handle >= count() || teams[handle].size == 0)
        wf_end_job(call, "pass a team that this PE has made, and not destroyed",
                   "%d is not the handle of a team", handle);
    return &teams[handle];
}

struct wf_nv_team *wf_nv_team_require(const char *call, int handle)
{
    struct wf_nv_team *team = wf_nv_team_find(call, handle);
    if (!team)
        wf_end_job(call, "leave that call to the team's members",
                   "the team is NVSHMEM_TEAM_INVALID");
    return team;
}

int wf_nv_team_rank_of(const struct wf_nv_team *team, int pe)
{
    int rank = team->size - 1;
    while (rank >= 0 && team->pes[rank] != pe)
        rank--;
    return rank;
}

int wf_nv_team_prepare(const char *call)
{
    struct wf_error err;
    for (int tries = WF_NV_FIRST_OWN_TEAM; tries < count(); tries++) {
        latest = latest + 1 < count() ? latest + 1 : WF_NV_FIRST_OWN_TEAM;
        if (teams[latest].size == 0) {
            wf_nv_require(call, clear_room(latest, &err), &err);
            return latest;
        }
    }
    return WF_NV_NO_TEAM;
}

enum wf_cause wf_nv_team_settle(const char *call, const struct wf_nv_team *team, const int *handles,
                                int *out, struct wf_error *err)
{
    for (int rank = 0; rank < team->size; rank++)
        if (handles[rank] == WF_NV_NO_TEAM)
            return wf_fail(err, WF_SYSTEM, team->pes[rank],
                           "destroy some, or raise NVSHMEM_MAX_TEAMS",
                           "PE %d is in %d teams already", team->pes[rank], count());
    *out = handles[team->rank];
    teams[*out] = *team;
    wf_nv_require(call, write_record(*out, handles, err), err);
    return WF_OK;
}

/* Peers write to a room only what its owner waits for, so nothing comes after its last kernel. */
void wf_nv_team_destroy(const char *call, int handle)
{
    struct wf_error err;
    if (wf_ending_has_begun() || !wf_nv_team_find(call, handle))
        return;
    if (handle < WF_NV_FIRST_OWN_TEAM)
        wf_end_job(call, NULL, "team %d is predefined, and cannot be destroyed", handle);
    struct wf_cu_scope scope = wf_nv_enter(call);
    wf_nv_require(call, WF_CU(&err, cuCtxSynchronize, ), &err);
    wf_nv_require(call, wf_nv_clear(&wf_nv.state.teams[handle], sizeof *wf_nv.state.teams, &err),
                  &err);
    teams[handle].size = 0;
    wf_cu_leave(&scope);
}
