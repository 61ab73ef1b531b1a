/* shmem/lock.c: a queue lock. Each PE waits on its own copy of the word, for the PE before it. */
#include "shmem/lock.h"

#include "shmem/courier.h"
#include "shmem/ending.h"
#include "shmem/reach.h"
#include "shmem/wait.h"

/* A PE is written as its number plus one. */
struct __attribute__((may_alias)) lock {
    uint16_t last; /* of the queue; it counts only on the lock's home */
    uint16_t next; /* the PE that has queued behind this one */
    uint16_t state;
    uint16_t unused;
};
static_assert(sizeof(struct lock) == sizeof(long) && WF_MAX_RANKS < UINT16_MAX, "a lock fits");

enum state { IDLE, QUEUED, HELD };

static struct wf_target reach(const char *call, long *lock)
{
    return wf_reach_word(call, WF_DEFAULT_CONTEXT, lock, sizeof *lock, wf_pe.me, WF_WRITES);
}

static struct lock *fields(struct wf_target target)
{
    return (struct lock *)target.at;
}

/* Applies an atomic to the end of the queue. Neighbouring locks have different homes. */
static uint16_t change_last(const char *call, struct wf_target mine, enum wf_atomic_op op,
                            uint16_t expected, uint16_t value)
{
    int home = (int)(mine.place / sizeof(struct lock) % (uint64_t)wf_pe.count);
    return (uint16_t)wf_atomic_run(call, WF_DEFAULT_CONTEXT, &fields(mine)->last,
                                   (struct wf_atomic){ op, sizeof value, value, expected }, home);
}

static uint16_t my_name(void)
{
    return (uint16_t)(wf_pe.me + 1);
}

static _Noreturn void refuse_garbage(const char *call, const long *lock)
{
    wf_end_job(call, "set it to 0 on every PE before its first use, and then leave it alone",
               "%p does not hold a lock", (const void *)lock);
}

static int pe_named(const char *call, const long *lock, uint16_t name)
{
    if (name > wf_pe.count || name == my_name())
        refuse_garbage(call, lock);
    return name - 1;
}

/* Acquire and release: whoever holds the lock next sees what was written under it. */
static bool replace(uint16_t *field, uint16_t expected, uint16_t value)
{
    return __atomic_compare_exchange_n(field, &expected, value, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

/* Sets `pe`'s copy of a field of this PE's. */
static void post(const char *call, const uint16_t *field, uint16_t value, int pe)
{
    wf_atomic_start(call, WF_DEFAULT_CONTEXT, field,
                    (struct wf_atomic){ WF_ATOMIC_swap, sizeof value, value, 0 }, NULL, pe);
}

/* Waits for `pe` until a field of this PE's no longer holds `value`, and gives what it holds. */
static uint16_t await_change(const char *call, struct wf_target mine, const uint16_t *field,
                             uint16_t value, int pe)
{
    struct wf_pe_wait wait = { .call = call,
                               .from = mine.place,
                               .to = mine.place + sizeof(struct lock) };
    uint16_t seen;
    while ((seen = __atomic_load_n(field, __ATOMIC_ACQUIRE)) == value)
        wf_pe_wait_idle(&wait, pe);
    wf_cpu_wait_end(&wait.wait);
    return seen;
}

void wf_lock_set(const char *call, long *lock)
{
    struct wf_target mine = reach(call, lock);
    uint16_t *state = &fields(mine)->state;
    while (!replace(state, IDLE, QUEUED)) {
        uint16_t seen = __atomic_load_n(state, __ATOMIC_RELAXED);
        if (seen > HELD)
            refuse_garbage(call, lock);
        if (!wf_pe.threads)
            wf_end_job(call, NULL, "this PE holds the lock at %p already", (void *)lock);
        if (seen != IDLE) /* Another thread has this PE's place in the queue. */
            await_change(call, mine, state, seen, WF_ANY_PE);
    }
    uint16_t before = change_last(call, mine, WF_ATOMIC_swap, 0, my_name());
    if (!before) {
        __atomic_store_n(state, HELD, __ATOMIC_RELAXED);
        return;
    }
    int ahead = pe_named(call, lock, before);
    post(call, &fields(mine)->next, my_name(), ahead);
    await_change(call, mine, state, QUEUED, ahead);
}

bool wf_lock_try(const char *call, long *lock)
{
    struct wf_target mine = reach(call, lock);
    bool taken = false;
    if (replace(&fields(mine)->state, IDLE, QUEUED)) {
        taken = change_last(call, mine, WF_ATOMIC_compare_swap, 0, my_name()) == 0;
        post(call, &fields(mine)->state, taken ? HELD : IDLE, wf_pe.me);
    }
    if (!taken)
        wf_pe_give_way();
    return taken;
}

void wf_lock_clear(const char *call, long *lock)
{
    struct wf_target mine = reach(call, lock);
    uint16_t *next = &fields(mine)->next;
    if (__atomic_load_n(&fields(mine)->state, __ATOMIC_RELAXED) != HELD)
        wf_end_job(call, NULL, "this PE does not hold the lock at %p", (void *)lock);
    wf_courier_quiet(call);
    wf_fence();
    if (change_last(call, mine, WF_ATOMIC_compare_swap, my_name(), 0) != my_name()) {
        /* A PE has joined the queue, but may not have said so yet. */
        uint16_t name = await_change(call, mine, next, 0, WF_ANY_PE);
        int behind = pe_named(call, lock, name);
        __atomic_store_n(next, 0, __ATOMIC_RELAXED);
        post(call, &fields(mine)->state, HELD, behind);
    }
    post(call, &fields(mine)->state, IDLE, wf_pe.me);
}
