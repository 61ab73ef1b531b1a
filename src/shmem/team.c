/* shmem/team.c: making, finding and destroying teams. */
#include "shmem/team.h"

#include "base/lock.h"
#include "shmem/arena.h"
#include "shmem/doors.h"
#include "shmem/ending.h"
#include "shmem/run.h"
#include "shmem/wait.h"

/* For each member of a team other than the world. Staging is allocated at its first use. */
#define MAILBOX_BYTES (6 * WF_KIB)
#define STAGING_BYTES (512 * WF_KIB)
#define NETWORK_FACTOR 4 /* for both, where a beat takes so much longer */

#define SPLIT_KEY ((uint64_t)1 << 63) /* which no active set's has */

WF_DEFINE_LOCK(teams_lock)
static struct wf_pool teams = { .bytes = sizeof(struct wf_team) };
static struct wf_team *world, *shared, *latest_set;

static struct wf_fabric fabric_for(struct wf_members members, bool roomy)
{
    bool spans_hosts = wf_members_mapped(members) < members.size;
    uint64_t factor = spans_hosts ? NETWORK_FACTOR : 1;
    return wf_fabric_make(&(struct wf_fabric_request){
        .medium = spans_hosts ? WF_NETWORK : WF_HOST_MEMORY,
        .ranks = (uint32_t)members.size,
        .channels = 1,
        .granule = wf_arena_page_bytes(),
        .staging_bytes = roomy ? WF_UNSET : (int64_t)(factor * STAGING_BYTES),
        .eager_limit = WF_UNSET,
        .no_transfers = true,
        .mailbox_budget_bytes = roomy ? 0 : factor * MAILBOX_BYTES });
}

static struct wf_members slots_of(struct wf_members members)
{
    int first = wf_pe.slots[wf_members_pe(members, 0)];
    int step = members.size > 1 ? wf_pe.slots[wf_members_pe(members, 1)] - first : 1;
    for (int member = 0; member < members.size; member++) {
        int slot = wf_pe.slots[wf_members_pe(members, member)];
        if (slot < 0 || slot != first + step * member)
            return (struct wf_members){ 0 };
    }
    return (struct wf_members){ first, step, members.size, true };
}

static enum wf_cause list_neighbours(struct wf_team *team, struct wf_error *err)
{
    const struct wf_mesh *mesh = &team->engine.mesh;
    struct wf_neighbour *next = calloc((size_t)team->members.size, sizeof *next);
    if (!(team->neighbours = next))
        return wf_fail_memory(err, "a team");
    for (int peer = 0, me = team->me; peer < team->members.size; peer++)
        if (peer != me)
            *next++ = (struct wf_neighbour){
                { wf_mesh_mailbox(mesh, peer, me, 0, 0), wf_mesh_mailbox(mesh, peer, me, 0, 1) },
                { wf_mesh_mailbox(mesh, me, peer, 0, 0), wf_mesh_mailbox(mesh, me, peer, 0, 1) },
                &wf_mesh_front(mesh, peer)->doorbell,
            };
    return WF_OK;
}

/* Fills in this PE's part of a team whose room exists. */
static enum wf_cause enter(struct wf_members members, const struct wf_fabric *fabric, uint64_t room,
                           struct wf_team **out, struct wf_error *err)
{
    pthread_mutex_lock(&teams_lock);
    struct wf_team *team = wf_pool_take(&teams);
    pthread_mutex_unlock(&teams_lock);
    if (!team || !(team->terms = calloc((size_t)members.size, sizeof *team->terms)))
        return wf_fail_memory(err, "a team");
    team->handle = *out = team;
    team->members = members;
    team->me = wf_members_index(members, wf_pe.me);
    team->room = room;
    team->fabric = *fabric;
    team->slots = slots_of(members);
    team->fresh_task.engine = &team->engine;
    struct wf_mesh mesh = { wf_room_segments(room), team->me, fabric->layout };
    WF_TRY(wf_cpu_engine_create(&team->engine, &mesh, wf_pe.comm->monitor.status,
                                &wf_pe.comm->settings, err));
    team->engine.crowded = wf_pe.crowded;
    if (fabric->medium == WF_NETWORK)
        return wf_door_open(team, err);
    return wf_pe.crowded ? WF_OK : list_neighbours(team, err);
}

/* The same, and meets the members on other hosts. `key` is for wf_doors_exchange. */
static struct wf_team *join(const char *call, struct wf_members members,
                            const struct wf_fabric *fabric, uint64_t room, uint64_t key)
{
    struct wf_team *team;
    struct wf_error err;
    if (enter(members, fabric, room, &team, &err) != WF_OK)
        wf_end_job(call, err.advice, "%s", err.what);
    if (team->doors)
        wf_doors_exchange(call, team, key);
    return team;
}

static void forget(struct wf_team *team)
{
    wf_door_close(team);
    wf_cpu_engine_destroy(&team->engine);
    free(team->neighbours);
    free(team->terms);
    pthread_mutex_lock(&teams_lock);
    wf_pool_give(&teams, &team->pooled);
    pthread_mutex_unlock(&teams_lock);
}

static enum wf_cause make_predefined(void *handle, struct wf_members members, struct wf_team **out,
                                     struct wf_error *err)
{
    struct wf_fabric fabric = fabric_for(members, handle == WF_WORLD_TEAM);
    uint64_t room = 0, rooms[WF_MAX_RANKS];
    int leader = wf_members_leader(members);
    struct wf_share share = { "making the first teams", &room, rooms, sizeof room, -1, NULL };
    enum wf_cause cause =
        wf_pe.me == leader ? wf_room_take(&fabric.layout, members, &room, err) : WF_OK;
    WF_TRY(wf_session_gather(wf_pe.comm->session, cause, &share, err));
    WF_TRY(enter(members, &fabric, rooms[leader], out, err));
    (*out)->handle = handle;
    return WF_OK;
}

enum wf_cause wf_teams_start(struct wf_error *err)
{
    WF_TRY(make_predefined(WF_WORLD_TEAM, (struct wf_members){ 0, 1, wf_pe.count, false }, &world,
                           err));
    return make_predefined(WF_SHARED_TEAM, (struct wf_members){ 0, 1, wf_pe.mapped, true }, &shared,
                           err);
}

void wf_teams_stop(void)
{
    while (teams.live)
        forget((struct wf_team *)teams.live);
    wf_doors_forget();
    world = shared = latest_set = NULL;
}

struct wf_team *wf_team_find(const char *call, const void *handle)
{
    if (wf_pe.count == 0)
        wf_require_pe(call);
    if (handle == WF_WORLD_TEAM || handle == WF_SHARED_TEAM)
        return handle == WF_WORLD_TEAM ? world : shared;
    if (handle != WF_NO_TEAM && !wf_pool_holds(&teams, handle))
        wf_end_job(call, NULL, "%p is not a team, or has been destroyed", handle);
    return (struct wf_team *)handle;
}

void wf_team_destroy(struct wf_team *team)
{
    wf_door_close(team); /* A late store must not land in the next team of that room. */
    wf_room_leave(team->room, &team->fabric.layout, 1,
                  wf_members_leader(team->members) == wf_pe.me);
    forget(team);
}

/* A team that this PE is to join in a split. */
struct wish {
    struct wf_members members; /* of size 0 for none */
    struct wf_fabric fabric;
    struct wf_team **out;
};

#define MOST_WISHES 2
#define NO_ROOM UINT64_MAX

static uint64_t prepare(const char *call, struct wish *wish)
{
    struct wf_error err;
    uint64_t room = 0;
    if (wish->members.size == 0)
        return 0;
    wish->fabric = fabric_for(wish->members, false);
    if (wf_members_leader(wish->members) != wf_pe.me ||
        wf_room_take(&wish->fabric.layout, wish->members, &room, &err) == WF_OK)
        return room;
    wf_log(WF_LOG_ALWAYS, wf_pe.me, "%s makes no team: %s; %s", call, err.what, err.advice);
    return NO_ROOM;
}

/* One exchange compares the arguments, and brings each member its leader's room, and a number that
 * the first member gives to no other team. */
static bool split(const char *call, struct wf_team *parent, enum wf_family family,
                  const char *const *names, struct wf_terms mine, struct wish *wishes, int count)
{
    static uint64_t splits;
    mine.own[MOST_WISHES] = __atomic_fetch_add(&splits, MOST_WISHES, __ATOMIC_RELAXED);
    for (int i = 0; i < count; i++)
        mine.own[i] = prepare(call, &wishes[i]);
    const struct wf_terms *all = wf_team_compare(call, parent, family, names, &mine);
    bool possible = true;
    for (int member = 0; member < parent->members.size; member++)
        possible &= all[member].own[0] != NO_ROOM && all[member].own[1] != NO_ROOM;
    for (int i = 0; i < count; i++) {
        const struct wish *wish = &wishes[i];
        *wish->out = NULL;
        if (possible && wish->members.size > 0) {
            int leader = wf_members_index(parent->members, wf_members_leader(wish->members));
            int first = wf_members_index(parent->members, wf_members_pe(wish->members, 0));
            *wish->out = join(call, wish->members, &wish->fabric, all[leader].own[i],
                              SPLIT_KEY | (all[first].own[MOST_WISHES] + (uint64_t)i));
        } else if (mine.own[i] && mine.own[i] != NO_ROOM) {
            wf_room_leave(mine.own[i], &wish->fabric.layout, wf_members_mapped(wish->members),
                          true);
        }
    }
    return possible;
}

bool wf_team_split(const char *call, struct wf_team *parent, int start, int stride, int size,
                   struct wf_team **out)
{
    static const char *const names[] = { "start", "stride", "size", NULL };
    struct wish wish = { .out = out };
    bool valid = wf_members_pick(parent->members, start, stride, size, &wish.members);
    if (valid && wf_members_index(wish.members, wf_pe.me) < 0)
        wish.members.size = 0;
    struct wf_terms terms = { .same = { (uint64_t)start, (uint64_t)stride, (uint64_t)size } };
    return split(call, parent, WF_FAMILY_SPLIT, names, terms, &wish, 1) && valid;
}

bool wf_team_split_2d(const char *call, struct wf_team *parent, int width, struct wf_team **row,
                      struct wf_team **column)
{
    static const char *const names[] = { "xrange", NULL };
    struct wf_terms terms = { .same = { (uint64_t)width } };
    struct wish wishes[] = { { .out = row }, { .out = column } };
    int size = parent->members.size;
    if (width > 0) {
        width = width < size ? width : size;
        int x = parent->me % width, start = parent->me - x;
        wf_members_pick(parent->members, start, 1, size - start < width ? size - start : width,
                        &wishes[0].members);
        wf_members_pick(parent->members, x, width, (size - x + width - 1) / width,
                        &wishes[1].members);
    }
    return split(call, parent, WF_FAMILY_SPLIT_2D, names, terms, wishes, 2) && width > 0;
}

/* The leader lists the rooms of its active sets on the board, where the other members look. */
static uint64_t publish_set(const char *call, struct wf_members members, uint64_t key,
                            const struct wf_layout *layout)
{
    uint64_t *latest = &wf_pe.board->pes[wf_pe.me].active_sets, room;
    struct wf_error err;
    if (wf_room_take(layout, members, &room, &err) != WF_OK)
        wf_end_job(call, err.advice, "%s", err.what);
    struct wf_room *head = wf_room_at(room);
    head->members = members;
    head->key = key;
    pthread_mutex_lock(&teams_lock);
    head->previous = wf_load_relaxed(latest);
    wf_publish(latest, room); /* Pairs with the acquire in await_set. */
    pthread_mutex_unlock(&teams_lock);
    return room;
}

static uint64_t await_set(const char *call, struct wf_members members, uint64_t key)
{
    int leader = wf_members_leader(members);
    for (struct wf_pe_wait wait = { .call = call };; wf_pe_wait_idle(&wait, leader)) {
        for (uint64_t room = wf_load_acquire(&wf_pe.board->pes[leader].active_sets); room;
             room = wf_room_at(room)->previous) {
            if (wf_room_at(room)->key == key &&
                wf_members_equal(wf_room_at(room)->members, members)) {
                wf_cpu_wait_end(&wait.wait);
                return room;
            }
        }
    }
}

struct wf_team *wf_team_of_set(const char *call, struct wf_members members, uint64_t key)
{
    /* Acquire: pairs with the release below; brings the teams of the list. */
    struct wf_team *team = __atomic_load_n(&latest_set, __ATOMIC_ACQUIRE);
    for (; team; team = team->previous_set)
        if (team->key == key && wf_members_equal(team->members, members))
            return team;
    struct wf_fabric fabric = fabric_for(members, false);
    uint64_t room = wf_members_leader(members) == wf_pe.me
                        ? publish_set(call, members, key, &fabric.layout)
                        : await_set(call, members, key);
    team = join(call, members, &fabric, room, key);
    team->key = key;
    pthread_mutex_lock(&teams_lock);
    team->previous_set = latest_set;
    __atomic_store_n(&latest_set, team, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&teams_lock);
    return team;
}
