/* net/registrations.h: the memory that an RDMA back end has registered with one adapter.
 *
 * An entry cannot go stale, because only memory that Weft maps and unmaps itself gets one, and its
 * owner drops it before unmapping. A program's buffer is never found here, and is copied instead.
 * One thread at a time uses a table. */
#pragma once
#include "base/array.h"
#include "base/error.h"

struct wf_registration {
    const char *base;
    size_t bytes;
    void *handle;
};

/* The back end fills in all but `entries`, which starts as zeros. */
struct wf_registrations {
    const char *adapter; /* for messages */
    void *context;

    /* Gives a handle, or NULL with errno set. Peers may write to the range only if `exposed`. */
    void *(*enroll)(void *context, void *base, size_t bytes, bool exposed);
    void (*withdraw)(void *handle);

    WF_ARRAY(struct wf_registration) entries;
};

/* The range must be shared memory or be kept from forked children, so that a fork cannot move its
 * pages. The error explains the limit on locked memory, if that may be why. */
enum wf_cause wf_registrations_add(struct wf_registrations *table, void *base, size_t bytes,
                                   bool exposed, struct wf_error *err);

/* The handle of an entry that holds the whole range, or NULL. */
void *wf_registrations_find(const struct wf_registrations *table, const void *data, size_t bytes);

/* Withdraws the entries that overlap the range, which may then be unmapped. */
void wf_registrations_drop(struct wf_registrations *table, const void *base, size_t bytes);

/* Withdraws them all, and frees the table's memory. */
void wf_registrations_clear(struct wf_registrations *table);

/* For an adapter's refusal that left errno set: `what` goes on from "cannot ". */
enum wf_cause wf_fail_adapter(struct wf_error *err, const char *adapter, const char *what);
