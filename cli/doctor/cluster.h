/* doctor/cluster.h: examining, repairing and comparing many hosts. */
#pragma once
#include "doctor/exam.h"

struct wf_cluster_options {
    struct wf_exam_options exam;
    const char *program; /* weft on the hosts, or NULL */
    const int *lines;    /* in place of ssh, a socket to each host's agent; they are taken over */
    int first_port, last_port;
    bool yes;
};

/* Fills the reports, which come with their hosts' names. */
enum wf_cause wf_cluster_examine(const struct wf_cluster_options *options,
                                 struct wf_report *reports, size_t count, struct wf_error *err);
