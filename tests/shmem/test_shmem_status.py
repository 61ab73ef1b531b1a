"""`weft status` on jobs of PEs."""

import re
import subprocess

import pytest
from harness import environment, program
from shmem_jobs import launcher
from status.puppets import alone, eventually
from status.reports import status


def look_at(pes, name, case, *patterns):
    """Holds the job until the status shows all patterns."""
    command = [*launcher(pes), program(name), case]
    with subprocess.Popen(command, env=environment(), stdin=subprocess.PIPE) as job:
        eventually(status, lambda text: all(re.search(pattern, text) for pattern in patterns))
        job.stdin.close()
        assert job.wait(60) == 0


@alone
@pytest.mark.parametrize("pes", [4, "abcb"])
def test_it_shows_what_each_pe_waits_for(pes):
    look_at(
        pes,
        "shmem_life",
        "one_idles_until_its_input_ends",
        r"3 ranks wait for rank 0 ",
        r'"SHMEM", 4 ranks',
        r"\n  1 .* waiting for ranks 0,2-3 in shmem_barrier_all",
        r"\n  2 .* waiting for any of ranks 0-1,3 in shmem_long_wait_until",
        r"\n  3 .* waiting for rank 0 in shmem_set_lock",
    )


@alone
def test_it_shows_both_libraries_of_one_process():
    look_at(
        2,
        "shmem_with_nccl",
        "both_idle_until_the_input_ends",
        r"waiting for rank 0 in shmem_barrier_all",
        r"Communicator \w+, 2 ranks",
    )
