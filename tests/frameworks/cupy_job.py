"""A rank of CuPy's NCCL module on GPU 0. Argument: a folder that the ranks share."""

import os
import pickle
import sys
import time
from pathlib import Path

import cupy
from cupy.cuda import nccl

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
COUNT = 100_000


def shared_id():
    path = Path(sys.argv[1]) / "id"
    if RANK == 0:
        path.with_suffix(".new").write_bytes(pickle.dumps(nccl.get_unique_id()))
        path.with_suffix(".new").rename(path)
    while not path.exists():
        time.sleep(0.01)
    return pickle.loads(path.read_bytes())


def main():
    comm = nccl.NcclCommunicator(RANKS, shared_id(), RANK)
    stream, kind = cupy.cuda.Stream.null.ptr, nccl.NCCL_FLOAT32
    mine = cupy.full(COUNT, RANK + 1, cupy.float32)
    total, passed = cupy.empty_like(mine), cupy.empty_like(mine)
    gathered = cupy.empty((RANKS, COUNT), cupy.float32)
    comm.allReduce(mine.data.ptr, total.data.ptr, COUNT, kind, nccl.NCCL_SUM, stream)
    comm.allGather(mine.data.ptr, gathered.data.ptr, COUNT, kind, stream)
    nccl.groupStart()
    comm.send(mine.data.ptr, COUNT, kind, (RANK + 1) % RANKS, stream)
    comm.recv(passed.data.ptr, COUNT, kind, (RANK - 1) % RANKS, stream)
    nccl.groupEnd()
    assert (total.get() == RANKS * (RANKS + 1) / 2).all()
    assert all((row == rank + 1).all() for rank, row in enumerate(gathered.get()))
    assert (passed.get() == (RANK - 1) % RANKS + 1).all()
    comm.destroy()
    print(f"rank {RANK} is done")


main()
