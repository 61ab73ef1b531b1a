/* shmem/context.c: making contexts, and checking the PE numbers that go with them. */
#include "shmem/context.h"

#include "base/lock.h"
#include "shmem/courier.h"
#include "shmem/ending.h"

struct context {
    struct wf_pooled pooled;
    struct wf_team *team;
};

WF_DEFINE_LOCK(contexts_lock)
static struct wf_pool contexts = { .bytes = sizeof(struct context) };

void *wf_context_create(struct wf_team *team)
{
    pthread_mutex_lock(&contexts_lock);
    struct context *context = wf_pool_take(&contexts);
    if (context)
        context->team = team;
    pthread_mutex_unlock(&contexts_lock);
    return context;
}

void wf_context_destroy(const char *call, void *handle)
{
    wf_context_team(call, handle);
    if (handle == WF_DEFAULT_CONTEXT)
        wf_end_job(call, NULL, "the default context cannot be destroyed");
    wf_courier_quiet(call);
    wf_fence();
    pthread_mutex_lock(&contexts_lock);
    wf_pool_give(&contexts, handle);
    pthread_mutex_unlock(&contexts_lock);
}

void wf_contexts_destroy(const struct wf_team *team)
{
    wf_fence();
    pthread_mutex_lock(&contexts_lock);
    for (struct wf_pooled *object = contexts.live, *next; object; object = next) {
        next = object->next;
        if (!team || ((struct context *)object)->team == team)
            wf_pool_give(&contexts, object);
    }
    pthread_mutex_unlock(&contexts_lock);
}

struct wf_team *wf_context_team(const char *call, const void *handle)
{
    if (wf_pe.count > 0 && wf_pool_holds(&contexts, handle))
        return ((const struct context *)handle)->team;
    wf_require_pe(call);
    if (handle != WF_DEFAULT_CONTEXT)
        wf_end_job(call, NULL, "%p is not a context, or has been destroyed", handle);
    return wf_team_find(call, WF_WORLD_TEAM);
}

int wf_context_translate(const char *call, const void *handle, int pe)
{
    const struct wf_team *team = wf_context_team(call, handle);
    if (pe < 0 || pe >= team->members.size)
        wf_end_job(call, NULL, "PE %d does not exist: %s has PEs 0 to %d", pe,
                   team->handle == WF_WORLD_TEAM ? "the job" : "the context's team",
                   team->members.size - 1);
    return wf_members_pe(team->members, pe);
}
