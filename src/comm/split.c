/* comm/split.c: the ballot that says who goes where, and setting up the child. */
#include "comm/split.h"

#include <string.h>

#include "comm/announce.h"
#include "comm/connect.h"
#include "comm/group.h"
#include "comm/init.h"
#include "comm/progress.h"

struct ballot {
    int32_t color, key, rank;
    struct wf_member member;
    uint8_t excluded[WF_MAX_RANKS / 8];
};

static enum wf_cause check_ballots(const struct wf_split_job *split, const struct ballot *ballots,
                                   struct wf_error *err)
{
    const struct wf_comm *parent = split->job.comm;
    const struct ballot *mine = &ballots[parent->rank];
    bool theirs[WF_MAX_RANKS];
    for (int peer = 0; peer < parent->ranks; peer++) {
        if (split->excluded[peer] ||
            memcmp(mine->excluded, ballots[peer].excluded, sizeof mine->excluded) == 0)
            continue;
        for (int rank = 0; rank < parent->ranks; rank++)
            theirs[rank] = ballots[peer].excluded[rank / 8] >> rank % 8 & 1;
        WF_TRY(wf_session_compare_exclusions(parent->session, split->excluded, peer, theirs, err));
    }
    return WF_OK;
}

static int compare_ballots(const void *left, const void *right)
{
    const struct ballot *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

static enum wf_cause adopt_members(const struct wf_split_job *split, struct wf_comm *child,
                                   struct ballot *ballots, struct wf_error *err)
{
    const struct wf_comm *parent = split->job.comm;
    struct wf_member *members = calloc((size_t)parent->ranks, sizeof *members);
    size_t count = 0;
    if (!members)
        return wf_fail_memory(err, "the table of ranks");
    for (int rank = 0; rank < parent->ranks; rank++)
        if (!split->excluded[rank] && ballots[rank].color == split->color)
            ballots[count++] = ballots[rank];
    qsort(ballots, count, sizeof *ballots, compare_ballots);
    for (child->ranks = 0; (size_t)child->ranks < count; child->ranks++) {
        if (ballots[child->ranks].rank == parent->rank)
            child->rank = child->ranks;
        members[child->ranks] = ballots[child->ranks].member;
    }
    enum wf_cause cause =
        wf_monitor_adopt(&child->monitor, child->rank, child->ranks, members, err);
    free(members);
    return cause;
}

/* Meanwhile, whatever cancels the job on the parent ends the child's waits. */
static enum wf_cause connect_child(const struct wf_split_job *split, struct wf_comm *child,
                                   struct wf_error *err)
{
    struct wf_comm *parent = split->job.comm;
    pthread_mutex_lock(&parent->lock);
    parent->forming[split->job.recovers] = child;
    wf_comm_cancel_children(parent);
    pthread_mutex_unlock(&parent->lock);
    wf_announce_start(child);
    enum wf_cause cause = wf_comm_connect(child, err);
    pthread_mutex_lock(&parent->lock);
    parent->forming[split->job.recovers] = NULL;
    pthread_mutex_unlock(&parent->lock);
    if (cause != WF_OK)
        wf_monitor_abandon(&child->monitor, err);
    return cause;
}

static enum wf_cause open_child(const struct wf_split_job *split, struct wf_comm **child,
                                struct wf_error *err)
{
    const struct wf_comm *parent = split->job.comm;
    WF_TRY(wf_comm_create(child, &split->config, &split->settings, err));
    wf_store_relaxed(&(*child)->monitor.calls.actor, wf_load_relaxed(&parent->monitor.calls.actor));
    wf_comm_set_device(*child, &parent->device);
    return wf_comm_open_session(*child, 0, err);
}

/* `ballots` is NULL only together with an error. */
static enum wf_cause vote(const struct wf_split_job *split, enum wf_cause cause,
                          const struct wf_comm *child, struct ballot *ballots, struct wf_error *err)
{
    const struct wf_comm *parent = split->job.comm;
    struct ballot mine;
    memset(&mine, 0, sizeof mine);
    mine.color = split->color;
    mine.key = split->key;
    mine.rank = parent->rank;
    if (cause == WF_OK && child)
        mine.member = wf_session_self(child->session);
    for (int rank = 0; rank < parent->ranks; rank++)
        mine.excluded[rank / 8] |= (uint8_t)(split->excluded[rank] << rank % 8);
    struct wf_share share = { split->step, &mine, ballots, sizeof mine, -1, NULL };
    WF_TRY(split->job.recovers
               ? wf_session_gather_among(parent->session, split->excluded, cause, &share, err)
               : wf_session_gather(parent->session, cause, &share, err));
    assert(ballots); /* A gather that is given an error fails. */
    return check_ballots(split, ballots, err);
}

enum wf_cause wf_split_form(const struct wf_split_job *split, enum wf_cause cause,
                            struct wf_comm **child, struct wf_error *err)
{
    struct wf_comm *parent = split->job.comm;
    struct ballot *ballots = calloc((size_t)parent->ranks, sizeof *ballots);
    *child = NULL;
    if (cause == WF_OK && !ballots)
        cause = wf_fail_memory(err, "the table of ranks");
    if (cause == WF_OK && split->color != WF_NO_COLOR)
        cause = open_child(split, child, err);
    cause = vote(split, cause, *child, ballots, err);
    if (cause == WF_OK && *child)
        cause = adopt_members(split, *child, ballots, err);
    free(ballots);
    if (cause != WF_OK)
        wf_monitor_log(&parent->monitor, err);
    else if (*child)
        cause = connect_child(split, *child, err);
    if (cause != WF_OK) {
        wf_split_discard(*child, err);
        *child = NULL;
    }
    return cause;
}

void wf_split_discard(struct wf_comm *child, const struct wf_error *why)
{
    if (!child)
        return;
    if (child->session)
        wf_session_leave(child->session, why);
    wf_comm_close(child);
    wf_comm_reap();
}

enum wf_cause wf_split_publish(const struct wf_split_job *split, struct wf_comm *child,
                               struct wf_error *err)
{
    enum wf_cause cause = wf_comm_publish(split->job.comm, split->handle, child, err);
    if (cause != WF_OK)
        wf_split_discard(child, err);
    return cause;
}

enum wf_cause wf_split_run(struct wf_job *job, enum wf_cause cause, struct wf_error *err)
{
    struct wf_split_job *split = (struct wf_split_job *)job;
    struct wf_comm *child;
    if (wf_monitor_is_revoked(&job->comm->monitor))
        wf_comm_quiesce(job->comm, WF_RECOVERY_PATIENCE_NS);
    WF_TRY(wf_split_form(split, cause, &child, err));
    return wf_split_publish(split, child, err);
}

struct wf_split_job *wf_split_job_create(struct wf_comm *parent, const struct wf_job_type *type,
                                         const char *step, const struct wf_config *config,
                                         void **handle, struct wf_error *err)
{
    struct wf_split_job *split =
        wf_job_create(sizeof *split + (size_t)parent->ranks * sizeof(bool), type, parent, err);
    if (!split)
        return NULL;
    split->step = step;
    split->config = *config;
    split->handle = handle;
    if (wf_settings_adopt(&split->settings, err) == WF_OK)
        return split;
    wf_jobs_cancel(&split->job);
    return NULL;
}

enum wf_cause wf_comm_split(struct wf_comm *parent, int color, int key,
                            const struct wf_config *config, void **handle, struct wf_error *err)
{
    static const struct wf_job_type type = { .run = wf_split_run, .creates = true };
    bool revoked = wf_monitor_is_revoked(&parent->monitor);
    *handle = NULL;
    WF_TRY(wf_comm_check_as_parent(parent, err));
    struct wf_split_job *split =
        wf_split_job_create(parent, &type, "splitting a communicator", config, handle, err);
    if (!split)
        return err->cause;
    split->job.recovers = revoked;
    split->color = color;
    split->key = key;
    return wf_group_add_job(&split->job, err);
}
