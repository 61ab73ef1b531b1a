/* comm/registry.h: a communicator's registered buffers and windows. Thread-safe. */
#pragma once
#include "comm/comm.h"

/* Mapped peers gain nothing from a plain registration, so it is only kept count of. */
enum wf_cause wf_registry_add_buffer(struct wf_comm *comm, const void *start, uint64_t bytes,
                                     void **handle, struct wf_error *err);
enum wf_cause wf_registry_remove_buffer(struct wf_comm *comm, void *handle, struct wf_error *err);

/* Collective: adds a job to the thread's open group, which sets *handle. */
enum wf_cause wf_registry_add_window(struct wf_comm *comm, const void *start, uint64_t bytes,
                                     void **handle, struct wf_error *err);

/* Collective, for a job that has the context current. `cause` is as for wf_session_gather. If it
 * succeeds, it takes over an `owned` buffer with a device communicator's resources. */
enum wf_cause wf_registry_create_window(struct wf_comm *comm, enum wf_cause cause,
                                        const void *start, uint64_t bytes,
                                        const struct wf_buffer *owned, void **handle,
                                        struct wf_error *err);

/* For a job: warns, once, if kernels cannot compute the peers' addresses in some window. */
void wf_registry_warn_of_askew(struct wf_comm *comm);

/* On the CPU, only the record's `start` is set. */
struct wf_window_facts {
    struct ncclWindow_vidmem record;
    struct weft_extent extent; /* of the peer that was asked about, if that is a rank */
    char *multicast;
    bool is_mapped;
};

enum wf_cause wf_registry_describe(struct wf_comm *comm, const void *handle, int peer,
                                   struct wf_window_facts *out, struct wf_error *err);

/* Local, and wait for no peer: the mappings go once nothing can be using them. */
enum wf_cause wf_registry_remove_resources(struct wf_comm *comm, void *handle,
                                           struct wf_error *err);
enum wf_cause wf_registry_remove_window(struct wf_comm *comm, void *handle, struct wf_error *err);

/* Unmaps the removed windows that nothing can be using, unless the communicator has failed. */
void wf_registry_sweep(struct wf_comm *comm);

/* Between these two, the views that wf_registry_locate gives stay mapped. `captured` says that
 * they went into a graph. */
void wf_registry_hold(struct wf_comm *comm);
void wf_registry_let_go(struct wf_comm *comm, bool captured);

/* Finds a window that holds a range, and gives its place (wf_place). 0 if there is none. */
uint64_t wf_registry_locate(struct wf_comm *comm, const void *pointer, uint64_t bytes,
                            struct wf_window_view *view);

/* The same by handle, for a window that a rank is to write to. NULL if it is not registered. */
const struct wf_window *wf_registry_find(struct wf_comm *comm, const void *handle);

/* For a context that is gone: forgets all that wf_registry_destroy would give to the driver. */
void wf_registry_abandon(struct wf_comm *comm);

/* Frees all entries. Needs the context current, and the GPU idle. */
void wf_registry_destroy(struct wf_comm *comm);
