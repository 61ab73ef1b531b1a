/* comm/registry_state.h: a window as the registry keeps it. */
#pragma once
#include "comm/registry.h"

struct wf_window_entry {
    struct wf_window_entry *next;
    struct wf_window window;
    struct wf_buffer owned; /* its memory, if it has a device communicator's resources */
    void *handle;           /* on a GPU, the address of its record there */
    size_t slot;            /* of that record */
    uint32_t id, serial; /* the same on all ranks: for headers, and for GIN, which has more bits */
    bool removed;
    bool located;  /* by a group that has not let go yet */
    bool captured; /* a graph may use it */
    uint64_t mark; /* 0 until only work that is already launched can use it */
};

/* Takes a list, or NULL. Needs the context current. */
void wf_window_entries_destroy(struct wf_window_entry *entries);

/* What kernels are told of a window. */
struct ncclWindow_vidmem wf_window_entry_record(const struct wf_comm *comm,
                                                const struct wf_window_entry *entry);
