/* comm/registry.c: the lists of registered buffers and windows. */
#include "comm/progress.h"
#include "comm/registry_state.h"

struct wf_registration {
    struct wf_registration *next;
    const void *start;
    uint64_t bytes;
    size_t references;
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

void wf_window_entries_destroy(struct wf_window_entry *entries)
{
    for (struct wf_window_entry *entry = entries, *next; entry; entry = next) {
        next = entry->next;
        wf_window_destroy(&entry->window);
        wf_buffer_destroy(&entry->owned);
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
    if (!highest || wf_comm_error(comm, &ignored) != WF_OK || wf_device_api_is_busy(comm) ||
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
    wf_window_entries_destroy(unused);
    wf_cu_leave(&scope);
}

/* Needs the lock. */
static struct wf_window_entry *find_entry(const struct wf_comm *comm, const void *handle)
{
    struct wf_window_entry *entry = comm->windows;
    while (entry && (entry->removed || entry->handle != handle))
        entry = entry->next;
    return entry;
}

static bool remove_entry(struct wf_comm *comm, const void *handle, bool has_resources)
{
    pthread_mutex_lock(&comm->lock);
    struct wf_window_entry *entry = find_entry(comm, handle);
    bool found = entry && (entry->owned.base != NULL) == has_resources;
    if (found) {
        wf_targets_remove(&comm->device_api.targets, entry->serial);
        entry->removed = true;
    }
    pthread_mutex_unlock(&comm->lock);
    if (found) {
        wf_device_api_await_landing(comm);
        wf_registry_sweep(comm);
    }
    return found;
}

static enum wf_cause fail_unknown(const void *handle, const char *advice, struct wf_error *err)
{
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, advice,
                   "window %p is not registered with this communicator", handle);
}

enum wf_cause wf_registry_remove_window(struct wf_comm *comm, void *handle, struct wf_error *err)
{
    if (remove_entry(comm, handle, false))
        return WF_OK;
    return fail_unknown(handle, "deregister each handle from ncclCommWindowRegister once", err);
}

enum wf_cause wf_registry_remove_resources(struct wf_comm *comm, void *handle, struct wf_error *err)
{
    if (remove_entry(comm, handle, true))
        return WF_OK;
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, "destroy each result of ncclDevCommCreate once",
                   "that is no device communicator of this communicator");
}

enum wf_cause wf_registry_describe(struct wf_comm *comm, const void *handle, int peer,
                                   struct wf_window_facts *out, struct wf_error *err)
{
    pthread_mutex_lock(&comm->lock);
    const struct wf_window_entry *entry = find_entry(comm, handle);
    const struct wf_window *window = entry ? &entry->window : NULL;
    if (window && window->reach) {
        *out = (struct wf_window_facts){ .record = wf_window_entry_record(comm, entry),
                                         .multicast = window->multicast,
                                         .is_mapped = window->view.base != NULL };
        if (peer >= 0 && peer < comm->ranks)
            out->extent = window->reach[peer];
    } else if (window) {
        *out = (struct wf_window_facts){ .record.start = (char *)window->start };
    }
    pthread_mutex_unlock(&comm->lock);
    return window ? WF_OK : fail_unknown(handle, "pass a handle from ncclCommWindowRegister", err);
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
    comm->window_users--;
    for (struct wf_window_entry *entry = comm->windows; entry; entry = entry->next) {
        entry->captured |= captured && entry->located;
        entry->located &=
            comm->window_users > 0; /* It may be another holder that has captured it. */
    }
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
    struct wf_window_entry *entry = find_entry(comm, handle);
    if (entry)
        entry->located = true;
    pthread_mutex_unlock(&comm->lock);
    return entry ? &entry->window : NULL;
}

void wf_registry_abandon(struct wf_comm *comm)
{
    for (struct wf_window_entry *entry = comm->windows; entry; entry = entry->next) {
        wf_view_abandon(&entry->window.view);
        entry->owned.base = NULL;
    }
}

void wf_registry_destroy(struct wf_comm *comm)
{
    wf_window_entries_destroy(comm->windows);
    for (struct wf_registration *entry = comm->registrations, *next; entry; entry = next) {
        next = entry->next;
        free(entry);
    }
}
