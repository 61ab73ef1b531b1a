/* shmem_timer.c: times four operations between two PEs, checks their results, and prints JSON.
 * against_oshmem.py builds it once for each library, so it keeps to OpenSHMEM 1.4.
 *
 * Usage: shmem_timer BATCHES BATCH_MS heap|global */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <shmem.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PUT_BYTES (1 << 20)
#define TOKENS 32
#define MAX_BATCHES 1000
#define MOST_CALLS 10000000

/* Each word has a page to itself. A round trip depends on where its cache line happens to be kept,
 * so the batches take turns among several. */
struct symmetric {
    struct {
        _Alignas(4096) long word;
    } tokens[TOKENS];
    _Alignas(4096) long counter;
    _Alignas(4096) long word; /* from one PE to the other */
    _Alignas(4096) char block[PUT_BYTES];
};

static struct symmetric global, *memory;
static char *source;
static int me;
static long done; /* calls of the current operation */

/* Each operation makes `calls` calls, and says whether they gave what they should. */

static bool round_trip(long calls)
{
    static int batch;
    long *token = &memory->tokens[batch++ % TOKENS].word;
    for (long lap = done + 1; lap <= done + calls; lap++) {
        if (me == 0)
            shmem_long_p(token, lap, 1);
        shmem_long_wait_until(token, SHMEM_CMP_EQ, lap);
        if (me == 1)
            shmem_long_p(token, lap, 0);
    }
    return *token == done + calls;
}

static bool fetch_add(long calls)
{
    bool right = true;
    for (long i = 0; me == 0 && i < calls; i++)
        right &= shmem_long_atomic_fetch_add(&memory->counter, 1, 1) == done + i;
    return right;
}

static bool barrier(long calls)
{
    for (long i = 1; i < calls; i++)
        shmem_barrier_all();
    shmem_long_p(&memory->counter, -done - calls, 1 - me);
    shmem_barrier_all();
    return memory->counter == -done - calls;
}

static bool put(long calls)
{
    for (long i = 1; me == 0 && i <= calls; i++) {
        source[PUT_BYTES - 1] = (char)(done + i);
        shmem_putmem(memory->block, source, PUT_BYTES, 1);
        shmem_quiet();
    }
    source[PUT_BYTES - 1] = (char)(done + calls);
    return true; /* PE 1 checks the block at the end: reading it now would move it to its cache. */
}

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* What PE `from` gives, on both. */
static long share(long value, int from)
{
    memory->word = value;
    shmem_barrier_all();
    value = shmem_long_g(&memory->word, from);
    shmem_barrier_all();
    return value;
}

static long time_batch(bool (*operation)(long), long calls, bool *right)
{
    shmem_barrier_all();
    long start_ns = now_ns();
    *right &= operation(calls);
    long ns = now_ns() - start_ns;
    done += calls;
    return share(ns, 0);
}

static int compare(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static bool measure(const char *name, bool (*operation)(long), int batches, long goal_ns)
{
    long calls = 1, ns[MAX_BATCHES];
    bool right = true;
    done = 0;
    for (int long_enough = 0; long_enough < 2 && calls < MOST_CALLS;) {
        long_enough = time_batch(operation, calls, &right) >= goal_ns ? long_enough + 1 : 0;
        calls *= long_enough ? 1 : 2;
    }
    for (int i = 0; i < batches; i++)
        ns[i] = time_batch(operation, calls, &right);
    qsort(ns, (size_t)batches, sizeof *ns, compare);
    if (operation == put && me == 1)
        right &= memcmp(memory->block, source, PUT_BYTES) == 0;
    bool right_on_the_first = share(right, 0);
    right = share(right, 1) && right_on_the_first;
    long twice_median_ns = ns[(batches - 1) / 2] + ns[batches / 2];
    if (me == 0)
        printf("{\"operation\": \"%s\", \"time_us\": %.9g, \"correct\": %s}%s\n", name,
               (double)twice_median_ns / 2e3 / (double)calls, right ? "true" : "false",
               operation == put ? "" : ",");
    return right;
}

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "shmem_timer: %s\n", message);
    shmem_global_exit(EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

/* To the first or the second of the processors that the launcher allows. */
static void pin(void)
{
    cpu_set_t allowed, chosen;
    CPU_ZERO(&chosen);
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        fail("cannot read the processors");
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == me % CPU_COUNT(&allowed))
            CPU_SET(cpu, &chosen);
    if (sched_setaffinity(0, sizeof chosen, &chosen) != 0)
        fail("cannot pin a PE");
}

int main(int argc, char **argv)
{
    shmem_init();
    me = shmem_my_pe();
    long batches = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
    if (batches < 1 || batches > MAX_BATCHES || shmem_n_pes() != 2)
        fail("usage, on 2 PEs: shmem_timer BATCHES BATCH_MS heap|global");
    long goal_ns = strtol(argv[2], NULL, 10) * 1000000;
    pin();
    memory = strcmp(argv[3], "global") == 0 ? &global : shmem_align(4096, sizeof *memory);
    source = aligned_alloc(4096, PUT_BYTES);
    if (!memory || !source)
        fail("out of memory");
    memset(memory, 0, sizeof *memory);
    for (int i = 0; i < PUT_BYTES; i++)
        source[i] = (char)(1 + i % 251);
    if (me == 0)
        printf("{\"results\": [\n");
    bool ok = measure("round trip", round_trip, (int)batches, goal_ns);
    ok &= measure("fetch-add", fetch_add, (int)batches, goal_ns);
    ok &= measure("barrier", barrier, (int)batches, goal_ns);
    ok &= measure("1 MiB put", put, (int)batches, goal_ns);
    if (me == 0)
        printf("], \"ok\": %s}\n", ok ? "true" : "false");
    fflush(stdout);
    free(source);
    shmem_finalize();
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
