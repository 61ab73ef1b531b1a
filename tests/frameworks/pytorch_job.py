"""One rank of an ordinary PyTorch job. On the host it runs on Gloo, which tests these scenarios."""

import ctypes
import itertools

import pytorch_training
import torch
import torch.distributed as dist
from framework_rank import (
    DEVICE,
    ON_GPU,
    RANK,
    RANKS,
    STORE,
    blank,
    capture,
    data,
    everyones,
    expect,
    expect_equal,
    library_of,
    run_scenarios,
    scenario,
)

BACKEND = "nccl" if ON_GPU else "gloo"
COUNTS = (1, 1001, 70_003, 1_500_001)
FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INTEGERS = (torch.uint8, torch.int8, torch.int32, torch.int64)
NEXT, PREVIOUS, LAST = (RANK + 1) % RANKS, (RANK - 1) % RANKS, RANKS - 1
REDUCTIONS = {
    "SUM": lambda rows: rows.sum(0),
    "PRODUCT": lambda rows: rows.prod(0),
    "MAX": lambda rows: rows.amax(0),
    "MIN": lambda rows: rows.amin(0),
    "AVG": lambda rows: rows.mean(0),
}


def exchange(operations):
    for request in dist.batch_isend_irecv(operations):
        request.wait()


@scenario
def the_process_group_is_a_weft_communicator():
    if not ON_GPU:
        dist.init_process_group(BACKEND)
        return
    torch.cuda.set_device(DEVICE)
    (blank(4).view(2, 2) @ blank(4).view(2, 2)).cpu()  # Loads cuBLAS within the longer deadline.
    dist.init_process_group(BACKEND, device_id=DEVICE)
    process = ctypes.CDLL(None)
    found, weft = library_of(process.ncclAllReduce), library_of(process.weft_version)
    expect(found == weft, f"ncclAllReduce is in {found}, not in {weft}")
    comm = ctypes.c_void_p(dist.group.WORLD._get_backend(DEVICE)._comm_ptr())
    on_gpu = ctypes.c_int(0)
    result = process.weft_comm_on_gpu(comm, ctypes.byref(on_gpu))
    expect((result, on_gpu.value) == (0, 1), f"Weft does not know the communicator: {result}")


@scenario
def all_reduce_is_exact_for_every_type_and_operator():
    for count in COUNTS:
        rows = everyones(count)
        for dtype, (name, reduce) in itertools.product(FLOATS + INTEGERS, REDUCTIONS.items()):
            if name == "AVG" and dtype in INTEGERS:
                continue
            tensor = rows[RANK].to(dtype, copy=True)
            dist.all_reduce(tensor, getattr(dist.ReduceOp, name))
            expect_equal(tensor, reduce(rows).to(dtype), f"{name} of {count} {dtype}")


@scenario
def booleans_and_scaled_sums_reduce():
    rows = everyones(1001)
    flags = rows[RANK] == 1
    dist.all_reduce(flags)
    expect_equal(flags, (rows == 1).any(0), "sum of booleans")
    if not ON_GPU:
        return
    scales = torch.arange(2.0, RANKS + 2, device=DEVICE)
    for where, scale in (("host", RANK + 2.0), ("device", scales[RANK : RANK + 1].clone())):
        tensor = rows[RANK].clone()
        dist.all_reduce(tensor, dist._make_nccl_premul_sum(scale))
        expect_equal(tensor, (rows * scales[:, None]).sum(0), f"sum with a {where} scalar")


@scenario
def rooted_collectives_work_from_every_root():
    for count, root in itertools.product(COUNTS, range(RANKS)):
        rows, what = everyones(count, seed=root), f"of {count} with root {root}"
        tensor = rows[RANK].clone()
        dist.broadcast(tensor, root)
        expect_equal(tensor, rows[root], f"broadcast {what}")

        total, gathered = rows[RANK].clone(), torch.zeros_like(rows)
        dist.reduce(total, root)
        dist.gather(rows[RANK], list(gathered) if root == RANK else None, root)
        if root == RANK:
            expect_equal(total, rows.sum(0), f"reduce {what}")
            expect_equal(gathered, rows, f"gather {what}")

        tensor = blank(count)
        dist.scatter(tensor, list(rows) if root == RANK else None, root)
        expect_equal(tensor, rows[RANK], f"scatter {what}")


@scenario
def all_gather_reduce_scatter_and_all_to_all_place_every_block():
    for count, dtype in itertools.product(COUNTS, (torch.float32, torch.bfloat16)):
        blocks = everyones(RANKS * count, dtype).view(RANKS, RANKS, count)
        what = f"of {count} {dtype}"
        result = blank(RANKS * count, dtype)
        dist.all_gather_into_tensor(result, blocks[RANK, 0])
        expect_equal(result, blocks[:, 0].flatten(), f"all-gather {what}")

        dist.all_to_all_single(result, blocks[RANK].flatten())
        expect_equal(result, blocks[:, RANK].flatten(), f"all-to-all {what}")

        result = blank(count, dtype)
        dist.reduce_scatter_tensor(result, blocks[RANK].flatten())
        expect_equal(result, blocks[:, RANK].sum(0), f"reduce-scatter {what}")


@scenario
def asynchronous_calls_objects_and_barriers_work():
    rows = [everyones(count, seed=seed) for seed, count in enumerate(COUNTS * 4)]
    tensors = [row[RANK].clone() for row in rows]
    for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
        work.wait()
    for tensor, row in zip(tensors, rows, strict=True):
        expect_equal(tensor, row.sum(0), f"asynchronous sum of {len(tensor)}")

    names = [None] * RANKS
    dist.all_gather_object(names, "rank" * RANK)
    expect(names == ["rank" * rank for rank in range(RANKS)], f"gathered {names}")
    dist.barrier()


@scenario
def batched_sends_and_receives_match_in_order():
    peers = [peer for peer in range(RANKS) if peer != RANK]
    operations, arrivals = [], []
    for peer, count in itertools.product(peers, COUNTS):
        arrived = blank(count)
        operations.append(dist.P2POp(dist.isend, data(RANK, count, seed=peer), peer))
        operations.append(dist.P2POp(dist.irecv, arrived, peer))
        arrivals.append((peer, arrived))
    exchange(operations)
    for peer, arrived in arrivals:
        expect_equal(arrived, data(peer, len(arrived), seed=RANK), f"message from {peer}")


@scenario
def uneven_all_to_all_delivers_large_small_and_empty_parts():
    sizes = (0, 1, 700_001, 33, 0, 4099, 65_536)
    for turn in range(len(sizes)):
        counts = [
            [sizes[(3 * sender + receiver + turn) % len(sizes)] for receiver in range(RANKS)]
            for sender in range(RANKS)
        ]
        sent = [data(rank, sum(counts[rank]), seed=turn) for rank in range(RANKS)]
        wanted = [sent[rank].split(counts[rank])[RANK] for rank in range(RANKS)]
        incoming = [len(part) for part in wanted]
        result = blank(sum(incoming))
        dist.all_to_all_single(result, sent[RANK], incoming, counts[RANK])
        expect_equal(result, torch.cat(wanted), f"parts of {incoming}")


def replay_between_eager_calls(count):
    source, total, passed, gathered = blank(count), blank(count), blank(count), blank(RANKS * count)

    def work():
        total.copy_(source)
        dist.all_reduce(total)
        exchange([dist.P2POp(dist.isend, source, NEXT), dist.P2POp(dist.irecv, passed, PREVIOUS)])
        dist.all_gather_into_tensor(gathered, passed)

    replay = capture(work)
    for turn in range(5):
        rows, what = everyones(count, seed=turn), f"of {count} in turn {turn}"
        source.copy_(rows[RANK])
        replay()
        eager = rows[RANK].clone()
        dist.all_reduce(eager, dist.ReduceOp.MAX)
        expect_equal(total, rows.sum(0), f"captured sum {what}")
        expect_equal(gathered, rows.roll(1, 0).flatten(), f"captured send and all-gather {what}")
        expect_equal(eager, rows.amax(0), f"eager maximum {what}")


@scenario
def captured_graphs_replay_between_eager_calls():
    for count in COUNTS:
        replay_between_eager_calls(count)


@scenario
def ddp_trains_to_the_weights_of_one_process():
    pytorch_training.train_with_ddp()


@scenario
def fsdp2_trains_to_the_weights_of_one_process():
    pytorch_training.train_with_fsdp2()


@scenario
def tensor_pipeline_and_expert_groups_train_to_the_weights_of_one_process():
    for stages in (n for n in (1, 2, 4) if RANKS % n == 0):
        pytorch_training.train_in_three_kinds_of_group(stages)


@scenario
def a_second_world_connects_lazily_and_shuts_down():
    """Without a bound device PyTorch makes communicators on first use, one for each pair."""
    dist.destroy_process_group()
    store = dist.PrefixStore("second", STORE)
    dist.init_process_group(BACKEND, store=store, rank=RANK, world_size=RANKS)
    rows, running = everyones(1001), blank(1001)
    if RANK > 0:
        dist.recv(running, PREVIOUS)
    running += rows[RANK]
    if RANK < LAST:
        dist.send(running, NEXT)
    dist.broadcast(running, LAST)
    expect_equal(running, rows.sum(0), "sum along the chain")
    dist.destroy_process_group()


if __name__ == "__main__":
    run_scenarios()
