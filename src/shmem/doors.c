/* shmem/doors.c: the table of doors, and the stores that go through them. */
#include "shmem/doors.h"

#include <string.h>

#include "base/lock.h"
#include "shmem/courier.h"
#include "shmem/wait.h"

/* The low half of a door's number is its index in the table. The high half counts those there. */
#define NEXT_DOOR ((uint64_t)1 << 32)

struct door {
    uint64_t number;
    const struct wf_mesh *mesh; /* NULL once it is closed */
};

struct visitor {
    int pe;
    struct wf_knock knock;
};

WF_DEFINE_LOCK(doors_lock)
static WF_ARRAY(struct door) doors;
static WF_ARRAY(struct visitor) visitors; /* in the order of arrival */
static size_t first_closed;               /* none before it is */

static void relay(struct wf_cpu_engine *engine, int member, uint64_t offset, const void *data,
                  size_t bytes)
{
    const struct wf_team *team =
        (struct wf_team *)((char *)engine - offsetof(struct wf_team, engine));
    bool is_flag = offset < engine->mesh.layout.mailboxes_at || bytes == sizeof(struct wf_header);
    struct wf_request request = { .kind = WF_REQUEST_STORE, .place = team->doors[member] };
    for (size_t done = 0; done < bytes; done += request.bytes) {
        request.bytes = (uint32_t)wf_min(bytes - done, wf_conduits_chunk_bytes());
        request.operand = offset + done;
        wf_courier_send(team->call, wf_members_pe(team->members, member), &request,
                        (struct wf_local){ (char *)data + done, 1 },
                        is_flag ? WF_AT_ONCE : WF_LATER);
    }
}

/* 0 if out of memory. */
static uint64_t add_door(const struct wf_mesh *mesh)
{
    uint64_t number = 0;
    pthread_mutex_lock(&doors_lock);
    while (first_closed < doors.count && doors.items[first_closed].mesh)
        first_closed++;
    if (first_closed == doors.count && WF_ARRAY_RESERVE(doors, 1))
        doors.items[doors.count++] = (struct door){ first_closed, NULL };
    if (first_closed < doors.count) {
        doors.items[first_closed].mesh = mesh;
        number = doors.items[first_closed].number += NEXT_DOOR;
    }
    pthread_mutex_unlock(&doors_lock);
    return number;
}

enum wf_cause wf_door_open(struct wf_team *team, struct wf_error *err)
{
    WF_TRY(wf_cpu_engine_relay(&team->engine, relay, err));
    uint64_t *numbers = calloc((size_t)team->members.size, sizeof *numbers);
    uint64_t mine = numbers ? add_door(&team->engine.mesh) : 0;
    if (!mine) {
        free(numbers);
        return wf_fail_memory(err, "a team");
    }
    for (int member = 0; member < team->members.size; member++) {
        team->engine.remote[member] = !wf_pe_is_mapped(wf_members_pe(team->members, member));
        numbers[member] = mine;
    }
    team->doors = numbers;
    return WF_OK;
}

void wf_door_close(struct wf_team *team)
{
    if (!team->doors)
        return;
    uint32_t index = (uint32_t)team->doors[team->me];
    pthread_mutex_lock(&doors_lock);
    doors.items[index].mesh = NULL;
    first_closed = wf_min(first_closed, index);
    pthread_mutex_unlock(&doors_lock);
    free(team->doors);
    team->doors = NULL;
}

void wf_doors_forget(void)
{
    doors.count = visitors.count = first_closed = 0;
}

/* The door that `pe` has for the team of `mine`, or 0 if it has not knocked yet. */
static uint64_t admit(int pe, const struct wf_knock *mine)
{
    uint64_t door = 0;
    pthread_mutex_lock(&doors_lock);
    for (size_t i = 0; i < visitors.count && !door; i++) {
        struct visitor *visitor = &visitors.items[i];
        const struct wf_knock *knock = &visitor->knock;
        if (visitor->pe == pe && knock->key == mine->key && knock->first == mine->first &&
            knock->step == mine->step && knock->size == mine->size) {
            door = knock->door;
            memmove(visitor, visitor + 1, (--visitors.count - i) * sizeof *visitor);
        }
    }
    pthread_mutex_unlock(&doors_lock);
    return door;
}

void wf_doors_exchange(const char *call, struct wf_team *team, uint64_t key)
{
    struct wf_members members = team->members;
    struct wf_knock knock = { key,          team->doors[team->me], members.first,
                              members.step, members.size,          0 };
    struct wf_request request = { .kind = WF_REQUEST_KNOCK, .bytes = sizeof knock };
    for (int member = 0; member < members.size; member++)
        if (team->engine.remote[member])
            wf_courier_send(call, wf_members_pe(members, member), &request,
                            (struct wf_local){ &knock, 1 }, WF_AT_ONCE);
    for (int member = 0; member < members.size; member++) {
        struct wf_pe_wait wait = { .call = call };
        int pe = wf_members_pe(members, member);
        while (team->engine.remote[member] && !(team->doors[member] = admit(pe, &knock)))
            wf_pe_wait_idle(&wait, pe);
        wf_cpu_wait_end(&wait.wait);
    }
}

const char *wf_door_hear_knock(int from, const void *knock)
{
    struct visitor visitor = { .pe = from };
    memcpy(&visitor.knock, knock, sizeof visitor.knock);
    pthread_mutex_lock(&doors_lock);
    bool kept = WF_ARRAY_RESERVE(visitors, 1);
    if (kept)
        visitors.items[visitors.count++] = visitor;
    pthread_mutex_unlock(&doors_lock);
    wf_doorbell_ring(&wf_pe.board->pes[wf_pe.me].doorbell);
    return kept ? NULL : "cannot be kept, for want of memory";
}

/* As the network lands a put. */
static void land(const struct wf_mesh *mesh, uint64_t offset, const char *data, uint64_t bytes)
{
    char *to = wf_mesh_segment(mesh, mesh->rank) + offset;
    if (bytes > WF_NET_FLAG_BYTES || (offset | bytes) % sizeof(uint64_t)) {
        memcpy(to, data, bytes);
        return;
    }
    for (uint64_t at = 0, word; at < bytes; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        wf_publish((uint64_t *)(to + at), word); /* Pairs with the engine's acquire. */
    }
    wf_cpu_wake(mesh, mesh->rank);
}

const char *wf_door_store(uint64_t door, uint64_t offset, const void *data, uint64_t bytes)
{
    uint32_t index = (uint32_t)door;
    pthread_mutex_lock(&doors_lock);
    const struct wf_mesh *mesh =
        index < doors.count && doors.items[index].number == door ? doors.items[index].mesh : NULL;
    bool fits = mesh && offset >= WF_FRONT_BYTES && offset <= mesh->layout.segment_bytes &&
                bytes <= mesh->layout.segment_bytes - offset;
    if (fits)
        land(mesh, offset, data, bytes);
    pthread_mutex_unlock(&doors_lock);
    return mesh && !fits ? "lies outside the team's memory" : NULL;
}
