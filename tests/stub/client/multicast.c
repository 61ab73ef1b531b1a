/* multicast.c: scenarios for GPUs that offer multicast. Each needs a process a rank, and prints a
 * line for every call that went through a multicast address: its name, and the rank. */
#include "client.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define COUNT 60000 /* whole vectors, with room in the buffers for a shift */
#define GRANULE_FLOATS ((2 << 20) / sizeof(float))
#define PATIENCE_S 60

static const struct call sum = { .kind = ALL_REDUCE, .count = COUNT };

static void note(const struct team *team, const char *name)
{
    static long before;
    long accesses = stub_multicast_accesses();
    if (name && accesses > before)
        printf("%s %d\n", name, team->ranks->number);
    before = accesses;
}

static void run_noted(struct team *team, const char *name, struct call call)
{
    call_run(team, call);
    note(team, name);
}

static void sum_between(struct team team, const char *name, float *in, float *out)
{
    team.ranks->buffers[0] = in;
    team.ranks->buffers[1] = out;
    run_noted(&team, name, sum);
}

/* For a whole number from 1 to 255. */
static uint16_t half_bits(ncclDataType_t type, unsigned number)
{
    int fraction_bits = type == ncclFloat16 ? 10 : 7, bias = type == ncclFloat16 ? 15 : 127;
    int exponent = 31 - __builtin_clz(number);
    unsigned fraction = (number - (1U << exponent)) << (fraction_bits - exponent);
    return (uint16_t)((unsigned)(exponent + bias) << fraction_bits | fraction);
}

static void reduce_halves(struct team *team, const char *name, ncclDataType_t type, ncclRedOp_t op)
{
    const struct rank *rank = team->ranks;
    const unsigned world = (unsigned)team->world;
    uint16_t *values = (uint16_t *)rank->buffers[0];
    for (unsigned i = 0; i < 2 * COUNT; i++)
        values[i] = half_bits(type, 1 + i % 17 + 2 * (unsigned)rank->number);
    NCCL(ncclAllReduce(values, values, 2 * COUNT, type, op, rank->comm, rank->streams[0]));
    CU(cuStreamSynchronize(rank->streams[0]));
    for (unsigned i = 0; i < 2 * COUNT; i++)
        CHECK(values[i] == half_bits(type, (i % 17 + world) * (op == ncclSum ? world : 1)));
    note(team, name);
}

/* A group of two runs in the general kernel, beside the others' kernels for multicast. */
static void sum_twice(struct team *team, bool grouped)
{
    call_prepare(team, sum, 5);
    if (grouped)
        NCCL(ncclGroupStart());
    call_issue(team, sum);
    call_issue(team, sum);
    if (grouped)
        NCCL(ncclGroupEnd());
    call_verify(team, sum, 5, 1);
    note(team, "last_rank_groups");
}

static void replay_sum(struct team *team)
{
    graphs_begin(team, 0);
    call_issue(team, sum);
    graphs_end(team, 0, 0);
    for (int seed = 0; seed < 2; seed++) {
        call_prepare(team, sum, seed);
        graphs_launch(team, 0, 0);
        call_verify(team, sum, seed, 1);
    }
    note(team, "graph");
}

static void start(struct team *team, bool shareable)
{
    CHECK(team->ranks_in_process == 1);
    check_nccl(crew_init(team), "init");
    buffers_create(team, shareable);
    check_nccl(windows_register(team, 2), "registration");
    note(team, NULL); /* The self-test is no call. */
}

void run_multicast_calls(struct team *team)
{
    start(team, true);
    const int number = team->ranks->number;
    const bool last = number == team->world - 1;
    float *const *buffers = team->ranks->buffers;
    run_noted(team, "all_reduce", sum);
    run_noted(team, "all_gather", (struct call){ .kind = ALL_GATHER, .count = COUNT });
    run_noted(team, "reduce_scatter", (struct call){ .kind = REDUCE_SCATTER, .count = COUNT });
    run_noted(team, "all_to_all", (struct call){ .kind = ALL_TO_ALL, .count = COUNT });
    run_noted(team, "ragged", (struct call){ .kind = ALL_REDUCE, .count = COUNT + 1 });
    run_noted(team, "short_slices", (struct call){ .kind = ALL_REDUCE, .count = COUNT + 4 });
    reduce_halves(team, "f16", ncclFloat16, ncclSum);
    reduce_halves(team, "bf16", ncclBfloat16, ncclSum);
    reduce_halves(team, "avg", ncclBfloat16, ncclAvg);
    sum_between(*team, "shifted", buffers[0] + 1024, buffers[1] + 4);
    sum_between(*team, "misaligned", buffers[0] + 1, buffers[1]);
    sum_between(*team, "inputs_apart", buffers[0] + (last ? 4 : 0), buffers[1]);
    sum_between(*team, "outputs_apart", buffers[0], buffers[1] + (last ? 4 : 0));
    sum_between(*team, "windows_swapped", buffers[last], buffers[!last]);
    sum_between(*team, "last_rank_outside", buffers[0], buffers[last ? 2 : 1]);
    sum_twice(team, last);
    replay_sum(team);
    team_finish(team);
}

/* Registers a window for an input and an output, and sums between them. */
static ncclWindow_t sum_in_window(struct team *team, const char *name, float *start)
{
    ncclWindow_t window;
    size_t floats = (size_t)team->world * COUNT;
    NCCL(ncclCommWindowRegister(team->ranks->comm, start, 2 * floats * sizeof(float), &window,
                                NCCL_WIN_COLL_SYMMETRIC));
    sum_between(*team, name, start, start + floats);
    return window;
}

static float *allocate_granules(size_t count)
{
    void *memory;
    NCCL(ncclMemAlloc(&memory, count * GRANULE_FLOATS * sizeof(float)));
    return memory;
}

/* Destroy takes the windows that are left. */
void run_multicast_windows(struct team *team)
{
    start(team, false);
    const struct rank *rank = team->ranks;
    float *memory[] = { allocate_granules(4), allocate_granules(4), allocate_granules(4),
                        allocate_granules(4), allocate_granules(4) };
    run_noted(team, "plain_memory", sum);
    sum_in_window(team, "windows_apart", memory[0] + (rank->number ? 1024 : 0));
    ncclWindow_t first = sum_in_window(team, "first", memory[1]);
    ncclWindow_t second =
        sum_in_window(team, "across_granules", memory[2] + 2 * GRANULE_FLOATS - 1024);
    NCCL(ncclCommWindowDeregister(rank->comm, rank->number ? first : second));
    sum_in_window(team, "after_unlike_releases", memory[3]);
    NCCL(ncclCommWindowDeregister(rank->comm, rank->number ? second : first));
    sum_in_window(team, "in_freed_room", memory[4]);
    for (int i = 0; i < LENGTH(memory); i++)
        NCCL(ncclMemFree(memory[i]));
    team_finish(team);
}

/* The same memory again and again, until the object is full and beyond. */
void run_multicast_crowd(struct team *team)
{
    start(team, false);
    ncclWindow_t window;
    const size_t granules = 128;
    float *memory = allocate_granules(granules);
    for (int i = 0; i < 6; i++)
        NCCL(ncclCommWindowRegister(team->ranks->comm, memory,
                                    granules * GRANULE_FLOATS * sizeof(float), &window, 0));
    sum_between(*team, "newest", memory, memory + GRANULE_FLOATS);
    NCCL(ncclMemFree(memory));
    team_finish(team);
}

void run_multicast_mismatch(struct team *team)
{
    start(team, true);
    struct rank *rank = team->ranks;
    ncclResult_t state = ncclSuccess;
    call_issue(team, (struct call){ .kind = ALL_REDUCE, .count = COUNT + (rank->number ? 4 : 0) });
    for (time_t since = time(NULL); state == ncclSuccess; usleep(1000)) {
        CHECK(time(NULL) - since < PATIENCE_S);
        NCCL(ncclCommGetAsyncError(rank->comm, &state));
    }
    crew_sum(0);
    NCCL(ncclCommAbort(rank->comm));
    CU(cuStreamSynchronize(rank->streams[0]));
    note(team, "mismatch");
    buffers_destroy(team);
    await_deferred_frees(team);
}

/* For a driver that never ends an unbind. */
void run_multicast_stuck(struct team *team)
{
    start(team, true);
    run_noted(team, "all_reduce", sum);
    team_finish(team);
    _exit(0); /* The bindings are still there, so the check for leaks must not run. */
}
