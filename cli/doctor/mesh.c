/* doctor/mesh.c: running the tests between hosts. */
#include "doctor/mesh.h"

#include <limits.h>
#include <string.h>
#include <sys/random.h>

#include "base/text.h"
#include "doctor/exam.h"
#include "doctor/trial.h"

#define STREAM_MS 200
#define RETRIES 2 /* of a slow link, once the others are quiet */
#define SLACK_S 10
#define MOST_ROUNDS (4 + 2 * RETRIES)

/* A round in which hosts call the far ends of some paths. */
struct calling {
    struct wf_mesh *mesh;
    struct wf_paths paths;
    uint64_t stream_ms;
    int below_megabits; /* if not 0, only good paths that were slower are tried again */
};

static bool order_listener(void *context, size_t host, struct wf_json *json)
{
    const struct wf_mesh *mesh = context;
    wf_json_string(json, "do", "listen");
    wf_json_string(json, "secret", mesh->secret);
    wf_json_integer(json, "host", (int64_t)host);
    wf_json_integer(json, "first", mesh->first_port);
    wf_json_integer(json, "last", mesh->last_port);
    wf_json_integer(json, "lifetime_s", (int64_t)MOST_ROUNDS * (mesh->timeout_s + SLACK_S));
    return true;
}

static bool take_listener(void *context, size_t host, const struct wf_json_value *object)
{
    struct wf_mesh *mesh = context;
    struct wf_station *station = &mesh->stations[host];
#define TAKE(field) \
    wf_text_escape(station->field, sizeof station->field, wf_json_text(object, #field))
    TAKE(address);
    TAKE(interface);
    TAKE(addresses);
    station->port = wf_message_number(object, "port", UINT16_MAX);
    station->mtu = wf_message_number(object, "mtu", INT_MAX);
    station->listening = station->port > 0;
    if (!station->listening)
        wf_check_set(wf_report_check(&mesh->reports[host], "reach"), WF_FAIL,
                     "check WEFT_SOCKET_IFNAME and WEFT_PORT_RANGE", "%s",
                     wf_json_text(object, "error"));
    return true;
}

static bool lists(const char *addresses, const char *address, size_t length)
{
    char word[WF_ADDRESS_BYTES + 2];
    snprintf(word, sizeof word, " %.*s ", (int)length, address);
    return strstr(addresses, word) != NULL;
}

const char *wf_mesh_owner(const struct wf_mesh *mesh, const char *address, size_t except)
{
    for (size_t i = 0; i < mesh->count; i++)
        if (i != except && lists(mesh->stations[i].addresses, address, strlen(address)))
            return mesh->reports[i].host;
    return NULL;
}

static void take_view(const struct wf_mesh *mesh, struct wf_path *path, const char *resolved)
{
    const struct wf_station *owner = &mesh->stations[path->to];
    const char *first = resolved + strspn(resolved, " ");
    snprintf(path->resolved, sizeof path->resolved, "%.*s", (int)strcspn(first, " "), first);
    path->view = *first ? WF_VIEW_ELSEWHERE : WF_VIEW_UNKNOWN;
    if (wf_lookup_is_loopback(resolved)) {
        bool meant = strncmp(owner->address, "127.", 4) == 0 ||
                     strcmp(path->resolved, wf_hosts_bare(mesh->reports[path->to].host)) == 0;
        path->view = meant ? WF_VIEW_RIGHT : WF_VIEW_LOOPBACK;
        return;
    }
    for (const char *at = first; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        if (lists(owner->addresses, at, length))
            path->view = WF_VIEW_RIGHT;
        at += length;
    }
}

/* The first path from `host`, or where it would be. */
static struct wf_path *paths_from(const struct wf_paths *paths, size_t host)
{
    size_t low = 0;
    for (size_t high = paths->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (paths->items[middle].from < host)
            low = middle + 1;
        else
            high = middle;
    }
    return paths->items + low;
}

static bool is_due(const struct calling *calling, const struct wf_path *path)
{
    return path->from != path->to &&
           (!calling->below_megabits ||
            (path->outcome == WF_PATH_GOOD && path->megabits < calling->below_megabits));
}

static bool order_calls(void *context, size_t host, struct wf_json *json)
{
    const struct calling *calling = context;
    const struct wf_mesh *mesh = calling->mesh;
    const struct wf_path *end = paths_from(&calling->paths, host + 1);
    bool any = false;
    wf_json_string(json, "do", "call");
    wf_json_string(json, "name", wf_hosts_bare(mesh->reports[host].host));
    wf_json_integer(json, "stream_ms", (int64_t)calling->stream_ms);
    wf_json_array(json, "peers");
    for (const struct wf_path *path = paths_from(&calling->paths, host); path < end; path++) {
        if (!is_due(calling, path))
            continue;
        any = true;
        wf_json_object(json, NULL);
        wf_json_string(json, "name", wf_hosts_bare(mesh->reports[path->to].host));
        wf_json_string(json, "address", mesh->stations[path->to].address);
        wf_json_integer(json, "port", mesh->stations[path->to].port);
        wf_json_integer(json, "host", (int64_t)path->to);
        wf_json_end(json);
    }
    wf_json_end(json);
    return any;
}

static bool take_calls(void *context, size_t host, const struct wf_json_value *object)
{
    const struct calling *calling = context;
    const struct wf_json_value *peers = wf_json_typed(object, "peers", WF_JSON_ARRAY);
    if (!peers)
        return false;
    const struct wf_json_value *peer = peers + 1;
    const struct wf_path *end = paths_from(&calling->paths, host + 1);
    for (struct wf_path *path = paths_from(&calling->paths, host); path < end; path++) {
        if (path->from == path->to)
            take_view(calling->mesh, path, wf_json_text(object, "resolved"));
        if (!is_due(calling, path))
            continue;
        if (peer == peers + peers->span)
            return false;
        int megabits = wf_message_number(peer, "megabits", INT_MAX);
        path->megabits = megabits > path->megabits ? megabits : path->megabits;
        path->outcome = wf_message_number(peer, "outcome", WF_PATH_CORRUPT);
        take_view(calling->mesh, path, wf_json_text(peer, "resolved"));
        peer += peer->span;
    }
    return true;
}

static void run_round(struct wf_mesh *mesh, struct wf_round round)
{
    round.limit_ms = (uint64_t)(mesh->timeout_s + SLACK_S) * 1000;
    wf_fleet_run(mesh->fleet, &round);
    for (size_t i = 0; i < mesh->count; i++)
        mesh->stations[i].listening &= wf_fleet_answers(mesh->fleet, i);
}

static void run_calls(struct calling *calling, const char *title)
{
    run_round(calling->mesh, (struct wf_round){ title, 0, calling, order_calls, take_calls });
}

/* Lists the hosts that can take part. */
static size_t form_ring(const struct wf_mesh *mesh, size_t ring[WF_MAX_HOSTS])
{
    size_t count = 0;
    for (size_t i = 0; i < mesh->count; i++)
        if (mesh->stations[i].listening && !mesh->stations[i].cut_off)
            ring[count++] = i;
    return count;
}

static void add_path(struct wf_paths *paths, size_t from, size_t to)
{
    paths->items[paths->count++] = (struct wf_path){ .from = from, .to = to };
}

/* Every pair where that is few enough. Otherwise pairs at distances from 1 to half the ring. */
static void test_paths(struct wf_mesh *mesh, struct wf_path *room)
{
    size_t ring[WF_MAX_HOSTS], count = form_ring(mesh, ring);
    struct calling calling = { .mesh = mesh, .paths = { room, 0 } };
    bool all_pairs = count <= WF_MAX_PEERS + 1;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < (all_pairs ? count : 1); j++)
            add_path(&calling.paths, ring[i], ring[(i + j) % count]);
        for (size_t k = 0; !all_pairs && k < WF_MAX_PEERS / 2; k++) {
            size_t distance = 1 + k * ((count - 1) / 2) / (WF_MAX_PEERS / 2);
            add_path(&calling.paths, ring[i], ring[(i + distance) % count]);
            add_path(&calling.paths, ring[i], ring[(i + count - distance) % count]);
        }
    }
    run_calls(&calling, "testing names and paths");
    wf_mesh_judge_names(mesh, &calling.paths);
    wf_mesh_judge_paths(mesh, &calling.paths);
}

bool wf_mesh_is_link(const struct wf_mesh *mesh, const struct wf_path *path)
{
    return strcmp(mesh->stations[path->from].address, mesh->stations[path->to].address) != 0;
}

int wf_mesh_usual_rate(const struct wf_mesh *mesh, const struct wf_paths *paths)
{
    int rates[2 * WF_MAX_HOSTS] = { 0 };
    size_t links = 0;
    for (size_t i = 0; i < paths->count; i++)
        if (wf_mesh_is_link(mesh, &paths->items[i]))
            rates[links++] = paths->items[i].megabits;
    return wf_usual_rate(rates, links);
}

/* Round the ring one way and then the other, so that no host sends or receives two at once. */
static void test_transfers(struct wf_mesh *mesh, struct wf_path *room)
{
    size_t ring[WF_MAX_HOSTS], count = form_ring(mesh, ring);
    size_t ways = count > 2 ? 2 : count == 2;
    struct calling callings[2];
    for (size_t way = 0; way < ways; way++) {
        callings[way] = (struct calling){ mesh, { room + way * count, 0 }, STREAM_MS, 0 };
        for (size_t i = 0; i < count; i++)
            add_path(&callings[way].paths, ring[i], ring[(i + (way ? count - 1 : 1)) % count]);
        run_calls(&callings[way], "timing transfers");
    }
    struct wf_paths all = { room, ways * count };
    int usual = wf_mesh_usual_rate(mesh, &all), slow = usual / WF_SLOW_FACTOR;
    for (size_t retry = 0; slow > 0 && retry < RETRIES * ways; retry++) {
        callings[retry % ways].below_megabits = slow;
        run_calls(&callings[retry % ways], "timing slow links again");
    }
    for (size_t i = 0; i < all.count; i++)
        if (room[i].outcome == WF_PATH_GOOD && room[i].megabits < slow &&
            wf_mesh_is_link(mesh, &room[i]))
            room[i].outcome = WF_PATH_SLOW;
    wf_mesh_judge_transfers(mesh, &all, usual);
}

enum wf_cause wf_mesh_test(struct wf_mesh *mesh, struct wf_error *err)
{
    size_t answering = 0, ring[WF_MAX_HOSTS];
    for (size_t i = 0; i < mesh->count; i++)
        answering += wf_fleet_answers(mesh->fleet, i);
    if (answering < 2)
        return WF_OK;
    unsigned char random[WF_SECRET_BYTES / 2];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return wf_fail_errno(err, "cannot draw a secret");
    wf_text_hex(mesh->secret, random, sizeof random);
    mesh->stations = calloc(mesh->count, sizeof *mesh->stations);
    struct wf_path *room = calloc(mesh->count * (WF_MAX_PEERS + 1), sizeof *room);
    enum wf_cause cause =
        mesh->stations && room ? WF_OK : wf_fail_memory(err, "the table of paths");
    if (cause == WF_OK)
        run_round(mesh,
                  (struct wf_round){ "opening ports", 0, mesh, order_listener, take_listener });
    if (cause == WF_OK && form_ring(mesh, ring) >= 2) {
        test_paths(mesh, room);
        test_transfers(mesh, room);
        wf_mesh_test_sum(mesh, ring, form_ring(mesh, ring), room);
    }
    free(room);
    free(mesh->stations);
    return cause;
}
