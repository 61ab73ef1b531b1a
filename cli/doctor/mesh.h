/* doctor/mesh.h: the tests between hosts, and whom their failures point at. */
#pragma once
#include "doctor/fleet.h"
#include "doctor/traffic.h"

/* What a name resolves to on some host. */
enum wf_view { WF_VIEW_NONE, WF_VIEW_RIGHT, WF_VIEW_UNKNOWN, WF_VIEW_LOOPBACK, WF_VIEW_ELSEWHERE };

struct wf_path {
    size_t from, to; /* the same for a host's view of its own name */
    enum wf_path_outcome outcome;
    int megabits;
    enum wf_view view; /* of the name of `to`, on `from` */
    char resolved[WF_ADDRESS_BYTES];
};

struct wf_paths {
    struct wf_path *items; /* sorted by `from` */
    size_t count;
};

struct wf_station {
    bool listening;
    bool cut_off; /* blamed for paths that fail */
    int port, mtu;
    char address[WF_ADDRESS_BYTES], interface[IF_NAMESIZE], addresses[WF_ADDRESS_LIST_BYTES];
};

struct wf_mesh {
    struct wf_fleet *fleet;
    struct wf_report *reports;
    size_t count;
    int timeout_s, first_port, last_port; /* ports are 0 for ephemeral ones */
    struct wf_station *stations;          /* this and the rest are for wf_mesh_test */
    char secret[WF_SECRET_BYTES + 1];
};

/* Adds the checks "names", "reach", "packets", "transfer" and "all-reduce" to the hosts that
 * answer, if there are two of them. */
enum wf_cause wf_mesh_test(struct wf_mesh *mesh, struct wf_error *err);

/* Its last step, for the `count` hosts of `ring`, which it may change. */
void wf_mesh_test_sum(struct wf_mesh *mesh, size_t *ring, size_t count, struct wf_path *room);

/* These add their checks to the hosts that listen. */
void wf_mesh_judge_names(const struct wf_mesh *mesh, const struct wf_paths *paths);
void wf_mesh_judge_paths(const struct wf_mesh *mesh, const struct wf_paths *paths);
void wf_mesh_judge_transfers(const struct wf_mesh *mesh, const struct wf_paths *paths,
                             int usual_megabits);

/* Finds the slow ones among good paths, and turns the check `id` of their hosts into a warning. */
void wf_mesh_judge_links(const struct wf_mesh *mesh, const struct wf_paths *paths, const char *id);

/* False between two names or tasks of one machine, where a rate tells only how busy it is. */
bool wf_mesh_is_link(const struct wf_mesh *mesh, const struct wf_path *path);

/* Of the links among at most two paths for each host. */
int wf_mesh_usual_rate(const struct wf_mesh *mesh, const struct wf_paths *paths);

/* Another host that has `address` too, or NULL. */
const char *wf_mesh_owner(const struct wf_mesh *mesh, const char *address, size_t except);
