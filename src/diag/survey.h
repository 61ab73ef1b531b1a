/* diag/survey.h: the reports of many processes, from their status sockets or their dumps. */
#pragma once
#include <sys/socket.h>
#include <sys/un.h>

#include "base/json_read.h"
#include "diag/report.h"

/* A status socket is abstract. Its name is this and then 16 hexadecimal digits. */
#define WF_STATUS_PREFIX "weft-status-"

/* Descriptors below the process's limit that status queries leave to the program. */
#define WF_SPARE_DESCRIPTORS 64

/* What one process said. */
struct wf_reply {
    struct wf_reports reports;
    int64_t time_ms;
    int pid;       /* as the kernel gave it here, which a container cannot make ambiguous; or 0 */
    uint64_t tail; /* of its socket's name, if it has a pid */
};

/* A process or a file that gave no reports. */
struct wf_gap {
    int pid; /* or 0 */
    bool silent, stopped;
    char file[256];
    char why[WF_ERROR_TEXT_BYTES];
};

/* Starts as zeros. It needs wf_survey_destroy even after a failure. */
struct wf_survey {
    bool live;
    WF_ARRAY(struct wf_reply) replies;
    WF_ARRAY(struct wf_gap) gaps;
};

struct wf_survey_rules {
    uint64_t timeout_ns; /* for each process; all are asked at once if descriptors allow */
    bool other_users;    /* only root gets answers from them */
    int asker;           /* a socket whose hang-up ends the survey with an error, or -1 */
};

/* Asks every process of this network namespace, and then their peers on other hosts. Never call it
 * on the control thread. */
enum wf_cause wf_survey_live(struct wf_survey *survey, const struct wf_survey_rules *rules,
                             struct wf_error *err);

/* Reads every file of a folder whose name ends as a dump's does. */
enum wf_cause wf_survey_dumps(struct wf_survey *survey, const char *directory,
                              struct wf_error *err);

/* Decodes and adds one process's reports, and destroys the document. */
enum wf_cause wf_survey_add(struct wf_survey *survey, struct wf_json_document *document, int pid,
                            struct wf_error *err);

enum wf_cause wf_survey_add_gap(struct wf_survey *survey, const struct wf_gap *gap,
                                struct wf_error *err);

void wf_survey_destroy(struct wf_survey *survey);

/* Returns the length of *out. */
socklen_t wf_status_socket_name(const char *prefix, uint64_t tail, struct sockaddr_un *out);

/* The number below which descriptors must stay. */
int wf_descriptor_limit(void);
