/* diag/ras.h: NCCL's RAS protocol, in which a client sends lines and gets a report. */
#pragma once
#include "diag/analysis.h"

#define WF_RAS_PROTOCOL "2"
#define WF_RAS_LINE_BYTES 256
#define WF_RAS_MAX_LINES 32
#define WF_RAS_DEFAULT_TIMEOUT_S 5
#define WF_RAS_MAX_TIMEOUT_S 60

/* What a client has said so far. Starts as zeros. */
struct wf_ras_request {
    bool json, verbose;
    int timeout_s; /* 0: the default */
    bool complete; /* it has asked for the report */
    bool refused;  /* it has passed a limit */
    int lines;
    size_t length;
    char line[WF_RAS_LINE_BYTES];
};

/* Takes the client's next byte, until the request is complete or refused. Gives a line to send
 * back, or NULL. */
const char *wf_ras_take(struct wf_ras_request *request, char byte);

/* `job` is NULL if the serving process is in none just now. */
void wf_ras_print(FILE *file, const struct wf_ras_request *request, const struct wf_diagnosis *job,
                  uint64_t took_ns);
