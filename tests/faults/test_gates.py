"""Processes that take turns on a GPU, without MPS, and so wait at gates (src/proto/gate.h).

The other tests of this folder run with gates too.
"""

import time

import harness
import pytest
from api.scenario_jobs import EVERY, KIB, MIXED, PROGRAM, job
from hosts import spread
from stub import stub

from faults import puppets
from faults.puppets import all_do, all_succeed, device_settings, on_gpus, tell_all

GATED = "wait at gates"
PATIENCE_S = 0.05  # the least for which a control thread leaves a gate closed


@pytest.fixture(autouse=True)
def one_host():
    spread.skip("gates are for the ranks of one host")


def gated_job(ranks, device, **settings):
    return puppets.job(ranks, device, WEFT_DEBUG="info", CUDA_MPS_PIPE_DIRECTORY=None, **settings)


def is_gated(puppet):
    return any(GATED in line for line in puppet.log())


def program(name, mode="processes", **options):
    return mode, job(mode, name, **{"programs": 1, "max_bytes": 4 * KIB, **options}).text


@on_gpus
@pytest.mark.parametrize(
    "it",
    [
        program(MIXED, ranks=2, programs=3, seed=1, WEFT_FIRST_CALL=(1 << 31) - 20),
        program(MIXED, ranks=3, programs=2, seed=10),
        program(MIXED, ranks=4, seed=20, NCCL_P2P_DISABLE=1),
        program(EVERY, ranks=2),
    ],
    ids=lambda it: it[1],
)
def test_random_programs_match_the_reference_behind_gates(device, it):
    settings = {**device_settings(device), "WEFT_DEBUG": "info", "CUDA_MPS_PIPE_DIRECTORY": None}
    result = harness.run(PROGRAM, *it, **settings)
    assert result.stdout.startswith("ok ")
    assert GATED in result.stderr


@pytest.mark.parametrize(
    ("mode", "settings", "gated"),
    [
        ("processes", {"STUB_MPS": 0}, True),
        ("processes", {"STUB_MPS": 1}, False),
        ("processes", {}, False),
        ("processes", {"STUB_MPS": 0, "WEFT_GATES": 0}, False),
        ("threads", {"STUB_MPS": 0}, False),
    ],
)
def test_only_processes_without_mps_have_gates(mode, settings, gated):
    words = program(MIXED, mode, ranks=2)
    _, report = stub.run(PROGRAM, *words, STUB_PROMPT_DESTRUCTORS=1, **settings)
    entries = sum(kernel == "wf_enter" for _, kernel, _ in report.launches)
    assert (entries > 0, report.waits > 2) == (gated, gated)
    pinned = {count for kind, count in report.leaks if kind == "host-registration"}
    assert pinned == {1}  # The status pages stay, and the gates do not.


@pytest.mark.parametrize(
    "odd",
    [{"WEFT_GATES": 0}, {"CUDA_VISIBLE_DEVICES": 1}, {"STUB_FAIL": "cuStreamWaitValue32_v2:1"}],
    ids=str,
)
def test_one_rank_that_has_no_use_for_gates_decides_for_all(odd):
    with gated_job(2, "stub", odd={1: odd}) as ranks:
        all_do(ranks, "3*allreduce 8; wait")
        assert not any(map(is_gated, ranks))


def test_a_rank_sends_before_its_gate():
    with gated_job(2, "stub", odd={1: {"STUB_STARVED": "wf_sum_f32"}}) as ranks:
        all_do(ranks, "allreduce 1000; wait")


@on_gpus
@pytest.mark.parametrize(
    "other",
    ["{calls}", "capture; {calls}; replay", "{pairs}"],
    ids=["alike", "in a graph", "in groups"],
)
def test_peers_open_the_gates_however_they_launch(device, other):
    count = 60
    calls, pairs = (
        f"{count}*allreduce 8",
        "; ".join(["group; 2*allreduce 8; end"] * (count // 2)),
    )
    with gated_job(2, device) as ranks:
        assert all(map(is_gated, ranks))
        start = time.monotonic()
        ranks[0].tell(f"{calls}; wait")
        ranks[1].tell(other.format(calls=calls, pairs=pairs) + "; wait")
        all_succeed(ranks)
        assert time.monotonic() - start < count * PATIENCE_S


@on_gpus
def test_a_rank_at_a_gate_names_the_late_one(device):
    with gated_job(2, device, WEFT_TIMEOUT=1) as (waiting, late):
        waiting.tell("allreduce 8; wait")
        waiting.fails(f"in AllReduce #1 for {late.name}, which is alive")


@on_gpus
def test_a_rank_at_a_gate_names_the_frozen_one(device):
    with gated_job(2, device, WEFT_PEER_TIMEOUT=1) as (waiting, frozen):
        frozen.freeze()
        waiting.tell("allreduce 8; wait")
        waiting.fails(f"{frozen.name} has not answered")


@on_gpus
def test_a_gated_call_may_disagree_with_a_large_one(device):
    with gated_job(2, device) as ranks:
        ranks[0].tell("allreduce 8; wait")
        ranks[1].tell("allreduce 500000; wait")
        for rank in ranks:
            rank.fails("ranks disagree", "(8 x float32", "(500000 x float32", code=None)


@on_gpus
@pytest.mark.parametrize("calls", ["100*allreduce 8", "capture; 100*allreduce 8; replay"])
def test_an_abort_opens_every_gate_that_is_queued(device, calls):
    with gated_job(2, device) as (waiting, _):
        waiting.do(f"{calls}; abort")
        waiting.await_idle()


@on_gpus
def test_the_survivors_of_a_killed_rank_have_gates_again(device):
    with gated_job(3, device) as (victim, *others):
        tell_all(others, "20*allreduce 8; wait")
        victim.kill()
        for rank in others:
            rank.fails(f"{victim.name} has exited")
        all_do(others, "shrink; 20*allreduce 8; wait")
        assert all(sum(GATED in line for line in rank.log()) == 2 for rank in others)
