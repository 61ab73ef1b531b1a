/* net/loads.h: the buffers in which a porter's bytes wait and travel.
 *
 * They are cut from a few slabs, which stay until the end, so a carrier registers each slab once.
 */
#pragma once
#include "base/array.h"
#include "net/pages.h"

#define WF_MAX_SLABS 64

enum wf_load_kind {
    WF_PARCEL,
    WF_WRITE,
    WF_PIECE,  /* of a twin, over a carrier with no writes; it goes to the peer's next intake */
    WF_INTAKE, /* a receive, a flush or both, after which kernels see a piece or a write */
};

struct wf_load {
    void *carriers_own[8]; /* first, so that the load can be libfabric's context */
    struct wf_load *next;
    int peer;
    int slab; /* that holds `data`, or WF_IN_SEGMENT or WF_IN_TWIN */
    char *data;
    size_t bytes;

    enum wf_load_kind kind;
    bool follows_twin;   /* a parcel whose first put names what went into the twin before it */
    uint64_t begin, end; /* the receiver's memory changes only between these offsets */
    uint32_t number;     /* of a parcel, once it is posted */

    bool posted;
    bool queued, carried; /* by the porter and by the carrier; it is free once neither holds */

    struct wf_load_pool *pool;
    int home_slab;
    char *room;
};

#define WF_IN_SEGMENT (-1)
#define WF_IN_TWIN (-2)

struct wf_slab {
    char *base;
    size_t bytes;
    struct wf_load *loads;
};

struct wf_slabs {
    struct wf_slab items[WF_MAX_SLABS];
    int count;
};

/* Starts as zeros but for `room_bytes`. */
struct wf_load_pool {
    size_t room_bytes, count;
    struct wf_load *free;
};

/* An empty load, whose `data` is its room. NULL if memory is short. */
struct wf_load *wf_load_take(struct wf_load_pool *pool, struct wf_slabs *slabs, int peer);

/* Gives it back, unless someone still holds it. */
void wf_load_release(struct wf_load *load);

void wf_slabs_free(struct wf_slabs *slabs);
