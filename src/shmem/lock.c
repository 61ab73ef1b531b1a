/* shmem/lock.c: a queue lock. Each PE waits on its own copy of the word, for the PE before it. */
#include "shmem/lock.h"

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

static struct wf_target reach(const char *call, long *lock, int pe)
{
    return wf_reach_word(call, WF_DEFAULT_CONTEXT, lock, sizeof *lock, pe, WF_WRITES);
}

static struct lock *fields(struct wf_target target)
{
    return (struct lock *)target.at;
}

/* Neighbouring locks have different homes. */
static uint16_t *last_of(const char *call, long *lock, struct wf_target mine)
{
    int home = (int)(mine.place / sizeof *lock % (uint64_t)wf_pe.count);
    return &fields(reach(call, lock, home))->last;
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

static void post(struct wf_target target, uint16_t *field, uint16_t value)
{
    __atomic_store_n(field, value, __ATOMIC_RELEASE);
    wf_target_ring(target, sizeof(struct lock));
}

/* Waits for `pe` until a field of this PE's no longer holds `value`, and gives what it holds. */
static uint16_t await_change(const char *call, struct wf_target mine, const uint16_t *field,
                             uint16_t value, int pe)
{
    struct wf_pe_wait wait = { .call = call, .from = mine.place, .to = mine.place + 1 };
    uint16_t seen;
    while ((seen = __atomic_load_n(field, __ATOMIC_ACQUIRE)) == value)
        wf_pe_wait_idle(&wait, pe);
    wf_cpu_wait_end(&wait.wait);
    return seen;
}

void wf_lock_set(const char *call, long *lock)
{
    struct wf_target mine = reach(call, lock, wf_pe.me);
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
    uint16_t before = __atomic_exchange_n(last_of(call, lock, mine), my_name(), __ATOMIC_ACQ_REL);
    if (!before) {
        __atomic_store_n(state, HELD, __ATOMIC_RELAXED);
        return;
    }
    struct wf_target ahead = reach(call, lock, pe_named(call, lock, before));
    post(ahead, &fields(ahead)->next, my_name());
    await_change(call, mine, state, QUEUED, ahead.pe);
}

bool wf_lock_try(const char *call, long *lock)
{
    struct wf_target mine = reach(call, lock, wf_pe.me);
    bool taken = false;
    if (replace(&fields(mine)->state, IDLE, QUEUED)) {
        taken = replace(last_of(call, lock, mine), 0, my_name());
        post(mine, &fields(mine)->state, taken ? HELD : IDLE);
    }
    if (!taken)
        wf_pe_give_way();
    return taken;
}

void wf_lock_clear(const char *call, long *lock)
{
    struct wf_target mine = reach(call, lock, wf_pe.me);
    uint16_t *next = &fields(mine)->next;
    if (__atomic_load_n(&fields(mine)->state, __ATOMIC_RELAXED) != HELD)
        wf_end_job(call, NULL, "this PE does not hold the lock at %p", (void *)lock);
    wf_fence();
    if (!replace(last_of(call, lock, mine), my_name(), 0)) {
        /* A PE has joined the queue, but may not have said so yet. */
        uint16_t name = await_change(call, mine, next, 0, WF_ANY_PE);
        struct wf_target behind = reach(call, lock, pe_named(call, lock, name));
        __atomic_store_n(next, 0, __ATOMIC_RELAXED);
        post(behind, &fields(behind)->state, HELD);
    }
    post(mine, &fields(mine)->state, IDLE);
}
