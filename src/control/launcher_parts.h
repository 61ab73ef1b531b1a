/* control/launcher_parts.h: what the files behind launcher.h share. */
#pragma once
#include "control/launcher.h"

#define WF_HASH_START 0xcbf29ce484222325u

/* Goes on from `hash`. NULL counts as "". */
uint64_t wf_launch_hash(uint64_t hash, const char *text);

/* The first host of a list as Slurm writes it, such as "n[01-04,07],m1". */
bool wf_slurm_first_host(const char *list, char *host, size_t bytes);

/* Waiting (launcher_wait.c). */

struct wf_launch_vigil {
    const struct wf_launch_patience *patience;
    int rank;
    uint64_t age_ns, looked_ns, warning_ns; /* time for which the process was stopped is no age */
};

struct wf_launch_vigil wf_launch_vigil_start(const struct wf_launch_patience *patience, int rank);

/* Call it a few times a second. `late` says what has not happened yet: it is logged now and then,
 * and becomes the error when the time is up. */
enum wf_cause wf_launch_vigil_keep(struct wf_launch_vigil *vigil, const struct wf_error *late,
                                   struct wf_error *err);

/* Calls `run` on a thread of its own with a copy of *data, which it brings back. If the vigil ends
 * first, the thread is left behind. */
enum wf_cause wf_launch_vigil_run(struct wf_launch_vigil *vigil, const struct wf_error *late,
                                  enum wf_cause (*run)(void *data, struct wf_error *err),
                                  void *data, size_t bytes, struct wf_error *err);

/* The launchers' own stores. These block for as long as the launcher likes, so they are for
 * wf_launch_vigil_run. */

struct wf_entry {
    int rank, fd;
    char key[32];
    char value[2 * WF_ID_BYTES + 1]; /* rank 0 has it, and the others get it */
};

enum wf_cause wf_pmix_load(struct wf_error *err);
enum wf_cause wf_pmix_share(void *entry, struct wf_error *err);

/* Sets `ranks` and `local_rank` of a struct wf_launch. */
enum wf_cause wf_pmix_describe(void *launch, struct wf_error *err);

/* These two wait for at most a few seconds. */
void wf_pmix_leave(void);
void wf_pmi_leave(void);

bool wf_process_has_mpi(void);
enum wf_cause wf_pmi_check(int fd, struct wf_error *err);
enum wf_cause wf_pmi_share(void *entry, struct wf_error *err);

/* Copies the value of `name` from a line such as "cmd=get_result rc=0 value=x". */
bool wf_pmi_field(const char *line, const char *name, char *value, size_t bytes);

/* Meeting at a socket of rank 0. It speaks first, so nothing is sent to another program that has
 * the port. The caller asks, and gets the note, one byte if its secret is wrong, or nothing if the
 * note is still to come. */

#define WF_MEETING_PORTS 8

struct wf_greeting {
    char magic[8];
    uint64_t job;
};

struct wf_asking {
    struct wf_key secret;
    uint32_t count;
    int32_t rank;
};

struct wf_meeting {
    struct wf_launch launch;
    struct wf_greeting greeting;
    struct wf_asking asking;
    struct wf_key name;                      /* for WF_LAUNCH_LOCAL */
    int ports[WF_MEETING_PORTS], port_count; /* rank 0 takes the first that is free */
};

enum wf_cause wf_desk_offer(const struct wf_meeting *meeting, uint64_t timeout_ms,
                            const unsigned char note[WF_ID_BYTES], struct wf_error *err);
enum wf_cause wf_desk_visit(const struct wf_meeting *meeting, struct wf_launch_vigil *vigil,
                            unsigned char note[WF_ID_BYTES], struct wf_error *err);

/* Reads an IP address, or "localhost". False for any other name. */
bool wf_launch_literal(const char *host, union wf_socket_address *out);
bool wf_address_is_loopback(const union wf_socket_address *address);
