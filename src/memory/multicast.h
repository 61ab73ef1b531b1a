/* memory/multicast.h: one range of addresses that stands for the memory of all GPUs of a host.
 *
 * A communicator has one multicast object, mapped whole for its life, and each window binds its
 * memory at an offset of it: switches have room for few objects. These are one rank's steps, and
 * comm/multicast.h takes all ranks through them. */
#pragma once
#include "memory/segment.h"

struct wf_multicast_object;
struct wf_binding;

/* Starts as zeros. */
struct wf_multicast {
    char *base;        /* NULL if there is no multicast */
    char why_not[256]; /* then a phrase for messages, such as "ranks 0 and 1 share a GPU" */
    int ranks;         /* that an address stands for: those of this host, which are consecutive */
    uint64_t bytes, granule;
    bool warned; /* about a window */
    struct wf_multicast_object *object;
};

/* The steps of set-up, in order. After an error, only wf_multicast_destroy may follow. */

/* Sets the sizes, with room for at least `bytes` on each of `ranks` GPUs. */
enum wf_cause wf_multicast_prepare(struct wf_multicast *multicast, const struct wf_device *gpu,
                                   int ranks, uint64_t bytes, struct wf_error *err);

/* On one of the ranks. *fd is the caller's to close. */
enum wf_cause wf_multicast_create(struct wf_multicast *multicast, int *fd, struct wf_error *err);

/* On all of them, with that descriptor, which is borrowed. */
enum wf_cause wf_multicast_join(struct wf_multicast *multicast, int fd, struct wf_error *err);

/* Sets `base`. This and wf_multicast_bind block in the driver until all ranks have joined. */
enum wf_cause wf_multicast_map(struct wf_multicast *multicast, struct wf_error *err);

#define WF_NO_ROOM UINT64_MAX

/* The first offset from `lowest` on at which this rank has `bytes` free. */
uint64_t wf_multicast_find_room(const struct wf_multicast *multicast, uint64_t lowest,
                                uint64_t bytes);

/* The numbers are whole granules. */
struct wf_bind_request {
    const char *origin;   /* of an allocation */
    uint64_t skip, bytes; /* the part of it to bind */
    uint64_t offset;      /* in the object, where there is room */
    const void *key;      /* for wf_multicast_find */
};

/* One thread at a time. */
enum wf_cause wf_multicast_bind(struct wf_multicast *multicast,
                                const struct wf_bind_request *request, struct wf_binding **out,
                                struct wf_error *err);

/* The multicast address of a bound byte, `offset` into its allocation. NULL if no binding has that
 * key. Thread-safe. */
char *wf_multicast_find(const struct wf_multicast *multicast, const void *key, uint64_t offset);

/* These two are local, and leave a driver that does not answer behind after 2 s. No kernel of this
 * rank may be using the addresses. The first is thread-safe and takes NULL. The second keeps
 * `why_not`, and the object goes with its last binding. */
void wf_binding_release(struct wf_binding *binding);
void wf_multicast_destroy(struct wf_multicast *multicast);

/* For a context that is gone: from now on, those two give nothing to the driver. */
void wf_multicast_abandon(struct wf_multicast *multicast);
