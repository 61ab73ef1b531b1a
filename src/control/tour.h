/* control/tour.h: the exchanges of a wide communicator, each a sweep (sweep.h) over the session's
 * lines. The calling thread drives it, with the control lock. */
#pragma once
#include "control/session_state.h"
#include "control/sweep.h"

struct wf_tour {
    struct wf_sweep sweep;

    /* Set by the caller. */
    struct wf_session *session;
    enum wf_topic topic;
    const bool *excluded; /* or NULL */
    void *data;
    size_t bytes; /* of each rank's share in `data`; with `merge`, of all of it */
    /* Only for a tour that goes on without the ranks that are gone: adds a part to `data`, or with
     * NULL, what this rank knows. */
    void (*merge)(struct wf_tour *tour, const void *part);

    struct wf_error failure;
    uint64_t doomed_ns; /* since when it is known that some rank cannot finish */
    int departures;     /* how many there had been when it reported */
};

/* Within an open exchange, whose other messages it leaves alone. Without `merge`, an error reaches
 * all ranks, and that includes one that comes in as `cause` and *err. */
enum wf_cause wf_tour_run(struct wf_tour *tour, enum wf_cause cause, struct wf_error *err);

/* Whether a message belongs to an exchange that is over. Then it takes it over, and answers a rank
 * that has missed the end of a consent. */
bool wf_tour_dismiss(struct wf_session *session, struct wf_message *message);
