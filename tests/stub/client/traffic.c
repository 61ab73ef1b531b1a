/* traffic.c: buffers, calls with known results, and graphs of them. */
#include "client.h"

static size_t buffer_bytes(const struct team *team)
{
    return (size_t)team->world * MAX_COUNT * sizeof(float);
}

void buffers_create(struct team *team, bool shareable)
{
    EACH_RANK (rank, team) {
        CU(cuCtxSetCurrent(rank->context));
        rank->shareable = shareable;
        for (int i = 0; i < LENGTH(rank->buffers); i++) {
            CUdeviceptr plain = 0;
            void *memory = NULL;
            if (shareable)
                NCCL(ncclMemAlloc(&memory, buffer_bytes(team)));
            else
                CU(cuMemAlloc(&plain, buffer_bytes(team)));
            rank->buffers[i] = shareable ? memory : (void *)plain;
        }
    }
}

void buffers_destroy(struct team *team)
{
    EACH_RANK (rank, team) {
        for (int i = 0; i < LENGTH(rank->buffers) && rank->buffers[i]; i++) {
            if (rank->shareable)
                NCCL(ncclMemFree(rank->buffers[i]));
            else
                CU(cuMemFree((CUdeviceptr)rank->buffers[i]));
            rank->buffers[i] = NULL;
        }
    }
}

ncclResult_t windows_register(struct team *team, int buffers)
{
    ncclResult_t result = ncclSuccess;
    NCCL(ncclGroupStart());
    EACH_RANK (rank, team)
        for (int i = 0; i < buffers && result == ncclSuccess; i++)
            if (!rank->windows[i])
                result =
                    ATTEMPT(ncclCommWindowRegister(rank->comm, rank->buffers[i], buffer_bytes(team),
                                                   &rank->windows[i], NCCL_WIN_COLL_SYMMETRIC));
    ncclResult_t end = ATTEMPT(ncclGroupEnd());
    return result ? result : end;
}

void windows_deregister(struct team *team)
{
    EACH_RANK (rank, team) {
        for (int i = 0; i < LENGTH(rank->windows); i++) {
            if (rank->windows[i])
                NCCL(ncclCommWindowDeregister(rank->comm, rank->windows[i]));
            rank->windows[i] = NULL;
        }
    }
}

/* Small whole numbers, so that sums are exact. */
static float input(int rank, size_t index, int seed)
{
    return (float)((index * 7 + (size_t)rank * 131 + (size_t)seed * 17) % 1021);
}

static float sum(int world, size_t index, int seed)
{
    float total = 0;
    for (int rank = 0; rank < world; rank++)
        total += input(rank, index, seed);
    return total;
}

static size_t output_count(struct call call, int world)
{
    return call.kind == ALL_GATHER || call.kind == ALL_TO_ALL ? call.count * (size_t)world
                                                              : call.count;
}

static float output(struct call call, int rank, int world, size_t index, int seed)
{
    size_t own_part = (size_t)rank * call.count;
    switch (call.kind) {
    case ALL_REDUCE:
        return sum(world, index, seed);
    case ALL_GATHER:
        return input((int)(index / call.count), index % call.count, seed);
    case REDUCE_SCATTER:
        return sum(world, own_part + index, seed);
    case BROADCAST:
        return input(world - 1, index, seed);
    case ALL_TO_ALL:
        return input((int)(index / call.count), own_part + index % call.count, seed);
    default:
        return input((rank + world - 1) % world, index, seed);
    }
}

void call_prepare(struct team *team, struct call call, int seed)
{
    EACH_RANK (rank, team)
        for (size_t i = 0; i < call.count * (size_t)team->world; i++)
            rank->buffers[call.from][i] = input(rank->number, i, seed);
}

static ncclResult_t issue(const struct rank *rank, int world, struct call call)
{
    const float *in = rank->buffers[call.from];
    float *out = rank->buffers[call.from + 1];
    CUstream stream = rank->streams[call.stream];
    int next = (rank->number + 1) % world, previous = (rank->number + world - 1) % world;
    switch (call.kind) {
    case ALL_REDUCE:
        return ncclAllReduce(in, out, call.count, ncclFloat, ncclSum, rank->comm, stream);
    case ALL_GATHER:
        return ncclAllGather(in, out, call.count, ncclFloat, rank->comm, stream);
    case REDUCE_SCATTER:
        return ncclReduceScatter(in, out, call.count, ncclFloat, ncclSum, rank->comm, stream);
    case BROADCAST:
        return ncclBroadcast(in, out, call.count, ncclFloat, world - 1, rank->comm, stream);
    case ALL_TO_ALL:
        return ncclAlltoAll(in, out, call.count, ncclFloat, rank->comm, stream);
    default:
        check_nccl(ncclSend(in, call.count, ncclFloat, next, rank->comm, stream), "ncclSend");
        return ncclRecv(out, call.count, ncclFloat, previous, rank->comm, stream);
    }
}

void call_issue(struct team *team, struct call call)
{
    bool grouped = team->count > 1 || call.kind == SEND_RECV;
    if (grouped)
        NCCL(ncclGroupStart());
    EACH_RANK (rank, team)
        NCCL(issue(rank, team->world, call));
    if (grouped)
        NCCL(ncclGroupEnd());
}

void call_verify(struct team *team, struct call call, int seed, int times)
{
    float growth = 1;
    while (--times)
        growth *= (float)team->world;
    EACH_RANK (rank, team) {
        CU(cuStreamSynchronize(rank->streams[call.stream]));
        for (size_t i = 0; i < output_count(call, team->world); i++) {
            float got = rank->buffers[call.from + 1][i];
            float expected = growth * output(call, rank->number, team->world, i, seed);
            if (got != expected)
                fail("wrong result: rank %d has %g, not %g, at %zu after kind %d of count %zu",
                     rank->number, got, expected, i, call.kind, call.count);
        }
    }
}

void call_run(struct team *team, struct call call)
{
    static _Thread_local int seed;
    call_prepare(team, call, ++seed);
    call_issue(team, call);
    call_verify(team, call, seed, 1);
}

void graphs_begin(struct team *team, int stream)
{
    EACH_RANK (rank, team)
        CU(cuStreamBeginCapture(rank->streams[stream], CU_STREAM_CAPTURE_MODE_GLOBAL));
}

void graphs_end(struct team *team, int stream, int index)
{
    EACH_RANK (rank, team) {
        CUgraph graph;
        CU(cuCtxSetCurrent(rank->context));
        CU(cuStreamEndCapture(rank->streams[stream], &graph));
        CU(cuGraphInstantiateWithFlags(&rank->graphs[index], graph, 0));
        CU(cuGraphDestroy(graph));
    }
}

void graphs_launch(struct team *team, int stream, int index)
{
    EACH_RANK (rank, team)
        CU(cuGraphLaunch(rank->graphs[index], rank->streams[stream]));
}

void graphs_destroy(struct team *team)
{
    EACH_RANK (rank, team) {
        for (int i = 0; i < LENGTH(rank->graphs); i++) {
            if (rank->graphs[i])
                CU(cuGraphExecDestroy(rank->graphs[i]));
            rank->graphs[i] = NULL;
        }
    }
}

ncclResult_t team_suspend(struct team *team)
{
    NCCL(ncclGroupStart());
    EACH_RANK (rank, team)
        NCCL(ncclCommSuspend(rank->comm, NCCL_SUSPEND_MEM));
    return ATTEMPT(ncclGroupEnd());
}

ncclResult_t team_resume(struct team *team)
{
    NCCL(ncclGroupStart());
    EACH_RANK (rank, team)
        NCCL(ncclCommResume(rank->comm));
    return ATTEMPT(ncclGroupEnd());
}
