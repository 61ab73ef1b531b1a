"""A rank of nccl4py. Arguments: a folder that the ranks share, and the path of Weft.

It takes a communicator through its life. With WEFT_DEVICE=cpu the data goes through the low-level
bindings, since the others accept only buffers on a GPU.
"""

import os
import sys
import time
from pathlib import Path

import nccl.core as nccl
import numpy as np
from nccl.bindings import nccl as bindings

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
FOLDER = Path(sys.argv[1])
ON_GPU = os.environ["WEFT_DEVICE"] == "gpu"


def share(name, make):
    path = FOLDER / name
    if RANK == 0:
        path.with_suffix(".new").write_bytes(bytes(make()))
        path.with_suffix(".new").rename(path)
    while not path.exists():
        time.sleep(0.01)
    return nccl.UniqueId.from_bytes(path.read_bytes())


def check_sum(comm):
    values = np.full(1000, comm.rank + 1, np.float32)
    if ON_GPU:
        import cupy

        buffer = cupy.asarray(values)
        comm.allreduce(buffer, buffer, nccl.SUM, config=nccl.NCCLCollConfig())
        values = buffer.get()
    else:
        at = values.ctypes.data
        bindings.all_reduce(at, at, 1000, int(nccl.FLOAT32), int(nccl.SUM), comm._comm, 0)
    assert (values == comm.nranks * (comm.nranks + 1) / 2).all(), values


def main():
    assert os.path.samefile(nccl.get_version().libnccl.path, sys.argv[2])
    if ON_GPU:
        from cuda.core import Device

        Device(0).set_current()
    first_id = share("first", nccl.get_unique_id)
    is_new = RANK == RANKS - 1
    old = nccl.Communicator()
    if not is_new:
        old.initialize(RANKS - 1, RANK, first_id, nccl.NCCLConfig(comm_name="first"))
        check_sum(old)
    grow_id = share("grow", old.get_unique_id)
    comm = old.grow(RANKS, grow_id, RANK) if is_new else old.grow(RANKS)
    old.destroy()
    check_sum(comm)
    comm.suspend()
    assert comm.get_mem_stat(nccl.NcclCommMemStat.GPU_MEM_SUSPENDED) == 1
    comm.resume()
    check_sum(comm)
    comm.destroy()
    print(f"rank {RANK} is done")


main()
