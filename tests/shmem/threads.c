/* shmem/threads.c: SHMEM_THREAD_MULTIPLE. */
#include <pthread.h>

#include "pes.h"

#define THREADS 3
#define ROUNDS 50

static shmem_team_t teams[THREADS];

static void on_threads(void *(*work)(void *))
{
    static int numbers[THREADS] = { 0, 1, 2 };
    pthread_t threads[THREADS];
    int level;
    start_with(SHMEM_THREAD_MULTIPLE);
    shmem_query_thread(&level);
    CHECK(level == SHMEM_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++)
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &teams[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, &numbers[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    shmem_barrier_all();
}

static void *split_and_reduce(void *number)
{
    static long values[THREADS], sums[THREADS], syncs[THREADS][SHMEM_SYNC_SIZE], work[THREADS][8];
    int thread = *(int *)number;
    for (long round = 0; round < ROUNDS; round++) {
        shmem_team_t team;
        values[thread] = round * THREADS + thread;
        CHECK(shmem_team_split_strided(teams[thread], 0, 1, pes, NULL, 0, &team) == 0);
        shmem_sum_reduce(team, &sums[thread], &values[thread], 1);
        CHECK(sums[thread] == values[thread] * pes);
        shmem_team_destroy(team);
        shmem_long_max_to_all(&sums[thread], &values[thread], 1, 0, 0, pes, work[thread],
                              syncs[thread]);
        CHECK(sums[thread] == values[thread]);
    }
    return NULL;
}

CASE(threads_split_and_reduce_on_teams_and_sets_of_their_own)
{
    on_threads(split_and_reduce);
}

static long tokens[THREADS];

static void *pass_tokens(void *number)
{
    int thread = *(int *)number;
    for (long round = 1; round <= ROUNDS; round++) {
        shmem_ctx_t ctx;
        if (thread == 0) /* The heap grows under the others. */
            CHECK(shmem_malloc(100000) != NULL);
        CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
        shmem_atomic_inc(ctx, &tokens[thread], next);
        shmem_ctx_destroy(ctx);
        shmem_wait_until(&tokens[thread], SHMEM_CMP_GE, round);
    }
    return NULL;
}

CASE(threads_signal_and_wait_while_one_allocates)
{
    on_threads(pass_tokens);
    CHECK(tokens[0] == ROUNDS && tokens[1] == ROUNDS && tokens[2] == ROUNDS);
}

static long total;

static void *count_under_lock(void *unused)
{
    static long lock;
    for (int round = 0; round < ROUNDS; round++) {
        if (shmem_test_lock(&lock))
            shmem_set_lock(&lock);
        shmem_p(&total, shmem_g(&total, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    (void)unused;
    return NULL;
}

CASE(a_lock_keeps_out_the_threads_of_its_own_pe)
{
    on_threads(count_under_lock);
    CHECK(shmem_g(&total, 0) == (long)THREADS * ROUNDS * pes);
}
