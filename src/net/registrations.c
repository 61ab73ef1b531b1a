/* net/registrations.c: a table of registered ranges. It has a handful, so it is a list. */
#include "net/registrations.h"

#include <stdio.h>
#include <sys/resource.h>

enum wf_cause wf_fail_adapter(struct wf_error *err, const char *adapter, const char *what)
{
    struct rlimit limit;
    if ((errno != ENOMEM && errno != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
        limit.rlim_cur == RLIM_INFINITY)
        return wf_fail_errno(err, "%s cannot %s", adapter, what);
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   "set `ulimit -l unlimited` for the ranks: a launcher's daemon or a container "
                   "may have a lower limit than a login shell",
                   "%s cannot %s: %m (this process may lock %ju KiB)", adapter, what,
                   (uintmax_t)(limit.rlim_cur / WF_KIB));
}

enum wf_cause wf_registrations_add(struct wf_registrations *table, void *base, size_t bytes,
                                   bool exposed, struct wf_error *err)
{
    char what[64];
    if (!WF_ARRAY_RESERVE(table->entries, 1))
        return wf_fail_memory(err, "the table of registered memory");
    snprintf(what, sizeof what, "register %ju KiB", (uintmax_t)wf_div_up(bytes, WF_KIB));
    void *handle = table->enroll(table->context, base, bytes, exposed);
    if (!handle)
        return wf_fail_adapter(err, table->adapter, what);
    table->entries.items[table->entries.count++] = (struct wf_registration){ base, bytes, handle };
    return WF_OK;
}

void *wf_registrations_find(const struct wf_registrations *table, const void *data, size_t bytes)
{
    for (size_t i = 0; i < table->entries.count; i++) {
        const struct wf_registration *entry = &table->entries.items[i];
        uintptr_t offset = (uintptr_t)data - (uintptr_t)entry->base;
        if (offset < entry->bytes && bytes <= entry->bytes - offset)
            return entry->handle;
    }
    return NULL;
}

void wf_registrations_drop(struct wf_registrations *table, const void *base, size_t bytes)
{
    size_t kept = 0;
    for (size_t i = 0; i < table->entries.count; i++) {
        struct wf_registration entry = table->entries.items[i];
        uintptr_t mine = (uintptr_t)entry.base, theirs = (uintptr_t)base;
        if (mine - theirs < bytes || (bytes > 0 && theirs - mine < entry.bytes))
            table->withdraw(entry.handle);
        else
            table->entries.items[kept++] = entry;
    }
    table->entries.count = kept;
}

void wf_registrations_clear(struct wf_registrations *table)
{
    wf_registrations_drop(table, NULL, SIZE_MAX);
    free(table->entries.items);
    table->entries.items = NULL;
    table->entries.capacity = 0;
}
