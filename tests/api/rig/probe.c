/* rig/probe.c: running and checking probes. */
#include "rig/probe.h"

#define UNTOUCHED (-1)

struct probe probe_make(ncclComm_t comm, int seat, int lane)
{
    struct probe probe = {
        .comm = comm, .stream = stream_of(seat, lane), .in = scratch_of(seat, lane), .count = 1000
    };
    probe.out = probe.in + PROBE_CAPACITY;
    OK(ncclCommUserRank(comm, &probe.rank));
    OK(ncclCommCount(comm, &probe.ranks));
    probe_reset(&probe, lane);
    return probe;
}

int32_t probe_value(const struct probe *probe, int rank, size_t index)
{
    return (rank + 1) * (int32_t)(index % 9973 + 1) + 1000 * probe->salt;
}

void probe_reset(struct probe *probe, int salt)
{
    probe->salt = salt;
    for (size_t i = 0; i < probe->count; i++) {
        probe->in[i] = probe_value(probe, probe->rank, i);
        probe->out[i] = UNTOUCHED;
    }
}

ncclResult_t probe_start(const struct probe *probe)
{
    return ncclAllReduce(probe->in, probe->out, probe->count, ncclInt32, ncclSum, probe->comm,
                         probe->stream);
}

ncclResult_t probe_send(const struct probe *probe, int peer)
{
    return ncclSend(probe->in, probe->count, ncclInt32, peer, probe->comm, probe->stream);
}

ncclResult_t probe_receive(const struct probe *probe, int peer)
{
    return ncclRecv(probe->out, probe->count, ncclInt32, peer, probe->comm, probe->stream);
}

/* The output is the sum of the inputs of ranks `first` to `end` - 1, or untouched with none. */
static void compare(const struct probe *probe, int first, int end)
{
    for (size_t i = 0; i < probe->count; i++) {
        int32_t expected = first < end ? 0 : UNTOUCHED;
        for (int rank = first; rank < end; rank++)
            expected += probe_value(probe, rank, i);
        if (probe->out[i] != expected)
            fail("probe %d on rank %d of %d, index %zu: expected %d, got %d", probe->salt,
                 probe->rank, probe->ranks, i, expected, probe->out[i]);
    }
}

void probe_check_sum(const struct probe *probe)
{
    comm_wait(probe->comm, probe->stream);
    compare(probe, 0, probe->ranks);
}

void probe_check_received(const struct probe *probe, int peer)
{
    comm_wait(probe->comm, probe->stream);
    compare(probe, peer, peer + 1);
}

void probe_check_untouched(const struct probe *probe)
{
    stream_wait(probe->stream);
    compare(probe, 0, 0);
}

void check_works(ncclComm_t comm, int seat)
{
    struct probe probe = probe_make(comm, seat, 0);
    OK(comm_settle(comm, probe_start(&probe)));
    probe_check_sum(&probe);
}

void check_all_work(const ncclComm_t *comms, int ranks)
{
    struct probe probes[MAX_RANKS];
    OK(ncclGroupStart());
    for (int seat = 0; seat < ranks; seat++) {
        probes[seat] = probe_make(comms[seat], seat, 0);
        OK(probe_start(&probes[seat]));
    }
    OK(ncclGroupEnd());
    for (int seat = 0; seat < ranks; seat++)
        probe_check_sum(&probes[seat]);
}

void check_works_on(ncclComm_t comm, int seat, void *memory, size_t bytes)
{
    static _Thread_local int uses;
    struct probe probe = probe_make(comm, seat, 0);
    crew_meet();
    probe.count = bytes / sizeof(int32_t);
    probe.in = pinned_alloc(2 * bytes);
    probe.out = probe.in + probe.count;
    probe_reset(&probe, crew_sum(++uses % 100));
    device_copy(memory, probe.in, bytes, probe.stream);
    crew_meet();
    OK(comm_settle(
        comm, ncclAllReduce(memory, memory, probe.count, ncclInt32, ncclSum, comm, probe.stream)));
    comm_wait(comm, probe.stream);
    crew_meet();
    device_copy(probe.out, memory, bytes, probe.stream);
    probe_check_sum(&probe);
    pinned_free(probe.in);
    crew_meet();
}

void check_identity(ncclComm_t comm, int rank, int ranks)
{
    int its_rank = -1, its_ranks = -1;
    OK(ncclCommUserRank(comm, &its_rank));
    OK(ncclCommCount(comm, &its_ranks));
    CHECK_EQUAL(its_rank, rank);
    CHECK_EQUAL(its_ranks, ranks);
}
