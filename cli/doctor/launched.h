/* doctor/launched.h: a doctor whose ranks a launcher has started. */
#pragma once
#include "doctor/cluster.h"
#include "star.h"

/* For rank 0, once the star is joined. Gives a report for each host, and one for each rank that is
 * missing because of `trouble`. There is room for one a rank. */
enum wf_cause wf_launched_examine(struct wf_star *star, const struct wf_error *trouble,
                                  const struct wf_cluster_options *options,
                                  struct wf_report *reports, size_t *count, struct wf_error *err);

/* For the others. One that has `trouble` prints its host's report on stderr. Gives the exit status,
 * which leaves the verdict to rank 0, since a launcher may end the job at the first failure. */
int wf_launched_serve(const struct wf_star *star, const struct wf_error *trouble,
                      const struct wf_exam_options *options);
