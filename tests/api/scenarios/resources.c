/* scenarios/resources.c: running out of descriptors or memory, and giving everything back. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "rig/probe.h"
#include "rig/process.h"

#define WINDOW_BYTES (8 * MIB)

/* The limit that leaves this process `step` descriptors, or an amount of memory that grows with
 * `step`. */
static rlim_t limit_at(int resource, int step)
{
    size_t bytes = step ? (64 * KIB << step) : 0;
    if (resource == RLIMIT_FSIZE)
        return bytes;
    if (resource == RLIMIT_AS)
        return process_number("/proc/self/status", "VmSize:") * KIB + bytes;
    int limit = 0;
    for (int spare = 0; spare <= step; limit++)
        spare += fcntl(limit, F_GETFD) < 0;
    return (rlim_t)limit - 1;
}

struct squeeze {
    int resource, step;
    bool applies; /* to this rank */
    struct rlimit usual;
};

static void squeeze_begin(struct squeeze *squeeze)
{
    CHECK_EQUAL(getrlimit(squeeze->resource, &squeeze->usual), 0);
    struct rlimit tight = { limit_at(squeeze->resource, squeeze->step), squeeze->usual.rlim_max };
    if (squeeze->applies)
        CHECK_EQUAL(setrlimit(squeeze->resource, &tight), 0);
    crew_meet();
}

/* Returns whether the call succeeded, which it must have done on all ranks or on none. */
static bool squeeze_end(const struct squeeze *squeeze, ncclResult_t result, int ranks)
{
    int successes = crew_sum(result == ncclSuccess);
    CHECK_EQUAL(setrlimit(squeeze->resource, &squeeze->usual), 0);
    crew_meet(); /* Or a peer's first call may connect while the limit still holds. */
    if (successes == ranks)
        return true;
    CHECK_EQUAL(successes, 0);
    if (squeeze->applies)
        CHECK_MESSAGE("ulimit");
    /* The rendezvous is a party of its own, so its failure is remote even beside its maker. */
    if (squeeze->applies && !strstr(ncclGetLastError(NULL), "the process that made the id"))
        CHECK_RESULT(result, ncclSystemError);
    else if (result != ncclSystemError)
        CHECK_RESULT(result, ncclRemoteError);
    return false;
}

static bool try_init(struct squeeze *squeeze, int rank, int ranks)
{
    ncclComm_t comm;
    ncclUniqueId id = comm_new_id(rank);
    /* A rank that cannot even open a socket has no way to tell the others, and telling those of
     * other hosts takes a socket for each. */
    bool may_be_mute = job_current()->hosts && squeeze->step < 4 + 2 * ranks;
    setenv("WEFT_INIT_TIMEOUT", squeeze->step < 4 ? "0.3" : may_be_mute ? "8" : "300", 1);
    squeeze_begin(squeeze);
    bool done = squeeze_end(squeeze, ncclCommInitRank(&comm, ranks, id, rank), ranks);
    unsetenv("WEFT_INIT_TIMEOUT");
    if (done) {
        check_works(comm_adopt(comm), rank);
        comm_destroy(comm);
    }
    return done;
}

static bool try_window(struct squeeze *squeeze, int rank, int ranks)
{
    void *memory;
    ncclWindow_t window;
    ncclComm_t comm = comm_create(rank, ranks);
    OK(ncclMemAlloc(&memory, WINDOW_BYTES));
    squeeze_begin(squeeze);
    ncclResult_t result =
        ncclCommWindowRegister(comm, memory, WINDOW_BYTES, &window, NCCL_WIN_COLL_SYMMETRIC);
    bool done = squeeze_end(squeeze, result, ranks);
    if (done)
        check_works_on(comm, rank, memory, MIB);
    comm_destroy(comm);
    OK(ncclMemFree(memory));
    return done;
}

/* Gives the first rank, and then the last, ever more of a resource until `attempt` succeeds. */
static void sweep(int resource, bool (*attempt)(struct squeeze *, int, int), int rank, int ranks)
{
    if (resource == RLIMIT_AS && UNDER_SANITIZER) {
        crew_skip("a sanitizer cannot work with limited address space");
        return;
    }
    for (int victim = 0; victim < ranks; victim += ranks - 1) {
        struct squeeze squeeze = { .resource = resource, .step = -1, .applies = rank == victim };
        do {
            CHECK(++squeeze.step < 40);
            crew_note("rank %d is at step %d", victim, squeeze.step);
        } while (!attempt(&squeeze, rank, ranks));
        CHECK(squeeze.step > 0);
    }
}

SCENARIO(no_descriptors_on_one_rank_fail_init_on_all, 3, CPU_ONLY | PROCESSES_ONLY)
{
    sweep(RLIMIT_NOFILE, try_init, rank, ranks);
}

SCENARIO(no_address_space_on_one_rank_fails_init_on_all, 3, CPU_ONLY | PROCESSES_ONLY)
{
    sweep(RLIMIT_AS, try_init, rank, ranks);
}

SCENARIO(no_shared_memory_on_one_rank_fails_init_on_all, 3, CPU_ONLY | PROCESSES_ONLY)
{
    sweep(RLIMIT_FSIZE, try_init, rank, ranks);
}

SCENARIO(no_descriptors_on_one_rank_fail_a_window_on_all, 3, CPU_ONLY | PROCESSES_ONLY)
{
    sweep(RLIMIT_NOFILE, try_window, rank, ranks);
}

SCENARIO(no_address_space_on_one_rank_fails_a_window_on_all, 3, CPU_ONLY | PROCESSES_ONLY)
{
    sweep(RLIMIT_AS, try_window, rank, ranks);
}

/* One life with a child and a window, ended in a way that changes with the round and the rank. */
static void live_once(int round, int rank, int ranks)
{
    void *memory;
    ncclWindow_t window;
    ncclComm_t comm = comm_create(rank, ranks), child;
    OK(ncclCommSplit(comm, rank % 2, 0, &child, NULL));
    OK(ncclMemAlloc(&memory, WINDOW_BYTES));
    OK(ncclCommWindowRegister(comm, memory, WINDOW_BYTES, &window, NCCL_WIN_COLL_SYMMETRIC));
    check_works(comm_adopt(child), rank);
    check_works(comm, rank);
    crew_meet();
    if (round % 2)
        OK(ncclCommWindowDeregister(comm, window));
    ((round + rank) % 3 ? comm_destroy : comm_abort)(comm);
    comm_destroy(child);
    OK(ncclMemFree(memory));
}

/* The library's threads end by themselves, shortly after the last communicator. */
static void check_returns_to(int (*count)(void), int before, const char *what)
{
    for (double deadline_s = now_s() + 5; count() > before; pause_ms(5))
        if (now_s() > deadline_s)
            fail("%d %s are left, where there were %d", count(), what, before);
}

/* The id keeps the control thread, and so whatever that could not open. */
SCENARIO(a_passing_want_of_descriptors_leaves_no_rank_out_of_reach, 3, CPU_ONLY | PROCESSES_ONLY)
{
    struct squeeze squeeze = { .resource = RLIMIT_NOFILE, .step = -1, .applies = rank == 0 };
    ncclUniqueId id;
    ncclComm_t comm;
    if (crew_sum(process_threads_named("weft-control")) > 0) {
        crew_skip("an earlier job has left the control thread running");
        return;
    }
    for (bool made = false; !made;) {
        CHECK(++squeeze.step < 40);
        squeeze_begin(&squeeze);
        ncclResult_t result = rank == 0 ? ncclGetUniqueId(&id) : ncclSuccess;
        CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &squeeze.usual), 0);
        if (result != ncclSuccess)
            CHECK_MESSAGE("ulimit");
        made = crew_sum(result == ncclSuccess) == ranks;
    }
    CHECK(squeeze.step > 0);
    crew_share(&id, sizeof id, 0);
    OK(ncclCommInitRank(&comm, ranks, id, rank));
    check_works(comm_adopt(comm), rank);
    comm_destroy(comm);
}

static int shared_mappings(void)
{
    return process_mappings("memfd:");
}

SCENARIO(many_lives_leave_no_descriptor_thread_or_mapping, 3, CPU_ONLY | PROCESSES_ONLY)
{
    enum { WARM_UP = 5, ROUNDS = 45 };
    int descriptors = process_descriptors(), threads = process_threads();
    int shared = shared_mappings(), mappings = 0;
    for (int round = 0; round < WARM_UP + ROUNDS; round++) {
        if (round == WARM_UP) /* The C library keeps some stacks and heaps. */
            mappings = process_mappings("");
        live_once(round, rank, ranks);
    }
    crew_meet();
    check_returns_to(process_threads, threads, "threads");
    check_returns_to(process_descriptors, descriptors, "descriptors");
    check_returns_to(shared_mappings, shared, "shared mappings");
    if (!UNDER_SANITIZER) /* It maps memory for each thread there has ever been. */
        CHECK(process_mappings("") - mappings < ROUNDS / 2);
}

/* Frees may be deferred, so this allows for a few lives, but not for all of them. */
SCENARIO(many_lives_do_not_pile_up_gpu_memory_or_descriptors, 2, GPU_ONLY | PROCESSES_ONLY)
{
    enum { ROUNDS = 12 };
    live_once(0, rank, ranks);
    crew_meet();
    size_t free_bytes = device_free_bytes();
    int descriptors = process_descriptors();
    for (int round = 1; round <= ROUNDS; round++)
        live_once(round, rank, ranks);
    crew_meet();
    long long lost_mib = ((long long)free_bytes - (long long)device_free_bytes()) / (long long)MIB;
    if (lost_mib >= ROUNDS * (long long)(WINDOW_BYTES / MIB))
        fail("%d lives cost %lld MiB of GPU memory", ROUNDS, lost_mib);
    CHECK(process_descriptors() - descriptors < ROUNDS);
}
