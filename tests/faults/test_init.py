"""Ranks that are missing, stuck, broken or different at init."""

import os
import re

import harness
import pytest
from doctor.nodes import MANAGED, Node
from hosts import spread

from faults.puppets import (
    CUDA_ERROR,
    IN_PROGRESS,
    INVALID_USAGE,
    begin_init,
    started,
    tell_all,
)


def test_the_ranks_that_never_joined_are_listed():
    with started(5, WEFT_INIT_TIMEOUT=2) as puppets:
        present = [puppets[0], puppets[3]]
        begin_init(present, ranks=6)
        for puppet in present:
            puppet.fails("2 of 6 ranks joined", "missing: rank 1-2, 4-5", "WEFT_INIT_TIMEOUT")


def test_under_a_launcher_only_the_missing_rank_is_listed():
    spread.skip("its loopback MASTER_ADDR names a meeting on one host")
    job = {"WORLD_SIZE": 3, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": os.getpid() % 65535 + 1}
    odd = {rank: {"RANK": rank} for rank in range(2)}
    with started(2, odd=odd, WEFT_INIT_TIMEOUT=2, **job) as puppets:
        tell_all(puppets, "env")
        for puppet in puppets:
            puppet.fails("2 of 3 ranks joined", "missing: rank 2;")


def test_a_dead_or_frozen_maker_of_the_id_is_named():
    with started(2, WEFT_INIT_TIMEOUT=0.2) as (rank, maker):
        unique_id = maker.do("id")
        maker.freeze()
        rank.tell(f"init {unique_id} 0 2")
        rank.fails(f"the process that made the id ({maker.host}, pid {maker.process.pid}) does not")
        maker.kill()
        rank.tell(f"init {unique_id} 0 2")
        if (
            spread.IN_NAMESPACES
        ):  # From another host, a dead process and a closed port look the same.
            rank.fails(f"pid {maker.process.pid}", "cannot be reached")
        else:
            rank.fails(f"no rendezvous for this id, which pid {maker.process.pid} made")


@pytest.mark.parametrize("call", ["cuInit", "cuDevicePrimaryCtxRetain", "cuMemSetAccess"])
def test_a_rank_that_is_stuck_in_the_driver_is_named_with_the_call(call):
    with started(3, "stub", odd={1: {"STUB_BLOCK": call}}, WEFT_INIT_TIMEOUT=3) as puppets:
        begin_init(puppets)
        for puppet in puppets[::2]:
            puppet.fails(puppets[1].name, f"has been inside {call} for")


def test_a_nonblocking_init_that_is_stuck_in_the_driver_fails_and_can_be_aborted():
    with started(1, "stub", STUB_BLOCK="cuMemSetAccess", WEFT_INIT_TIMEOUT=0.5) as (puppet,):
        puppet.tell(f"init {puppet.do('id')} 0 1 name 0")
        assert puppet.hear().code == IN_PROGRESS
        puppet.tell("wait")
        puppet.fails("has been inside cuMemSetAccess", "weft doctor", code=CUDA_ERROR)
        puppet.do("abort")


@pytest.mark.parametrize("broken", [0, 2])
def test_a_failure_before_the_device_is_chosen_reaches_all_with_what_is_wrong_there(
    tmp_path, broken
):
    node = Node(tmp_path, next(iter(MANAGED)))
    node.fail_manager()
    odd = {broken: {"STUB_INIT_ERROR": 802, "WEFT_SYSTEM_ROOT": node.root}}
    with started(3, "stub", odd=odd) as puppets:
        begin_init(puppets)
        finding = f"nvidia-fabricmanager has failed on {puppets[broken].host}"
        puppets[broken].fails("cuInit", finding, code=CUDA_ERROR)
        for puppet in puppets[:broken] + puppets[broken + 1 :]:
            puppet.fails(f"{puppets[broken].name} failed: ", "cuInit", finding)


def test_ranks_of_different_releases_are_shown_both_libraries(tmp_path):
    release = re.search(r'WEFT_VERSION "(.*)"', (harness.ROOT / "include/weft.h").read_text())[1]
    other = re.sub(r"\d", "9", release)
    image = harness.LIBRARY.read_bytes().replace(f"{release}\0".encode(), f"{other}\0".encode())
    (tmp_path / harness.LIBRARY.name).write_bytes(image)
    with started(2, odd={1: {"LD_LIBRARY_PATH": tmp_path}}) as puppets:
        begin_init(puppets)
        for puppet in puppets:
            libraries = f"{other} from {tmp_path}"[:100], f"{release} from "
            puppet.fails(*libraries, *(it.name for it in puppets), code=INVALID_USAGE)


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"WEFT_DEVICE": "cpu"}, "rank 0 works on a GPU, but rank 1 on the CPU"),
        ({"WEFT_FIRST_CALL": 5}, "WEFT_FIRST_CALL is 0 on rank 0, but 5 on rank 1"),
    ],
)
def test_settings_that_cannot_be_reconciled_are_shown(odd, words):
    with started(2, "stub", odd={1: odd}) as puppets:
        begin_init(puppets)
        for puppet in puppets:
            puppet.fails(words, code=INVALID_USAGE)
