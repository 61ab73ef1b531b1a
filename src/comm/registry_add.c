/* comm/registry_add.c: registering a window on all ranks, and describing it to kernels. */
#include "base/log.h"
#include "comm/group.h"
#include "comm/multicast.h"
#include "comm/registry_state.h"

/* Where kernels look for the start of the LSA team's first rank. NULL makes them fault, which is
 * better than their taking the wrong bytes for a peer's. */
static char *flat_base_of(const struct wf_comm *comm, const struct wf_window *window)
{
    const struct weft_extent *team = &window->reach[comm->rank - comm->rank % comm->lsa_size];
    for (int i = 1; i < comm->lsa_size; i++)
        if (!window->view.base || team[i].start != team->start + (uint64_t)i * window->view.stride)
            return NULL;
    return team->start;
}

struct ncclWindow_vidmem wf_window_entry_record(const struct wf_comm *comm,
                                                const struct wf_window_entry *entry)
{
    const struct wf_window *window = &entry->window;
    return (struct ncclWindow_vidmem){
        .state = comm->device_api.directory.state,
        .lsaFlatBase = flat_base_of(comm, window),
        .lsaRank = comm->rank % comm->lsa_size,
        .worldRank = comm->rank,
        .stride4G = (uint32_t)(window->view.stride >> 32),
        .mcOffset4K =
            window->multicast ? (uint32_t)((window->multicast - comm->multicast.base) / 4096) : 0,
        .id = entry->serial,
        .start = (char *)window->start,
        .bytes = window->bytes,
        .local = window->reach[comm->rank].start,
    };
}

void wf_registry_warn_of_askew(struct wf_comm *comm)
{
    const void *askew = NULL;
    pthread_mutex_lock(&comm->lock);
    for (const struct wf_window_entry *entry = comm->windows; entry; entry = entry->next)
        if (!entry->removed && !flat_base_of(comm, &entry->window))
            askew = entry->window.start;
    pthread_mutex_unlock(&comm->lock);
    if (!askew || comm->device_api.warned)
        return;
    comm->device_api.warned = true;
    wf_log(WF_LOG_ALWAYS, comm->rank,
           "a kernel that takes a peer's pointer into the window at %p will fault; take its memory "
           "from ncclMemAlloc, and register it at the same offset on every rank",
           askew);
}

/* Gives a new entry its handle, and marks the slots of `live` windows. Clears *unique if an old
 * window has the same id: ids wrap. */
static enum wf_cause name_entry(struct wf_comm *comm, struct wf_window_entry *fresh, bool *live,
                                bool *unique, struct wf_error *err)
{
    struct wf_directory *directory = &comm->device_api.directory;
    bool taken[WF_MAX_WINDOWS + 1] = { false };
    pthread_mutex_lock(&comm->lock);
    for (const struct wf_window_entry *entry = comm->windows; entry; entry = entry->next) {
        *unique = *unique && entry->id != fresh->id;
        taken[entry->slot] = true;
        live[entry->slot] = !entry->removed;
    }
    pthread_mutex_unlock(&comm->lock);
    fresh->handle = fresh;
    if (!comm->device.gpu)
        return WF_OK;
    while (taken[fresh->slot])
        fresh->slot++;
    if (fresh->slot == WF_MAX_WINDOWS)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "deregister some, or register larger ranges",
                       "a communicator on GPUs has at most %d windows", WF_MAX_WINDOWS);
    WF_TRY(wf_directory_open(directory, comm->gpu.module, &comm->device, comm->ranks, err));
    fresh->handle = wf_directory_record(directory, fresh->slot);
    return WF_OK;
}

/* A peer may put to it as soon as the ranks have agreed. */
static enum wf_cause offer_to_kernels(struct wf_comm *comm, const struct wf_window_entry *entry,
                                      const bool *live, struct wf_error *err)
{
    const struct weft_extent *extents = entry->window.reach;
    struct ncclWindow_vidmem record = wf_window_entry_record(comm, entry);
    WF_TRY(wf_directory_enter(&comm->device_api.directory, entry->slot, &record, extents,
                              comm->lsa_size, live, err));
    struct wf_open_window target = { entry->serial, extents[comm->rank].start,
                                     extents[comm->rank].bytes };
    return wf_targets_add(&comm->device_api.targets, target, err);
}

static enum wf_cause fill_entry(struct wf_comm *comm, enum wf_cause cause,
                                struct wf_window_entry *entry, const void *start, uint64_t bytes,
                                struct wf_error *err)
{
    bool live[WF_MAX_WINDOWS] = { false };
    struct wf_window_request request = { comm->session,
                                         &comm->device,
                                         comm->rank,
                                         comm->ranks,
                                         start,
                                         bytes,
                                         .mappable = comm->settings.windows &&
                                                     comm->fabric.medium != WF_PINNED_MEMORY };
    entry->id = comm->windows_made++ % WF_MAX_WINDOW_ID + 1;
    entry->serial = comm->windows_made;
    if (cause == WF_OK)
        cause = name_entry(comm, entry, live, &request.mappable, err);
    cause = wf_window_create(&entry->window, cause, &request, err);
    if (cause == WF_OK)
        cause = wf_comm_bind_window(comm, &entry->window, err);
    if (cause == WF_OK && comm->device.gpu)
        cause = offer_to_kernels(comm, entry, live, err);
    cause = wf_session_agree(comm->session, cause, "registering a window", err);
    if (cause != WF_OK)
        wf_targets_remove(&comm->device_api.targets, entry->serial);
    return cause;
}

enum wf_cause wf_registry_create_window(struct wf_comm *comm, enum wf_cause cause,
                                        const void *start, uint64_t bytes,
                                        const struct wf_buffer *owned, void **handle,
                                        struct wf_error *err)
{
    struct wf_window_entry spare = { 0 }, *entry = calloc(1, sizeof *entry);
    if (cause == WF_OK && !entry)
        cause = wf_fail_memory(err, "a window");
    if (cause == WF_OK)
        wf_registry_sweep(comm);
    if (fill_entry(comm, cause, entry ? entry : &spare, start, bytes, err) != WF_OK) {
        wf_window_entries_destroy(entry);
        return err->cause;
    }
    assert(entry); /* A gather that is given an error fails. */
    if (owned)
        entry->owned = *owned;
    *handle = entry->handle;
    pthread_mutex_lock(&comm->lock);
    entry->next = comm->windows;
    comm->windows = entry;
    atomic_fetch_add_explicit(&comm->window_count, 1, memory_order_relaxed);
    pthread_mutex_unlock(&comm->lock);
    return WF_OK;
}

struct window_job {
    struct wf_job job;
    const void *start;
    uint64_t bytes;
    void **handle;
};

static enum wf_cause run_window(struct wf_job *base, enum wf_cause cause, struct wf_error *err)
{
    const struct window_job *job = (struct window_job *)base;
    struct wf_comm *comm = base->comm;
    struct wf_cu_scope scope;
    void *handle = NULL;
    cause = wf_job_enter(comm, &scope, cause, err);
    cause = wf_registry_create_window(comm, cause, job->start, job->bytes, NULL, &handle, err);
    WF_TRY(wf_job_leave(comm, &scope, cause, err));
    if (atomic_load_explicit(&comm->device_api.users, memory_order_relaxed) > 0)
        wf_registry_warn_of_askew(comm);
    return wf_comm_publish(comm, job->handle, handle, err);
}

enum wf_cause wf_registry_add_window(struct wf_comm *comm, const void *start, uint64_t bytes,
                                     void **handle, struct wf_error *err)
{
    static const struct wf_job_type type = { .run = run_window };
    WF_TRY(wf_comm_check_usable(comm, err));
    struct window_job *job = wf_job_create(sizeof *job, &type, comm, err);
    if (!job)
        return err->cause;
    job->start = start;
    job->bytes = bytes;
    job->handle = handle;
    *handle = NULL;
    return wf_group_add_job(&job->job, err);
}
