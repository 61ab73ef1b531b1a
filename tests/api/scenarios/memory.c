/* scenarios/memory.c: allocation, registration and windows. */
#include "rig/probe.h"

/* Large enough for collectives to go straight between windows. */
#define BYTES MIB

static char *shareable_alloc(size_t bytes)
{
    void *memory = NULL;
    OK(ncclMemAlloc(&memory, bytes));
    CHECK(memory != NULL);
    return memory;
}

static ncclWindow_t register_window(ncclComm_t comm, void *memory, size_t bytes, int flags)
{
    ncclWindow_t window = NULL;
    crew_meet();
    OK(ncclCommWindowRegister(comm, memory, bytes, &window, flags));
    CHECK(window != NULL);
    return window;
}

SCENARIO(mem_alloc_needs_no_communicator_and_gives_distinct_aligned_memory, 1, ONE_THREAD)
{
    static const size_t sizes[] = { 1, 4097, 3 * MIB + 5 };
    char *memory[LENGTH(sizes)], *host = scratch_of(0, 0);
    for (int i = 0; i < LENGTH(sizes); i++) {
        memory[i] = shareable_alloc(sizes[i]);
        CHECK_EQUAL((uintptr_t)memory[i] % NCCL_WIN_REQUIRED_ALIGNMENT, 0);
        *host = (char)(i + 1);
        device_copy(memory[i] + sizes[i] - 1, host, 1, stream_of(0, 0));
    }
    for (int i = 0; i < LENGTH(sizes); i++) {
        device_copy(host, memory[i] + sizes[i] - 1, 1, stream_of(0, 0));
        CHECK_EQUAL(*host, i + 1);
        OK(ncclMemFree(memory[i]));
    }
    OK(ncclMemFree(NULL));
}

SCENARIO(an_impossible_allocation_is_an_error, 1, ONE_THREAD)
{
    void *memory;
    CHECK_RESULT(ncclMemAlloc(NULL, 16), ncclInvalidArgument);
    CHECK(ncclMemAlloc(&memory, SIZE_MAX) != ncclSuccess);
    CHECK(ncclMemAlloc(&memory, (size_t)1 << 60) != ncclSuccess);
    OK(ncclMemFree(shareable_alloc(16)));
}

SCENARIO(registering_a_buffer_is_local_and_may_be_repeated, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    char *memory = device_alloc(BYTES);
    void *handles[2] = { 0 };
    for (int i = 0; rank == 0 && i < LENGTH(handles); i++)
        OK(ncclCommRegister(comm, memory, BYTES, &handles[i]));
    for (int i = 0; i < LENGTH(handles); i++) {
        check_works_on(comm, rank, memory, BYTES);
        OK(ncclCommDeregister(comm, handles[i]));
    }
    CHECK_RESULT(ncclCommDeregister(comm, &handles), ncclInvalidUsage);
    check_works_on(comm, rank, memory, BYTES);
    comm_destroy(comm);
    device_free(memory);
}

SCENARIO(an_empty_window_succeeds_and_leaves_the_handle_alone, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    ncclWindow_t untouched = (ncclWindow_t)comm, window = untouched;
    OK(ncclCommWindowRegister(comm, NULL, 4096, &window, NCCL_WIN_DEFAULT));
    OK(ncclCommWindowRegister(comm, scratch_of(rank, 0), 0, &window, NCCL_WIN_DEFAULT));
    CHECK(window == untouched);
    OK(ncclCommWindowDeregister(comm, NULL));
    check_works(comm, rank);
    comm_destroy(comm);
}

SCENARIO(a_window_takes_any_memory_alignment_and_size, 3, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    char *shareable = shareable_alloc(2 * BYTES), *plain = device_alloc(2 * BYTES);
    char *starts[] = { plain, shareable + 4, shareable + 20 * (size_t)rank,
                       rank == 1 ? plain : shareable };
    for (int i = 0; i < LENGTH(starts); i++) {
        crew_note("start %d", i);
        size_t bytes = BYTES + 4096 * (size_t)(rank * i);
        ncclWindow_t window = register_window(comm, starts[i], bytes, i % 2);
        check_works_on(comm, rank, starts[i], BYTES);
        check_works_on(comm, rank, starts[i] + BYTES / 2, BYTES); /* past the window's end */
        OK(ncclCommWindowDeregister(comm, window));
    }
    comm_destroy(comm);
    OK(ncclMemFree(shareable));
    device_free(plain);
}

SCENARIO(ranks_deregister_a_window_one_after_another, 3, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    char *memory = shareable_alloc(BYTES);
    ncclWindow_t window = register_window(comm, memory, BYTES, NCCL_WIN_COLL_SYMMETRIC);
    for (int turn = 0; turn < ranks; turn++) {
        if (turn == rank)
            OK(ncclCommWindowDeregister(comm, window));
        check_works_on(comm, rank, memory, BYTES);
    }
    comm_destroy(comm);
    OK(ncclMemFree(memory));
}

SCENARIO(new_memory_at_an_old_windows_address_is_not_mistaken_for_it, 2, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    for (int round = 0; round < 6; round++) {
        crew_note("round %d", round);
        char *memory = shareable_alloc(BYTES);
        ncclWindow_t window = NULL;
        if (round % 3 < 2)
            window = register_window(comm, memory, BYTES, NCCL_WIN_COLL_SYMMETRIC);
        check_works_on(comm, rank, memory, BYTES);
        OK(ncclCommWindowDeregister(comm, window));
        OK(ncclMemFree(memory));
    }
    comm_destroy(comm);
}

SCENARIO(windows_may_overlap_and_serve_several_communicators, 2, 0)
{
    ncclComm_t first = comm_create(rank, ranks), second = comm_create(rank, ranks);
    char *memory = shareable_alloc(2 * BYTES);
    ncclWindow_t whole = register_window(first, memory, 2 * BYTES, NCCL_WIN_COLL_SYMMETRIC);
    register_window(first, memory + BYTES, BYTES, NCCL_WIN_COLL_SYMMETRIC);
    register_window(second, memory, 2 * BYTES, NCCL_WIN_COLL_SYMMETRIC);
    check_works_on(first, rank, memory + BYTES, BYTES);
    OK(ncclCommWindowDeregister(first, whole));
    check_works_on(first, rank, memory + BYTES, BYTES);
    comm_destroy(first); /* with a window still registered */
    check_works_on(second, rank, memory + BYTES * (size_t)(rank % 2), BYTES);
    comm_destroy(second);
    OK(ncclMemFree(memory));
}

SCENARIO(many_small_windows_come_from_one_allocation, 2, 0)
{
    enum { WINDOWS = 40 };
    ncclComm_t comm = comm_create(rank, ranks);
    size_t bytes = 64 * KIB;
    char *memory = shareable_alloc(WINDOWS * bytes);
    ncclWindow_t windows[WINDOWS];
    for (size_t i = 0; i < WINDOWS; i++)
        windows[i] = register_window(comm, memory + i * bytes, bytes, NCCL_WIN_COLL_SYMMETRIC);
    for (size_t i = 0; i < WINDOWS; i++) {
        if (i % 13 == 0)
            check_works_on(comm, rank, memory + i * bytes, bytes);
        OK(ncclCommWindowDeregister(comm, windows[i]));
    }
    comm_destroy(comm);
    OK(ncclMemFree(memory));
}
