"""One rank of an inference server's kind of client: Weft by path through ctypes, inside graphs.

PyTorch has loaded its own NCCL into the same process, and Gloo carries the id.
"""

import ctypes
import functools
import random
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p

import torch
import torch.distributed as dist
from framework_rank import (
    DEVICE,
    ON_GPU,
    RANK,
    RANKS,
    blank,
    capture,
    everyones,
    expect,
    expect_equal,
    library_of,
    run_scenarios,
    scenario,
)

GRAPHS, ROUNDS = 50, 3
SUM, SYMMETRIC = 0, 1
TYPES = {torch.float16: 6, torch.float32: 7, torch.bfloat16: 9}
NEXT, PREVIOUS, LAST = (RANK + 1) % RANKS, (RANK - 1) % RANKS, RANKS - 1


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


DATA, QUEUE = [c_void_p, c_void_p, c_size_t, c_int], [c_void_p, c_void_p]
# The sixteen names that vLLM insists on.
WRAPPED = {
    "ncclGetVersion": [POINTER(c_int)],
    "ncclGetUniqueId": [POINTER(UniqueId)],
    "ncclGetErrorString": [c_int],
    "ncclCommInitRank": [POINTER(c_void_p), c_int, UniqueId, c_int],
    "ncclCommDestroy": [c_void_p],
    "ncclAllReduce": [*DATA, c_int, *QUEUE],
    "ncclReduce": [*DATA, c_int, c_int, *QUEUE],
    "ncclAllGather": [*DATA, *QUEUE],
    "ncclReduceScatter": [*DATA, c_int, *QUEUE],
    "ncclBroadcast": [*DATA, c_int, *QUEUE],
    "ncclSend": [*DATA[1:], c_int, *QUEUE],
    "ncclRecv": [*DATA[1:], c_int, *QUEUE],
    "ncclGroupStart": [],
    "ncclGroupEnd": [],
    "ncclCommWindowRegister": [c_void_p, c_void_p, c_size_t, POINTER(c_void_p), c_int],
    "ncclCommWindowDeregister": [c_void_p, c_void_p],
}
OTHERS = {
    "ncclMemAlloc": [POINTER(c_void_p), c_size_t],
    "ncclMemFree": [c_void_p],
    "ncclGetLastError": [c_void_p],
}

weft = ctypes.CDLL(sys.argv[2])
comm = c_void_p()
windows = []


def call(name, *arguments):
    result = getattr(weft, name)(*arguments)
    if result != 0:
        texts = weft.ncclGetErrorString(result), weft.ncclGetLastError(None)
        raise RuntimeError(f"{name}: {b': '.join(texts).decode()}")


def enqueue(name, buffers, count, *arguments):
    stream = torch.cuda.current_stream().cuda_stream if ON_GPU else None
    pointers = [buffer.data_ptr() for buffer in buffers]
    call(name, *pointers, count, TYPES[buffers[0].dtype], *arguments, comm, stream)


class Window:
    def __init__(self, size):
        self.size, self.pointer, self.handle = size, c_void_p(), c_void_p()
        call("ncclMemAlloc", byref(self.pointer), size)
        call("ncclCommWindowRegister", comm, self.pointer, size, byref(self.handle), SYMMETRIC)
        windows.append(self)

    @property
    def __cuda_array_interface__(self):
        memory = (self.pointer.value, False)
        return {"shape": (self.size,), "typestr": "|u1", "data": memory, "version": 2}

    def tensor(self, dtype):
        if ON_GPU:
            return torch.as_tensor(self, device=DEVICE).view(dtype)
        memory = (ctypes.c_ubyte * self.size).from_address(self.pointer.value)
        return torch.frombuffer(memory, dtype=dtype)


# Each of these works on buffers of one block a rank. It returns how to predict the start of
# `result` from the sources of all ranks.


def all_reduce(source, result):
    enqueue("ncclAllReduce", (source, result), len(source), SUM)
    return lambda rows: rows.sum(0)


def all_gather(source, result):
    count = len(source) // RANKS
    enqueue("ncclAllGather", (source, result), count)
    return lambda rows: rows[:, :count].flatten()


def reduce_scatter(source, result):
    enqueue("ncclReduceScatter", (source, result), len(source) // RANKS, SUM)
    return lambda rows: rows.sum(0).chunk(RANKS)[RANK]


def reduce_and_broadcast(source, result):
    enqueue("ncclReduce", (source, result), len(source), SUM, LAST)
    enqueue("ncclBroadcast", (result, result), len(source), LAST)
    return lambda rows: rows.sum(0)


def pass_round_the_ring(source, result):
    call("ncclGroupStart")
    enqueue("ncclSend", (source,), len(source), NEXT)
    enqueue("ncclRecv", (result,), len(result), PREVIOUS)
    call("ncclGroupEnd")
    return lambda rows: rows[PREVIOUS]


OPERATIONS = (all_reduce, all_gather, reduce_scatter, reduce_and_broadcast, pass_round_the_ring)
BLOCK_COUNTS = (1, 8, 1000, 4097, 32_768, 300_001, 1 << 20)


class Step:
    """One operation and its buffers. Sizes, types, operations and windows cycle out of step."""

    def __init__(self, number, in_window):
        self.operation = OPERATIONS[number % len(OPERATIONS)]
        self.count = RANKS * BLOCK_COUNTS[number % len(BLOCK_COUNTS)]
        self.dtype = list(TYPES)[number % len(TYPES)]
        self.in_window = in_window
        self.source, self.result = blank(self.count, self.dtype), blank(self.count, self.dtype)
        self.predict = self.rows = None

    @functools.cached_property
    def window(self):
        """Made on first use, which for a graph is in the middle of its capture."""
        return Window(2 * self.count * self.dtype.itemsize).tensor(self.dtype).chunk(2)

    def run(self):
        if not self.in_window:
            self.predict = self.operation(self.source, self.result)
            return
        source, result = self.window
        source.copy_(self.source)
        self.predict = self.operation(source, result)
        self.result.copy_(result)

    def load(self, seed):
        self.rows = everyones(self.count, self.dtype, seed)
        self.source.copy_(self.rows[RANK])

    def check(self, how):
        wanted, place = self.predict(self.rows), "window" if self.in_window else "plain"
        what = f"{how} {self.operation.__name__} of {self.count} {self.dtype}, {place}"
        expect_equal(self.result[: len(wanted)], wanted, what)


@scenario
def weft_loads_by_path_and_joins_with_an_id_sent_over_gloo():
    if ON_GPU:
        torch.cuda.set_device(DEVICE)
    for name, parameters in (WRAPPED | OTHERS).items():
        function = getattr(weft, name)
        function.argtypes = parameters
        expect(library_of(function) == library_of(weft.weft_version), f"{name} is not Weft's")
    weft.ncclGetErrorString.restype = weft.ncclGetLastError.restype = c_char_p
    version = c_int()
    call("ncclGetVersion", byref(version))
    expect(22703 <= version.value <= 99999, f"version {version.value} would turn windows off")

    dist.init_process_group("gloo")
    identity = UniqueId()
    if RANK == 0:
        call("ncclGetUniqueId", byref(identity))
    dist.broadcast(torch.frombuffer(identity, dtype=torch.uint8), 0)
    call("ncclCommInitRank", byref(comm), RANKS, identity, RANK)


@scenario
def graphs_that_register_windows_while_captured_replay_in_any_order_between_eager_calls():
    captured = [Step(number, in_window=number % 2 == 1) for number in range(GRAPHS)]
    graphs = [(step, capture(step.run)) for step in captured]
    order = random.Random(7)
    for turn in range(ROUNDS):
        order.shuffle(graphs)
        eager = [Step(order.randrange(1000), in_window=False) for _ in graphs]
        for seed, step in enumerate(captured + eager, start=2 * GRAPHS * turn):
            step.load(seed)
        # Nothing waits in this loop, so a rank may be many calls ahead of its peers.
        for (_, replay), step in zip(graphs, eager, strict=True):
            replay()
            step.run()
        for step in captured:
            step.check("replayed")
        for step in eager:
            step.check("eager")
    expect(len(windows) == GRAPHS // 2, f"{len(windows)} windows were registered")


@scenario
def the_nccl_of_pytorch_works_in_the_same_process():
    if not ON_GPU:
        return
    theirs = library_of(ctypes.CDLL("libnccl.so.2").ncclAllReduce)
    expect(theirs != library_of(weft.ncclAllReduce), "PyTorch is using Weft, not its own NCCL")
    # Groups of one, since that NCCL refuses ranks that share a GPU.
    alone, _ = dist.new_subgroups(1, backend="nccl")
    rows, total, copy = everyones(1001), blank(1001), blank(1001)
    all_reduce(rows[RANK], total)
    dist.all_gather_into_tensor(copy, total, alone)
    expect_equal(copy, rows.sum(0), "a sum by Weft that PyTorch's NCCL then copied")


@scenario
def windows_and_the_communicator_are_released():
    for window in windows:
        call("ncclCommWindowDeregister", comm, window.handle)
        call("ncclMemFree", window.pointer)
    call("ncclCommDestroy", comm)
    dist.destroy_process_group()


if __name__ == "__main__":
    run_scenarios()
