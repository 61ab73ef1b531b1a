"""Multicast on the stub driver: set-up, refusals, faults, windows and the collectives on them."""

import re
from collections import defaultdict

import pytest
from faults.puppets import all_do, job, on_gpus
from harness import program

from stub import stub
from stub.test_eight_gpus import outcomes
from stub.test_eight_gpus import run as run_client

ON = {"STUB_MULTICAST": 1}
SMALL = {"NCCL_MAX_CTAS": 1, "WEFT_STAGING_BYTES": "64K"}
MIB = 1 << 20


def run(scenario, layout, ranks, **settings):
    return run_client(scenario, layout, ranks, **{**ON, **settings})


def passes(result):
    """For each rank that has multicast, among how many GPUs."""
    return [int(n) for n in re.findall(r"multicast among (\d+) GPUs has passed", result.stderr)]


def warnings(result):
    return [line for line in result.stderr.splitlines() if "without multicast" in line]


def users(result):
    """For each call of a scenario that went through multicast addresses, the ranks that did so."""
    found = defaultdict(set)
    for name, rank in map(str.split, result.stdout.splitlines()):
        found[name].add(int(rank))
    return dict(found)


@pytest.mark.parametrize(
    ("layout", "ranks", "width"),
    [("all", 8, 8), ("threads", 3, 3), ("isolated", 2, 2), ("rotated", 4, 4), ("all", "aabb", 2)],
)
def test_every_rank_tests_the_object_and_binds_its_windows_at_the_same_offsets(
    layout, ranks, width
):
    scenario = "windows" if layout == "threads" else "destroy"  # That one's captures are global.
    result, report = run(scenario, layout, ranks)
    count = len(ranks) if isinstance(ranks, str) else ranks
    assert passes(result) == [width] * count
    offsets = [[at for gpu, at in report.bindings if gpu == rank] for rank in range(count)]
    assert offsets == [offsets[0]] * count
    assert len(offsets[0]) == 3


SUMS = ["all_reduce", "short_slices", "f16", "bf16", "shifted", "graph"]


@pytest.mark.parametrize(
    ("ranks", "setting", "calls"),
    [
        (2, 1, [*SUMS, "all_gather", "reduce_scatter"]),
        (4, None, SUMS),
        (2, None, []),
    ],
)
def test_collectives_use_multicast_where_all_buffers_suit_and_are_right_either_way(
    ranks, setting, calls
):
    result, _ = run("multicast_calls", "processes", ranks, NCCL_NVLS_ENABLE=setting)
    expected = {name: set(range(ranks)) for name in calls}
    if calls:
        expected["last_rank_groups"] = set(range(ranks - 1))
    assert users(result) == expected


def test_a_trace_sees_every_call_through_multicast_end(tmp_path):
    run("multicast_calls", "processes", 2, NCCL_NVLS_ENABLE=1, WEFT_TRACE=tmp_path)
    traces = [path.read_text() for path in tmp_path.iterdir()]
    assert ['"ReduceScatter"' in text and '"failed"' not in text for text in traces] == [True] * 2


def test_ranks_that_disagree_about_a_sum_are_told_and_touch_nothing():
    result, report = run("multicast_mismatch", "processes", 2, NCCL_NVLS_ENABLE=1)
    assert sum(kernel == "wf_run_multicast" for _, kernel, _ in report.launches) == 2
    assert re.search(r"disagree.*(60000.*60004|60004.*60000)", result.stderr)
    assert not users(result)


def test_only_like_windows_are_bound_and_ranks_agree_on_room_whatever_they_have_released():
    result, report = run("multicast_windows", "processes", 2, NCCL_NVLS_ENABLE=1)
    bound = ["first", "across_granules", "after_unlike_releases", "in_freed_room"]
    assert users(result) == dict.fromkeys(bound, {0, 1})
    for rank in range(2):
        offsets = [at // MIB for gpu, at in report.bindings if gpu == rank]
        assert offsets == [0, 0, 2, 6, 0]  # The first is the self-test's.
    assert not warnings(result)


def test_windows_that_find_no_room_go_without_and_one_warning_says_so():
    result, report = run(
        "multicast_crowd", "processes", 2, NCCL_NVLS_ENABLE=1, STUB_MEMORY_BYTES=1024 * MIB
    )
    assert len(report.bindings) == 2 * (1 + 4)
    assert not users(result)
    assert ["no room" in line for line in warnings(result)] == [True] * 2  # One is at INFO.


@pytest.mark.parametrize(
    ("ranks", "settings", "reason"),
    [
        (2, {"STUB_MULTICAST": None}, "does not offer it"),
        (2, {"STUB_ARCHITECTURE": 80}, "does not offer it"),
        (2, {"NCCL_NVLS_ENABLE": 0}, "NCCL_NVLS_ENABLE is 0"),
        (2, {"NCCL_P2P_DISABLE": 1}, "do not map each other's memory"),
        ("aab", {}, "consecutive ranks"),
        ("abab", {}, "consecutive ranks"),
    ],
)
def test_a_refusal_makes_no_multicast_call(ranks, settings, reason):
    result, report = run("init", "isolated", ranks, **settings)
    assert {code for code, _ in outcomes(result)} == {0}
    assert result.stderr.count(reason) == (len(ranks) if isinstance(ranks, str) else ranks)
    assert not report.multicast_calls


def test_a_driver_without_the_entry_points_is_a_refusal(tmp_path):
    result, report = run("init", "all", 2, folder=stub.lacking("cuMulticastUnbind", tmp_path))
    assert result.stderr.count("does not offer it") == 2
    assert not report.multicast_calls


@on_gpus
@pytest.mark.parametrize("setting", [None, 1])
def test_ranks_on_one_gpu_work_without_multicast_and_say_so_only_if_it_was_asked_for(
    device, setting
):
    """A real GPU that does not offer it is refused for that reason, which comes first."""
    one_host = {rank: {"NCCL_HOSTID": "one"} for rank in range(2)}
    with job(2, device, odd=one_host, NCCL_NVLS_ENABLE=setting, **ON) as puppets:
        all_do(puppets, "allreduce 100000; wait")
        lines = [line for puppet in puppets for line in puppet.log()]
    reasons = "ranks 0 and 1 share a GPU" + ("|does not offer it" if device == "gpu" else "")
    assert len(lines) == (setting or 0), lines
    assert all(re.search(reasons, line) for line in lines), lines


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"STUB_FAIL": "cuMulticastGetGranularity"}, "cuMulticastGetGranularity failed"),
        ({"STUB_FAIL": "cuMulticastCreate", "STUB_FAIL_CODE": 801}, "NOT_SUPPORTED"),
        ({"STUB_FAIL": "cuMemExportToShareableHandle:2"}, "cuMemExportToShareableHandle failed"),
        ({"STUB_FAIL": "cuMulticastAddDevice"}, "cuMulticastAddDevice failed"),
        ({"STUB_FAIL": "cuMulticastBindMem", "STUB_FAIL_CODE": 802}, "SYSTEM_NOT_READY"),
        ({"STUB_MULTICAST_MISSES": 2}, "a test sum from rank 0 arrived as 3, not 6"),
    ],
)
def test_after_a_failed_set_up_all_ranks_go_on_without_and_one_warns(settings, words):
    result, _ = run("init", "isolated", 3, **settings)
    assert outcomes(result) == [(0, "")] * 3
    assert not passes(result)
    [warning] = warnings(result)
    assert words in warning
    assert re.search(r"on rank 0 \(.*weft doctor", warning)


def test_a_window_that_cannot_be_bound_works_without_and_the_next_is_bound():
    result, report = run(
        "multicast_calls", "processes", 2, NCCL_NVLS_ENABLE=1, STUB_FAIL="cuMulticastBindMem:2"
    )
    assert users(result) == {"all_gather": {0, 1}}  # It needs only the second window.
    assert len(warnings(result)) == 1
    assert len(report.bindings) == 2 * 2


@pytest.mark.parametrize(
    ("scenario", "reached"),
    [("failing_init", "cuMulticastAddDevice"), ("failing_window", "cuPointerGetAttribute")],
)
def test_any_failing_driver_call_leaks_nothing_and_has_one_outcome_on_all_ranks(scenario, reached):
    result, report = run(scenario, "processes", 2, NCCL_NVLS_ENABLE=1, **SMALL)
    assert {reached, "cuMulticastBindMem"} <= set(report.injected)
    lines = [line.split(" ", 2) for line in result.stdout.splitlines()]
    assert {code for function, code, _ in lines if "Multicast" in function} == {"0"}
    assert len(passes(result)) % 2 == 0


def test_an_abort_under_a_waiting_kernel_leaks_nothing():
    run("abort", "processes", 4)


def test_after_a_device_reset_nothing_stale_is_given_back():
    result, _ = stub.run(program("stub_client"), "reset", "all", 2, **ON)
    assert "FAILED" not in result.stderr


def test_an_unbind_that_never_returns_holds_up_neither_windows_nor_destroy():
    command = [program("stub_client"), "multicast_stuck", "processes", 2]
    result, _ = stub.run(*command, **ON, NCCL_NVLS_ENABLE=1, STUB_BLOCK="cuMulticastUnbind")
    assert users(result) == {"all_reduce": {0, 1}}
