/* diag/referral.h: how a survey reaches the processes of other hosts.
 *
 * Only a rank knows their secrets. So it connects to each, asks it to treat the connection as a
 * visitor of its status socket, and hands that connection to the one who asked. The job's own
 * connections take no part. */
#pragma once
#include "diag/survey.h"
#include "proto/mesh.h"

/* A process with peers on other hosts has a socket with this name, and its status socket's digits.
 */
#define WF_REFERRAL_PREFIX "weft-hosts-"

/* The answer is one byte with a descriptor for each process that was reached in time. */
struct wf_referral_request {
    uint64_t comm, timeout_ns;
    uint8_t wanted[WF_MAX_RANKS / 8]; /* a bit for each rank */
};

/* As `serve` of a struct wf_service. */
void wf_referral_serve(int visitor);

/* Lists the ranks of the communicator that have yet to report. False if there are none. */
bool wf_referral_prepare(const struct wf_survey *survey, const struct wf_report *of,
                         struct wf_referral_request *request);

/* Asks the process that gave `reply`. Gives the socket with the answer, or -1 if it refers nobody.
 */
int wf_referral_ask(const struct wf_reply *reply, const struct wf_referral_request *request);

/* Makes `remote` in the reports of another host mean what it does here. It counts only for a rank
 * that gives no report, which next to one that does must be silent. */
void wf_referral_translate(struct wf_reports *reports);
