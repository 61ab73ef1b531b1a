/* control/gather.h: the exchanges that set-up and recovery are built from.
 *
 * Ordinary gathers end when a rank stops, so after that the ranks' counts of them may differ.
 * Recovery has counts of its own, one for each pair of ranks, and only a rank's going ends it. */
#pragma once
#include "control/session.h"

struct wf_share {
    const char *step; /* "registering a window": for messages, and all ranks must have the same */
    const void *mine;
    void *all; /* `bytes` for each rank */
    size_t bytes;
    int fd;   /* borrowed; -1 for none. Ignored without `fds`. */
    int *fds; /* NULL, or one for each rank: -1, or the caller's to close. None after an error, and
                 none from another host. */
};

/* Collective. Every rank gets every rank's share, or an error. A rank whose `cause` is not WF_OK
 * shares *err instead, and the gather fails on all ranks. It can also fail on one rank alone, for
 * want of descriptors; so after passing some, agree on the outcome in another gather. */
enum wf_cause wf_session_gather(struct wf_session *session, enum wf_cause cause,
                                const struct wf_share *share, struct wf_error *err);

/* Closes the descriptors that a gather brought. */
void wf_close_all(const int *fds, int count);

/* A gather of nothing but the verdict. */
enum wf_cause wf_session_agree(struct wf_session *session, enum wf_cause cause, const char *step,
                               struct wf_error *err);

/* The same with a yes or no from each rank. Sets *all if every rank has said yes. */
enum wf_cause wf_session_vote(struct wf_session *session, enum wf_cause cause, const char *step,
                              bool yes, bool *all, struct wf_error *err);

/* A gather for recovery, which needs nothing from the ranks that `excluded` marks, and leaves
 * their shares alone. */
enum wf_cause wf_session_gather_among(struct wf_session *session, const bool *excluded,
                                      enum wf_cause cause, const struct wf_share *share,
                                      struct wf_error *err);

/* The error if `peer` excludes other ranks. Each list has a byte for each rank. */
enum wf_cause wf_session_compare_exclusions(const struct wf_session *session, const void *mine,
                                            int peer, const void *theirs, struct wf_error *err);

/* Collective over the ranks that are not gone, however many go meanwhile. Each brings an outcome,
 * whose cause may be WF_OK. All that return WF_OK and live on get the same `gone`, one for each
 * rank, and the same *outcome: a failure, if one that is not gone brought any. After an error this
 * rank has left. */
enum wf_cause wf_session_consent(struct wf_session *session, const char *step,
                                 struct wf_error *outcome, bool *gone, struct wf_error *err);

struct wf_gathering {
    const char *step; /* NULL if there is none */
    uint64_t since_ns;
    bool recovers;
    bool relayed; /* the peer may be waiting for another in turn, so it cannot be late */
    bool toured;  /* it goes along a tree, so the peer may be in it too, and waiting for another */
};

#define WF_ANY_PEER (-1)

/* The exchange in which this rank waits for `peer`. Needs the control lock. */
struct wf_gathering wf_session_gathering(const struct wf_session *session, int peer);
