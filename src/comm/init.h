/* comm/init.h: creating a communicator at a rendezvous: from nothing, or by growing another. */
#pragma once
#include "comm/comm.h"
#include "control/launcher.h"

struct wf_init_request {
    const struct wf_id *id;         /* or NULL, and then the ranks meet through `launch` */
    const struct wf_launch *launch; /* its local rank gives a GPU to a thread that has none */
    int rank, ranks;
    int ordinal; /* as for wf_device_select */
    const struct wf_config *config;
    struct wf_comm *parent; /* for wf_comm_grow, and else NULL */
};

/* Adds a job to the thread's open group. *handle is set at once; it is set to NULL again if a
 * blocking init fails or its group is dropped. */
enum wf_cause wf_comm_init(void **handle, const struct wf_init_request *request,
                           struct wf_error *err);

/* Collective. The second stage of a communicator for NVSHMEM, whose init has only met the ranks.
 * After an error the caller abandons it. */
enum wf_cause wf_comm_complete(struct wf_comm *comm, int ordinal, struct wf_error *err);

/* The same as wf_comm_init for a rank of `parent`, which keeps its number and its device. The id is
 * that from wf_comm_make_grow_id on any one rank. The new ranks call wf_comm_init. */
enum wf_cause wf_comm_grow(void **handle, const struct wf_init_request *request,
                           struct wf_error *err);

/* Opens the rendezvous for the next grow, and closes an earlier one that nobody has joined. */
enum wf_cause wf_comm_make_grow_id(struct wf_comm *comm, struct wf_id *id, struct wf_error *err);

/* Reads the settings, and applies those that hold for the whole process. */
enum wf_cause wf_settings_adopt(struct wf_settings *settings, struct wf_error *err);
