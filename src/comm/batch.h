/* comm/batch.h: the calls that one group makes on one communicator, and turning them into work. */
#pragma once
#include "comm/comm.h"
#include "observe/episode.h"

/* A call whose arguments have been checked. A send's or receive's peer is its signature's root. */
struct wf_call {
    struct wf_signature signature;
    const void *in;
    void *out;
    wf_cu_stream stream;
    uint64_t scalar;
    const void *scalar_at;
};

struct wf_pending_transfer {
    struct wf_transfer transfer;
    uint32_t order;
    uint16_t peer;
    uint8_t direction;
};

/* Starts as zeros. Its arrays are kept from one group to the next. */
struct wf_batch {
    struct wf_comm *comm; /* holds a reference */
    bool holds_windows;
    double cost_ns;
    WF_ARRAY(wf_cu_stream) streams;
    WF_ARRAY(struct wf_collective) collectives;
    WF_ARRAY(struct wf_pending_transfer) pending;
    WF_ARRAY(struct wf_transfer) transfers;
    WF_ARRAY(struct wf_lane) lanes;
    struct wf_episode episode; /* its group clears it */
};

enum wf_cause wf_batch_add(struct wf_batch *batch, const struct wf_call *call,
                           struct wf_error *err);

/* Instead of that, if the communicator has an observer. The call is inside `depth` groups. */
enum wf_cause wf_batch_add_observed(struct wf_batch *batch, const struct wf_call *call, int depth,
                                    struct wf_error *err);

/* Sorts the transfers into lanes. *out points into the batch. */
enum wf_cause wf_batch_seal(struct wf_batch *batch, struct wf_work *out, struct wf_error *err);

/* For the rank's reports: its calls are starting, or have gone into a graph; and on the CPU, are
 * over. */
void wf_batch_note_start(const struct wf_batch *batch, bool captured);
void wf_batch_note_end(const struct wf_batch *batch);

/* Empties it, and releases the communicator. `captured` says that its work went into a graph. */
void wf_batch_clear(struct wf_batch *batch, bool captured);

/* Frees the arrays of an empty batch. */
void wf_batch_destroy(struct wf_batch *batch);
