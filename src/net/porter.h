/* net/porter.h: puts over a carrier that keeps no order, which libfabric and plugins both are.
 *
 * Small puts are packed into numbered messages, called parcels, and the receiver lands those in the
 * order of their numbers. If the carrier has remote writes, large puts use them, and a parcel is
 * held back until the writes before it are known to have landed.
 *
 * What a carrier calls sent may still die with the process. So each parcel says how many its sender
 * has landed in turn, and a put depends on this rank until it is confirmed in that way.
 *
 * A put between twins is a write, or else a piece that is sent apart from the parcels. The parcel
 * after it says where it goes. The receiver keeps that parcel, and so all later flags, until an
 * intake of those bytes has ended. */
#pragma once
#include "net/backend.h"
#include "net/loads.h"

/* The most loads on their way to one peer. */
#define WF_PORTER_WINDOW 64

/* In the last kind, the first put has no bytes, and is one between the twins. */
enum wf_parcel_kind { WF_PUTS, WF_RECEIPT, WF_PUTS_AFTER_TWIN };

/* In the byte order of the hosts. A parcel without puts may be a mere receipt, with no number. */
struct wf_parcel_head {
    uint64_t pass; /* the receiver's secret */
    uint32_t rank; /* the sender's */
    uint32_t number, confirmed;
    uint32_t kind;
};

/* Before the bytes of each put, which are padded to whole words. */
struct wf_parcel_put {
    uint64_t offset, bytes;
};

struct wf_early_parcel;

/* The traffic with one peer, from its first use on. */
struct wf_porter_route {
    int peer;
    enum { WF_PORTER_OPEN, WF_PORTER_FAILED, WF_PORTER_CLOSED } state;
    struct wf_load *first, *last; /* those that are not known to have landed */
    uint32_t posted;              /* parcels */

    uint32_t landed;
    bool owes_receipt;
    struct wf_early_parcel *early; /* by their numbers */

    struct wf_porter_route *next_busy;
    bool busy;
};

struct wf_porter_peer {
    struct wf_porter_route *route; /* or NULL */
    uint64_t pass;
    _Atomic uint64_t unanswered_since_ns; /* or 0; relaxed, for `inspect` */
};

struct wf_porter;

struct wf_carrier {
    /* Starts a load on its way, and later calls wf_porter_carried. False if it cannot now. The test
     * of a twin posts loads whose peer is this rank. */
    bool (*post)(struct wf_porter *porter, struct wf_load *load);

    const char *advice; /* for a path that does not work */
};

/* A back end's state starts with this, and sets the first three fields in `open`. */
struct wf_porter {
    struct wf_net net;
    const struct wf_carrier *carrier;
    struct wf_load_pool parcels, writes; /* the latter has no room if the carrier cannot write */

    struct wf_slabs slabs;
    struct wf_porter_peer *peers;
    struct wf_porter_route *busy; /* the list of those with something to do */
    int starved;                  /* a peer for which there was no memory, or -1 */
    uint64_t moved_ns, reviewed_ns;
    struct wf_error silence;
    char *tried_over; /* what the trial's pattern replaces */

    struct wf_twin twin;          /* all zeros without one */
    struct wf_buffer twin_memory; /* held while the carrier may touch it */
    size_t twin_load_bytes;       /* the most in one load; `start` sets it */
    struct wf_load_pool twin_loads;
    struct wf_error loop_failure; /* of a load from this rank to itself */
    bool loop_is_busy;            /* the carrier still has one of those */
};

/* Collective, for `start`, once the carrier can reach all peers. Sends a pattern to one peer and
 * checks what has come from others. It starts the tender, so the caller no longer drives. */
enum wf_cause wf_porter_start(struct wf_porter *porter, struct wf_error *err);

/* For `close`, once the carrier has let go of all memory. Frees all but *porter. */
void wf_porter_close(struct wf_porter *porter);

/* The back end's functions of these names. */
void wf_porter_put(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes);
void wf_porter_lend(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes);
void wf_porter_lend_twin(struct wf_net *net, int peer, uint64_t offset, uint64_t from,
                         size_t bytes);
bool wf_porter_flush(struct wf_net *net);
bool wf_porter_is_sending(struct wf_net *net, int peer);
void wf_porter_inspect(struct wf_net *net, int peer, struct wf_path *path);

/* The carrier is done with a load: a write has landed, a parcel's or a piece's memory is free. */
void wf_porter_carried(struct wf_porter *porter, struct wf_load *load);

/* A message has come, with any bytes in it. They are free again on return. */
void wf_porter_deliver(struct wf_porter *porter, const char *parcel, size_t bytes);

/* Nothing more will pass to `peer`. `why` is as for wf_net_cut. */
void wf_porter_fail(struct wf_porter *porter, int peer, const struct wf_error *why);

/* How long to sleep if nothing tells when the carrier has work: longer, the longer it had none. */
uint64_t wf_porter_nap_ns(const struct wf_porter *porter);

/* For `attach`, before the carrier registers the twin. */
enum wf_cause wf_porter_take_twin(struct wf_porter *porter, const struct wf_twin *twin,
                                  struct wf_error *err);

/* And after that: the test that twin.h describes. */
enum wf_cause wf_porter_test_twin(struct wf_porter *porter, struct wf_error *err);

/* Drives the carrier for a moment. Fails if the test has, or has gone on for too long. */
enum wf_cause wf_porter_await_loop(struct wf_porter *porter, uint64_t since_ns,
                                   struct wf_error *err);

/* Once the carrier has let go of the twin. There need not be one. */
void wf_porter_drop_twin(struct wf_porter *porter);

/* For the porter's own files. */

/* NULL if memory is short, which fails the peer. */
struct wf_porter_route *wf_porter_route(struct wf_porter *porter, int peer);
void wf_porter_note_work(struct wf_porter *porter, struct wf_porter_route *route);
void wf_porter_confirm(struct wf_porter *porter, struct wf_porter_route *route, uint32_t parcels);
bool wf_porter_post_intakes(struct wf_porter *porter, struct wf_porter_route *route);
void wf_porter_land_kept(struct wf_porter *porter, struct wf_porter_route *route);

/* Makes a load carry bytes from offset `from` of the twin to `offset` of the peer's. */
void wf_porter_aim_twin(const struct wf_porter *porter, struct wf_load *load, uint64_t offset,
                        uint64_t from, size_t bytes);

/* Leaves *out NULL if those bytes of the twin need none. */
enum wf_cause wf_porter_make_intake(struct wf_porter *porter, int peer, struct wf_parcel_put put,
                                    struct wf_load **out, struct wf_error *err);
void wf_porter_route_destroy(struct wf_porter_route *route);
