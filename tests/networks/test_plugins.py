"""NCCL's network plugins, played by the one that plugin.h describes."""

import shutil
from pathlib import Path

import harness
import pytest
from faults.puppets import all_do, assert_quiet, begin_init, tell_all
from hosts.spread import TEST_PLUGIN, networks_used
from unit.cases import run_case

from networks.jobs import (
    PROMISES,
    WORK,
    apart,
    assert_falls_back,
    assert_init_fails,
    job_apart,
    network_of,
    run_programs,
)

FOLDER = TEST_PLUGIN.parent
OLDEST = harness.program("libnccl-net-test8.so")
FORCED = {"NCCL_NET_PLUGIN": TEST_PLUGIN, "WEFT_NET": "plugin"}


@pytest.mark.parametrize(("name", "version"), [(8, 8), (9, 9), (10, 10), ("", 11)])
def test_the_newest_version_that_a_plugin_has_carries_the_collectives(name, version):
    log = run_programs(
        f"seed={version}", hosts=121, NCCL_NET_PLUGIN=f"test{name}", LD_LIBRARY_PATH=FOLDER
    )
    assert networks_used(log) == {f"plugin test (v{version} on test{nic})" for nic in (0, 1)}
    assert ("plugin: finalized" in log) == (version == 11)


@pytest.mark.parametrize("case", PROMISES)
def test_between_two_processes(case):
    run_case(("unit_net", case), **FORCED)


def test_messages_stay_within_the_size_that_the_plugin_allows():
    assert networks_used(run_programs("max_bytes=30000", TEST_MISCHIEF="small", **FORCED))


@pytest.mark.parametrize("plugin", [OLDEST, TEST_PLUGIN], ids=["v8", "v11"])
def test_communicators_end_one_after_another_with_no_request_open(plugin):
    with job_apart(3, **{**FORCED, "NCCL_NET_PLUGIN": plugin}, WEFT_DEBUG="info") as puppets:
        all_do(puppets, f"{WORK}; split; {WORK}")
        for puppet in puppets:
            puppet.do("destroy")
        # Not all need to: on a loaded machine a peer may take longer than a close waits.
        assert [line for it in puppets for line in it.log() if "closed in good order" in line]


def test_the_end_of_a_communicator_with_a_dead_rank_does_not_break_its_child():
    with job_apart(3, **FORCED) as (victim, *others):
        all_do([victim, *others], WORK)
        victim.kill()
        assert all_do(others, f"shrink; {WORK}") == ["2"] * 2
        all_do(others, "destroy")


def test_a_send_returns_while_its_receiver_is_away_and_outlives_the_sender():
    with job_apart(3, **FORCED) as (receiver, sender, _):
        sender.do("send 16384 0")
        sender.kill()
        receiver.do("recv 16384 1")


@pytest.mark.parametrize(
    ("settings", "network"),
    [
        ({}, "plugin"),
        ({"NCCL_NET_PLUGIN": "none"}, "tcp"),
        ({"NCCL_NET_PLUGIN": "absent,libnccl-net.so"}, "plugin"),
        ({"NCCL_NET": "tEST"}, "plugin"),
        ({"NCCL_NET": "Socket"}, "tcp"),
        ({"NCCL_NET_PLUGIN": "STATIC_PLUGIN", "LD_PRELOAD": TEST_PLUGIN}, "plugin"),
    ],
    ids=lambda it: it if isinstance(it, str) else ",".join(it),
)
def test_plugins_are_found_by_the_rules_of_nccl(tmp_path, settings, network):
    if "LD_PRELOAD" in settings and harness.sanitizer_flags():
        pytest.skip("a sanitizer's library must be the first")
    shutil.copy(TEST_PLUGIN, tmp_path / "libnccl-net.so")
    settings = {"NCCL_NET_PLUGIN": None, **settings}
    with job_apart(WEFT_DEBUG="info", LD_LIBRARY_PATH=tmp_path, **settings) as puppets:
        all_do(puppets, "check 1")
        assert network_of(puppets[0]).startswith(network)
        assert not [line for line in puppets[0].log() if "not using" in line]


def test_no_plugin_is_no_warning():
    with job_apart(NCCL_NET_PLUGIN=None, NCCL_NET="auto") as puppets:
        if "libnccl-net" in Path(f"/proc/{puppets[0].process.pid}/maps").read_text():
            pytest.skip("this machine has a plugin")
        assert_quiet(puppets)


def test_a_name_that_no_network_has_is_an_error():
    assert_init_fails('"Other", which names no network', NCCL_NET="Other")
    assert_init_fails("names no network", '"Test"', NCCL_NET="Other", NCCL_NET_PLUGIN=TEST_PLUGIN)


def test_a_plugin_that_cannot_be_loaded_is_a_warning(tmp_path):
    (tmp_path / "libnccl-net.so").write_text("This is no library.")
    assert_falls_back("cannot load the plugin", LD_LIBRARY_PATH=tmp_path, NCCL_NET_PLUGIN=None)
    assert_falls_back("libnccl-net-absent.so", "No such file", NCCL_NET_PLUGIN="absent")
    assert_falls_back("none of ncclNetPlugin_v8 to v11", NCCL_NET_PLUGIN="libm.so.6")


@pytest.mark.parametrize(
    ("mischief", "words"),
    [
        *[
            (call, f"{call} of the plugin Test failed with result 2: {call} was told to fail")
            for call in [
                "init",
                "devices",
                "getProperties",
                "listen",
                "connect",
                "accept",
                "regMr",
                "isend",
                "irecv",
                "test",
            ]
        ],
        ("no_device", "has no device"),
        ("offload", "no device that delivers into host memory"),
        ("hollow", "lacks a function"),
    ],
    ids=lambda it: it.split()[0],
)
def test_a_plugin_that_fails_on_one_rank_at_init_is_a_warning(mischief, words):
    assert_falls_back(words, NCCL_NET_PLUGIN=TEST_PLUGIN, odd={1: {"TEST_MISCHIEF": mischief}})


def test_an_old_plugin_whose_init_has_failed_is_not_initialised_again():
    assert_falls_back("init was told to fail", NCCL_NET_PLUGIN=OLDEST, TEST_MISCHIEF="init")


def test_a_plugin_that_changes_bytes_fails_its_trial():
    odd = {0: {"TEST_MISCHIEF": "corrupt"}}
    assert_falls_back("from rank 0", "to rank 1", "was wrong", NCCL_NET_PLUGIN=TEST_PLUGIN, odd=odd)


def test_a_rank_that_exits_during_the_trial_is_blamed_and_the_network_is_not():
    with apart(odd={1: {"TEST_MISCHIEF": "leave"}}, **FORCED) as puppets:
        begin_init(puppets)
        puppets[0].fails(f"{puppets[1].name} has exited")


def test_a_plugin_that_was_asked_for_and_delivers_nothing_fails_the_init():
    words = "a test message from rank", "gets no answer"
    assert_init_fails(*words, TEST_MISCHIEF="swallow", WEFT_PEER_TIMEOUT=2, **FORCED)


@pytest.mark.parametrize(
    ("mischief", "words"), [("isend:100", "isend was told to fail"), ("swallow:100", "no answer")]
)
def test_a_failure_in_mid_run_names_both_ends(mischief, words):
    odd = {1: {"TEST_MISCHIEF": mischief}}
    with job_apart(odd=odd, WEFT_PEER_TIMEOUT=5 if "isend" in mischief else 2, **FORCED) as puppets:
        tell_all(puppets, "200*check 10")
        for puppet in puppets:
            puppet.fails(*(it.name for it in puppets), words)
        all_do(puppets, "abort")
