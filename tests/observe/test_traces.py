"""WEFT_TRACE, and `weft trace`."""

import json
import os
import re
import resource
import select
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest
from cli.launching import DEADLINE_S
from faults.puppets import add_communicator, all_do, assert_quiet, job, started
from harness import WEFT, run

from observe.watching import exchange, finish, run_programs, slices_of, trace_files, traced

ROUNDING_US = 0.01
on_both = pytest.mark.parametrize("device", ["cpu", "stub"])


def joined(folder):
    result = run(WEFT, "trace", folder)
    assert result.stderr == ""
    return json.loads(result.stdout)


def await_text(folder, fragment):
    deadline = time.monotonic() + DEADLINE_S
    while not any(re.search(fragment, it.read_text(), re.S) for it in trace_files(folder)):
        assert time.monotonic() < deadline, f"no trace has {fragment}"
        time.sleep(0.02)


def assert_ranks_meet(slices):
    """No rank leaves a collective before all have entered."""
    calls = defaultdict(list)
    for it in slices:
        if it["cat"] == "collective":
            calls[it["args"]["comm"], it["args"]["number"]].append(it)
    assert calls
    for parts in calls.values():
        assert len(parts) > 1
        assert max(it["ts"] for it in parts) <= min(it["end"] for it in parts) + ROUNDING_US


@on_both
def test_each_process_writes_its_calls(device, tmp_path):
    folder = tmp_path / "new" / "folder"
    with job(2, device, name="team", WEFT_TRACE=folder) as puppets:
        before_us = time.monotonic_ns() / 1000
        exchange(puppets)
        all_do(puppets, "broadcast 7 1")
        finish(puppets)
        assert_quiet(puppets)
    (path,) = folder.glob(f"weft-trace.*-{puppets[0].process.pid}-*.json")
    events = json.loads(path.read_text())
    assert (events[0]["name"], events[0]["args"]["version"]) == ("weft_trace", 1)
    slices = sorted(slices_of(events), key=lambda it: it["name"])
    first, second, send, *launches = slices
    assert [(it["name"], it["track"]) for it in slices] == [
        ("AllReduce", "team rank 0 collectives"),
        ("Broadcast", "team rank 0 collectives"),
        ("Send", "team rank 0 sends to 1"),
        *[("launch", "team rank 0 launches")] * (2 if device == "stub" else 0),
    ]
    same = {"comm": first["args"]["comm"], "rank": 0, "type": "float32", "channels": 1}
    assert first["args"] == same | {"number": 1, "count": 10, "operator": "sum", "method": "eager"}
    assert second["args"] == same | {"number": 2, "count": 7, "root": 1, "method": "eager"}
    assert send["args"] == same | {"number": 1, "count": 10, "peer": 1}
    assert [it["args"]["calls"] for it in launches] == [2, 1][: len(launches)]
    assert all(before_us < it["ts"] <= it["end"] < time.monotonic_ns() / 1000 for it in slices)
    assert len(trace_files(folder)) == 2


@pytest.mark.parametrize(("device", "mode"), [("cpu", "processes"), ("stub", "threads")])
def test_the_slices_of_a_track_never_cross(device, mode, tmp_path):
    run_programs(device, mode, WEFT_TRACE=tmp_path)
    slices, tracks = slices_of(joined(tmp_path)), defaultdict(list)
    assert len(slices) == len(traced(tmp_path)) > 50
    for it in slices:
        tracks[it["tid"]].append((it["ts"], it["end"]))
    for (begin, end), (later, _) in (it for one in tracks.values() for it in pairwise(one)):
        assert begin == later or end <= later + ROUNDING_US
    if device == "cpu":
        assert_ranks_meet(slices)


@on_both
def test_a_killed_process_leaves_a_file_that_shows_where_it_was(device, tmp_path):
    with job(2, device, WEFT_TRACE=tmp_path) as puppets:
        all_do(puppets, "allreduce 5; wait")
        puppets[0].tell("allreduce 77; wait")
        await_text(tmp_path, r'"count":77.*\]\n')
        puppets[1].tell("recv 88 0; wait")
        await_text(tmp_path, r'"count":88.*\]\n')
        puppets[0].kill()
        assert puppets[1].hear().code != 0
        puppets[1].do("abort")
    calls = [it for it in slices_of(joined(tmp_path)) if it["cat"] != "launch"]
    assert [(it["args"]["count"], bool(it["end"]), it["args"].get("failed")) for it in calls] == [
        (5, True, None),
        (77, False, None),
        (5, True, None),
        (88, True, True),
    ]


@on_both
def test_an_exit_without_destroy_loses_nothing(device, tmp_path):
    with job(1, device, WEFT_TRACE=tmp_path) as (puppet,):
        puppet.tell("3*allreduce 5; wait; exit 0")
        assert puppet.process.wait(DEADLINE_S) == 0
    assert [it["args"].get("failed") for it in traced(tmp_path, "collective")] == [None] * 3


def test_a_forked_child_leaves_its_parents_file_alone(tmp_path):
    with job(1, WEFT_TRACE=tmp_path) as (puppet,):
        puppet.tell("allreduce 5; fork")
        puppet.hear()
        pid = puppet.process.pid
        child = os.pidfd_open(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()))
        puppet.tell("exit 0")
        assert select.select([child], [], [], DEADLINE_S)[0]
        os.close(child)
        await_text(tmp_path, r"AllReduce.*\]\n")
        assert not [line for line in puppet.log() if line.startswith("weft")]
    assert len(traced(tmp_path)) == 1


def test_a_communicators_name_stays_text(tmp_path):
    name = '"}]\\,%n%s<b>\x01\u00e9'
    with started(1, WEFT_TRACE=tmp_path) as (puppet,):
        puppet.process.stdin.write(f"init {puppet.do('id')} 0 1 {name}".encode() + b"\xff\n")
        puppet.succeeds()
        puppet.do("allreduce 1; destroy")
    assert [it["track"] for it in slices_of(joined(tmp_path))] == [
        f"{name}\ufffd rank 0 collectives"
    ]


def test_calls_that_outrun_the_file_are_counted_as_lost(tmp_path):
    sends = 9000  # With their receives, more than the queue holds.
    with job(1, WEFT_TRACE=tmp_path) as (puppet,):
        add_communicator([puppet], 1)
        puppet.do(f"group; {sends}*send 1 0; {sends}*recv 1 0; end; destroy; use 0; destroy")
    (path,) = trace_files(tmp_path)
    events = json.loads(path.read_text())
    lost = sum(it["args"]["count"] for it in events if it.get("name") == "slices lost")
    assert len(slices_of(events)) + lost == 2 * sends


def test_stamps_are_used_again_and_a_group_with_too_many_goes_untimed(tmp_path):
    """With 32 blocks, there are stamps for 2,048 calls."""
    with job(1, "stub", WEFT_TRACE=tmp_path, NCCL_MAX_CTAS=32) as (puppet,):
        for last in (700, 1400, 2100):
            puppet.do("group; allreduce 100000; 699*allreduce 1; end; wait")
            await_text(tmp_path, f'"number":{last},')
        assert_quiet([puppet])
        puppet.do("group; allreduce 100000; 2048*allreduce 1; end; allreduce 1; wait; destroy")
        (line,) = puppet.log()
    assert "some kernels go untimed" in line
    calls = traced(tmp_path, "collective")
    assert [it["args"]["number"] for it in calls] == [*range(1, 2101), 4150]
    assert all(it["end"] and "failed" not in it["args"] for it in calls)


def assert_ends_early(folder, puppet, *fragments):
    puppet.do("200*check 5")
    line = puppet.await_log("the trace ends early")
    puppet.do("200*check 5; destroy")
    assert puppet.log() == [line] and all(it in line for it in fragments)
    (path,) = trace_files(folder)
    assert path.stat().st_size < 5000
    return json.loads(path.read_text())


def test_a_file_stops_growing_at_its_limit(tmp_path):
    with job(1, WEFT_TRACE=tmp_path, WEFT_TRACE_BYTES="4K") as (puppet,):
        events = assert_ends_early(tmp_path, puppet, "4096 bytes", "WEFT_TRACE_BYTES")
    assert events[-1]["name"] == "file full" and slices_of(events)


def test_a_write_that_fails_leaves_the_file_whole(tmp_path):
    with job(1, WEFT_TRACE=tmp_path) as (puppet,):
        resource.prlimit(puppet.process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
        assert assert_ends_early(tmp_path, puppet, "File too large")


def test_a_job_goes_on_without_its_folder(tmp_path):
    (tmp_path / "file").touch()
    with job(1, WEFT_TRACE=tmp_path / "file" / "below") as (puppet,):
        puppet.do("check 5; destroy")
        line = puppet.await_log("no trace in")
    assert "WEFT_TRACE" in line and "Not a directory" in line


@pytest.fixture
def folder(tmp_path):
    """With the traces of three processes."""
    with job(3, WEFT_TRACE=tmp_path) as puppets:
        all_do(puppets, "20*check 5; destroy")
    return tmp_path


def move_to_another_host(path, uptime_us, error_ns):
    """Gives a file a clock of its own, and a wall clock that is ahead by `error_ns`."""
    text = re.sub(r'"ts":([1-9]\d*)', lambda it: f'"ts":{int(it[1]) + uptime_us}', path.read_text())
    shift_ns = error_ns - 1000 * uptime_us
    text = re.sub(r'"wall_ns":(\d+)', lambda it: f'"wall_ns":{int(it[1]) + shift_ns}', text)
    path.write_text(text.replace('"clock":"', f'"clock":"{uptime_us}'))


def test_joining_puts_the_ranks_in_order_on_one_clock(folder):
    for index, path in enumerate(trace_files(folder)):
        move_to_another_host(path, 10**9 * index, 10**12 * (index - 1))
    run(WEFT, "trace", folder, "-o", folder / "all.json")
    events = json.loads((folder / "all.json").read_text())
    assert events == joined(folder)
    names = [
        (it["pid"], it["args"]["name"][:6]) for it in events if it.get("name") == "process_name"
    ]
    assert names == [(1, "rank 0"), (2, "rank 1"), (3, "rank 2")]
    assert abs(events[0]["args"]["wall_ns"] - time.time_ns()) < 2 * 10**12
    slices = slices_of(events)
    assert len(slices) == 60 and min(it["ts"] for it in slices) == 0
    assert max(it["end"] for it in slices) < 10**8  # The errors were ten times that.
    for other in (2, 3):
        assert_ranks_meet([it for it in slices if it["pid"] in (1, other)])


def test_joining_leaves_out_what_is_damaged_and_says_so(folder):
    torn, scratched, newer = trace_files(folder)
    torn.write_text(torn.read_text()[:-20])
    assert len(slices_of(joined(folder))) in (59, 60)  # The last line may be the end of a slice.
    scratched.write_text(scratched.read_text().replace('"name":"Weft"', '"name":Weft'))
    newer.write_text(newer.read_text().replace('"version":1', '"version":2'))
    (folder / "weft-trace.empty.json").touch()
    result = run(WEFT, "trace", folder, check=False)
    assert result.returncode == 1 and len(slices_of(json.loads(result.stdout))) in (39, 40)
    assert f"{scratched} has damaged lines, which are left out: 1" in result.stderr
    assert f"{newer} has version 2 of the format" in result.stderr
    assert "weft-trace.empty.json is no trace" in result.stderr


def test_joining_fails_without_traces_or_without_room(folder):
    (folder / "empty").mkdir()
    for words, message in [
        ([folder / "empty"], "there are no traces in"),
        ([folder / "absent"], "cannot read the folder"),
        ([folder, "-o", "/dev/full"], "cannot write /dev/full"),
    ]:
        result = run(WEFT, "trace", *words, check=False)
        assert (result.returncode, result.stdout) == (1, "") and message in result.stderr
