/* nvshmem/splits.c: the exchanges by which a new team's members learn each other's handles. */
#include "nvshmem/splits.h"

#include "nvshmem/life.h"
#include "nvshmem/muster.h"

/* What each member of a parent brings to a split. */
struct offer {
    int start, stride, size;
    int width; /* of a split in two dimensions, or 0 */
    int handle;
};

/* False unless the members exist. */
static bool pick(const struct wf_nv_team *parent, struct offer offer, struct wf_nv_team *out)
{
    long long last = offer.start + (long long)offer.stride * (offer.size - 1LL);
    if (offer.size < 1 || offer.start < 0 || (offer.stride < 1 && offer.size > 1) ||
        last >= parent->size)
        return false;
    for (; out->size < offer.size; out->size++)
        out->pes[out->size] = parent->pes[offer.start + offer.stride * out->size];
    out->rank = wf_nv_team_rank_of(out, wf_pe.me);
    return true;
}

static void exchange(const char *call, const struct wf_nv_team *parent, const struct offer *mine,
                     struct offer *all)
{
    bool excluded[WF_MAX_GPU_RANKS];
    for (int pe = 0; pe < wf_pe.count; pe++)
        excluded[pe] = wf_nv_team_rank_of(parent, pe) < 0;
    wf_nv_gather(call, "splitting a team", parent->size < wf_pe.count ? excluded : NULL, mine, all,
                 sizeof *mine);
    for (int rank = 0; rank < parent->size; rank++)
        if (all[parent->pes[rank]].width != mine->width)
            wf_end_job(
                call, "make the same split on every PE of the parent",
                "PEs disagree: xrange is %d on PE %d, but %d on PE %d (0 is a strided split)",
                mine->width, wf_pe.me, all[parent->pes[rank]].width, parent->pes[rank]);
}

static enum wf_cause split(const char *call, const struct wf_nv_team *parent, struct offer mine,
                           int *out, struct wf_error *err)
{
    struct wf_nv_team team = { .rank = -1, .id = UINT64_MAX };
    struct offer all[WF_MAX_GPU_RANKS];
    int handles[WF_MAX_GPU_RANKS];
    bool exists = pick(parent, mine, &team);
    *out = WF_NV_NO_TEAM;
    mine.handle = team.rank >= 0 ? wf_nv_team_prepare(call) : WF_NV_NO_TEAM;
    exchange(call, parent, &mine, all);
    if (!exists)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "start %d, stride %d and size %d name no part of a team of %d PEs",
                       mine.start, mine.stride, mine.size, parent->size);
    if (team.rank < 0)
        return WF_OK;
    for (int rank = 0; rank < team.size; rank++) {
        const struct offer *theirs = &all[team.pes[rank]];
        if (theirs->start != mine.start || theirs->stride != mine.stride ||
            theirs->size != mine.size)
            wf_end_job(call, "pass the same arguments on every PE of the new team",
                       "PEs disagree: start, stride and size are %d, %d and %d on PE %d, but %d, "
                       "%d and %d on PE %d",
                       mine.start, mine.stride, mine.size, wf_pe.me, theirs->start, theirs->stride,
                       theirs->size, team.pes[rank]);
        handles[rank] = theirs->handle;
    }
    return wf_nv_team_settle(call, &team, handles, out, err);
}

enum wf_cause wf_nv_team_split(const char *call, int parent, int start, int stride, int size,
                               int *out, struct wf_error *err)
{
    struct wf_cu_scope scope = wf_nv_enter(call);
    struct offer offer = { .start = start, .stride = stride, .size = size };
    enum wf_cause cause = split(call, wf_nv_team_require(call, parent), offer, out, err);
    wf_cu_leave(&scope);
    return cause;
}

/* A PE's row and column overlap everybody's, so all make both or neither. */
static enum wf_cause split_2d(const char *call, const struct wf_nv_team *parent, int width,
                              int *row, int *column, struct wf_error *err)
{
    int size = parent->size, across = width < 1 ? 1 : width < size ? width : size;
    int x = parent->rank % across, left = parent->rank - x;
    struct offer along = { left, 1, size - left < across ? size - left : across, .width = width };
    struct offer down = { x, across, (size - x + across - 1) / across, .width = width };
    struct offer verdict = { .width = width }, all[WF_MAX_GPU_RANKS];
    bool made = split(call, parent, along, row, err) == WF_OK;
    verdict.size = (split(call, parent, down, column, err) == WF_OK) && made;
    exchange(call, parent, &verdict, all);
    if (width < 1)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "xrange is %d", width);
    for (int rank = 0; verdict.size && rank < size; rank++)
        if (!all[parent->pes[rank]].size)
            return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "destroy some, or raise NVSHMEM_MAX_TEAMS",
                           "some PE is in %d teams already", (int)wf_nv.terms.teams);
    return verdict.size ? WF_OK : err->cause;
}

enum wf_cause wf_nv_team_split_2d(const char *call, int parent, int width, int *row, int *column,
                                  struct wf_error *err)
{
    struct wf_cu_scope scope = wf_nv_enter(call);
    enum wf_cause cause = split_2d(call, wf_nv_team_require(call, parent), width, row, column, err);
    wf_cu_leave(&scope);
    if (cause != WF_OK) {
        wf_nv_team_destroy(call, *row);
        wf_nv_team_destroy(call, *column);
        *row = *column = WF_NV_NO_TEAM;
    }
    return cause;
}

enum wf_cause wf_nv_team_form(const char *call, uint64_t id, int size, int rank, int *out,
                              struct wf_error *err)
{
    struct wf_cu_scope scope = wf_nv_enter(call);
    struct wf_nv_team team = { .size = size, .rank = rank, .id = id };
    int handles[WF_MAX_GPU_RANKS];
    *out = WF_NV_NO_TEAM;
    wf_nv_muster(call, &team, wf_nv_team_prepare(call), handles);
    enum wf_cause cause = wf_nv_team_settle(call, &team, handles, out, err);
    wf_cu_leave(&scope);
    return cause;
}
