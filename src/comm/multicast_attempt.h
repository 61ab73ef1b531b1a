/* comm/multicast_attempt.h: taking all ranks through steps that may fail on some.
 *
 * A vote follows each step. So no rank enters a driver call that would wait for one that has
 * failed, and all give up at the same step. */
#pragma once
#include "comm/comm.h"

#define WF_MULTICAST_TOPICS (WF_LOG_TOPIC(INIT) | WF_LOG_TOPIC(NVLS))

/* Where a window lies in its allocation, and where this rank could bind it. */
struct wf_claim {
    uint64_t offset, bytes; /* the latter of whole granules; 0 if the memory does not suit */
    uint64_t room;
};

struct wf_ballot {
    struct wf_error trouble; /* its cause is WF_OK if the step worked */
    bool sick;               /* the trouble is a finding of the quick checks */
    struct wf_claim claim;
};

struct wf_attempt {
    struct wf_comm *comm;
    const char *step;
    struct wf_ballot mine, *all;
    const struct wf_ballot *against; /* of the lowest rank that has had trouble, or NULL */
};

/* A want of memory shows at the first vote. `step` is as in struct wf_share. */
struct wf_attempt wf_attempt_begin(struct wf_comm *comm, const char *step);

/* Afterwards `against` only tells whether there was trouble. */
void wf_attempt_end(struct wf_attempt *attempt);

/* Collective. `verdict` is of a step that was given attempt->mine.trouble as its error. Not WF_OK
 * if the attempt is over: then either attempt->against is set, or *err. The second also passes
 * descriptors, as a gather does. */
enum wf_cause wf_attempt_vote(struct wf_attempt *attempt, enum wf_cause verdict,
                              struct wf_error *err);
enum wf_cause wf_attempt_vote_with(struct wf_attempt *attempt, enum wf_cause verdict, int fd,
                                   int *fds, struct wf_error *err);

/* The same, on the quick checks of the host. A driver call cannot be cancelled, so none is made
 * where it is known that it may not return. */
enum wf_cause wf_attempt_vote_on_health(struct wf_attempt *attempt, struct wf_error *err);

/* Once `against` is set: logs that `who` does without multicast, and writes the reason to `why`. */
void wf_attempt_explain(const struct wf_attempt *attempt, const char *who, enum wf_log_level level,
                        char *why, size_t bytes);
