/* shmem/life.c: ways to start and end. pytest looks at the status and the output. */
#include <pshmem.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pes.h"

static long flag, lock;

CASE(start_pes_needs_no_finalize)
{
    start_pes(0);
    start_pes(0);
    if (_my_pe() == 0)
        dawdle();
    shmem_long_inc(&flag, _num_pes() - 1);
    printf("PE %d is done\n", _my_pe());
}

CASE(finalize_is_forgotten)
{
    shmem_init();
    shmem_barrier_all();
    printf("PE %d is done\n", shmem_my_pe());
}

CASE(init_is_counted_and_works_again_after_finalize)
{
    for (long round = 1; round <= 3; round++) {
        shmem_init();
        shmem_init();
        shmem_finalize();
        learn_neighbours();
        shmem_atomic_inc(&flag, next);
        CHECK(shmem_malloc(8) && flag == round);
        shmem_finalize();
    }
    printf("PE %d is done\n", shmem_my_pe());
}

static int profiled_calls;

/* Replaces the library's. */
void shmem_long_p(long *dest, long value, int pe)
{
    profiled_calls++;
    pshmem_long_p(dest, value, pe);
}

CASE(a_profiler_sees_calls)
{
    char name[SHMEM_MAX_NAME_LEN];
    int major, minor;
    start();
    shmem_pcontrol(1, "anything");
    shmem_p(&flag, 5, next);
    pshmem_barrier_all();
    CHECK(flag == 5 && profiled_calls == 1);
    shmem_info_get_name(name);
    shmem_info_get_version(&major, &minor);
    CHECK(!strcmp(name, SHMEM_VENDOR_STRING) && major == 1 && minor == 5);
    printf("PE %d is done\n", me);
}

/* Prints how many blocks of 64 KiB fit, up to 100. */
CASE(the_heap_is_filled)
{
    int blocks = 0, provided;
    if (shmem_init_thread(SHMEM_THREAD_SINGLE, &provided) != 0)
        exit(7);
    while (blocks < 100 && shmem_malloc(64 << 10))
        blocks++;
    printf("%d blocks\n", blocks);
    shmem_finalize();
}

/* PE 0 takes the lock, and PEs 1 to 5 are then held up in different ways. Returns only on PE 0. */
static void hold_the_others_up(void)
{
    static long ready;
    shmem_init();
    learn_neighbours();
    if (me == 0)
        shmem_set_lock(&lock);
    shmem_barrier_all();
    printf("PE %d is held up\n", me); /* It stays in the buffer. */
    shmem_atomic_inc(&ready, 0);
    if (me == 0) {
        shmem_wait_until(&ready, SHMEM_CMP_EQ, pes);
        dawdle();
        return;
    }
    if (me == 1)
        shmem_barrier_all();
    if (me == 2)
        shmem_wait_until(&flag, SHMEM_CMP_EQ, 1);
    if (me == 3)
        shmem_set_lock(&lock);
    while (me == 4 && !shmem_g(&flag, 0))
        dawdle();
    while (me == 5)
        pause();
    printf("PE %d got through\n", me);
    exit(0);
}

static int argument(void)
{
    return (int)strtol(case_argument(), NULL, 10);
}

CASE(one_exits_for_all)
{
    hold_the_others_up();
    shmem_global_exit(argument());
}

CASE(all_exit_for_all)
{
    start();
    shmem_global_exit(10 + me);
}

CASE(one_gets_a_signal)
{
    hold_the_others_up();
    raise(argument());
}

CASE(one_exits)
{
    hold_the_others_up();
    exit(argument());
}

CASE(one_idles_until_its_input_ends)
{
    hold_the_others_up();
    fflush(stdout);
    getchar();
    shmem_global_exit(0);
}

CASE(one_leaves_while_the_others_idle)
{
    shmem_init();
    while (shmem_my_pe() != 0)
        pause();
}

CASE(a_forked_child_makes_a_call)
{
    int status;
    start();
    for (int initialises = 0; initialises <= 1; initialises++) {
        pid_t child = fork();
        if (child == 0) {
            initialises ? shmem_init() : shmem_barrier_all();
            _exit(0);
        }
        CHECK(waitpid(child, &status, 0) == child && status != 0);
    }
}

/* Without end: the test breaks something meanwhile. */
CASE(all_put_until_something_fails)
{
    static char block[100000];
    start();
    printf("PE %d is ready\n", me);
    fflush(stdout);
    for (;; dawdle()) {
        shmem_putmem(block, block + sizeof block / 2, sizeof block / 2, next);
        shmem_quiet();
    }
}

CASE(all_wait_for_a_value)
{
    shmem_init();
    shmem_wait_until(&flag, SHMEM_CMP_EQ, 1);
}
