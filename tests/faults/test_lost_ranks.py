"""Ranks that die, freeze or come late in mid-run, and what the others are told."""

import signal
import time

import pytest
from hosts import spread

from faults.puppets import (
    INVALID_USAGE,
    add_communicator,
    all_do,
    all_succeed,
    assert_quiet,
    job,
    on_every_device,
    on_gpus,
    started,
    tell_all,
)


@on_every_device
def test_a_killed_rank_is_named_by_every_survivor_and_they_go_on(device):
    with job(4, device) as (root, *others):
        all_do([root, *others], "2*allreduce 1000; wait")
        tell_all(others, "allreduce 1000; wait")
        root.kill()
        for puppet in others:
            call = "collective #3, AllReduce(1000 x float32, sum)"
            puppet.fails(f"{root.name} has exited", call, "exit status")
        assert all_do(others, "shrink; allreduce 1000; wait; destroy; use 1") == ["3"] * 3


@on_gpus
def test_a_killed_rank_is_named_in_a_graph_whose_stream_stays_held_until_the_abort(device):
    with job(2, device) as (survivor, victim):
        all_do([survivor, victim], "allreduce 8; wait")
        survivor.do("capture; 3*allreduce 8; replay")
        victim.kill()
        survivor.tell("wait")
        survivor.fails(f"{victim.name} has exited", "collective #2")
        assert survivor.do("stream") == "busy"
        survivor.do("abort")
        survivor.await_idle()


def test_a_forked_child_has_no_communicator_and_does_not_keep_its_parent_alive():
    with job(2) as (survivor, victim):
        victim.tell("fork 1")
        answer = victim.hear()
        assert answer.code == INVALID_USAGE
        assert f"belongs to pid {victim.process.pid}" in answer.text
        survivor.tell("allreduce 1")
        victim.kill()
        survivor.fails(f"{victim.name} has exited")
        victim.do("use 0")  # The child is still there.


@pytest.mark.parametrize("ending", ["abort", "exit 1"])
def test_the_first_failure_is_named_across_communicators(ending):
    with job(3) as (bystander, neighbour, victim):
        add_communicator([bystander, neighbour], 1)
        bystander.tell("allreduce 1")
        victim.kill()
        neighbour.tell("use 0; recv 1 2")
        neighbour.fails(victim.name)
        neighbour.tell(f"use 1; {ending}")
        bystander.fails(neighbour.name, f"after an earlier failure: {victim.name} has exited")


def test_of_two_ranks_that_have_left_the_first_is_named():
    with job(4) as (survivor, follower, victim, witness):
        victim.kill()
        survivor.do("send 1 3")
        witness.tell("recv 1 0; recv 1 2")
        witness.fails(victim.name)
        follower.do("abort")
        survivor.tell("allreduce 1")
        assert follower.name not in survivor.fails(f"{victim.name} has exited")


def test_a_rank_that_left_by_choice_does_not_hide_a_later_death():
    with job(3) as (survivor, victim, leaver):
        leaver.do("destroy")
        survivor.do("losses 1")
        victim.kill()
        survivor.tell("losses 2; allreduce 1")
        survivor.fails(leaver.name, f"{victim.name} has exited")


@on_every_device
def test_a_frozen_rank_is_given_up_on_and_learns_that_when_it_wakes(device):
    with job(3, device, WEFT_PEER_TIMEOUT=2) as (near, far, frozen):
        frozen.freeze()
        near.tell("recv 1 2; wait")
        far.tell("recv 1 0; wait")
        for puppet in (near, far):
            puppet.fails(f"{frozen.name} has not answered for 2", "WEFT_PEER_TIMEOUT")
        assert all_do([near, far], "shrink; allreduce 1; wait") == ["2"] * 2
        frozen.thaw()
        frozen.await_log("the other ranks have given up on this one")
        frozen.tell("shrink")
        assert "given up" in frozen.hear().text


def test_a_frozen_rank_that_nobody_needs_is_no_error():
    with job(3, WEFT_PEER_TIMEOUT=2) as (a, b, frozen):
        frozen.freeze()
        a.tell("recv 1 1")
        time.sleep(3)
        b.do("send 1 0")
        a.succeeds()
        frozen.thaw()
        all_do([a, b, frozen], "allreduce 1")


def test_a_shrink_gives_up_on_a_frozen_rank_0():
    with job(4, WEFT_PEER_TIMEOUT=2) as (frozen, *others):
        frozen.freeze()
        assert all_do(others, "shrink; allreduce 1") == ["3"] * 3


@on_every_device
def test_a_late_rank_is_an_error_only_past_the_limit_and_is_named_through_others(device):
    with job(3, device, "data", WEFT_TIMEOUT=2.3, odd={2: {"WEFT_TIMEOUT": 1}}) as (
        late,
        near,
        far,
    ):
        near.tell("recv 1 0; wait")
        time.sleep(1)  # So both limits end at about the same time, but that of `far` first.
        far.tell("recv 1 1; wait")
        for puppet in (near, far):
            puppet.fails(f'in Recv of "data" for {late.name}, which is alive', "WEFT_TIMEOUT")


def test_several_late_ranks_are_listed():
    with job(3, WEFT_TIMEOUT=0.5) as (first, *late):
        first.tell("allreduce 1")
        state = f"{late[0].name} is alive, but has not entered that call"
        first.fails(f"in AllReduce #1 for ranks 1-2: {state}")


def test_a_rank_that_is_late_for_a_split_is_named():
    with job(2, WEFT_TIMEOUT=0.5) as (first, late):
        first.tell("split")
        first.fails(f"while splitting a communicator for {late.name}, which is alive")


def test_a_shrink_leaves_out_a_rank_that_is_late_past_the_limit():
    with job(3, odd={0: {"WEFT_TIMEOUT": 2}}) as (a, b, late):
        b.tell("shrink")
        assert (a.do("shrink"), b.succeeds()) == ("2", "2")
        late.await_log("the other ranks have given up on this one")


@on_gpus
def test_a_rank_whose_gpu_makes_no_progress_is_told_from_one_that_is_late(device):
    with job(2, device, WEFT_TIMEOUT=1) as (waiting, stalled):
        stalled.do("stall; allreduce 1")
        waiting.tell("allreduce 1; wait")
        waiting.fails(f"{stalled.name}, which has launched that call, but its GPU makes no")


def test_a_rank_that_is_stuck_in_a_launch_is_named_with_the_call():
    with job(2, "stub", WEFT_TIMEOUT=2, odd={1: {"STUB_BLOCK": "cuStreamGetId"}}) as (
        waiting,
        stuck,
    ):
        stuck.tell("allreduce 1")
        waiting.tell("allreduce 1; wait")
        waiting.fails(f"{stuck.name}, which has been inside cuStreamGetId for")


@on_gpus
@pytest.mark.parametrize(("status", "expected"), [(0, 1), (3, 3)])
def test_an_exit_with_a_held_stream_does_not_wait_and_is_a_failure(device, status, expected):
    with started(2, device, WEFT_ON_ERROR="hold") as (early, late):
        all_do([early, late], "handler")
        add_communicator([early, late], 0)
        early.tell(f"allreduce 1; exit {status}")  # Its kernel fails during the exit.
        late.tell("allreduce 2; wait")
        late.fails("ranks disagree", code=None)
        late.tell(f"exit {status}")
        for puppet in (early, late):
            assert "ranks disagree" in puppet.await_log("ending the process now")
            assert puppet.process.wait(60) == expected


@on_gpus
def test_an_exit_handler_that_is_younger_than_the_communicator_is_skipped_too(device):
    with job(2, device, WEFT_ON_ERROR="hold") as (first, second):
        first.tell("handler; allreduce 1; wait")
        second.tell("allreduce 2; wait")
        first.fails("ranks disagree", code=None)
        first.tell("exit 3")
        assert first.process.wait(60) == 3


@on_gpus
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_two_stuck_communicators_can_be_aborted_in_either_order(device, order):
    with job(2, device) as (stuck, other):
        add_communicator([stuck, other], 1)
        stuck.do("use 0; allreduce 1; use 1; allreduce 1")
        for seat in order:
            stuck.do(f"use {seat}; abort")
        for seat in order:
            stuck.await_idle(seat)


def test_weft_takes_no_signal_and_works_under_a_storm_of_them():
    storm = f"signals {5000 if spread.IN_GUEST else 200}"  # An emulator would do nothing else.
    with started(3) as puppets:
        handlers = all_do(puppets, storm)
        add_communicator(puppets, 0)
        all_do(puppets, "200*allreduce 100000; split")
        for before, after in zip(handlers, all_do(puppets, storm), strict=True):
            assert set(after.split()) == {*before.split(), str(signal.SIGALRM.value)}
        assert_quiet(puppets)
        tell_all(puppets[1:], "allreduce 1; use 0")
        puppets[0].kill()
        for puppet in puppets[1:]:
            puppet.fails(puppets[0].name)
        tell_all(puppets[1:], "shrink")
        assert all_succeed(puppets[1:]) == ["2"] * 2
