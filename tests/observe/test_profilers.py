"""Profiler plugins: the events of each version, on the CPU and on the stub's GPUs."""

import json
import re
import time
from collections import Counter

import pytest
from cli.launching import DEADLINE_S
from faults.puppets import all_do, assert_quiet, job
from harness import program
from stub import stub

from observe.watching import exchange, finish, profiler, records, run_programs

GROUP, COLLECTIVE, TRANSFER, CHANNEL, GROUP_API, LAUNCH = 1, 2, 4, 1 << 6, 1 << 8, 1 << 11
CHANNEL_STOPS, GROUP_HAS_STARTED, GROUP_IS_ENDING = 22, 23, 24
on_both = pytest.mark.parametrize("device", ["cpu", "stub"])


def events_of(told):
    """The events, each with its "children" and "states", after checking the rules of the interface:
    a parent starts before its child, and all stop once, before their context is finalized."""
    events, running, contexts = {}, set(), set()
    for it in told:
        if it["call"] == "init":
            contexts.add(it["context"])
        elif it["call"] == "start":
            assert it["context"] in contexts
            events[it["handle"]] = it | {"children": [], "states": {}}
            running.add(it["handle"])
            if it["parent"]:
                events[it["parent"]]["children"].append(events[it["handle"]])
        elif it["call"] == "state":
            assert it["handle"] in running
            events[it["handle"]]["states"][it["state"]] = it["ns"]
        elif it["call"] == "stop":
            running.remove(it["handle"])
        else:
            contexts.remove(it["context"])
            assert not [handle for handle in running if events[handle]["context"] == it["context"]]
    assert not running
    return list(events.values())


def of_type(events, name):
    return [it for it in events if it["type"] == name]


def outline(event):
    inside = ", ".join(sorted(map(outline, event["children"])))
    return f"{event['type']}({inside})" if inside else event["type"]


def outlines(events):
    return [outline(it) for it in events if not it["parent"]]


def has(event, **fields):
    return {key: event.get(key) for key in fields} == fields


def await_channel(folder, puppet):
    deadline = time.monotonic() + DEADLINE_S
    while not of_type(records(folder, puppet, "start"), "channel"):
        assert time.monotonic() < deadline, "no channel has started"
        time.sleep(0.01)


def assert_calls_are_timed(events):
    """Returns them, but for those that were captured."""
    apis = of_type(events, "collective_api") + of_type(events, "transfer_api")
    calls = [call for api in apis if not api["captured"] for call in api["children"]]
    for call in calls:
        assert sorted(it["channel"] for it in call["children"]) == list(range(call["channels"]))
        assert all(0 < it["ns"] <= it["states"][CHANNEL_STOPS] for it in call["children"])
    return calls


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_a_profiler_of_each_version_gets_the_events_that_it_knows(version, tmp_path):
    with job(2, name="team", PLUGIN_LOG=tmp_path, **profiler(version)) as puppets:
        exchange(puppets)
        all_do(puppets, "broadcast 70000 1; allreduce 3")
        finish(puppets)
        assert_quiet(puppets)
    told = records(tmp_path, puppets[1])
    events = events_of(told)
    timed = "(channel)" if version >= 3 else ""
    tops = [f"group(collective{timed}, transfer{timed})"]
    if version == 5:
        tops = ["group_api(collective_api(collective(channel)), transfer_api(transfer(channel)))"]
    assert outlines(events)[:1] == tops
    assert (told[0]["version"], told[-1]["call"]) == (version, "finalize")
    assert {it["rank"] for it in events} == {1}

    first, broadcast, last = of_type(events, "collective")
    (receive,) = of_type(events, "transfer")
    words = ["AllReduce", "Broadcast", "Recv", "ncclFloat32", "RING", "LL", "SIMPLE"]
    word = dict(zip(words, [4, 0, 7, 7, 1, 0, 2] if version == 1 else words, strict=True))
    same = {"datatype": word["ncclFloat32"], "algorithm": word["RING"], "channels": 1, "warps": 0}
    assert has(first, function=word["AllReduce"], count=10, sequence=0, protocol=word["LL"], **same)
    assert has(broadcast, function=word["Broadcast"], root=1, sequence=0, protocol=word["SIMPLE"])
    assert has(last, function=word["AllReduce"], count=3, sequence=1, **same)
    assert has(receive, function=word["Recv"], count=10, peer=0, datatype=word["ncclFloat32"])
    assert first["buffers"] == [receive["buffer"]] * 2 != [0, 0]
    assert first.get("traffic") == (80 if version < 3 else None)

    others = records(tmp_path, puppets[0])
    named = [it for it in told + others if "id" in it]
    assert len(named) == (8 if version < 4 else 2)
    assert {(it["name"], it["id"]) for it in named} == {("team", named[0]["id"])}
    assert version < 4 or has(told[0], hosts=1, ranks=2, rank=1)


@on_both
def test_the_api_events_tell_of_groups_streams_and_launches(device, tmp_path):
    with job(2, device, PLUGIN_LOG=tmp_path, **profiler()) as puppets:
        exchange(puppets)
        all_do(puppets, "broadcast 7 1")
        finish(puppets)
    events = events_of(records(tmp_path, puppets[0]))
    grouped, lone = of_type(events, "group_api")
    assert (grouped["depth"], list(grouped["states"])) == (2, [GROUP_HAS_STARTED, GROUP_IS_ENDING])
    assert (lone["depth"], lone["states"], lone["captured"]) == (1, {}, 0)
    call, *launches = lone["children"]
    assert has(call, function="Broadcast", count=7, datatype="ncclFloat32", root=1, captured=0)
    assert bool(call["stream"]) == (device == "stub")
    assert [(it["type"], it["stream"]) for it in launches] == [("launch", call["stream"])] * (
        device == "stub"
    )
    assert has(of_type(events, "transfer_api")[0], function="Send", count=10, stream=call["stream"])
    groups = [it["handle"] for it in of_type(events, "group")]
    assert [it["group"] for it in events if "group" in it] == [groups[0], *groups]


@on_both
def test_a_channels_times_are_those_of_the_work(device, tmp_path):
    """The stub's GPUs have the host's clock."""
    with job(2, device, PLUGIN_LOG=tmp_path, **profiler(mask=CHANNEL)) as puppets:
        before_ns = time.monotonic_ns()
        puppets[0].tell("group; allreduce 20000; allreduce 5; end; wait")
        await_channel(tmp_path, puppets[0])
        first_ns = time.monotonic_ns()
        puppets[1].do("allreduce 20000; wait")
        second_ns = time.monotonic_ns()
        puppets[1].do("allreduce 5; wait")
        puppets[0].succeeds()
        finish(puppets)
    first, second = assert_calls_are_timed(events_of(records(tmp_path, puppets[0])))
    assert (first["channels"], first["warps"]) == ((2, 16) if device == "stub" else (1, 0))
    assert before_ns < min(it["ns"] for it in first["children"]) < first_ns
    assert all(it["states"][CHANNEL_STOPS] > first_ns for it in first["children"])
    (one,), (other,) = [it for it in first["children"] if it["channel"] == 0], second["children"]
    assert one["states"][CHANNEL_STOPS] <= other["ns"]
    assert second_ns < other["states"][CHANNEL_STOPS] < time.monotonic_ns()


@pytest.mark.parametrize(
    ("mask", "tops"),
    [
        (0, []),
        (GROUP_API | LAUNCH, ["group_api"]),
        (GROUP, ["group_api", "group"]),
        (TRANSFER, ["group_api(transfer_api(transfer))", "group"]),
    ],
)
def test_a_profiler_gets_what_its_mask_asks_for_and_the_parents(mask, tops, tmp_path):
    with job(2, PLUGIN_LOG=tmp_path, **profiler(mask=mask)) as puppets:
        exchange(puppets)
        finish(puppets)
    assert outlines(events_of(records(tmp_path, puppets[0]))) == tops


def test_a_change_of_the_mask_counts_from_the_next_group(tmp_path):
    with job(1, PLUGIN_LOG=tmp_path, PROFILER_LATER=GROUP, **profiler(4, CHANNEL)) as puppets:
        all_do(puppets, "group; 2*allreduce 1; end; allreduce 1; destroy")
    both = "group(collective(channel), collective(channel))"
    assert outlines(events_of(records(tmp_path, puppets[0]))) == [both, "group"]


def test_an_event_that_the_profiler_declines_is_not_stopped(tmp_path):
    with job(1, PLUGIN_LOG=tmp_path, PROFILER="no-handles", **profiler()) as puppets:
        all_do(puppets, "group; allreduce 1; end; destroy")
    assert {it["call"] for it in records(tmp_path, puppets[0])} == {"init", "start", "finalize"}


@on_both
def test_a_call_that_fails_has_channels_without_an_end_time(device, tmp_path):
    with job(2, device, PLUGIN_LOG=tmp_path, **profiler()) as puppets:
        puppets[0].tell("allreduce 5; wait")
        await_channel(tmp_path, puppets[0])
        puppets[1].kill()
        assert puppets[0].hear().code != 0
        puppets[0].do("abort")
    (channel,) = of_type(events_of(records(tmp_path, puppets[0])), "channel")
    assert not channel["states"]


def test_a_captured_call_says_so_and_has_no_channels(tmp_path):
    with job(2, "stub", PLUGIN_LOG=tmp_path, **profiler()) as puppets:
        all_do(puppets, "capture; allreduce 5; replay; wait; allreduce 5")
        finish(puppets)
    events = events_of(records(tmp_path, puppets[0]))
    assert [it["captured"] for it in events if "captured" in it] == [1, 1, 0, 0]
    assert [len(it["children"]) for it in of_type(events, "collective")] == [0, 1]


def processes_events(folder):
    told = [list(map(json.loads, path.read_text().splitlines())) for path in folder.iterdir()]
    return [it for one in told for it in events_of(one)]


@pytest.mark.parametrize(
    ("device", "mode", "options"),
    [("cpu", "threads", []), ("cpu", "processes", ["hosts=112"]), ("stub", "threads", [])],
)
def test_every_call_of_random_programs_is_timed(device, mode, options, tmp_path):
    run_programs(device, mode, *options, PLUGIN_LOG=tmp_path, **profiler())
    calls = assert_calls_are_timed(processes_events(tmp_path))
    counts = Counter(it["function"] for it in calls)
    assert counts["Send"] == counts["Recv"] > 0 and len(counts) > 5


@pytest.mark.parametrize(("scenario", "ranks"), [("windows", "2"), ("collectives", "ab")])
def test_the_kernels_for_windows_and_for_several_hosts_are_timed(scenario, ranks, tmp_path):
    command = [program("stub_client"), scenario, "processes", ranks]
    _, report = stub.run(*command, PLUGIN_LOG=tmp_path, **profiler())
    assert len(assert_calls_are_timed(processes_events(tmp_path))) >= 24
    assert all(count <= 1 for _, count in report.leaks), report.leaks


@pytest.mark.parametrize("scenario", ["abort", "reset", "destroy_in_replay"])
def test_every_way_to_end_a_communicator_finalizes_its_profiler(scenario, tmp_path):
    command = [program("stub_client"), scenario, "all", 2]
    stub.run(*command, PLUGIN_LOG=tmp_path, **profiler())
    processes_events(tmp_path)
    calls = Counter(
        re.findall(r'"call": "(\w+)"', "".join(it.read_text() for it in tmp_path.iterdir()))
    )
    assert calls["init"] == calls["finalize"] > 0
