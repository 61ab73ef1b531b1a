"""A crowded machine raises no false alarm."""

import contextlib
import os
import subprocess
import sys

from hosts import spread

from faults.puppets import all_do, assert_quiet, job


@contextlib.contextmanager
def two_loaded_cores():
    """What this process starts meanwhile shares two cores with four busy loops."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:2])
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(4)]
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
        for loop in loops:
            loop.kill()
            loop.wait()


def test_64_ranks_on_two_loaded_cores_finish_without_a_word():
    if spread.IN_GUEST:
        spread.skip("so many ranks lock more memory than the guest has")
    with two_loaded_cores(), job(64) as puppets:
        all_do(puppets, "20*allreduce 100; 2*allreduce 100000; split; destroy")
        assert_quiet(puppets)
