/* comm/registry.c: the lists of registered buffers and windows. */
#include "comm/registry.h"

#include "comm/group.h"
#include "comm/multicast.h"
#include "comm/progress.h"

struct wf_registration {
    struct wf_registration *next;
    const void *start;
    uint64_t bytes;
    size_t references;
};

struct wf_window_entry {
    struct wf_window_entry *next;
    struct wf_window window;
    void *handle; /* on a GPU, the address of its record there */
    uint32_t id;  /* the same on all ranks */
    bool removed;
    bool located;  /* by a group that has not let go yet */
    bool captured; /* a graph may use it */
    uint64_t mark; /* 0 until only work that is already launched can use it */
};

enum wf_cause wf_registry_add_buffer(struct wf_comm *comm, const void *start, uint64_t bytes,
                                     void **handle, struct wf_error *err)
{
    pthread_mutex_lock(&comm->lock);
    struct wf_registration *entry = comm->registrations;
    while (entry && (entry->start != start || entry->bytes != bytes))
        entry = entry->next;
    if (!entry && (entry = malloc(sizeof *entry))) {
        *entry = (struct wf_registration){ comm->registrations, start, bytes, 0 };
        comm->registrations = entry;
    }
    if (entry)
        entry->references++;
    pthread_mutex_unlock(&comm->lock);
    *handle = entry;
    return entry ? WF_OK : wf_fail_memory(err, "a registration");
}

enum wf_cause wf_registry_remove_buffer(struct wf_comm *comm, void *handle, struct wf_error *err)
{
    pthread_mutex_lock(&comm->lock);
    struct wf_registration **at = &comm->registrations;
    while (*at && *at != handle)
        at = &(*at)->next;
    struct wf_registration *entry = *at;
    bool found = entry != NULL;
    if (found && --entry->references == 0) {
        *at = entry->next;
        free(entry);
    }
    pthread_mutex_unlock(&comm->lock);
    if (found)
        return WF_OK;
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, "deregister each handle from ncclCommRegister once",
                   "handle %p is not registered with this communicator", handle);
}

static void destroy_entries(struct wf_window_entry *entries)
{
    for (struct wf_window_entry *entry = entries, *next; entry; entry = next) {
        next = entry->next;
        wf_window_destroy(&entry->window);
        free(entry);
    }
}

/* Marks the removed windows that no later launch can use. Returns the highest mark, or 0. */
static uint64_t mark_unreachable(struct wf_comm *comm)
{
    uint64_t highest = 0;
    pthread_mutex_lock(&comm->lock);
    for (struct wf_window_entry *entry = comm->windows; entry; entry = entry->next) {
        if (!entry->mark && entry->removed && comm->window_users == 0 &&
            !(entry->captured && wf_order_has_graphs(&comm->gpu.order)))
            entry->mark = ++comm->windows_marked;
        highest = wf_max(highest, entry->mark);
    }
    pthread_mutex_unlock(&comm->lock);
    return highest;
}

/* The driver may block, so it is never called under the lock, which an abort needs. Its answer
 * holds for the windows that were marked before it was asked. */
void wf_registry_sweep(struct wf_comm *comm)
{
    struct wf_window_entry *unused = NULL;
    struct wf_cu_scope scope;
    struct wf_error ignored;
    bool idle;
    uint64_t highest = mark_unreachable(comm);
    if (!highest || wf_comm_error(comm, &ignored) != WF_OK ||
        wf_comm_poll(comm, &idle, &ignored) != WF_OK || !idle ||
        wf_cu_enter(&scope, comm->device.context, &ignored) != WF_OK)
        return;
    pthread_mutex_lock(&comm->lock);
    for (struct wf_window_entry **at = &comm->windows, *entry; (entry = *at);) {
        if (entry->mark && entry->mark <= highest) {
            *at = entry->next;
            entry->next = unused;
            unused = entry;
            atomic_fetch_sub_explicit(&comm->window_count, 1, memory_order_relaxed);
        } else {
            at = &entry->next;
        }
    }
    pthread_mutex_unlock(&comm->lock);
    destroy_entries(unused);
    wf_cu_leave(&scope);
}

/* Gives a new entry its handle. Clears *unique if an old window has the same id: ids wrap. */
static enum wf_cause name_entry(struct wf_comm *comm, struct wf_window_entry *fresh, bool *unique,
                                struct wf_error *err)
{
    bool taken[WF_MAX_WINDOWS + 1] = { false };
    char *records = comm->gpu.window_records;
    pthread_mutex_lock(&comm->lock);
    for (const struct wf_window_entry *entry = comm->windows; entry; entry = entry->next) {
        *unique = *unique && entry->id != fresh->id;
        if (records)
            taken[((char *)entry->handle - records) / WF_WINDOW_RECORD_BYTES] = true;
    }
    pthread_mutex_unlock(&comm->lock);
    size_t slot = 0;
    while (taken[slot])
        slot++;
    if (slot == WF_MAX_WINDOWS)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "deregister some, or register larger ranges",
                       "a communicator on GPUs has at most %d windows", WF_MAX_WINDOWS);
    fresh->handle = records ? records + slot * WF_WINDOW_RECORD_BYTES : (void *)fresh;
    return WF_OK;
}

static enum wf_cause write_record(struct wf_comm *comm, const struct wf_window_entry *entry,
                                  struct wf_error *err)
{
    const struct wf_window *window = &entry->window;
    struct wf_window_view view = { (char *)window->start, 0 };
    if (window->view.base)
        view = (struct wf_window_view){ window->view.base + (window->start - window->origin),
                                        window->view.stride };
    return wf_gpu_engine_record_window(&comm->gpu, entry->handle, view, err);
}

struct window_job {
    struct wf_job job;
    const void *start;
    uint64_t bytes;
    void **handle;
};

static enum wf_cause make_entry(const struct window_job *job, enum wf_cause cause,
                                struct wf_window_entry **out, struct wf_error *err)
{
    struct wf_comm *comm = job->job.comm;
    uint32_t id = comm->windows_made++ % WF_MAX_WINDOW_ID + 1;
    struct wf_window_request request = {
        comm->session, &comm->device,
        comm->ranks,   job->start,
        job->bytes,    .mappable = comm->settings.windows && comm->fabric.medium != WF_PINNED_MEMORY
    };
    struct wf_window window = { 0 };
    struct wf_window_entry *entry = calloc(1, sizeof *entry);
    if (entry)
        entry->id = id;
    if (cause == WF_OK)
        cause = entry ? name_entry(comm, entry, &request.mappable, err)
                      : wf_fail_memory(err, "a window");
    cause = wf_window_create(&window, cause, &request, err);
    if (cause == WF_OK)
        cause = wf_comm_bind_window(comm, &window, err);
    assert(cause != WF_OK || entry); /* A gather that is given an error fails. */
    if (entry)
        entry->window = window;
    if (cause == WF_OK && comm->device.gpu)
        cause = write_record(comm, entry, err);
    *out = entry;
    return wf_session_agree(comm->session, cause, "registering a window", err);
}

static enum wf_cause run_window(struct wf_job *base, enum wf_cause cause, struct wf_error *err)
{
    const struct window_job *job = (struct window_job *)base;
    struct wf_comm *comm = base->comm;
    struct wf_window_entry *entry;
    struct wf_cu_scope scope = { 0 };
    if (cause == WF_OK && (cause = wf_cu_enter(&scope, comm->device.context, err)) == WF_OK)
        wf_registry_sweep(comm);
    cause = make_entry(job, cause, &entry, err);
    assert(cause != WF_OK || entry);
    if (cause == WF_OK) {
        void *handle = entry->handle;
        pthread_mutex_lock(&comm->lock);
        entry->next = comm->windows;
        comm->windows = entry;
        atomic_fetch_add_explicit(&comm->window_count, 1, memory_order_relaxed);
        pthread_mutex_unlock(&comm->lock);
        cause = wf_comm_publish(comm, job->handle, handle, err);
    } else {
        destroy_entries(entry);
        if (err->rank != WF_THIS_RANK)
            wf_monitor_log(&comm->monitor, err);
    }
    wf_cu_leave(&scope);
    return cause;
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

enum wf_cause wf_registry_remove_window(struct wf_comm *comm, void *handle, struct wf_error *err)
{
    pthread_mutex_lock(&comm->lock);
    struct wf_window_entry *entry = comm->windows;
    while (entry && (entry->removed || entry->handle != handle))
        entry = entry->next;
    if (entry)
        entry->removed = true;
    pthread_mutex_unlock(&comm->lock);
    if (!entry)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK,
                       "deregister each handle from ncclCommWindowRegister once",
                       "window %p is not registered with this communicator", handle);
    wf_registry_sweep(comm);
    return WF_OK;
}

void wf_registry_hold(struct wf_comm *comm)
{
    pthread_mutex_lock(&comm->lock);
    comm->window_users++;
    pthread_mutex_unlock(&comm->lock);
}

void wf_registry_let_go(struct wf_comm *comm, bool captured)
{
    pthread_mutex_lock(&comm->lock);
    for (struct wf_window_entry *entry = comm->windows; entry; entry = entry->next) {
        entry->captured |= captured && entry->located;
        entry->located = false;
    }
    comm->window_users--;
    pthread_mutex_unlock(&comm->lock);
}

uint64_t wf_registry_locate(struct wf_comm *comm, const void *pointer, uint64_t bytes,
                            struct wf_window_view *view)
{
    uint64_t place = 0;
    pthread_mutex_lock(&comm->lock);
    for (struct wf_window_entry *entry = comm->windows; entry && !place; entry = entry->next) {
        const struct wf_window *window = &entry->window;
        if (entry->removed || !wf_window_holds(window, pointer, bytes))
            continue;
        entry->located = true;
        *view = (struct wf_window_view){ window->view.base, window->view.stride };
        place = wf_place(entry->id, (uint64_t)((const char *)pointer - window->origin));
    }
    pthread_mutex_unlock(&comm->lock);
    return place;
}

const struct wf_window *wf_registry_find(struct wf_comm *comm, const void *handle)
{
    pthread_mutex_lock(&comm->lock);
    struct wf_window_entry *entry = comm->windows;
    while (entry && (entry->removed || entry->handle != handle))
        entry = entry->next;
    if (entry)
        entry->located = true;
    pthread_mutex_unlock(&comm->lock);
    return entry ? &entry->window : NULL;
}

void wf_registry_abandon(struct wf_comm *comm)
{
    for (struct wf_window_entry *entry = comm->windows; entry; entry = entry->next)
        wf_view_abandon(&entry->window.view);
}

void wf_registry_destroy(struct wf_comm *comm)
{
    destroy_entries(comm->windows);
    for (struct wf_registration *entry = comm->registrations, *next; entry; entry = next) {
        next = entry->next;
        free(entry);
    }
}
