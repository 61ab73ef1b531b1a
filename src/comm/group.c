/* comm/group.c: collecting a thread's calls, and running them together. */
#include "comm/group.h"

#include "diag/dump.h"
#include "gpu/launch.h"

struct group {
    int depth;
    bool known; /* to the destructor of threads */
    bool has_blocking, has_non_blocking, creates;
    bool unusual; /* it has jobs, one-sided calls, or calls on an observed communicator */
    struct wf_job *opening_jobs, *closing_jobs; /* latest first */
    WF_ARRAY(struct wf_batch) batches;          /* those in use, and then empty ones */
    size_t used;
    WF_ARRAY(struct wf_cpu_task) cpu_tasks;
    WF_ARRAY(struct wf_gpu_task) gpu_tasks;
    struct wf_one_sided_list one_sided;
    struct wf_error error;
};

static _Thread_local struct group this_group;
static pthread_key_t thread_key;

/* In a shared library each use of this_group is a call, and compilers repeat it freely. */
static struct group *current_group(void)
{
    struct group *group = &this_group;
    __asm__("" : "+r"(group));
    return group;
}

static struct wf_job *take_in_order(struct wf_job **list)
{
    struct wf_job *ordered = NULL;
    for (struct wf_job *job; (job = *list); ordered = job) {
        *list = job->next;
        job->next = ordered;
    }
    return ordered;
}

static void clear_batches(struct group *group)
{
    bool captured = false;
    for (size_t i = 0; i < group->gpu_tasks.count; i++)
        captured |= group->gpu_tasks.items[i].turn.graph != NULL;
    for (size_t i = 0; i < group->used; i++)
        wf_batch_clear(&group->batches.items[i], captured);
    group->used = group->cpu_tasks.count = group->gpu_tasks.count = 0;
}

/* Before the batches let go of their communicators. */
static void clear_episodes(struct group *group)
{
    for (size_t i = 0; i < group->used; i++)
        if (group->batches.items[i].episode.observer)
            wf_episode_clear(&group->batches.items[i].episode);
}

/* Drops whatever has not run. */
static void reset(struct group *group)
{
    if (group->unusual) {
        clear_episodes(group);
        wf_one_sided_clear(&group->one_sided);
        clear_batches(group);
        wf_jobs_cancel(take_in_order(&group->opening_jobs));
        wf_jobs_cancel(take_in_order(&group->closing_jobs));
    } else {
        clear_batches(group);
    }
    group->has_blocking = group->has_non_blocking = group->creates = group->unusual = false;
    group->error.cause = WF_OK;
}

static void on_thread_exit(void *pointer)
{
    struct group *group = pointer;
    reset(group);
    for (size_t i = 0; i < group->batches.count; i++)
        wf_batch_destroy(&group->batches.items[i]);
    free(group->batches.items);
    free(group->cpu_tasks.items);
    free(group->gpu_tasks.items);
    *group = (struct group){ 0 };
}

__attribute__((constructor)) static void watch_threads(void)
{
    pthread_key_create(&thread_key, on_thread_exit);
}

void wf_group_start(void)
{
    struct group *group = current_group();
    if (!group->known)
        group->known = pthread_setspecific(thread_key, group) == 0;
    group->depth++;
}

bool wf_group_is_open(void)
{
    return this_group.depth > 0;
}

bool wf_group_is_nested(void)
{
    return this_group.depth > 1;
}

void wf_group_spoil(const struct wf_error *err)
{
    if (this_group.depth > 0 && this_group.error.cause == WF_OK)
        this_group.error = *err;
}

static enum wf_cause admit(struct group *group, const struct wf_comm *comm, struct wf_error *err)
{
    group->has_blocking |= comm->config.blocking;
    group->has_non_blocking |= !comm->config.blocking;
    if (group->has_blocking && group->has_non_blocking)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "give each kind a group of its own",
                       "a group cannot hold both blocking and non-blocking communicators");
    if (group->creates && (group->used > 0 || group->one_sided.calls.count > 0))
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "end the group between them",
                       "a group cannot hold both the creation of a communicator and communication");
    return WF_OK;
}

/* Takes over the reference. NULL if out of memory. */
static struct wf_batch *batch_for(struct group *group, struct wf_comm *comm)
{
    for (size_t i = 0; i < group->used; i++) {
        if (group->batches.items[i].comm == comm) {
            wf_comm_release(comm);
            return &group->batches.items[i];
        }
    }
    if (group->used == group->batches.count) {
        if (!WF_ARRAY_RESERVE(group->batches, 1)) {
            wf_comm_release(comm);
            return NULL;
        }
        group->batches.items[group->batches.count++] = (struct wf_batch){ 0 };
    }
    group->batches.items[group->used].comm = comm;
    return &group->batches.items[group->used++];
}

enum wf_cause wf_group_add_call(struct wf_comm *comm, const struct wf_call *call,
                                struct wf_error *err)
{
    struct group *group = current_group();
    struct wf_batch *batch = batch_for(group, comm);
    if (!batch)
        return wf_fail_memory(err, "the calls of a group");
    WF_TRY(admit(group, comm, err));
    if (__builtin_expect(!comm->observer, 1))
        return wf_batch_add(batch, call, err);
    group->unusual = true;
    return wf_batch_add_observed(batch, call, group->depth, err);
}

enum wf_cause wf_group_add_one_sided(struct wf_comm *comm,
                                     const struct wf_one_sided_request *request,
                                     struct wf_error *err)
{
    struct group *group = current_group();
    group->unusual = true;
    WF_TRY(wf_one_sided_add(&group->one_sided, comm, request, err));
    return admit(group, comm, err);
}

enum wf_cause wf_group_add_job(struct wf_job *job, struct wf_error *err)
{
    struct group *group = current_group();
    struct wf_job **list = job->type->closes ? &group->closing_jobs : &group->opening_jobs;
    job->next = *list;
    *list = job;
    group->unusual = true;
    group->creates |= job->type->creates;
    return job->type->always_blocks ? WF_OK : admit(group, job->comm, err);
}

WF_INLINE enum wf_cause add_task(struct group *group, struct wf_batch *batch, struct wf_error *err)
{
    struct wf_comm *comm = batch->comm;
    struct wf_work work;
    WF_TRY(wf_comm_error(comm, err));
    WF_TRY(wf_batch_seal(batch, &work, err));
    if (comm->device.gpu ? !WF_ARRAY_RESERVE(group->gpu_tasks, 1)
                         : !WF_ARRAY_RESERVE(group->cpu_tasks, 1))
        return wf_fail_memory(err, "the calls of a group");
    if (comm->device.gpu)
        group->gpu_tasks.items[group->gpu_tasks.count++] =
            (struct wf_gpu_task){ .engine = &comm->gpu,
                                  .witness = &comm->monitor.witness,
                                  .work = work,
                                  .turn = { .streams = batch->streams.items,
                                            .stream_count = batch->streams.count } };
    else
        group->cpu_tasks.items[group->cpu_tasks.count++] =
            (struct wf_cpu_task){ .engine = &comm->cpu, .work = work };
    return WF_OK;
}

static enum wf_cause launch_observed(struct group *group, struct wf_error *err)
{
    struct wf_batch *batches = group->batches.items;
    struct wf_gpu_task *tasks = group->gpu_tasks.items;
    for (size_t i = 0, on_gpu = 0; i < group->used; i++)
        if (batches[i].comm->device.gpu)
            wf_episode_before_launch(&batches[i].episode, &tasks[on_gpu++]);
    enum wf_cause cause = wf_gpu_launch(tasks, group->gpu_tasks.count, err);
    for (size_t i = 0, on_gpu = 0; i < group->used; i++)
        if (batches[i].comm->device.gpu)
            wf_episode_after_launch(&batches[i].episode, &tasks[on_gpu++], cause != WF_OK);
    return cause;
}

static void pace(void *pointer, size_t index)
{
    struct group *group = pointer;
    struct wf_cpu_task *task = &group->cpu_tasks.items[index];
    struct wf_batch *batch = &group->batches.items[index];
    while (&batch->comm->cpu != task->engine) /* Batches on GPUs may come before it. */
        batch++;
    wf_episode_pace(&batch->episode, task);
}

static bool run_observed(struct group *group)
{
    struct wf_batch *batches = group->batches.items;
    for (size_t i = 0, on_cpu = 0; i < group->used; i++)
        if (!batches[i].comm->device.gpu)
            wf_episode_before_run(&batches[i].episode, &group->cpu_tasks.items[on_cpu++]);
    return wf_cpu_run_paced(group->cpu_tasks.items, group->cpu_tasks.count, pace, group);
}

/* Inlined, so that a plain group pays nothing for `observed`. */
WF_INLINE enum wf_cause communicate(struct group *group, bool observed, struct wf_error *err)
{
    struct wf_batch *batches = group->batches.items;
    for (size_t i = 0; i < group->used; i++)
        WF_TRY(add_task(group, &batches[i], err));
    if (group->gpu_tasks.count > 0)
        WF_TRY(observed ? launch_observed(group, err)
                        : wf_gpu_launch(group->gpu_tasks.items, group->gpu_tasks.count, err));
    for (size_t i = 0, on_gpu = 0; i < group->used; i++)
        wf_batch_note_start(&batches[i], batches[i].comm->device.gpu &&
                                             group->gpu_tasks.items[on_gpu++].turn.graph);
    if (group->cpu_tasks.count == 0)
        return WF_OK;
    bool done =
        observed ? run_observed(group) : wf_cpu_run(group->cpu_tasks.items, group->cpu_tasks.count);
    for (size_t i = 0; i < group->used; i++)
        wf_batch_note_end(&batches[i]);
    if (done)
        return WF_OK;
    /* Ask all, so that each failed rank tells its peers now. The earliest error is returned. */
    enum wf_cause cause = WF_OK;
    for (size_t i = group->used; i-- > 0;)
        if (wf_comm_error(group->batches.items[i].comm, err) != WF_OK)
            cause = err->cause;
    wf_dump_settle(); /* The program may end at once. */
    return cause;
}

__attribute__((noinline)) static enum wf_cause run_unusual(struct group *group, bool *in_progress,
                                                           struct wf_error *err)
{
    if (group->opening_jobs)
        WF_TRY(wf_jobs_run(take_in_order(&group->opening_jobs), in_progress, err));
    for (size_t i = 0; i < group->used; i++)
        if (group->batches.items[i].episode.observer)
            wf_episode_seal(&group->batches.items[i].episode);
    WF_TRY(wf_one_sided_run(&group->one_sided, false, err));
    WF_TRY(communicate(group, true, err));
    WF_TRY(wf_one_sided_run(&group->one_sided, true, err));
    if (!group->closing_jobs)
        return WF_OK;
    clear_episodes(group);
    wf_one_sided_clear(&group->one_sided);
    clear_batches(group);
    return wf_jobs_run(take_in_order(&group->closing_jobs), in_progress, err);
}

/* Leaves one level. At the outermost, gives the error that spoilt the group. */
static enum wf_cause leave(struct group *group, struct wf_error *err)
{
    if (group->depth == 0)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "groups belong to the thread that started them",
                       "a group was ended that ncclGroupStart had not started");
    if (--group->depth > 0 || group->error.cause == WF_OK)
        return WF_OK;
    *err = group->error;
    reset(group);
    return err->cause;
}

enum wf_cause wf_group_end(bool *in_progress, struct wf_error *err)
{
    struct group *group = current_group();
    WF_TRY(leave(group, err));
    if (group->depth > 0)
        return WF_OK;
    enum wf_cause cause =
        group->unusual ? run_unusual(group, in_progress, err) : communicate(group, false, err);
    reset(group);
    return cause;
}

enum wf_cause wf_group_simulate_end(double *cost_ns, struct wf_error *err)
{
    struct group *group = current_group();
    WF_TRY(leave(group, err));
    if (group->depth > 0)
        return WF_OK;
    *cost_ns = 0;
    for (size_t i = 0; i < group->used; i++)
        if (group->batches.items[i].cost_ns > *cost_ns)
            *cost_ns = group->batches.items[i].cost_ns;
    reset(group);
    return WF_OK;
}
