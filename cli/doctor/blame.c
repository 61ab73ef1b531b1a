/* doctor/blame.c: from paths and names that fail to the few hosts that are at fault. */
#include <string.h>

#include "doctor/mesh.h"
#include "doctor/trial.h"

#define LIST_BYTES 96

/* The outcomes that one check is about. */
struct fault {
    enum wf_path_outcome first, last;
};

static const char *const symptoms[] = {
    [WF_PATH_SILENT] = "no answer, so packets are dropped",
    [WF_PATH_REFUSED] = "the connection is refused",
    [WF_PATH_NO_ROUTE] = "there is no route",
    [WF_PATH_STRANGER] = "something else answers at the address",
    [WF_PATH_STALLED] = "small packets arrive, and large ones do not",
    [WF_PATH_CUT] = "the connection breaks under load",
    [WF_PATH_CORRUPT] = "data arrives changed",
    [WF_PATH_SLOW] = "under a quarter of the usual rate",
};

/* A host that dropped out has its own failure, and its paths say nothing. */
static bool counts(const struct wf_mesh *mesh, const struct wf_path *path)
{
    return mesh->stations[path->from].listening && mesh->stations[path->to].listening;
}

static bool shows(const struct wf_mesh *mesh, const struct wf_path *path, struct fault fault)
{
    return counts(mesh, path) && path->outcome >= fault.first && path->outcome <= fault.last;
}

/* Blames the hosts with the most bad paths, until each bad path has a blamed end. */
static void blame(const struct wf_mesh *mesh, const struct wf_paths *paths, struct fault fault,
                  bool blamed[WF_MAX_HOSTS])
{
    memset(blamed, 0, WF_MAX_HOSTS);
    for (unsigned most = 1; most > 0;) {
        unsigned bad[WF_MAX_HOSTS] = { 0 };
        most = 0;
        for (const struct wf_path *path = paths->items; path < paths->items + paths->count; path++)
            if (shows(mesh, path, fault) && !blamed[path->from] && !blamed[path->to])
                most = wf_max(most, wf_max(++bad[path->from], ++bad[path->to]));
        for (size_t i = 0; most > 0 && i < mesh->count; i++)
            blamed[i] |= bad[i] == most;
    }
}

/* Describes the bad paths into a host, and then those out of it. */
static void describe(const struct wf_mesh *mesh, const struct wf_paths *paths, struct fault fault,
                     size_t host, char *text, size_t room)
{
    for (int outward = 0; outward < 2; outward++) {
        bool bad[WF_MAX_HOSTS] = { false };
        const struct wf_path *example = NULL;
        size_t tried = 0, named = 0;
        for (const struct wf_path *path = paths->items; path < paths->items + paths->count;
             path++) {
            if ((outward ? path->from : path->to) != host || path->from == path->to)
                continue;
            tried += counts(mesh, path);
            if (shows(mesh, path, fault)) {
                bad[outward ? path->to : path->from] = true;
                example = example ? example : path;
            }
        }
        if (!example)
            continue;
        const char *names[WF_MAX_PEERS];
        for (size_t i = 0; i < mesh->count && named < WF_MAX_PEERS; i++)
            if (bad[i])
                names[named++] = mesh->reports[i].host;
        char list[LIST_BYTES];
        wf_hosts_compress(list, sizeof list, names, named);
        wf_text_append(text, room, "%s%s %zu of %zu hosts (%s): %s", *text ? "; " : "",
                       outward ? "to" : "from", named, tried, list, symptoms[example->outcome]);
        if (example->outcome == WF_PATH_SLOW)
            wf_text_append(text, room, " (%d Mbit/s)", example->megabits);
    }
}

static void report_unreachable(const struct wf_mesh *mesh, size_t host, const char *paths,
                               struct wf_check *check)
{
    const struct wf_station *station = &mesh->stations[host];
    const char *twin = wf_mesh_owner(mesh, station->address, host);
    bool misplaced = twin || strncmp(station->address, "127.", 4) == 0;
    char fix[sizeof check->fix] = "", sharing[WF_NAME_BYTES + 48] = "";
    if (twin)
        wf_text_append(sharing, sizeof sharing, ", an address that another host has too (%s)",
                       twin);
    if (misplaced)
        wf_text_append(fix, sizeof fix, "set WEFT_SOCKET_IFNAME to the interface of the cluster");
    else if (mesh->first_port)
        wf_text_append(fix, sizeof fix, "open TCP ports %d-%d between the hosts", mesh->first_port,
                       mesh->last_port);
    else
        wf_text_append(
            fix, sizeof fix,
            "open the TCP ports of `sysctl net.ipv4.ip_local_port_range` between the hosts");
    if (!misplaced)
        wf_text_append(fix, sizeof fix,
                       "; look at `sudo nft list ruleset`, `ip rule` and `ip route`");
    wf_check_set(check, WF_FAIL, fix, "%s; it listens on %s (%s port %d)%s", paths,
                 station->interface, station->address, station->port, sharing);
}

static int usual_mtu(const struct wf_mesh *mesh)
{
    int mtu = 0, lead = 0; /* Finds the value of a majority, if there is one. */
    for (size_t i = 0; i < mesh->count; i++) {
        if (!mesh->stations[i].listening)
            continue;
        mtu = lead == 0 ? mesh->stations[i].mtu : mtu;
        lead += mesh->stations[i].mtu == mtu ? 1 : -1;
    }
    return mtu;
}

void wf_mesh_judge_paths(const struct wf_mesh *mesh, const struct wf_paths *paths)
{
    static const struct fault small = { WF_PATH_SILENT, WF_PATH_STRANGER },
                              large = { WF_PATH_STALLED, WF_PATH_CORRUPT };
    static const char same_mtu[] = "give every interface and switch port on the way the same MTU; "
                                   "`ping -M do -s SIZE HOST` finds the largest size that passes";
    bool unreachable[WF_MAX_HOSTS], choked[WF_MAX_HOSTS];
    blame(mesh, paths, small, unreachable);
    blame(mesh, paths, large, choked);
    int mtu = usual_mtu(mesh);
    for (size_t i = 0; i < mesh->count; i++) {
        struct wf_station *station = &mesh->stations[i];
        if (!station->listening)
            continue;
        struct wf_check *reach = wf_report_check(&mesh->reports[i], "reach");
        struct wf_check *packets = wf_report_check(&mesh->reports[i], "packets");
        char lost[400] = "", stalled[400] = "";
        station->cut_off = unreachable[i] || choked[i];
        wf_check_set(reach, WF_PASS, NULL, "TCP works both ways with the hosts that pass");
        if (unreachable[i]) {
            describe(mesh, paths, small, i, lost, sizeof lost);
            report_unreachable(mesh, i, lost, reach);
        }
        if (choked[i])
            describe(mesh, paths, large, i, stalled, sizeof stalled);
        if (choked[i])
            wf_check_set(packets, WF_FAIL, same_mtu, "%s; %s has MTU %d", stalled,
                         station->interface, station->mtu);
        else if (station->mtu != mtu)
            wf_check_set(packets, WF_WARN, same_mtu, "%s has MTU %d, where other hosts have %d",
                         station->interface, station->mtu, mtu);
        else if (unreachable[i])
            wf_check_set(packets, WF_UNSEEN, NULL, "its paths must work first");
        else
            wf_check_set(packets, WF_PASS, NULL, "packets of full size arrive");
    }
}

void wf_mesh_judge_transfers(const struct wf_mesh *mesh, const struct wf_paths *paths,
                             int usual_megabits)
{
    static const struct fault broken = { WF_PATH_SILENT, WF_PATH_CORRUPT },
                              slow = { WF_PATH_SLOW, WF_PATH_SLOW };
    static const char fix[] = "look at `ethtool`, `ip -s link` and `tc qdisc` there, and at its "
                              "cable and switch port";
    bool failing[WF_MAX_HOSTS], lagging[WF_MAX_HOSTS];
    int sent[WF_MAX_HOSTS] = { 0 };
    blame(mesh, paths, broken, failing);
    blame(mesh, paths, slow, lagging);
    for (const struct wf_path *path = paths->items; path < paths->items + paths->count; path++)
        if (path->outcome == WF_PATH_GOOD && path->megabits > sent[path->from])
            sent[path->from] = path->megabits;
    for (size_t i = 0; i < mesh->count; i++) {
        if (!mesh->stations[i].listening)
            continue;
        struct wf_check *check = wf_report_check(&mesh->reports[i], "transfer");
        char text[400] = "";
        if (failing[i] || lagging[i]) {
            describe(mesh, paths, failing[i] ? broken : slow, i, text, sizeof text);
            wf_check_set(check, failing[i] ? WF_FAIL : WF_WARN, fix,
                         "%s (the usual rate is %d Mbit/s)", text, usual_megabits);
        } else if (sent[i] > 0) {
            wf_check_set(check, WF_PASS, NULL, "every byte arrived (%d Mbit/s)", sent[i]);
        } else {
            wf_check_set(check, WF_UNSEEN, NULL, "needs a path that works");
        }
    }
}

void wf_mesh_judge_links(const struct wf_mesh *mesh, const struct wf_paths *paths, const char *id)
{
    static const struct fault slow = { WF_PATH_SLOW, WF_PATH_SLOW };
    bool lagging[WF_MAX_HOSTS];
    int usual = wf_mesh_usual_rate(mesh, paths);
    for (struct wf_path *path = paths->items; path < paths->items + paths->count; path++)
        if (path->megabits < usual / WF_SLOW_FACTOR && wf_mesh_is_link(mesh, path))
            path->outcome = WF_PATH_SLOW;
    blame(mesh, paths, slow, lagging);
    for (size_t i = 0; i < mesh->count; i++) {
        char text[400] = "";
        if (!lagging[i] || wf_report_check(&mesh->reports[i], id)->verdict != WF_PASS)
            continue;
        describe(mesh, paths, slow, i, text, sizeof text);
        wf_check_set(wf_report_check(&mesh->reports[i], id), WF_WARN,
                     "look at that host's link (`ethtool` or `ibstat`), cable and switch port",
                     "every sum is right, but %s (the usual rate is %d Mbit/s)", text, usual);
    }
}

static void report_view(const struct wf_mesh *mesh, const struct wf_path *path, bool general)
{
    size_t host = general ? path->to : path->from;
    struct wf_check *check = wf_report_check(&mesh->reports[host], "names");
    const char *name = wf_hosts_bare(mesh->reports[path->to].host);
    const char *other =
        path->view == WF_VIEW_ELSEWHERE ? wf_mesh_owner(mesh, path->resolved, path->to) : NULL;
    /* A name that works nowhere may be an alias of ssh's, or lead through address translation. */
    enum wf_verdict verdict =
        general && !other && path->view != WF_VIEW_LOOPBACK ? WF_WARN : WF_FAIL;
    if (verdict <= check->verdict)
        return;
    wf_check_set(
        check, verdict,
        general ? "give the name this host's address in DNS, or in /etc/hosts on every host"
                : "correct /etc/hosts on this host; `getent hosts NAME` shows what it finds",
        "%s %s (%s%s%s%s%s; it should be %s)",
        general                  ? "on most hosts, its name"
        : path->from == path->to ? "here, its own name"
                                 : "here, another host's name",
        path->view == WF_VIEW_UNKNOWN    ? "does not resolve"
        : path->view == WF_VIEW_LOOPBACK ? "resolves to loopback"
                                         : "resolves to a wrong address",
        name, path->resolved[0] ? " is " : "", path->resolved, other ? ", an address of " : "",
        other ? other : "", mesh->stations[path->to].address);
}

/* A name that most hosts get wrong is its owner's fault. Otherwise it is theirs who get it wrong.
 */
void wf_mesh_judge_names(const struct wf_mesh *mesh, const struct wf_paths *paths)
{
    int lead[WF_MAX_HOSTS] = { 0 };
    const struct wf_path *end = paths->items + paths->count;
    for (const struct wf_path *path = paths->items; path < end; path++)
        if (counts(mesh, path))
            lead[path->to] += path->view == WF_VIEW_RIGHT ? 1 : -1;
    for (size_t i = 0; i < mesh->count; i++)
        if (mesh->stations[i].listening)
            wf_check_set(wf_report_check(&mesh->reports[i], "names"), WF_PASS, NULL,
                         "its name and its view of the others agree with the hosts that pass");
    for (const struct wf_path *path = paths->items; path < end; path++)
        if (counts(mesh, path) && path->view > WF_VIEW_RIGHT)
            report_view(mesh, path,
                        lead[path->to] < 0 &&
                            !(path->from == path->to && path->view == WF_VIEW_LOOPBACK));
}
