"""One rank of a PyTorch job with symmetric memory on the NCCL back end.

PyTorch's own kernels, built against NVIDIA's headers, read Weft's windows to find the peers.
"""

import ctypes

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric
from framework_rank import (
    DEVICE,
    RANK,
    RANKS,
    capture,
    data,
    everyones,
    expect,
    expect_equal,
    library_of,
    run_scenarios,
    scenario,
)

LARGE = 4 << 20  # PyTorch's pool gives so many floats an allocation of their own.
operators = torch.ops.symm_mem

_kept = []


def meet():
    torch.cuda.synchronize()
    dist.barrier()
    torch.cuda.synchronize()


def shared(count, seed):
    """A tensor with this rank's data and its handle, once all ranks have theirs."""
    tensor = symmetric.empty(count, dtype=torch.float32, device=DEVICE)
    tensor.copy_(data(RANK, count, seed=seed))
    handle = symmetric.rendezvous(tensor, group=dist.group.WORLD.group_name)
    _kept.append(tensor)
    meet()
    return tensor, handle


@scenario
def the_first_rendezvous_makes_a_device_communicator():
    torch.cuda.set_device(DEVICE)
    symmetric.set_backend("NCCL")
    dist.init_process_group("nccl", device_id=DEVICE)
    process = ctypes.CDLL(None)
    found, weft = library_of(process.ncclDevCommCreate), library_of(process.weft_version)
    expect(found == weft, f"ncclDevCommCreate is in {found}, not in {weft}")
    meet()
    _, handle = shared(1024, seed=0)
    expect((handle.rank, handle.world_size) == (RANK, RANKS), "the handle has other ranks")
    for pointers in (handle.buffer_ptrs, handle.signal_pad_ptrs):
        expect(all(pointers) and len(set(pointers)) == RANKS, f"the peers are at {pointers}")


@scenario
def a_get_and_a_put_reach_the_right_peer():
    tensor, _ = shared(LARGE, seed=1)
    if RANK == 0:
        operators.nccl_get(tensor, RANKS - 1)
        expect_equal(tensor, data(RANKS - 1, LARGE, seed=1), "get")
        tensor += 10
        operators.nccl_put(tensor, 1)
    meet()
    if RANK == 1:
        expect_equal(tensor, data(RANKS - 1, LARGE, seed=1) + 10, "put")
    elif RANK > 1:
        expect_equal(tensor, data(RANK, LARGE, seed=1), "a bystander's tensor")


@scenario
def a_signal_follows_its_put_along_a_chain():
    tensor, _ = shared(LARGE, seed=2)
    if RANK > 0:
        operators.nccl_wait_for_signal(tensor, 7)
    if RANK < RANKS - 1:
        operators.nccl_put_with_signal(tensor, 7, RANK + 1)
    expect_equal(tensor, data(0, LARGE, seed=2), "the first rank's data")


@scenario
def pytorchs_all_reduce_agrees_with_wefts():
    for count in (1024, LARGE):
        tensor, _ = shared(count, seed=3)
        wanted = everyones(count, seed=3).sum(0)
        got = operators.one_shot_all_reduce(tensor, "sum", dist.group.WORLD.group_name)
        expect_equal(got, wanted, f"PyTorch's sum of {count}")
        meet()
        dist.all_reduce(tensor)
        expect_equal(tensor, wanted, f"Weft's sum of {count}")


@scenario
def a_graph_replays_an_all_reduce_in_a_window():
    tensor, _ = shared(LARGE, seed=4)
    replay = capture(lambda: dist.all_reduce(tensor))
    for seed in (5, 6):
        tensor.copy_(data(RANK, LARGE, seed=seed))
        replay()
        expect_equal(tensor, everyones(LARGE, seed=seed).sum(0), f"replay with seed {seed}")


@scenario
def the_group_ends_before_its_windows_and_device_communicator():
    meet()
    dist.destroy_process_group()
    _kept.clear()


if __name__ == "__main__":
    run_scenarios()
