/* bench/collective.c: the table of operations. */
#include "bench/collective.h"

static const struct shape {
    const char *name;
    bool blocks_in, blocks_out; /* that buffer has a block for each rank */
    bool to_root;
} shapes[WF_COLLECTIVE_COUNT] = {
    [WF_ALL_REDUCE] = { .name = "allreduce" },
    [WF_REDUCE] = { .name = "reduce", .to_root = true },
    [WF_REDUCE_SCATTER] = { .name = "reducescatter", .blocks_in = true },
    [WF_BROADCAST] = { .name = "broadcast" },
    [WF_ALL_GATHER] = { .name = "allgather", .blocks_out = true },
    [WF_ALL_TO_ALL] = { .name = "alltoall", .blocks_in = true, .blocks_out = true },
    [WF_GATHER] = { .name = "gather", .blocks_out = true, .to_root = true },
    [WF_SCATTER] = { .name = "scatter", .blocks_in = true },
    [WF_SENDRECV] = { .name = "sendrecv" },
};

const char *wf_collective_name(unsigned kind)
{
    return shapes[kind].name;
}

static bool has_blocks(const struct wf_point *point)
{
    return shapes[point->kind].blocks_in || shapes[point->kind].blocks_out;
}

static uint64_t bytes_per_count(const struct wf_point *point)
{
    return wf_type_bytes(point->type) * (uint64_t)(has_blocks(point) ? point->ranks : 1);
}

size_t wf_point_count(const struct wf_point *point, uint64_t bytes)
{
    return wf_max(bytes / bytes_per_count(point), 1);
}

uint64_t wf_point_bytes(const struct wf_point *point)
{
    return point->count * bytes_per_count(point);
}

int wf_point_blocks_in(const struct wf_point *point)
{
    return shapes[point->kind].blocks_in ? point->ranks : 1;
}

int wf_point_blocks_out(const struct wf_point *point, int rank)
{
    if (shapes[point->kind].to_root && rank != 0)
        return 0;
    return shapes[point->kind].blocks_out ? point->ranks : 1;
}

struct wf_origin wf_point_origin(const struct wf_point *point, int rank, int block)
{
    struct wf_origin origin = { .rank = block };
    if (shapes[point->kind].blocks_in)
        origin.first = (size_t)rank * point->count;
    if (wf_kind_reduces(point->kind))
        origin.rank = WF_ALL_RANKS;
    else if (point->kind == WF_SENDRECV)
        origin.rank = (rank + point->ranks - 1) % point->ranks;
    return origin;
}

double wf_point_bus_factor(const struct wf_point *point)
{
    double others = (double)(point->ranks - 1) / point->ranks;
    return point->kind == WF_ALL_REDUCE ? 2 * others : has_blocks(point) ? others : 1;
}
