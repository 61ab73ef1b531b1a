/* shmem/arena.c: mapping the arena, and handing out its rooms. */
#include "shmem/arena.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/lock.h"

/* Only addresses: a team that has staged nothing takes a few pages a member. */
#define BASE_BYTES (32 * WF_GIB)
#define BYTES_A_PE (2 * WF_GIB)

struct vacancy {
    uint64_t room, bytes;
};

static struct wf_view view;
static int arena_fd = -1;

WF_DEFINE_LOCK(vacancies_lock)
static WF_ARRAY(struct vacancy) vacancies; /* rooms that this PE led, and has left */

uint64_t wf_arena_page_bytes(void)
{
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

static uint64_t board_bytes(void)
{
    return wf_round_up(sizeof(struct wf_board) +
                           (uint64_t)wf_pe.comm->ranks * sizeof(struct wf_pe_board),
                       wf_arena_page_bytes());
}

static enum wf_cause pass_segment(struct wf_error *err)
{
    int fd = -1, fds[WF_MAX_RANKS];
    int leader = wf_pe.mapped_pes[0];
    enum wf_cause cause =
        wf_pe.me == leader ? wf_segment_create(NULL, board_bytes(), &fd, err) : WF_OK;
    struct wf_share share = { .step = "sharing the teams' memory", .fd = fd, .fds = fds };
    cause = wf_session_gather(wf_pe.comm->session, cause, &share, err);
    wf_close_all(&fd, 1);
    if (cause == WF_OK)
        arena_fd = fds[leader];
    return cause;
}

enum wf_cause wf_arena_create(uint64_t most_bytes, struct wf_error *err)
{
    uint64_t bytes = wf_min(BASE_BYTES + (uint64_t)wf_pe.comm->ranks * BYTES_A_PE, most_bytes);
    bytes = wf_round_up(wf_max(bytes, board_bytes()), wf_arena_page_bytes());
    WF_TRY(pass_segment(err));
    WF_TRY(wf_view_create(&view, NULL, 1, bytes, err));
    WF_TRY(wf_view_map(&view, NULL, 0, arena_fd, bytes, err));
    madvise(view.base, bytes, MADV_DONTDUMP); /* A core dump would fill in the holes. */
    wf_pe.board = (struct wf_board *)view.base;
    return WF_OK;
}

void wf_arena_destroy(void)
{
    wf_view_destroy(&view);
    wf_close_all(&arena_fd, 1);
    arena_fd = -1;
    vacancies.count = 0;
}

struct wf_room *wf_room_at(uint64_t room)
{
    return (struct wf_room *)(view.base + room);
}

char *wf_room_segments(uint64_t room)
{
    return view.base + room + wf_arena_page_bytes();
}

static uint64_t segment_offset(uint64_t room, const struct wf_layout *layout, uint64_t member)
{
    return room + wf_arena_page_bytes() + member * layout->segment_bytes;
}

static uint64_t room_bytes(const struct wf_layout *layout)
{
    return segment_offset(0, layout, layout->ranks);
}

static uint64_t take_vacancy(uint64_t bytes)
{
    uint64_t room = 0;
    pthread_mutex_lock(&vacancies_lock);
    for (size_t i = vacancies.count; i-- > 0 && !room;) {
        struct vacancy *vacancy = &vacancies.items[i];
        /* Acquire: pairs with the last release in wf_room_leave; the room is zeros again. */
        if (vacancy->bytes == bytes && !wf_load_acquire(&wf_room_at(vacancy->room)->users)) {
            room = vacancy->room;
            *vacancy = vacancies.items[--vacancies.count];
        }
    }
    pthread_mutex_unlock(&vacancies_lock);
    return room;
}

static enum wf_cause take_new(uint64_t bytes, uint64_t *room, struct wf_error *err)
{
    uint64_t *used = &wf_pe.board->arena_used_bytes, before = wf_load_relaxed(used);
    do {
        if (board_bytes() + before + bytes > view.stride)
            return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "destroy some teams, or raise `ulimit -v`",
                           "the job's teams fill all %" PRIu64 " MiB of their addresses",
                           view.stride / WF_MIB);
    } while (!__atomic_compare_exchange_n(used, &before, before + bytes, true, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    *room = board_bytes() + before;
    return wf_segment_commit(arena_fd, *room, wf_arena_page_bytes(), err);
}

static uint64_t slots_at(const struct wf_layout *layout)
{
    return layout->rings[WF_COLLECTIVE_TRAFFIC].slots_at;
}

enum wf_cause wf_room_take(const struct wf_layout *layout, struct wf_members members, uint64_t *out,
                           struct wf_error *err)
{
    uint64_t room = take_vacancy(room_bytes(layout));
    if (!room)
        WF_TRY(take_new(room_bytes(layout), &room, err));
    int mapped = wf_members_mapped(members);
    wf_store_relaxed(&wf_room_at(room)->users, (uint64_t)mapped + 1);
    for (uint32_t member = 0; member < layout->ranks; member++) {
        if (wf_pe_is_mapped(wf_members_pe(members, (int)member)) &&
            wf_segment_commit(arena_fd, segment_offset(room, layout, member), slots_at(layout),
                              err) != WF_OK) {
            wf_room_leave(room, layout, mapped, true);
            return err->cause;
        }
    }
    *out = room;
    return WF_OK;
}

enum wf_cause wf_room_furnish(uint64_t room, const struct wf_layout *layout, int member,
                              struct wf_error *err)
{
    return wf_segment_commit(arena_fd,
                             segment_offset(room, layout, (uint64_t)member) + slots_at(layout),
                             layout->segment_bytes - slots_at(layout), err);
}

void wf_room_leave(uint64_t room, const struct wf_layout *layout, int members, bool leader)
{
    uint64_t *users = &wf_room_at(room)->users;
    /* Acquire and release: the last to leave sees all other uses as over. A room that cannot be
     * emptied is never used again. */
    if (__atomic_sub_fetch(users, (uint64_t)members, __ATOMIC_ACQ_REL) == 1 &&
        fallocate(arena_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)segment_offset(room, layout, 0),
                  (off_t)(layout->ranks * layout->segment_bytes)) == 0)
        wf_publish(users, 0);
    if (!leader)
        return;
    pthread_mutex_lock(&vacancies_lock);
    if (WF_ARRAY_RESERVE(vacancies, 1))
        vacancies.items[vacancies.count++] = (struct vacancy){ room, room_bytes(layout) };
    pthread_mutex_unlock(&vacancies_lock);
}
