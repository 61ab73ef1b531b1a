/* doctor/fleet.h: an agent on every host, behind its own ssh or started by a launcher. */
#pragma once
#include "doctor/message.h"
#include "doctor/report.h"

/* The ids of the check that a host fails when it does not answer. */
#define WF_SSH_CHECK "ssh"
#define WF_LAUNCHER_CHECK "launcher"

struct wf_fleet;

/* One step of a run: an order to some of the hosts, and an answer from each. */
struct wf_round {
    const char *title; /* for the line of progress */
    uint64_t limit_ms; /* for each answer */
    void *context;
    /* Each takes a host's position. `order` fills an open object, or gives false to leave the host
     * out. `answer` gives false if the answer is malformed. */
    bool (*order)(void *context, size_t host, struct wf_json *json);
    bool (*answer)(void *context, size_t host, const struct wf_json_value *object);
};

/* Borrows the reports, which name the hosts. `program` is weft's path on them, or NULL for the
 * path that it has here and then PATH. A host has `login_s` to start its agent. */
enum wf_cause wf_fleet_create(struct wf_fleet **out, struct wf_report *reports, size_t count,
                              const char *program, int login_s, struct wf_error *err);

/* Takes over a socket to each host's agent, which runs already. */
void wf_fleet_adopt(struct wf_fleet *fleet, const int *lines);

/* Logs in where that is still to do. A host that does not answer gets a failed check and takes no
 * part in later rounds. Progress goes to stderr. */
void wf_fleet_run(struct wf_fleet *fleet, const struct wf_round *round);

bool wf_fleet_answers(const struct wf_fleet *fleet, size_t host);

/* Ends the agents. */
void wf_fleet_destroy(struct wf_fleet *fleet);
