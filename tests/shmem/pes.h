/* shmem/pes.h: what the cases share. pytest runs each case on several PEs. */
#pragma once
#include <shmem.h>
#include <time.h>

#include "cases.h"
#include "plain_types.h"

static int me, pes, next, previous;

/* A context whose team has the PEs in reverse, so that a wrong numbering shows. */
static shmem_team_t reversed_team;
static shmem_ctx_t reversed;

static inline void check(bool holds, const char *where, int line, const char *condition)
{
    EXPECT(holds, "on PE %d of %d, in %s, line %d: %s", me, pes, where, line, condition);
}
#define CHECK(condition) check(condition, __func__, __LINE__, #condition)

static inline void finalize_after_success(int status, void *unused)
{
    (void)unused;
    if (status == 0)
        shmem_finalize();
}

static inline void learn_neighbours(void)
{
    me = shmem_my_pe();
    pes = shmem_n_pes();
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
}

static inline void start_with(int level)
{
    int provided;
    CHECK(shmem_init_thread(level, &provided) == 0 && provided == level);
    on_exit(finalize_after_success, NULL);
    learn_neighbours();
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -1, pes, NULL, 0, &reversed_team) ==
          0);
    CHECK(shmem_team_create_ctx(reversed_team, 0, &reversed) == 0);
}

static inline void start(void)
{
    start_with(SHMEM_THREAD_SINGLE);
}

static inline bool is_on_my_host(int pe)
{
    const char *layout = getenv("TEST_LAYOUT");
    return !layout || layout[pe] == layout[me];
}

/* Long enough for a waiting peer to fall asleep. Nothing depends on that. */
static inline void dawdle(void)
{
    nanosleep(&(struct timespec){ .tv_nsec = 5000000 }, NULL);
}

/* The four ways to make a call on a PE, as macros of (type's name, call, PE, arguments...). */
#define TYPED(N, call, pe, ...) shmem_##N##call(__VA_ARGS__, pe)
#define TYPED_CTX(N, call, pe, ...) shmem_ctx_##N##call(reversed, __VA_ARGS__, pes - 1 - (pe))
#define GENERIC(N, call, pe, ...) shmem##call(__VA_ARGS__, pe)
#define GENERIC_CTX(N, call, pe, ...) shmem##call(reversed, __VA_ARGS__, pes - 1 - (pe))

/* X(T, N, way) for each. The generic ways get the types of `plain`. */
#define EACH_WAY(table, plain, X) \
    table(X, TYPED) table(X, TYPED_CTX) plain(X, GENERIC) plain(X, GENERIC_CTX)
