/* comm/multicast_attempt.c: the votes, and who tells of a lost one. */
#include "comm/multicast_attempt.h"

#include <stdio.h>

#include "diag/health.h"

#define ADVICE "run `weft doctor` on that host; NCCL_NVLS_ENABLE=0 leaves multicast alone"

struct wf_attempt wf_attempt_begin(struct wf_comm *comm, const char *step)
{
    return (struct wf_attempt){ comm, step,
                                .all = calloc((size_t)comm->ranks, sizeof(struct wf_ballot)) };
}

void wf_attempt_end(struct wf_attempt *attempt)
{
    free(attempt->all);
}

enum wf_cause wf_attempt_vote_with(struct wf_attempt *attempt, enum wf_cause verdict, int fd,
                                   int *fds, struct wf_error *err)
{
    struct wf_comm *comm = attempt->comm;
    attempt->mine.trouble.cause = verdict;
    struct wf_share share = {
        attempt->step, &attempt->mine, attempt->all, sizeof attempt->mine, fd, fds
    };
    enum wf_cause cause = attempt->all ? WF_OK : wf_fail_memory(err, "the votes of all ranks");
    WF_TRY(wf_session_gather(comm->session, cause, &share, err));
    assert(attempt->all); /* A gather that is given an error fails. */
    for (int rank = 0; rank < comm->ranks; rank++) {
        struct wf_ballot *ballot = &attempt->all[rank];
        if (ballot->trouble.cause == WF_OK)
            continue;
        wf_error_sanitize(&ballot->trouble);
        attempt->against = ballot;
        if (fds)
            wf_close_all(fds, comm->ranks);
        return WF_CUDA;
    }
    return WF_OK;
}

enum wf_cause wf_attempt_vote(struct wf_attempt *attempt, enum wf_cause verdict,
                              struct wf_error *err)
{
    return wf_attempt_vote_with(attempt, verdict, -1, NULL, err);
}

enum wf_cause wf_attempt_vote_on_health(struct wf_attempt *attempt, struct wf_error *err)
{
    struct wf_ballot *mine = &attempt->mine;
    mine->sick =
        wf_health_foresee(&attempt->comm->settings, mine->trouble.what, sizeof mine->trouble.what);
    return wf_attempt_vote(attempt, mine->sick ? WF_SYSTEM : WF_OK, err);
}

/* A sick host concerns everyone. Of other trouble, the rank that had it speaks. */
void wf_attempt_explain(const struct wf_attempt *attempt, const char *who, enum wf_log_level level,
                        char *why, size_t bytes)
{
    const struct wf_comm *comm = attempt->comm;
    const struct wf_ballot *ballot = attempt->against;
    int rank = (int)(ballot - attempt->all);
    struct wf_error reason = ballot->trouble;
    if (!ballot->sick)
        wf_fail(&reason, WF_CUDA, rank, ADVICE, "on %s, %s",
                wf_member_name(wf_session_member(comm->session, rank), rank).text,
                ballot->trouble.what);
    if (ballot->sick || rank == comm->rank)
        wf_log_about(level, WF_MULTICAST_TOPICS, comm->rank, "%s without multicast, because %s%s%s",
                     who, reason.what, ballot->sick ? "" : "; ", ballot->sick ? "" : reason.advice);
    snprintf(why, bytes, "%.*s", (int)bytes - 1, reason.what);
}
