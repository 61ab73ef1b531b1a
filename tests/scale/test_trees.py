"""Faults in communicators that use trees. `make trees-test` runs whole suites that way."""

import time
from pathlib import Path

import pytest
from chaos import test_chaos as chaos
from faults import test_init as init
from faults import test_lost_ranks as lost
from faults.puppets import (
    all_do,
    all_succeed,
    assert_quiet,
    begin_init,
    job,
    started,
    tell_all,
)
from harness import run

RANKS = 12  # Those that are 3, 5, 6, 7 or 9 places apart keep no line to each other.
APART = {rank: {"NCCL_HOSTID": rank} for rank in range(RANKS)}


@pytest.fixture(autouse=True)
def _trees(monkeypatch):
    monkeypatch.setenv("WEFT_TEST_DIRECT_RANKS", "1")


def without(puppets, *ranks):
    return [it for it in puppets if it.rank not in ranks]


def sockets_of(puppet):
    count = 0
    for link in Path(f"/proc/{puppet.process.pid}/fd").iterdir():
        count += link.is_socket()
    return count


def await_that(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def join_in_order(puppets):
    """Rank 0 makes the id. Ranks 2 and 3 follow rank 0, 4 and 5 follow rank 1, and so on."""
    unique_id = puppets[0].do("id")
    for puppet in puppets:
        puppet.tell(f"init {unique_id} {puppet.rank} {RANKS}")
        await_that(lambda it=puppet: sockets_of(it) >= 5)  # Four listen.
        time.sleep(0.05)
    return unique_id


@pytest.mark.parametrize(
    "test",
    [
        init.test_the_ranks_that_never_joined_are_listed,
        lost.test_a_shrink_gives_up_on_a_frozen_rank_0,
        lost.test_a_shrink_leaves_out_a_rank_that_is_late_past_the_limit,
        lost.test_of_two_ranks_that_have_left_the_first_is_named,
    ],
    ids=lambda it: it.__name__,
)
def test_as_without_trees(test):
    test()


@pytest.mark.parametrize("hosts", [1, 8])
def test_ranks_survive_chaos(hosts):
    options = ["rounds=10", "seats=8", f"hosts={hosts}", "max_bytes=65536", "timeout_ms=1000"]
    chaos.check([run(chaos.PROGRAM, *options, timeout=300)], 10)


def test_a_rank_that_dies_while_others_join_is_named_by_all():
    with started(RANKS - 1, odd=APART) as puppets:
        join_in_order(puppets)
        puppets[2].kill()
        for puppet in without(puppets, 2):
            puppet.fails(puppets[2].name)


def test_a_rank_that_freezes_while_others_join_holds_them_up_only_until_it_wakes():
    with started(RANKS, odd=APART) as puppets:
        unique_id = join_in_order(puppets[:2])
        puppets[1].freeze()
        for puppet in puppets[2:]:
            puppet.tell(f"init {unique_id} {puppet.rank} {RANKS}")
        await_that(lambda: all(sockets_of(it) > 12 for it in puppets[2:]))  # They have the table.
        puppets[1].thaw()
        all_succeed(puppets)
        all_do(puppets, "check 1")


def test_a_rank_with_a_bad_setting_fails_all():
    with started(RANKS, odd={**APART, 7: {"NCCL_HOSTID": 7, "WEFT_NET": "none"}}) as puppets:
        begin_init(puppets)
        for puppet in without(puppets, 7):
            puppet.fails(f"{puppets[7].name} failed", "names no network")


def test_a_rank_that_is_late_for_a_gather_is_named_by_all():
    with job(RANKS, odd=APART, WEFT_TIMEOUT=2) as puppets:
        tell_all(without(puppets, 7), "split")
        for puppet in without(puppets, 7):
            puppet.fails(f"while splitting a communicator for {puppets[7].name}, which is alive")


def test_the_reason_for_leaving_gets_to_a_far_rank_past_dead_and_frozen_neighbours():
    with job(RANKS, odd=APART) as puppets:
        for rank in (1, 4, 8, 10):
            puppets[rank].kill()
        puppets[7].freeze()
        puppets[0].do("abort")
        puppets[6].tell("recv 1 0")
        puppets[6].fails(f"{puppets[0].name} has aborted the communicator")


def test_survivors_agree_although_the_top_of_the_tree_dies_while_they_do():
    with job(RANKS, odd=APART) as puppets:
        puppets[0].kill()
        tell_all(without(puppets, 0, 11), "shrink; check 1")
        for rank in (1, 8):
            puppets[rank].kill()
        puppets[11].tell("shrink; check 1")
        assert all_succeed(without(puppets, 0, 1, 8)) == ["9"] * 9


def test_the_line_to_an_awaited_rank_is_given_back():
    with job(RANKS, odd=APART) as puppets:
        waiting, late = puppets[0], puppets[6]
        late.do("send 1 0")
        waiting.do("recv 1 6")
        before = sockets_of(waiting)
        waiting.tell("recv 1 6")
        await_that(lambda: sockets_of(waiting) >= before + 2)
        late.do("send 1 0")
        waiting.succeeds()
        await_that(lambda: sockets_of(waiting) <= before)
        assert_quiet(puppets)
