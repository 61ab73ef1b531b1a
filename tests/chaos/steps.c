/* steps.c: the calls of a life. Every element depends on its seat, its step and its position. */
#include <string.h>

#include "rank.h"
#include "rig/device.h"

#define SCRIBBLE 0xdeadbeefU

/* Each has room for an input and then an output. */
static uint32_t *host, *plain, *windowed;
static size_t capacity;

static void *replaced[LIVES];
static int replaced_count;

/* A job in the background writes to these. */
static ncclWindow_t window;
static ncclComm_t part;

static size_t both_bytes(void)
{
    return 2 * capacity * sizeof *host;
}

void steps_open(void)
{
    capacity = board->options.max_bytes / sizeof *host;
    if (!host) {
        host = pinned_alloc(both_bytes());
        plain = device_alloc(both_bytes());
    }
    OK(ncclMemAlloc((void **)&windowed, both_bytes()));
}

void steps_close(void)
{
    OK(ncclMemFree(windowed));
    while (replaced_count > 0)
        OK(ncclMemFree(replaced[--replaced_count]));
}

void steps_replace_windows(void)
{
    replaced[replaced_count++] = windowed;
    OK(ncclMemAlloc((void **)&windowed, both_bytes()));
}

void steps_scribble(void)
{
    memset(host, 0x5a, both_bytes());
    device_copy(windowed, host, both_bytes(), stream_of(0, 0));
    device_copy(plain, host, both_bytes(), stream_of(0, 0));
}

static uint32_t value(const struct step *step, int seat, size_t index)
{
    return ((uint32_t)index + step->salt) * (0x9e3779b1U << seat | 1) + (uint32_t)seat;
}

static uint32_t sum(const struct team *team, const struct step *step, size_t index)
{
    uint32_t total = 0;
    for (int rank = 0; rank < team->ranks; rank++)
        total += value(step, team->seats[rank], index);
    return total;
}

/* The root, or how far along the ring data goes. */
static int chosen(const struct team *team, const struct step *step)
{
    return (int)(step->salt % (uint32_t)team->ranks);
}

/* SCRIBBLE for an element that the call must leave alone. */
static uint32_t expected(const struct team *team, const struct step *step, size_t index)
{
    size_t block = step->count / (size_t)team->ranks, mine = (size_t)team->rank * block;
    bool in_blocks = index < block * (size_t)team->ranks;
    switch (step->call) {
    case ALL_GATHER:
        return in_blocks ? value(step, team->seats[index / block], index % block) : SCRIBBLE;
    case ALL_TO_ALL:
        return in_blocks ? value(step, team->seats[index / block], mine + index % block) : SCRIBBLE;
    case REDUCE_SCATTER:
        return index < block ? sum(team, step, mine + index) : SCRIBBLE;
    case BROADCAST:
        return value(step, team->seats[chosen(team, step)], index);
    case REDUCE:
        return team->rank == chosen(team, step) ? sum(team, step, index) : SCRIBBLE;
    case RING:
        return value(step, team->seats[(team->rank + chosen(team, step)) % team->ranks], index);
    default:
        return sum(team, step, index);
    }
}

static ncclResult_t issue(const struct team *team, const struct step *step, const void *in,
                          void *out)
{
    ncclComm_t comm = team->comm;
    cudaStream_t stream = stream_of(0, 0);
    CHECK(team->ranks > 0);
    size_t count = step->count, block = count / (size_t)team->ranks;
    int other = chosen(team, step), ranks = team->ranks;
    switch (step->call) {
    case ALL_GATHER:
        return ncclAllGather(in, out, block, ncclUint32, comm, stream);
    case ALL_TO_ALL:
        return ncclAlltoAll(in, out, block, ncclUint32, comm, stream);
    case REDUCE_SCATTER:
        return ncclReduceScatter(in, out, block, ncclUint32, ncclSum, comm, stream);
    case BROADCAST:
        return ncclBroadcast(in, out, count, ncclUint32, other, comm, stream);
    case REDUCE:
        return ncclReduce(in, out, count, ncclUint32, ncclSum, other, comm, stream);
    case RING: /* The group's end repeats an error of its calls. */
        OK(ncclGroupStart());
        ncclSend(in, count, ncclUint32, (team->rank + ranks - other) % ranks, comm, stream);
        ncclRecv(out, count, ncclUint32, (team->rank + other) % ranks, comm, stream);
        return ncclGroupEnd();
    default:
        return ncclAllReduce(in, out, count, ncclUint32, ncclSum, comm, stream);
    }
}

static void compare(const struct team *team, const struct step *step, const uint32_t *out)
{
    for (size_t i = 0; i < step->count; i++)
        if (out[i] != expected(team, step, i))
            fail("a wrong result passed as good: %s call %d on rank %d of %d has %#x at %zu of "
                 "%zu, and not %#x",
                 phase_names[step->phase], step->call, team->rank, team->ranks, out[i], i,
                 step->count, expected(team, step, i));
    my_record->results++;
}

static bool move_data(const struct team *team, const struct step *step, enum phase phase)
{
    size_t count = step->count, bytes = count * sizeof *host;
    uint32_t *in = phase == WINDOWS ? windowed : plain;
    uint32_t *out = step->call == IN_PLACE ? in : in + count;
    for (size_t i = 0; i < count; i++) {
        host[i] = value(step, my_seat, i);
        host[count + i] = SCRIBBLE;
    }
    device_copy(in, host, 2 * bytes, stream_of(0, 0));
    call_begin(phase);
    my_record->in_windows = phase == WINDOWS;
    bool good = call_end(team->comm, issue(team, step, in, out));
    /* A stream that this rank has released itself goes on with undefined data. */
    if (!good || (device_is_gpu() && strike_has_cancelled()))
        return false;
    my_record->in_windows = false;
    device_copy(host, out, bytes, stream_of(0, 0));
    compare(team, step, host);
    return true;
}

static bool register_window(const struct team *team, bool again)
{
    call_begin(REGISTER);
    ncclResult_t result = again ? ncclCommWindowDeregister(team->comm, window) : ncclSuccess;
    if (result == ncclSuccess)
        result = ncclCommWindowRegister(team->comm, windowed, both_bytes(), &window,
                                        NCCL_WIN_COLL_SYMMETRIC);
    if (!call_end(team->comm, result))
        return false;
    CHECK(window || strike_has_cancelled());
    return window != NULL;
}

/* Into odd and even ranks, backwards. A split of a revoked communicator is a recovery, which all
 * ranks must agree on, so no revoke may slip in just before the call. */
static bool split(const struct team *team, const struct step *step)
{
    struct team half = { 0 };
    for (int rank = team->ranks - 1; rank >= 0; rank--) {
        if (rank == team->rank)
            half.rank = half.ranks;
        if (rank % 2 == team->rank % 2)
            half.seats[half.ranks++] = team->seats[rank];
    }
    call_begin(SPLIT);
    strike_hold_revoke();
    ncclResult_t result = strike_has_cancelled()
                              ? ncclInvalidUsage
                              : ncclCommSplit(team->comm, team->rank % 2, -team->rank, &part, NULL);
    strike_allow_revoke();
    bool good = call_end(team->comm, result);
    half.comm = __atomic_exchange_n(&part, NULL, __ATOMIC_ACQUIRE);
    CHECK(half.comm || !good || strike_has_cancelled());
    good = good && half.comm && move_data(&half, step, STAGED);
    OK((good ? ncclCommDestroy : ncclCommAbort)(half.comm));
    return good;
}

bool step_run(const struct team *team, const struct step *step)
{
    if (step->phase == REGISTER)
        return register_window(team, (my_record->point - POINT(0, 0)) % (STEPS + 2) > 0);
    return step->phase == SPLIT ? split(team, step) : move_data(team, step, step->phase);
}
