/* shmem/memory.c: the symmetric heap, and the executable's variables. */
#include <sys/wait.h>
#include <unistd.h>

#include "pes.h"

/* Writes both ends of the next PE's block, and checks this PE's. */
static void try_block(char *block, size_t bytes)
{
    CHECK(block != NULL);
    shmem_char_p(block, (char)(1 + me), next);
    shmem_char_p(block + bytes - 1, (char)(1 + me), next);
    shmem_barrier_all();
    CHECK(block[0] == 1 + previous && block[bytes - 1] == 1 + previous);
}

CASE(the_heap_grows_and_keeps_what_it_holds)
{
    char *blocks[12];
    start();
    for (int i = 0; i < 12; i++)
        try_block(blocks[i] = shmem_malloc((size_t)3000 << i), (size_t)3000 << i);
    for (int i = 0; i < 12; i++) {
        CHECK(blocks[i][0] == 1 + previous);
        shmem_free(blocks[i]);
    }
    CHECK(shmem_malloc_with_hints(1, SHMEM_MALLOC_ATOMICS_REMOTE) == blocks[0]);
}

CASE(calloc_gives_zeros_where_memory_was_used_and_where_it_is_new)
{
    enum { BYTES = 3 << 20 };
    start();
    char *used = memset(shmem_malloc(1000), 1, 1000);
    shmem_free(used);
    char *zeros = shmem_calloc(BYTES, 1), *theirs = memset(malloc(BYTES), 1, BYTES);
    shmem_getmem(theirs, zeros, BYTES, next);
    CHECK(zeros == used && theirs[0] == 0 && !memcmp(theirs, theirs + 1, BYTES - 1));
    free(theirs);
}

CASE(realloc_keeps_the_contents_in_place_or_elsewhere)
{
    start();
    long *block = shmem_realloc(NULL, 8), *first = block;
    *block = me;
    CHECK(shmem_realloc(block, 2 << 20) == first && shmem_realloc(block, 100) == first);
    long *in_the_way = shmalloc(8);
    block = shrealloc(block, 4 << 20);
    CHECK(block > in_the_way && shmem_g(block, next) == next);
    CHECK(!shmem_realloc(block, SIZE_MAX) && shmem_g(block, next) == next);
    CHECK(!shmem_realloc(block, 0) && shmem_malloc(8) == first);
    shfree(in_the_way);
}

CASE(blocks_are_aligned_on_every_pe)
{
    start();
    for (size_t alignment = 8; alignment <= 2 << 20; alignment *= 8) {
        char *block = alignment % 3 == 1 ? shmem_align(alignment, 5) : shmemalign(alignment, 5);
        CHECK((uintptr_t)block % alignment == 0);
        try_block(block, 5);
    }
    CHECK((uintptr_t)shmem_malloc(1) % _Alignof(max_align_t) == 0);
}

CASE(an_impossible_request_gives_null_everywhere_and_the_heap_lives_on)
{
    start();
    CHECK(!shmem_malloc(SIZE_MAX) && !shmem_malloc((size_t)1 << 46));
    CHECK(!shmem_calloc(SIZE_MAX / 2 + 2, 2) && !shmem_align((size_t)1 << 62, 8));
    if (me == 0) { /* These are not collective. */
        CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_align(8, 0));
        shmem_free(NULL);
    }
    try_block(shmem_malloc(10), 10);
}

long initialised_global = 42;
char zeroed_global[3 << 20];

CASE(globals_and_statics_are_symmetric_and_keep_their_values)
{
    static char inside_a_function[10];
    int on_the_stack;
    zeroed_global[1 << 20] = 7;
    start();
    CHECK(shmem_g(&initialised_global, next) == 42 &&
          shmem_g(zeroed_global + (1 << 20), next) == 7);
    try_block(zeroed_global, sizeof zeroed_global);
    try_block(inside_a_function, sizeof inside_a_function);
    CHECK(shmem_ptr(&initialised_global, me) == &initialised_global);
    CHECK(!is_on_my_host(next) || *(char *)shmem_ptr(inside_a_function, next) == 1 + me);
    CHECK(!shmem_ptr(&on_the_stack, next) && !shmem_addr_accessible(&on_the_stack, next));
    CHECK(!shmem_ptr(zeroed_global, pes) && !shmem_addr_accessible(zeroed_global, -1));
    CHECK(shmem_pe_accessible(next) && !shmem_pe_accessible(pes) && !shmem_pe_accessible(-1));
}

CASE(a_forked_child_has_variables_of_its_own)
{
    int status, gate[2];
    start();
    CHECK(pipe(gate) == 0);
    pid_t child = fork();
    if (child == 0) {
        char byte;
        bool unchanged = read(gate[0], &byte, 1) == 1 && initialised_global == 42;
        initialised_global = -1;
        _exit(!unchanged);
    }
    initialised_global = me;
    CHECK(write(gate[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    shmem_barrier_all();
    CHECK(initialised_global == me && shmem_g(&initialised_global, next) == next);
}
