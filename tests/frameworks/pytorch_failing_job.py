"""One of two ranks of a PyTorch job that goes wrong in its fourth step. Arguments: FOLDER FAULT.

It handles no error, and prints its weights after each step, as a checkpoint would save them.
"""

import faulthandler
import os
import resource
import signal
import sys
import time

import torch
import torch.distributed as dist
from framework_rank import DEVICE, RANK, RANKS, STORE

FAULT = sys.argv[2]
BAD_STEP, STEPS, COUNT = 3, 6, 4096


def say(text):
    os.write(1, f"{text}\n".encode())


def go_wrong(gradient):
    """Gives the tensor to reduce. Rank 0 is waiting for it by then."""
    torch.cuda.synchronize()
    time.sleep(1)
    say(f"fault at {time.monotonic()}")
    if FAULT == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    return gradient[:-1]


def train():
    weights = torch.zeros(COUNT, device=DEVICE, requires_grad=True)
    optimizer = torch.optim.SGD([weights], lr=1)
    for step in range(STEPS):
        optimizer.zero_grad()
        (weights * (RANK + 1)).sum().backward()
        dist.all_reduce(go_wrong(weights.grad) if (step, RANK) == (BAD_STEP, 1) else weights.grad)
        optimizer.step()
        if (step, FAULT) == (BAD_STEP, "exception"):
            time.sleep(3)
            raise RuntimeError("the program gives up while its kernel is held")
        say(f"rank {RANK} step {step} weights {sorted(set(weights.tolist()))}")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # PyTorch ends with SIGABRT.
    faulthandler.dump_traceback_later(110)
    torch.cuda.set_device(DEVICE)
    dist.init_process_group("nccl", store=STORE, rank=RANK, world_size=RANKS, device_id=DEVICE)
    train()
    dist.destroy_process_group()
