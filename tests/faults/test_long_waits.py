"""Warnings, default limits and false alarms. The cases run side by side, to wait only once."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from doctor.nodes import MANAGED, Node

from faults.puppets import (
    add_communicator,
    all_do,
    all_succeed,
    assert_quiet,
    begin_init,
    job,
    started,
    tell_all,
)

PAST_THE_LIMIT_S = 36
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def a_rank_that_pauses_for_a_minute_is_named_ever_more_rarely_and_is_no_error(_):
    with job(2) as (waiting, late):
        waiting.tell("allreduce 1")
        first = waiting.await_log("has waited 3")
        waiting.await_log("has waited 6")
        late.do("allreduce 1")
        waiting.succeeds()
        assert f"in AllReduce #1 for {late.name}, which is alive, but has not entered" in first
        assert len(waiting.log()) == 2
        assert_quiet([late])


@case
def a_frozen_rank_gets_a_warning_after_5_s_and_is_an_error_after_30(_):
    with job(2) as (waiting, frozen):
        frozen.freeze()
        start = time.monotonic()
        waiting.tell("allreduce 1")
        warning = waiting.await_log(f"in AllReduce #1 for {frozen.name}, which has not answered")
        assert "After 30 s (WEFT_PEER_TIMEOUT)" in warning
        assert time.monotonic() - start >= 5
        waiting.fails(f"{frozen.name} has not answered for 3")
        assert time.monotonic() - start >= 30


@case
def a_rank_that_wakes_after_the_warning_goes_on(_):
    with job(2) as (waiting, frozen):
        frozen.freeze()
        waiting.tell("allreduce 1")
        waiting.await_log("has not answered")
        frozen.thaw()
        frozen.do("allreduce 1")
        waiting.succeeds()


def stop_and_continue(puppets):
    """The last one stops first and goes on last, so that questions to it are open all the while."""
    for puppet in reversed(puppets):
        puppet.freeze()
        time.sleep(0.6)
    time.sleep(PAST_THE_LIMIT_S)
    for puppet in puppets:
        puppet.thaw()
        time.sleep(0.6)


SHORT_LIMITS = {"WEFT_PEER_TIMEOUT": 20, "WEFT_TIMEOUT": 20, "WEFT_INIT_TIMEOUT": 20}


@case
def a_job_that_is_stopped_and_continued_in_a_call_blames_nobody(_):
    with job(3, **SHORT_LIMITS) as puppets:
        tell_all(puppets[:2], "allreduce 1")
        stop_and_continue(puppets)
        puppets[2].tell("allreduce 1")
        all_succeed(puppets)
        assert_quiet(puppets)


@case
def a_job_that_is_stopped_and_continued_during_init_blames_nobody(_):
    with started(3, **SHORT_LIMITS) as puppets:
        unique_id = begin_init(puppets[:2], ranks=3)
        stop_and_continue(puppets)
        puppets[2].tell(f"init {unique_id} 2 3")
        all_succeed(puppets)
        assert_quiet(puppets)


def cycle_warning(puppets):
    deadline = time.monotonic() + 60
    while not (lines := [line for it in puppets for line in it.log() if "in a cycle" in line]):
        assert time.monotonic() < deadline, [it.log() for it in puppets]
        time.sleep(0.1)
    time.sleep(11)  # Two more rounds of probes.
    assert [line for it in puppets for line in it.log() if "in a cycle" in line] == lines[:1]
    return lines[0]


def use_two_communicators_in_different_orders(device, _):
    with job(2, device, "x") as (a, b):
        add_communicator([a, b], 1, "y")
        a.tell("use 0; allreduce 1; wait")
        b.tell("use 1; allreduce 1; wait")
        warning = cycle_warning([a, b])
        assert f'{a.name} waits for rank 1 in AllReduce #1 of "x"' in warning
        assert f'{b.name} waits for rank 0 in AllReduce #1 of "y"' in warning


for kind in ("cpu", "stub"):
    CASES[f"communicators_used_in_different_orders_are_a_cycle_on_the_{kind}"] = partial(
        use_two_communicators_in_different_orders, kind
    )


@case
def a_ring_of_sends_is_one_cycle_and_those_behind_it_are_not_in_it(_):
    with job(9) as puppets:
        for puppet in puppets[:6]:
            puppet.tell(f"send 1000000 {(puppet.rank + 1) % 6}")
        tell_all(puppets[6:], "recv 1 2")
        warning = cycle_warning(puppets)
        assert warning.count("in Send") == 4
        assert "and 2 more" in warning


@case
def a_chain_of_waits_is_no_cycle_and_its_end_is_named(_):
    with job(4) as puppets:
        late, near, middle, far = puppets
        near.tell("recv 1 0; send 1 2")
        middle.tell("recv 1 1; send 1 3")
        far.tell("recv 1 2")
        warning = far.await_log("waited")
        assert f"{middle.name}, which is itself waiting for {near.name}" in warning
        assert f"because {late.name} is alive, but has not made the matching call" in warning
        late.do("send 1 1")
        all_succeed(puppets[1:])
        assert not [line for it in puppets for line in it.log() if "cycle" in line]


@case
def every_waiting_rank_hears_who_is_missing_at_init(_):
    with started(3) as puppets:
        unique_id = begin_init(puppets[:2], ranks=3)
        for puppet in puppets[:2]:
            assert "2 of 3 ranks joined in 1" in puppet.await_log("missing: rank 2;")
        puppets[2].tell(f"init {unique_id} 2 3")
        all_succeed(puppets)


@case
def a_dead_fabric_manager_behind_a_stuck_driver_call_is_named_by_every_rank(folder):
    node = Node(folder, next(iter(MANAGED)))
    node.fail_manager()
    odd = {2: {"STUB_BLOCK": "cuMemCreate", "WEFT_SYSTEM_ROOT": node.root}}
    with started(4, "stub", odd=odd) as puppets:
        begin_init(puppets)
        for puppet in puppets:
            warning = puppet.await_log("has been inside cuMemCreate for")
            assert puppets[2].name in warning
            assert (
                f"nvidia-fabricmanager has failed on {puppets[2].host}; run `sudo systemctl"
                in warning
            )


def disagree_and_never_ask(puppets):
    for puppet in puppets:
        puppet.do(f"allreduce {1 + puppet.rank}")
    for puppet in puppets:
        puppet.await_log("ranks disagree about collective #1")


@case
def a_process_that_ignores_a_held_stream_is_ended_with_the_diagnosis(_):
    with job(2, "stub") as puppets:
        disagree_and_never_ask(puppets)
        for puppet in puppets:
            assert "ranks disagree about collective #1" in puppet.await_log("ending the process")
            assert puppet.process.wait(60) == 1


def choose_what_becomes_of_the_stream(policy, stream, _):
    with job(2, "stub", WEFT_ON_ERROR=policy) as puppets:
        disagree_and_never_ask(puppets)
        time.sleep(PAST_THE_LIMIT_S)
        assert all_do(puppets, "stream") == [stream] * 2


for word, state in (("hold", "busy"), ("release", "idle")):
    CASES[f"on_error_{word}_leaves_the_stream_{state}"] = partial(
        choose_what_becomes_of_the_stream, word, state
    )


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    items = [it for it in request.session.items if "outcomes" in it.fixturenames]
    names = [it.callspec.params["name"] for it in items]
    with ThreadPoolExecutor(len(names)) as pool:
        yield {it: pool.submit(CASES[it], tmp_path_factory.mktemp("case")) for it in names}


@pytest.mark.parametrize("name", CASES)
def test_after_a_while(outcomes, name):
    outcomes[name].result()
