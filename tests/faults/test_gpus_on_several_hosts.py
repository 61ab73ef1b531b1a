"""GPU ranks that reach each other through their proxies: lost ranks, last puts, and rest."""

import re
import time
from pathlib import Path

import pytest
from hosts import spread
from stub import stub

from faults.puppets import (
    INVALID_USAGE,
    REMOTE_ERROR,
    all_do,
    all_succeed,
    assert_quiet,
    job,
    on_gpus,
    tell_all,
)


def job_on(hosts, device, **settings):
    """`hosts` has a letter for each rank."""
    odd = {rank: {"NCCL_HOSTID": host} for rank, host in enumerate(hosts)}
    return job(len(hosts), device, odd=odd, WEFT_PROXY_THREADS=2, **settings)


@on_gpus
@pytest.mark.parametrize("hosts", ["ab", "aabb", "abbb"])
def test_a_killed_rank_is_named_on_every_host_and_the_survivors_go_on(device, hosts):
    with job_on(hosts, device) as (victim, *others):
        all_do([victim, *others], "allreduce 10; allreduce 300000; wait")
        tell_all(others, "allreduce 300000; wait")
        victim.kill()
        for puppet in others:
            puppet.fails(f"{victim.name} has exited", "collective #3, AllReduce(300000 x float32")
            assert puppet.do("stream") == "busy"
        assert set(all_do(others, "shrink; allreduce 300000; wait")) == {str(len(others))}


@on_gpus
def test_a_replay_that_loses_its_peer_holds_its_stream_until_the_abort(device):
    with job_on("ab", device) as (survivor, victim):
        victim.tell("allreduce 8; wait")
        survivor.do("capture; 3*allreduce 8; replay")
        victim.succeeds()
        victim.kill()
        survivor.tell("wait")
        survivor.fails(f"{victim.name} has exited", "collective #2")
        assert survivor.do("stream") == "busy"
        survivor.do("abort")
        survivor.await_idle()


@on_gpus
@pytest.mark.parametrize("hosts", ["abc", "aab"])
def test_each_rank_is_shown_a_disagreement_in_its_first_call(device, hosts):
    """A rank may hear of it from a peer that has stopped, before its kernel sees it."""
    with job_on(hosts, device) as puppets:
        for puppet, count in zip(puppets, (1, 1, 500000), strict=True):
            puppet.tell(f"allreduce {count}; wait")
        shown = ("ranks disagree", "(1 x float32", "(500000 x float32")
        answers = [(puppet, puppet.hear()) for puppet in puppets]
        for puppet, answer in answers:
            code = REMOTE_ERROR if "cannot finish" in answer.text else INVALID_USAGE
            puppet.check_failure(answer, *shown, code=code)
        assert INVALID_USAGE in [answer.code for _, answer in answers]


@on_gpus
@pytest.mark.parametrize("ending", ["destroy", "wait; abort", "wait; exit 0"])
def test_a_send_is_not_over_while_its_data_depends_on_the_sender(device, ending):
    """A frozen process confirms no connection, so the data has nowhere to go. But a real adapter
    delivers by itself, and then the sender must be able to end before the receiver wakes."""
    with job_on("ab", device) as (sender, receiver):
        receiver.freeze()
        sender.do("send 50000 1")
        if spread.IN_GUEST:
            sender.await_idle()
        else:
            time.sleep(0.3)
            assert sender.do("stream") == "busy"
        sender.tell(ending)
        if not spread.IN_GUEST:
            receiver.thaw()
        if "exit" in ending:
            assert sender.process.wait(60) == 0
        else:
            sender.succeeds()
        receiver.thaw()
        receiver.do("recv 50000 0; wait")
        receiver.tell("recv 1 0; wait")
        receiver.fails(sender.name)


@on_gpus
def test_a_frozen_receiver_is_named_and_one_that_nobody_needs_is_no_error(device):
    with job_on("abc", device, WEFT_PEER_TIMEOUT=1.5) as (rank, other, frozen):
        frozen.do("send 10 0; wait")
        frozen.freeze()
        rank.do("recv 10 2; wait")  # The credit for that cannot leave.
        other.tell("recv 10 0; wait")
        rank.do("send 10 1; wait")
        other.succeeds()
        rank.tell("send 1000000 2; wait")
        rank.fails(f"{frozen.name} has not answered", "Send(4000000 bytes)")
        assert all_do([rank, other], "shrink; allreduce 1; wait") == ["2"] * 2


@on_gpus
def test_an_abort_ends_a_kernel_whose_puts_cannot_leave(device):
    with job_on("ab", device) as (sender, frozen):
        frozen.freeze()
        sender.do("send 1000000 1; abort")
        sender.await_idle()


def test_a_killed_rank_that_nvlink_reaches_on_another_host_is_named():
    settings = stub.settings(**stub.with_nvlink("1"), NCCL_DEBUG="info")
    with job_on("abc", "stub", **settings) as (victim, *others):
        tell_all(others, "allreduce 300000; wait")
        victim.kill()
        for puppet in others:
            puppet.fails(f"{victim.name} has exited")
        assert all_do(others, "shrink; allreduce 300000; wait") == ["2"] * 2
        assert others[0].await_log("2 ranks via GPU memory")


def naps_of_proxy(puppet):
    """Those of its two threads, and their ticks of CPU time."""
    tasks = Path(f"/proc/{puppet.process.pid}/task").iterdir()
    threads = [it for it in tasks if (it / "comm").read_text() == "weft-proxy\n"]
    assert len(threads) == 2
    naps = ticks = 0
    for thread in threads:
        status = (thread / "status").read_text()
        naps += int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.M)[1])
        ticks += sum(map(int, (thread / "stat").read_text().rpartition(")")[2].split()[11:13]))
    return naps, ticks


def test_the_proxy_sleeps_unless_a_kernel_could_post_and_then_naps():
    if spread.NET == "plugin":
        spread.skip("a plugin has nothing to sleep on")
    if spread.IN_GUEST:
        spread.skip("emulation multiplies the CPU time")

    def during_a_second(puppets):
        time.sleep(0.2)
        before = list(map(naps_of_proxy, puppets))
        time.sleep(1)
        after = map(naps_of_proxy, puppets)
        return [(b[0] - a[0], b[1] - a[1]) for a, b in zip(before, after, strict=True)]

    with job_on("abc", "stub") as puppets:
        idle, waiting, with_graph = puppets
        tell_all([idle, waiting], "allreduce 100000; wait")
        with_graph.do("capture; allreduce 100000; replay; wait")
        all_succeed([idle, waiting])
        waiting.do("recv 1 0")
        for _ in range(10):  # A busy machine may hardly run them for a second.
            naps, ticks = zip(*during_a_second(puppets), strict=True)
            if min(naps[1:]) > 40:
                break
        assert naps[0] < 40 < min(naps[1:]), naps
        assert max(ticks) < 25, ticks
        idle.do("send 1 1; wait")
        waiting.do("wait")
        assert_quiet(puppets)
